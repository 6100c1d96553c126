"""The `lmlab` command in this process, and Python in a new one."""

import io
import json
import logging
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from lmlab import cli


@dataclass(frozen=True)
class Ended:
    code: int | str  # Python prints a code that is text, and exits with 1.
    out: str
    err: str

    @property
    def lines(self):
        assert self.code == 0, self
        return self.out.removesuffix("\n").split("\n")

    @property
    def rows(self):
        return [json.loads(line, parse_constant=pytest.fail) for line in self.lines]


def invoke(*arguments, stdin=b""):
    """Standard input is these bytes, or this open file."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", newline="", write_through=True) for _ in range(2))
    with pytest.MonkeyPatch.context() as patch, Path(os.devnull).open() as null, pytest.raises(SystemExit) as stopped:
        if isinstance(stdin, bytes):
            stdin = io.TextIOWrapper(io.BytesIO(stdin))
            stdin.fileno = null.fileno
        for name, stream in {"stdin": stdin, "stdout": out, "stderr": err}.items():
            patch.setattr(sys, name, stream)
        patch.setattr(logging.getLogger("lmlab"), "handlers", [])  # as in a new process: pytest has its own
        patch.setattr(logging.getLogger("lmlab"), "propagate", False)
        cli.main(list(map(str, arguments)))
    return Ended(stopped.value.code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def imported_by(code, *arguments):
    """The modules that a new process holds once it has run this."""
    command = [sys.executable, "-c", f"import sys\n{code}\nprint(*sys.modules)", *map(str, arguments)]
    return set(subprocess.check_output(command, encoding="utf-8").splitlines()[-1].split())
