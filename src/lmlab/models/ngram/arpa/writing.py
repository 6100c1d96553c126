"""A model as an ARPA file that gives the same scores. Each order is sorted by context, as some readers require."""

import math
import re
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lmlab.errors import LmlabError
from lmlab.interfaces import Tokenizer
from lmlab.models.ngram.arpa.text import arrow
from lmlab.models.ngram.counting import pack, unpack
from lmlab.models.ngram.model import NgramModel
from lmlab.models.ngram.tables import Floats
from lmlab.text.hash_table import Rows
from lmlab.text.parallel import blocks, in_parallel
from lmlab.text.vocabulary import WordTokenizer

_NEVER = -99  # what ARPA files write as log10 of the probability of <s>
_MARKERS = ("<s>", "</s>", "<unk>", "<UNK>")
_NEEDS_ESCAPE = re.compile(r"[^\S ]|[\x00-\x1f\\\u2581]")


def write_arpa(model: NgramModel, file: IO[bytes], pieces: bool) -> None:
    if model.spec.smoothing == "mle":
        raise LmlabError(
            "A model with smoothing mle gives some n-grams a probability of 0, for which ARPA has no logarithm. "
            "Train with model.smoothing=kneser_ney or add_k"
        )
    tables, boundary = model.tables, model.tokenizer.specials.eos
    spelling = _spell(model.tokenizer, pieces)
    words = pa.array(spelling, pa.large_string())
    listed = np.flatnonzero(np.isfinite(tables.unigrams["logprob"]))
    sizes = [len(listed) + 1, *model.sizes[1:]]
    file.write(("\\data\\\n" + "".join(f"ngram {n}={size}\n" for n, size in enumerate(sizes, 1))).encode())

    # The boundary is listed twice: as </s> with its probability, and as <s> with its back-off.
    rows = tables.unigrams[[boundary, *listed]]
    rows["logprob"][0] = _NEVER * math.log(10)
    rows["backoff"][1:][listed == boundary] = 0
    names = pa.array(["<s>", *(spelling[token] for token in listed)], pa.large_string())
    _write_order(file, 1, names, rows, len(sizes))

    ranks = np.zeros(len(words), np.int32)  # for each slot, the place of its n-gram in `names`
    ranks[listed] = np.arange(1, len(names))
    ranks[boundary] = 0
    for n, table in enumerate(tables.higher, 2):
        slots, keys = table.items()
        context, word = unpack(keys)
        order = pack(context := ranks[context], word).argsort()
        names = _join(" ", names.take(arrow(context[order])), words.take(arrow(word[order])))
        _write_order(file, n, names, table.rows.take(slots[order]), len(sizes))
        ranks = np.empty(len(table.rows), np.int32)
        ranks[slots[order]] = np.arange(len(order))
    file.write(b"\n\\end\\\n")


def _spell(tokenizer: Tokenizer, pieces: bool) -> list[str]:
    """Each token as one field of a line, unlike all others."""
    names = list(map(tokenizer.piece, range(tokenizer.size)))
    markers = {tokenizer.specials.unk: "<unk>", tokenizer.specials.eos: "</s>"}
    if isinstance(tokenizer, WordTokenizer):
        if clash := [name for token, name in enumerate(names) if name in _MARKERS[:2] and token not in markers]:
            raise LmlabError(
                f"The training text holds {clash[0]} as a word, and ARPA keeps that name for the sentence boundary. "
                "Take <s> and </s> out of the text, since every line gets them anyway, and train again"
            )
        return names
    if not pieces:
        raise LmlabError(
            f"This model's tokens are {tokenizer.kind} pieces, and programs that read ARPA would take them for words. "
            "Train with experiment=kenlm for a model of words, or add --pieces to write the pieces"
        )
    taken = set(_MARKERS)
    for token, name in enumerate(names):
        escaped = _NEEDS_ESCAPE.sub(lambda match: f"\\u{ord(match[0]):04x}", name).replace(" ", "\u2581")
        names[token] = markers.get(token) or (escaped if escaped and escaped not in taken else f"{escaped}\\{token}")
        taken.add(names[token])
    return names


def _write_order(file: IO[bytes], n: int, names: pa.Array, rows: Rows, order: int) -> None:
    file.write(f"\n\\{n}-grams:\n".encode())
    for text in in_parallel(partial(_lines, names, rows, n < order), blocks(len(rows))):
        file.write(text)


def _lines(names: pa.Array, rows: Rows, with_backoff: bool, block: slice) -> bytes:
    columns = [_log10(rows["logprob"][block]), names[block]]
    if with_backoff:
        columns.append(_log10(rows["backoff"][block]))
    lines = pa.LargeListArray.from_arrays(arrow(np.array([0, len(columns[0])])), _join("\t", *columns))
    return pc.binary_join(lines, pa.scalar("\n", pa.large_string()))[0].as_buffer().to_pybytes() + b"\n"


def _log10(logarithms: Floats) -> pa.Array:
    """In the fewest digits that give the same float32."""
    return arrow((logarithms / np.float64(math.log(10))).astype(np.float32)).cast(pa.large_string())


def _join(separator: str, *columns: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*columns, pa.scalar(separator, pa.large_string()))
