"""What lmlab tells the user goes through the "lmlab" logger to standard error."""

import logging
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path


class _Stderr(logging.Handler):
    """Looks the stream up each time, since the progress bar replaces it to keep itself below the messages."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # A closed terminal must not keep a run from saving.
            print(self.format(record), file=sys.stderr, flush=True)


def show_messages() -> None:
    """Unless the program has set the logger up in its own way."""
    log = logging.getLogger("lmlab")
    if not log.hasHandlers():
        log.addHandler(_Stderr())
        log.propagate = False
    if log.level == logging.NOTSET:
        log.setLevel(logging.INFO)


@cache
def warn_once(message: str) -> None:
    """For what may happen in every step or turn."""
    logging.getLogger("lmlab").warning(message)


def command(*arguments: str) -> str:
    """An lmlab command that can be pasted into the shell, also when the environment is not activated."""
    program = shutil.which("lmlab", path=Path(sys.executable).parent)
    if program is None or program == shutil.which("lmlab"):
        program = "lmlab"
    elif Path(program).is_relative_to(Path.cwd()):
        program = os.path.relpath(program)
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)([program, *arguments])
