"""What a comparison and a scaling law share: a table, a picture and a page, and the files that these go into."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from lmlab.api.attention import PICTURES
from lmlab.data.tables import FORMATS, Table, table_format, write_table
from lmlab.errors import LmlabError
from lmlab.files import RUN_REPORT, is_run, replace_file
from lmlab.report.charts import Chart, draw
from lmlab.report.page import Block, write_page

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Study(ABC):
    name: ClassVar[str]

    @property
    @abstractmethod
    def rows(self) -> list[dict[str, Any]]: ...

    @abstractmethod
    def _charts(self) -> list[Chart]: ...

    @abstractmethod
    def _page(self) -> tuple[str, dict[str, list[Block]]]:
        """Its first line, and its sections."""

    def figure(self) -> Figure:
        return draw(self._charts())

    def save(self, path: str | Path) -> Path:
        """The page, the table or the picture, by the name's ending; into a folder, the page and a CSV file."""
        path = Path(path).expanduser()
        if whole := path.is_dir() or not path.suffix:
            path /= RUN_REPORT
        if path.exists() and any(map(is_run, path.resolve().parents[:3])):
            raise LmlabError(f"Writing {path} would overwrite a file of a run. Choose another place")
        suffix = path.suffix.lower()
        if suffix not in (".html", *PICTURES) and not table_format(path):
            raise LmlabError(f"{path} names no format. End it in .html, {', '.join(PICTURES)}, .{', .'.join(FORMATS)}")
        path.parent.mkdir(parents=True, exist_ok=True)
        if suffix == ".html":
            write_page(path, self.name.capitalize(), *self._page())
        elif suffix in PICTURES:
            with replace_file(path) as draft:
                self.figure().savefig(draft, format=suffix[1:])
        else:
            write_table(Table(list(self.rows[0]), [list(row.values()) for row in self.rows]), path)
        if whole:
            self.save(path.with_name(f"{self.name}.csv"))
        return path
