"""Time to a test perplexity of 130 on WikiText-2, beside the word language model of pytorch/examples.

That program, tied, is reported to get there in 6 epochs. They would take hours, so its time is projected from its first
200 batches, without its validations. --wikitext2 is a folder with wiki.{train,valid,test}.tokens.gz.
"""

import gzip
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Result, alternate, arguments, ratio, run_lmlab, verdict

JOB = ["model=lstm", "tokenizer=word", "model.tied=true", "budget.epochs=1", "trainer=cpu", "data=files"]
SPLITS = {"train": "train", "val": "valid", "test": "test"}
PERPLEXITY = 130
PEER_EPOCHS = 6


def projected(examples: Path, wikitext2: Path) -> Result:
    with TemporaryDirectory() as folder:
        for name in SPLITS.values():
            Path(folder, f"{name}.txt").write_bytes(
                gzip.decompress((wikitext2 / f"wiki.{name}.tokens.gz").read_bytes())
            )
        command = [sys.executable, "-u", examples / "word_language_model" / "main.py", "--tied", "--data", folder]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as peer:
            line = next(line for line in peer.stdout if "ms/batch" in line)
            peer.kill()
    [(batches, milliseconds)] = re.findall(r"200/ *(\d+) batches.*ms/batch *([\d.]+)", line)
    # It divides the time of its first 201 batches by 200.
    return {"projected_seconds": PEER_EPOCHS * int(batches) * float(milliseconds) * 200 / 201 / 1000}


def main() -> None:
    args = arguments(__doc__, "wikitext2", "examples").parse_args()
    data = [f"data.{split}={args.wikitext2}/wiki.{name}.tokens.gz" for split, name in SPLITS.items()]
    contenders = {
        "examples": lambda seed: projected(args.examples, args.wikitext2),
        "lmlab": lambda seed: run_lmlab([*JOB, *data, f"seed={seed}"]),
    }
    results = alternate(contenders, args)
    ours, theirs = results["lmlab"], results["examples"]["projected_seconds"]
    verdict("test perplexity", ours["test/perplexity"], at_most=PERPLEXITY)
    ratio("training, over pytorch/examples' projected time", theirs, ours["train/seconds"], "s", at_least=6)
    ratio("the whole process, over the same", theirs, ours["process_seconds"], "s", at_least=6)


if __name__ == "__main__":
    main()
