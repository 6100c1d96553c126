"""Queries, files and scores of word vectors, mostly against gensim."""

import gzip
import io
import math
from pathlib import Path

import numpy as np
import pytest
from gensim.models import KeyedVectors
from gensim.test.utils import datapath

import lmlab
from lmlab.errors import LmlabError
from lmlab.evaluation.word_vectors import evaluate_vectors
from lmlab.models.word2vec import formats
from lmlab.models.word2vec.formats import read_vectors, write_vectors
from lmlab.models.word2vec.vectors import WordVectors
from lmlab.text.subword import SubwordTokenizer
from lmlab.text.vocabulary import CharTokenizer, WordTokenizer

WORDS = "king man woman queen Paris Apple apple well known e-mail c++ - , New_York 北京 大学 </s> <unk>".split()  # noqa: SIM905
TEXT = b"3 2\ncat 0.5 -1\ndog 2.5e-1 4\n\xe7\x8c\xab 1 0\n"


def both(words=WORDS, table=None):
    """The same vectors as ours and as gensim's."""
    table = np.random.default_rng(0).normal(size=(len(words), 6)) if table is None else table
    peer = KeyedVectors(table.shape[1])
    peer.add_vectors(words, table)
    return WordVectors(np.r_[np.zeros((4, table.shape[1])), table], WordTokenizer(words)), peer


def content(vectors):
    return dict(zip(vectors.lookup.pieces[4:], vectors.table[4:].tolist(), strict=True))


@pytest.fixture
def read(tmp_path):
    def read(raw, name="vectors.txt"):
        (tmp_path / name).write_bytes(raw)
        return read_vectors(tmp_path / name)

    return read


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


def test_among_subwords_a_word_is_its_piece_after_a_space_or_the_mean_of_its_pieces(read):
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
    assert np.array_equal(read(file.getvalue()).embed(["king"])[0].vector, vectors.embed(["king"])[0].vector)


def test_characters_that_are_white_space_do_not_break_a_file(read):
    vectors, file = WordVectors(np.ones((8, 2)), CharTokenizer("a \n\r")), io.BytesIO()
    write_vectors(vectors, file, binary=False)
    assert list(content(read(file.getvalue()))) == ["a", "▁", "<0x0A>", "<0x0D>"]
    with pytest.raises(LmlabError, match='"b"'):
        vectors.neighbors(["ab"], 1)


@pytest.mark.parametrize("binary", [False, True])
def test_gensim_reads_our_files_and_we_read_its(binary, tmp_path, monkeypatch):
    for name, size in {"_HEAD": 200, "_BLOCK": 37, "_FLOATS": 30}.items():
        monkeypatch.setattr(formats, name, size)
    vectors, peer = both()
    with (tmp_path / "ours").open("wb") as file:
        write_vectors(vectors, file, binary)
    loaded = KeyedVectors.load_word2vec_format(tmp_path / "ours", binary=binary)
    assert loaded.index_to_key == WORDS
    assert np.array_equal(loaded.vectors, peer.vectors)
    peer.save_word2vec_format(str(tmp_path / "theirs.gz"), binary=binary)
    assert content(read_vectors(tmp_path / "theirs.gz")) == content(read_vectors(tmp_path / "ours")) == content(vectors)


@pytest.mark.parametrize(
    "raw",
    [
        TEXT,
        TEXT[4:],
        TEXT[:-1],
        b"\xef\xbb\xbf" + TEXT.replace(b"\n", b" \r\n"),
        TEXT.replace(b" ", b"\t"),
        TEXT.replace(b" ", b"  ").replace(b"\n", b"\n\n"),
        TEXT[4:] + b"cat 9 9\n",
    ],
)
def test_files_as_they_are_found(read, raw):
    assert content(read(raw)) == {"cat": [0.5, -1], "dog": [0.25, 4], "猫": [1, 0]}


def test_words_may_hold_spaces_or_be_numbers(read):
    raw = ". . . 1 2\n7 3 4\nat a@b.c 5 6\na\xa0b 7 8\n".encode()
    assert content(read(raw)) == {". . .": [1, 2], "7": [3, 4], "at a@b.c": [5, 6], "a\xa0b": [7, 8]}


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (b"", "not a model"),
        (b"It was the best of times\n", "not a model. Give a run folder"),
        (TEXT[:-8], "holds 2 vectors, but its first line promises 3"),
        (TEXT[4:].replace(b"\n", b"\r"), "line 1: a word and 2 numbers"),
        (TEXT[:-3], "line 4: a word and 2 numbers"),
        (TEXT.replace(b"-1", b"-1 3"), "line 2: a word and 2 numbers"),
        (TEXT.replace(b"2.5", b"2,5"), 'line 3: "2,5e-1" is not a number'),
        (TEXT.replace(b" -1", b" nan"), '"cat" holds infinity or NaN'),
        ("猫 1 2\n狗 3 4\n".encode("gb18030"), "not UTF-8"),
    ],
)
def test_faulty_files_are_refused(read, raw, message):
    with pytest.raises(LmlabError, match=message):
        read(raw)


def test_a_binary_or_compressed_file_that_is_cut_anywhere_is_refused(read):
    write_vectors(both(WORDS[:3])[0], file := io.BytesIO(), binary=True)
    for name, raw in {"a.bin": file.getvalue()[:-1], "a.gz": gzip.compress(TEXT)}.items():
        for end in range(len(raw)):
            with pytest.raises(LmlabError):
                read(raw[:end], name)


def test_a_bundle_gives_the_files_vectors_unless_it_is_cut_short(read, tmp_path):
    expected = content(read(TEXT))
    lmlab.load(tmp_path / "vectors.txt").export(tmp_path / "bundle", "bundle")
    assert content(lmlab.load(tmp_path / "bundle").vectors) == expected
    stored = tmp_path / "bundle" / "vectors.safetensors"
    stored.write_bytes(stored.read_bytes()[:-4])
    with pytest.raises(LmlabError, match="damaged"):
        lmlab.load(tmp_path / "bundle")


def test_scores_are_gensims():
    """On vectors in which a third of the words are missing, and some analogies hold."""
    generator, table = np.random.default_rng(0), {}
    for section in Path(datapath("questions-words.txt")).read_text("utf-8").split(": ")[1::4]:
        relation, words = generator.normal(size=12), section.split()[1:]
        for left, right in zip(words[::2], words[1::2], strict=True):
            table.setdefault(right, table.setdefault(left, generator.normal(size=12)) + relation)
    for name in ("wordsim353.tsv", "simlex999.txt"):
        for word in Path(datapath(name)).read_text("utf-8").split():
            table.setdefault(word, generator.normal(size=12))
    words = [word for word in table if generator.random() > 1 / 3]
    vectors, peer = both(words, np.array([table[word] + generator.normal(0, 0.4, 12) for word in words]))
    scores = evaluate_vectors(vectors)
    accuracy, sections = peer.evaluate_word_analogies(datapath("questions-words.txt"))
    assert 0.1 < scores["test/analogy_accuracy"] == pytest.approx(accuracy, abs=1e-3)
    assert scores["test/analogy_coverage"] == len(sections[-1]["correct"] + sections[-1]["incorrect"]) / 19544
    for name, score, coverage in (
        ("wordsim353.tsv", "test/spearman", "test/spearman_coverage"),
        ("simlex999.txt", "test/simlex_spearman", "test/simlex_coverage"),
    ):
        _, spearman, unknown = peer.evaluate_word_pairs(datapath(name))
        assert (scores[score], scores[coverage]) == pytest.approx((spearman[0], 1 - unknown / 100), abs=1e-4)


def test_chinese_vectors_get_no_english_scores():
    scores = evaluate_vectors(both(["北京", "大学", "love", "sex"])[0])
    assert all(value == 0 if "coverage" in name else math.isnan(value) for name, value in scores.items())


def test_the_spacing_of_punctuation_does_not_change_a_vector():
    attached, apart, alone = both()[0].embed(["king, queen", "king , queen", ","])
    assert attached.vector.tolist() == apart.vector.tolist()
    assert alone.vector.any()


def test_tokens_without_a_vector_are_not_written():
    write_vectors(both(["cat", "dog"], np.array([[0.0, 0], [1, 2]]))[0], file := io.BytesIO(), binary=False)
    assert file.getvalue() == b"1 2\ndog 1 2\n"
