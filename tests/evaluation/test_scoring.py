import json
import math

import pytest
from tests.decoding.toys import BYTES, EOS, Pieces, Words, constant, random_model

from lmlab.api import Model
from lmlab.data import DataSpec, prepare
from lmlab.errors import LmlabError
from lmlab.evaluation.perplexity import evaluate_store
from lmlab.text import TokenizerSpec, chunks

WORDS, PIECES = Words("the cat sat"), Pieces([*BYTES, "the", " cat"])


def model_for(tokenizer):
    return Model(random_model(tokenizer.size), tokenizer)


def test_a_text_scores_as_the_chain_rule_says():
    model, ids = model_for(PIECES), (EOS, *PIECES.encode("the cat 文"), EOS)
    score = model.score("the cat 文", tokens=True)
    expected = [model.language_model.logprob(ids[:i], ids[i]) for i in range(1, len(ids))]
    assert [token.logprob for token in score.token_scores] == pytest.approx(expected)
    assert score.logprob == pytest.approx(sum(expected))
    assert (score.tokens, score.words, score.bytes) == (7, 4, 11)


def test_a_uniform_model_of_bytes_takes_eight_bits_for_each():
    tokenizer = Pieces(BYTES)
    model = Model(constant([0.0, 0] + [1] * 256), tokenizer)
    assert model.score("naïve 文\n", eos=False).bits_per_byte == pytest.approx(8)
    assert model.score("naïve").perplexity == math.inf


@pytest.mark.parametrize(
    ("options", "pieces", "size"),
    [
        ({}, "the cat </s> </s> <unk> </s>", 13),
        ({"eos": False}, "the cat <unk>", 10),
        ({"bos": False}, "cat </s> </s> <unk> </s>", 10),
        ({"bos": False, "eos": False}, "cat <unk>", 7),
    ],
)
def test_counts_cover_just_the_scored_tokens(options, pieces, size):
    score = model_for(WORDS).score("the cat\n\ndog\n", tokens=True, **options)
    assert [token.token for token in score.token_scores] == pieces.split()
    assert (score.bytes, score.oov_rate) == (size, 1 / len(pieces.split()))
    assert score.word_perplexity == score.perplexity


def test_texts_in_a_list_are_independent(monkeypatch):
    model, texts = model_for(WORDS), ["the cat", "", "sat\nthe\ncat", "cat sat the", "dog"]
    alone = [model.score(text) for text in texts]
    monkeypatch.setattr(chunks, "BATCH", 1)
    assert model.score(texts * 30) == alone * 30


@pytest.mark.parametrize("options", [{}, {"bos": False}, {"eos": False}, {"tokens": True}])
def test_no_texts_give_no_scores_and_an_empty_file_is_refused(tmp_path, options):
    (tmp_path / "empty.txt").touch()
    assert model_for(WORDS).score([], **options) == []
    with pytest.raises(LmlabError, match="no text"):
        model_for(WORDS).score_file(tmp_path / "empty.txt", **options)


def test_a_text_with_nothing_to_score_has_no_tokens():
    scores = model_for(WORDS).score(["", "the", "the cat"], bos=False, eos=False)
    assert [(score.tokens, score.logprob < 0) for score in scores] == [(0, False), (0, False), (1, True)]


@pytest.mark.parametrize(("kind", "unit"), [("bpe", None), ("bpe", "line"), ("char", None), ("word", None)])
@pytest.mark.parametrize("suffix", [".txt", ".jsonl"])
def test_a_file_scores_as_it_does_as_a_test_split(tmp_path, monkeypatch, kind, unit, suffix):
    monkeypatch.setenv("LMLAB_CACHE", str(tmp_path / "cache"))
    train, test = tmp_path / "train.txt", tmp_path / f"test{suffix}"
    train.write_text("the cat sat on the mat\n" * 50)
    documents = ["the dog  sat\n\non 垫子 <unk>\n", "the mat"]
    content = documents if suffix == ".txt" else [json.dumps({"text": text}) for text in documents]
    test.write_text("\n".join(content), encoding="utf-8")
    data = DataSpec("files", str(train), "none", str(test), 0.0, 1, unit, None, 0, None, None, None, None)
    corpus = prepare(data, TokenizerSpec(kind, None, None, None))
    model = model_for(corpus.tokenizer)
    expected = evaluate_store(model.language_model, corpus.test, corpus.tokenizer)
    score = model.score_file(test, unit=unit)
    assert {name: getattr(score, name) for name in expected} == expected
