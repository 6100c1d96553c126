"""Files of word vectors, mostly against gensim."""

import gzip
import io

import numpy as np
import pytest
from gensim.models import KeyedVectors
from tests.models.vectors import WORDS, both

import lmlab
from lmlab.errors import LmlabError
from lmlab.models.word2vec import formats
from lmlab.models.word2vec.formats import read_vectors, write_vectors
from lmlab.models.word2vec.vectors import WordVectors
from lmlab.text.vocabulary import CharTokenizer

TEXT = b"3 2\ncat 0.5 -1\ndog 2.5e-1 4\n\xe7\x8c\xab 1 0\n"


def content(vectors):
    return dict(zip(vectors.lookup.pieces[4:], vectors.table[4:].tolist(), strict=True))


@pytest.fixture
def read(tmp_path):
    def read(raw, name="vectors.txt"):
        (tmp_path / name).write_bytes(raw)
        return read_vectors(tmp_path / name)

    return read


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
def test_a_file_gives_the_same_vectors_however_it_is_spaced(read, raw):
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


def test_tokens_without_a_vector_are_not_written():
    write_vectors(both(["cat", "dog"], np.array([[0.0, 0], [1, 2]]))[0], file := io.BytesIO(), binary=False)
    assert file.getvalue() == b"1 2\ndog 1 2\n"
