"""The spelling and the order of labels. Those that differ only in case or spaces are one."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from lmlab.data.cells import fold
from lmlab.data.column_names import plain
from lmlab.data.records import Labelled, Record, Tagged

log = logging.getLogger("lmlab")

_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")
_SEPARATORS = ";|,，；、 "


def labels_of(record: Record) -> tuple[str, ...]:
    return record.labels if isinstance(record, Labelled) else record.tags if isinstance(record, Tagged) else ()


def count_labels(records: Iterable[Record]) -> Counter[str]:
    return Counter(label for record in records for label in labels_of(record))


def choose_labels(records: Sequence[Record], declared: Sequence[str]) -> tuple[str, ...]:
    """Each label in its most frequent spelling, in the order of `declared` and then with numbers by their value."""
    counts = count_labels(records)
    spellings = {fold(label): label for label in sorted(counts, key=lambda label: (counts[label], label))}
    places = {fold(label): place for place, label in enumerate(declared)}
    return tuple(spellings[key] for key in sorted(spellings, key=lambda k: (places.get(k, len(places)), _natural(k))))


def respell(records: Sequence[Record], known: Sequence[str], name: str, numbered: Sequence[str] = ()) -> list[Record]:
    """Spell labels as `known` does, and report the others. A file of only numbers means those of `numbered`."""
    counts = count_labels(records)
    spellings = {fold(label): label for label in (*choose_labels(records, ()), *known)}
    # A column of numbers with an empty cell comes out of pandas as 1.0, 2.0.
    by_value = {fold(label).removesuffix(".0"): label for label in known if re.fullmatch(r"-?\d+(\.0)?", label)}
    folded = set(map(fold, known))
    new = {label: spellings[fold(label)] for label in counts}
    new |= {
        label: by_value.get(label.removesuffix(".0"), new[label]) for label in counts if fold(label) not in folded
    } | {label: label for label in known}
    numbers = {str(number): label for number, label in enumerate(numbered)}
    if counts and not by_value and counts.keys() <= numbers.keys():
        new = numbers
        meaning = ", ".join(f"{number} as {label}" for number, label in list(numbers.items())[:10])
        log.info(f"{name}: the labels are numbers, read in the order of the classes: {meaning}")
    unseen: Counter[str] = Counter()
    for label, count in counts.items():
        if known and new[label] not in known:
            unseen[new[label]] += count
    if unseen:
        listed = ", ".join(f'"{label}" ({count:,})' for label, count in unseen.most_common(10))
        log.info(f"{name}: labels that training never saw, which count as errors: {listed}{', …' * (len(unseen) > 10)}")
    if all(new[label] == label for label in counts):
        return list(records)
    return [_relabel(record, tuple(new[label] for label in labels_of(record))) for record in records]


def report_joined(records: Sequence[Record], name: str) -> None:
    """Say so if labels such as "a;b" stand beside labels that share their parts."""
    labels = count_labels(record for record in records if isinstance(record, Labelled))
    for separator in _SEPARATORS:
        parts = {label: [part.strip() for part in label.split(separator)] for label in labels}
        uses = Counter(part for own in parts.values() for part in set(own))
        # Spaces also stand in "very good", beside "very bad" and "good".
        reused = labels.__contains__ if separator == " " else lambda part, uses=uses: uses[part] > 1
        if joined := [label for label, own in parts.items() if len(own) > 1 and all(map(reused, own))]:
            log.info(
                f'{name}: labels such as "{min(joined)}" look like lists, but each is read as one class. '
                f'If a text can have several, set data.label_separator="{separator}"'
            )
            return


def report_alike(labels: Sequence[str], name: str) -> None:
    """Say so if two classes differ only in punctuation, or in how a number is written."""
    seen: dict[float | str, str] = {}
    for label in labels:
        key = float(label) if _NUMBER.fullmatch(label) else plain(label) or label
        if seen.setdefault(key, label) != label:
            log.info(f'{name}: "{seen[key]}" and "{label}" are read as two classes. If they are one, spell them alike')
            return


def _relabel(record: Record, labels: tuple[str, ...]) -> Record:
    if isinstance(record, Labelled):
        return Labelled(record.text, record.pair, tuple(dict.fromkeys(labels)))
    return Tagged(record.words, labels) if isinstance(record, Tagged) else record


def _natural(label: str) -> tuple[float, list[tuple[int, str]], str]:
    """-1 before 2 before 10, and class2 before class10."""
    value = float(label) if _NUMBER.fullmatch(label) else float("inf")
    parts = re.split(r"(\d+)", label)
    return value, [(len(p.lstrip("0")), p.lstrip("0")) if n % 2 else (0, p) for n, p in enumerate(parts)], label
