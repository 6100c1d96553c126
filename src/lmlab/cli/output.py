"""Where a command's results go, and how they are spelt."""

import io
import json
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from lmlab.cli.input import Input
from lmlab.errors import LmlabError
from lmlab.files import replace_file

DIGITS = "%.8g"


@contextmanager
def results(path: Path | None, source: Input, model: str) -> Iterator[TextIO]:
    """Standard output, or a file that appears only once it is whole."""
    if path is None:
        yield sys.stdout
        sys.stdout.flush()  # so that a closed pipe or a full disk is met here, and not as Python exits
    elif path.exists() and not path.is_file():  # a device or a pipe can't be replaced
        with path.open("w", encoding="utf-8") as stream:
            yield stream
    else:
        _check_target(path, source, model)
        from lmlab.data.reading import by_suffix

        with (
            replace_file(path.resolve()) as draft,
            draft.open("wb") as file,
            io.TextIOWrapper(by_suffix(file, "wb", path), "utf-8") as stream,
        ):
            if path.exists():
                shutil.copymode(path, draft)
            yield stream


def spare_inputs(output: Path | None, inputs: Iterable[str | Path | None]) -> None:
    files = [Path(name).expanduser() for name in inputs if name]
    if output and output.exists() and any(file.exists() and output.samefile(file) for file in files):
        raise LmlabError(f"--output {output} would overwrite the input: choose another file")


def _check_target(path: Path, source: Input, model: str) -> None:
    if not path.resolve().parent.is_dir():
        raise LmlabError(f"--output {path}: there is no folder {path.parent}")
    if path.exists() and source.is_at(path):
        raise LmlabError(f"--output {path} would overwrite the input: choose another file")
    if path.exists() and path.resolve().is_relative_to(Path(model).expanduser().resolve()):
        raise LmlabError(f"--output {path} would overwrite a file of {model}: choose another file")


def cell(value: str | float) -> str:
    """Text is quoted, so that spaces and newlines in tokens show."""
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    return str(value) if isinstance(value, int) else DIGITS % value
