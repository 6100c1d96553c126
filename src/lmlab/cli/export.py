"""The command that writes a model in another format."""

from pathlib import Path
from typing import get_args

from click import Choice, argument, command, option

from lmlab.api import ExportFormat, load
from lmlab.cli.calls import MODEL_HELP


@command(epilog=MODEL_HELP)
@argument("source", metavar="MODEL")
@argument("destination", type=Path, metavar="DEST")
@option("--format", type=Choice(get_args(ExportFormat)), required=True, help="A bundle opens at once.")
@option("--pieces", is_flag=True, help="Allow an ARPA file of subword pieces or characters.")
def export(source: str, destination: Path, format: ExportFormat, pieces: bool) -> None:
    """Write a model for transformers (hf), as ARPA, as word2vec vectors or as a bundle.

    DEST must be a new name. With .gz it is compressed, and with .bin word vectors are binary.
    """
    load(source, device="cpu", precision="float32").export(destination, format, pieces=pieces)
