"""The commands that take Hydra overrides. They pass them on as typed."""

from collections.abc import Sequence
from pathlib import Path

from click import Choice, argument, command, option

from lmlab.cli.catalog import catalog
from lmlab.errors import LmlabError

_overrides = argument("overrides", nargs=-1, metavar="[KEY=VALUE]...")
_config_dir = option("--config-dir", type=Path, metavar="DIR", help="A folder of your own models, data or experiments.")


@command(epilog=catalog())
@_overrides
@_config_dir
@option("--cfg", type=Choice(["job"]), help="Print every setting as YAML; do not train.")
@option("--multirun", "-m", is_flag=True, hidden=True)
def train(overrides: Sequence[str], config_dir: Path | None, cfg: str | None, multirun: bool) -> None:
    """Train a model and save it in a run folder.

    For example: lmlab train model=gpt data=wiki size=small
    """
    if multirun:
        raise LmlabError("Sweeps (-m, --multirun) are not supported: run one command for each setting")
    from lmlab import record, run

    if cfg:
        print(record.to_yaml(run.settings(overrides, config_dir)), end="", flush=True)
    else:
        run.train(overrides, config_dir)


@command(epilog=catalog())
@_overrides
@_config_dir
def prepare(overrides: Sequence[str], config_dir: Path | None) -> None:
    """Download and tokenize the data; do not train."""
    from lmlab import run

    run.prepare(overrides, config_dir)
