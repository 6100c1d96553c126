"""Hogwild (Niu et al., 2011): all threads step on the same two tables, without locks.

A step touches a few rows of many thousands, so steps seldom meet, and little is lost when they do. Each pass takes the
corpus in short spans, in a new order, straight from the token file. The rate falls in a line to zero over the budget.
"""

import logging
import math
import threading
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from itertools import count

import numpy as np

from lmlab.errors import LmlabError
from lmlab.models.estimator import Job
from lmlab.models.word2vec.estimate import Word2Vec
from lmlab.models.word2vec.kernel import descend
from lmlab.models.word2vec.sampling import Sampler, Tokens, shuffled_spans
from lmlab.models.word2vec.simd import allocate
from lmlab.models.word2vec.spec import Word2VecSpec
from lmlab.resources import free_memory

log = logging.getLogger("lmlab")

_BATCH_WORK = 1 << 27  # floats in the dot products of one call of the kernel, roughly: some hundredths of a second
_BATCHES = 64  # to a pass at least, so that a small corpus too is shared out and sees the rate fall
_DIVERGED = 10  # times the loss of guessing
_PROGRESS_SECONDS = 10


def train(spec: Word2VecSpec, job: Job) -> Word2Vec:
    hogwild = _Hogwild(spec, job)
    with ThreadPoolExecutor(job.threads) as pool:
        try:
            for epoch in count(1):
                hogwild.run_pass(pool)
                if hogwild.predictions:
                    job.record(epoch, hogwild.tokens_read, hogwild.rate(), hogwild.loss / hogwild.predictions)
                if hogwild.progress() >= 1:
                    break
        finally:
            hogwild.stop.set()
    if not hogwild.learned:
        raise LmlabError(
            "word2vec met no two words in one window: the lines are too short or too few for what "
            "model.min_count and model.sample drop. Give more text or budget, or set model.min_count=1 model.sample=0"
        )
    return Word2Vec(spec, hogwild.vectors, hogwild.sampler.tokenizer)


class _Hogwild:
    def __init__(self, spec: Word2VecSpec, job: Job) -> None:
        self.spec, self.job = spec, job
        called = time.monotonic()
        self.tokens = np.asarray(job.train.tokens)
        self.generator = np.random.default_rng(job.seed)
        self.sampler = Sampler(spec, job.train, job.tokenizer, self.generator)
        rows = self.sampler.tokenizer.size
        if (needed := 3 * 4 * rows * spec.width) > free_memory():  # two tables, and a copy to score or save
            raise LmlabError(
                f"{rows:,} vectors of width {spec.width} need {needed / 1e9:.1f} GB to train, and "
                f"{free_memory() / 1e9:.1f} GB are free. Raise model.min_count, or lower model.width"
            )
        log.info(f"{len(self.sampler.rows):,} words occur at least {spec.min_count} times, and get vectors")
        self.inputs, self.vectors = allocate(rows, spec.width)
        self.outputs, _ = allocate(rows, spec.width)
        for block in np.array_split(self.sampler.rows, 64):
            self.vectors[block] = self.generator.uniform(-1, 1, (len(block), spec.width)) / spec.width

        work = (spec.window + 1) * (spec.negatives + 1) * spec.width
        self.batch = max(min(_BATCH_WORK // work, len(self.tokens) // _BATCHES), 1)  # tokens
        self.budget = math.inf if job.epochs is None else max(round(job.epochs * len(self.tokens)), 1)
        self.lock, self.stop = threading.Lock(), threading.Event()  # The lock is for the tallies alone.
        self.tokens_read, self.learned = 0, False
        self.loss, self.predictions = 0.0, 0  # of this pass
        self._descend([], self.generator, 0)  # compiles here, where Ctrl-C is heard
        self.started, seconds = time.monotonic(), job.seconds or math.inf
        self.seconds = max(seconds - (self.started - called), seconds / 10)  # for the rate to fall in

    def progress(self) -> float:
        """The share of the budget that is spent. However short the time, something is read."""
        by_clock = (time.monotonic() - self.started) / self.seconds
        return max(self.tokens_read / self.budget, by_clock if self.tokens_read else 0)

    def rate(self) -> float:
        return self.job.rate * max(1 - self.progress(), 0)

    def run_pass(self, pool: ThreadPoolExecutor) -> None:
        self.loss, self.predictions = 0.0, 0
        spans = shuffled_spans(self.tokens, self.generator)
        working = {pool.submit(self._work, spans, own) for own in self.generator.spawn(self.job.threads)}
        due = time.monotonic() + _PROGRESS_SECONDS
        while working:
            done, working = wait(working, 0.2, FIRST_EXCEPTION)  # Windows hears no Ctrl-C while it waits.
            for worker in done:
                worker.result()
            if time.monotonic() > due:
                due += _PROGRESS_SECONDS
                speed = self.tokens_read / (time.monotonic() - self.started)
                log.info(f"{self.progress():.0%} of the budget, {speed:,.0f} tokens/s")

    def _take(self, spans: Iterator[Tokens]) -> list[Tokens]:
        batch, enough = [], min(self.tokens_read + self.batch, self.budget)
        while self.tokens_read < enough and (span := next(spans, None)) is not None:
            batch.append(span[: int(min(len(span), self.budget - self.tokens_read))])
            self.tokens_read += len(batch[-1])
        return batch

    def _work(self, spans: Iterator[Tokens], generator: np.random.Generator) -> None:
        while not self.stop.is_set():
            with self.lock:
                if not (rate := self.rate()) or not (batch := self._take(spans)):
                    return
            loss, predictions = self._descend(batch, generator, rate)
            if not loss <= _DIVERGED * predictions * (1 + self.spec.negatives) * math.log(2):
                raise LmlabError(
                    f"Training diverged after {self.tokens_read:,} tokens: the loss is {loss / predictions:.3g}. "
                    f"Lower optim.lr, which is {self.job.rate:g}"
                )
            with self.lock:
                self.loss += loss
                self.predictions += predictions
                self.learned |= predictions > 0

    def _descend(self, batch: list[Tokens], generator: np.random.Generator, rate: float) -> tuple[float, int]:
        words, reaches = self.sampler.draw(batch, generator)
        noise, cbow = self.sampler.noise, self.spec.method == "cbow"
        drawn = int(generator.integers(len(noise)))
        return descend(
            self.inputs, self.outputs, words, reaches, noise, drawn, self.spec.negatives, cbow, np.float32(rate)
        )
