"""What the tests of whole runs share."""

import csv
import json
from contextlib import contextmanager

import pytest
import torch
from safetensors.torch import load_file

from lmlab.training.module import TrainingModule

GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
HALF_PRECISIONS = [
    "trainer.precision=bfloat16",
    pytest.param("trainer=gpu trainer.precision=auto", marks=GPU),
    pytest.param("trainer=gpu trainer.precision=float16", marks=GPU),
    pytest.param("trainer=gpu trainer.precision=auto trainer.compile=true", marks=GPU),
]


@contextmanager
def crash_after(steps):
    """The run in this block must get so far, and then fails."""
    step = TrainingModule.training_step
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            TrainingModule, "training_step", lambda self, batch: 1 / (steps - self.progress.steps) and step(self, batch)
        )
        yield


def _file(run, name):
    """A run is given as itself or as its folder."""
    return getattr(run, "path", run) / name


def weights(run):
    return load_file(_file(run, "model/weights.safetensors"))


def metrics(run):
    return json.loads(_file(run, "metrics.json").read_bytes())


def checkpoint(run):
    return torch.load(_file(run, "checkpoints/last.ckpt"), weights_only=True)


def history(run):
    rows = csv.DictReader(_file(run, "history.csv").read_text("utf-8").splitlines())
    return [{name: float(cell) for name, cell in row.items() if cell} for row in rows]


def curves(run):
    """The history without the clock."""
    return [{name: value for name, value in row.items() if name != "seconds"} for row in history(run)]


def validations(run):
    """The loss by step."""
    return {row["step"]: row["val/loss"] for row in history(run) if "val/loss" in row}
