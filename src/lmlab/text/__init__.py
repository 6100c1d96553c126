"""Tokenizers and chat templates."""

from lmlab.text.loading import find_tokenizer, load_tokenizer
from lmlab.text.spec import TokenizerSpec

__all__ = ["TokenizerSpec", "find_tokenizer", "load_tokenizer"]
