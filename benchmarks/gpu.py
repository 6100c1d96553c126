"""The GPU tests, then GPT-2 124M and BERT-base beside a compiled loop in plain PyTorch and transformers' Trainer.

All are in bfloat16, and nothing is downloaded. Without a GPU it runs at toy size, which only shows that it still runs.
"""

import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks import harness
from benchmarks.harness import Result
from lmlab import run
from lmlab.text.base import SPECIAL_NAMES

H100_PEAK = 989e12  # dense bfloat16 FLOP/s of the SXM card and of the H200, by NVIDIA's data sheet
SHAPES = {
    "gpt2": {"layers": 12, "width": 768, "heads": 12, "context": 1024, "vocabulary": 50257, "batch_size": 64},
    "bert": {"layers": 12, "width": 768, "heads": 12, "context": 512, "vocabulary": 30522, "batch_size": 64},
}
TOY = {"layers": 2, "width": 64, "heads": 2, "context": 64, "vocabulary": 1000, "batch_size": 8}
STEPS, PEER_STEPS, TOY_STEPS = 100, 20, 15
GPT_SHARE = 0.4  # of the steps. `gpt` is the larger network, and must do with half the time.
TESTS = ("gpu", "pretraining", "finetuning", "translation")


def run_tests() -> None:
    """Side by side, since most of their time is compilation."""
    command = [sys.executable, "-m", "pytest", "-q", "-k", "gpu", "-p", "no:cacheprovider"]
    started = [subprocess.Popen([*command, f"tests/training/test_{name}.py"], cwd=harness.ROOT) for name in TESTS]
    if sum(bool(tests.wait()) for tests in started):
        raise SystemExit("GPU tests failed, so the speeds would mean nothing")


def word_list(data: list[str], size: int, folder: Path) -> Path:
    """The corpus's words, filled up to the size of the published vocabulary."""
    count = size - len(SPECIAL_NAMES)
    words = run.prepare([*data, f"tokenizer.size={size}"]).tokenizer.words()[:count]
    (file := folder / f"{size}.txt").write_text(
        "\n".join([*words, *(f"unused{number}" for number in range(count - len(words)))]), "utf-8"
    )
    return file


def flops_per_token(shape: dict[str, int], predicted: float) -> float:
    """As Chowdhery et al. (2022) count them. The head counts only for the share of the tokens that have a target."""
    blocks = shape["layers"] * (72 * shape["width"] ** 2 + 12 * shape["width"] * shape["context"])
    return blocks + 6 * predicted * shape["width"] * shape["vocabulary"]


def main() -> None:
    parser = harness.arguments(__doc__, rounds=1)
    parser.add_argument("--dump", help="a Wikipedia dump. The built-in one is too small to compare losses on")
    args, start, gpu = parser.parse_args(), time.perf_counter(), torch.cuda.is_available()
    if gpu:
        run_tests()
    shapes, most, device = (SHAPES, STEPS, "cuda") if gpu else (dict.fromkeys(SHAPES, TOY), TOY_STEPS, "cpu")
    data = ["tokenizer=segmented", "data.test=none", "data.holdout_bytes=200000"]
    data += [f"data.dump={args.dump}", "data.limit=40MB"] if args.dump else ["data.limit=1MB"] * (not gpu)
    contenders = {}
    with TemporaryDirectory() as scratch:
        for name, shape in shapes.items():
            job = [*data, f"tokenizer.vocab={word_list(data, shape['vocabulary'], Path(scratch))}"]
            job += [f"model.{key}={shape[key]}" for key in ("layers", "width", "heads", "context")]
            job += ["size=base", f"batch_size={shape['batch_size']}", f"trainer.device={device}"]
            job += [f"trainer.compile={gpu}", "trainer.validations=1"]
            store = run.prepare(job).train
            for model, steps in {name: most, **({"gpt": round(GPT_SHARE * most)} if name == "gpt2" else {})}.items():
                ours = [*job, f"model={model}", f"budget.steps={steps}"]
                contenders[model] = partial(_run, "lmlab", overrides=ours)
            given = {"tokens": store.path, "dtype": store.dtype, "steps": PEER_STEPS, "causal": name == "gpt2"}
            for peer in ("plain", "trainer"):
                contenders[f"{name}-{peer}"] = partial(_run, peer, **given, **shape, device=device)
        args.results = Path(scratch)  # Nothing is kept: the next call may be on another card.
        results = harness.alternate(contenders, args)

    speed = {name: result["tokens_per_second"] for name, result in results.items()}
    card = torch.cuda.get_device_name() if gpu else "CPU, toy size"
    rated = bool(re.search("H[12]00", card)) and not re.search("PCIe|NVL", card)
    peak = H100_PEAK if rated else harness.matrix_ceiling(device)
    print(f"{card}; utilisation is of {peak / 1e12:.3g} TFLOP/s, {'its rated peak' if rated else 'a measured ceiling'}")
    used = {}
    for name in sorted(results.keys() - {"gpt"}):
        family = name.partition("-")[0]
        used[name] = speed[name] * flops_per_token(shapes[family], 1 if family == "gpt2" else 0.15) / peak
        print(f"{name:<14}{speed[name]:>10,.0f} tokens/s{used[name]:>8.1%}{results[name]['device_mb']:>9,.0f} MB")
    if rated:
        harness.verdict("gpt2, utilisation", used["gpt2"], at_least=0.4)
    harness.ratio("gpt2 over the plain loop", speed["gpt2"], speed["gpt2-plain"], "tokens/s", at_least=1)
    harness.verdict("gpt, validation loss", results["gpt"]["val/loss"], at_most=results["gpt2"]["val/loss"])
    harness.verdict("gpt, share of gpt2's time", GPT_SHARE * speed["gpt2"] / speed["gpt"], at_most=0.5)
    harness.ratio("bert over Trainer", speed["bert"], speed["bert-trainer"], "tokens/s", at_least=2)
    harness.verdict("minutes in all", (time.perf_counter() - start) / 60, at_most=8)


def _run(loop: str, seed: int, **settings: object) -> Result:
    return harness.run_loop("gpu_loops", {"loop": loop, "seed": seed, **settings})


if __name__ == "__main__":
    main()
