"""What a task puts on top of a backbone. Bundles store it, so a field's meaning never changes."""

from typing import Literal

from lmlab.data.records import Task
from lmlab.interfaces import Frame
from lmlab.specs import Count, Fraction, Spec
from lmlab.text.words import WordRule


class HeadSpec(Spec, frozen=True):
    """The weights are `head.out`, and before it `head.dense`, `head.reader` and `head.mix` where the spec has them."""

    task: Task
    frame: Frame
    length: Count  # the most tokens in one sequence, its frame included
    # Which tokens stand for a text, or for a word (first or last). Spans are scored at every token.
    pooling: Literal["first", "last", "mean"] = "first"
    dense: Literal["tanh", "relu"] | None = None  # a square layer with this activation comes before the output
    bias: bool = True
    dropout: Fraction = 0.1  # before the output
    reader: int = 0  # the width of each direction of an LSTM over the backbone's states; 0: none
    mix: int = 0  # how many of the backbone's layers it mixes by learned weights; 0: it reads the last
    labels: tuple[str, ...] = ()  # of the outputs, for classify and tag
    multiple: bool = False  # each class has a sigmoid of its own
    pair: bool | None = None  # whether it was trained on pairs of texts; None: not known
    abstains: bool = False  # a question may have no answer
    words: WordRule = WordRule()
    columns: dict[str, str] = {}  # noqa: RUF012  (the training table's name for each role)
    separator: str | None = None  # between the labels in one of its cells
    numbered: bool = True  # whether a label's place among `labels` is a number that data files use for it
    template: str | None = None  # by which a reward model reads a conversation

    @property
    def outputs(self) -> int:
        return {"similarity": 1, "reward": 1, "qa": 2}.get(self.task, len(self.labels))
