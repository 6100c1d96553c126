"""Which columns of a table hold the sources and the targets."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from lmlab.data import column_names
from lmlab.data.cells import Cell
from lmlab.data.column_names import plain
from lmlab.data.columns import Columns
from lmlab.data.rows import Row, Rows

ROLES = ("source", "target")


@dataclass(frozen=True)
class Sides:
    """What the user has called the source and the target, and what they were called in training."""

    source: str | None
    target: str | None
    trained: Mapping[str, str] = field(default_factory=dict)

    @property
    def given(self) -> tuple[str | None, str | None]:
        return self.source, self.target

    @property
    def likely(self) -> tuple[str | None, str | None]:
        """Those given, else those of training."""
        source, target = (None if name in self.given else name for name in map(self.trained.get, ROLES))
        return self.source or source, self.target or target


def choose_sides(rows: Rows, sides: Sides) -> tuple[Rows, int, int]:
    """The table with its objects spread into columns, and the columns of the source and the target."""
    outer, rows = rows.header, _spread(rows)
    columns, headed = Columns(rows), any(map(str.strip, rows.header))

    def known(name: str | None) -> int | None:
        if name is None or headed or not name.isdecimal():
            return columns.take(name)
        return columns.claim(int(name)) if int(name) in set(columns.all) - columns.taken else None

    def inner(name: str | None) -> str | None:  # en for translation.en
        parent, dot, key = (name or "").partition(".")
        return key if dot and parent in outer and name not in rows.header else name

    given = [columns.given(inner(name), role) for name, role in zip(sides.given, ROLES, strict=True)]
    source, target = (known(name) if at is None else at for at, name in zip(given, sides.likely, strict=True))
    called = {plain(name): column for column, name in enumerate(rows.header)}
    for names in column_names.SOURCE_AND_TARGET:
        first, second = map(called.get, names)
        if first is not None and second is not None and source in (None, first) and target in (None, second):
            return rows, first, second
    texts = _texts(columns)
    if source is None and target is None:
        if len(texts) == 2 and rows.header is not outer:  # The keys of an object have no order.
            cause = "does not say which text is translated into which"
            raise columns.error(cause, f"source={rows.title(texts[0])} data.target", rows.title(texts[1]))
        if len(texts) == 2 or (len(texts) > 2 and not headed):
            return rows, texts[0], texts[1]
    source = columns.require(source, [], "source", "the sources", texts)
    fitting = [column for column in texts if column != source] or columns.free()
    return rows, source, columns.require(target, [], "target", "the targets", fitting)


def _texts(columns: Columns) -> list[int]:
    """The free columns that could be a side: not ids, numbers or the name of a language, unless there are no others."""
    header = columns.rows.header
    if len(header) == 2 and not any(column_names.ID.fullmatch(name.strip()) for name in header):
        return [column for column in columns.all if column not in columns.taken]
    varied = [c for c in columns.free() if len(set(columns.texts[c])) > 1 or len(columns.texts[c]) < 3]
    return [column for column in varied if not columns.is_numeric(column)]


def _spread(rows: Rows) -> Rows:
    """With a column for each key of an object, as WMT has {"translation": {"de": ..., "en": ...}}."""
    keys = [
        list(dict.fromkeys(key for cells in rows.sample if isinstance(cells[column], dict) for key in cells[column]))
        for column in range(len(rows.header))
    ]
    if not any(keys):
        return rows
    places = [(column, key) for column, own in enumerate(keys) for key in own or [None]]
    header = [
        rows.header[column] if key is None else f"{rows.header[column]}.{key}" if key in rows.header else key
        for column, key in places
    ]

    def inside(cell: Cell, key: str | None) -> Cell:
        return cell if key is None else cell.get(key) if isinstance(cell, dict) else None

    def spread(row: Row) -> Row:
        return row[0], [inside(row[1][column], key) for column, key in places]

    classes = {at: rows.classes[column] for at, (column, _) in enumerate(places) if column in rows.classes}
    return Rows(rows.name, header, map(spread, rows.rows), rows.unit, classes)
