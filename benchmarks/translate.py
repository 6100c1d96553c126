"""Sentences a second of a hub model's beam search, beside transformers' batched `generate` and CTranslate2.

The text is Multi30k's test set of 2016. Loading is not timed; tokenizing is, and lmlab's compiling and packing.
"""

import json
import subprocess
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Result, alternate, arguments, best_precision, ratio, run_cold, verdict
from benchmarks.multi30k import bleu, read_pairs

PREFIXES = {
    "google-t5/t5-small": "translate English to German: ",
    "google/flan-t5-small": "translate English to German: ",
    "facebook/bart-base": "",  # It only copies its input, so its BLEU says little.
}
_OTHER_PYTHON = "import os, sys; os.execv(sys.argv[1], sys.argv[1:])"


def main() -> None:
    parser = arguments(__doc__, "data")
    parser.add_argument("--ctranslate2", type=Path, help="a virtual environment with it, transformers and torch")
    parser.add_argument("--model", choices=PREFIXES, default=next(iter(PREFIXES)))
    parser.add_argument("--sentences", type=int, default=1000)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[16, 32, 64], help="transformers' to try")
    args = parser.parse_args()
    pairs = read_pairs(args.data, "test_2016_flickr")[: args.sentences]
    kept = args.results.absolute() / f"translations-{args.model.partition('/')[2]}-{len(pairs)}"
    kept.mkdir(parents=True, exist_ok=True)
    (kept / "sources.json").write_text(json.dumps([PREFIXES[args.model] + pair.source for pair in pairs]))

    def texts(name: str) -> list[str]:
        return json.loads((kept / f"{name}.json").read_bytes())

    def contender(name: str, loop: str, settings: dict[str, object], seed: int) -> Result:
        python = ["-c", _OTHER_PYTHON, args.ctranslate2.absolute() / "bin/python"] if loop == "ctranslate2" else []
        job = {"loop": loop, "model": args.model, "sources": str(kept / "sources.json"), **settings}
        process = run_cold([*python, "-m", "benchmarks.translate_loops", json.dumps(job)])
        seconds, found = json.loads(process.output.splitlines()[-1])
        (kept / f"{name}.json").write_text(json.dumps(found))
        return {"sentences_per_second": len(pairs) / seconds, "bleu": bleu(pairs, found)} | process.cost

    jobs: dict[str, tuple[str, dict[str, object]]] = {
        "lmlab": ("lmlab", {"precision": "auto"}),
        "lmlab-float32": ("lmlab", {"precision": "float32"}),
    }
    for dtype in dict.fromkeys(["float32", best_precision()]):
        for size in args.batch_sizes:
            jobs[f"transformers-{dtype}-{size}"] = ("transformers", {"dtype": dtype, "batch_size": size})
    with TemporaryDirectory() as folder:
        if args.ctranslate2:
            converter, converted = args.ctranslate2 / "bin/ct2-transformers-converter", f"{folder}/model"
            subprocess.run([converter, "--model", args.model, "--output_dir", converted], check=True)
            for kind in ("float32", "int8"):
                jobs[f"ctranslate2-{kind}"] = ("ctranslate2", {"converted": converted, "kind": kind})
        results = alternate({name: partial(contender, name, *job) for name, job in jobs.items()}, args)

    speed = {name: result["sentences_per_second"] for name, result in results.items()}
    best = max((name for name in jobs if name.startswith("transformers")), key=speed.__getitem__)
    reference = texts(f"transformers-float32-{args.batch_sizes[0]}")
    for name in jobs:
        same = sum(map(str.__eq__, texts(name), reference)) / len(pairs)
        print(f"{name}: {speed[name] / speed[best]:.2f} times {best}, {same:.1%} identical to transformers in float32")
    ratio("over transformers at its best", speed["lmlab"], speed[best], "sentences/s", at_least=2)
    verdict("BLEU from float32's", abs(results["lmlab"]["bleu"] - results["lmlab-float32"]["bleu"]), at_most=0.3)


if __name__ == "__main__":
    main()
