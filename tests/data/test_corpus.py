import pickle
import re
import shutil
import tracemalloc
from pathlib import Path

import lmlab.conf
import numpy as np
import pytest
from tests.data.corpora import WHOLE, prose
from tests.files import save, write_jsonl

from lmlab.data import DataSpec, reading, spool
from lmlab.data.sources import expand
from lmlab.errors import LmlabError
from lmlab.specs import parse
from lmlab.text import chunks, subword
from lmlab.text.measures import scan


def write_rows(path, texts):
    return write_jsonl(path, ({"text": text} for text in texts))


def test_the_sample_dump_gives_clean_articles_in_sensible_splits(corpus, records):
    wiki = corpus("wiki", "bpe")
    train, val, test = records(wiki)
    assert wiki.tokenizer.size == 2048
    assert len({article.partition("\n")[0] for article in train + val + test}) == 106
    assert not re.search(r"\[\[|\{\{|<ref|'''|==|thumb\||Category:|&nbsp;", "".join(train + val + test))
    assert all(0.04 < held.bytes / wiki.train.bytes < 0.08 for held in (wiki.val, wiki.test))
    assert wiki.train.bytes / len(wiki.train.tokens) > 2.9


@pytest.mark.parametrize("unit", ["document", "line"])
@pytest.mark.parametrize("tokenizer", ["bpe", "unigram", "char", "word"])
def test_streamed_tokens_and_counts_are_those_of_the_whole_records(corpus, tmp_path, monkeypatch, tokenizer, unit):
    for module, name in ((reading, "BLOCK"), (spool, "BLOCK"), (chunks, "BATCH")):
        monkeypatch.setattr(module, name, 1001)
    text = prose(300) + "\n\n" + prose(400).replace("\n", " ") + "x" * 9000 + "\n" + "语言" * 3000
    made = corpus(tokenizer=tokenizer, train=save(tmp_path / "a.txt", text + " a" * 3000), unit=unit, **WHOLE)
    texts = (text + " a" * 3000).split("\n") if unit == "line" else [text + " a" * 3000]
    specials = made.tokenizer.specials
    expected = [specials.bos] + [token for one in texts for token in [*made.tokenizer.encode(one), specials.eos]]
    assert made.train.tokens.tolist() == expected
    assert made.train.bytes == sum(len(one.encode()) + (unit == "line") for one in texts)
    assert made.train.words == scan(texts).words.sum()
    assert (made.train.documents, made.unit, made.val, made.test) == (len(texts), unit, None, None)


def test_words_come_in_lines_and_an_empty_line_is_a_sentence(corpus, records, tmp_path):
    made = corpus(tokenizer="word", train=save(tmp_path / "a.txt", "the cat\n\n \nsat <unk>\n"), **WHOLE)
    assert records(made)[0] == ["the cat", "", "", "sat <unk>"]


def test_a_vocabulary_beyond_16_bits_is_stored_whole(corpus, records, tmp_path):
    text = " ".join(map(str, range(70_000)))
    assert records(corpus(tokenizer="word", train=save(tmp_path / "a.txt", text), **WHOLE))[0] == [text]


@pytest.mark.parametrize("text", [prose(500), prose(500).replace("\n", " "), "语言" * 4001], ids=["lines", "one", "zh"])
def test_a_single_text_gives_up_its_whole_last_tenth(corpus, records, tmp_path, text):
    [train], [val], test = records(corpus(train=save(tmp_path / "a.txt", text), holdout=0.1, test="none"))
    assert train + val == text and test == []
    assert int(0.9 * len(text)) - 100 < len(train) <= int(0.9 * len(text))


@pytest.mark.parametrize("count", [1, 2, 3, 10, 100])
def test_any_number_of_files_gives_three_splits_that_hold_the_text_once(corpus, records, tmp_path, count):
    texts = [prose(60, seed) for seed in range(count)]
    for number, text in enumerate(texts):
        save(tmp_path / "in" / f"{number}.txt", text)
    made = corpus(train=tmp_path / "in")
    found = [text for split in records(made) for text in split]
    assert sorted("".join(found).splitlines()) == sorted("".join(texts).splitlines())
    assert all(0.03 < held.bytes / made.train.bytes < 0.15 for held in (made.val, made.test))
    assert count < 10 or sorted(found) == sorted(texts)


@pytest.mark.parametrize("distinct", [3, 400])
@pytest.mark.parametrize("rows", [True, False])
def test_duplicates_stay_together_whatever_the_order(corpus, records, tmp_path, rows, distinct):
    def split(lines):
        path = write_rows(tmp_path / "a", lines) if rows else save(tmp_path / "a", "\n".join(lines))
        return [set(split) for split in records(corpus(tokenizer="bpe", train=path, unit="line"))]

    lines = prose(distinct).splitlines() * 3
    train, val, test = split(lines)
    assert val and test and len(train) + len(val) + len(test) == distinct and train | val | test == set(lines)
    assert split(sorted(lines)) == [train, val, test]


def test_splits_follow_the_data_seed_and_not_the_tokenizer(corpus, records, tmp_path):
    path = write_rows(tmp_path / "a.jsonl", [prose(3, seed) for seed in range(100)])

    def val(**keys):
        return " ".join(records(corpus(train=path, **keys))[1]).split()

    assert val() == val(tokenizer="word") == val(tokenizer="bpe") != val(seed=1)


@pytest.mark.parametrize("unit", ["line", None])
def test_held_out_splits_are_capped(corpus, tmp_path, unit):
    made = corpus(train=save(tmp_path / "a.txt", prose(3000)), holdout_bytes=1000, unit=unit)
    assert 900 < made.val.bytes < 1300 and 900 < made.test.bytes < 1300


def test_the_tokenizer_sees_only_the_training_split(corpus, records, tmp_path):
    made = corpus(tokenizer="word", train=save(tmp_path / "a.txt", prose(200) + "secret\n"))
    assert records(made)[2][-1] == "<unk>"


def test_a_held_out_file_in_the_training_folder_is_not_trained_on(corpus, records, tmp_path, caplog):
    save(tmp_path / "in/train.txt", "ab")
    made = corpus(train=tmp_path / "in", val=save(tmp_path / "in/val.txt", "ba"), test="none")
    assert records(made) == [["ab"], ["ba"], []] and "left out of training" in caplog.text


def test_documents_shared_with_a_given_split_are_reported_on_every_start(corpus, tmp_path, caplog):
    train, val = write_rows(tmp_path / "a", ["a", "b", "c"]), write_rows(tmp_path / "b", ["c", "d", "a"])
    for _ in range(2):
        corpus(train=train, val=val, test="none")
    assert len(re.findall("also in the training data.*: 2", caplog.text)) == 2


def test_folders_globs_lists_and_numbers_name_files(corpus, records, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("2024/a [1].txt", "2024/语 料/b.txt", "2024/.DS_Store", "2024/.git/c", "2024/Thumbs.db"):
        save(tmp_path / name, Path(name).name)
    for train in (2024, "2024/**/*.txt", "2024/**", ["2024/a [1].txt", "2024/语 料"]):
        assert records(corpus(train=train, **WHOLE))[0] == ["a [1].txt", "b.txt"]


def test_a_limit_counts_documents_or_lines_or_bytes(corpus, records, tmp_path):
    rows, text = write_rows(tmp_path / "a", ["a\nb", "c", "d"]), save(tmp_path / "b", "a\nb\n" + "语" * 1000)
    assert records(corpus(train=rows, limit=2, **WHOLE))[0] == ["a\nb", "c"]
    assert records(corpus(train=text, limit=2, **WHOLE))[0] == ["a\nb\n"]
    assert records(corpus(train=text, limit="0.2KB", **WHOLE))[0] == ["a\nb\n" + "语" * 65]


def test_a_fixed_word_list_is_the_whole_vocabulary(corpus, records, tmp_path):
    vocab = save(tmp_path / "vocab.txt", "<unk>\n</s>\ncat 12\n\nnever\ncat\n")
    made = corpus(tokenizer="word", pieces={"vocab": str(vocab)}, train=save(tmp_path / "a", "the cat"), **WHOLE)
    assert made.tokenizer.size == 4 + 2 and records(made)[0] == ["<unk> cat"]


@pytest.mark.parametrize("inside", ["model/tokenizer", "tokenizer"])
def test_a_run_or_bundle_lends_its_tokenizer(corpus, tmp_path, inside):
    path = save(tmp_path / "b", prose(50, seed=1))
    for text in (prose(50), "other letters"):
        first = corpus(tokenizer="bpe", train=save(tmp_path / "a", text), **WHOLE)
        first.tokenizer.save(tmp_path / "run" / inside)
        second = corpus(pieces={"source": str(tmp_path / "run")}, train=path, **WHOLE)
        assert second.train.tokens[1:-1].tolist() == first.tokenizer.encode(prose(50, seed=1))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "data.train="),
        ({"train": "gone/*.txt"}, "does not exist"),
        ({"train": "good", "val": "gone"}, "data.val"),
        ({"train": "folder"}, "holds no files"),
        ({"train": "empty"}, "empty holds no text"),
        ({"train": "good", "test": "blank"}, "blank holds no text"),
        ({"train": "tiny"}, "too little text.*data.val=none"),
        ({"train": "bad.jsonl"}, "line 2"),
        ({"train": "good", "text": "body"}, "without columns"),
        ({"train": "good", "limit": "lots"}, "data.limit"),
        ({"train": "good", "holdout": 0.5}, "no training text"),
        ({"train": "good", "tokenizer": "bpe", "pieces": {"size": 9}}, "too small"),
        ({"train": "good", "pieces": {"vocab": "good"}}, "tokenizer=word"),
        ({"train": "good", "pieces": {"size": 900, "source": "run"}}, "only one"),
        ({"train": "good", "tokenizer": "word", "pieces": {"vocab": "good"}}, "line 1: several words"),
        ({"data": "wiki", "train": "good"}, "data=files"),
        ({"data": "hub"}, "data.name"),
    ],
)
def test_bad_input_is_explained_and_leaves_no_cache(corpus, tmp_path, monkeypatch, own_cache, keys, message):
    monkeypatch.chdir(tmp_path)
    files = {"good": prose(50), "empty": "", "blank": " \n\n", "tiny": "hi", "bad.jsonl": '{"text": "a"}\n{'}
    for name, text in (files | {"folder/.hidden": "a"}).items():
        save(tmp_path / name, text)
    with pytest.raises(LmlabError, match=message):
        corpus(**keys)
    assert not list(own_cache.glob("corpora/*"))


def test_a_store_is_read_only_and_pickles_without_its_tokens(corpus, tmp_path):
    train = corpus(train=save(tmp_path / "a.txt", prose(500))).train
    assert not train.tokens.flags.writeable and len(pickle.dumps(train)) < 1000
    assert np.array_equal(pickle.loads(pickle.dumps(train)).tokens, train.tokens)


@pytest.mark.parametrize("unit", ["document", "line"])
def test_memory_does_not_grow_with_a_corpus_on_one_line(corpus, tmp_path, monkeypatch, unit):
    for module, name in ((reading, "BLOCK"), (spool, "BLOCK"), (chunks, "BATCH")):
        monkeypatch.setattr(module, name, 1 << 14)
    monkeypatch.setitem(subword.SAMPLE_BYTES, "bpe", 30_000)
    peaks = []
    for copies in (1, 10, 100):
        path = save(tmp_path / "a.txt", prose(600).replace("\n", " ") * copies)
        tracemalloc.start()
        corpus(tokenizer="bpe", train=path, unit=unit, holdout_bytes=2000)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


@pytest.mark.parametrize("path", sorted(Path(lmlab.conf.__file__).parent.glob("data/[!_]*.yaml")), ids=lambda p: p.stem)
def test_every_source_is_described_and_parses(preset, path):
    needed = {"files": {"train": "a.txt"}, "hub": {"name": "a/b"}}.get(path.stem, {})
    spec = parse(DataSpec, preset("data", path.stem) | needed, "data")
    assert path.read_text(encoding="utf-8").startswith("# ")
    assert needed or spec.kind != "hub" or re.fullmatch("[0-9a-f]{40}|refs/convert/parquet|main", spec.revision)


def test_a_run_is_no_data_but_a_project_with_like_names_is(trained_run, tmp_path):
    for folder in ("model", "checkpoints", "data"):
        (tmp_path / folder).mkdir()
    (tmp_path / "config.yaml").write_text("rate: 1\n")
    (text := tmp_path / "data" / "a.json").write_text("[]")
    shutil.copytree(trained_run, tmp_path / "data" / "run")
    assert expand(f"{tmp_path}/data/**/*.json", "data.train") == expand(f"{tmp_path}/data", "data.train") == [text]
