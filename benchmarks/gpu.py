"""Tokens a second of GPT-2 124M on one CUDA GPU, beside nanoGPT's, both in bfloat16 and compiled."""

import csv
from functools import partial
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import Result
from lmlab import run

SHAPE = {"layers": 12, "width": 768, "heads": 12, "context": 1024}
BATCH_SIZE = 64
STEPS = 60


def steady_speed(run: Path) -> Result:
    """Without the first two steps, as for the peer: a run this short would only measure compilation."""
    _, start, *_, end = csv.DictReader((run / "history.csv").read_text("utf-8").splitlines())
    tokens, seconds = (float(end[key]) - float(start[key]) for key in ("tokens", "seconds"))
    return {"train/tokens_per_second": tokens / seconds, "start_seconds": float(start["seconds"])}


def main() -> None:
    parser = harness.arguments(__doc__, "nanogpt", "dump")
    parser.add_argument("--tokenizer", default="openai-community/gpt2")
    args = parser.parse_args()
    job = ["data=wiki", f"data.dump={args.dump}", "data.limit=10MB", f"tokenizer.source={args.tokenizer}", "size=base"]
    job += [
        f"batch_size={BATCH_SIZE}",
        f"budget.steps={STEPS}",
        "trainer=gpu",
        "trainer.compile=true",
        "trainer.validations=1",
    ]
    corpus = run.prepare(job)

    def lmlab(model: str, seed: int) -> Result:
        return harness.run_lmlab([*job, f"model={model}", f"seed={seed}"], steady_speed)

    def nanogpt(seed: int) -> Result:
        # It rounds the vocabulary up, and has no biases.
        data = {"train": corpus.train.path, "vocabulary": 50304, "batch_size": BATCH_SIZE, "steps": STEPS, "seed": seed}
        how = {"lr": 6e-4, "warmup": 10, "device": "cuda", "precision": "bfloat16", "compile": True}
        return harness.run_loop("peers", {"peer": "nanogpt", "path": args.nanogpt} | SHAPE | data | how)

    contenders = {"gpt2": partial(lmlab, "gpt2"), "nanogpt": nanogpt, "gpt": partial(lmlab, "gpt")}
    results = harness.alternate(contenders, args)
    print(f"matrix ceiling: {harness.matrix_ceiling('cuda') / 1e12:.0f} TFLOP/s")
    ratio = results["gpt2"]["train/tokens_per_second"] / results["nanogpt"]["train/tokens_per_second"]
    harness.verdict("gpt2, times nanoGPT", ratio, at_least=1)


if __name__ == "__main__":
    main()
