"""Examples a second of SFT and DPO beside TRL: SmolLM2-135M, the same template and batches, both in bfloat16."""

import json
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.assistant import BASE, PREFERENCES
from benchmarks.harness import Result, alternate, arguments, ratio, run_lmlab, run_loop
from lmlab.data.dialogues import read_dialogues
from lmlab.text.chat import OURS

BATCH_SIZE = 16


def with_trl(task: str, file: str, steps: int) -> Result:
    """Without gradient checkpointing, its default, which would only slow it. The first step is not timed."""
    import datasets
    import transformers
    import trl

    def turn(role: str, content: str) -> list[dict[str, str]]:
        return [{"role": role, "content": content}]

    records: list[Any] = read_dialogues(Path(file), task)
    if task == "sft":
        rows = [{"prompt": turn(*own.messages[0]), "completion": turn(*own.messages[1])} for own in records]
    else:
        rows = [
            {"prompt": turn(*own.prompt[0])}
            | {side: turn("assistant", getattr(own, side)) for side in ("chosen", "rejected")}
            for own in records
        ]
    tokenizer, ends = transformers.AutoTokenizer.from_pretrained(BASE), []
    tokenizer.chat_template, tokenizer.pad_token = OURS, tokenizer.eos_token

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            ends.append(time.perf_counter())

    trainer, config = (trl.SFTTrainer, trl.SFTConfig) if task == "sft" else (trl.DPOTrainer, trl.DPOConfig)
    with TemporaryDirectory() as folder:
        given = {"per_device_train_batch_size": BATCH_SIZE, "max_steps": steps + 1, "gradient_checkpointing": False}
        settings = config(folder, bf16=True, use_cpu=True, save_strategy="no", **given)
        table = datasets.Dataset.from_list(rows)
        trainer(BASE, args=settings, train_dataset=table, processing_class=tokenizer, callbacks=[Clock()]).train()
    return {"examples_per_second": steps * BATCH_SIZE / (ends[-1] - ends[0])}


def main() -> None:
    parser = arguments(__doc__, "data")
    parser.add_argument("--steps", type=int, default=16)
    parser.add_argument("--peer-steps", type=int, default=6)
    args = parser.parse_args()
    file = args.data / PREFERENCES

    def ours(task: str, seed: int) -> Result:
        job = [
            "model=pretrained",
            f"model.source={BASE}",
            f"task={task}",
            "data=files",
            f"data.train={file}",
            "data.holdout=0",
        ]
        job += ["trainer=cpu", "trainer.precision=bfloat16", f"batch_size={BATCH_SIZE}", f"budget.steps={args.steps}"]
        return {"examples_per_second": args.steps * BATCH_SIZE / run_lmlab([*job, f"seed={seed}"])["train/seconds"]}

    def theirs(task: str, seed: int) -> Result:
        return run_loop("trl_speed", {"task": task, "file": file, "steps": args.peer_steps})

    sides = {"lmlab": ours, "trl": theirs}
    results = alternate(
        {f"{task}-{name}": partial(sides[name], task) for task in ("sft", "dpo") for name in sides}, args
    )
    for task in ("sft", "dpo"):
        speeds = (results[f"{task}-{name}"]["examples_per_second"] for name in sides)
        ratio(f"{task} over TRL", *speeds, "examples/s", at_least=2)


if __name__ == "__main__":
    print("\n" + json.dumps(with_trl(**json.loads(sys.argv[1])))) if sys.argv[1].startswith("{") else main()
