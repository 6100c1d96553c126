"""Files that hold a model: whatever has happened to them, the scores are right or there is a message."""

import gzip
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.files import save

import lmlab
from lmlab.bundles.loading import save_estimate
from lmlab.data import reading
from lmlab.errors import LmlabError
from lmlab.models.word2vec import formats

ARPA = (
    b"\\data\\\nngram 1=4\nngram 2=2\n\n\\1-grams:\n-2\t<unk>\n-99\t<s>\t-0.5\n-1\t</s>\n-0.75\ta\t-0.25\n\n"
    b"\\2-grams:\n-0.125\t<s> a\n-0.625\ta </s>\n\n\\end\\\n"
)
VECTORS = {"a": [1.5, -0.25, 3.0], "b": [0.5, 2.0, -1.125]}
TEXT = b"".join(f"{word} {' '.join(map(str, row))}\n".encode() for word, row in VECTORS.items())
BINARY = b"2 3\n" + b"".join(f"{word} ".encode() + np.array(row, "<f4").tobytes() for word, row in VECTORS.items())
FILES = {"arpa": ARPA, "glove": TEXT, "word2vec": b"2 3\n" + TEXT, "binary": BINARY}
NOISE = [b"", b" ", b"\t", b"\n", b"\r", b"\0", b"\xff", b"-", b",", b"a", b"9", b"e99", b"nan", b"-inf", b"9" * 5000]


def use(path, kind):
    model = lmlab.load(path)
    if kind == "arpa":
        return [model.score("a a b").logprob]
    return model.parts.vectors().table.ravel().tolist()


@pytest.mark.parametrize("kind", FILES)
@settings(max_examples=80)
@given(st.lists(st.tuples(st.integers(0, 999), st.integers(0, 3), st.sampled_from(NOISE)), min_size=1, max_size=2))
def test_any_edit_gives_finite_numbers_or_a_message(tmp_path_factory, kind, edits):
    raw = bytearray(FILES[kind])
    for place, length, noise in edits:
        raw[(at := place % len(raw)) : at + length] = noise
    (path := tmp_path_factory.getbasetemp() / kind).write_bytes(raw)
    try:
        assert np.isfinite(use(path, kind)).all()
    except LmlabError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize("kind", ["arpa", "binary"])
def test_a_file_cut_anywhere_is_refused_or_whole(tmp_path, kind):
    (path := tmp_path / kind).write_bytes(FILES[kind])
    whole = use(path, kind)
    for size in range(len(FILES[kind])):
        path.write_bytes(FILES[kind][:size])
        try:
            assert use(path, kind) == whole, size
        except LmlabError as error:
            assert str(path) in str(error)


@pytest.mark.parametrize("kind", ["arpa", "word2vec"])
def test_an_endless_line_is_refused(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(reading, "BLOCK", 100)
    for module in (reading, formats):
        monkeypatch.setattr(module, "LONGEST", 1000)
    (path := tmp_path / kind).write_bytes(FILES[kind].partition(b"\n\n")[0].rstrip() + b"\n" + b"a" * 2000)
    with pytest.raises(LmlabError, match="line 4: more than 1,000"):
        lmlab.load(path)


def test_a_count_without_end_is_refused(tmp_path):
    (path := tmp_path / "arpa").write_bytes(ARPA.replace(b"1=4", b"1=" + b"9" * 5000))
    with pytest.raises(LmlabError, match="line 2"):
        lmlab.load(path)


@pytest.fixture(params=["arpa", "word2vec", "network"])
def bundle(request, tmp_path):
    if request.param == "network":
        return shutil.copytree(request.getfixturevalue("trained_run") / "model", tmp_path / "bundle")
    (path := tmp_path / "file").write_bytes(FILES[request.param])
    save_estimate(tmp_path / "bundle", lmlab.load(path).parts.estimate, "line")
    return tmp_path / "bundle"


def test_one_wrong_bit_in_any_file_of_a_bundle_is_noticed(bundle):
    for file in filter(Path.is_file, bundle.rglob("*")):
        raw = file.read_bytes()
        file.write_bytes(raw[:-2] + bytes([raw[-2] ^ 1]) + raw[-1:])
        with pytest.raises(LmlabError, match=re.escape(str(bundle))):
            lmlab.load(bundle)
        file.write_bytes(raw)


def test_a_bundle_opens_with_other_line_ends_and_without_checksums(bundle):
    expected = lmlab.load(bundle).tokenizer.files()
    (bundle / "model.json").write_bytes((bundle / "model.json").read_bytes().replace(b"\n", b"\r\n"))
    assert lmlab.load(bundle).tokenizer.files() == expected
    (bundle / "checksums.json").unlink()
    assert lmlab.load(bundle).tokenizer.files() == expected


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("weights.safetensors", lambda raw: raw[:-9], "damaged"),
        ("weights.safetensors", lambda raw: raw.replace(b"backbone.norm.", b"backbone.mron."), "do not fit"),
        ("model.json", lambda raw: raw.replace(b'"layers": 2', b'"layers": 3'), "do not fit"),
        ("model.json", lambda raw: raw.replace(b'"transformer"', b'"os.system"'), "not known"),
        ("model.json", lambda raw: raw.replace(b'"format": 1', b'"format": 99'), "Upgrade"),
        ("model.json", lambda raw: raw[:20], "damaged"),
    ],
)
def test_a_damaged_network_is_refused_with_its_cause(trained_run, tmp_path, file, damage, message):
    bundle = shutil.copytree(trained_run / "model", tmp_path / "bundle")
    (bundle / file).write_bytes(damage((bundle / file).read_bytes()))
    with pytest.raises(LmlabError, match=message):
        lmlab.load(bundle)


@pytest.mark.parametrize("kind", FILES)
def test_a_compressed_file_with_spaces_and_chinese_in_its_path_is_the_same(tmp_path, kind):
    packed = save(tmp_path / "我的 模型" / "第 1 个.gz", gzip.compress(FILES[kind]))
    assert use(packed, kind) == use(save(tmp_path / kind, FILES[kind]), kind)


@pytest.mark.parametrize(("codec", "word"), [("utf-16", "猫"), ("gb18030", "狗"), ("cp1252", "crème")])
@pytest.mark.parametrize("kind", ["arpa", "glove", "word2vec"])
def test_another_encoding_gives_the_right_words_or_a_message(tmp_path, kind, codec, word):
    path = save(tmp_path / kind, re.sub(r"\ba\b", word, FILES[kind].decode()).encode(codec))
    try:
        assert word in lmlab.load(path).tokenizer.words()
    except LmlabError as error:
        assert str(path) in str(error)
