"""Hugging Face's model folders, read into lmlab's own blocks and written from them. Importing this loads no torch."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from lmlab.files import require_new
from lmlab.text.hub import MODEL_CONFIG, ModelFiles, is_hub_id

if TYPE_CHECKING:
    from lmlab.bundles.stored import Stored


def is_model(source: str) -> bool:
    """Whether this is a Hugging Face folder, or could only be a hub id."""
    return (Path(source).expanduser() / MODEL_CONFIG).is_file() or is_hub_id(source)


def read_model(source: str, key: str) -> Stored:
    """A hub model or a folder, in float32. `key` is the setting that names it, for messages."""
    files = ModelFiles(source, key)
    if not files.find(MODEL_CONFIG):
        raise files.error(f"has no {MODEL_CONFIG}. Give a model that transformers has saved")
    from lmlab.bundles.hf.reading import read

    return read(files)


def write_model(stored: Stored, folder: Path) -> None:
    """As a new folder, which is either whole or absent."""
    require_new(folder)
    from lmlab.bundles.hf.writing import write

    write(stored, folder)
