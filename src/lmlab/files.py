"""Where configs and cache are, and how a file or folder is written so that it is either whole or absent."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import platformdirs

from lmlab.errors import LmlabError

# The names in a run folder that others must know, to find its tokenizer or to pass it by.
RUN_CONFIG = "config.yaml"
RUN_CHECKPOINTS = "checkpoints"
RUN_BUNDLE = "model"
RUN_REPORT = "report.html"
SWEEP_RECORD = "sweep.json"
TOKENIZER_FOLDER = "tokenizer"  # in a bundle


def conf_dir() -> Path:
    return Path(str(import_module("lmlab.conf").__file__)).parent


def cache_dir() -> Path:
    return Path(os.environ.get("LMLAB_CACHE") or platformdirs.user_cache_dir("lmlab")).expanduser().absolute()


def require_new(path: Path) -> None:
    if path.is_symlink() or path.exists():
        raise LmlabError(f"{path} exists. Choose another name, or remove it first")


def is_run(folder: Path) -> bool:
    """Many a project of the user's has a config.yaml too, and folders for models and checkpoints."""
    try:
        return b"\nfingerprint: " in (folder / RUN_CONFIG).read_bytes()
    except OSError:
        return False


def winner_or_self(path: Path) -> Path:
    """A sweep's folder stands for its winner's."""
    if not (record := path / SWEEP_RECORD).is_file():
        return path
    try:
        winner = json.loads(record.read_bytes())["winner"]
    except (ValueError, LookupError, TypeError):
        raise LmlabError(f"{record} is damaged. Copy it again, or give the folder of one job") from None
    if not winner:
        raise LmlabError(
            f"The sweep in {path} has no winner: it is unfinished, or its jobs don't compare. Give one job"
        )
    return path / winner


def gensim_dir() -> Path | None:
    """The package's folder, for the data that it ships: found without the seconds that importing it takes."""
    package = find_spec("gensim")
    return Path(package.origin).parent if package and package.origin else None


@contextmanager
def publish(folder: Path) -> Iterator[Path]:
    """Give an empty folder to fill, which replaces `folder` if the block ends well. One writer at a time."""
    draft, old = recover(folder)
    draft.mkdir(parents=True)
    try:
        yield draft
        for path in draft.rglob("*"):
            if path.is_file():
                _flush(path)
        if folder.exists():
            folder.rename(old)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    shutil.rmtree(old, ignore_errors=True)


def recover(folder: Path) -> tuple[Path, Path]:
    """Undo a `publish` that was killed. Gives the places of its draft and of what it replaces, both vacant."""
    draft, old = (folder.with_name(f".{folder.name}.{state}") for state in ("draft", "old"))
    if old.exists() and not folder.exists():
        old.rename(folder)
    for left in (draft, old):
        shutil.rmtree(left, ignore_errors=True)
    return draft, old


@contextmanager
def replace_file(path: Path) -> Iterator[Path]:
    """Give a path beside `path` to write, which replaces it if the block ends well. One writer at a time."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        yield draft
        _flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
