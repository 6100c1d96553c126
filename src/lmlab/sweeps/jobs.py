"""Running the jobs that a sweeper proposes."""

import hashlib
import logging
import math
import os
import re
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

from lmlab import config
from lmlab.finished import BY_TOKEN
from lmlab.processes import Child, Crew, stop
from lmlab.resources import cores
from lmlab.sweeps.folder import SweepFolder
from lmlab.sweeps.ranking import Outcome

log = logging.getLogger("lmlab")

_LONGEST_NAME = 100
_CHOOSE_TOKENIZER = ("model", "model.source", "experiment", "tokenizer")


@dataclass(frozen=True)
class Dispatch:
    """What a job needs of its sweep. A launcher may send it to another machine."""

    folder: SweepFolder
    fixed: dict[str, str]  # the settings that are the same in all jobs of this call
    maximises: bool | None  # None if the sweeper does not look at results

    def alone(self, values: config.Values, overrides: list[str]) -> float:
        with Crew() as crew:
            return float(Pool(self, crew, 1, quiet=False).submit(values, overrides))

    def job(self, overrides: list[str]) -> Outcome:
        """Named for how it differs from what all jobs of the folder's first call shared. The hardware has no say."""
        given, base = config.as_settings(overrides), self.folder.base
        dropped = {key: f"{key}=default" for key in base.keys() - given.keys()}
        settings = {
            key: setting
            for key, setting in (given | dropped).items()
            if not key.startswith(("trainer", "logger")) or key not in self.fixed | dropped
        }
        return Outcome(_name([own for key, own in settings.items() if own != base.get(key)]), sorted(settings.values()))

    def objective(self, outcome: Outcome) -> float:
        """A job without a figure is the worst, so that the search goes on and avoids its like."""
        keys = [config.key_of(setting) for setting in outcome.settings if setting not in self.fixed.values()]
        cut_anew = any(key in _CHOOSE_TOKENIZER or key.startswith("tokenizer.") for key in keys)
        by_bytes = cut_anew and outcome.task == "clm" and outcome.monitor in BY_TOKEN
        value = outcome.value("bits_per_byte" if by_bytes else outcome.monitor)
        unranked = math.isnan(value) or (by_bytes and not outcome.tokenizer)
        return (-math.inf if self.maximises else math.inf) if unranked else value


@dataclass(frozen=True)
class Pending:
    """A sweeper reads a result as a float, and only then is it waited for. So the jobs of a batch run side by side."""

    wait: Callable[[], float]

    def __float__(self) -> float:
        return self.wait()


class Pool:
    """So many jobs at a time, each with its share of the cores and GPUs. `quiet` sends their messages to files."""

    def __init__(self, dispatch: Dispatch, crew: Crew, size: int, quiet: bool) -> None:
        self.dispatch, self.crew, self.quiet = dispatch, crew, quiet
        self.shares = _shares(size)
        self.running: dict[int, tuple[Child, Outcome]] = {}  # by share
        self.ended: dict[str, Outcome] = {}

    def submit(self, values: config.Values, overrides: list[str]) -> Pending:
        job, folder = self.dispatch.job(overrides), self.dispatch.folder
        if job.name not in [*self.ended, *(other.name for _, other in self.running.values())]:
            while len(self.running) == len(self.shares):
                self._collect()
            share = min(set(range(len(self.shares))) - self.running.keys())
            values = values | {"run_dir": str(folder.path / job.name)}
            if values["logger"].get("group", "") is None:
                values["logger"] = values["logger"] | {"group": folder.path.resolve().name}
            log.info(f"Starting {job.name}; see {folder.log(job.name)}" if self.quiet else f"\n=== {job.name} ===")
            with folder.log(job.name).open("ab") if self.quiet else nullcontext() as output:
                self.running[share] = self.crew.start(values, self.shares[share], output), job

        def wait() -> float:
            while job.name not in self.ended:
                self._collect()
            return self.dispatch.objective(self.ended[job.name])

        return Pending(wait)

    def drain(self) -> None:
        while self.running:
            self._collect()

    def _collect(self) -> None:
        child, folder = self.crew.wait(), self.dispatch.folder
        assert child
        _, job = self.running.pop(next(share for share, (other, _) in self.running.items() if other is child))
        if child.failure and (number := self.crew.stopped_by):
            stop(number)
        folder.note(job := Outcome(job.name, job.settings, child.failure))
        self.ended[job.name] = job.measured(folder.path)
        if job.error:
            log.error(f"{job.name} failed: {job.error}")
        elif self.quiet:
            log.info(f"Finished {job.name}")


def _name(settings: list[str]) -> str:
    """Safe in any shell, file system and override, and the same in every call."""
    plain = "_".join(sorted(setting.replace("'", "").replace("=", "-", 1) for setting in settings)) or "job"
    safe = re.sub(r"[^\w.-]+", "-", plain).lower()[:_LONGEST_NAME].rstrip(".")
    return safe if safe == plain else f"{safe}-{hashlib.sha256(plain.encode()).hexdigest()[:6]}"


def _shares(count: int) -> list[dict[str, str]]:
    """The environment of each of so many jobs. If there are fewer GPUs, they take them in turn."""
    if count == 1:
        return [{}]
    import torch

    shares = [{"OMP_NUM_THREADS": str(max(1, cores() // count))} for _ in range(count)]
    if present := torch.cuda.device_count():
        named, each = os.environ.get("CUDA_VISIBLE_DEVICES"), max(1, present // count)
        cards = named.split(",") if named else list(map(str, range(present)))
        for number, share in enumerate(shares):
            share["CUDA_VISIBLE_DEVICES"] = ",".join(cards[(number * each + n) % present] for n in range(each))
    return shares
