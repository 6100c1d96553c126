"""Labels in a picture of attention."""

import io
import shutil
import warnings
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib import font_manager

from lmlab.api.attention import Attention


def drawn(tokens, layers=1):
    """The figure and its labels. Drawing it raises whatever matplotlib would warn of."""
    weights = np.full((layers, 1, len(tokens), len(tokens)), 1 / len(tokens), np.float32)
    with warnings.catch_warnings(action="error"):
        figure = Attention("self", tokens, tokens, list(range(1, layers + 1)), [1], weights).figure()
        figure.savefig(io.BytesIO(), format="svg")
    return figure, [label.get_text() for label in figure.axes[0].get_yticklabels()]


def test_labels_stay_text_and_show_what_is_invisible():
    with matplotlib.rc_context({"text.parse_math": True}):
        _, labels = drawn([r"$\oops{$", " a", "\n\t", "\0\u200b", "x" * 500, ""])
    assert labels == [r"$\oops{$", "␣a", "↵⇥", "‹0000›‹200B›", "x" * 23 + "…", ""]


def test_a_font_is_chosen_by_its_glyphs_even_if_it_was_just_installed(tmp_path, monkeypatch, caplog):
    """STIX, which comes with matplotlib, has a hiragana that the default font lacks."""
    fonts = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
    new = [shutil.copy(fonts / name, tmp_path) for name in ("DejaVuSerif.ttf", "STIXGeneral.ttf")]
    (tmp_path / "damaged.ttf").write_text("no font")
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [*new, str(tmp_path / "damaged.ttf")])
    monkeypatch.setattr(font_manager.fontManager, "ttflist", list(font_manager.fontManager.ttflist))
    assert drawn(["a", "の"])[1] == ["a", "の"] and not caplog.records


def test_without_a_font_one_message_says_what_to_install(monkeypatch, caplog):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    assert drawn(["猫", "坐在"], layers=3)[1] == ["‹732B›", "‹5750›‹5728›"]
    assert len(caplog.records) == 1 and "fonts-noto-cjk" in caplog.text


def test_a_crowded_picture_stays_bounded_and_says_that_labels_are_missing(caplog):
    figure, labels = drawn([str(number) for number in range(400)])
    assert max(figure.get_size_inches()) < 40 and labels[:2] == ["0", "2"] and "one token in 2" in caplog.text
