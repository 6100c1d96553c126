"""The user's own Python files, which register architectures, attention variants and position schemes.

Only the environment names them, so ranks and a sweep's jobs inherit them, and no stored model can bring code to run.
"""

import os
import sys
import traceback
from pathlib import Path
from threading import RLock
from types import ModuleType

from lmlab.errors import LmlabError

VARIABLE = "LMLAB_PLUGINS"

_loaded: set[Path] = set()
_sources: list[Path] = []  # every file that has been run
_loading = RLock()


def named() -> list[Path]:
    return [Path(entry).expanduser() for entry in os.environ.get(VARIABLE, "").split(os.pathsep) if entry]


def load_plugins() -> None:
    """Run those that have not run yet, in their order."""
    with _loading:
        for file in named():
            if file.resolve() not in _loaded:
                _run(file.resolve())


def explain(error: BaseException) -> str:
    """In one line, with the last place in a plugin that it passed through."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    cause = str(error) if isinstance(error, LmlabError) else f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError):
        places, cause = [*places, (error.filename or "", error.lineno)], f"{type(error).__name__}: {error.msg}"
    own = [f"{file}, line {line}: " for file, line in places if Path(file) in _sources]
    return "".join(own[-1:]) + " ".join(cause.split())


def run_file(file: Path, key: str) -> ModuleType:
    """Run a file of the user's, who knows it under `key`."""
    # Under a name of its own, a file called torch.py hides nothing. Annotations are looked up through sys.modules.
    module = ModuleType(f"lmlab_plugin_{len(_sources)}")
    module.__file__, sys.modules[module.__name__] = str(file), module
    _sources.append(file)
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        way = "" if isinstance(error, LmlabError) else f". Correct {file.name}, or take it out of {key}"
        way += ". Its own imports must be installed, or on PYTHONPATH" * isinstance(error, ImportError)
        raise LmlabError(f"{key}: {explain(error)}{way}") from error
    return module


def _run(file: Path) -> None:
    if not file.is_file():
        cause = "is a folder" if file.is_dir() else "does not exist"
        raise LmlabError(f'{VARIABLE}: {file} {cause}. Name Python files, with "{os.pathsep}" between them')
    _loaded.add(file)  # It may itself ask for a network.
    try:
        run_file(file, VARIABLE)
    except LmlabError:
        _loaded.remove(file)
        raise
