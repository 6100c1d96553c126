"""Translation from scratch at the default settings: Multi30k English to German, and Tatoeba English to Chinese."""

from functools import partial
from pathlib import Path

import lmlab
from benchmarks.harness import Result, alternate, arguments, run_lmlab, verdict

TEST = "multi30k/test_2016_flickr"
MULTI30K = ["data.train={}/multi30k/train", "data.val={}/multi30k/val", f"data.test={{}}/{TEST}"]
MULTI30K += ["data.source=en", "data.target=de"]
JOBS = {
    "transformer": (["model=transformer", *MULTI30K], 33),
    "attention": (["model=seq2seq", *MULTI30K], 28),
    "fixed-vector": (["model=seq2seq", "model.attention=none", *MULTI30K], None),
    "tatoeba": (["model=transformer", "data.train={}/tatoeba/cmn.txt.gz"], None),
}


def main() -> None:
    parser = arguments(__doc__, "data", rounds=1)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    args = parser.parse_args()

    def by_length(run: Path) -> Result:
        groups = lmlab.load(run).evaluate(args.data / TEST).lengths
        return {f"bleu at {words} words ({group['pairs']} pairs)": group["bleu"] for words, group in groups.items()}

    def train(name: str, seed: int) -> Result:
        job = ["data=files", *(setting.format(args.data) for setting in JOBS[name][0]), "trainer=cpu", f"seed={seed}"]
        return run_lmlab(job) if name == "tatoeba" else run_lmlab(job, by_length)

    for name, result in alternate({name: partial(train, name) for name in args.jobs}, args).items():
        if target := JOBS[name][1]:
            verdict(f"{name}, BLEU", result["test/bleu"], at_least=target)
        verdict(f"{name}, minutes", result["process_seconds"] / 60, at_most=15)


if __name__ == "__main__":
    main()
