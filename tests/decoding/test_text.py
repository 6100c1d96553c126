import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tests.decoding.toys import BYTES, Pieces, Words, constant, random_model, reciting

from lmlab.api import Model
from lmlab.text.subword import SubwordTokenizer
from lmlab.text.vocabulary import CharTokenizer

TOKENIZER = Pieces([*BYTES, "ab", "aab", " cat", " cats", " sat", "文".encode()[1:] + b"a"])


def recite(text, tokenizer=TOKENIZER):
    return Model(reciting(tokenizer.encode(text), tokenizer.size), tokenizer)


@given(st.text("ab 文é🙂\n", max_size=20))
def test_streamed_characters_are_whole(text):
    parts = list(recite(text).stream())
    assert "".join(parts) == text
    assert all(parts)


@given(st.lists(st.sampled_from(BYTES[0x61:0x62] + [bytes([b]) for b in "文🙂\ufffd".encode()]), max_size=40))
def test_any_bytes_stream_as_they_decode(pieces):
    ids = [TOKENIZER.pieces.index(piece) for piece in [*pieces, b"."]]
    assert "".join(Model(reciting(ids, TOKENIZER.size), TOKENIZER).stream()) == TOKENIZER.decode(ids)


def test_a_character_cut_off_by_the_limit_is_dropped():
    assert recite("a文🙂").generate(max_tokens=6).text == "a文"


@given(st.text("ab文", max_size=16), st.text("ab文", min_size=1, max_size=4))
def test_text_ends_before_a_stop_string_that_never_shows(text, stop):
    model = recite(text)
    assert "".join(model.stream(stop=stop)) == model.generate(stop=[stop]).text == text.partition(stop)[0]


def test_the_earliest_of_several_stops_wins_and_the_prompt_is_not_searched():
    assert recite("x. cat sat").generate("x.", stop=["sat", "at", "c", ". "]).text == " "


def test_text_is_streamed_as_soon_as_it_is_safe():
    model = recite("xy.z..!")
    assert [(part, len(model.language_model.batches)) for part in model.stream(stop="..")] == [
        ("x", 1),
        ("y", 2),
        (".z", 4),
    ]


def test_a_paused_stream_leaves_autograd_on():
    stream = recite("xyz").stream()
    assert next(stream) == "x"
    assert torch.is_grad_enabled()


@pytest.mark.parametrize("piece", [b"a", b"\x80"])
def test_the_work_for_a_token_does_not_grow_with_the_text(piece):
    tokenizer, lengths = Pieces([piece]), []
    decode = tokenizer.decode
    tokenizer.decode = lambda ids: lengths.append(len(ids)) or decode(ids)
    assert len(Model(constant([0.0, 0, 1]), tokenizer).generate(max_tokens=500).text) > 490
    assert max(lengths) <= 10


@pytest.mark.parametrize("options", [{"seed": 0}, {"temperature": 0}, {"beams": 3}])
@pytest.mark.parametrize("prompt", ["", "x cats", "x cat", "x cats "])
def test_a_prompt_may_end_in_a_space_or_inside_a_token(prompt, options):
    assert prompt + recite("x cats sat").generate(prompt, **options).text == "x cats sat"


def test_healing_holds_even_where_the_model_would_go_elsewhere():
    tokenizer = Pieces(["<", "<b", "x"])
    results = Model(constant([0.5, 0, 0, 0, 0.5]), tokenizer).generate(["<"] * 50, max_tokens=1, seed=0)
    assert {result.text for result in results} == {"b", "x", ""}


@pytest.mark.parametrize("options", [{"temperature": 0}, {"beams": 2}])
def test_a_token_that_only_restores_the_prompt_is_not_counted(options):
    assert recite("x cat sat sat").generate("x cat", max_tokens=1, **options).text == " sat"


def test_a_tokenizer_that_loses_rare_characters_is_healed_too():
    tokenizer = Pieces([*BYTES, " cat"])
    tokenizer.lossless = False
    assert recite("x cat", tokenizer).generate("x ").text == "cat"


@pytest.mark.parametrize("kind", ["bpe", "unigram", "char"])
def test_a_text_goes_on_from_any_token_of_a_trained_tokenizer(kind):
    corpus, text = ["the cat sat on the mat\n  猫坐在垫子上。"] * 20, "the cat  sat\n猫🙂▁ on </s> the mat 龘"
    if kind == "char":
        tokenizer = CharTokenizer.train([text], None)
    else:
        tokenizer = SubwordTokenizer.train(kind, corpus, 300, 1000, seed=0)
    model = Model(reciting(tokenizer.encode(text), tokenizer.size, tokenizer.specials.eos), tokenizer)
    for _, end in [(0, 0), *tokenizer.offsets(text)]:
        assert "".join(model.stream(text[:end])) == text[end:]


@pytest.mark.parametrize("prompt", ["文", "x🙂"])
def test_a_prompt_that_ends_in_bytes_is_kept_whole(prompt):
    assert recite(prompt + "é!").generate(prompt).text == "é!"


@pytest.mark.parametrize(
    ("prompt", "text"),
    [("", "the cat sat"), ("the", " cat sat"), ("the ", "cat sat"), ("the\n", "cat sat"), ("zebra", " cat sat")],
)
def test_words_are_parted_by_one_space(prompt, text):
    assert recite("the cat sat", Words("the there cat sat")).generate(prompt).text == text


@pytest.mark.parametrize("options", [{"seed": 1, "top_k": 20}, {"beams": 3}])
def test_streaming_equals_generating(options):
    model = Model(random_model(TOKENIZER.size, eos=-30), TOKENIZER)
    text = model.generate("a cat", max_tokens=20, **options).text
    assert len(text) > 10
    assert "".join(model.stream("a cat", max_tokens=20, **options)) == text
