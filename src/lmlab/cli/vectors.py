"""The commands that give or compare vectors."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from click import argument, option

from lmlab.api.base import DEFAULT_TOP, refuse
from lmlab.cli.calls import Call, model_command
from lmlab.cli.input import from_argument
from lmlab.errors import LmlabError
from lmlab.evaluation.strict_json import to_json

if TYPE_CHECKING:
    from lmlab.models.word2vec.vectors import Embedding

_PRINTED = 4096  # texts at a time
_layer = option("--layer", type=int, metavar="N", help="A network's layer: 0 is the embeddings. By default the last.")


@model_command("neighbors", "QUERY")
@option("--top", default=DEFAULT_TOP, metavar="K", help="How many words to list.")
def neighbors(call: Call, top: int) -> None:
    """List the words nearest to a word or a sum of words.

    A sum is written as "king - man + woman".
    """
    call.given.require()
    queries = call.given.prompts()
    for text, nearest in zip(queries, call.load().neighbors(queries, top=top), strict=True):
        asked = {"query": text} if call.given.argument is None else {}
        for neighbor in nearest:
            cells = [*asked.values(), neighbor.word, f"{neighbor.similarity:.4f}"]
            print(to_json(asked | asdict(neighbor)) if call.as_json else "\t".join(cells), file=call.out)


@model_command("embed", "TEXT")
@option("--tokens", is_flag=True, help="Give each word's vector, and not their mean.")
@_layer
def embed(call: Call, tokens: bool, layer: int | None) -> None:
    """Give the vector of a text, or of each line of the input.

    It is the mean of a network's states, or of word vectors. With those, a text without a known word gets zeros.
    """
    call.given.require()
    texts = call.given.prompts()
    embeddings = call.load().embed(texts, tokens=tokens, layer=layer)
    for start in range(0, len(embeddings), _PRINTED):
        call.out.writelines(f"{line}\n" for line in _lines(embeddings[start : start + _PRINTED], call.as_json))


@model_command("similarity", "ONE")
@argument("other", required=False)
@option("--word", metavar="WORD", help="Compare this word as it stands in each text.")
@_layer
def similarity(call: Call, other: str | None, word: str | None, layer: int | None) -> None:
    """Give the cosine of two texts' vectors.

    Without texts, each line of the input holds two, with a tab between.
    """
    given = call.given
    given.require()
    if given.argument is None:
        refuse("similarity, which reads lines with a tab", column=given.column, sheet=given.sheet)
        lines = replace(given, format=given.format or "text") if given.file else given  # A .tsv is just such lines.
        pairs = [_pair(line, number) for number, line in enumerate(lines.items(), 1)]
    elif other is None:
        raise LmlabError(f'There is nothing to compare "{given.text}" with: give a second text')
    else:
        pairs = [[given.text, from_argument(other)]]
    ones, others = map(list, zip(*pairs, strict=True))
    for cosine in call.load().similarity(ones, others, word=word and from_argument(word), layer=layer):
        print(to_json({"similarity": cosine}) if call.as_json else f"{cosine:.4f}", file=call.out)


def _pair(line: str, number: int) -> list[str]:
    if len(pair := line.split("\t") if line.strip() else ["", ""]) != 2:
        raise LmlabError(f"Line {number} of the input has {len(pair) - 1} tabs. Write two texts with one tab between")
    return pair


def _lines(embeddings: list[Embedding], as_json: bool) -> Iterator[str]:
    """The numbers are spelt all at once: one by one they would take longer than all else."""
    import numpy as np

    from lmlab.models.word2vec.formats import decimals

    rows = iter(decimals(np.vstack([embedding.vector for embedding in embeddings]), ", " if as_json else " "))
    for embedding in embeddings:
        text = json.dumps(embedding.text, ensure_ascii=False)
        if embedding.tokens is None:
            yield f'{{"text": {text}, "vector": [{next(rows)}]}}' if as_json else next(rows)
        elif as_json:
            matrix = ", ".join(f"[{next(rows)}]" for _ in embedding.tokens)
            yield f'{{"text": {text}, "tokens": {to_json(embedding.tokens)}, "vector": [{matrix}]}}'
        else:
            yield "".join(f"{token}\t{next(rows)}\n" for token in embedding.tokens)
