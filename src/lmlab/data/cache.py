"""The cache of prepared corpora: entries that are whole or absent, built once however many jobs ask."""

import hashlib
import json
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from lmlab.errors import LmlabError
from lmlab.files import cache_dir, publish

log = logging.getLogger("lmlab")

_MANIFEST = "manifest.json"


def cached(key: str, build: Callable[[Path], dict[str, Any]]) -> tuple[Path, dict[str, Any]]:
    """The folder that `build` filled for `key`, now or earlier, and the facts that it returned."""
    folder = cache_dir() / "corpora" / _short(key)
    if (facts := _facts(folder)) is not None:
        return folder, facts
    from filelock import FileLock

    try:
        with FileLock(cache_dir() / "locks" / folder.name):
            if (facts := _facts(folder)) is None:
                if folder.exists():
                    log.info(f"The cached corpus in {folder} is damaged: preparing it again")
                with publish(folder) as draft:
                    facts = build(draft)
                    (draft / _MANIFEST).write_bytes(json.dumps({"facts": facts, "sizes": _sizes(draft)}).encode())
    except OSError as error:
        raise LmlabError(
            f"The cache in {cache_dir()} can't be written: {error.strerror}. Make room, or set LMLAB_CACHE to a folder"
        ) from None
    return folder, facts


def remember(question: str, answer: str) -> None:
    """Keep a short answer that was slow to get, if the cache can be written."""
    path = cache_dir() / "answers" / _short(question)
    draft = path.with_suffix(f".{os.getpid()}")
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(json.dumps(answer).encode())
        draft.replace(path)


def recall(question: str) -> str | None:
    with suppress(OSError, ValueError):
        return json.loads((cache_dir() / "answers" / _short(question)).read_bytes())
    return None


def _facts(folder: Path) -> dict[str, Any] | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        if manifest["sizes"].items() <= _sizes(folder).items():
            return manifest["facts"]
    return None


def _sizes(folder: Path) -> dict[str, int]:
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in folder.rglob("*") if path.is_file()}


def _short(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:32]
