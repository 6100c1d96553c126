"""Small corpora, and n-gram models fitted to them without a run."""

import random
from types import SimpleNamespace

import numpy as np

from lmlab.models.ngram import NgramSpec
from lmlab.specs import parse
from lmlab.text.vocabulary import WordTokenizer


def sentences(count, seed, words):
    """Of Zipf's frequencies, so that counts of 1 to 4 all occur. Some are empty."""
    draw, ranks = random.Random(seed), range(1, words + 1)
    weights = [rank**-1.3 for rank in ranks]
    return [" ".join(f"w{rank}" for rank in draw.choices(ranks, weights, k=draw.randrange(14))) for _ in range(count)]


TOY = ["the cat sat on the mat", "the dog sat on the log"]
SENTENCES = sentences(300, seed=0, words=120)


def stream(tokenizer, lines):
    specials = tokenizer.specials
    return np.array([specials.bos, *(token for ids in tokenizer.encode_batch(lines) for token in [*ids, specials.eos])])


def fit(lines, tokenizer=None, **settings):
    tokenizer = tokenizer or WordTokenizer.train(lines, None)
    spec = parse(NgramSpec, {"kind": "ngram", "smoothing": "kneser_ney", "k": 1, "prune": []} | settings, "model")
    store = SimpleNamespace(tokens=stream(tokenizer, lines).astype(np.uint16))
    return spec.fit(SimpleNamespace(train=store, tokenizer=tokenizer, threads=2))
