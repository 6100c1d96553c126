"""ARPA, the text format in which SRILM, KenLM, IRSTLM and Kaldi exchange back-off models."""

from lmlab.models.ngram.arpa.reading import read_arpa
from lmlab.models.ngram.arpa.writing import write_arpa

__all__ = ["read_arpa", "write_arpa"]
