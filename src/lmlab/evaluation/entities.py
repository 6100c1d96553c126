"""Entities from the tags of words, as the CoNLL shared tasks' conlleval reads them (Tjong Kim Sang and Buchholz, 2000).

One reading serves BIO, IOB1, BIOES, BILOU and BMES: an entity goes on for as long as no tag says that it ends or that
another begins. So an I-PER after an O opens one.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

OUTSIDE = "O"

_TAG = re.compile(r"([BIMELSU])(?:[-_](.+))?", re.IGNORECASE)
_UNTYPED = "span"  # the type where tags are bare letters, as in word segmentation


class Chunk(NamedTuple):
    label: str
    start: int  # in words
    end: int


def marks_entities(tags: Iterable[str]) -> bool:
    """Whether a set of tags is such a scheme, and not plain tags such as parts of speech."""
    upper = {tag.upper() for tag in tags}
    bare = bool(upper & set("BI")) and upper <= set("BIMELSUO")
    return bare or any(re.match(r"[BI][-_].|[SU]-.", tag) for tag in upper)


def chunks(tags: Sequence[str]) -> list[Chunk]:
    found: list[Chunk] = []
    unfinished = None
    for index, (place, label) in enumerate(map(parts, tags)):
        if label == unfinished and place in "IMEL":
            found[-1] = found[-1]._replace(end=index + 1)
        elif place != OUTSIDE:
            found.append(Chunk(label, index, index + 1))
        unfinished = label if place in "BIM" else None
    return found


@cache
def parts(tag: str) -> tuple[str, str]:
    """A tag's place in its entity, and the entity's type. A type without a place is inside."""
    if tag.upper() == OUTSIDE:
        return OUTSIDE, OUTSIDE
    return (match[1].upper(), match[2] or _UNTYPED) if (match := _TAG.fullmatch(tag)) else ("I", tag)
