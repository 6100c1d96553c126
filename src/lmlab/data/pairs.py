"""Pairs of a source and a target text, from parallel files or the columns of a table."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from lmlab.data import parallel
from lmlab.data.delimited import has_header
from lmlab.data.formats import Opened, open_file, report_notes
from lmlab.data.pair_columns import ROLES, Sides, choose_sides
from lmlab.data.records import Pair
from lmlab.data.rows import SAMPLE, Notes, Row, Rows
from lmlab.data.sources import Files, Source, find_sources
from lmlab.data.spec import DataSpec, Name
from lmlab.errors import LmlabError

log = logging.getLogger("lmlab")

_SHOWN = 3  # couples of files


def read_pairs(
    path: Path,
    *,
    source: Name | None = None,
    target: Name | None = None,
    columns: Mapping[str, str] = {},
    encoding: str | None = None,
    format: str | None = None,
    sheet: Name | None = None,
) -> list[Pair]:
    """`path` is as `data.train` would be. `columns` are the names that the source and the target had in training."""
    sides = _sides(source, target, columns)
    reader = _Reader(str(path), sides)
    reader.add_files(parallel.find_files(str(path), "The input", sides.likely), encoding, format, sheet)
    return reader.finish()


def read_splits(spec: DataSpec) -> tuple[dict[str, Source], dict[str, list[Pair]], dict[str, str]]:
    """The source and the pairs of each split that has its own, and the names that training's two sides have."""
    sides = _sides(spec.source, spec.target, {})
    sources = find_sources(spec, partial(parallel.find_files, suffixes=sides.given))
    splits = {}
    for split, source in sources.items():
        reader = _Reader(source.name, sides)
        if isinstance(source, Files):
            reader.add_files(source.paths, source.encoding, spec.format, spec.sheet)
        else:
            reader.add_tables(source.files())
        splits[split] = reader.finish()
        sides = reader.sides if split == "train" else sides
    return sources, splits, dict(sides.trained)


def _sides(source: Name | None, target: Name | None, trained: Mapping[str, str]) -> Sides:
    sides = Sides(None if source is None else str(source), None if target is None else str(target), trained)
    if sides.source is not None and sides.source == sides.target:
        raise LmlabError(f"data.source={source} and data.target={target} are the same. Name two columns or suffixes")
    return sides


@dataclass
class _Reader:
    """Gathers one split."""

    name: str
    sides: Sides
    pairs: list[Pair] = field(default_factory=list)
    notes: Notes = field(default_factory=Notes)
    told: str = ""

    def add_files(self, paths: Sequence[Path], encoding: str | None, format: str | None, sheet: Name | None) -> None:
        couples, suffixes = parallel.couples(paths if format in (None, "text") else [], self.sides.likely)
        if not couples:
            self.add_tables(open_file(path, encoding, format, sheet) for path in paths)
            return
        for couple in couples:
            self._add(parallel.read_couple(couple, encoding))
        self.notes["files that are neither source nor target skipped"] = len(set(paths).difference(*couples))
        sources, targets = (", ".join(path.name for path in side) for side in zip(*couples[:_SHOWN], strict=True))
        more = f" and {len(couples) - _SHOWN:,} more" * (len(couples) > _SHOWN)
        self._tell([sources + more, targets + more], suffixes)

    def add_tables(self, files: Iterable[Opened]) -> None:
        for file in files:
            self._add_table(self._rows(file))

    def _add_table(self, rows: Rows) -> None:
        if not rows.sample:
            self.notes["files without rows skipped"] += 1
            return
        rows, *chosen = choose_sides(rows, self.sides)
        self._add(_texts(rows, *chosen))
        names = [rows.header[column].strip() for column in chosen]
        titles = [f'"{name}"' if name else f"column {column}" for name, column in zip(names, chosen, strict=True)]
        self._tell(titles, [name or given for name, given in zip(names, self.sides.likely, strict=True)])

    def finish(self) -> list[Pair]:
        report_notes(self.name, self.notes)
        if not self.pairs:
            raise LmlabError(
                f"{self.name} holds no pair with both texts. Check that it is the right place, with the right "
                "columns, and not a test set whose targets are hidden"
            )
        return self.pairs

    def _add(self, texts: Iterable[tuple[str, str]]) -> None:
        for one, other in texts:
            if (source := one.strip()) and (target := other.strip()):
                self.pairs.append(Pair(source, target))
            else:
                self.notes["pairs with an empty side skipped"] += 1

    def _tell(self, titles: Sequence[str], names: Sequence[str | None]) -> None:
        if not self.told:  # The other files of a folder follow the first.
            trained = {role: name for role, name in zip(ROLES, names, strict=True) if name}
            self.sides = replace(self.sides, trained=trained)
        if (told := f"source from {titles[0]}, target from {titles[1]}") != self.told:
            log.info(f"{self.name}: {told}")
        self.told = told

    def _rows(self, file: Opened) -> Rows:
        expected = [name for name in self.sides.likely if name and not name.isdecimal()]
        if file.format == "text":
            lines = [line for line in file.head.split("\n", SAMPLE)[:SAMPLE] if line.strip()]
            if 2 * sum("\t" in line for line in lines) > len(lines):
                file = replace(file, format="tsv")
            elif lines and not has_header(file.head, expected):  # Its commas would pass for separators.
                way_out = parallel.advise(file.path) or (
                    "Put a tab between each source and its target, set data.format=csv, or give parallel files "
                    "such as train.en and train.de with data.source=en data.target=de"
                )
                raise LmlabError(f"{file.name} has one text on each line, not a pair. {way_out}")
        return file.rows(expected, self.notes)


def _texts(rows: Rows, source: int, target: int) -> Iterator[tuple[str, str]]:
    def text(row: Row, column: int, role: str) -> str:
        if type(cell := row[1][column]) is int and (names := rows.classes.get(column)):
            return names[cell] if 0 <= cell < len(names) else ""  # -1 is a hidden label.
        return rows.text(row, column, role)

    return ((text(row, source, "source"), text(row, target, "target")) for row in rows.rows)
