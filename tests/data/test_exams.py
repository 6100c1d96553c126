import pytest
from tests.files import jsonl, save, write_jsonl

from lmlab.data.exams import read_exam
from lmlab.errors import LmlabError

EXPECTED = [
    {"question": "Who is it?", "choices": ["polish", "Polish"], "answer": 1},
    {"question": "And what?", "choices": ["this", "that"], "answer": 0},
]
ROWS = "Who is it?,polish,Polish,{}\nAnd what?,this,that,{}\n"


def read(path, text):
    return read_exam(save(path, text)).items


@pytest.mark.parametrize("answers", [("B", "A"), ("(b)", "a."), ("1.0", "0.0"), ("2", "1"), ("Polish", "THIS")])
@pytest.mark.parametrize(
    "header",
    [
        "question,A,B,answer",
        "Question,Option A,Option B,Correct Answer",
        "ctx,ending0,ending1,label",
        "题目,选项A,选项B,答案",
    ],
)
def test_choices_read_alike_however_they_are_named(tmp_path, header, answers):
    assert read(tmp_path / "a.csv", f"{header}\n{ROWS.format(*answers)}") == EXPECTED


def test_mmlu_needs_no_header(tmp_path):
    assert read(tmp_path / "a.csv", ROWS.format("B", "A")) == EXPECTED


@pytest.mark.parametrize(
    "cell", ["['x' 'y']", '["x", "y"]', {"B": "y", "A": "x"}, {"text": ["x", "y"], "label": ["Q", "B"]}]
)
def test_choices_may_share_a_cell(tmp_path, cell):
    [item] = read(tmp_path / "a.jsonl", jsonl([{"question": "q", "choices": cell, "answer": "B"}]))
    assert (item["choices"], item["answer"]) == (["x", "y"], 1)


@pytest.mark.parametrize(
    "table", ["question,A,B,answer\nq,x,y,A\n,,,\n,x,y,A\n", "sentence_good,sentence_bad\na b,b a\n,\na b,\n"]
)
def test_empty_and_half_empty_rows_are_counted_and_not_asked(tmp_path, caplog, table):
    assert len(read(tmp_path / "a.csv", table)) == 1 and "skipped: 2" in caplog.text


def test_a_choice_that_only_the_last_row_has_is_read(tmp_path):
    row = {"question": "q", "A": "x", "B": "y", "answer": "A"}
    assert read(tmp_path / "a.jsonl", jsonl([row] * 1001 + [row | {"C": "z"}]))[-1]["choices"] == ["x", "y", "z"]


def test_answers_may_lie_in_a_second_file(tmp_path):
    rows = jsonl({"goal": own["question"], "sol1": own["choices"][0], "sol2": own["choices"][1]} for own in EXPECTED)
    (tmp_path / "valid-labels.lst").write_bytes(b"1\r\n0\r\n\r\n")
    assert read(tmp_path / "valid.jsonl", rows) == EXPECTED
    with pytest.raises(LmlabError, match=r"4 rows, but .*valid-labels.lst has 2 lines"):
        read(tmp_path / "valid.jsonl", rows * 2)


@pytest.mark.parametrize(
    "rows",
    [
        [{"choices": ["x", "y"], "answer": "y"}, {"choices": ["x", "y", "z"], "answer": "x"}],
        [{"options": '["x", "y"]', "label": 1}, {"options": "['x', 'y', 'z']", "label": 0}],
        [{"A": "x", "B": "y", "C": None, "Answer": "b"}, {"A": "x", "B": "y", "C": "z", "Answer": "A"}],
        [{"choices": {"text": ["x", "y"]}, "answerKey": "B"}, {"choices": {"text": ["x", "y", "z"]}, "answerKey": "A"}],
    ],
)
def test_every_layout_gives_the_same_choices(rows, tmp_path):
    exam = read_exam(write_jsonl(tmp_path / "exam.jsonl", [row | {"question": "q"} for row in rows]))
    assert [(item["choices"], item["answer"]) for item in exam.items] == [(["x", "y"], 1), (["x", "y", "z"], 0)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"question": "q", "choices": ["x", "y"], "answer": 1}, "numbers from 0 or numbers from 1"),
        ({"question": "q", "choices": ["x", "y"], "answer": "C"}, "none of its choices"),
        ({"sentence": "q", "label": 1}, "no exam"),
    ],
)
def test_an_unclear_exam_is_refused(row, message, tmp_path):
    with pytest.raises(LmlabError, match=message):
        read_exam(write_jsonl(tmp_path / "exam.jsonl", [row]))
