"""The contracts between lmlab's layers. Importing this module loads neither torch nor numpy.

Shapes: B sequences, V vocabulary entries.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self

from lmlab.specs import Spec

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from torch import Tensor


@dataclass(frozen=True)
class Specials:
    """Ids that no text encodes to, but for `unk`. In lmlab's own tokenizers one token both starts and ends a text."""

    bos: int
    eos: int
    unk: int | None
    pad: int | None
    mask: int | None
    stops: tuple[int, ...] = ()  # further tokens that end a generated text, such as a chat model's end of turn


class Frame(Spec, frozen=True):
    """The special tokens around what a task's network reads.

    One text is `start text end`. A pair is `start text between other end`, its second segment from `other` on.
    """

    start: tuple[int, ...]
    between: tuple[int, ...]
    end: tuple[int, ...]


class Tokenizer(Protocol):
    """Text to ids and back. It adds no special token: a stored text is `bos`, its ids, `eos`."""

    @property
    def kind(self) -> str: ...

    @property
    def size(self) -> int: ...

    @property
    def specials(self) -> Specials: ...

    @property
    def frame(self) -> Frame:
        """What the models that use this tokenizer put around their input. Any part may be empty."""

    @property
    def lossless(self) -> bool:
        """Whether decode(encode(x)) == x for every x."""

    @property
    def unit(self) -> str:
        """What one end token closes by default: "line" for word tokenizers, else "document"."""

    @property
    def unused(self) -> Sequence[int]:
        """Ids that never occur in tokenized text (padding, mask), and so must never be generated."""

    def encode(self, text: str) -> list[int]: ...

    def encode_batch(self, texts: Sequence[str]) -> list[list[int]]:
        """`encode` for many texts, on all cores where the library can."""

    def offsets(self, text: str) -> list[tuple[int, int]]:
        """The span of characters behind each id of `encode(text)`. The bytes of one character share its span."""

    def encode_with_offsets(self, texts: Sequence[str]) -> list[tuple[list[int], list[tuple[int, int]]]]:
        """`encode` and `offsets` of many texts."""

    def decode(self, ids: Sequence[int]) -> str:
        """The text, without start, end and padding tokens. An unfinished character comes out as U+FFFD."""

    def piece(self, token: int) -> str:
        """One token for display: its text with real spaces, or a name such as <0xE4> or </s>."""

    def save(self, folder: Path) -> None:
        """Write the files that `lmlab.text.load_tokenizer(folder)` reads."""


class State(Protocol):
    """What a model remembers of B sequences: n-gram history, RNN state or a key-value cache."""

    def select(self, rows: Tensor) -> Self:
        """The state of these rows, in this order. Rows may repeat. The old state must not be used again."""


class Decoder(Protocol):
    """A distribution over the next token: all that decoding needs."""

    def start(self, prompts: Sequence[Sequence[int]]) -> tuple[Tensor, State]:
        """Read non-empty prompts of any lengths. Gives float32 logits (B, V) for the tokens that follow them."""

    def step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        """Append one token (B,) to each sequence. The old state must not be used again."""


class LanguageModel(Decoder, Protocol):
    """Sequences may be of any length: the model minds its own context limit."""

    def score(self, sequences: Sequence[NDArray[np.integer]]) -> list[NDArray[np.float32]]:
        """For each sequence, the natural log-probability of every token but the first, given those before it."""


def context_of(model: Decoder) -> int:
    """The most tokens that it reads at once. One that declares no `context` has no limit."""
    return getattr(model, "context", 1 << 62)
