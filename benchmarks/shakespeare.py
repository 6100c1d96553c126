"""Time to a loss of 1.88 on the last tenth of tiny Shakespeare, by characters, with a context of 64."""

import re
import shutil
import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks import harness
from benchmarks.harness import Result, verdict
from lmlab import run

CONTEXT = 64
NANOGPT_RECIPE = (
    "train.py config/train_shakespeare_char.py --device=cpu --compile=False --eval_iters=20 --log_interval=1 "
    "--block_size=64 --batch_size=12 --n_layer=4 --n_head=4 --n_embd=128 --max_iters=2000 --lr_decay_iters=2000 "
    "--dropout=0.0"
)
# The best of a search on nanochat's behalf, with about the fewest steps that reach the loss.
NANOCHAT = {"layers": 4, "width": 128, "heads": 4, "batch_size": 16, "lr": 1.0, "warmup": 0, "steps": 225}


def nanogpt(checkout: Path, text: Path) -> Result:
    """Its own script, as its README runs it on a CPU. The script fixes its seed."""
    with TemporaryDirectory() as folder:
        copy = Path(shutil.copytree(checkout, Path(folder, "peer"), ignore=shutil.ignore_patterns(".git")))
        data = copy / "data" / "shakespeare_char"
        shutil.copyfile(text, data / "input.txt")
        harness.run_cold([data / "prepare.py"], copy)
        process = harness.run_cold(NANOGPT_RECIPE.split(), copy)
        saved = torch.load(copy / "out-shakespeare-char" / "ckpt.pt", weights_only=True)
        held_out = np.fromfile(data / "val.bin", np.uint16)
    sys.path.insert(0, str(checkout))
    from model import GPT, GPTConfig

    model = GPT(GPTConfig(**saved["model_args"])).eval()
    model.load_state_dict(saved["model"])
    # Every 250th step's printed time includes an evaluation, so those count as average steps.
    times = [
        float(ms) / 1000 for step, ms in re.findall(r"iter (\d+):.* time ([\d.]+)ms", process.output) if int(step) % 250
    ]
    loss = harness.window_loss(lambda inputs: model(inputs, inputs)[0], held_out, CONTEXT)
    return {"train/seconds": 2000 * statistics.mean(times), "loss": loss} | process.cost


def main() -> None:
    args = harness.arguments(__doc__, "text", "nanogpt", "nanochat").parse_args()
    job = ["experiment=shakespeare", f"data.train={args.text}", f"model.context={CONTEXT}", "trainer=cpu"]
    corpus, text = run.prepare(job), args.text.read_text("utf-8")
    assert corpus.train.bytes <= int(0.9 * len(text))
    held_out = corpus.tokenizer.encode(text[int(0.9 * len(text)) :])

    def lmlab(seed: int) -> Result:
        return harness.run_lmlab([*job, f"seed={seed}"], lambda run: {"loss": harness.lmlab_loss(run, held_out)})

    def nanochat(seed: int) -> Result:
        with TemporaryDirectory() as folder:
            np.array(held_out, np.uint16).tofile(file := Path(folder, "held_out"))
            data = {"train": corpus.train.path, "held_out": file, "vocabulary": corpus.tokenizer.size}
            how = {"context": CONTEXT, "compile": True, "precision": harness.best_precision(), "seed": seed}
            return harness.run_loop("peers", {"peer": "nanochat", "path": args.nanochat} | NANOCHAT | data | how)

    contenders = {"lmlab": lmlab, "nanogpt": lambda seed: nanogpt(args.nanogpt, args.text), "nanochat": nanochat}
    results = harness.alternate(contenders, args)
    verdict("loss", results["lmlab"]["loss"], at_most=1.88)
    for peer in ("nanogpt", "nanochat"):
        verdict(f"{peer}'s loss, lest it trained longer than it had to", results[peer]["loss"], at_least=1.87)
    for peer, key, target in [
        ("nanogpt", "train/seconds", 10),
        ("nanochat", "train/seconds", 2),
        ("nanogpt", "process_seconds", 4),
    ]:
        harness.ratio(f"{key}, over {peer}", results[peer][key], results["lmlab"][key], "s", at_least=target)


if __name__ == "__main__":
    main()
