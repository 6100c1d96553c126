"""Where the text of each split comes from: local files, or a data set on the Hugging Face hub."""

import glob
import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from lmlab.data import fragments, wiki
from lmlab.data.cache import digest_of
from lmlab.data.formats import Opened, open_documents, open_file, refuse_column
from lmlab.data.fragments import Fragment
from lmlab.data.hub import hub_sources
from lmlab.data.reading import unreadable
from lmlab.data.rows import Notes
from lmlab.data.spec import DataSpec, Place
from lmlab.errors import LmlabError
from lmlab.files import SWEEP_RECORD, is_run

log = logging.getLogger("lmlab")

_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx", "__pycache__")


class Source(Protocol):
    @property
    def name(self) -> str: ...

    def identity(self) -> str:
        """Changes whenever the content does."""

    def read(self, notes: Notes, limit: int | None) -> Iterator[Fragment]:
        """The records that splitting keeps whole, up to `limit` of them."""

    def files(self) -> Iterator[Opened]:
        """For the readers of examples."""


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
        try:
            return digest_of(self.paths)
        except OSError as error:
            raise unreadable(error) from None

    def files(self) -> Iterator[Opened]:
        return (open_file(path, self.encoding, self.data.format, self.data.sheet) for path in self.paths)

    def read(self, notes: Notes, limit: int | None) -> Iterator[Fragment]:
        records = (fragment for file in self.files() for fragment in self._read(file, notes, limit))
        return fragments.first_records(records, limit) if limit else records

    def _read(self, file: Opened, notes: Notes, limit: int | None) -> Iterator[Fragment]:
        data = self.data
        format, documents = open_documents(file, data.text, data.format is not None, notes)
        if format != "text":
            return documents
        if data.text is not None and data.format is None and len(self.paths) == 1:
            refuse_column(file.path)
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
    return not path.name.startswith((".", "~$")) and path.name.lower() not in _SYSTEM_FILES and not _is_ours(path)


def _is_match(path: Path) -> bool:
    """A glob reaches into folders by itself."""
    return _is_content(path) and not any(map(_is_ours, path.parents))


def _is_ours(path: Path) -> bool:
    return is_run(path) or (path / SWEEP_RECORD).is_file()
