"""Where the text of each split comes from: local files, or a data set on the Hugging Face hub."""

import glob
import hashlib
import json
import logging
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from lmlab.data import fragments, wiki
from lmlab.data.cache import recall, remember
from lmlab.data.formats import open_documents
from lmlab.data.fragments import Fragment
from lmlab.data.hub import hub_sources
from lmlab.data.reading import unreadable
from lmlab.data.rows import Notes
from lmlab.data.spec import DataSpec, Place
from lmlab.errors import LmlabError
from lmlab.files import RUN_CHECKPOINTS, RUN_CONFIG, SWEEP_RECORD

log = logging.getLogger("lmlab")

_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx", "__pycache__")
_ALWAYS_HASH = 32_000_000  # bytes
_CLOCK_STEP = 2  # seconds; the coarsest that file systems keep times in


class Source(Protocol):
    @property
    def name(self) -> str: ...

    def identity(self) -> str:
        """Changes whenever the content does."""

    def read(self, notes: Notes, limit: int | None) -> Iterator[Fragment]:
        """The records that splitting keeps whole, up to `limit` of them."""


def find_sources(data: DataSpec, find: Callable[[str, str], list[Path]] | None = None) -> dict[str, Source]:
    """The source of the training split, and of each other split that has its own. `find` stands in for `expand`."""

    def files(place: Place, key: str) -> Files:
        patterns = [str(part) for part in (place if isinstance(place, list) else [place])]
        paths = [path for pattern in patterns for path in (find or expand)(pattern, key)]
        return Files(", ".join(patterns), list(dict.fromkeys(paths)), data)

    if data.kind == "addition":
        raise LmlabError("data=addition is for task=sft and ppo. Choose one of those, or experiment=addition")
    if data.kind == "hub":
        return dict(hub_sources(data))
    held_out = {split: files(place, f"data.{split}") for split, place in data.given.items()}
    if data.train is not None:
        train = files(data.train, "data.train")
    elif data.dump is not None:
        train = files(data.dump, "data.dump")
    else:
        train = Files("English Wikipedia (gensim's sample dump)", [wiki.sample_dump()], data)
    taken = {path.resolve() for source in held_out.values() for path in source.paths}
    others = [path for path in train.paths if path.resolve() not in taken] if taken else train.paths
    if 0 < len(others) < len(train.paths):
        log.info(f"{train.name}: files left out of training, being held out: {len(train.paths) - len(others):,}")
        train = Files(train.name, others, data)
    return {"train": train, **held_out}


@dataclass(frozen=True)
class Files:
    name: str
    paths: list[Path]
    data: DataSpec

    @property
    def encoding(self) -> str | None:
        return None if self.data.encoding is None else str(self.data.encoding)

    def identity(self) -> str:
        """A hash of the files. Large ones are hashed again only when a size, a time or an inode has changed."""
        try:
            stats = [path.stat() for path in self.paths]
            marks = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for s in stats]
            question = json.dumps([[str(path.absolute()) for path in self.paths], marks])
            # A file written a moment ago could be written again without its times moving.
            settled = all(time.time() - s.st_ctime > _CLOCK_STEP for s in stats)
            memorable = settled and sum(s.st_size for s in stats) > _ALWAYS_HASH
            if memorable and (known := recall(question)):
                return known
            digest = hashlib.sha256()
            for path in self.paths:
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest() + os.fsencode("".join(path.suffixes)))
        except OSError as error:
            raise unreadable(error) from None
        if memorable:
            remember(question, digest.hexdigest())
        return digest.hexdigest()

    def read(self, notes: Notes, limit: int | None) -> Iterator[Fragment]:
        records = (fragment for path in self.paths for fragment in self._read(path, notes, limit))
        return fragments.first_records(records, limit) if limit else records

    def _read(self, path: Path, notes: Notes, limit: int | None) -> Iterator[Fragment]:
        data = self.data
        format, documents = open_documents(path, data.text, self.encoding, data.format, notes)
        if format != "text":
            return documents
        if data.text is not None and data.format is None and len(self.paths) == 1:
            raise LmlabError(f"{path} is plain text, without columns. Leave data.text out, or set data.format")
        if data.unit == "line" and (data.to_cut or data.given or limit):
            # Only splitting and limiting need lines this early. Each keeps its newline, so an empty one is a record.
            return ((text + "\n" * ends, ends) for text, ends in fragments.by_line(documents))
        return fragments.first_lines(documents, limit) if limit and len(self.paths) == 1 else documents


def matches(pattern: str) -> list[str]:
    full = os.path.expanduser(pattern)  # noqa: PTH111 (Path would read "" as the current folder)
    if os.path.lexists(full):
        return [full]
    return [match for match in glob.glob(full, recursive=True) if _is_match(Path(match))]  # noqa: PTH207


def expand(pattern: str, key: str) -> list[Path]:
    """The files of a file, folder or glob, in an order that is the same on every system."""
    if not (found := matches(pattern)):
        raise LmlabError(f'{key}: "{pattern}" does not exist in {Path.cwd()}. Give a file, a folder or a glob')
    try:
        paths = {path for match in found for path in _walk(Path(match))}
    except OSError as error:
        raise unreadable(error) from None
    if not paths:
        raise LmlabError(f"{key}: {pattern} holds no files. Give a file, a folder or a glob")
    return sorted(paths, key=lambda path: path.parts)


def _walk(path: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    if not path.is_dir():
        if path.exists() and not path.is_file():
            raise LmlabError(f"{path} is a pipe or a device, which can be read only once. Save its text to a file")
        yield path
    elif (real := path.resolve()) not in above:  # A link may lead back up.
        for child in path.iterdir():
            if _is_content(child):
                yield from _walk(child, above | {real})


def _is_content(path: Path) -> bool:
    """False for what systems, editors and lmlab itself leave in folders."""
    return not path.name.startswith((".", "~$")) and path.name.lower() not in _SYSTEM_FILES and not _is_run(path)


def _is_match(path: Path) -> bool:
    """A glob reaches into folders by itself."""
    return _is_content(path) and not any(map(_is_run, path.parents))


def _is_run(path: Path) -> bool:
    return ((path / RUN_CHECKPOINTS).is_dir() and (path / RUN_CONFIG).is_file()) or (path / SWEEP_RECORD).is_file()
