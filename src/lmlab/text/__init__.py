"""Tokenizers, and the measures of a text that no tokenizer changes."""

from lmlab.text.loading import find_tokenizer, load_tokenizer
from lmlab.text.measures import count_words
from lmlab.text.spec import TokenizerSpec

__all__ = ["TokenizerSpec", "count_words", "find_tokenizer", "load_tokenizer"]
