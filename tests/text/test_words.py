import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmlab.specs import parse
from lmlab.text.words import WordRule

TREEBANK = ["Mr. Li does n't like well - known e-mail , it 's said .", "It is far - off :)", "- - -", "It is so ."]


def learn(*sentences):
    rule = WordRule.learn(sentence.split() for sentence in sentences)
    return parse(WordRule, msgspec.json.decode(msgspec.json.encode(rule)), "words")  # as a bundle keeps it


def cut(rule, text):
    return " ".join(text[start:end] for start, end in rule.spans(text))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("(Dr. Ann's cat) can’t go...", "( Dr. Ann 's cat ) ca n’t go ..."),
        ('"O\'Neil" left the U.S., well-known', '" O\'Neil " left the U.S. , well-known'),
        ("@ann_1: see http://a.b/c?d=1, a.b@c.de #now!", "@ann_1 : see http://a.b/c?d=1 , a.b@c.de #now !"),
        ("$1,000.50 at 10:30,AT&T", "$ 1,000.50 at 10:30 , AT&T"),
        ("在IBM工作。", "在 IBM 工 作 。"),
        ("cafe\u0301, हिन्दी। ok👍🏽", "cafe\u0301 , हिन्दी । ok 👍🏽"),
    ],
)
def test_the_default_cuts_as_most_files_do(text, words):
    assert cut(WordRule(), text) == words


def test_the_habits_and_the_whole_words_of_a_file_are_learned():
    text = "(Mr. Wu) didn't e-mail a long-lost friend:)"
    assert cut(learn(*TREEBANK), text) == "( Mr. Wu ) did n't e-mail a long - lost friend :)"
    assert cut(learn("I don't , can't ."), "He won't, no.") == "He won't , no ."
    assert cut(learn("Paris, then London."), "Rome, then Oslo.") == "Rome, then Oslo."


def test_a_slip_in_the_file_is_not_learned():
    assert cut(learn("so it .", "do it .", "ok it."), "See it.") == "See it ."


def test_a_file_of_characters_gives_characters():
    assert cut(learn("我 在 I B M 。"), "他在 NBA打球") == "他 在 N B A 打 球"


def test_a_file_of_chinese_words_gives_words():
    assert cut(learn("我们 喜欢 北京 。", "你 也 喜欢 喝茶水"), "他们喜欢上海，我在IBM喝茶水") == (
        "他们 喜欢 上海 ， 我 在 IBM 喝茶水"
    )


@pytest.mark.parametrize("rule", [WordRule("char"), WordRule("segmented"), WordRule(cuts=()), learn(*TREEBANK)])
@given(st.text() | st.text("an't.-@:)/ 北京\u0301\n"))
def test_words_hold_all_of_the_text_but_its_spaces(rule, text):
    words = [text[start:end] for start, end in rule.spans(text)]
    assert all(words)
    assert "".join(words) == "".join(text.split())
