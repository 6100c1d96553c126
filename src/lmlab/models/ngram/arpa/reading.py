"""From the entries of an ARPA file to a model over words. Where the format leaves a choice, it is KenLM's."""

import logging
import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lmlab.models.ngram import NgramSpec
from lmlab.models.ngram.arpa.text import ArpaFile, Passage
from lmlab.models.ngram.counting import Indices, pack
from lmlab.models.ngram.model import NgramModel
from lmlab.models.ngram.tables import ABSENT, UNIGRAM, Floats, Ngrams, Tables, ngram_rows
from lmlab.text.base import SPECIAL_NAMES, SPECIALS
from lmlab.text.fields import Fields, Lexicon, Places
from lmlab.text.hash_table import Rows
from lmlab.text.parallel import blocks, for_each, in_parallel
from lmlab.text.vocabulary import WordTokenizer

log = logging.getLogger("lmlab")

UNLISTED_UNKNOWN = -100  # log10 of the probability of <unk>, in a file that has none
_START = -2  # <s>, for as long as it must be told from </s>


class _Listed(NamedTuple):
    """The n-grams of one order, spelt out."""

    words: Indices  # (count, n)
    logprob: Floats
    backoff: Floats
    lines: Places


def read_arpa(path: Path) -> NgramModel:
    file, vocabulary = ArpaFile(path), _Vocabulary()
    listed: list[_Listed] = []
    for n, (line, declared, passages) in enumerate(_sections(file), 1):
        parse = partial(_parse, file, n, vocabulary.add if n == 1 else vocabulary.look_up)
        ngrams = _joined(list(map(parse, passages) if n == 1 else in_parallel(parse, passages)))
        if len(ngrams.lines) != declared:
            file.refuse(line, f"{declared:,} {n}-grams are announced, but {len(ngrams.lines):,} follow")
        if positive := np.count_nonzero(ngrams.logprob > 0):
            log.info(f"{path}: {positive:,} {n}-gram(s) have a probability above 1, which is read as 1")
            np.minimum(ngrams.logprob, 0, out=ngrams.logprob)
        listed.append(vocabulary.close(file, ngrams, line) if n == 1 else _reachable(ngrams))
    rows = _tabulate(file, _unigrams(listed[0], vocabulary.tokenizer.size), listed)
    spec = NgramSpec(kind="ngram", order=len(listed), smoothing=None, k=1, prune=[])
    return NgramModel(spec, vocabulary.tokenizer, rows, [len(rows[0]), *(len(ngrams.lines) for ngrams in listed[1:])])


def _sections(file: ArpaFile) -> Iterator[tuple[int, int, Iterator[Passage]]]:
    """For each order, the line that announces its count, that count, and its text."""
    sections = groupby(file.passages(), lambda passage: passage.heading)

    def expect(heading: str) -> Iterator[Passage]:
        found, passages = next(sections)
        if found != heading:
            file.refuse(next(passages).line - 1, f"expected {heading}, but found {found}")
        return passages

    header = list(expect("\\data\\"))
    counts = [count for passage in header for count in file.counts(passage)]
    if not counts:
        file.refuse(header[0].line, 'expected a count such as "ngram 1=100"')
    for n, (line, order, declared) in enumerate(counts, 1):
        if order != n:
            file.refuse(line, f"expected the count of the {n}-grams")
        yield line, declared, expect(f"\\{n}-grams:")
    expect("\\end\\")


def _parse(file: ArpaFile, n: int, number: Callable[[Fields], Indices], passage: Passage) -> _Listed:
    lines, fields, *log10s = file.entries(passage, n)
    words = number(fields)
    if len(unlisted := np.flatnonzero(words == ABSENT)[:1]):
        file.refuse(lines[unlisted[0] // n], f'"{fields[unlisted].strings()[0]}" is not among the 1-grams')
    logprob, backoff = ((np.maximum(log10, -1e30) * math.log(10)).astype(np.float32) for log10 in log10s)
    return _Listed(words.reshape(-1, n), logprob, backoff, lines)


class _Vocabulary:
    """Takes in the words of the 1-grams. Once closed, it gives their ids."""

    def __init__(self) -> None:
        self._words: list[str] = []

    def add(self, words: Fields) -> Indices:
        self._words += words.strings()
        return np.zeros(len(words), np.int32)

    def close(self, file: ArpaFile, unigrams: _Listed, line: int) -> _Listed:
        places: dict[str, int] = {}
        for place, word in enumerate(self._words):
            if places.setdefault(word, place) != place:
                file.refuse(unigrams.lines[place], f'"{word}" is listed twice')
        if "</s>" not in places:
            file.refuse(line, "the 1-grams lack </s>, so no sentence could end")
        unknown = "<UNK>" if "<UNK>" in places and "<unk>" not in places else "<unk>"
        if unknown not in places:
            log.info(f"{file.path} has no <unk>: unknown words get a log10 probability of {UNLISTED_UNKNOWN}")
        markers = {unknown: SPECIALS.unk, "<s>": _START, "</s>": SPECIALS.eos}
        ordinary = [word for word in places if word not in markers]
        ids = markers | {word: token for token, word in enumerate(ordinary, len(SPECIAL_NAMES))}
        self.tokenizer = WordTokenizer(ordinary)
        self._lexicon = Lexicon.of("\n".join([*ids, ""]).encode(), 0)
        self._ids = np.array([*ids.values(), ABSENT], np.int32)
        return unigrams._replace(words=np.array([ids[word] for word in places], np.int32)[:, None])

    def look_up(self, words: Fields) -> Indices:
        return self._ids.take(self._lexicon.look_up(words, missing=-1))


def _unigrams(listed: _Listed, vocabulary: int) -> Rows:
    """The boundary has the probability of </s> and the back-off of <s>."""
    rows, words = np.zeros(vocabulary, UNIGRAM), listed.words[:, 0]
    rows["logprob"] = -np.inf
    rows["logprob"][SPECIALS.unk] = UNLISTED_UNKNOWN * math.log(10)
    start = words == _START
    rows["logprob"][words[~start]], rows["backoff"][words[~start]] = listed.logprob[~start], listed.backoff[~start]
    rows["backoff"][SPECIALS.eos] = listed.backoff[start].sum()
    return rows


def _reachable(ngrams: _Listed) -> _Listed:
    """Without what no sentence can use: n-grams such as "<s> <s>" and "</s> the", and back-offs after </s>."""
    words = ngrams.words
    ngrams.backoff[words[:, -1] == SPECIALS.eos] = 0
    crossing = np.zeros(len(words), bool)
    for left, right in zip(words.T, words.T[1:], strict=False):
        crossing |= (left == SPECIALS.eos) | (right == _START)
    words[words[:, 0] == _START, 0] = SPECIALS.eos
    return _Listed._make(column[~crossing] for column in ngrams) if crossing.any() else ngrams


def _tabulate(file: ArpaFile, unigrams: Rows, listed: list[_Listed]) -> list[Rows]:
    """Pruning may have left an n-gram without its context. That is added to `listed`, and its order built again."""
    rows = [unigrams]
    while len(rows) < len(listed):
        ngrams, tables = listed[len(rows)], Tables(rows)
        contexts = _slots(tables, ngrams.words[:, :-1])
        if (orphans := contexts == ABSENT).any():
            rows.pop()
            listed[len(rows)] = _joined([listed[len(rows)], _implied(tables, ngrams.words[orphans, :-1])])
            continue
        table, slots = ngram_rows(Ngrams(contexts, ngrams.words[:, -1], ngrams.logprob, ngrams.backoff), len(rows) + 1)
        if len(shared := np.flatnonzero(np.bincount(slots) > 1)):
            first, second = ngrams.lines[slots == shared[0]][:2]
            file.refuse(second, f"this n-gram is already on line {first}")
        rows.append(table)
    return rows


def _slots(tables: Tables, words: Indices) -> Indices:
    """Where n-grams of the highest order in `tables` are stored."""
    slots = words[:, 0].copy()

    def follow(block: slice) -> None:
        for table, word in zip(tables.higher, words[block, 1:].T, strict=True):
            present, found, _ = table.find(pack(slots[block], word))
            slots[block] = np.where(present & (slots[block] != ABSENT), found, ABSENT)

    for_each(follow, blocks(len(slots)))
    return slots


def _implied(tables: Tables, words: Indices) -> _Listed:
    """Entries that change no score: the probability that backing off gives, and a back-off of 1."""
    words = np.unique(words, axis=0)
    logprob = tables.score(words.ravel(), np.zeros(words.size, bool)).reshape(words.shape)[:, -1]
    return _Listed(words, logprob, np.zeros_like(logprob), np.zeros(len(words), np.int64))


def _joined(parts: list[_Listed]) -> _Listed:
    return _Listed(*map(np.concatenate, zip(*parts, strict=True)))
