"""Charts of points and lines, side by side. A name has one colour in all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#8c564b", "#7a52cc")
_MARKERS = "osD^v"
_STYLES: dict[str, dict[str, Any]] = {
    "points": {"linestyle": "none", "markersize": 7},
    "joined": {"markersize": 4, "linewidth": 1.5},
    "line": {"marker": "none", "linewidth": 1.2},
    "best": {"linestyle": "none", "marker": "*", "markersize": 12, "markerfacecolor": "none"},
}
_PANEL = (4.2, 3.5)  # inches
_LEGEND_ROW = 90  # characters


@dataclass(frozen=True)
class Series:
    name: str
    x: Sequence[float]
    y: Sequence[float]
    style: Literal["points", "joined", "line", "best"] = "joined"
    spread: Sequence[float] | None = None  # of each y


@dataclass(frozen=True)
class Chart:
    x: str
    y: str
    series: Sequence[Series]
    log_x: bool = False


def draw(charts: Sequence[Chart]) -> "Figure":
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

    from lmlab.report.fonts import families_for

    names = list(dict.fromkeys(series.name for chart in charts for series in chart.series))
    across = max(1, min(len(names), _LEGEND_ROW * max(2, len(charts)) // 2 // (8 + max(map(len, names), default=0))))
    size = (_PANEL[0] * max(1.7, len(charts)), _PANEL[1] + 0.22 * -(-len(names) // across))
    figure = Figure(size, dpi=110, layout="constrained")
    handles: dict[str, Any] = {}
    shared = len({chart.y for chart in charts}) == 1
    panels = figure.subplots(1, len(charts), squeeze=False, sharey=shared)[0]
    for chart, axes in zip(charts, panels, strict=True):
        for series in chart.series:
            turn, place = divmod(names.index(series.name), len(_COLOURS))
            look = {"color": _COLOURS[place], "marker": _MARKERS[(place + turn) % len(_MARKERS)]}
            drawn = axes.errorbar(series.x, series.y, series.spread, **look | _STYLES[series.style])
            handles.setdefault(series.name, drawn[0])
        if chart.log_x:
            axes.set_xscale("log")
            low, high = axes.get_xlim()
            if high < 100 * low:
                axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)) if high > 6 * low else MaxNLocator(5))
            axes.xaxis.set_minor_formatter(NullFormatter())
        if axes.get_xlim()[1] > 1e4:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        else:
            axes.xaxis.set_major_formatter("{x:g}")
        axes.set(xlabel=chart.x, ylabel=chart.y)
        if shared:
            axes.label_outer()
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    font = {"family": families_for(names), "size": 10}
    legend = figure.legend(
        handles.values(), handles, loc="outside upper center", ncols=across, frameon=False, prop=font
    )
    for text in legend.get_texts():
        text.set(parse_math=False, usetex=False)
    return figure
