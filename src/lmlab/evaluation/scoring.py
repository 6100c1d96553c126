"""Score raw text, laid out as the token store lays it out: the start token, then each record and an end token.

Texts are handled as columns of numbers, since an n-gram model scores a short one faster than Python makes an object.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmlab.evaluation.perplexity import Likelihood, sums
from lmlab.interfaces import LanguageModel, Tokenizer
from lmlab.text.base import ChunkedTokenizer, Encoded
from lmlab.text.measures import Sizes, scan
from lmlab.text.parallel import in_parallel

RECORDS_AT_ONCE = 2048


@dataclass(frozen=True)
class TokenScore:
    token: str
    logprob: float


@dataclass(frozen=True)
class Score(Likelihood):
    token_scores: tuple[TokenScore, ...] | None = None


@dataclass(frozen=True)
class Scores:
    """Of many texts."""

    totals: Likelihood  # of arrays, with an element for each text
    token_scores: list[tuple[TokenScore, ...]] | None

    def __iter__(self) -> Iterator[Score]:
        columns = [getattr(self.totals, field.name).tolist() for field in fields(Likelihood)]
        return map(Score, *columns, *([self.token_scores] if self.token_scores else []))


@dataclass(frozen=True)
class Scorer:
    """Without `bos` the first token is context only. Without `eos` end tokens still part records, but don't count."""

    model: LanguageModel
    tokenizer: Tokenizer
    unit: str
    bos: bool = True
    eos: bool = True
    tokens: bool = False

    def score(self, records: Iterable[str], firsts: Sequence[int]) -> Scores:
        """One independent score for each text. `firsts` holds the index of each one's first record."""
        specials = self.tokenizer.specials
        if not self.bos:
            records = list(records)
        ids, lengths, sizes, words = self._encode(records)
        if self.eos:
            # A line's newline is predicted by its end token, so it counts only when that does.
            sizes, words = sizes + (self.unit == "line"), words + 1
        counts = np.diff(np.array(firsts, np.int64), append=len(lengths))
        lengths, sizes, words = (sums(column, counts) for column in (lengths + 1, sizes, words))
        starts = np.cumsum(lengths) - lengths
        if self.bos:
            targets, scored = ids, lengths
            logprobs = self._logprobs(np.insert(ids, starts, specials.bos), lengths + 1)
        else:
            filled = np.flatnonzero(counts)
            targets, scored = np.delete(ids, starts[filled]), lengths - (counts > 0)
            logprobs = self._logprobs(ids, lengths)
            assert isinstance(records, list)
            unscored = self._first_tokens([records[firsts[text]] for text in filled.tolist()])
            sizes[filled] -= unscored[0]
            words[filled] -= unscored[1]
        if not self.eos:
            text = targets != specials.eos
            targets, logprobs, scored = targets[text], logprobs[text], sums(text, scored)
        totals = Likelihood.of_each(targets, logprobs, scored, words=words, bytes=sizes, unk=specials.unk)
        return Scores(totals, self._token_scores(targets, logprobs, scored) if self.tokens else None)

    def _encode(self, records: Iterable[str]) -> Encoded:
        """The ids have an end token after each record. The sizes are without."""
        tokenizer, records = self.tokenizer, iter(records)

        def encode(batch: list[str]) -> Encoded:
            if isinstance(tokenizer, ChunkedTokenizer):
                encoded = tokenizer.encode_texts(batch)
            else:
                encoded = Encoded.of(batch, tokenizer.encode_batch(batch))
            return encoded._replace(ids=encoded.closed(tokenizer.specials.eos))

        batches = iter(lambda: list(islice(records, RECORDS_AT_ONCE)), [])
        parts = list(in_parallel(encode, batches)) or [Encoded.of([], [])]
        return Encoded(*map(np.concatenate, zip(*parts, strict=True)))

    def _logprobs(self, ids: NDArray[np.int32], lengths: Sizes) -> NDArray[np.float32]:
        sequences = [ids[start:stop] for start, stop in _spans(lengths) if stop - start > 1]
        return np.concatenate(self.model.score(sequences)) if sequences else np.empty(0, np.float32)

    def _first_tokens(self, records: list[str]) -> tuple[Sizes, Sizes]:
        """The bytes and words that go with each record's first token, which is the end token if there is no other."""
        spans = list(map(self.tokenizer.offsets, records))
        whole = scan(records)
        rest = scan([record[span[0][1] :] if span else "" for record, span in zip(records, spans, strict=True)])
        closing = np.array([self.eos and not span for span in spans], np.int64)
        return whole.bytes - rest.bytes + closing * (self.unit == "line"), whole.words - rest.words + closing

    def _token_scores(
        self, targets: NDArray[np.int32], logprobs: NDArray[np.float32], lengths: Sizes
    ) -> list[tuple[TokenScore, ...]]:
        each = tuple(map(TokenScore, map(self.tokenizer.piece, targets.tolist()), logprobs.tolist()))
        return [each[start:stop] for start, stop in _spans(lengths)]


def _spans(lengths: Sizes) -> Iterable[tuple[Any, Any]]:
    return pairwise(chain([0], np.cumsum(lengths).tolist()))
