"""Users' text as labels in a figure: in installed fonts that have its glyphs, and with nothing invisible."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from matplotlib import font_manager
from matplotlib.font_manager import FontEntry, FontProperties, fontManager
from matplotlib.ft2font import FT2Font

from lmlab.text.words import UNSPACED

log = logging.getLogger("lmlab")

_FIRST = "DejaVu Sans"  # comes with matplotlib
_SIGNS = {" ": "␣", "\n": "↵", "\t": "⇥"}
_LONGEST = 24  # characters


def legible(texts: Sequence[str]) -> tuple[list[str], list[str]]:
    """The labels, and the font families to set them in. What can't be drawn is spelt as its code point."""
    texts = ["".join(_SIGNS.get(character, character) for character in text) for text in texts]
    families, missing = _choose({character for text in texts for character in text if character.isprintable()})
    if missing:
        chinese = any(map(UNSPACED.match, missing))
        font = "Noto Sans CJK (Debian's fonts-noto-cjk)" if chinese else "a font with them that is not in colour"
        shown = " ".join(sorted(missing)[:5]) + " …" * (len(missing) > 5)
        log.warning(f"No installed font has {shown}, so the labels give their code points. Install {font}")
    labels = ("".join(c if c.isprintable() and c not in missing else f"‹{ord(c):04X}›" for c in text) for text in texts)
    return [label if len(label) <= _LONGEST else label[: _LONGEST - 1] + "…" for label in labels], families


def families_for(texts: Sequence[str]) -> list[str]:
    return _choose({character for text in texts for character in text if character.isprintable()})[0]


def _choose(characters: set[str]) -> tuple[list[str], set[str]]:
    """Few families that have the most of these between them, and the characters that none has."""
    families, first = [_FIRST], font_manager.get_font(fontManager.findfont(FontProperties(family=[_FIRST])))
    missing = characters - _covered(first, characters)
    fonts = {}
    # matplotlib's own list is cached, and so lacks a font that was installed on our advice.
    for path in sorted(font_manager.findSystemFonts()) if missing else ():
        with suppress(OSError, RuntimeError):  # Damaged fonts, and those of coloured bitmaps, can't be drawn.
            font = FT2Font(path)
            entry = font_manager.ttfFontProperty(font)
            if "lastresort" not in entry.name.replace(" ", "").lower():  # It has a box for everything.
                plain = (entry.style == "normal", entry.weight == 400, "Serif" not in entry.name)
                fonts[path] = _covered(font, missing), plain
    while useful := {path: (len(own & missing), plain) for path, (own, plain) in fonts.items() if own & missing}:
        path = max(useful, key=useful.__getitem__)
        missing -= fonts[path][0]
        families.append(path)
        if all(entry.name != path for entry in fontManager.ttflist):  # Named by its file, no other can stand in.
            fontManager.ttflist.append(FontEntry(fname=path, name=path, weight=400, size="scalable"))
    return families, missing


def _covered(font: FT2Font, characters: set[str]) -> set[str]:
    return {character for character in characters if font.get_char_index(ord(character))}
