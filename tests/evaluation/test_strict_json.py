import json
import math

import pytest

from lmlab.evaluation.strict_json import to_json, to_json_lines


def test_rows_of_json_are_those_of_single_objects():
    columns = {
        "id": ["a\n%", "文"],
        "count": [1, 2],
        "b": [math.inf, 0.1],
        "c": [-math.inf, math.nan],
        "d": [[], [math.inf]],
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    assert list(map(json.loads, to_json_lines(columns).splitlines())) == [json.loads(to_json(row)) for row in rows]


def test_json_stays_valid_with_infinities():
    text = to_json({"a": math.inf, "b": [{"c": -math.inf}], "d": math.nan, "文": 1.5})
    assert json.loads(text, parse_constant=pytest.fail) == {
        "a": "Infinity",
        "b": [{"c": "-Infinity"}],
        "d": None,
        "文": 1.5,
    }
