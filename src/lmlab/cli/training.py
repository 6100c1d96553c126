"""The commands that take Hydra overrides. They pass them on as typed."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from lmlab.errors import LmlabError

Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="KEY=VALUE", help="Settings, such as model=gpt data=wiki size=small.")
]
ConfigDir = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A folder with your own models, data and experiments.")
]


def train(
    overrides: Overrides = None,
    config_dir: ConfigDir = None,
    cfg: Annotated[Literal["job"] | None, typer.Option(help="Print every setting as YAML; do not train.")] = None,
    multirun: Annotated[bool, typer.Option("--multirun", "-m", hidden=True)] = False,
) -> None:
    """Train a model and save it in a run folder."""
    if multirun:
        raise LmlabError("Sweeps (-m, --multirun) are not supported: run one command for each setting")
    from lmlab import record, run

    if cfg:
        print(record.to_yaml(run.settings(overrides or [], config_dir)), end="", flush=True)
    else:
        run.train(overrides or [], config_dir)


def prepare(overrides: Overrides = None, config_dir: ConfigDir = None) -> None:
    """Download and tokenize the data; do not train."""
    from lmlab import run

    run.prepare(overrides or [], config_dir)
