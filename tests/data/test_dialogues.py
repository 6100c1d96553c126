import json

import pytest

from lmlab import LmlabError
from lmlab.data.addition import sums
from lmlab.data.examples import read_dialogues
from lmlab.data.records import Dialogue, Preference, final_answer
from lmlab.text.chat import Message

TURNS = [("system", "Be brief"), ("user", "你好"), ("assistant", "Hi"), ("user", "Add\n\n1, 2"), ("assistant", "3")]
MESSAGES = [{"role": role, "content": content} for role, content in TURNS]
SHAREGPT = [{"from": {"user": "human", "assistant": "gpt"}.get(role, role), "value": text} for role, text in TURNS]
ALPACA = {"system": "Be brief", "history": [["你好", "Hi"]], "instruction": "Add", "input": "1, 2"}
WRONG = {"role": "assistant", "content": "4"}


@pytest.fixture
def read(tmp_path):
    def read(rows, task="sft", **options):
        (file := tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return read_dialogues(file, task, **options)

    return read


@pytest.mark.parametrize(
    "row",
    [
        ALPACA | {"output": 3, "text": "all of it again"},
        {"Messages": MESSAGES, "label": True},
        {"messages": json.dumps(MESSAGES)},
        {"messages": [*MESSAGES, {"role": "user", "content": "Thanks"}]},
        {"messages": [own | {"content": [{"type": "text", "text": own["content"]}]} for own in MESSAGES]},
        {"conversations": SHAREGPT[1:], "system": "Be brief"},
        {"prompt": MESSAGES[:-1], "completion": MESSAGES[-1:]},
    ],
)
def test_every_layout_gives_the_same_dialogue(row, read):
    assert read([row]) == [Dialogue(tuple(Message(*turn) for turn in TURNS))]


@pytest.mark.parametrize(
    "row",
    [
        ALPACA | {"output": "5", "chosen": "3", "rejected": "4"},
        {"conversations": SHAREGPT[:-1], "chosen": SHAREGPT[-1], "rejected": {"from": "gpt", "value": "4"}},
        {"prompt": "Add", "messages": MESSAGES, "chosen": MESSAGES, "rejected": [*MESSAGES[:-1], WRONG]},
        {"prompt": MESSAGES[:-1], "chosen": MESSAGES[-1:], "rejected": [WRONG]},
    ],
)
def test_every_layout_gives_the_same_preference(row, read):
    assert read([row], "dpo") == [Preference(tuple(Message(*turn) for turn in TURNS[:-1]), "3", "4")]


def test_tables_and_lines(read, tmp_path):
    expected = [Dialogue((Message("user", "Why, then?"), Message("assistant", "So")))]
    (file := tmp_path / "a.csv").write_bytes(b'\xef\xbb\xbfPrompt;Completion\r\n"Why, then?";So\r\n')
    assert read_dialogues(file, "sft") == read([{"q": "Why, then?", "a": "So"}], source="q", target="a") == expected
    (file := tmp_path / "a.txt").write_text("Why, then?\n\n")
    assert read_dialogues(file, "ppo") == [Dialogue(expected[0].messages[:1])]


def test_what_is_skipped_is_counted(read, caplog):
    tool, empty = {"role": "tool", "content": "x"}, {"role": "assistant", "content": " "}
    rows = [MESSAGES, [*MESSAGES, tool], MESSAGES[:2], [MESSAGES[1], empty]]
    assert len(read([{"messages": messages} for messages in rows])) == 1
    assert 'role "tool" skipped: 1' in caplog.text and "or an answer skipped: 2" in caplog.text


@pytest.mark.parametrize(
    ("row", "message"),
    [({"text": "a", "label": "b"}, 'Its columns are "text", "label"'), ({"messages": "hi"}, "no list")],
)
def test_a_file_that_does_not_fit_says_why(row, message, read):
    with pytest.raises(LmlabError, match=message):
        read([row])


@pytest.mark.parametrize("steps", [True, False])
def test_the_sums_are_right_and_different(steps):
    records = sums(3, 2, steps, 500, 0)
    assert len(set(records)) == len(records) > 400
    for (_, problem), (_, answer) in (record.messages for record in records):
        assert int(final_answer(answer)) == sum(map(int, problem[:-1].split("+"))) and answer.count("=") == 6 * steps
