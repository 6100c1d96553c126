import math

import pytest
from tests.decoding.toys import BYTES, Pieces, Words, random_model

import lmlab
from lmlab.api import Model

AWKWARD = ["", "The ", "The histor", "two  spaces  ", "line\n", "文", "a 🙂", "<", "</s>", "▁"]


@pytest.fixture(scope="module")
def model(trained_run):
    return lmlab.load(trained_run, device="cpu", precision="float32")


def toy(tokenizer):
    return Model(random_model(tokenizer.size), tokenizer)


def test_next_is_the_distribution_that_score_scores():
    model = toy(Words("the cat sat"))
    predictions = model.next("the cat", top=1000)
    probabilities = {prediction.token: prediction.probability for prediction in predictions}
    assert list(probabilities.values()) == sorted(probabilities.values(), reverse=True)
    assert sum(probabilities.values()) == pytest.approx(1)
    scored = model.score("the cat sat", tokens=True).token_scores[2]
    assert probabilities["sat"] == pytest.approx(math.exp(scored.logprob))
    assert model.next(["the cat", ""], top=2) == [predictions[:2], model.next(top=2)]


def test_next_after_a_space_lists_the_tokens_that_begin_with_one():
    predictions = toy(Pieces([*BYTES, " cat", " sat"])).next("a ")
    assert {prediction.token for prediction in predictions} == {" ", " cat", " sat"}
    assert sum(prediction.probability for prediction in predictions) == pytest.approx(1)


def test_an_empty_list_gives_an_empty_list():
    model = toy(Words("a"))
    assert model.generate([]) == model.score([]) == model.next([]) == []


@pytest.mark.parametrize("tokenizer", [Words("the cat sat"), Pieces(BYTES)], ids=["lines", "document"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_scores_as_its_text(tmp_path, tokenizer, newline):
    text = "the cat\n\nsat\u2028the 文\n"
    (tmp_path / "text.txt").write_text(text, encoding="utf-8", newline=newline)
    assert toy(tokenizer).score_file(tmp_path / "text.txt") == toy(tokenizer).score(text)


def test_bad_values_are_named(trained_run):
    with pytest.raises(lmlab.LmlabError, match="top is 0"):
        toy(Words("a")).next("a", top=0)
    with pytest.raises(lmlab.LmlabError, match="line, document"):
        toy(Words("a")).score("a", unit="word")
    with pytest.raises(lmlab.LmlabError, match="batch-size is 0"):
        lmlab.load(trained_run, batch_size=0)


@pytest.mark.parametrize("settings", [{"temperature": 0}, {"seed": 0, "top_p": 0.95}, {"beams": 3}])
def test_a_trained_model_gives_one_text_batched_alone_and_streamed(model, settings):
    batched = [result.text for result in model.generate(AWKWARD, max_tokens=12, **settings)]
    assert any(batched)
    assert batched == ["".join(model.stream(prompt, max_tokens=12, **settings)) for prompt in AWKWARD]


def test_a_trained_model_scores_what_it_predicts(model):
    first = model.score("The history", tokens=True).token_scores[0]
    [prediction] = [p for p in model.next(top=model.tokenizer.size) if p.token == first.token]
    assert math.log(prediction.probability) == pytest.approx(first.logprob, abs=1e-4)
