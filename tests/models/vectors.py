"""Word vectors as lmlab's and as gensim's."""

import numpy as np
from gensim.models import KeyedVectors

from lmlab.models.word2vec.vectors import WordVectors
from lmlab.text.vocabulary import WordTokenizer

WORDS = "king man woman queen Paris Apple apple well known e-mail c++ - , New_York 北京 大学 </s> <unk>".split()  # noqa: SIM905


def both(words=WORDS, table=None):
    """The same vectors as ours and as gensim's."""
    table = np.random.default_rng(0).normal(size=(len(words), 6)) if table is None else table
    peer = KeyedVectors(table.shape[1])
    peer.add_vectors(words, table)
    return WordVectors(np.r_[np.zeros((4, table.shape[1])), table], WordTokenizer(words)), peer
