"""Word vectors against people's judgements, on the English sets that gensim ships.

The analogies are those of Mikolov et al. (2013a). The similarities are WordSim-353 (Finkelstein et al., 2002) and
SimLex-999 (Hill et al., 2015). As is the custom, case is ignored and an item with an unknown word is left out, so a
score means little without its coverage: the share of the items that were asked.
"""

import math

import numpy as np

from lmlab.evaluation.correlation import spearman
from lmlab.files import gensim_dir
from lmlab.models.word2vec.vectors import WordVectors, unit

Spellings = dict[str, list[int]]

CANDIDATES = 300_000  # Only the most frequent tokens take part.
MIN_ITEMS = 20  # A score on fewer would be chance, so none is asked.


def evaluate_vectors(vectors: WordVectors) -> dict[str, float]:
    spellings = vectors.lookup.spellings(CANDIDATES)
    questions = [line.split() for line in _lines("questions-words.txt") if not line.startswith(":")]
    scores = {
        ("analogy_accuracy", "analogy_coverage"): analogies(vectors, spellings, questions),
        ("spearman", "spearman_coverage"): similarities(vectors, spellings, _pairs("wordsim353.tsv")),
        ("simlex_spearman", "simlex_coverage"): similarities(vectors, spellings, _pairs("simlex999.txt")),
    }
    return {
        f"test/{name}": value for names, values in scores.items() for name, value in zip(names, values, strict=True)
    }


def analogies(vectors: WordVectors, spellings: Spellings, questions: list[list[str]]) -> tuple[float, float]:
    """For a : b :: c : d, how often d is the word nearest b - a + c, those three aside; and the coverage."""
    asked = [[spellings[word] for word in words] for words in questions if all(word in spellings for word in words)]
    if len(asked) < MIN_ITEMS:
        return math.nan, 0.0
    a, b, c = (unit(vectors.table[[question[place][0] for question in asked]]) for place in range(3))
    right = 0
    for (*given, answer), scores in zip(asked, vectors.cosines(b - a + c, CANDIDATES), strict=True):
        scores[[token for ids in given for token in ids]] = -np.inf
        right += int(scores.argmax()) in answer
    return right / len(asked), len(asked) / len(questions)


def similarities(vectors: WordVectors, spellings: Spellings, pairs: list[list[str]]) -> tuple[float, float]:
    """Spearman's correlation of cosines with people's ratings; and the coverage."""
    asked = [(left, right, float(rating)) for left, right, rating in pairs if left in spellings and right in spellings]
    if len(asked) < MIN_ITEMS:
        return math.nan, 0.0
    *sides, ratings = zip(*asked, strict=True)
    left, right = (unit(vectors.table[[spellings[word][0] for word in side]]) for side in sides)
    return spearman((left * right).sum(1), ratings), len(asked) / len(pairs)


def _pairs(name: str) -> list[list[str]]:
    return [line.split() for line in _lines(name) if not line.startswith("#")]


def _lines(name: str) -> list[str]:
    gensim = gensim_dir()
    assert gensim
    return (gensim / "test" / "test_data" / name).read_text("utf-8").lower().splitlines()
