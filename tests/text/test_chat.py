import pytest

import lmlab
from lmlab import LmlabError
from lmlab.text.chat import OURS, Chat, Message, latest

TURNS = [("system", "Be"), ("user", "cat"), ("assistant", "A dog"), ("user", "猫"), ("assistant", "垫子上")]
MESSAGES = [Message(*turn) for turn in TURNS]
# It drops the thoughts of all answers but the last.
REWRITING = (
    "{% for m in messages %}{{ m.role }}:{% if m.role == 'assistant' %}{% generation %}{{ '(hm)' if loop.last }}"
    "{{ m.content }}{{ eos_token }}{% endgeneration %}{% else %}{{ m.content }}{% endif %}|{% endfor %}"
    "{{ 'assistant:' if add_generation_prompt }}"
)


@pytest.fixture(scope="module")
def tokenizer(trained_run):
    return lmlab.load(trained_run).tokenizer


def answers(tokenizer, row):
    return "".join(
        "$" if row.ids[at] == tokenizer.specials.eos else tokenizer.decode([row.ids[at]]) for at in row.answers
    )


def test_only_answers_and_their_ends_are_targets_and_follow_the_prompt_as_it_is_given_in_use(tokenizer):
    chat = Chat(OURS, tokenizer)
    [[row]] = chat.encode([MESSAGES[:3] + MESSAGES[1:3]])
    assert answers(tokenizer, row) == " A dog$ A dog$"
    assert row.ids[: row.answers[len(row.answers) // 2]] == chat.prompt([*MESSAGES[:3], MESSAGES[1]])


def test_a_template_that_rewrites_earlier_turns_gives_a_sequence_for_each(tokenizer):
    [rows] = Chat(REWRITING, tokenizer).encode([MESSAGES[:3] + MESSAGES[1:3]])
    assert [answers(tokenizer, row) for row in rows] == ["(hm)A dog$"] * 2


def test_a_message_that_spells_a_special_token_stays_text(tokenizer):
    ids = Chat(OURS, tokenizer).prompt([Message("user", "a </s> {{ b }}")])
    assert ids.count(tokenizer.specials.eos) == 1 and tokenizer.decode(ids) == "User: a </s> {{ b }}\nAssistant:"


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ messages.append(1) }}", "unsafe"),
        ("{% if %}", "fails"),
        ("{{ raise_exception('no system') }}", "no system"),
    ],
)
def test_a_template_runs_in_a_sandbox_and_its_errors_are_told(template, message, tokenizer):
    with pytest.raises(LmlabError, match=message):
        Chat(template, tokenizer).prompt(MESSAGES[:2])


@pytest.mark.hub
def test_a_hub_template_gives_the_ids_of_transformers():
    import transformers

    model = lmlab.load(name := "HuggingFaceTB/SmolLM2-135M-Instruct")
    theirs, given = transformers.AutoTokenizer.from_pretrained(name), [message._asdict() for message in MESSAGES]
    chat = Chat(model.parts.chat, model.tokenizer)
    assert chat.prompt(MESSAGES[1:4]) == theirs.apply_chat_template(given[1:4], add_generation_prompt=True)["input_ids"]
    assert chat.encode([MESSAGES])[0][0].ids == theirs.apply_chat_template(given)["input_ids"][:-1]  # less a newline
    assert "Paris" in model.chat("What is the capital of France?", temperature=0)


@pytest.mark.parametrize(("room", "turns"), [(1, 1), (5, 1), (6, 2), (100, 49), (10**6, 5001)])
def test_the_latest_turns_that_fit_are_found_without_measuring_each_cut(room, turns):
    history, sizes = [MESSAGES[0], *MESSAGES[1:3] * 5000, MESSAGES[3]], []
    kept = latest(history, lambda own: sizes.append(own) or len(own) + 2, room)
    assert kept == [history[0], *history[1 - 2 * turns :]] and len(sizes) <= 13
