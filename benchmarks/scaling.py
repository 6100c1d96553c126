"""The law of `experiment=scaling` predicts a run with four times the compute of the largest that it has seen."""

import lmlab
from benchmarks.harness import arguments, verdict


def main() -> None:
    args = arguments(__doc__, "dump", rounds=1).parse_args()
    job, folder = ["experiment=scaling", f"data.dump={args.dump}"], args.results.resolve()
    print(fitted := lmlab.sweep([*job, f"run_dir={folder / 'scaling'}"]).study, flush=True)
    # Near the advised size.
    largest = max(fitted.runs, key=lambda run: run.metrics["parameters"])
    scale = (fitted.best().parameters / largest.metrics["parameters"]) ** 0.5
    ahead = [f"model.width={8 * round(scale * largest.values['model']['width'] / 8)}", f"budget.flops={fitted.flops}"]
    metrics = lmlab.train([*job, *ahead, "page=null", f"run_dir={folder / 'scaling-ahead'}"]).metrics
    predicted = fitted.law.loss(metrics["parameters"], metrics["train/tokens"])
    print(*ahead, f"predicted {predicted:.4f}, measured {metrics['val/loss']:.4f}")
    print("compute over the largest", metrics["train/flops"] / max(run.metrics["train/flops"] for run in fitted.runs))
    verdict("error of the prediction, share", abs(predicted / metrics["val/loss"] - 1), at_most=0.03)


if __name__ == "__main__":
    main()
