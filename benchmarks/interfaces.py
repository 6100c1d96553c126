"""Each command and its twin in Python, for each family: on the least input, on much Chinese, and on a tenth of that.

The models have their default shapes and are hardly trained.
"""

import logging
import os
import re
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.harness import arguments, run_cold
from benchmarks.uses import Uses

LINES, CHARACTERS = "lines", "characters in one"
CASES = [
    *((model, "score", 100_000, LINES) for model in ("ngram", "nnlm", "lstm", "gpt")),
    *((model, "score", 500_000, CHARACTERS) for model in ("ngram", "lstm", "gpt")),
    ("bert", "score", 2_000, CHARACTERS),
    *((model, "generate", 2_000, LINES) for model in ("ngram", "lstm", "gpt")),
    *((model, "generate", 500_000, CHARACTERS) for model in ("lstm", "gpt")),
    *((model, "next", 20_000, LINES) for model in ("ngram", "gpt")),
    ("assistant", "chat", 100, LINES),
    *((model, "embed", 100_000, LINES) for model in ("word2vec", "bert")),
    ("elmo", "embed", 20_000, LINES),
    *((model, "embed", 200_000, CHARACTERS) for model in ("word2vec", "elmo")),
    *((model, "similarity", 20_000, LINES) for model in ("word2vec", "bert")),
    ("word2vec", "neighbors", 20_000, LINES),
    ("bert", "fill", 20_000, LINES),
    ("gpt", "attention", 1_000, LINES),
    ("classifier", "predict", 100_000, LINES),
    ("tagger", "predict", 20_000, LINES),
    ("tagger", "predict", 500_000, CHARACTERS),
    *((model, "translate", 2_000, LINES) for model in ("seq2seq", "transformer", "t5")),
    ("transformer", "translate", 20_000, CHARACTERS),
    *((model, "evaluate", 20_000, LINES) for model in ("gpt", "bert", "classifier")),
    ("seq2seq", "evaluate", 1_000, LINES),
    *((model, "prepare", 100_000, LINES) for model in ("gpt", "word2vec", "classifier", "transformer")),
    *((model, "train", 100_000, LINES) for model in ("ngram", "word2vec", "gpt", "classifier")),
    *((model, "export", 100_000, LINES) for model in ("ngram", "word2vec", "gpt")),
    ("gpt", "check", 10, "layers"),
    ("ngram lstm gpt", "compare", 10_000, LINES),
]
HEADER = "| model | command | input | start-up | whole | peak memory | Python | over a tenth |"


def main() -> None:
    parser = arguments(__doc__, "dump", rounds=1)
    parser.add_argument("--only", default="", help="a pattern for MODEL COMMAND UNIT")
    parser.add_argument("--sweep", help="the folder of experiment=scaling, for `lmlab scaling`")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    print(HEADER)
    with TemporaryDirectory() as folder:
        uses = Uses(args.dump, Path(folder), args.sweep)
        for model, verb, size, unit in [*CASES, *[("gpt", "scaling", 12, "runs")] * bool(args.sweep)]:
            if re.search(args.only, f"{model} {verb} {unit}"):
                least, tenth, whole = (uses.of(model, verb, n, unit == CHARACTERS) for n in (1, size // 10, size))
                start, process = (run_cold(["-m", "lmlab", *use.arguments]) for use in (least, whole))
                _, short, long = (seconds(use.call) for use in (least, tenth, whole))
                cells = [f"{start.seconds:.1f} s", f"{process.seconds:.1f} s", f"{process.peak_mb:,.0f} MB"]
                cells += [f"{long:.1f} s", f"{long / short:.0f}x" * (verb != "scaling")]
                print(f"| {model} | `{verb}` | {size:,} {unit} | {' | '.join(cells)} |", flush=True)


def seconds(call: Callable[[], object]) -> float:
    with TemporaryDirectory() as cache, patch.dict(os.environ, LMLAB_CACHE=cache), redirect_stdout(None):
        start = time.perf_counter()
        call()
        return time.perf_counter() - start


if __name__ == "__main__":
    main()
