"""Measures as JSON that every parser reads. The standard has no infinity and no NaN, but perplexities do."""

import json
import math
from typing import Any

import msgspec


def to_json(value: Any, indent: int | None = None) -> str:
    """NaN becomes null; infinities become "Infinity" and "-Infinity", which `float` and JavaScript's `Number` read."""
    return json.dumps(_finite(value), ensure_ascii=False, allow_nan=False, indent=indent)


def to_json_lines(columns: dict[str, list[Any]]) -> str:
    """An object for each row, each on a line of its own. For many rows this is several times as fast as `to_json`."""
    row = msgspec.defstruct("Row", list(columns), gc=False)
    cells = [column if _all_finite(column) else _finite(column) for column in columns.values()]
    return msgspec.json.Encoder().encode_lines(map(row, *cells)).decode()


def _all_finite(column: list[Any]) -> bool:
    return set(map(type, column)) <= {int, float} and math.isfinite(sum(column))


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    return value
