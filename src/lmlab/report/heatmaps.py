"""A grid of attention maps that share their tokens and their scale. Lengths are in inches."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from numpy.typing import NDArray

from lmlab.report.fonts import legible

log = logging.getLogger("lmlab")

_CELL = 0.22
_LINE = 0.13  # the least that a label needs
_SIDE = 34  # that the maps may take together, across or down
_MOST_LABELS = 2000  # Each takes milliseconds.
_POINTS = 8  # of a label
_GAP, _TITLE, _BAR = 0.3, 0.35, 1.0


def draw(maps: Mapping[str, NDArray[np.float32]], rows: Sequence[str], columns: Sequence[str], title: str) -> Figure:
    """A panel for each of `maps`, under its name."""
    across = min(len(maps), max(4, math.ceil(len(maps) ** 0.5)))
    down = math.ceil(len(maps) / across)
    cell = min(_CELL, _SIDE / (across * len(columns)), _SIDE / (down * len(rows)))
    step = math.ceil(max(_LINE / cell, len(maps) * (len(rows) + len(columns)) / _MOST_LABELS))
    if step > 1:
        way_out = "Shorten the text" + ", or choose one layer and one head" * (len(maps) > 1)
        log.warning(f"There is room to label only one token in {step}. {way_out}")
    labels, families = legible([*rows[::step], *columns[::step]])
    left, below = labels[: len(rows[::step])], labels[len(rows[::step]) :]
    font = FontProperties(family=families, size=_POINTS)
    text: dict[str, Any] = {"fontproperties": font, "parse_math": False, "usetex": False}

    def room(labels: list[str]) -> float:
        return _GAP + max(text_to_path.get_text_width_height_descent(label, font, False)[0] for label in labels) / 72

    # Laid out by hand: matplotlib's engines would measure every label of every panel several times.
    x, y, width, height = room(left), room(below), cell * len(columns), cell * len(rows)
    pitch = (x + max(width, 1.4), y + height + _TITLE)
    size = (max(across * pitch[0] + _BAR, 6.5), down * pitch[1] + _TITLE)
    figure = Figure(size, dpi=120)

    def axes(x: float, y: float, width: float, height: float) -> Any:
        return figure.add_axes((x / size[0], y / size[1], width / size[0], height / size[1]))

    # By the root, since one token often takes most of the weight and would leave the rest blank.
    norm = PowerNorm(0.5, 0, max(weights.max() for weights in maps.values()))
    for index, (name, weights) in enumerate(maps.items()):
        panel = axes(index % across * pitch[0] + x, (down - 1 - index // across) * pitch[1] + y, width, height)
        image = panel.imshow(weights, cmap="Blues", norm=norm, interpolation="nearest", aspect="auto")
        panel.set_title(name, fontsize=10, y=1)
        panel.set_xticks(range(0, len(columns), step), below, rotation=90, **text)
        for label in panel.get_xticklabels():
            if len(label.get_text()) == 1:  # Chinese is hard to read on its side.
                label.set_rotation(0)
        panel.set_yticks(range(0, len(rows), step), left, **text)
        panel.tick_params(length=2 * (step > 1))
    tall = min(max(height, 0.6), 3)
    bar = figure.colorbar(image, axes(across * pitch[0] + _GAP, size[1] - 2 * _TITLE - tall, 0.12, tall))
    bar.ax.tick_params(labelsize=_POINTS)
    figure.suptitle(title, x=0.15 / size[0], y=1 - 0.1 / size[1], ha="left", fontsize=11)
    return figure
