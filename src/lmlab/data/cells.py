"""What the cells of a table hold: text, numbers, and lists or objects that may have been printed into them."""

import ast
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any
from unicodedata import normalize

Cell = Any
"""Text from CSV and TSV; from other formats also None, numbers, dates, lists and objects."""

DEEPEST = 100  # levels of lists and objects
NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
NO_NUMBER = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_ITEM = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+"|-?\d++"""
_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM})[\s,]*+)*+\]")


def cells_of(row: Sequence[Cell] | Mapping[str, Cell]) -> Iterable[Cell]:
    return row.values() if isinstance(row, Mapping) else row


def fold(name: str) -> str:
    """The same for names that differ only in case, spaces or the width of their characters."""
    return " ".join(normalize("NFKC", name).split()).casefold()


def as_text(cell: Cell) -> str:
    """As a CSV file would have it: 1.0 is 1, and an empty cell, which pandas writes as NaN, is ""."""
    if cell is None or cell != cell:
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def as_list(cell: Cell) -> list[Cell] | None:
    """The items of a list, also of one that Python, numpy or JSON has printed into a cell of text."""
    if isinstance(cell, list):
        return cell
    if isinstance(cell, str) and "[" in cell and _LIST.fullmatch(cell.strip()):
        try:
            return [ast.literal_eval(item) if "\\" in item else _unquote(item) for item in re.findall(_ITEM, cell)]
        except (SyntaxError, ValueError):
            return None
    return None


def as_printed(cell: Cell) -> Cell:
    """The object, or list of them, that JSON, Python or numpy has printed into a cell of text. Else the cell."""
    if not isinstance(cell, str) or not (text := cell.strip()).startswith(("{", "[")):
        return cell
    for parse in (json.loads, ast.literal_eval, _numpy):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return cell if too_deep(value := parse(text)) else value
    return cell


def _numpy(text: str) -> Cell:
    """It prints no commas between the items of an array."""
    text = re.sub(r"\barray\((\[.*?\])(,\s*dtype=[^)]+)?\)", r"\1", text, flags=re.DOTALL)
    return ast.literal_eval(re.sub(r"(?<=[]}])\s+(?=[\[{]')", ",", text))


def too_deep(value: Cell) -> bool:
    level = [value]
    for _ in range(DEEPEST):
        level = [
            part for own in level if type(own) in (list, dict) for part in cells_of(own) if type(part) in (list, dict)
        ]
        if not level:
            return False
    return True


def _unquote(item: str) -> str:
    return item[1:-1] if item[0] in "'\"" else item
