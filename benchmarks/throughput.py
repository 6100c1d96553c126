"""Tokens a second of GPT-2's architecture at 6 layers x 384 beside nanoGPT's, and what Lightning costs."""

from functools import partial

from benchmarks import harness
from benchmarks.harness import Result, verdict
from lmlab import run

SPEED = "train/tokens_per_second"
SHAPE = {"layers": 6, "width": 384, "heads": 6, "context": 256}
BATCH_SIZE = 16


def main() -> None:
    parser = harness.arguments(__doc__, "nanogpt")
    parser.add_argument("--steps", type=int, default=12)
    args = parser.parse_args()
    common = ["data=wiki", "trainer=cpu"]
    gpt2 = [*common, "model=gpt2", *(f"model.{key}={value}" for key, value in SHAPE.items())]
    gpt2 += [f"batch_size={BATCH_SIZE}", f"budget.steps={args.steps}"]
    tiny = [*common, "model=gpt", f"budget.steps={10 * args.steps}"]  # Short steps show the overhead most.
    corpus = run.prepare(common)

    def nanogpt(how: Result, seed: int) -> Result:
        data = {"train": corpus.train.path, "vocabulary": corpus.tokenizer.size, "batch_size": BATCH_SIZE}
        recipe = {"peer": "nanogpt", "path": args.nanogpt, "lr": 1e-3, "warmup": 100, "steps": args.steps, "seed": seed}
        return harness.run_loop("peers", recipe | SHAPE | data | how)

    # Where the CPU only emulates bfloat16, it would slow nanoGPT down many times, and float32 is its best.
    best = {"compile": True, "precision": harness.best_precision()}
    contenders = {
        "nanogpt": partial(nanogpt, {}),
        "lmlab": lambda seed: harness.run_lmlab(gpt2),
        "bare_loop": lambda seed: harness.run_loop("bare_loop", gpt2),
        "nanogpt_best": partial(nanogpt, best),
        "lmlab_tiny": lambda seed: harness.run_lmlab(tiny),
        "bare_loop_tiny": lambda seed: harness.run_loop("bare_loop", tiny),
    }
    results = harness.alternate(contenders, args)
    speeds = {name: result[SPEED] for name, result in results.items()}
    ceiling = harness.matrix_ceiling()
    for name, speed in speeds.items():
        flops = results["bare_loop_tiny" if "tiny" in name else "bare_loop"]["flops_per_token"]
        print(f"{name}: {speed * flops / ceiling:.0%} of the matrix ceiling, {ceiling / 1e9:.0f} GFLOP/s")
    harness.ratio("over nanoGPT as it runs", speeds["lmlab"], speeds["nanogpt"], "tokens/s", at_least=3)
    harness.ratio(
        "over nanoGPT compiled, in its best precision",
        speeds["lmlab"],
        speeds["nanogpt_best"],
        "tokens/s",
        at_least=1.3,
    )
    for size in ("", "_tiny"):
        overhead = 100 * (speeds[f"bare_loop{size}"] / speeds[f"lmlab{size}"] - 1)
        verdict(f"% more time than bare_loop{size}", overhead, at_most=5)


if __name__ == "__main__":
    main()
