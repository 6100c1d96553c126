"""Labelled data: for training, for evaluating a model on a file, and without targets for predicting."""

import gc
import hashlib
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from lmlab.data.addition import PROBLEMS, sums
from lmlab.data.binary_rows import read_parquet
from lmlab.data.columns import Roles, Wanted, choose_roles
from lmlab.data.conll import is_conll
from lmlab.data.delimited import has_header
from lmlab.data.dialogues import NAMES, DialogueReader
from lmlab.data.formats import Opened, open_file, report_notes
from lmlab.data.hub import HubSplit
from lmlab.data.labels import choose_labels, count_labels, report_alike, report_joined, respell
from lmlab.data.pairs import read_splits
from lmlab.data.records import (
    ON_DIALOGUES,
    Dialogue,
    Examples,
    Labelled,
    Question,
    Rated,
    Record,
    Tagged,
    Task,
    texts_of,
)
from lmlab.data.rows import Notes, Rows
from lmlab.data.sources import Files, Source, find_sources
from lmlab.data.spec import DataSpec, Name
from lmlab.data.strata import cut_records, input_of, limit_records
from lmlab.data.tables import Table
from lmlab.data.targets import Reader
from lmlab.errors import LmlabError

log = logging.getLogger("lmlab")

_NAMED_SETS = {
    "classify": "sst2",
    "similarity": "glue data.config=stsb",
    "tag": "conll2003",
    "qa": "squad",
    "translate": "multi30k",
    **dict.fromkeys(["sft", "ppo"], "dolly"),
    **dict.fromkeys(["reward", "dpo"], "ultrafeedback"),
}


@dataclass(frozen=True)
class Inputs:
    items: list[Record | str]  # one for each row, line, sentence or question; a text to be tagged is a str
    table: Table | None  # the file's own header and cells, if it is a table


@dataclass
class _Read:
    """What the tables of one split gave."""

    records: list[Record] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    declared: Sequence[str] = ()
    articles: dict[str, str] = field(default_factory=dict)
    pair: bool | None = None


def prepare_examples(spec: DataSpec, task: Task) -> Examples:
    if spec.kind == "wiki":
        raise LmlabError(
            f"task={task} learns from labelled examples, and data=wiki has none. "
            f"Give your own with data=files data.train=FILE, or choose data={_NAMED_SETS[task]}"
        )
    if task == "translate":
        return _prepare_pairs(spec)
    if task in ON_DIALOGUES:
        return _prepare_dialogues(spec, task)
    spec.refuse_sides()
    sources = find_sources(spec)
    name = sources["train"].name
    separator = None if spec.label_separator is None else str(spec.label_separator)
    wanted = Wanted(spec.text, spec.text_pair, spec.label)
    read = _read(name, _tables(sources.pop("train"), task), task, wanted, separator)
    everything = respell(read.records, choose_labels(read.records, read.declared), name)
    records = limit_records(everything, spec)
    labels = choose_labels(records, read.declared)
    _check_targets(records, labels, task, name)
    report_alike(labels if task == "classify" else (), name)
    splits = cut_records(records, spec, read.articles, name)
    wanted = replace(wanted, pair=read.pair, trained=read.columns)
    for split, source in sources.items():
        held = _read(source.name, _tables(source, task), task, wanted, separator)
        splits[split] = respell(held.records, labels, source.name, read.declared)
        _report_shared(source.name, held.records, splits["train"])
    return replace(
        _examples(name, spec, splits, read.columns, labels),
        multiple=any(len(r.labels) != 1 for own in (everything, *splits.values()) for r in own if type(r) is Labelled),
        separator=separator,
        numbered=bool(read.declared),
    )


@contextmanager
def _without_collector() -> Iterator[None]:
    """Records form no cycles, and searching millions of them for some takes longer than reading them."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@_without_collector()
def _prepare_pairs(spec: DataSpec) -> Examples:
    _refuse_labels(spec, "translate")
    sources, given, columns = read_splits(spec)
    return _split({split: source.name for split, source in sources.items()}, given, spec, columns)


@_without_collector()
def _prepare_dialogues(spec: DataSpec, task: Task) -> Examples:
    _refuse_labels(spec, task)
    if spec.kind == "addition" and task in ("sft", "ppo"):
        made = sums(
            spec.terms, spec.digits, spec.steps, spec.limit if isinstance(spec.limit, int) else PROBLEMS, spec.seed
        )
        records = [Dialogue(record.messages[:1]) for record in made] if task == "ppo" else made
        return _split({"train": f"sums of {spec.terms} numbers of {spec.digits} digits"}, {"train": records}, spec, {})
    sources = find_sources(spec)
    given = {
        split: _dialogues(source.name, _tables(source, task), task, spec.source, spec.target)
        for split, source in sources.items()
    }
    return _split({split: source.name for split, source in sources.items()}, given, spec, {})


def read_dialogues(
    path: Path,
    task: Task,
    source: Name | None = None,
    target: Name | None = None,
    encoding: str | None = None,
    format: str | None = None,
) -> list[Record]:
    return _dialogues(str(path), [partial(_file_rows, path, task, encoding, format)], task, source, target)


def _dialogues(name: str, tables: Sequence["_Opener"], task: Task, *sides: Name | None) -> list[Record]:
    source, target = (None if side is None else str(side) for side in sides)
    notes, wanted = Notes(), Wanted(source, target, None)
    records: list[Record] = []
    for rows in (table(wanted, notes) for table in tables):
        records += DialogueReader(rows, task, notes, source, target) if rows.sample else []
    report_notes(name, notes)
    if not records:
        raise LmlabError(
            f"{name} holds no example for task={task}. Check that it is the right place, with the right columns"
        )
    return records


def _refuse_labels(spec: DataSpec, task: Task) -> None:
    for key in ("text", "text_pair", "label", "label_separator"):
        if getattr(spec, key) is not None:
            raise LmlabError(f"task={task} does not read data.{key}. Name its columns with data.source= data.target=")


def _split(
    names: dict[str, str], given: Mapping[str, Sequence[Record]], spec: DataSpec, columns: dict[str, str]
) -> Examples:
    name = names.pop("train")
    records = limit_records(given["train"], spec)
    splits = cut_records(records, spec, {}, name) if spec.to_cut else {"train": records}  # WMT has millions.
    for split, source in names.items():
        splits[split] = list(given[split])
        _report_shared(source, given[split], splits["train"])
    return _examples(name, spec, splits, columns, ())


def _examples(
    name: str, spec: DataSpec, splits: dict[str, list[Record]], columns: dict[str, str], labels: tuple[str, ...]
) -> Examples:
    return Examples(
        name=name + ("" if spec.limit is None else f" (data.limit={spec.limit})"),
        fingerprint=hashlib.sha256(msgspec.json.encode([labels, sorted(splits.items())])).hexdigest()[:16],
        train=splits["train"],
        val=splits.get("val"),
        test=splits.get("test"),
        labels=labels,
        multiple=False,
        columns=columns,
    )


def _report_shared(name: str, held: Sequence[Record], train: Sequence[Record]) -> None:
    inputs = Counter(map(input_of, held))
    shared = sum(inputs[text] for text in inputs.keys() & map(input_of, train))
    report_notes(name, Notes({"examples also in the training data, which flatter the scores": shared}))


def read_examples(
    path: Path,
    task: Task,
    *,
    text: Name | None = None,
    text_pair: Name | None = None,
    label: Name | Sequence[Name] | None = None,
    label_separator: str | None = None,
    encoding: str | None = None,
    format: str | None = None,
    known: Sequence[str] = (),
    columns: Mapping[str, str] = {},
    pair: bool | None = None,
    numbered: bool = True,
) -> list[Record]:
    """`known` are the model's labels, `numbered` if numbers stand for them, and `pair` whether it reads two texts."""
    wanted = Wanted(text, text_pair, label, pair, columns, known)
    table = partial(_file_rows, Path(path), task, encoding, format)
    records = _read(str(path), [table], task, wanted, label_separator).records
    return respell(records, known, str(path), known if task == "classify" and numbered else ())


def read_inputs(
    path: Path,
    task: Task,
    *,
    pair: bool | None,
    text: Name | None = None,
    text_pair: Name | None = None,
    encoding: str | None = None,
    format: str | None = None,
    columns: Mapping[str, str] = {},
) -> Inputs:
    wanted, notes = Wanted(text, text_pair, None, pair, columns), Notes()
    file = _open(Path(path), task, encoding, format, labelled=False)
    chosen = text is not None or text_pair is not None
    if file.format == "text" and (format or not (chosen or has_header(file.head, wanted.names))):
        return Inputs(line_inputs(file.lines(), task, pair, str(path)), None)
    if file.format == "conll" and format is None:
        log.info(f"{path} is read as CoNLL, a word a line. If it is running text, give the format as text")
    rows = file.rows(wanted.names, notes)
    if not rows.sample:
        return Inputs([], Table(rows.header, []))
    reader = Reader(rows, choose_roles(rows, task, wanted, labelled=False), notes)
    every = list(rows.rows)
    items = [reader.unlabelled(task, row) for row in every]
    report_notes(str(path), notes)
    cells = [[*cells, *[None] * (len(rows.header) - len(cells))] for _, cells in every]
    return Inputs(items, None if file.format == "conll" else Table(rows.header, cells))


def line_inputs(lines: Iterable[str], task: Task, pair: bool | None, name: str) -> list[Record | str]:
    """An item a line, with a tab between the two texts of a pair, and between a question and its context."""
    if task == "tag":
        return list(lines)
    items: list[Any] = []
    for number, line in enumerate(lines, 1):
        first, tab, second = line.partition("\t")
        paired = task == "qa" or pair or (pair is None and bool(tab))
        if paired and line.strip() and line.count("\t") != 1:
            what = "a question and its context" if task == "qa" else "the two texts of a pair"
            raise LmlabError(
                f"{name}, line {number}: {line.count(chr(9))} tabs. Put one between {what}, "
                "or choose the columns of a table with data.text= and data.text_pair="
            )
        texts = (first.strip(), second.strip()) if paired else (line.strip(), None)
        items.append(Question(first.strip(), second) if task == "qa" else _TEXTS[task](*texts))
    if pair is None and task != "qa":
        pairs = sum(len(texts_of(item)) - 1 for item in items)
        report_notes(name, Notes({"lines with a tab, each read as a pair of texts": pairs}))
    return items


_TEXTS: dict[str, Callable[[str, str | None], Record]] = {"classify": Labelled, "similarity": Rated}
_Opener = Callable[[Wanted, Notes], Rows]


def _open(path: Path, task: Task, encoding: str | None, format: str | None, labelled: bool) -> Opened:
    file = open_file(path, encoding, format)
    if format is None and task == "tag" and file.format in ("text", "tsv") and is_conll(file.head, labelled):
        return replace(file, format="conll")
    if file.format == "conll" and task != "tag":
        raise LmlabError(f"{path} has a tag for each word, which task={task} does not read. Use task=tag, or a table")
    return file


def _file_rows(path: Path, task: Task, encoding: str | None, format: str | None, wanted: Wanted, notes: Notes) -> Rows:
    file = _open(path, task, encoding, format, labelled=True)
    if task == "tag" and file.format == "text" and "\t" not in file.head and not has_header(file.head, wanted.names):
        file = replace(file, format="conll")
    if task not in ON_DIALOGUES:
        return file.rows(wanted.names, notes)
    if task == "ppo" and file.format == "text" and not wanted.names:  # a prompt a line
        return Rows(str(path), [""], ((number, [line]) for number, line in enumerate(file.lines(), 1)), "line")
    return file.rows([*wanted.names, *(name for names in NAMES.values() for name in names)], notes)


def _tables(source: Source, task: Task) -> list[_Opener]:
    if isinstance(source, HubSplit):
        return [lambda wanted, notes: read_parquet(source.name, source.download())]
    assert isinstance(source, Files)
    return [partial(_file_rows, path, task, source.encoding, source.data.format) for path in source.paths]


def _read(name: str, tables: Sequence[_Opener], task: Task, wanted: Wanted, separator: str | None) -> _Read:
    if separator == "":
        raise LmlabError('data.label_separator= is empty. Give what stands between two labels, such as ";"')
    read, notes = _Read(), Notes()
    for table in tables:
        rows = table(wanted, notes)
        if not rows.sample:
            notes["files without rows skipped"] += 1
            continue
        roles = choose_roles(rows, task, wanted, labelled=True)
        reader = Reader(rows, roles, notes, separator, read.articles)
        if read.pair is None:  # The other files of a folder follow the first.
            chosen = _by_role(roles)
            named = {role: own for role, column in chosen.items() if (own := rows.header[column].strip())}
            read.columns = {role: str(at) for role, at in chosen.items() if getattr(wanted, role) is not None} | named
            read.declared, read.pair = reader.declared, roles.text_pair is not None
            wanted = replace(wanted, pair=read.pair, trained=read.columns)
            titles = (
                f'{role} from "{named[role]}"' if role in named else f"{role} from column {column}"
                for role, column in chosen.items()
            )
            log.info(f"{name}: {', '.join(titles)}")
        read.records += reader.records(task)
    report_notes(name, notes)
    hidden = task == "similarity" and all(type(r) is Rated and r.score == -1 for r in read.records)
    if not read.records or hidden:
        raise LmlabError(
            f"{name} holds no labelled examples. Check that it is the right place, with the right columns, "
            "and not a test set whose labels are hidden"
        )
    if task == "tag" and len(read.records) > 1 and all(type(r) is Tagged and len(r.words) == 1 for r in read.records):
        raise LmlabError(
            f"{name} has one word in each row. Give a sentence a row, or a CoNLL file: a word and its tag on each "
            "line, and an empty line after each sentence"
        )
    if separator is None:
        report_joined(read.records, name)
    return read


def _by_role(roles: Roles) -> dict[str, int]:
    label = roles.labels[0] if len(roles.labels) == 1 else None
    chosen = {"text": roles.text, "text_pair": roles.text_pair, "label": label}
    return {role: column for role, column in chosen.items() if column is not None}


def _check_targets(records: Sequence[Record], labels: Sequence[str], task: Task, name: str) -> None:
    if task == "classify" and len(labels) > max(20, len(records) / 2):
        log.info(
            f"{name}: {len(labels):,} classes for {len(records):,} examples. "
            "If these are scores, use task=similarity; if it is the wrong column, choose with data.label="
        )
    if task == "tag" and all(map(str.isdecimal, labels)):
        log.info(f"{name}: the tags are numbers, so each word is scored alone. For entities, give tags such as B-PER")
    everywhere = task == "tag" or sum(count_labels(records).values()) in (0, len(records))
    if task in ("classify", "tag") and len(labels) < 2 and everywhere:
        only = f'only the label "{labels[0]}"' if labels else "no labels"
        raise LmlabError(f"{name} has {only}, so there is nothing to learn. Give more, or choose with data.label=")
