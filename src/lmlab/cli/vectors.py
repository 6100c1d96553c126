"""The commands that query word vectors."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from lmlab.api import AUTO, DEFAULT_TOP, load
from lmlab.cli.options import BatchSize, Column, Device, Encoding, File, Format, Json, Output, Precision, Source, Text
from lmlab.cli.streams import Input, from_argument, results
from lmlab.errors import LmlabError
from lmlab.evaluation.strict_json import to_json

if TYPE_CHECKING:
    from lmlab.models.word2vec.vectors import Embedding

_PRINTED = 4096  # texts at a time


def neighbors(
    source: Source,
    query: Annotated[str | None, Argument(help='A word, or a sum such as "king - man + woman".')] = None,
    top: Annotated[int, Option(metavar="K", help="How many words to list.")] = DEFAULT_TOP,
    file: File = None,
    encoding: Encoding = None,
    column: Column = None,
    format: Format = None,
    output: Output = None,
    as_json: Json = False,
    device: Device = AUTO,
    precision: Precision = AUTO,
    batch_size: BatchSize = None,
) -> None:
    """List the words nearest to a word or a sum of words, or to each line of the input."""
    with Input(query, file, encoding, column, format) as given, results(output, given, source) as out:
        queries = _texts(given)
        model = load(source, device=device, precision=precision, batch_size=batch_size)
        for text, nearest in zip(queries, model.neighbors(queries, top=top), strict=True):
            asked = {} if query is not None else {"query": text}
            for neighbor in nearest:
                cells = [*asked.values(), neighbor.word, f"{neighbor.similarity:.4f}"]
                print(to_json(asked | asdict(neighbor)) if as_json else "\t".join(cells), file=out)


def embed(
    source: Source,
    text: Text = None,
    tokens: Annotated[bool, Option("--tokens", help="Give each word's vector, and not their mean.")] = False,
    file: File = None,
    encoding: Encoding = None,
    column: Column = None,
    format: Format = None,
    output: Output = None,
    as_json: Json = False,
    device: Device = AUTO,
    precision: Precision = AUTO,
    batch_size: BatchSize = None,
) -> None:
    """Give the vector of a text, or of each line of the input. A text without a known word gets zeros."""
    with Input(text, file, encoding, column, format) as given, results(output, given, source) as out:
        texts = _texts(given)
        model = load(source, device=device, precision=precision, batch_size=batch_size)
        embeddings = model.embed(texts, tokens=tokens)
        for start in range(0, len(embeddings), _PRINTED):
            out.writelines(f"{line}\n" for line in _lines(embeddings[start : start + _PRINTED], as_json))


def similarity(
    source: Source,
    one: Annotated[str | None, Argument(help="A text. Without it, each line of the input is two, with a tab.")] = None,
    other: Annotated[str | None, Argument(help="The text to compare it with.")] = None,
    file: File = None,
    encoding: Encoding = None,
    output: Output = None,
    as_json: Json = False,
    device: Device = AUTO,
    precision: Precision = AUTO,
    batch_size: BatchSize = None,
) -> None:
    """Give the cosine of two texts' vectors."""
    with Input(one, file, encoding, None, "text" if file else None) as given, results(output, given, source) as out:
        if one is None:
            pairs = [_pair(line, number) for number, line in enumerate(_texts(given), 1)]
        elif other is None:
            raise LmlabError(f'There is nothing to compare "{given.text}" with: give a second text')
        else:
            pairs = [[given.text, from_argument(other)]]
        model = load(source, device=device, precision=precision, batch_size=batch_size)
        for cosine in model.similarity([pair[0] for pair in pairs], [pair[1] for pair in pairs]):
            print(to_json({"similarity": cosine}) if as_json else f"{cosine:.4f}", file=out)


def _texts(given: Input) -> list[str]:
    if given.argument is None and given.file is None and not given.text:
        raise LmlabError("There is no text: give one, --input FILE or standard input")
    return given.prompts()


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
