"""From settings to the splits of a task with targets, whatever its records are."""

import gc
import hashlib
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import msgspec

from lmlab.data.addition import PROBLEMS, sums
from lmlab.data.columns import Wanted
from lmlab.data.dialogues import gather_dialogues
from lmlab.data.formats import report_notes
from lmlab.data.labelled import gather_labelled
from lmlab.data.labels import choose_labels, count_labels, report_alike, respell
from lmlab.data.pairs import read_splits
from lmlab.data.records import (
    ON_DIALOGUES,
    Dialogue,
    Examples,
    Labelled,
    Record,
    Task,
)
from lmlab.data.rows import Notes
from lmlab.data.sources import find_sources
from lmlab.data.spec import DataSpec
from lmlab.data.strata import cut_records, input_of, limit_records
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
    return _prepare_labelled(spec, task)


def _prepare_labelled(spec: DataSpec, task: Task) -> Examples:
    spec.refuse_sides()
    sources = find_sources(spec)
    name = sources["train"].name
    separator = None if spec.label_separator is None else str(spec.label_separator)
    wanted = Wanted(spec.text, spec.text_pair, spec.label)
    read = gather_labelled(name, sources.pop("train").files(), spec.format, task, wanted, separator)
    everything = respell(read.records, choose_labels(read.records, read.declared), name)
    records = limit_records(everything, spec)
    labels = choose_labels(records, read.declared)
    _check_targets(records, labels, task, name)
    report_alike(labels if task == "classify" else (), name)
    splits = cut_records(records, spec, read.articles, name)
    wanted = replace(wanted, pair=read.pair, trained=read.columns)
    for split, source in sources.items():
        held = gather_labelled(source.name, source.files(), spec.format, task, wanted, separator)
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
    if task == "ppo" and spec.source is None:  # Its one column may go by either key.
        spec = msgspec.structs.replace(spec, source=spec.text, text=None)
    _refuse_labels(spec, task)
    if spec.kind == "addition" and task in ("sft", "ppo"):
        made = sums(
            spec.terms, spec.digits, spec.steps, spec.limit if isinstance(spec.limit, int) else PROBLEMS, spec.seed
        )
        records = [Dialogue(record.messages[:1]) for record in made] if task == "ppo" else made
        return _split({"train": f"sums of {spec.terms} numbers of {spec.digits} digits"}, {"train": records}, spec, {})
    sources = find_sources(spec)
    given = {
        split: gather_dialogues(source.name, source.files(), task, spec.source, spec.target)
        for split, source in sources.items()
    }
    return _split({split: source.name for split, source in sources.items()}, given, spec, {})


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
