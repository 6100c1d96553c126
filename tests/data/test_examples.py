"""Labelled texts: their classes and their splits."""

import random
from collections import Counter

import numpy as np
import pytest
from tests.data.corpora import WHOLE, table

from lmlab.data.corpus import learn_tokenizer
from lmlab.data.labelled import read_examples
from lmlab.errors import LmlabError
from lmlab.specs import parse
from lmlab.text import TokenizerSpec

SORTED = [
    (f"{label} text {n}", label) for label, count in {"a": 600, "b": 300, "c": 99, "d": 1}.items() for n in range(count)
]


def classes(records):
    return Counter(label for record in records for label in record.labels)


def test_splits_are_stratified_and_lose_nothing(tmp_path, examples):
    made = examples(train=table(tmp_path / "a.csv", SORTED))
    assert sorted((r.text, *r.labels) for r in [*made.train, *made.val, *made.test]) == sorted(SORTED)
    for split in (made.val, made.test):
        assert len(split) == 100 and all(
            abs(classes(split)[c] - n) <= 1 for c, n in {"a": 60, "b": 30, "c": 10}.items()
        )
    assert made.labels == tuple(sorted(classes(made.train))) == ("a", "b", "c", "d")
    assert made.columns == {"text": "text", "label": "label"} and not made.multiple


def test_splits_follow_the_seed_and_not_the_order_or_format_and_keep_duplicates_together(tmp_path, examples):
    rows = SORTED + [(text, "b") for text, _ in SORTED[:300]]
    made = examples(train=table(tmp_path / "a.csv", rows))
    random.Random(0).shuffle(rows)
    (tmp_path / "parts").mkdir()
    table(tmp_path / "parts/1.csv", rows[:500])
    table(tmp_path / "parts/2.jsonl", rows[500:])
    again = examples(train=tmp_path / "parts")
    assert (again.train, again.val, again.test, again.fingerprint) == (
        made.train,
        made.val,
        made.test,
        made.fingerprint,
    )
    assert examples(train=tmp_path / "a.csv", seed=1).fingerprint != made.fingerprint
    texts = [{record.text for record in split} for split in (made.train, made.val, made.test)]
    assert sum(map(len, texts)) == len(set.union(*texts))


def test_held_out_splits_are_capped_or_left_out(tmp_path, examples):
    path = table(tmp_path / "a.csv", [(f"text {number:05}", "ab"[number % 2]) for number in range(15_000)])
    for most, expected in [(10**6, 1500), (12_000, 1200), (200, 1000)]:
        made = examples(train=path, holdout=0.1, holdout_bytes=most, test="none")
        assert made.test is None and len(made.val) == expected


def test_a_limit_on_a_sorted_file_keeps_every_class(tmp_path, examples):
    path = table(tmp_path / "a.csv", SORTED)
    kept = classes(examples(train=path, limit=50, **WHOLE).train)
    assert kept.total() == 50 and kept["d"] == 1 and 28 <= kept["a"] <= 31
    assert 1000 <= sum(len(record.text) for record in examples(train=path, limit="1KB", **WHOLE).train) < 1012


@pytest.mark.parametrize(
    ("rows", "message"),
    [([("a", "x"), ("b", "y")], "data.val=none data.test=none"), (SORTED[:9], 'only the label "a"')],
)
def test_data_that_cannot_be_learned_from_is_refused(tmp_path, examples, rows, message):
    with pytest.raises(LmlabError, match=message):
        examples(train=table(tmp_path / "a.csv", rows))


def test_the_default_corpus_says_what_to_choose(examples):
    with pytest.raises(LmlabError, match=r"data=files data\.train=FILE.*data=conll2003"):
        examples("tag", "wiki")


def test_labels_stay_as_written_in_natural_order(tmp_path, examples, caplog):
    labels = ["NA", "10", "01", "2", "-1", "c10", "c9", "None", " very  good", "Very Good", "very good", "1.10", "1.1"]
    made = examples(train=table(tmp_path / "a.csv", [(f"t{n}", label) for n, label in enumerate(labels)]), **WHOLE)
    assert made.labels == ("-1", "01", "1.1", "1.10", "2", "10", "c9", "c10", "NA", "None", "very good")
    assert classes(made.train)["very good"] == 3 and '"1.1" and "1.10" are read as two classes' in caplog.text


def test_a_given_split_is_respelled_and_its_faults_are_reported(tmp_path, examples, caplog):
    train = table(tmp_path / "a.csv", [("a", "1"), ("b", "Yes"), ("", "1"), ("c", ""), ("d", None)])
    val = table(tmp_path / "b.jsonl", [("a", 1), ("e", 1.0), ("f", "1.0"), ("g", "YES "), ("h", "new")])
    made = examples(train=train, val=val, test="none")
    assert [record.labels[0] for record in made.val] == ["1", "1", "1", "Yes", "new"] and made.labels == ("1", "Yes")
    for note in ["without text skipped: 1", "without a label skipped: 2", '"new" (1)', "flatter the scores: 1"]:
        assert note in caplog.text


def test_numbers_stand_for_a_models_named_classes(tmp_path, caplog):
    path = table(tmp_path / "a.csv", [("a", 1), ("b", 0)])
    assert [r.labels for r in read_examples(path, "classify", known=["NO", "YES"])] == [("YES",), ("NO",)]
    assert "0 as NO, 1 as YES" in caplog.text
    assert [r.labels for r in read_examples(path, "classify", known=["1", "0"])] == [("1",), ("0",)]


@pytest.mark.parametrize(
    ("name", "cells", "keys"),
    [
        ("a.jsonl", [[["x", "y"]], [["y"]], [[]]], {}),
        ("a.csv", [[["x", "y"]], [["y"]], [[]]], {}),
        ("a.csv", [[np.array(["x", "y"])], [np.array(["y"])], ["[]"]], {}),
        ("a.csv", [["x; y"], ["y;Y"], [""]], {"label_separator": ";"}),
        ("a.csv", [[1, 1], [0, 1], [0, 0]], {"label": ["x", "y"]}),
        ("a.jsonl", [[True, 1.0], [None, True], [False, 0]], {"label": ["x", "y"]}),
    ],
)
def test_several_labels_are_read_in_each_layout(tmp_path, examples, name, cells, keys):
    rows = [(text, *own) for text, own in zip("abc", cells, strict=True)]
    path = table(tmp_path / name, rows, ["text", *keys.get("label", ["labels"])])
    made, expected = examples(train=path, **keys, **WHOLE), {"a": ("x", "y"), "b": ("y",), "c": ()}
    assert made.multiple and made.labels == ("x", "y") and {r.text: r.labels for r in made.train} == expected
    again = read_examples(path, "classify", known=made.labels, label_separator=keys.get("label_separator"))
    assert {record.text: record.labels for record in again} == expected


@pytest.mark.parametrize(("labels", "joined"), [(["x|y", "x", "y"], True), (["very good", "very bad", "good"], False)])
def test_joined_labels_are_pointed_out_and_not_divided(tmp_path, examples, caplog, labels, joined):
    made = examples(train=table(tmp_path / "a.csv", list(zip("abc", labels, strict=True))), **WHOLE)
    assert set(made.labels) == set(labels) and ("data.label_separator=" in caplog.text) == joined


@pytest.mark.parametrize("kind", ["bpe", "word", "char"])
def test_a_tokenizer_learned_from_texts_is_that_of_the_same_corpus(tmp_path, preset, corpus, kind):
    spec = parse(TokenizerSpec, preset("tokenizer", kind), "tokenizer")
    learned = learn_tokenizer(spec, (text for text, _ in SORTED), 0)
    assert learned.files() == corpus(tokenizer=kind, train=table(tmp_path / "a.csv", SORTED), **WHOLE).tokenizer.files()
