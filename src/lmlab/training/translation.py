"""Learning to turn one text into another, from pairs."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Literal, cast

import numpy as np
import torch
from msgspec import structs
from numpy.typing import NDArray

from lmlab.bundles.neural import assemble
from lmlab.bundles.stored import Stored
from lmlab.data.records import Examples, Pair
from lmlab.data.windows import LikeLengths, shuffled_batch
from lmlab.decoding.settings import Search
from lmlab.errors import LmlabError
from lmlab.evaluation.translation import evaluate_translation
from lmlab.hardware import Hardware
from lmlab.objectives.pairs import PairBatch, PairModel
from lmlab.objectives.translator import Translator
from lmlab.text.base import ChunkedTokenizer
from lmlab.text.chunks import in_batches
from lmlab.text.sentences import split_sentences
from lmlab.training.adaptation import adapt
from lmlab.training.plan import LONG, Course, spread_sample
from lmlab.training.settings import AdapterSpec, PairSettings

_STEPS, _TOKENS = 300, (512, 8192)  # batch_tokens=auto leaves an epoch so many steps, within these bounds
_STRETCH, _SLACK = 1.5, 8  # A translation may be so many times the usual ratio of lengths, and so many tokens more.
_SAMPLE, _SINGLE = 2000, 0.9  # A corpus is one of sentences if of so many sources this share are one each.


class _Texts:
    """The ids of many texts in one array."""

    def __init__(self, texts: Iterable[str], tokenizer: ChunkedTokenizer) -> None:
        parts = [tokenizer.encode_texts(batch) for batch in in_batches(texts, len)]
        self.ids, self.lengths = np.concatenate([p.ids for p in parts]), np.concatenate([p.tokens for p in parts])
        self.starts = self.lengths.cumsum() - self.lengths

    def __getitem__(self, row: int) -> list[int]:
        return self.ids[self.starts[row] :][: self.lengths[row]].tolist()


def _apart(
    pairs: Sequence[Pair], sources: NDArray[np.int64], targets: NDArray[np.int64]
) -> Literal["sentences", "parts", "nothing"]:
    """A translation grows in step with its source, and so can be made in parts. A summary, label or answer does not."""
    varied = sources.std() > 0 and targets.std() > 0
    if not varied or np.corrcoef(sources, targets)[0, 1] < 0.5 or targets.sum() < 0.3 * sources.sum():
        return "nothing"
    single = [len(split_sentences(pair.source.strip())) == 1 for pair in spread_sample(pairs, _SAMPLE)]
    return "sentences" if np.mean(single) >= _SINGLE else "parts"


class Translation(Course):
    """A source over the `context` loses its end. A pair whose target is over it is left out, as it could not end."""

    network: PairModel

    def __init__(
        self,
        examples: Examples,
        start: Stored,
        context: int,
        settings: PairSettings,
        adapter: AdapterSpec,
        batch_size: int | Literal["auto"],
        seed: int,
    ) -> None:
        assert start.pairs
        self.examples, self.seed, tokenizer = examples, seed, cast(ChunkedTokenizer, start.tokenizer)
        self.network = cast(PairModel, assemble(start, start.parent, training=True))
        self.network.smoothing, self.parameters = settings.smoothing, self.network.count_parameters()
        self.rates = adapt(self.network, adapter, bool(start.weights))

        pairs, frame = cast(Sequence[Pair], examples.train), tokenizer.frame
        prefix = start.pairs.prefix if settings.prefix is None else str(settings.prefix)
        self.sources = _Texts((prefix + pair.source.strip() for pair in pairs), tokenizer)
        self.targets = _Texts((pair.target.strip() for pair in pairs), tokenizer)
        framing = len(frame.start) + len(frame.end)
        self.room, self.rows = (
            context - framing,
            np.flatnonzero(self.targets.lengths <= context - len(start.pairs.opening)),
        )
        if self.room < 1 or not len(self.rows):
            raise LmlabError(f"{examples.name} has no pair that fits in {context} tokens. Raise model.context")
        read = np.minimum(self.sources.lengths[self.rows], self.room) + framing
        written = self.targets.lengths[self.rows] + 1
        self._plan_batches(read, written, batch_size, settings.batch_tokens)
        if self.network.head.bias is not None and not start.weights:
            counts = np.bincount(self.targets.ids, minlength=start.vocabulary)
            counts[tokenizer.specials.eos] += len(pairs)
            self.network.head.prime(torch.from_numpy(counts))

        stretch = _STRETCH * float(written.sum() / read.sum())
        self.spec = structs.replace(
            start.pairs,
            search=Search(),
            prefix=prefix,
            apart="nothing" if start.chat else _apart(pairs, self.sources.lengths, self.targets.lengths),
            usual=int(np.median(read)),
            # What a pre-trained model could read whole, it still can.
            longest=max(int(read.max()), min(start.pairs.longest, context) if start.weights else 0),
            stretch=stretch,
            slack=_SLACK + max(0, math.ceil(np.quantile(written - stretch * read, 0.999))),
            columns=examples.columns,
        )
        self.model = replace(start, weights={}, pairs=self.spec)
        self._tell(tokenizer, context)

    def _plan_batches(
        self,
        read: NDArray[np.int64],
        written: NDArray[np.int64],
        rows: int | Literal["auto"],
        tokens: int | Literal["auto"],
    ) -> None:
        self.sizes = read + written
        self.epoch_tokens, self.length = int(self.sizes.sum()), int(np.percentile(np.maximum(read, written), LONG))
        if rows != "auto":
            self.order, self.batch_size = None, min(rows, len(self.rows))
            self.batch_tokens = self.epoch_tokens * self.batch_size / len(self.rows)
            return
        wanted = int(np.clip(self.epoch_tokens // _STEPS, *_TOKENS)) if tokens == "auto" else tokens
        self.order = LikeLengths(self.sizes, wanted, self.seed)
        self.batch_tokens = self.epoch_tokens / self.order.count
        self.batch_size = max(1, round(self.batch_tokens / np.percentile(self.sizes, LONG)))

    def _tell(self, tokenizer: ChunkedTokenizer, context: int) -> None:
        unknown = sum(np.count_nonzero(side.ids == tokenizer.specials.unk) for side in (self.sources, self.targets))
        notes: dict[str, Any] = {
            f"sources cut short at {context} tokens": np.count_nonzero(self.sources.lengths[self.rows] > self.room),
            f"pairs left out for a target over {context} tokens": len(self.targets.lengths) - len(self.rows),
        }
        self.tell(notes, unknown / self.epoch_tokens, "model.context")

    def batch(self, step: int) -> PairBatch:
        usual = (
            self.order.batch(step) if self.order else shuffled_batch(len(self.rows), self.batch_size, self.seed, step)
        )
        chosen, tokenizer = sorted(usual, key=self.sizes.__getitem__), self.model.tokenizer
        (start, _, end), rows = structs.astuple(tokenizer.frame), self.rows[chosen]
        sources = [list(chain(start, self.sources[row][: self.room], end)) or [tokenizer.specials.eos] for row in rows]
        targets = [[*self.targets[row], tokenizer.specials.eos] for row in rows]
        return PairBatch(sources, targets, self.spec.opening, int(self.sizes[chosen].sum()))

    def validate(self, hardware: Hardware, tokens: int) -> dict[str, float] | None:
        """By greedy search, which ranks models as beams would."""
        if not (pairs := cast(Sequence[Pair], self.examples.val)):
            return None
        sample = spread_sample(pairs, tokens * len(self.rows) // self.epoch_tokens)
        translator = Translator(self.network, self.model.tokenizer, self.spec, hardware.dtype)
        return evaluate_translation(translator, sample, Search(beams=1), self.spec.prefix).metrics
