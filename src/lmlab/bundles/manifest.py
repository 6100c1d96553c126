"""model.json, which says what a bundle holds. It names kinds, never code."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from lmlab.bundles.checksums import write_checksums
from lmlab.errors import LmlabError
from lmlab.files import RUN_BUNDLE, TOKENIZER_FOLDER, publish
from lmlab.interfaces import Tokenizer
from lmlab.specs import Spec

FORMAT = 1
MANIFEST_FILE = "model.json"


class Manifest(Spec, frozen=True):
    format: int
    task: str
    unit: str  # what an end token closed in training
    architecture: dict[str, Any]
    head: dict[str, Any] | None = None  # that of a task on labelled data
    family: str | None = None  # Hugging Face's model_type, if it descends from such a model
    parent: str | None = None  # the model that training started from, as it was named
    pairs: dict[str, Any] | None = None  # how an encoder-decoder reads and writes
    chat: str | None = None  # the Jinja template of its conversations


class _Version(msgspec.Struct):
    format: int


@contextmanager
def new_bundle(
    folder: Path,
    task: str,
    model: Spec,
    tokenizer: Tokenizer,
    unit: str,
    head: Spec | None = None,
    family: str | None = None,
    parent: str | None = None,
    pairs: Spec | None = None,
    chat: str | None = None,
) -> Iterator[Path]:
    """Give a folder for the model's own files, which becomes the bundle if the block ends well."""
    plain = msgspec.to_builtins
    manifest = Manifest(FORMAT, task, unit, plain(model), plain(head), family, parent, plain(pairs), chat)
    with publish(folder) as draft:
        (draft / MANIFEST_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
        tokenizer.save(draft / TOKENIZER_FOLDER)
        yield draft
        for file in draft.glob("*.safetensors"):  # The library makes its files private, whatever the umask says.
            file.chmod((draft / MANIFEST_FILE).stat().st_mode)
        write_checksums(draft)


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
    raise LmlabError(f"{source} {cause}. Give a run folder, a bundle, a Hugging Face model, or an ARPA or vector file")


def damaged(folder: Path, cause: Exception) -> LmlabError:
    return LmlabError(f"The model in {folder} is damaged ({cause}). Copy it again")
