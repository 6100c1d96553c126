import math
from types import SimpleNamespace

import numpy as np
import pytest
from tests.decoding.toys import EOS, UNK, Words, constant, random_model

from lmlab.evaluation.perplexity import Likelihood, evaluate_store


def likelihood(logprobs, words=1, size=1):
    return Likelihood.of(
        np.zeros(len(logprobs), int), np.array(logprobs, np.float32), words=words, bytes=size, unk=None
    )


def test_a_uniform_model_has_its_vocabulary_size_as_perplexity():
    store = SimpleNamespace(tokens=np.array([EOS, 3, UNK, 4, EOS, 5, EOS], np.uint16), documents=2, words=4, bytes=9)
    assert evaluate_store(constant([1 / 8] * 8), store, Words("a")) == pytest.approx(
        {"loss": math.log(8), "perplexity": 8, "word_perplexity": 8, "bits_per_byte": 2, "oov_rate": 1 / 6}
    )


def test_every_token_but_the_start_is_scored_once_with_context_across_documents():
    ids, model = (EOS, 3, 4, EOS, 4, EOS), random_model(Words("a b").size)
    store = SimpleNamespace(tokens=np.array(ids), documents=2, words=3, bytes=6)
    total = sum(model.logprob(ids[:i], ids[i]) for i in range(1, len(ids)))
    assert evaluate_store(model, store, Words("a b"))["loss"] == pytest.approx(-total / 5)


def test_sums_keep_their_precision_over_millions_of_tokens():
    assert likelihood(np.full(3_000_000, -0.7)).loss == pytest.approx(float(np.float32(0.7)), rel=1e-12)


def test_a_long_text_without_spaces_overflows_only_word_perplexity():
    total = likelihood([-5.0] * 1000, words=1, size=3000)
    assert (total.word_perplexity, total.perplexity) == (math.inf, pytest.approx(math.exp(5)))


def test_an_impossible_token_makes_perplexity_infinite_and_is_counted():
    total = likelihood([-1, -math.inf, -1, -1])
    assert (total.perplexity, total.log10prob, total.zero_probability_rate) == (math.inf, -math.inf, 0.25)


def test_measures_of_nothing_are_nan():
    total = likelihood([], words=0, size=0)
    assert all(map(math.isnan, [total.perplexity, total.word_perplexity, total.bits_per_byte, total.oov_rate]))
