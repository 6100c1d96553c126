"""The checkpoint file. It holds whole tensors, so a run may go on with other devices or another strategy."""

import pickle
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypedDict

import torch
from torch import Tensor

from lmlab.errors import LmlabError
from lmlab.files import replace_file
from lmlab.training.budget import Budget, Progress
from lmlab.training.folder import RunFolder

FORMAT = 1


class State(TypedDict):
    format: int
    progress: dict[str, Any]
    state_dict: dict[str, Tensor]  # no frozen weights: the run's fingerprint vouches that its source still has them
    optimizer: dict[int, dict[str, Tensor]]  # by the weight's place among the groups
    scaler: dict[str, Any]  # under float16
    notes: Any  # the course's


def write_state(path: Path, state: State) -> None:
    if not all(tensor.isfinite().all() for tensor in state["state_dict"].values()):
        raise overflow(state["progress"]["steps"])
    with replace_file(path) as draft, draft.open("wb") as file:
        try:
            torch.save(state, file)
        except RuntimeError as error:  # Closing the archive fails too, which hides why the write did.
            raise (error.__context__ or error) from None


def read_state(path: Path) -> State:
    try:
        state = torch.load(path, "cpu", weights_only=True, mmap=True)
        version = state["format"]
    except FileNotFoundError:
        raise LmlabError(f"{path} can't be seen from this machine. Keep the run in a folder that all share") from None
    except (RuntimeError, OSError, KeyError, pickle.UnpicklingError):
        raise LmlabError(f"{path} is damaged. Copy it again, or delete it to start afresh") from None
    if version > FORMAT:
        raise LmlabError(f"{path} has format {version}, and this lmlab reads {FORMAT}. Upgrade lmlab")
    return state


def overflow(steps: int) -> LmlabError:
    return LmlabError(f"The weights overflowed at step {steps:,}. Lower optim.lr in a new run")


def reopen(folder: RunFolder, budget: Budget) -> None:
    """Make a run ready for another budget. What it learned at a falling rate is set aside, and learned again."""
    done, saved = Progress(), folder.checkpoint.exists()
    if saved:
        done = Progress(**read_state(folder.checkpoint)["progress"])
    elif folder.metrics.exists():
        metrics = folder.read_metrics()
        done = Progress(int(metrics["train/steps"]), seconds=metrics["train/seconds"])
    if budget.spent(done) >= 1:
        raise LmlabError(
            f"{folder.path} has trained for {done.steps:,} steps and {done.seconds:.0f} seconds already. "
            "Give a larger budget"
        )
    folder.set_aside(done.steps, resumable=done.closing and not folder.metrics.exists())
    if (source := folder.checkpoint if saved and not done.closing else folder.before_decay).exists():
        state = read_state(source)
        state["progress"] = asdict(replace(Progress(**state["progress"]), best=None, setbacks=0))
        for path in (folder.before_decay, folder.checkpoint):  # The new budget's decay may begin at once.
            write_state(path, state)
    else:
        folder.checkpoint.unlink(missing_ok=True)
