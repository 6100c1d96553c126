import math
from pathlib import Path

import numpy as np
import pytest
from gensim.test.utils import datapath
from tests.models.vectors import both

from lmlab.evaluation.word_vectors import evaluate_vectors


def test_scores_are_gensims():
    """On vectors in which a third of the words are missing, and some analogies hold."""
    generator, table = np.random.default_rng(0), {}
    for section in Path(datapath("questions-words.txt")).read_text("utf-8").split(": ")[1::4]:
        relation, words = generator.normal(size=12), section.split()[1:]
        for left, right in zip(words[::2], words[1::2], strict=True):
            table.setdefault(right, table.setdefault(left, generator.normal(size=12)) + relation)
    for name in ("wordsim353.tsv", "simlex999.txt"):
        for word in Path(datapath(name)).read_text("utf-8").split():
            table.setdefault(word, generator.normal(size=12))
    words = [word for word in table if generator.random() > 1 / 3]
    vectors, peer = both(words, np.array([table[word] + generator.normal(0, 0.4, 12) for word in words]))
    scores = evaluate_vectors(vectors)
    accuracy, sections = peer.evaluate_word_analogies(datapath("questions-words.txt"))
    assert 0.1 < scores["test/analogy_accuracy"] == pytest.approx(accuracy, abs=1e-3)
    assert scores["test/analogy_coverage"] == len(sections[-1]["correct"] + sections[-1]["incorrect"]) / 19544
    for name, score, coverage in (
        ("wordsim353.tsv", "test/spearman", "test/spearman_coverage"),
        ("simlex999.txt", "test/simlex_spearman", "test/simlex_coverage"),
    ):
        _, spearman, unknown = peer.evaluate_word_pairs(datapath(name))
        assert (scores[score], scores[coverage]) == pytest.approx((spearman[0], 1 - unknown / 100), abs=1e-4)


def test_chinese_vectors_get_no_english_scores():
    scores = evaluate_vectors(both(["北京", "大学", "love", "sex"])[0])
    assert all(value == 0 if "coverage" in name else math.isnan(value) for name, value in scores.items())
