"""word2vec (Mikolov et al., 2013), and what can be asked of any table of word vectors.

`kernel` holds the model and its gradient steps, `sampling` what they are fed, and `training` the threads.
"""

from lmlab.models.word2vec.spec import Word2VecSpec

__all__ = ["Word2VecSpec"]
