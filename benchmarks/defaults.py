"""The models other than GPT, each at its defaults on one corpus: time, memory and bits per byte."""

from functools import partial
from pathlib import Path

from benchmarks.harness import Result, alternate, arguments, run_lmlab, verdict

MODELS = ("ngram", "nnlm", "rnn", "gru", "lstm", "word2vec", "elmo", "bert")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--dump", type=Path, help="another corpus; the targets are for the default one")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    args = parser.parse_args()
    data = ["data=wiki", *([f"data.dump={args.dump.resolve()}"] if args.dump else [])]

    def train(model: str, seed: int) -> Result:
        metrics = run_lmlab([f"model={model}", *data, "trainer=cpu", f"seed={seed}"])
        return {key: value for key, value in metrics.items() if value is not None}

    results = alternate({model: partial(train, model) for model in args.models}, args)
    for model, result in results.items():
        verdict(f"{model}: seconds, whole process", result["process_seconds"], at_most=180)
    if {"lstm", "ngram"} <= results.keys():
        for key in ("val/bits_per_byte", "test/bits_per_byte"):
            verdict(f"lstm: {key}, against the 5-gram's", results["lstm"][key], at_most=results["ngram"][key])


if __name__ == "__main__":
    main()
