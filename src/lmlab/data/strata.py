"""Choosing among labelled examples, for a limit or a held-out split, so that every class has its share.

Examples with the same text form a group, which is never divided. The groups of each class are lined up by a hash of
their content and spread evenly between 0 and 1, so every stretch of that line is a stratified sample, whatever the
order of the rows.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from lmlab.data.labels import count_labels, labels_of
from lmlab.data.records import Dialogue, Labelled, Pair, Preference, Question, Record, texts_of
from lmlab.data.spec import DataSpec
from lmlab.errors import LmlabError

Group = list[Record]

_ENOUGH = 1000  # examples to judge by. However long they are, data.holdout_bytes leaves so many.


def input_of(record: Record) -> str:
    if isinstance(record, Dialogue | Preference):  # Conversations that begin alike stay together.
        messages = record.messages if isinstance(record, Dialogue) else record.prompt
        return next(message.content for message in messages if message.role == "user")
    return record.source if isinstance(record, Pair) else "\0".join(texts_of(record))


def size_of(record: Record) -> int:
    return len("\0".join(texts_of(record)).encode())


def limit_records(records: Sequence[Record], data: DataSpec) -> list[Record]:
    """As many as `data.limit` allows, with every label among them if there is room."""
    if data.limit is None:
        return list(records)
    seen: set[str] = set()
    firsts: Group = []
    others: Group = []
    for group in _line_up(records, input_of, data.seed):
        for record in group:
            (others if seen.issuperset(labels_of(record)) else firsts).append(record)
            seen.update(labels_of(record))
    if isinstance(data.limit, int):
        return (firsts + others)[: data.limit]
    room, kept = data.byte_limit or 0, []
    for record in firsts + others:
        if room <= 0:
            break
        kept.append(record)
        room -= size_of(record)
    return kept


def cut_records(
    records: Sequence[Record], data: DataSpec, articles: Mapping[str, str], source: str
) -> dict[str, list[Record]]:
    """The training split and those of `data.to_cut`. `articles` has the title of each context that has one."""
    titles = {articles.get(r.context, r.context) for r in records if isinstance(r, Question)}
    enough = len(titles) * data.holdout >= 1  # Else one article is more than a split's share.

    def together(record: Record) -> str:
        if not isinstance(record, Question):
            return input_of(record)
        return articles.get(record.context, record.context) if enough else record.context

    groups = _line_up(records, together, data.seed)
    capped = max(_ENOUGH, len(records) * data.holdout_bytes / sum(map(size_of, records)))
    target = min(len(records) * data.holdout, capped)
    left = count_labels(records)
    free = dict(enumerate(groups))

    def can_go(group: Group) -> bool:
        return len(free) > 1 and all(left[label] > count for label, count in count_labels(group).items())

    def take(at: int) -> Group:
        left.subtract(count_labels(free[at]))
        return free.pop(at)

    splits = {}
    for name in data.to_cut:
        held: Group = []
        for at, group in list(free.items()):
            if len(held) + 0.5 > target:
                break
            if len(held) + len(group) / 2 <= target and can_go(group):
                held += take(at)
        if not held:
            if not (able := [at for at, group in free.items() if can_go(group)]):
                way_out = " ".join(f"data.{name}=none" for name in data.to_cut)
                raise LmlabError(
                    f"{source} has too few different examples ({len(groups):,}) to hold any out and still train on "
                    f"{'every label' if left else 'some'}. Give more, or {way_out}"
                )
            held = take(min(able, key=lambda at: len(free[at])))
        splits[name] = held
    return {"train": [record for group in free.values() for record in group], **splits}


def _line_up(records: Sequence[Record], key: Callable[[Record], str], seed: int) -> list[Group]:
    def digest(text: str) -> int:
        return int.from_bytes(hashlib.blake2b(f"{seed}:{text}".encode(), digest_size=8).digest())

    groups: dict[str, Group] = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    counts: Counter[str] = count_labels(record for record in records if isinstance(record, Labelled))
    rarity = {label: rank for rank, label in enumerate(sorted(counts, key=lambda label: (counts[label], label)))}
    strata: dict[int, list[tuple[int, Group]]] = defaultdict(list)
    for text, group in groups.items():
        if len(group) > 1:
            group.sort(key=repr)
        # A group with several labels goes with the rarest.
        ranks = [rarity[label] for record in group if isinstance(record, Labelled) for label in record.labels]
        strata[min(ranks, default=-1)].append((digest(text), group))
    line = []
    for members in strata.values():
        members.sort(key=lambda member: member[0])
        offset = members[0][0] % 2**32 / 2**32  # so that small classes don't all meet in the middle
        line += [((place + offset) / len(members), *member) for place, member in enumerate(members)]
    line.sort(key=lambda entry: entry[:2])
    return [group for _, _, group in line]
