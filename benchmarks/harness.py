"""What the comparisons share: cold processes, one evaluator, and results that are kept."""

import argparse
import hashlib
import json
import logging
import os
import platform
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

import lmlab
from lmlab.hardware import choose_device, choose_precision
from lmlab.nn.layout import Layout

ROOT = Path(__file__).parent.parent
Result = dict[str, Any]
VERDICT = re.compile(r"^(met|MISSED) +(.+): (.+) \(target: (.+)\)$", re.MULTILINE)
_CACHES = ("LMLAB_CACHE", "NUMBA_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")
# A child starts with its parent's peak memory, so a small process stands between.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stderr=subprocess.STDOUT, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


def arguments(doc: str | None, *paths: str, rounds: int = 3) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=doc)
    for name in paths:
        parser.add_argument(f"--{name}", type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument("--results", type=Path, default=Path("runs/benchmarks"), help="delete a result to redo it")
    return parser


@dataclass(frozen=True)
class Process:
    output: str
    seconds: float
    peak_mb: float

    @property
    def cost(self) -> Result:
        return {"process_seconds": self.seconds, "peak_mb": self.peak_mb}


def run_cold(command: Sequence[object], cwd: Path = ROOT) -> Process:
    """Run Python with these arguments, with empty caches of tokens and of compiled code."""
    with TemporaryDirectory() as cache:
        caches = {name: f"{cache}/{name}" for name in _CACHES}
        launch = [sys.executable, "-c", _LAUNCHER, sys.executable, *map(str, command)]
        done = subprocess.run(
            launch, cwd=cwd, env=os.environ | caches, capture_output=True, encoding="utf-8", check=False
        )
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stdout}{done.stderr}")
    seconds, peak = map(float, done.stderr.split())
    return Process(done.stdout, seconds, peak / (2**20 if sys.platform == "darwin" else 2**10))


def run_lmlab(overrides: Sequence[str], scored: Callable[[Path], Result] = lambda run: {}) -> Result:
    with TemporaryDirectory() as folder:
        process = run_cold(["train.py", *overrides, f"run_dir={folder}"])
        print(process.output, file=sys.stderr)
        return json.loads(Path(folder, "metrics.json").read_bytes()) | process.cost | scored(Path(folder))


def pretrained_once(overrides: Sequence[str], folder: Path) -> Result:
    """The run is kept in this folder, and its figures and cost beside it."""
    if not (kept := folder.with_suffix(".json")).exists():
        process = run_cold(["train.py", *overrides, f"run_dir={folder}"])
        kept.write_text(json.dumps(json.loads((folder / "metrics.json").read_bytes()) | process.cost), "utf-8")
    return json.loads(kept.read_bytes())


def fine_tune(overrides: list[str]) -> Result:
    """In this process, and without a word."""
    logging.disable(logging.INFO)
    with TemporaryDirectory() as folder:
        return lmlab.train([*overrides, f"run_dir={folder}"]).metrics


def evaluated(model: object, file: Path) -> Result:
    """The figures of `lmlab evaluate`, and what it cost."""
    process = run_cold(["-m", "lmlab", "evaluate", model, "--input", file, "--json"])
    report = json.loads(next(line for line in process.output.splitlines() if line.startswith("{")))
    return {key: value for key, value in report.items() if isinstance(value, float)} | process.cost


def run_loop(module: str, settings: Any) -> Result:
    """Run one of the training loops in this package, which prints its result as its last line."""
    process = run_cold(["-m", f"benchmarks.{module}", json.dumps(settings, default=str)])
    return json.loads(process.output.splitlines()[-1]) | process.cost


def alternate(contenders: dict[str, Callable[[int], Result]], args: argparse.Namespace) -> dict[str, Result]:
    """Each contender in turn, round after round, given the round as its seed. The medians, by contender.

    Each result is kept, so a series that was stopped goes on, as long as the code and the arguments are the same.
    """
    rounds, digest = args.rounds, hashlib.sha256(repr(vars(args) | {"rounds": None}).encode())
    for pattern in ("src/**/*.py", "conf/**/*.yaml", "benchmarks/*.py"):
        for source in sorted(ROOT.glob(pattern)):
            digest.update(source.read_bytes())
    folder = args.results / f"{Path(sys.argv[0]).stem}-{digest.hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    results: dict[str, list[Result]] = {name: [] for name in contenders}
    for seed in range(rounds):
        for name, contender in contenders.items():
            file = folder / f"{name}-{seed}.json"
            if not file.exists():
                file.write_text(json.dumps(contender(seed)), "utf-8")
            results[name].append(json.loads(file.read_bytes()))
            print(name, seed, _brief(results[name][-1]), file=sys.stderr, flush=True)
    medians = {
        name: {key: statistics.median(run[key] for run in runs) for key in runs[0]} for name, runs in results.items()
    }
    print(f"{platform.platform()}, torch {torch.__version__}, {torch.get_num_threads()} threads; median of {rounds}")
    print(f"This CPU's best precision is {best_precision()}: {matrix_ceiling() / 1e9:.0f} GFLOP/s in matrix products")
    for name, result in medians.items():
        print(f"{name}: {_brief(result)}")
    return medians


def verdict(
    name: str, value: float, detail: str = "", *, at_least: float | None = None, at_most: float | None = None
) -> None:
    met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
    target = f"at least {at_least:.4g}" if at_least is not None else f"at most {at_most:.4g}"
    print(f"{'met   ' if met else 'MISSED'} {name}: {value:.4g}{detail} (target: {target})")


def ratio(name: str, one: float, other: float, unit: str, **target: float) -> None:
    shown = (f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in (one, other))
    verdict(name, one / other, f" = {' / '.join(shown)} {unit}", **target)


def window_loss(logits: Callable[[Tensor], Tensor], tokens: Iterable[int], context: int) -> float:
    """The evaluator of all contenders: mean loss of every token but the first, in windows that do not overlap."""
    stream = torch.from_numpy(np.array(tokens, np.int64))
    whole = (len(stream) - 1) // context * context
    batches = list(
        zip(*(part.view(-1, context).split(8) for part in (stream[:whole], stream[1 : whole + 1])), strict=True)
    )
    if rest := len(stream) - 1 - whole:  # The last window is filled up; a causal model can't see with what.
        batches.append((F.pad(stream[whole:-1], (0, context - rest))[None], stream[None, whole + 1 :]))
    with torch.no_grad():
        total = sum(
            F.cross_entropy(
                (scores := logits(inputs))[:, : targets.shape[1]].flatten(0, 1).float(),
                targets.flatten().to(scores.device),
                reduction="sum",
            ).item()
            for inputs, targets in batches
        )
    return total / (len(stream) - 1)


def lmlab_loss(run: Path, tokens: Iterable[int]) -> float:
    model: Any = lmlab.load(run, device="cpu", precision="float32").language_model

    def logits(inputs: Tensor) -> Tensor:
        layout = Layout.of([inputs.shape[1]] * len(inputs), inputs.device)
        return model.network.head(model.network.backbone(inputs.flatten(), layout).hidden).unflatten(0, inputs.shape)

    return window_loss(logits, tokens, model.context)


def best_precision(device: str = "cpu") -> str:
    return str(choose_precision(choose_device(device), "auto")).removeprefix("torch.")


def matrix_ceiling(device: str = "cpu") -> float:
    """FLOP/s of a large matrix product in the device's best precision."""
    size, best = 1536 if device == "cpu" else 8192, float("inf")
    matrix = torch.randn(size, size, device=device).to(getattr(torch, best_precision(device)))
    for _ in range(30):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        best = min(best, time.perf_counter() - start)
    return 2 * size**3 / best


def _brief(result: Result) -> str:
    return ", ".join(
        f"{key} {value:.5g}" for key, value in result.items() if "perplexity" not in key and "oov" not in key
    )
