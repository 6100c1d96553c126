"""Made-up texts and tables."""

import random

import pandas

WHOLE = {"val": "none", "test": "none"}  # Nothing is held out.


def prose(lines, seed=0):
    draw = random.Random(seed)
    words = ["the", "cat", "sat", "on", "a", "mat", "café", "语言", "dog", "log", "ran", "far"]
    return "".join(" ".join(draw.choices(words, k=draw.randint(6, 12))) + "\n" for _ in range(lines))


def table(path, rows, columns=("text", "label")):
    frame = pandas.DataFrame(rows, columns=columns, dtype=object)
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)
    else:
        frame.to_json(path, orient="records", lines=True)
    return path
