"""Masked pre-training against transformers' Trainer, which gets the same network and tokenizer as an export."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import lmlab
from benchmarks.harness import Result, alternate, arguments, best_precision, ratio, run_lmlab, run_loop
from lmlab import run

BATCH_SIZE, CONTEXT = 32, 128
SHAPE = ["model=bert", "model.layers=4", "model.width=256", f"model.context={CONTEXT}", f"batch_size={BATCH_SIZE}"]
JOB = [*SHAPE, "tokenizer.source=google-bert/bert-base-uncased", "data.val=none", "data.test=none", "trainer=cpu"]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--steps", type=int, default=40, help="ours, which include compilation")
    parser.add_argument("--peer-steps", type=int, default=4)
    parser.add_argument("--bf16-rows", type=int, default=BATCH_SIZE, help="fewer, for a CPU that emulates it")
    args = parser.parse_args()

    def ours(seed: int) -> Result:
        result = run_lmlab([*JOB, f"budget.steps={args.steps}", "trainer.validations=1", f"seed={seed}"])
        return {"tokens_per_second": result["train/tokens_per_second"]} | result

    with TemporaryDirectory() as scratch:
        lmlab.train([*JOB, "budget.steps=1", f"run_dir={scratch}/run"]).load().export(
            model := Path(scratch, "hf"), "hf"
        )
        store = run.prepare(JOB).train
        given = {"loop": "masked", "model": model, "tokens": store.path, "dtype": store.dtype, "context": CONTEXT}

        def trainer(**settings: object) -> Callable[[int], Result]:
            return lambda seed: run_loop("transformers_loops", given | settings)

        peer = trainer(batch_size=BATCH_SIZE, steps=args.peer_steps, bf16=False)
        results = alternate({"lmlab": ours, "trainer": peer}, args)
        native = best_precision() == "bfloat16"
        args.rounds = args.rounds if native else 1
        half = trainer(batch_size=args.bf16_rows, steps=args.peer_steps if native else 1, bf16=True)
        results |= alternate({"trainer-bf16": half}, args)
    speed = {name: result["tokens_per_second"] for name, result in results.items()}
    ratio("pre-training over Trainer", speed["lmlab"], speed["trainer"], "tokens/s", at_least=5)
    ratio("over Trainer in bfloat16", speed["lmlab"], speed["trainer-bf16"], "tokens/s", at_least=3)


if __name__ == "__main__":
    main()
