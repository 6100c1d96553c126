"""How an encoder-decoder reads and writes text. Bundles store it, so a field's meaning never changes."""

from typing import Literal

from lmlab.data.noise import Kind
from lmlab.decoding.settings import Search
from lmlab.specs import Count, NonNegative, Spec


class PairSpec(Spec, frozen=True):
    """A source stands in the tokenizer's frame. A target is `opening`, its text, and the end token."""

    opening: tuple[int, ...]  # what the decoder is given before it writes
    search: Search = Search()
    prefix: str = ""  # before every source, such as "summarize: "
    # What is read apart: each sentence; the parts of a source over the `longest`, each of about the `usual` number of
    # tokens; or nothing, since the targets are not the sum of such parts' targets. Then a long source loses its end.
    apart: Literal["sentences", "parts", "nothing"] = "parts"
    usual: Count = 512
    longest: Count = 512
    # A translation has at most stretch * its source's tokens + slack.
    stretch: NonNegative = 2.0
    slack: Count = 128
    columns: dict[str, str] = {}  # noqa: RUF012  (the training data's names for source and target)
    # Of its pre-training. The ids may lie past the tokenizer's, as further rows of the embedding table.
    noise: Kind | None = None
    sentinels: tuple[int, ...] = ()
    modes: tuple[int, ...] = ()

    @property
    def rows(self) -> int:
        """That the embedding table needs for these ids."""
        return 1 + max([*self.opening, *self.sentinels, *self.modes])
