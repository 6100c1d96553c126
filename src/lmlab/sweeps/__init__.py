"""Many runs from one command. Hydra's sweeper chooses the jobs and its launcher places them; each is a new process."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from lmlab import api, config, run
from lmlab.errors import LmlabError
from lmlab.messages import command, show_messages
from lmlab.processes import Crew
from lmlab.sweeps.folder import Command, SweepFolder
from lmlab.sweeps.jobs import Dispatch, Pool
from lmlab.sweeps.ranking import Outcome, Ranking, rank
from lmlab.training.folder import RunFolder
from lmlab.training.ranks import Ranks
from lmlab.training.settings import LANGUAGE_METRICS

if TYPE_CHECKING:
    from lmlab.studies.study import Study

log = logging.getLogger("lmlab")


@dataclass(frozen=True)
class Sweep:
    path: Path
    ranking: Ranking  # Printed, it is the table.
    study: "Study | None"  # the comparison or the scaling law that `page` asked for

    def load(self, **options: Any) -> api.Model:
        """The winner's model. Takes the options of `lmlab.load`."""
        return api.load(self.path, **options)

    def check(self) -> None:
        if failed := len(self.ranking.failed):
            raise LmlabError(f"{failed} job(s) failed. To run only those again, give resume={self.path}")


def sweep(overrides: Sequence[str], config_dir: Path | None = None, jobs: int | None = None) -> Sweep:
    """Run as `lmlab train -m` would, so many `jobs` at a time. Those that fail are in the ranking's `failed`."""
    show_messages()
    if Ranks.launched():
        raise LmlabError("A sweep starts its jobs' ranks itself. Run it without torchrun or srun, and add trainer=ddp")
    given = Command(cast(list[str], overrides), str(Path(config_dir).absolute()) if config_dir else None, jobs)
    given = given.resumed() or given
    plan = config.SweepPlan.of(given.overrides, Path(given.config_dir) if given.config_dir else None)
    folder = SweepFolder.open(plan.run_dir, plan.fixed)
    try:
        with folder.claim(given):
            _run(plan, folder, given.jobs or 1)
            folder.conclude(ranking := rank(folder.outcomes()))
    except (KeyboardInterrupt, SystemExit):
        log.info(f"Go on with the whole sweep by\n  {command('train', f'resume={folder.path}')}")
        raise
    return Sweep(folder.path, ranking, _study(plan.page, folder.path) if plan.page and ranking.tables else None)


def train(overrides: Sequence[str] = (), config_dir: Path | None = None) -> run.Run:
    """Train as `lmlab train` would. A sweep gives its folder, which stands for its winner, and the winner's figures."""
    if not is_sweep(overrides, config_dir):
        return run.train(overrides, config_dir)
    (done := sweep(overrides, config_dir)).check()
    return run.Run(done.path, RunFolder(done.path / winner).read_metrics() if (winner := done.ranking.winner) else {})


def is_sweep(overrides: Sequence[str], config_dir: Path | None) -> bool:
    """Without -m: whether they resume one, or name an experiment that is one."""
    return Command(list(overrides), None, None).resumed() is not None or config.names_sweep(overrides, config_dir)


def _study(page: str, folder: Path) -> "Study | None":
    """The jobs and their ranking stand without it."""
    from lmlab.studies.comparison import compare
    from lmlab.studies.scaling import scaling

    try:
        study = compare(folder) if page == "compare" else scaling(folder)
        study.save(folder)
    except LmlabError as error:
        log.warning(f"There is no page: {error}")
        return None
    return study


def _run(plan: config.SweepPlan, folder: SweepFolder, jobs: int) -> None:
    hydra, given = plan.hydra, plan.keys
    settings: dict[str, object] = {}
    maximises = plan.monitor not in LANGUAGE_METRICS
    if searches := "n_trials" in hydra.sweeper:
        settings = {"direction": "maximize" if maximises else "minimize", "n_jobs": max(jobs, hydra.sweeper.n_jobs)}
        if "seed" in hydra.sweeper.sampler and hydra.sweeper.sampler.seed is None:
            settings["sampler.seed"] = 0  # A second call then proposes the same trials, and finds them done.
        settings = {f"hydra.sweeper.{key}": value for key, value in settings.items()}
        if "hydra.sweeper.direction" in given:
            maximises = "max" in str(hydra.sweeper.direction)
    settings = {key: value for key, value in settings.items() if key not in given}
    dispatch = Dispatch(folder, plan.fixed, maximises if searches else None)
    if not hydra.launcher._target_.endswith("BasicLauncher"):
        if jobs > 1:
            raise LmlabError("--jobs is for jobs on this machine, and hydra/launcher has its own limit. Leave one out")
        try:
            plan.launch(dispatch.alone, folder.path, settings)
        except RuntimeError as error:  # as submitit's are, when the scheduler ends a job
            log.error(str(error))
            folder.note(
                Outcome("launcher", [], f"{type(error).__name__}: the scheduler ended a job. See its message above")
            )
        return
    with Crew() as crew:
        pool = Pool(dispatch, crew, jobs, quiet=jobs > 1)
        plan.launch(pool.submit, folder.path, settings)
        pool.drain()
