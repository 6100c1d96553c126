"""The cache of prepared corpora: entries that are whole or absent, built once however many jobs ask."""

import hashlib
import json
import logging
import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from lmlab.errors import LmlabError
from lmlab.files import cache_dir, publish

log = logging.getLogger("lmlab")

_MANIFEST = "manifest.json"
_ALWAYS_HASH = 32_000_000  # bytes
_CLOCK_STEP = 2  # seconds; the coarsest that file systems keep times in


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
                    sizes = _sizes(draft)
                    manifest = {"facts": facts, "sizes": sizes, "seal": _seal(draft, sizes, facts)}
                    (draft / _MANIFEST).write_bytes(json.dumps(manifest).encode())
    except OSError as error:
        raise LmlabError(
            f"The cache in {cache_dir()} can't be written: {error.strerror}. Make room, or set LMLAB_CACHE to a folder"
        ) from None
    return folder, facts


def digest_of(paths: Sequence[Path]) -> str:
    """A hash of files. Large ones are hashed again only when a size, a time or an inode has changed."""
    stats = [path.stat() for path in paths]
    marks = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for s in stats]
    question = json.dumps([[str(path.absolute()) for path in paths], marks])
    # A file written a moment ago could be written again without its times moving.
    settled = all(time.time() - s.st_ctime > _CLOCK_STEP for s in stats)
    memorable = settled and sum(s.st_size for s in stats) > _ALWAYS_HASH
    if memorable and (known := recall(question)):
        return known
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest() + os.fsencode("".join(path.suffixes)))
    if memorable:
        remember(question, digest.hexdigest())
    return digest.hexdigest()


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
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        facts, sizes = manifest["facts"], manifest["sizes"]
        if sizes.items() <= _sizes(folder).items() and manifest["seal"] == _seal(folder, sizes, facts):
            return facts
    return None


def _seal(folder: Path, names: Iterable[str], facts: dict[str, Any]) -> str:
    return _short(json.dumps([facts, digest_of([folder / name for name in names])]))


def _sizes(folder: Path) -> dict[str, int]:
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in folder.rglob("*") if path.is_file()}


def _short(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:32]
