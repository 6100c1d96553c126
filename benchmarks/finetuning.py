"""Fine-tuning hub models with the default settings: the score on held-out data, and the whole process's time."""

import gzip
import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import alternate, arguments, evaluated, run_lmlab, verdict

DISTILBERT, CASED, CHINESE = (
    "distilbert/distilbert-base-uncased",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-chinese",
)
SST2 = ["task=classify", "data.train={}/sst2/train.tsv.gz", "data.test={}/sst2/dev.tsv"]
# Each test split is held out. Where a set's dev split is the test, validation is cut from the training data.
JOBS = {
    "sst2": (DISTILBERT, SST2, "accuracy", 0.9),
    "sst2-lora": (DISTILBERT, [*SST2, "adapter=lora"], "accuracy", None),
    "stsb": (
        DISTILBERT,
        ["task=similarity", "data.train={}/stsb/stsb-en-train.csv.gz", "data.test={}/stsb/stsb-en-dev.csv.gz"],
        "spearman",
        0.84,
    ),
    "waimai": (CHINESE, ["task=classify", "data.train={}/waimai/waimai_10k.csv"], "accuracy", 0.9),
    "wnut17": (
        CASED,
        [
            "task=tag",
            "data.train={}/wnut17/wnut17train.conll.gz",
            "data.val={}/wnut17/emerging.dev.conll.gz",
            "data.test={}/wnut17/emerging.test.annotated.gz",
        ],
        "f1",
        0.42,
    ),
    "squad": (DISTILBERT, ["task=qa", "data.train={scratch}/train.json", "data.test=none"], "f1", 0.55),
}
EVERY = 3  # Every third of SQuAD dev's 48 articles is trained on.


def main() -> None:
    parser = arguments(__doc__, "data", rounds=1)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        articles = json.loads(gzip.decompress((args.data / "squad/dev-v1.1.json.gz").read_bytes()))["data"]
        others = [article for index, article in enumerate(articles) if index % EVERY]
        for name, part in [("train", articles[::EVERY]), ("test", others)]:
            Path(scratch, f"{name}.json").write_text(json.dumps({"data": part}), "utf-8")

        def other_articles(run: Path) -> dict[str, float]:
            """They are twice the training data, so they are scored and timed apart."""
            return {f"test/{key}": value for key, value in evaluated(run, Path(scratch, "test.json")).items()}

        def run(name: str, seed: int) -> dict[str, float]:
            source, settings, *_ = JOBS[name]
            placed = [setting.format(args.data, scratch=scratch) for setting in settings]
            job = ["model=pretrained", f"model.source={source}", "data=files", *placed, f"seed={seed}"]
            return run_lmlab(job, other_articles) if name == "squad" else run_lmlab(job)

        results = alternate({name: partial(run, name) for name in args.jobs}, args)
    for name, result in results.items():
        *_, metric, target = JOBS[name]
        if target := target or ("sst2" in results and results["sst2"]["test/accuracy"] - 0.015):
            verdict(f"{name}, {metric}", result[f"test/{metric}"], at_least=target)
        verdict(f"{name}, minutes", result["process_seconds"] / 60, at_most=20)


if __name__ == "__main__":
    main()
