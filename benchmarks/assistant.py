"""SmolLM2-135M at the defaults: instruction tuning, then DPO and a reward model on the result."""

import gzip
import json

import lmlab
from benchmarks.harness import arguments, pretrained_once, verdict
from lmlab import run
from lmlab.evaluation.assistants import answer_metrics
from lmlab.text.chat import OURS, Chat

BASE = "HuggingFaceTB/SmolLM2-135M"
INSTRUCTIONS, PREFERENCES = (
    "instructions/instruction-data.json.gz",
    "preferences/instruction-data-with-preference.json.gz",
)


def main() -> None:
    parser = arguments(__doc__, "data", rounds=1)
    parser.add_argument("--tasks", nargs="*", default=["dpo", "reward"], help="to run after sft")
    args = parser.parse_args()
    folder = args.results.resolve() / "assistant"

    def job(source: object, task: str, file: str) -> list[str]:
        """Both files have the same instructions, and so the same splits."""
        return [
            "model=pretrained",
            f"model.source={source}",
            f"task={task}",
            "data=files",
            f"data.train={args.data / file}",
            "data.holdout=0.1",
        ]

    print("sft", tuned := pretrained_once(job(BASE, "sft", INSTRUCTIONS), folder / "sft"), flush=True)
    base, held_out = lmlab.load(BASE), run.prepare(job(BASE, "sft", INSTRUCTIONS)).test
    print("before", before := answer_metrics(base.language_model, Chat(OURS, base.tokenizer), held_out), flush=True)
    verdict("chrF gained", tuned["test/chrf"] - before["chrf"], at_least=10)
    verdict("answers that stop", tuned["test/stop_rate"], at_least=0.95)
    rows = json.loads(gzip.decompress((args.data / PREFERENCES).read_bytes()))
    print(
        f"choosing the longer answer: {sum(len(row['chosen']) > len(row['rejected']) for row in rows) / len(rows):.2f}"
    )
    for task in args.tasks:
        print(task, result := pretrained_once(job(folder / "sft", task, PREFERENCES), folder / task), flush=True)
        verdict(f"{task}, pairs ranked correctly", result["test/accuracy"], at_least=0.8)


if __name__ == "__main__":
    main()
