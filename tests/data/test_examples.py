"""Labels, splits, tagged sentences and questions."""

import gzip
import json
import random
from collections import Counter

import numpy as np
import pandas
import pytest

from lmlab.data.corpus import learn_tokenizer
from lmlab.data.inputs import read_inputs
from lmlab.data.labelled import read_examples
from lmlab.data.records import Question, Span, Tagged
from lmlab.errors import LmlabError
from lmlab.specs import parse
from lmlab.text import TokenizerSpec

SORTED = [
    (f"{label} text {n}", label) for label, count in {"a": 600, "b": 300, "c": 99, "d": 1}.items() for n in range(count)
]
ALL_TRAIN = {"val": "none", "test": "none"}


def table(path, rows, columns=("text", "label")):
    frame = pandas.DataFrame(rows, columns=columns, dtype=object)
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)
    else:
        frame.to_json(path, orient="records", lines=True)
    return path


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
    kept = classes(examples(train=path, limit=50, **ALL_TRAIN).train)
    assert kept.total() == 50 and kept["d"] == 1 and 28 <= kept["a"] <= 31
    assert 1000 <= sum(len(record.text) for record in examples(train=path, limit="1KB", **ALL_TRAIN).train) < 1012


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
    made = examples(train=table(tmp_path / "a.csv", [(f"t{n}", label) for n, label in enumerate(labels)]), **ALL_TRAIN)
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
    made, expected = examples(train=path, **keys, **ALL_TRAIN), {"a": ("x", "y"), "b": ("y",), "c": ()}
    assert made.multiple and made.labels == ("x", "y") and {r.text: r.labels for r in made.train} == expected
    again = read_examples(path, "classify", known=made.labels, label_separator=keys.get("label_separator"))
    assert {record.text: record.labels for record in again} == expected


@pytest.mark.parametrize(("labels", "joined"), [(["x|y", "x", "y"], True), (["very good", "very bad", "good"], False)])
def test_joined_labels_are_pointed_out_and_not_divided(tmp_path, examples, caplog, labels, joined):
    made = examples(train=table(tmp_path / "a.csv", list(zip("abc", labels, strict=True))), **ALL_TRAIN)
    assert set(made.labels) == set(labels) and ("data.label_separator=" in caplog.text) == joined


SENTENCES = [Tagged(("#", "Ann", "Lee"), ("O", "B-PER", "I-PER")), Tagged(('"', "北京"), ("O", "B-LOC"))]


def conll(line, between="\n"):
    return between.join(
        "".join(
            line.format(n=n, word=word, tag=tag) + "\n"
            for n, (word, tag) in enumerate(zip(s.words, s.tags, strict=True), 1)
        )
        for s in SENTENCES
    )


TAGGED = {
    "tabs.conll": conll("{word}\t{tag}"),
    "test.annotated": conll("{word}\t{tag}", "\t\n"),
    "train.tsv": "word\ttag\n" + conll("{word}\t{tag}", "\n\n"),
    "eng.train": "-DOCSTART- -X- -X- O\n\n" + conll("{word} NN B-NP {tag}").replace("\n", "\r\n"),
    "numbered.txt": conll("{n}\t{word}\t{tag}", "\n# id = 2\n# a remark on it\n"),
    "universal": "# text = x\n"
    + conll("{n}\t{word}\t_\t{tag}\tX\t_\t0\t_\t_\t_", "3.1\tgone" + "\t_" * 8 + "\n\n1-2\tboth" + "\t_" * 8 + "\n"),
    "lists.jsonl": "".join(json.dumps({"id": 1, "tokens": s.words, "ner_tags": s.tags}) + "\n" for s in SENTENCES),
    "lists.csv": pandas.DataFrame(
        [(list(s.words), list(s.tags)) for s in SENTENCES], columns=["words", "tags"]
    ).to_csv(),
    "spaces.tsv": "text\tlabels\n" + "".join(f"{' '.join(s.words)}\t{' '.join(s.tags)}\n" for s in SENTENCES),
}


@pytest.mark.parametrize("name", TAGGED)
def test_tagged_sentences_read_alike_in_each_layout(tmp_path, name):
    path = tmp_path / f"{name}.gz"
    path.write_bytes(gzip.compress(TAGGED[name].encode()))
    assert read_examples(path, "tag") == SENTENCES
    words = [
        item.words if isinstance(item, Tagged) else tuple(item.split())
        for item in read_inputs(path, "tag", pair=False).items
    ]
    assert words == [sentence.words for sentence in SENTENCES]


@pytest.mark.parametrize(("name", "label", "tag"), [("eng.train", 1, "NN"), ("universal", "xpos", "X")])
def test_another_column_of_tags_can_be_chosen(tmp_path, name, label, tag):
    (tmp_path / name).write_bytes(TAGGED[name].encode())
    assert read_examples(tmp_path / name, "tag", label=label)[1] == Tagged(SENTENCES[1].words, (tag, tag))


def test_chinese_is_tagged_by_character_and_a_space_is_no_word(tmp_path, caplog):
    (tmp_path / "a.bio").write_bytes("在 O\n\u3000 O\n京 S-LOC\n".encode())
    table(tmp_path / "a.csv", [("在 京", "O O S-LOC")])
    for name in ("a.bio", "a.csv"):
        assert read_examples(tmp_path / name, "tag") == [Tagged(("在", "京"), ("O", "S-LOC"))]
    assert caplog.text.count("only a space skipped: 1") == 2


@pytest.mark.parametrize(
    ("rows", "message"),
    [([("ab cd e", "O O")], "line 2.*2 tags for 3 words"), ([("a", "O"), ("b", "X")], "one word in each")],
)
def test_tags_that_do_not_fit_their_words_are_refused(tmp_path, rows, message):
    with pytest.raises(LmlabError, match=message):
        read_examples(table(tmp_path / "a.csv", rows), "tag")


def test_raw_text_to_be_tagged_is_left_as_it_is(tmp_path):
    (tmp_path / "a.txt").write_text(" Ann lives here\n\nBob works there\n")
    assert read_inputs(tmp_path / "a.txt", "tag", pair=False).items == [" Ann lives here", "", "Bob works there"]


CONTEXT = " Bernd saw Bern, then Bern."


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
@pytest.mark.parametrize(
    ("answer", "start", "spans"),
    [
        ("Bern", None, [11]),
        ("bern", None, [11]),
        ("Bern", 22, [22]),
        ("Bern", 20, [22]),
        (" Bern", 21, [22]),
        (["Bern", "Bern", "Rome"], [22, 11, 0], [22, 11]),
        ({"text": ["Bern"], "answer_start": [22]}, None, [22]),
        ([{"text": "Bern", "answer_start": 22}], None, [22]),
        ("{'text': array(['Bern'], dtype=object), 'answer_start': array([22], dtype=int32)}", None, [22]),
        ({"text": [], "answer_start": []}, None, []),
    ],
)
def test_answers_are_found_in_their_context(tmp_path, caplog, name, answer, start, spans):
    rows = [("Where?", CONTEXT, answer, start), ("Who?", CONTEXT, "Ann", 1), ("Why?", CONTEXT, None, None)]
    path = table(tmp_path / name, rows, ["question", "context", "answer", "answer_start"])
    assert read_examples(path, "qa") == [Question("Where?", CONTEXT, tuple(Span("Bern", at) for at in spans))]
    assert "without a usable answer skipped: 2" in caplog.text and ("repaired: 1" in caplog.text) == (start == 20)


@pytest.mark.parametrize(("articles", "paragraphs"), [(20, 3), (2, 30)])
def test_squad_is_split_by_article_or_with_few_of_them_by_context(tmp_path, examples, articles, paragraphs):
    asked = [
        {"question": "Which?", "answers": [{"text": "part", "answer_start": 3}]},
        {"question": "Who?", "answers": [], "is_impossible": True, "plausible_answers": [{"text": "part"}]},
    ]
    data = [
        {"title": f"T{a}", "paragraphs": [{"context": f"{a:02} part {p}", "qas": asked} for p in range(paragraphs)]}
        for a in range(articles)
    ]
    (tmp_path / "dev").write_text(json.dumps({"version": "v2.0", "data": data}))
    made = examples("qa", train=tmp_path / "dev")
    splits = (made.train, made.val, made.test)
    assert list(map(len, splits)) == [96, 12, 12] and {r.answers for r in made.val} == {(Span("part", 3),), ()}
    kept_whole = [{record.context[: 2 if articles == 20 else None] for record in split} for split in splits]
    assert sum(map(len, kept_whole)) == len(set.union(*kept_whole))
    assert len(read_inputs(tmp_path / "dev", "qa", pair=True).items) == 120


@pytest.mark.parametrize("kind", ["bpe", "word", "char"])
def test_a_tokenizer_learned_from_texts_is_that_of_the_same_corpus(tmp_path, preset, corpus, kind):
    spec = parse(TokenizerSpec, preset("tokenizer", kind), "tokenizer")
    learned = learn_tokenizer(spec, (text for text, _ in SORTED), 0)
    assert (
        learned.files()
        == corpus(tokenizer=kind, train=table(tmp_path / "a.csv", SORTED), **ALL_TRAIN).tokenizer.files()
    )
