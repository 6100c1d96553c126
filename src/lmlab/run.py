"""One run from start to end.

Only a network imports torch, and it imports Lightning only once all is known to fit together.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from lmlab import api, build, config, data, held_out, record, summary
from lmlab.errors import LmlabError
from lmlab.material import Material, gather
from lmlab.measure import measure
from lmlab.messages import command, show_messages
from lmlab.run_page import write_run_page
from lmlab.specs import parse
from lmlab.training.budget import Progress
from lmlab.training.estimation import Estimation, estimate
from lmlab.training.folder import RunFolder
from lmlab.training.launch import launch
from lmlab.training.ranks import Ranks
from lmlab.training.tracking import Tracker

if TYPE_CHECKING:
    from lmlab.training.plan import Plan

log = logging.getLogger("lmlab")

_NO_MEMORY = ("out of memory", "can't allocate memory", "bad_alloc")  # as torch's allocators put it


@dataclass(frozen=True)
class Run:
    path: Path
    metrics: dict[str, float]

    def load(self, **options: Any) -> api.Model:
        """The saved model. Takes the options of `lmlab.load`."""
        return api.load(self.path, **options)


def settings(overrides: Sequence[str] = (), config_dir: Path | None = None) -> config.Values:
    """What a run with these overrides would be given."""
    resumes = any(override.startswith("resume=") and override != "resume=null" for override in overrides)
    values = config.compose(["logger=wandb", *overrides] if resumes else overrides, config_dir)  # for its keys
    return record.resumed(_folder(values["resume"]), values, list(overrides)) if values["resume"] else values


def prepare(overrides: Sequence[str] = (), config_dir: Path | None = None) -> Material:
    """Fetch and read all that the run needs. A corpus is tokenized into the cache."""
    show_messages()
    return gather(parse(build.RunSpec, settings(overrides, config_dir), ""))[0]


def train(overrides: Sequence[str] = (), config_dir: Path | None = None) -> Run:
    """Train as `lmlab train` would with these overrides."""
    show_messages()
    return train_with(settings(overrides, config_dir))


def train_with(values: config.Values) -> Run:
    spec = parse(build.RunSpec, values, "")
    if ranks := Ranks.launched():
        if spec.estimator:
            raise LmlabError(f"model={spec.estimator.kind} is fitted by one process. Start it without a launcher")
        ranks.check(spec.trainer)
        if ranks.rank:
            log.setLevel(logging.ERROR)
    elif not spec.estimator and (first := Ranks.wanted(spec.trainer)).count > 1:
        folder = RunFolder(launch(values, first))
        return Run(folder.path, {} if first.node else folder.read_metrics())
    with (ranks := ranks or Ranks()).joined(spec.trainer.device), ExitStack() as held:
        return _Job(values, spec, ranks, held).run()


class _Job:
    """Every rank takes the same way through it. Only the first touches the run folder, but to read a checkpoint."""

    material: Material
    fingerprint: str
    plan: Estimation | Plan

    def __init__(self, values: config.Values, spec: build.RunSpec, ranks: Ranks, held: ExitStack) -> None:
        self.values, self.spec, self.ranks, self.held, self.tracker = values, spec, ranks, held, Tracker()
        self.files = spec.own_files()
        self.given = _folder(spec.run_dir) if spec.run_dir else None

    def run(self) -> Run:
        lead, spec = self.ranks.lead, self.spec
        if self.given:
            lead(partial(record.check_settings, self.given, self.values))
        self.material, start = gather(spec)
        self.fingerprint = self.material.fingerprint
        if start:
            from lmlab.training.start import fingerprint

            self.fingerprint = fingerprint(self.fingerprint + "".join(self.files.values()), start)
        if lead(lambda: self.fingerprint) != self.fingerprint:
            raise LmlabError(f"Machine {self.ranks.node} reads other data than the first. Give all the same files")
        if finished := lead(self._finished_before):
            return finished
        if start:
            self.plan = build.build_plan(spec, self.material, start, self.ranks)
        else:
            self.plan = build.build_estimation(spec, cast(data.Corpus, self.material))
        del start  # The network has its own copy of the weights.
        log.info(str(self.plan))
        folder = lead(self._open)
        with _explained(folder):
            if isinstance(self.plan, Estimation):
                return self._finish(folder, *estimate(self.plan, folder))
            return self._train_network(self.plan, folder)

    def _finished_before(self) -> Run | None:
        if not (folder := self.given):
            return None
        record.check_data(folder, self.fingerprint)
        if not folder.metrics.exists() or record.extends(folder, self.values):
            return None
        log.info(f"{folder.path} already holds this run, finished")
        summary.show_metrics(metrics := folder.read_metrics())
        if not folder.report.exists():  # It was stopped in its last moments.
            model, material = api.load(folder.path, device=self.spec.trainer.device), self.material
            val = material.val if self.spec.labelled and (model.parts.translator or not self.spec.chat) else None
            samples, report = summary.samples(model, material, self.spec.seed), val and model.report(cast(Any, val))
            write_run_page(folder, model, material, samples, cast(Any, report))
        return Run(folder.path, metrics)

    def _open(self) -> RunFolder:
        new = self.given is None or not self.given.path.exists()
        folder = self.given or RunFolder.dated()
        self.held.enter_context(folder.claim(remove_if_unused=new))
        # Again, now that no other job can get in between.
        record.check_settings(folder, self.values)
        record.check_data(folder, self.fingerprint)
        if extends := record.extends(folder, self.values):
            if isinstance(self.plan, Estimation):
                raise LmlabError(f"model={self.plan.estimator.kind} keeps no checkpoint to extend. Start a new run")
            from lmlab.training.state import reopen

            reopen(folder, self.plan.budget)
        if folder.config.exists() and not folder.checkpoint.exists():
            log.info(f"{folder.path} has no checkpoint to go on from: starting from the first step")
        if extends or not folder.config.exists():
            exam = held_out.describe(self.material) | {key: self.files[key] for key in self.files.keys() & {"reward"}}
            record.write(folder, self.values, self.fingerprint, exam, str(self.plan.hardware))
        self.held.enter_context(self.tracker.started(self.spec.logger, folder, record.read(folder)))
        return folder

    def _train_network(self, plan: Plan, folder: RunFolder) -> Run:
        from lmlab.training.fit import fit

        hardware = plan.hardware
        precision = hardware.precision if hardware.dtype.itemsize == 4 else api.AUTO
        options = {"device": str(hardware.device), "precision": precision, "plan": plan}
        with hardware.applied():
            try:
                progress = fit(plan, folder, self.tracker)
                return self.ranks.lead(partial(self._finish, folder, progress, plan.course.parameters, **options))
            except (RuntimeError, MemoryError) as error:
                if isinstance(error, RuntimeError) and not any(words in str(error) for words in _NO_MEMORY):
                    raise
                raise LmlabError(
                    f"Out of memory. Set trainer.micro_batch below {hardware.micro_batch}, or "
                    "trainer.activation_checkpointing=true, which do not change the result; or choose a smaller size"
                ) from None

    def _finish(self, folder: RunFolder, progress: Progress, parameters: int, **options: Any) -> Run:
        folder.write_history(progress.history)
        material = self.material
        model, report = measure(folder, material, progress, parameters, **options)
        summary.show_metrics(metrics := folder.read_metrics())
        self.tracker.curves(progress.history)
        self.tracker.results(metrics, samples := summary.samples(model, material, self.spec.seed))
        write_run_page(folder, model, material, samples, report)
        log.info(f"Curves and samples: {folder.report}")
        if isinstance(material, data.Corpus):
            summary.show_sample(folder.path, model, material, samples)
        else:
            summary.show_example(folder.path, model, material)
        return Run(folder.path, metrics)


@contextmanager
def _explained(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        again = f"go on with\n  {command('train', f'resume={folder.path}')}"
        cause = f"{error.filename or folder.path}: {error.strerror or error}"
        raise LmlabError(
            f"{cause}. If the disk is full, make room and {again if folder.checkpoint.exists() else 'start again'}"
        ) from None


def _folder(path: object) -> RunFolder:
    return RunFolder(Path(str(path)).expanduser())
