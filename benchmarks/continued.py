"""bert-base-chinese goes on pre-training on Chinese Wikipedia, and is then fine-tuned and exported."""

import csv
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers

import lmlab
from benchmarks.finetuning import CHINESE
from benchmarks.harness import arguments, verdict

BLANK, REVIEW = "北京是中[MASK]的首都。", "送得很快，味道也好"


def main() -> None:
    parser = arguments(__doc__, "data")
    parser.add_argument("--steps", type=int, default=40, help="of each of the two runs")
    args = parser.parse_args()
    short = ["model=pretrained", f"budget.steps={args.steps}", "trainer.validations=1", "data.test=none"]
    with TemporaryDirectory() as scratch:
        text = [f"data.dump={args.data / 'zhwiki'}", "data.holdout_bytes=80000", "batch_size=4"]
        first = lmlab.train([*short, f"model.source={CHINESE}", "task=mlm", *text, f"run_dir={scratch}/text"])
        with (first.path / "history.csv").open(encoding="utf-8") as file:
            before, after = (float(row["val/loss"]) for row in csv.DictReader(file) if row["val/loss"])
        labels = ["data=files", f"data.train={args.data / 'waimai/waimai_10k.csv'}", "data.holdout=0.03"]
        second = lmlab.train([*short, f"model.source={first.path}", *labels, f"run_dir={scratch}/labels"])
        for run, task, given in ((first, "fill-mask", BLANK), (second, "text-classification", REVIEW)):
            model = run.load(device="cpu", precision="float32")
            model.export(folder := Path(scratch, task), "hf")
            ours = model.fill(given)[0] if run is first else model.predict(given)
            theirs = transformers.pipeline(task, str(folder), device="cpu", dtype=torch.float32)(given)[0]
            verdict(f"{task}: {ours}, distance of the export", abs(ours.probability - theirs["score"]), at_most=1e-4)
    verdict("held-out masked loss", after, at_most=before)
    print(f"accuracy on held-out reviews: {second.metrics['val/accuracy']:.3f}")


if __name__ == "__main__":
    main()
