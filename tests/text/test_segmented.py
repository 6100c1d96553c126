import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmlab.text import load_tokenizer
from lmlab.text.segmented import SegmentedTokenizer, fold

TEXTS = st.text(st.sampled_from("aSß-'’.,1 \n北京学习，e\u0301\xad\u200dİの<>_") | st.characters(codec="utf-8"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('"Hello, World!"', '" hello , world ! "'),
        ("A well-known e-mail -- don't", "a well-known e-mail - - don't"),
        ("The KING'S men, the king’s", "the king 's men , the king 's"),
        ("3.14 of 1,000, in 1990.Then", "3.14 of 1,000 , in 1990 . then"),
        ("我们在北京大学学习Python。", "我们 在 北京大学 学习 python 。"),
        ("Cafe\u0301 CAFÉ ca\xadfé", "café café café"),
        ("हिन्दी भाषा, مُحَمَّد", "हिन्दी भाषा , مُحَمَّد"),
        ("New_York <unk>", "new_york <unk>"),
    ],
)
def test_words_are_folded_and_parted_from_punctuation(text, words):
    assert SegmentedTokenizer.spaced(text).split() == fold(words).split()


@given(TEXTS)
def test_each_offset_spans_the_text_of_its_token(text):
    tokenizer = SegmentedTokenizer.from_list(SegmentedTokenizer.spaced(text).split())
    spelt = [fold(text[start:end]) for start, end in tokenizer.offsets(text)]
    assert spelt == [tokenizer.piece(token) for token in tokenizer.encode(text)]


def test_a_long_text_without_spaces_is_cut_into_chunks_between_words(tmp_path):
    sentence = "我们在北京大学学习自然语言处理，"
    SegmentedTokenizer.train([sentence], None).save(tmp_path)
    tokenizer = load_tokenizer(tmp_path)
    assert tokenizer.encode(sentence * 700) == tokenizer.encode(sentence) * 700
