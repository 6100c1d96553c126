"""One self-contained page. Whatever it is given is shown as text, and it may neither run nor fetch anything."""

import base64
import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lmlab.files import replace_file
from lmlab.report.charts import Chart, draw
from lmlab.report.grid import Grid

if TYPE_CHECKING:
    from jinja2 import Template


@dataclass(frozen=True)
class Picture:
    charts: Sequence[Chart]

    def address(self) -> str:
        """Its labels are set by the browser, which has fonts for them where matplotlib may not."""
        from matplotlib import rc_context

        with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            draw(self.charts).savefig(file := io.BytesIO(), format="svg", metadata={"Date": None})
        return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"


@dataclass(frozen=True)
class Heat:
    """A table whose cells are shaded by their share of the row. Counts are written in them."""

    corner: str
    rows: Sequence[str]
    columns: Sequence[str]
    values: Sequence[Sequence[float]]


@dataclass(frozen=True)
class WordMap:
    places: dict[str, tuple[float, float]]  # from 0 to 1


@dataclass(frozen=True)
class Folded:
    title: str
    text: str


Block = str | Grid | Picture | Heat | WordMap | Folded


def write_page(path: Path, title: str, lead: str, sections: dict[str, list[Block]]) -> None:
    """A section without blocks is left out."""
    page = _template().render(title=title, lead=lead, sections=sections)
    with replace_file(path) as draft:
        draft.write_bytes(page.encode(errors="replace"))


@cache
def _template() -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    options: dict[str, Any] = {"autoescape": True, "trim_blocks": True, "undefined": StrictUndefined}
    environment = Environment(loader=PackageLoader("lmlab.report", "."), **options)
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.get_template("page.html")
