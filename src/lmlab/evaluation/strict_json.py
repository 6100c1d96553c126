"""Measures as JSON that every parser reads. The standard has no infinity and no NaN, but perplexities do."""

import json
import math
from typing import Any


def to_json(value: Any, indent: int | None = None) -> str:
    """NaN becomes null; infinities become "Infinity" and "-Infinity", which `float` and JavaScript's `Number` read."""
    return json.dumps(_finite(value), ensure_ascii=False, allow_nan=False, indent=indent)


def json_cells(values: list[float] | list[str]) -> list[str]:
    """As `to_json` of each, at a fraction of the cost."""
    import msgspec

    cells = msgspec.json.Encoder().encode_lines(values).decode().split("\n")
    return [to_json(value) if cell == "null" else cell for cell, value in zip(cells, values, strict=False)]


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    return value
