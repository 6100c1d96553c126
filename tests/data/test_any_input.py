"""No content gives a traceback, or takes time or memory without end."""

import json
import tracemalloc
from functools import partial
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmlab.data import read_texts, reading, wiki
from lmlab.data.dialogues import read_dialogues
from lmlab.data.exams import read_exam
from lmlab.data.labelled import read_examples
from lmlab.data.pairs import read_pairs
from lmlab.data.records import Tagged
from lmlab.errors import LmlabError


def documents(path):
    return list(read_texts(path, unit="document"))


def dump(*articles):
    pages = (f"<page><title>A</title><revision><text>{escape(text)}</text></revision></page>" for text in articles)
    return f"<mediawiki>{''.join(pages)}</mediawiki>"


READERS = [documents, read_pairs, read_exam]
READERS += [partial(read_examples, task=task) for task in ("classify", "similarity", "tag", "qa")]
READERS += [partial(read_dialogues, task=task) for task in ("sft", "dpo", "ppo")]


KEYS = st.sampled_from(
    [
        "text",
        "label",
        "question",
        "context",
        "answers",
        "choices",
        "answer",
        "A",
        "B",
        "messages",
        "role",
        "content",
        "history",
        "prompt",
        "chosen",
        "rejected",
        "tokens",
        "tags",
        "paragraphs",
        "qas",
        "data",
        "columns",
    ]
)
VALUES = st.recursive(
    st.sampled_from(
        [None, True, 0, 1.5, float("nan"), "", "a b", "A", "user", "assistant", "[1]", "{'text': 1}", "\ud800"]
    ),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)
LAYOUTS = ["text label", "question context answers", "question choices answer", "messages", "tokens tags"]
LAYOUTS += ["history prompt answer chosen rejected", "columns data", "paragraphs"]
ROWS = st.sampled_from(LAYOUTS).flatmap(
    lambda keys: st.lists(st.fixed_dictionaries(dict.fromkeys(keys.split(), VALUES)), min_size=1, max_size=2)
)


@given(ROWS, st.booleans())
def test_any_json_gives_records_or_a_message(tmp_path_factory, rows, lines):
    path = tmp_path_factory.getbasetemp() / "any.json"
    path.write_text("\n".join(map(json.dumps, rows)) if lines else json.dumps(rows))
    for reader in READERS:
        try:
            reader(path)
        except LmlabError as error:
            assert str(path) in str(error)


WORDS = st.tuples(st.text("ab#-,\"'好1", min_size=1, max_size=4), st.sampled_from(["O", "B-X", "I-X"]))


@given(
    st.lists(st.lists(WORDS, max_size=3), min_size=1, max_size=4), st.sampled_from(" \t"), st.sampled_from(["", "\t"])
)
def test_any_words_are_read_back_from_conll(tmp_path_factory, sentences, gap, blank):
    sentences = [[*sentence, ("so", "O"), (".", "O")] for sentence in sentences]
    path = tmp_path_factory.getbasetemp() / "any.conll"
    path.write_bytes(f"\n{blank}\n".join("\n".join(map(gap.join, own)) for own in sentences).encode())
    assert read_examples(path, "tag") == [Tagged(*zip(*sentence, strict=True)) for sentence in sentences]


MARKUP = (
    "{{ }} [[ ]] [ ] {| |} | : <ref> </ref> <b> </b> <!-- --> == ''' &amp; &#0; &#xD800; &#x110000; File: http://a a"
)


@given(st.lists(st.sampled_from([*MARKUP.split(), " ", "\n"]), max_size=25))
def test_any_markup_gives_text_that_keeps_the_prose_before_it(tmp_path_factory, parts):
    (path := tmp_path_factory.getbasetemp() / "any.xml").write_text(dump("Prose.\n\n" + "".join(parts)))
    [article] = documents(path)
    assert article.encode().startswith(b"A\n\nProse.")


@pytest.mark.parametrize("opening", ["<!--", "<ref>", "[[a|", "<b>"])
def test_an_article_that_would_take_hours_is_skipped_and_counted(tmp_path, caplog, opening):
    (path := tmp_path / "a.xml").write_text(dump(opening * 2000, "<b>[[a]]</b><ref>b</ref>" * 1200))
    assert documents(path) == ["A\n\n" + "a" * 1200] and "tangled markup skipped: 1" in caplog.text


@pytest.mark.parametrize(
    ("name", "start", "filling", "message"),
    [
        ("a.jsonl", '{"text": "a"}\n{"text": "', "a", "line 2: more than"),
        ("a.tsv", "text\n", "a", "line 2: more than"),
        ("a.conll", "", "a", "line 1: more than"),
        ("wiki_00", '<doc id="1" title="A">\n', "a" * 99 + "\n", '"A" has more than'),
        ("a.xml", "<mediawiki><page>", "a", "a page has more than"),
        ("a.xml", "<mediawiki>", "<a>", "100 levels"),
    ],
    ids=lambda value: value[:9],
)
def test_an_endless_record_is_refused_in_little_memory(tmp_path, monkeypatch, name, start, filling, message):
    for module, limit in [(reading, "LONGEST"), (wiki, "LONGEST"), (wiki, "_PAGE")]:
        monkeypatch.setattr(module, limit, 1 << 16)
    monkeypatch.setattr(reading, "BLOCK", 1 << 12)
    (path := tmp_path / name).write_text(start + filling * ((1 << 22) // len(filling)))
    tracemalloc.start()
    try:
        with pytest.raises(LmlabError, match=message):
            documents(path)
        assert tracemalloc.get_traced_memory()[1] < 1 << 21
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_json_may_be_nested_a_hundred_levels(tmp_path, name):
    (path := tmp_path / name).write_text('{"text": "a", "x": ' + "[" * 99 + "]" * 99 + "}")
    assert documents(path) == ["a"]
    path.write_text('{"text": "a", "x": ' + "[" * 100 + "]" * 100 + "}")
    with pytest.raises(LmlabError, match="nested too deeply"):
        documents(path)


def test_a_table_that_lost_its_line_ends_is_refused(tmp_path):
    (path := tmp_path / "a.csv").write_text("a b," * 20_000)
    with pytest.raises(LmlabError, match="line 1: more than 16,384 cells"):
        documents(path)
