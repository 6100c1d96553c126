"""Parallel files, such as train.en and train.de.gz: line n of one is the source of line n of the other."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import zip_longest
from pathlib import Path

from lmlab.data.formats import BY_SUFFIX
from lmlab.data.fragments import one_record, whole_lines
from lmlab.data.reading import plain_name, plain_suffix, read_blocks, short_lines
from lmlab.data.sources import expand, matches
from lmlab.errors import LmlabError

Suffixes = tuple[str | None, str | None]  # of the source and of the target
Couple = tuple[Path, Path]


def find_files(pattern: str, key: str, suffixes: Suffixes) -> list[Path]:
    """The files of a place, with their partners. The place may also be the name that parallel files begin with."""
    stem = pattern.removesuffix(".")
    begun = [] if matches(pattern) else _begun(pattern)
    if not (near := sorted(path for path in map(Path, begun) if path.is_file())):
        paths = expand(pattern, key)
        return sorted({*paths, *(path for couple in couples(paths, suffixes)[0] for path in couple)})

    def named(path: Path, suffix: str | None) -> bool:  # train.en, and not train.tok.en
        name, ending = plain_name(path).lower(), re.escape((suffix or "").lower()) or "[^.]+"
        start = re.sub(rf"[._-]{ending}(\.txt)?$", "", name) if suffix else _parts(path)[0].lower()
        return start == (wanted := Path(stem).name.lower()) or fnmatchcase(start, wanted)

    own = [path for path in near if any(named(path, suffix) for suffix in _bare(suffixes))]
    if found := couples(own, suffixes)[0]:
        return [path for couple in found for path in couple]
    listed = ", ".join(path.name for path in near[:10]) + ", …" * (len(near) > 10)
    advice = next(filter(None, map(advise, near)), "Give one of them")
    raise LmlabError(f'{key}: "{pattern}" begins the names of {listed}. {advice}')


def couples(paths: Sequence[Path], suffixes: Suffixes) -> tuple[list[Couple], Suffixes]:
    """The source's and the target's file for each of `paths` that is either. One suffix is enough among two."""
    texts = [path for path in paths if plain_suffix(path) not in BY_SUFFIX]
    source, target = _bare(suffixes)
    if texts and (source is None) != (target is None):
        known = source or target
        fitting = next((_suffixes(path) for path in texts if known in _suffixes(path)), [])
        if len(fitting) == 2:
            other = fitting[fitting[0] == known]
            source, target = source or other, target or other
    if not (texts and source and target):
        return [], suffixes
    # A number is more likely a column's, unless it ends the name.
    rest = "" if source.isdecimal() else r"[._-].*"
    either = "|".join(map(re.escape, sorted((source, target), key=len, reverse=True)))
    shapes = [
        re.compile(rf"({before})({either})(|{after})", re.IGNORECASE)
        for before, after in ((r".*?\.", r"\.txt"), (r".*[._-]|", rest))  # train.zh-TW is not that of "TW"
    ]

    def place(path: Path) -> tuple[tuple[Path, str, str], bool] | None:
        """What the two files of a couple share, and whether this is the target's."""
        match = next(filter(None, (shape.fullmatch(plain_name(path)) for shape in shapes)), None)
        return match and ((path.parent, match[1], match[3]), match[2].lower() == target.lower())

    beside = [path for folder in {path.parent for path in texts} for path in folder.iterdir() if path.is_file()]
    files = {place(path): path for path in [*sorted(beside, reverse=True), *reversed(texts)]}  # plain before packed
    found = []
    for path in texts:
        if own := place(path):
            shared, is_target = own
            if (shared, not is_target) in files:
                found.append((files[shared, False], files[shared, True]))
            elif not shared[2]:
                missing = path.with_name(shared[1] + (source if is_target else target))
                way_out = advise(path) or "Put it there, or correct data.source= and data.target="
                raise LmlabError(f"{path} has no partner: {missing} does not exist. {way_out}")
    return list(dict.fromkeys(found)), (source, target)


def advise(path: Path) -> str | None:
    """How to name the suffixes, if a file has neighbours that differ from it in nothing else."""
    if len(found := _suffixes(path)) < 2:
        return None
    choice = "or the other way round" if len(found) == 2 else f"choosing among {', '.join(found)}"
    return f"Say which is translated into which: data.source={found[0]} data.target={found[1]}, {choice}"


def may_be_read(path: Path, place: Path) -> bool:
    """Whether a file is one that the place stands for, or a partner: whatever its name, as many lines beside one."""
    found = matches(str(place)) or _begun(str(place))
    own = [file for match in map(Path, found) for file in (match, *match.rglob("*")) if file.is_file()]
    if any(map(path.samefile, own)):
        return True
    texts = [file for file in own if file.parent.samefile(path.parent) and plain_suffix(file) not in BY_SUFFIX]
    return plain_suffix(path) not in BY_SUFFIX and any(_aligned((file, path)) for file in texts)


def _aligned(couple: Couple) -> bool:
    for encoding in (None, "latin-1"):  # The second takes the bytes of any old code page.
        with suppress(LmlabError):
            return sum(1 for _ in read_couple(couple, encoding)) > 0
    return False


def _begun(pattern: str) -> list[str]:
    stem = pattern.removesuffix(".")
    return matches(glob.escape(stem) + "[._-]*") or matches(stem + "[._-]*")


def read_couple(couple: Couple, encoding: str | None) -> Iterator[tuple[str, str]]:
    sides = (short_lines(read_blocks(path, encoding), str(path)) for path in couple)
    lines = zip_longest(*(whole_lines(one_record(blocks)) for blocks in sides))
    for count, (source, target) in enumerate(lines):
        if source is not None and target is not None:
            yield source, target
            continue
        surplus = [source or target, *(one or other for one, other in lines)]
        if any(line and line.strip() for line in surplus):  # An editor may leave empty lines at the end.
            first, second = (count + len(surplus) * (line is not None) for line in (source, target))
            raise LmlabError(
                f"{couple[0]} has {first:,} lines, but {couple[1]} has {second:,}. "
                "Give each source one line, and its target the same line of the other file"
            )


def _bare(suffixes: Suffixes) -> Suffixes:
    """en for .en and for en.gz."""
    source, target = (suffix and plain_name(Path(suffix.lstrip("."))) for suffix in suffixes)
    return source or None, target or None


def _parts(path: Path) -> tuple[str, str]:
    """train and en for train.en.txt.gz. A table, and train.txt, have no suffix of this kind."""
    stem, dot, suffix = plain_name(path).removesuffix(".txt").rpartition(".")
    return (stem, suffix) if dot and plain_suffix(path) not in BY_SUFFIX else ("", "")


def _suffixes(path: Path) -> list[str]:
    if not (stem := _parts(path)[0]):
        return []
    beside = (_parts(other) for other in path.parent.glob(glob.escape(stem) + ".*") if other.is_file())
    return sorted({suffix for start, suffix in beside if start == stem})
