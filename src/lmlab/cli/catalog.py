"""The list of models, tasks and data in `--help`, read from the comments in conf/ without Hydra."""

from functools import cache
from pathlib import Path

from lmlab.files import conf_dir

GROUPS = ("model", "task", "data")


@cache
def catalog() -> str:
    paragraphs = []
    for group in GROUPS:
        files = sorted((conf_dir() / group).glob("[!_]*.yaml"))
        rows = [f"{f'{group}={file.stem}':<20} {_description(file)}" for file in files]
        paragraphs.append("\n".join(["\b", *rows]))  # the mark that stops Click from refilling a paragraph
    return "\n\n".join(paragraphs)


def _description(file: Path) -> str:
    comments = (line[1:].strip() for line in file.read_text("utf-8").splitlines() if line.startswith("#"))
    return next((comment for comment in comments if not comment.startswith("@package")), "")
