"""The published scores of two fine-tuned hub models, through `lmlab evaluate` at its defaults."""

from functools import partial

from benchmarks.harness import Result, alternate, arguments, evaluated, verdict

JOBS = {
    "sst2": ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", "sst2/dev.tsv", "accuracy", 0.911),
    "squad": ("distilbert/distilbert-base-cased-distilled-squad", "squad/dev-v1.1.json.gz", "f1", 0.87),
}


def main() -> None:
    args = arguments(__doc__, "data", rounds=1).parse_args()

    def run(name: str, seed: int) -> Result:
        model, file, *_ = JOBS[name]
        return evaluated(model, args.data / file)

    for name, result in alternate({name: partial(run, name) for name in JOBS}, args).items():
        *_, metric, published = JOBS[name]
        verdict(
            f"{name}, {metric} {result[metric]:.4f}, distance from {published}",
            abs(result[metric] - published),
            at_most=0.003,
        )


if __name__ == "__main__":
    main()
