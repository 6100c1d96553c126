"""A corpus is prepared once, and again when its text has changed or its cache is damaged."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from tests.data.corpora import WHOLE, prose
from tests.files import save

from lmlab.data import cache, spool
from lmlab.data import corpus as building
from lmlab.errors import LmlabError
from lmlab.text import subword


def test_the_same_content_is_prepared_once_wherever_it_lies(corpus, tmp_path, monkeypatch):
    first = corpus(train=save(tmp_path / "a.txt", prose(50)))
    monkeypatch.delattr(building, "Spool")
    second = corpus(train=save(tmp_path / "moved/b.txt", prose(50)))
    assert second.train == first.train and second.name.endswith("b.txt")


@pytest.mark.parametrize("tokenizer", ["bpe", "unigram"])
def test_a_cleared_cache_gives_the_same_fingerprint(corpus, tmp_path, own_cache, monkeypatch, tokenizer):
    monkeypatch.setitem(subword.SAMPLE_BYTES, tokenizer, 20_000)
    path = save(tmp_path / "a.txt", prose(2000))
    first = corpus(tokenizer=tokenizer, train=path).fingerprint
    shutil.rmtree(own_cache)
    assert first == corpus(tokenizer=tokenizer, train=path).fingerprint != corpus(train=path).fingerprint


@pytest.mark.parametrize("large", [False, True])
def test_an_edit_that_keeps_size_and_date_is_noticed(corpus, records, tmp_path, monkeypatch, large):
    if large:
        monkeypatch.setattr(cache, "_ALWAYS_HASH", 0)
        monkeypatch.setattr(cache, "_CLOCK_STEP", 0)
    path = save(tmp_path / "a.txt", "abc")
    before, first = path.stat(), corpus(train=path, **WHOLE)
    os.utime(save(path, "cba"), ns=(before.st_atime_ns, before.st_mtime_ns))
    second = corpus(train=path, **WHOLE)
    assert records(second)[0] == ["cba"] and second.fingerprint != first.fingerprint


@pytest.mark.parametrize("name", ["train.bin", "manifest.json", "tokenizer/sentencepiece.model"])
def test_a_truncated_cache_is_rebuilt(corpus, records, tmp_path, caplog, name):
    path = save(tmp_path / "a.txt", prose(50))
    os.truncate(corpus(tokenizer="bpe", train=path, **WHOLE).train.path.parent / name, 20)
    assert records(corpus(tokenizer="bpe", train=path, **WHOLE))[0] == [prose(50)]
    assert "damaged" in caplog.text


@pytest.mark.parametrize("name", ["train.bin", "manifest.json"])
def test_a_cache_with_other_bytes_of_the_same_size_is_rebuilt(corpus, records, tmp_path, name):
    first = corpus(train=save(tmp_path / "a.txt", "abc"), **WHOLE)
    raw = (file := first.train.path.parent / name).read_bytes()
    file.write_bytes(raw[::-1] if name == "train.bin" else raw.replace(b'"bytes": 3', b'"bytes": 4'))
    assert file.read_bytes() != raw
    again = corpus(train=tmp_path / "a.txt", **WHOLE)
    assert (records(again)[0], again.train.bytes) == (["abc"], 3)


def test_jobs_that_start_together_prepare_once(corpus, tmp_path, monkeypatch):
    corpus(train=save(tmp_path / "warm", "Hydra composes in one thread only."), **WHOLE)
    path, built = save(tmp_path / "a.txt", prose(3000)), []
    monkeypatch.setattr(building, "Spool", lambda *arguments: built.append(1) or spool.Spool(*arguments))
    with ThreadPoolExecutor(4) as jobs:
        stores = set(jobs.map(lambda _: corpus(train=path).train, range(4)))
    assert len(stores) == len(built) == 1


def test_a_cache_that_cannot_be_written_is_explained(corpus, tmp_path, own_cache):
    save(own_cache, "a file is in the way")
    with pytest.raises(LmlabError, match="LMLAB_CACHE"):
        corpus(train=save(tmp_path / "a.txt", prose(50)))
