import json

import numpy as np
import pytest
from tests.files import write_jsonl

from lmlab import LmlabError
from lmlab.data.dialogues import read_dialogues
from lmlab.data.records import Dialogue, Preference
from lmlab.text.chat import Message

TURNS = [("system", "Be brief"), ("user", "你好"), ("assistant", "Hi"), ("user", "Add\n\n1, 2"), ("assistant", "3")]
MESSAGES = [{"role": role, "content": content} for role, content in TURNS]
SHAREGPT = [{"from": {"user": "human", "assistant": "gpt"}.get(role, role), "value": text} for role, text in TURNS]
ALPACA = {"system": "Be brief", "history": [["你好", "Hi"]], "instruction": "Add", "input": "1, 2"}
WRONG = {"role": "assistant", "content": "4"}


@pytest.fixture
def read(tmp_path):
    def read(rows, task="sft", **options):
        return read_dialogues(write_jsonl(tmp_path / "rows.jsonl", rows), task, **options)

    return read


@pytest.mark.parametrize(
    "row",
    [
        ALPACA | {"output": 3, "text": "all of it again"},
        {"Messages": MESSAGES, "label": True},
        {"messages": json.dumps(MESSAGES)},
        {"messages": str(MESSAGES)},
        {"messages": str(np.array(MESSAGES))},
        {"messages": [{"Role": role.upper(), "Content": content} for role, content in TURNS]},
        {
            "System Prompt": "Be brief",
            "history": [["你好", "Hi"]],
            "input": "Add\n\n1, 2",
            "output": 3,
            "source": "web",
        },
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
        {"prompt": json.dumps(MESSAGES[:-1]), "chosen": str(MESSAGES[-1:]), "rejected": str([WRONG])},
    ],
)
def test_every_layout_gives_the_same_preference(row, read):
    assert read([row], "dpo") == [Preference(tuple(Message(*turn) for turn in TURNS[:-1]), "3", "4")]


def test_a_row_is_one_exchange_and_a_line_of_text_one_prompt(read, tmp_path):
    expected = [Dialogue((Message("user", "Why, then?"), Message("assistant", "So")))]
    (file := tmp_path / "a.csv").write_bytes(b'\xef\xbb\xbfPrompt;Completion\r\n"Why, then?";So\r\n')
    assert read_dialogues(file, "sft") == read([{"q": "Why, then?", "a": "So"}], source="q", target="a") == expected
    (file := tmp_path / "a.txt").write_text("Why, then?\n\n")
    assert read_dialogues(file, "ppo") == [Dialogue(expected[0].messages[:1])]


def test_a_table_of_two_columns_needs_no_header(tmp_path):
    (file := tmp_path / "a.csv").write_text("Why is that?,It just is.\nAnd then?,Then it is not.\n")
    assert [own.messages[1].content for own in read_dialogues(file, "sft")] == ["It just is.", "Then it is not."]


def test_prompts_may_be_chosen_as_the_text(tmp_path, examples):
    (file := tmp_path / "a.csv").write_text("prompt,other\na,b\n")
    assert examples("ppo", train=file, text="other", holdout=0).train == [Dialogue((Message("user", "b"),))]


def test_a_key_that_only_the_last_row_has_is_read(read):
    row = {"instruction": "Add", "output": "3"}
    assert read([row] * 1001 + [row | {"input": "1, 2"}])[-1].messages[0].content == "Add\n\n1, 2"


def test_an_answer_that_is_json_stays_text(read):
    answers = [json.dumps([WRONG]), "[1, 2]"]
    assert [own.messages[1].content for own in read([{"prompt": "a", "output": text} for text in answers])] == answers


def test_a_history_is_never_dropped_in_silence(read, caplog):
    assert len(read([ALPACA | {"output": "3", "history": history} for history in ([["Hi", ""]], [])])) == 1
    assert "in their history skipped: 1" in caplog.text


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
