"""The commands that take Hydra overrides. They pass them on as typed."""

from collections.abc import Sequence
from pathlib import Path

from click import Choice, IntRange, argument, command, option

from lmlab.cli.catalog import catalog
from lmlab.errors import LmlabError
from lmlab.files import RUN_REPORT

with_overrides = argument("overrides", nargs=-1, metavar="[KEY=VALUE]...")
with_config_dir = option(
    "--config-dir", type=Path, metavar="DIR", help="A folder of your own models, data or experiments."
)


@command(epilog=catalog())
@with_overrides
@with_config_dir
@option("--cfg", type=Choice(["job"]), help="Print every setting as YAML; do not train.")
@option("--multirun", "-m", is_flag=True, help="Sweep: a run for each combination of KEY=A,B,C, and a ranking.")
@option("--jobs", "-j", type=IntRange(1), metavar="N", help="Run so many of a sweep's jobs at a time.")
def train(overrides: Sequence[str], config_dir: Path | None, cfg: str | None, multirun: bool, jobs: int | None) -> None:
    """Train a model and save it in a run folder.

    For example: lmlab train model=gpt data=wiki size=small
    """
    from lmlab import record, run, sweeps

    if cfg:
        print(record.to_yaml(run.settings(overrides, config_dir)), end="", flush=True)
    elif multirun or sweeps.is_sweep(overrides, config_dir):
        done = sweeps.sweep(overrides, config_dir, jobs)
        print(f"\n{done.ranking}\nSaved in {done.path}", flush=True)
        if done.study:
            print(f"\n{done.study}\n\nOpen {done.path / RUN_REPORT}", flush=True)
        done.check()
    elif jobs:
        raise LmlabError("--jobs is for a sweep. Add -m, or for one run on several devices trainer=ddp")
    else:
        run.train(overrides, config_dir)


@command(epilog=catalog())
@with_overrides
@with_config_dir
def prepare(overrides: Sequence[str], config_dir: Path | None) -> None:
    """Download and tokenize the data; do not train."""
    from lmlab import run

    run.prepare(overrides, config_dir)
