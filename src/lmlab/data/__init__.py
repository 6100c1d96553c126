"""Files to records to tokens to batches."""

from lmlab.data.corpus import Corpus, prepare
from lmlab.data.formats import read_items, read_texts
from lmlab.data.reading import decode_bytes
from lmlab.data.spec import DataSpec
from lmlab.data.store import TokenStore

__all__ = ["Corpus", "DataSpec", "TokenStore", "decode_bytes", "prepare", "read_items", "read_texts"]
