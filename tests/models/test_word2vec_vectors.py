"""Queries of word vectors, mostly against gensim."""

import io
import math

import numpy as np
import pytest
from tests.files import save
from tests.models.vectors import both

from lmlab.errors import LmlabError
from lmlab.models.word2vec.formats import read_vectors, write_vectors
from lmlab.models.word2vec.vectors import WordVectors
from lmlab.text.subword import SubwordTokenizer


@pytest.mark.parametrize(
    ("query", "plus", "minus"),
    [
        ("king - man + woman", "king woman", "man"),
        ("King -man +woman", "king woman", "man"),
        ("king-man+woman", "king woman", "man"),
        ("- man + king", "king", "man"),
        ("paris,", "Paris", ""),
        ("Apple", "Apple", ""),
        ("e-mail - c++", "e-mail", "c++"),
        ("c++", "c++", ""),
        ("-", "-", ""),
        ("new york + 北京", "New_York 北京", ""),
    ],
)
def test_neighbors_are_gensims(query, plus, minus):
    vectors, peer = both()
    expected = [pair for pair in peer.most_similar(plus.split(), minus.split(), topn=99) if pair[0][0] != "<"]
    for top in (3, 99):
        [found] = vectors.neighbors([query], top)
        assert [neighbor.word for neighbor in found] == [word for word, _ in expected[:top]]
        assert [neighbor.similarity for neighbor in found] == pytest.approx([c for _, c in expected[:top]], abs=1e-6)


@pytest.mark.parametrize(
    ("text", "words"), [("The KING, a queen.", "king queen"), ("well-known", "well known"), ("北京的大学", "北京 大学")]
)
def test_a_text_is_the_mean_of_its_known_words_without_their_punctuation(text, words):
    vectors, peer = both()
    words = words.split()
    np.testing.assert_allclose(vectors.embed([text])[0].vector, peer[words].mean(0), atol=1e-6)
    assert vectors.similarity([(text, "man")]) == pytest.approx([peer.n_similarity(words, ["man"])], abs=1e-6)


def test_an_unknown_word_is_named_and_spoils_only_its_own_answer():
    vectors, _ = both()
    with pytest.raises(LmlabError, match='"zebra"'):
        vectors.neighbors(["king + zebra"], 1)
    with pytest.raises(LmlabError, match='"zebra"'):
        vectors.similarity([("king", "zebra")])
    with pytest.raises(LmlabError, match="zeros"):
        vectors.neighbors(["king - king"], 1)
    assert list(map(len, vectors.neighbors(["zebra", "", "king"], 1))) == [0, 0, 1]
    assert vectors.similarity([("", "man"), ("man", "man")]) == pytest.approx([math.nan, 1], nan_ok=True)
    assert [embedding.vector.any() for embedding in vectors.embed(["zebra", "", "king"])] == [False, False, True]


def test_among_subwords_a_word_is_its_piece_after_a_space_or_the_mean_of_its_pieces(tmp_path):
    text = "the king was working\nand the queen was talking\n" * 50
    tokenizer = SubwordTokenizer.train("bpe", [text], 320, len(text), 0)
    table = np.random.default_rng(0).normal(size=(tokenizer.size + 3, 6))
    vectors, file = WordVectors(table, tokenizer), io.BytesIO()
    assert len(tokenizer.encode(" king")) == 1
    for word in ("king", "queens"):
        expected = table[tokenizer.encode(f" {word}")].mean(0)
        np.testing.assert_allclose(vectors.embed([word])[0].vector, expected, atol=1e-6)
    listed = [neighbor.word for neighbor in vectors.neighbors(["king"], 999)[0]]
    assert "queen" in listed
    assert len(set(listed)) == len(listed)
    assert not [word for word in listed if word in ("king", "") or word.startswith("<")]
    write_vectors(vectors, file, binary=False)
    again = read_vectors(save(tmp_path / "vectors.txt", file.getvalue()))
    assert np.array_equal(again.embed(["king"])[0].vector, vectors.embed(["king"])[0].vector)


def test_the_spacing_of_punctuation_does_not_change_a_vector():
    attached, apart, alone = both()[0].embed(["king, queen", "king , queen", ","])
    assert attached.vector.tolist() == apart.vector.tolist()
    assert alone.vector.any()
