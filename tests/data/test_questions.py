"""Questions whose answers are spans of a context."""

import json

import pytest
from tests.data.corpora import table

from lmlab.data.inputs import read_inputs
from lmlab.data.labelled import read_examples
from lmlab.data.records import Question, Span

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
