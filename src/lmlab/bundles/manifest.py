"""model.json, which says what a bundle holds. It names kinds, never code."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from lmlab.errors import LmlabError
from lmlab.specs import Spec

FORMAT = 1
MANIFEST_FILE = "model.json"
RUN_BUNDLE = "model"  # a run folder's bundle


class Manifest(Spec, frozen=True):
    format: int
    task: Literal["clm"]
    unit: str  # what an end token closed in training
    architecture: dict[str, Any]

    def write(self, folder: Path) -> None:
        (folder / MANIFEST_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(self)) + b"\n")


class _Version(msgspec.Struct):
    format: int


def find_bundle(source: Path) -> tuple[Path, Manifest]:
    for folder in (source / RUN_BUNDLE, source):
        if (file := folder / MANIFEST_FILE).is_file():
            raw = file.read_bytes()
            try:
                if (version := msgspec.json.decode(raw, type=_Version).format) > FORMAT:
                    raise LmlabError(f"{folder} has format {version}, and this lmlab reads {FORMAT}. Upgrade lmlab")
                return folder, msgspec.json.decode(raw, type=Manifest)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                raise LmlabError(f"{file} is damaged ({error}). Copy the model again") from None
    cause = "holds no saved model" if source.exists() else "does not exist"
    raise LmlabError(f"{source} {cause}. Give a run folder, or the {RUN_BUNDLE} folder inside one")
