"""JSON Lines, and JSON: an array of rows, the layouts that pandas writes, and SQuAD's (Rajpurkar et al., 2016)."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from lmlab.data.cells import DEEPEST, too_deep
from lmlab.data.headers import from_grid
from lmlab.data.rows import Notes, Rows, from_objects
from lmlab.errors import LmlabError

Object = dict[str, Any]

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_HALF_CHARACTER = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)
_TOO_DEEP = f"nested too deeply, past {DEEPEST} levels"
LARGEST = 1 << 30  # characters of a file that is one JSON value, and so is held whole
_AS_TEXT = "or read the file as plain text with data.format=text"


def read_json_lines(name: str, lines: Iterable[str], notes: Notes) -> Rows:
    def objects() -> Iterator[tuple[int, Object]]:
        for number, line in enumerate(lines, 1):
            if not line or line.isspace():
                continue
            try:
                row = json.loads(_whole_characters(line, notes))
                if not isinstance(row, dict):
                    raise ValueError("no object")
                if line.count("[") + line.count("{") > DEEPEST and too_deep(row):
                    raise RecursionError
            except RecursionError:
                raise LmlabError(f"{name}, line {number}: {_TOO_DEEP}. Write a flat object on each line") from None
            except ValueError as error:
                cause = f" ({error.msg}: column {error.colno})" if isinstance(error, json.JSONDecodeError) else ""
                raise LmlabError(
                    f"{name}, line {number}: not a JSON object{cause}. Write one object on each line, {_AS_TEXT}"
                ) from None
            yield number, row

    return from_objects(name, objects(), "line")


def read_json(name: str, blocks: Iterable[str], expected: Collection[str], notes: Notes) -> Rows:
    try:
        value = json.loads(text := _whole_characters("".join(_limited(blocks)), notes))
        if too_deep(value):
            raise RecursionError
    except MemoryError:
        raise LmlabError(f"{name} is too large to hold whole. Write it as JSON Lines, an object on each line") from None
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" and "\n" not in text[: error.pos].strip() and text[error.pos] == "{":
            return read_json_lines(name, text.split("\n"), notes)
        raise LmlabError(
            f"{name}, line {error.lineno}: not JSON ({error.msg}: column {error.colno}). Correct it, {_AS_TEXT}"
        ) from None
    except (ValueError, RecursionError):
        raise LmlabError(f"{name} is {_TOO_DEEP}, or has a number too long. Write an array of objects") from None
    rows = _rows_of(value) if isinstance(value, dict) else value
    if not isinstance(rows, list):
        raise LmlabError(f"{name} holds no table. Write an array of objects, {_AS_TEXT}")
    if rows and all(isinstance(row, list) for row in rows):
        return from_grid(name, enumerate(rows, 1), expected, notes)
    if all(isinstance(row, str) for row in rows):
        rows = [{"text": row} for row in rows]
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise LmlabError(f"{name}, row {number}: not a JSON object. Write an array of objects, {_AS_TEXT}")
    if rows and isinstance(rows[0].get("paragraphs"), list) and _all(dict, rows[0]["paragraphs"]):
        return from_objects(name, enumerate(_questions(name, rows), 1), "question")
    return from_objects(name, enumerate(rows, 1))


def _limited(blocks: Iterable[str]) -> Iterator[str]:
    size = 0
    for block in blocks:
        if (size := size + len(block)) > LARGEST:
            raise MemoryError
        yield block


def _whole_characters(text: str, notes: Notes) -> str:
    """An escape can spell half of a surrogate pair, which no tokenizer takes."""

    def replace(escape: re.Match[str]) -> str:
        notes["broken characters replaced"] += bool(escape[1])
        return "\ufffd" if escape[1] else escape[0]

    return _HALF_CHARACTER.sub(replace, text) if "\\" in text and _SURROGATE.search(text) else text


def _all(kind: type, values: Collection[Any]) -> bool:
    return bool(values) and all(isinstance(value, kind) for value in values)


def _rows_of(value: Object) -> list[Any]:
    """The rows in an object, which may also be a single row."""
    columns, data = value.get("columns"), value.get("data")
    if isinstance(columns, list) and isinstance(data, list) and _all(list, data):
        return _zip(map(str, columns), data)
    tables = [part for part in value.values() if isinstance(part, list) and _all(dict, part)]
    if len(tables) == 1 and "question" not in value:
        return tables[0]
    parts = list(value.values())
    if _all(list, parts) and len(set(map(len, parts))) == 1:
        return _zip(value, zip(*parts, strict=True))
    if _all(dict, parts):
        if not all(key.isdecimal() for key in parts[0]):
            return parts
        index = dict.fromkeys(key for part in parts for key in part)
        return _zip(value, ([part.get(key) for part in parts] for key in index))
    return [value]


def _zip(names: Iterable[str], rows: Iterable[Iterable[Any]]) -> list[Object]:
    names = list(names)
    return [dict(zip(names, cells, strict=False)) for cells in rows]


def _questions(name: str, articles: list[Object]) -> Iterator[Object]:
    """A row a question, as the hub has SQuAD."""
    for number, article in enumerate(articles, 1):
        try:
            for paragraph in article["paragraphs"]:
                for asked in paragraph["qas"]:
                    yield {
                        "id": asked.get("id"),
                        "title": article.get("title"),
                        "context": paragraph["context"],
                        "question": asked["question"],
                        "answers": [] if asked.get("is_impossible") is True else asked.get("answers"),
                    }
        except (KeyError, TypeError, AttributeError):
            raise LmlabError(
                f'{name}, article {number}: not as in SQuAD. Give each of its "paragraphs" a "context" and "qas", '
                'and each of those a "question"'
            ) from None
