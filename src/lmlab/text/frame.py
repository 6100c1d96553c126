"""The special tokens that stand around what a task's network reads."""

from lmlab.specs import Spec


class Frame(Spec, frozen=True):
    """One text is `start text end`, and a pair is `start text between other end`, its second segment from `other` on."""

    start: tuple[int, ...]
    between: tuple[int, ...]
    end: tuple[int, ...]
