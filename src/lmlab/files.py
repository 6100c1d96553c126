"""Where configs and cache are, and how a file or folder is written so that it is either whole or absent."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import platformdirs

# The names in a run folder that others must know, to find its tokenizer or to pass it by.
RUN_CONFIG = "config.yaml"
RUN_CHECKPOINTS = "checkpoints"
RUN_BUNDLE = "model"
TOKENIZER_FOLDER = "tokenizer"  # in a bundle


def conf_dir() -> Path:
    return Path(str(import_module("lmlab.conf").__file__)).parent


def cache_dir() -> Path:
    return Path(os.environ.get("LMLAB_CACHE") or platformdirs.user_cache_dir("lmlab")).expanduser().absolute()


def gensim_dir() -> Path | None:
    """The package's folder, for the data that it ships: found without the seconds that importing it takes."""
    package = find_spec("gensim")
    return Path(package.origin).parent if package and package.origin else None


@contextmanager
def publish(folder: Path) -> Iterator[Path]:
    """Give an empty folder to fill, which replaces `folder` if the block ends well. One writer at a time."""
    draft, old = (folder.with_name(f".{folder.name}.{state}") for state in ("draft", "old"))
    for left_by_a_kill in (draft, old):
        shutil.rmtree(left_by_a_kill, ignore_errors=True)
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
