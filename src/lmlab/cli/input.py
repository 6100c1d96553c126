"""Where a command's text comes from."""

import logging
import os
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from lmlab.api.language import split_lines
from lmlab.errors import LmlabError

log = logging.getLogger("lmlab")


# The readers name the way out by training's keys. Here it is a flag.
FLAGS = {
    "data.encoding=": "--encoding=",
    "data.format=": "--format=",
    "data.sheet=": "--sheet=",
    "data.text=": "--column=",
    "data.text_pair=": "--pair-column=",
    "data.label=": "--label-column=",
    "data.label_separator=": "--label-separator=",
    "data.source=": "--source=",
    "data.target=": "--target=",
}


@dataclass(frozen=True)
class Input:
    """An argument, else a file, else standard input."""

    argument: str | None
    file: Path | None
    encoding: str | None
    column: str | None
    format: str | None
    sheet: str | None
    parallel: bool = False  # whether the file may have a partner, or be only what their names begin with

    def __post_init__(self) -> None:
        if self.file is not None and self.argument is not None:
            raise LmlabError("There is both a text and --input: give only one")
        if self.file is not None:
            if not (self.parallel and any(self.file.parent.glob(self.file.name + "*"))):
                self.file.stat()  # a missing file fails now, before a model loads
        elif self.column or ((self.format or self.sheet) and not self.parallel):  # `evaluate` may read exams.
            raise LmlabError("--column, --format and --sheet describe a file: name it with --input")
        elif self.argument and os.path.isfile(self.argument):  # noqa: PTH113 (Path raises on a long text)
            log.info(f'Taking "{self.argument}" as the text itself. To read that file, put --input before it')

    def __enter__(self) -> Self:
        log.addFilter(_name_flags)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        log.removeFilter(_name_flags)
        if isinstance(error, LmlabError):
            error.args = (_with_flags(str(error)),)

    @property
    def reading(self) -> dict[str, Any]:
        """The keywords of a verb that reads the file."""
        return {"column": self.column, "encoding": self.encoding, "format": self.format, "sheet": self.sheet}

    @cached_property
    def text(self) -> str:
        """The argument or standard input. A terminal gives nothing, rather than wait in silence."""
        if self.argument is not None:
            return from_argument(self.argument)
        from lmlab.data import decode_bytes

        return "" if sys.stdin.isatty() else decode_bytes(sys.stdin.buffer.read(), "standard input", self.encoding)

    def require(self) -> None:
        if self.argument is None and self.file is None and not self.text:
            raise LmlabError("There is no text: give one, --input FILE or standard input")

    def items(self) -> list[str]:
        """The texts that get a result each: the lines of plain text, or the rows of a table."""
        if self.file is None:
            return split_lines(self.text)
        from lmlab.data import read_items

        items = list(
            read_items(self.file, text=self.column, encoding=self.encoding, format=self.format, sheet=self.sheet)
        )
        if not items:
            raise LmlabError(f"{self.file} holds no text. Check that it is the right file")
        return items

    def prompts(self) -> list[str]:
        """An argument is one prompt, newlines and all."""
        return self.items() if self.argument is None else [self.text]

    def is_at(self, path: Path) -> bool:
        if self.file is not None and self.parallel:
            from lmlab.data.parallel import may_be_read

            return may_be_read(path, self.file)
        if self.file is not None:
            return path.samefile(self.file)
        return self.argument is None and os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno()))


def _with_flags(message: str) -> str:
    for key, flag in FLAGS.items():
        message = message.replace(key, flag)
    return message


def _name_flags(record: logging.LogRecord) -> bool:
    record.msg = _with_flags(str(record.msg))
    return True


def from_argument(argument: str) -> str:
    """Python keeps the bytes that the locale can't decode as surrogates. Read those as UTF-8."""
    try:
        return argument.encode(errors="surrogateescape").decode()
    except UnicodeError:
        raise LmlabError(f"The argument {argument!a} is not UTF-8: give it with --input and --encoding") from None
