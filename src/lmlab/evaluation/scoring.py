"""Score raw text, laid out as the token store lays it out: the start token, then each record and an end token."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from lmlab.evaluation.perplexity import Likelihood
from lmlab.interfaces import LanguageModel, Tokenizer
from lmlab.text import measure

RECORDS_AT_ONCE = 1024


@dataclass(frozen=True)
class TokenScore:
    token: str
    logprob: float


@dataclass(frozen=True)
class Score(Likelihood):
    token_scores: tuple[TokenScore, ...] | None = None


@dataclass(frozen=True)
class Stream:
    """One sequence to score, and the size of the text behind its scored tokens (end tokens aside)."""

    ids: NDArray[np.int32]
    bytes: int
    words: int


@dataclass(frozen=True)
class Scorer:
    """Without `bos` the first token is context only. Without `eos` end tokens still part records, but don't count."""

    model: LanguageModel
    tokenizer: Tokenizer
    unit: str
    bos: bool = True
    eos: bool = True
    tokens: bool = False

    def score(self, texts: Iterable[Iterable[str]]) -> list[Score]:
        """One independent score for each text, which is given as its records."""
        scores, texts = [], iter(texts)
        while streams := [self._stream(records) for records in islice(texts, RECORDS_AT_ONCE)]:
            scorable = [stream.ids for stream in streams if len(stream.ids) > 1]
            results = iter(self.model.score(scorable) if scorable else ())
            for stream in streams:
                scores.append(self._total(stream, next(results) if len(stream.ids) > 1 else np.empty(0, np.float32)))
        return scores

    def _stream(self, records: Iterable[str]) -> Stream:
        specials, records = self.tokenizer.specials, iter(records)
        parts = [np.array([specials.bos] if self.bos else [], np.int32)]
        total_bytes = total_words = 0
        while batch := list(islice(records, RECORDS_AT_ONCE)):
            encoded = self.tokenizer.encode_batch(batch)
            sizes = [self._measure(record) for record in batch]
            if len(parts) == 1 and not self.bos:
                sizes[0] = self._measure_past_first_token(batch[0], encoded[0])
            parts.append(np.fromiter(chain.from_iterable((*ids, specials.eos) for ids in encoded), np.int32))
            total_bytes += sum(size for size, _ in sizes)
            total_words += sum(words for _, words in sizes)
        return Stream(np.concatenate(parts), total_bytes, total_words)

    def _measure(self, record: str) -> tuple[int, int]:
        # A line's newline is predicted by its end token, so it counts only when that does.
        return measure(record, self.unit if self.eos else "document")

    def _measure_past_first_token(self, record: str, ids: Sequence[int]) -> tuple[int, int]:
        return self._measure(record[self.tokenizer.offsets(record)[0][1] :]) if ids else (0, 0)

    def _total(self, stream: Stream, logprobs: NDArray[np.float32]) -> Score:
        specials, targets = self.tokenizer.specials, stream.ids[1:]
        if not self.eos:
            text = targets != specials.eos
            targets, logprobs = targets[text], logprobs[text]
        words = stream.words + int(np.count_nonzero(targets == specials.eos))
        score = Score.of(targets, logprobs, words=words, bytes=stream.bytes, unk=specials.unk)
        if not self.tokens:
            return score
        pieces = map(self.tokenizer.piece, targets.tolist())
        return replace(score, token_scores=tuple(map(TokenScore, pieces, logprobs.tolist())))
