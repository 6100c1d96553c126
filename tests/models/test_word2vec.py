"""Training: the kernel against autograd, the sampling against its formulas, and whole fits."""

import _thread
import math
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from lmlab.data import TokenStore
from lmlab.errors import LmlabError
from lmlab.models.estimator import Job
from lmlab.models.word2vec import Word2VecSpec
from lmlab.models.word2vec.kernel import SHARED, descend
from lmlab.models.word2vec.sampling import END, Sampler, keep_chance, shuffled_spans
from lmlab.models.word2vec.simd import allocate
from lmlab.text.vocabulary import WordTokenizer

WIDTH = 20  # not a whole number of registers
EOS = 1
TOKENIZER = WordTokenizer([f"{topic}{index}" for topic in "ab" for index in range(20)] + ["rare"])


def corpus(lines=1500, length=8):
    """Lines of a-words and of b-words in turn, so that only end tokens keep the two apart."""
    words = np.random.default_rng(0).integers(20, size=(lines, length)) + 4 + 20 * (np.arange(lines) % 2)[:, None]
    return np.r_[EOS, np.c_[words, np.full(lines, EOS)].ravel(), TOKENIZER.size - 1, EOS].astype(np.uint16)


def stored(tokens):
    store = TokenStore(Path(), tokens.dtype.str, 1, 1, 1, "")
    vars(store)["tokens"] = tokens
    return store


def spec(**settings):
    usual = {"width": WIDTH, "window": 5, "negatives": 5, "sample": "auto", "noise_power": 0.75, "min_count": 2}
    return Word2VecSpec(kind="word2vec", **usual | settings)


def fit(tokens=None, *, seed=0, threads=2, rate=0.05, epochs=3, seconds=None, **settings):
    rows, store = [], stored(corpus() if tokens is None else tokens)
    job = Job(store, TOKENIZER, seed, threads, rate, epochs, seconds, lambda *row: rows.append(row))
    return spec(**settings).fit(job), rows


@pytest.mark.parametrize(("cbow", "width"), [(False, WIDTH), (True, WIDTH), (False, 5)])
def test_the_kernel_takes_the_steps_of_autograd(cbow, width):
    generator, negatives, rate = np.random.default_rng(0), 3, 0.05
    words = np.r_[END, generator.integers(9, size=16), END, 3, END, 4, 5, END].astype(np.int32)
    reaches = generator.integers(1, 8, len(words), np.int32)
    reaches[8] = 7  # more predictions than share one draw
    noise = generator.integers(9, size=500, dtype=np.int32)
    (inputs, v), (outputs, u) = allocate(9, width), allocate(9, width)
    v[:], u[:] = generator.normal(0, 0.5, (2, 9, width))
    tables = [torch.tensor(table, dtype=torch.float64, requires_grad=True) for table in (v, u)]

    losses, draws, line = [], iter(noise.reshape(-1)[:498].reshape(-1, negatives)), np.cumsum(words == END)
    for centre in np.flatnonzero(words != END):
        places = [centre + side * distance for side in (-1, 1) for distance in range(1, reaches[centre] + 1)]
        context = [words[i] for i in places if 0 < i < len(words) and line[i] == line[centre] and words[i] != END]
        for index, group in enumerate(filter(None, [context] if cbow else [[word] for word in context])):
            if index % SHARED == 0:
                drawn = [word for word in next(draws) if word != words[centre]]
            h = tables[0][group].mean(0)
            loss = -F.logsigmoid(tables[1][words[centre]] @ h) - F.logsigmoid(-tables[1][drawn] @ h).sum()
            slopes = torch.autograd.grad(loss, tables)
            tables[0].data -= rate * len(group) * slopes[0]
            tables[1].data -= rate * slopes[1]
            losses.append(loss.item())

    loss, predictions = descend(inputs, outputs, words, reaches, noise, 0, negatives, cbow, np.float32(rate))
    assert (loss, predictions) == (pytest.approx(sum(losses), rel=1e-3), len(losses))
    np.testing.assert_allclose([v, u], [table.detach() for table in tables], atol=2e-3)


@pytest.mark.parametrize("length", [1, 511, 512, 513, 6000, 51200])
def test_a_pass_reads_every_token_once(length):
    spans = list(shuffled_spans(np.arange(length), np.random.default_rng(length)))
    assert sorted(np.concatenate(spans)) == list(range(length))


def test_words_are_kept_and_drawn_as_noise_as_often_as_in_gensim():
    from gensim.models import Word2Vec

    generator = np.random.default_rng(0)
    tokens = (4 + generator.geometric(0.2, 100_000).clip(max=40) - 1).astype(np.uint16)
    peer = Word2Vec(vector_size=1, sample=0.01, min_count=5)
    peer.build_vocab([list(map(TOKENIZER.piece, tokens))])
    sampler = Sampler(spec(sample=0.01, min_count=5), stored(tokens), TOKENIZER, generator)
    order = [peer.wv.key_to_index[sampler.tokenizer.piece(row)] for row in sampler.rows]
    assert sorted(order) == list(range(len(peer.wv)))

    counts, chances = peer.wv.expandos["count"][order], peer.wv.expandos["sample_int"][order] / 2**32
    np.testing.assert_allclose(keep_chance(counts, 0.01), chances, atol=1e-6)
    words, reaches = sampler.draw([tokens], generator)
    np.testing.assert_allclose(np.bincount(words[1:-1])[4:], counts * chances, rtol=0.06)
    assert set(reaches) == {1, 2, 3, 4, 5}
    shares = np.diff(peer.cum_table, prepend=0)[order] / peer.cum_table[-1]
    np.testing.assert_allclose(np.bincount(sampler.noise)[4:] / len(sampler.noise), shares, atol=1e-5)


@pytest.mark.parametrize("method", ["skipgram", "cbow"])
def test_words_of_one_topic_end_up_together(method):
    model, rows = fit(method=method, epochs=5)
    for word, nearest in zip(("a0", "b7"), model.neighbors(["a0", "b7"], 19), strict=True):
        assert {neighbor.word[0] for neighbor in nearest} == {word[0]}
    assert model.tokenizer.encode("rare") == [model.tokenizer.specials.unk]
    assert rows[-1][3] < rows[0][3] < 6 * math.log(2)


def test_one_thread_and_one_seed_give_the_same_vectors():
    first, again, other = (fit(threads=1, seed=seed, epochs=1)[0].table for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_fractional_budget_is_met_to_the_token_as_the_rate_falls():
    steps, tokens, rates, _ = zip(*fit(epochs=2.5)[1], strict=True)
    assert steps == (1, 2, 3)
    assert tokens == (len(corpus()), 2 * len(corpus()), round(2.5 * len(corpus())))
    assert rates == pytest.approx((0.03, 0.01, 0), abs=1e-5)


@pytest.mark.parametrize("seconds", [1e-6, 0.3])
def test_the_clock_ends_a_run(seconds):
    assert fit(epochs=None, seconds=seconds)[1][-1][2] < 0.01


@pytest.mark.parametrize("method", ["skipgram", "cbow"])
@pytest.mark.parametrize(("window", "negatives", "words"), [(100, 5, 40), (5, 100, 40), (50, 50, 20), (10, 15, 2)])
def test_wide_windows_many_negatives_and_few_words_are_stable(method, window, negatives, words):
    tokens = np.random.default_rng(0).integers(4, 4 + words, 3000).astype(np.uint16)
    model, rows = fit(tokens, threads=4, method=method, window=window, negatives=negatives, sample=0)
    assert rows[-1][3] < (1 + negatives) * math.log(2)
    assert np.abs(model.table).max() < 10


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rate": 50}, "diverged.*Lower optim.lr"),
        ({"min_count": 10_000}, "model.min_count=10000 leaves 0 of the corpus's 41"),
        ({"tokens": corpus(length=1)}, "no two words in one window"),
        ({"width": 10**12}, "GB to train"),
    ],
)
def test_what_cannot_be_trained_is_refused(settings, message):
    with pytest.raises(LmlabError, match=message):
        fit(**settings)


def test_an_interrupt_stops_all_threads():
    fit(epochs=0.1)
    threads, start = threading.active_count(), time.monotonic()
    timer = threading.Timer(0.4, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        fit(corpus(2000, 500), epochs=100, window=100, negatives=100)
    timer.join()
    assert time.monotonic() - start < 4
    assert threading.active_count() <= threads
