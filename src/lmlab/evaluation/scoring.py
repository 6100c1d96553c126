"""Score raw text, laid out as the token store lays it out: the start token, then each record and an end token.

Texts are handled as columns of numbers, since an n-gram model scores a short one faster than Python makes an object.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lmlab.evaluation.perplexity import Likelihood, sums
from lmlab.interfaces import LanguageModel, Tokenizer
from lmlab.text.base import ChunkedTokenizer, Encoded
from lmlab.text.chunks import in_batches
from lmlab.text.measures import Sizes, scan
from lmlab.text.parallel import in_parallel
from lmlab.text.spelling import as_listed

if TYPE_CHECKING:
    from lmlab.objectives.cloze import MaskedLanguageModel


@dataclass(frozen=True)
class TokenScore:
    token: str
    logprob: float


@dataclass(frozen=True)
class Score(Likelihood):
    token_scores: tuple[TokenScore, ...] | None = None


@dataclass(frozen=True)
class PseudoScore:
    """A masked model's sums, or arrays of them. Each token was given both its sides, so they are no probabilities."""

    pseudo_logprob: float
    tokens: int
    pseudo_perplexity: float
    oov_rate: float
    token_scores: tuple[TokenScore, ...] | None = None


@dataclass(frozen=True)
class Scores:
    """Of many texts."""

    totals: Likelihood | PseudoScore  # of arrays, with an element for each text
    token_scores: list[tuple[TokenScore, ...]] | None

    def __iter__(self) -> Iterator[Score | PseudoScore]:
        kind = PseudoScore if isinstance(self.totals, PseudoScore) else Score
        columns = [getattr(self.totals, field.name).tolist() for field in fields(kind)[:-1]]
        return map(kind, *columns, *([self.token_scores] if self.token_scores else []))


@dataclass(frozen=True)
class Scorer:
    """Without `bos` the first token is context only. Without `eos` end tokens still part records, but don't count."""

    model: LanguageModel | MaskedLanguageModel
    tokenizer: Tokenizer
    unit: str
    bos: bool = True
    eos: bool = True
    tokens: bool = False
    pseudo: bool = False

    def score(self, records: Iterable[str], firsts: Sequence[int]) -> Scores:
        """One independent score for each text. `firsts` holds the index of each one's first record.

        Where records are lines, several may come as one string, with newlines between them.
        """
        specials = self.tokenizer.specials
        records = records if self.bos else _apart(records, self.unit)
        ids, lengths, sizes, words = encode_records(records, self.tokenizer, self.unit)
        if self.eos:
            # A line's newline is predicted by its end token, so it counts only when that does.
            sizes, words = sizes + (self.unit == "line"), words + 1
        counts = np.diff(np.array([*firsts, len(lengths)])).astype(np.int64)
        lengths, sizes, words = (sums(column, counts) for column in (lengths + 1, sizes, words))
        targets, starts = ids[1:], np.cumsum(lengths) - lengths
        if self.bos:
            # The first text has its start token already, so a whole file is not copied.
            framed = np.insert(ids, starts[1:] + 1, specials.bos) if len(starts) > 1 else ids
            logprobs = self._logprobs(framed, lengths + 1)
        else:
            assert isinstance(records, list)
            logprobs, filled = self._logprobs(targets, lengths), np.flatnonzero(counts)
            targets = np.delete(targets, starts[filled])
            first_sizes, first_words = self._first_tokens([records[firsts[text]] for text in filled.tolist()])
            lengths[filled] -= 1
            sizes[filled] -= first_sizes
            words[filled] -= first_words
        if not self.eos:
            text = targets != specials.eos
            targets, logprobs, lengths = targets[text], logprobs[text], sums(text, lengths)
        listed = as_listed(targets, self.tokenizer)
        totals: Any = Likelihood.of_each(listed, logprobs, lengths, words=words, bytes=sizes, unk=specials.unk)
        if self.pseudo:
            totals = PseudoScore(totals.logprob, totals.tokens, totals.perplexity, totals.oov_rate)
        return Scores(totals, self._token_scores(targets, logprobs, lengths) if self.tokens else None)

    def _logprobs(self, ids: NDArray[np.int32], lengths: Sizes) -> NDArray[np.float32]:
        sequences = [ids[start:stop] for start, stop in _spans(lengths) if stop - start > 1]
        scores = self.model.score(sequences) if sequences else [np.empty(0, np.float32)]
        return np.concatenate(scores) if len(scores) > 1 else scores[0]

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


def encode_records(records: Iterable[str], tokenizer: Tokenizer, unit: str) -> Encoded:
    """The ids are the start token, then each record and an end token. The sizes are those of the records alone."""

    def encode(batch: list[str]) -> Encoded:
        if not isinstance(tokenizer, ChunkedTokenizer):
            encoded = Encoded.of(batch := _apart(batch, unit), tokenizer.encode_batch(batch))
        elif unit == "line":
            encoded = tokenizer.encode_lines("\n".join(batch))
        else:
            encoded = tokenizer.encode_texts(batch)
        return encoded._replace(ids=encoded.closed(tokenizer.specials.eos))

    start = Encoded(np.array([tokenizer.specials.bos], np.int32), *np.empty((3, 0), np.int64))
    return Encoded(*map(np.concatenate, zip(start, *in_parallel(encode, in_batches(records)), strict=True)))


def _apart(records: Iterable[str], unit: str) -> list[str]:
    return [line for run in records for line in run.split("\n")] if unit == "line" else list(records)


def _spans(lengths: Sizes) -> Iterable[tuple[int, int]]:
    return pairwise(chain([0], np.cumsum(lengths).tolist()))
