"""DistilBERT on SST-2 against transformers: fine-tuning against Trainer, and `predict` against a batched pipeline."""

from collections.abc import Callable

from benchmarks import finetuning, published
from benchmarks.harness import Result, alternate, arguments, best_precision, ratio, run_lmlab, run_loop, verdict

BATCH_SIZE = 32
PIPELINE_BATCHES = (8, 32)  # Small batches need less padding, and large ones multiply faster.


def main() -> None:
    parser = arguments(__doc__, "data")
    parser.add_argument("--steps", type=int, default=200, help="ours, which include compilation")
    parser.add_argument("--peer-steps", type=int, default=20)
    args = parser.parse_args()
    train = {"model": finetuning.DISTILBERT, "file": args.data / "sst2/train.tsv.gz", "batch_size": BATCH_SIZE}
    use = {"model": published.JOBS["sst2"][0], "file": args.data / "sst2/dev.tsv"}

    def ours(seed: int) -> Result:
        data = ["data=files", f"data.train={train['file']}", "data.val=none", "data.test=none"]
        steps = [f"batch_size={BATCH_SIZE}", f"budget.steps={args.steps}", "trainer.validations=1", f"seed={seed}"]
        model = ["model=pretrained", f"model.source={train['model']}", "model.dropout=true"]  # as in a whole epoch
        result = run_lmlab([*model, "trainer=cpu", *data, *steps])
        return {"examples_per_second": args.steps * BATCH_SIZE / result["train/seconds"]} | result

    def loop(name: str, **settings: object) -> Callable[[int], Result]:
        return lambda seed: run_loop("transformers_loops", {"loop": name, **settings})

    contenders = {
        "lmlab": ours,
        "trainer": loop("trainer", **train, steps=args.peer_steps, bf16=False),
        "predict": loop("predict", **use, precision="auto"),
        "predict-float32": loop("predict", **use, precision="float32"),
        **{f"pipeline-{size}": loop("pipeline", **use, batch_size=size) for size in PIPELINE_BATCHES},
    }
    results = alternate(contenders, args)
    # Emulated, a step takes two minutes.
    args.rounds, steps = (args.rounds, args.peer_steps) if best_precision() == "bfloat16" else (1, 1)
    results |= alternate({"trainer-bf16": loop("trainer", **train, steps=steps, bf16=True)}, args)
    speed = {name: result["examples_per_second"] for name, result in results.items()}
    ratio("fine-tuning over Trainer", speed["lmlab"], speed["trainer"], "examples/s", at_least=4)
    ratio("over Trainer in bfloat16", speed["lmlab"], speed["trainer-bf16"], "examples/s", at_least=2)
    best = max(speed[f"pipeline-{size}"] for size in PIPELINE_BATCHES)
    ratio("predict over the faster pipeline", speed["predict"], best, "examples/s", at_least=2)
    distance = abs(results["predict"]["accuracy"] - results["predict-float32"]["accuracy"])
    verdict("predict's accuracy, distance from float32", distance, at_most=0.003)


if __name__ == "__main__":
    main()
