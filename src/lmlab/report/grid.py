"""A table for people to read, in a terminal or on a page."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Grid:
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    digits: str = ".4g"  # the format of a float
    prose: bool = False  # whether the cells are texts, and not figures

    @classmethod
    def of(cls, rows: Sequence[dict[str, Any]], prose: bool = True) -> "Grid":
        """Of cells by the names of their columns."""
        return cls(list(rows[0]), [list(row.values()) for row in rows], prose=prose)

    def text(self, cell: Any) -> str:
        if isinstance(cell, float):
            return f"{cell:,.0f}" if self.digits.endswith("g") and 1e3 <= abs(cell) < 1e9 else f"{cell:{self.digits}}"
        return "" if cell is None else f"{cell:,}" if type(cell) is int and self.digits.endswith("g") else str(cell)

    def __str__(self) -> str:
        """The first column to the left, and the others to the right. A Chinese character takes two places."""
        from rich.cells import cell_len

        texts = [list(map(self.text, row)) for row in (self.header, *self.rows) if row]
        widths, lines = [max(map(cell_len, column)) for column in zip(*texts, strict=True)], []
        for row in texts:
            first, *gaps = (" " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True))
            lines.append("  ".join([row[0] + first, *map(str.__add__, gaps, row[1:])]).rstrip())
        return "\n".join(lines)
