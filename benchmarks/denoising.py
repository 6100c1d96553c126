"""Whether denoising pays: T5, BART and UL2 beside the same networks from scratch, at restoring case and punctuation."""

import json
import re
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.harness import arguments, fine_tune, pretrained_once, verdict
from lmlab.data.labelled import read_examples

MODELS = ("t5", "bart", "ul2")
SPLITS = {"train": "ud_english_ewt/en_ewt-ud-dev.conllu.gz", "test": "ud_english_ewt/en_ewt-ud-test.conllu.gz"}
MOST_WORDS = 25
# Every contender tries all, and the best on validation counts.
OPTIMIZERS = {
    "adamw": [],
    **{
        f"muon {rate}": ["optim=muon", f"optim.lr={rate}", "optim.embedding_scale=1", "optim.head_scale=0.5"]
        for rate in (0.004, 0.01)
    },
}
SHARED = ["model=pretrained", "task=translate", "data=files", "budget.epochs=6", "trainer.validations=1"]


def write_pairs(treebank: Path, file: Path) -> None:
    sentences = (" ".join(each.words) for each in read_examples(treebank, "tag") if len(each.words) <= MOST_WORDS)
    pairs = ((" ".join(re.findall(r"\w+", text.lower())), text) for text in dict.fromkeys(sentences))
    file.write_text("".join(json.dumps({"source": a, "target": b}) + "\n" for a, b in pairs if a), "utf-8")


def main() -> None:
    parser = arguments(__doc__, "data")
    parser.add_argument("--budget", default="seconds=600", help="of pre-training, for each network")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--workers", type=int, default=1, help="runs at a time. Several need a budget in tokens")
    args = parser.parse_args()
    folder = args.results.resolve() / f"denoising-{args.budget.replace('=', '-')}"
    job = [f"budget.{args.budget}", f"data.dump={args.data / 'enwiki'}", "data.holdout_bytes=100000"]
    with ThreadPoolExecutor(args.workers) as runs:
        print(*runs.map(lambda name: pretrained_once([f"model={name}", *job], folder / name), args.models), flush=True)
    for split, treebank in SPLITS.items():
        write_pairs(args.data / treebank, folder / f"{split}.jsonl")
    data = [f"data.{split}={folder / split}.jsonl" for split in SPLITS]
    with ProcessPoolExecutor(args.workers, get_context("spawn")) as pool:
        trials = {
            (name, scratch): {
                kind: pool.submit(fine_tune, [*SHARED, *data, *own, f"model.source={folder / name}", scratch])
                for kind, own in OPTIMIZERS.items()
            }
            for name in args.models
            for scratch in ("model.scratch=false", "model.scratch=true")
        }
        scores = []
        for contender, tried in trials.items():
            validated = {kind: round(trial.result()["val/chrf"], 1) for kind, trial in tried.items()}
            best = tried[max(validated, key=validated.__getitem__)].result()
            print(*contender, validated, {key: round(value, 3) for key, value in best.items() if "test/" in key})
            scores.append(best["test/chrf"])
    for name, pretrained, scratch in zip(args.models, scores[::2], scores[1::2], strict=True):
        verdict(f"{name} over scratch, chrF", pretrained - scratch, at_least=0)


if __name__ == "__main__":
    main()
