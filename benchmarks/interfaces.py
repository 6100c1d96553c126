"""Each verb of each family, as a command and in Python: on one line, and on many lines of Chinese.

The models have their default shapes and are hardly trained. A tenth of the lines shows how the time grows.
"""

import csv
import re
import time
from itertools import cycle, islice
from pathlib import Path

import lmlab
from benchmarks.harness import arguments, run_cold
from lmlab.data import read_texts

ROWS, WRITTEN, TOKENS = 100_000, 2_000, 32  # lines that are read; lines that are answered, and with how many tokens
MODELS = {
    **{model: [f"model={model}"] for model in ("ngram", "word2vec", "lstm", "gpt", "bert", "elmo")},
    "classifier": ["model=bert", "task=classify", "data.text=source", "data.label=label"],
    **{model: [f"model={model}"] for model in ("seq2seq", "transformer")},
}
WRITES = {"max_tokens": TOKENS}
CASES = [
    *((model, "score", ROWS, {}) for model in ("ngram", "lstm", "gpt")),
    *((model, "generate", WRITTEN, WRITES) for model in ("ngram", "lstm", "gpt")),
    *((model, "next", ROWS // 5, {}) for model in ("ngram", "gpt")),
    *((model, "embed", ROWS, {}) for model in ("word2vec", "bert")),
    ("elmo", "embed", ROWS // 5, {}),
    ("word2vec", "neighbors", ROWS // 5, {}),
    ("bert", "fill", ROWS // 5, {}),
    ("classifier", "predict", ROWS, {}),
    *((model, "translate", WRITTEN, WRITES) for model in ("seq2seq", "transformer")),
]


def main() -> None:
    parser = arguments(__doc__, "dump", rounds=1)
    parser.add_argument("--only", default="", help="a pattern for MODEL VERB")
    args = parser.parse_args()
    (folder := args.results.resolve() / "interfaces").mkdir(parents=True, exist_ok=True)
    text = "".join(text for file in sorted(args.dump.iterdir()) for text in read_texts(file, unit="document"))
    clauses = list(dict.fromkeys(re.findall(r"\w{8,40}[。，；]", text)))
    (folder / "text.txt").write_text("\n".join(clauses[:30_000]), "utf-8")
    with (folder / "table.csv").open("w", encoding="utf-8", newline="") as file:
        rows = ([own, own[::-1], len(own) % 2] for own in clauses[:3000])
        csv.writer(file).writerows([["source", "target", "label"], *rows])
    print("| model | verb | lines | one line | command | peak memory | Python, loaded | over a tenth of the lines |")
    for name, verb, count, options in CASES:
        if re.search(args.only, f"{name} {verb}"):
            data = folder / ("table.csv" if name in ("classifier", "seq2seq", "transformer") else "text.txt")
            job = [*MODELS[name], "data=files", f"data.train={data}", "data.test=none", "budget.steps=5"]
            run = lmlab.train([*job, f"run_dir={folder / name}"])
            lines = list(islice(cycle(clauses), count))
            if verb == "neighbors":
                tokenizer = run.load().tokenizer
                lines = list(islice(cycle(filter(str.isalpha, map(tokenizer.piece, range(tokenizer.size)))), count))
            lines = [f"[MASK]{line}" for line in lines] if verb == "fill" else lines
            print(f"| `{name}` | `{verb}` | {count:,} | {timed(run.path, verb, lines, options)} |", flush=True)


def timed(run: Path, verb: str, lines: list[str], options: dict[str, int]) -> str:
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()] + ["--lines"] * (verb == "score")
    processes, seconds, call = [], [], getattr(lmlab.load(run), verb)
    for part in (lines[:1], lines):
        (file := run.parent / "input.txt").write_text("\n".join(part), "utf-8")
        processes.append(run_cold(["-m", "lmlab", verb, run, f"--input={file}", f"--output={file}.out", *flags]))
    for part in (lines[:1], lines[::10], lines):
        start = time.perf_counter()
        call(part, **options)
        seconds.append(time.perf_counter() - start)
    one, many = processes
    growth = seconds[2] / seconds[1]
    return f"{one.seconds:.1f} s | {many.seconds:.1f} s | {many.peak_mb:,.0f} MB | {seconds[2]:.1f} s | {growth:.0f}x"


if __name__ == "__main__":
    main()
