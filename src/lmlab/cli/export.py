"""The command that writes a model in another format."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lmlab.api import ExportFormat, load
from lmlab.cli.options import Source


def export(
    source: Source,
    destination: Annotated[Path, Argument(metavar="DEST", help="A new name. .gz compresses; .bin is binary word2vec.")],
    format: Annotated[ExportFormat, Option(help="A bundle is lmlab's own, and opens at once.")],
    pieces: Annotated[bool, Option("--pieces", help="Allow an ARPA file of subword pieces or characters.")] = False,
) -> None:
    """Write a model as ARPA, as word2vec vectors or as a bundle."""
    load(source, device="cpu").export(destination, format, pieces=pieces)
