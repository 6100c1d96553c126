"""data=hub through the real clients, against a small imitation of the hub on loopback."""

import hashlib
import io
import json
import re
import time
from pathlib import PurePosixPath
from urllib.parse import parse_qs, unquote, urlsplit

import datasets
import pyarrow
import pyarrow.parquet
import pytest
from tests.hub import Handler, serving

from lmlab.data.records import Labelled, Pair, Question, Span, Tagged
from lmlab.errors import LmlabError

STORIES = [f"Story number {number}." for number in range(100)]


def parquet(texts):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"id": range(len(texts)), "text": texts}), buffer)
    return buffer.getvalue()


class Hub(Handler):
    """Serves `server.files` as the one data set `server.name`."""

    def do_GET(self):
        files, path = self.server.files, unquote(urlsplit(self.path).path)
        path = path.replace("refs/convert/parquet", "convert")
        self.commit = hashlib.sha1(b"".join(files.values())).hexdigest()
        entries = [{"type": "file", "path": name, "size": len(files[name]), "oid": "0" * 40} for name in files]
        route = re.fullmatch(rf"(?:/api)?/datasets/{self.server.name}(?:/([\w-]+)/([^/]+)/?(.*))?", path)
        if not route:
            return self.reply(404, code="RepoNotFound")
        action, revision, name = route.groups()
        if revision not in (None, "main", "convert", self.commit):
            return self.reply(404, code="RevisionNotFound")
        if action in (None, "revision"):
            return self.reply(200, json.dumps({"id": self.server.name, "sha": self.commit}).encode())
        folders = {str(folder) for file in files for folder in PurePosixPath(file).parents[:-1]}
        entries += [{"type": "directory", "path": folder, "oid": "0" * 40} for folder in folders]
        if action == "tree" and (not name or name in folders):
            below = [entry for entry in entries if entry["path"].startswith(name and f"{name}/")]
            if "recursive=true" not in self.path.lower():
                below = [entry for entry in below if entry["path"].rpartition("/")[0] == name]
            return self.reply(200, json.dumps(below).encode())
        if action == "paths-info":
            asked = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["paths"]
            return self.reply(200, json.dumps([entry for entry in entries if entry["path"] in asked]).encode())
        if action != "resolve" or name not in files:
            return self.reply(404, code="EntryNotFound")
        if span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            return self.reply(206, files[name][int(span[1]) : int(span[2]) + 1])
        return self.reply(200, files[name])

    do_HEAD = do_POST = do_GET

    def reply(self, status, body=b"", code=""):
        self.send(status, body, {"X-Error-Code": code, "X-Repo-Commit": self.commit, "ETag": '"1"'})


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serving(Hub, tmp_path / "hub") as server:
        server.name = "someone/stories"
        server.files = {
            "train.parquet": parquet([*STORIES, ""]),
            "validation.parquet": parquet(["Story\n", "", "number\n"]),
        }
        monkeypatch.setattr(datasets.config, "HF_ENDPOINT", server.url)
        monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
        monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
        yield server


def test_a_data_set_is_read_quietly_and_split(hub, corpus, records, caplog, capfd):
    train, val, test = records(corpus("hub", "bpe", name=hub.name))
    assert val and test and sorted(train + val + test) == sorted(STORIES)
    assert "rows without text skipped: 1" in caplog.text
    assert {record.name for record in caplog.records} == {"lmlab"} and capfd.readouterr() == ("", "")


def test_named_splits_a_limit_and_rows_that_are_lines(hub, corpus, records):
    made = corpus("hub", name=hub.name, val="validation", test="none", limit=2, rows_are_lines=True)
    assert records(made) == [["Story number 0.\nStory number 1.\n"], ["Story\n\nnumber\n"], []]


def test_a_new_commit_is_read_again_and_the_last_one_serves_offline(hub, corpus, records, caplog):
    first = corpus("hub", name=hub.name)
    hub.files["train.parquet"] = parquet(STORIES[:50])
    second = corpus("hub", name=hub.name)
    assert sum(map(len, records(second))) == 50
    hub.stop()
    assert corpus("hub", name=hub.name).fingerprint == second.fingerprint != first.fingerprint
    assert "as last seen" in caplog.text


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"name": "someone/else"}, "someone/else was not found"),
        ({"name": "not a name"}, "was not found"),
        ({"revision": "v9"}, "no such revision"),
        ({"config": "large"}, "large.*default"),
        ({"val": "dev"}, "dev.*validation"),
        ({"text": "body"}, 'Its columns are "id", "text"'),
        ({"pieces": {"source": "someone/model"}}, "tokenizer.source: .*someone/model was not found"),
    ],
)
def test_a_wrong_name_is_explained(hub, corpus, own_cache, keys, message):
    with pytest.raises(LmlabError, match=message):
        corpus("hub", **{"name": hub.name} | keys)
    assert not list(own_cache.glob("corpora/*"))


@pytest.mark.parametrize(
    "keys", [{"data": "tinystories"}, {"data": "hub", "name": "a/b"}, {"data": "wiki", "pieces": {"source": "a/b"}}]
)
def test_an_unreachable_hub_fails_within_seconds(hub, corpus, own_cache, keys):
    hub.stop()
    start = time.monotonic()
    with pytest.raises(LmlabError, match="HF_ENDPOINT"):
        corpus(**keys)
    assert time.monotonic() - start < 8 and not list(own_cache.glob("corpora/*"))


def typed(columns, **features):
    buffer, table = io.BytesIO(), datasets.Dataset.from_dict(columns)
    pyarrow.parquet.write_table(table.cast(datasets.Features(table.features | features)).data.table, buffer)
    return buffer.getvalue()


def test_glue_has_its_own_class_names_and_split_names_and_hides_its_test_labels(hub, examples, capfd):
    classes = ["entailment", "neutral", "contradiction"]

    def split(labels):
        columns = {"premise": STORIES[:6], "hypothesis": STORIES[6:12], "label": labels, "idx": list(range(6))}
        return typed(columns, label=datasets.ClassLabel(names=classes))

    labels = {"train": [2, 1, 0] * 2, "validation_matched": [1] * 6, "test_matched": [-1] * 6}
    listed = [{"split": name, "path": f"mnli/{name}-*"} for name in labels]
    hub.name = "nyu-mll/glue"
    hub.files = {f"mnli/{name}-00000-of-00001.parquet": split(own) for name, own in labels.items()}
    card = {"configs": [{"config_name": name, "data_files": listed} for name in ("mnli", "other")]}
    hub.files["README.md"] = f"---\n{json.dumps(card)}\n---\n".encode()
    capfd.readouterr()
    made = examples(data="glue", config="mnli", revision=None)
    assert made.labels == tuple(classes) and made.test is None and len(made.train) == 6
    assert made.val[0] == Labelled(STORIES[0], STORIES[6], ("neutral",)) and capfd.readouterr().out == ""
    with pytest.raises(LmlabError, match="labels are hidden"):
        examples(data="glue", config="mnli", revision=None, test="test")
    with pytest.raises(LmlabError, match=r"mnli.*data\.config"):
        examples(data="glue", revision=None)
    hub.stop()
    assert examples(data="glue", config="mnli", revision=None).fingerprint == made.fingerprint


def test_conll2003_gives_the_names_of_its_entity_tags(hub, examples):
    columns = {"id": ["0"], "tokens": [["EU", "rejects"]], "pos_tags": [[0, 1]], "ner_tags": [[1, 0]]}
    names = {"pos_tags": ["NNP", "VBZ"], "ner_tags": ["O", "B-ORG"]}
    content = typed(columns, **{key: datasets.List(datasets.ClassLabel(names=own)) for key, own in names.items()})
    hub.name = "eriktks/conll2003"
    hub.files = {f"conll2003/{split}/0000.parquet": content for split in ("train", "validation", "test")}
    made = examples("tag", "conll2003")
    assert made.train == made.val == made.test == [Tagged(("EU", "rejects"), ("B-ORG", "O"))]
    assert made.labels == ("O", "B-ORG") and examples("tag", "conll2003", label="pos_tags").labels == ("NNP", "VBZ")


def test_squad_gives_its_spans(hub, examples):
    answers = [{"text": ["Bern"], "answer_start": [9]}]
    content = typed({"id": ["x"], "title": ["T"], "context": ["Bern, in Bern"], "question": ["?"], "answers": answers})
    hub.name, hub.files = "rajpurkar/squad", {"train.parquet": content, "validation.parquet": content}
    made = examples("qa", "squad", config=None, revision=None)
    assert made.train == made.val == [Question("?", "Bern, in Bern", (Span("Bern", 9),))]


def test_multi30k_and_wmt14_go_from_english_to_german(hub, examples):
    row, splits = {"de": "Ein Hund.", "en": "A dog."}, ("train", "validation", "test")
    hub.name, hub.files = (
        "bentrevett/multi30k",
        {f"{s}.jsonl": json.dumps(row).encode() for s in ("train", "val", "test")},
    )
    multi30k = examples("translate", "multi30k")
    content = typed({"translation": [row]}, translation=datasets.Translation(["de", "en"]))
    hub.name, hub.files = "wmt/wmt14", {f"de-en/{split}-00000-of-00001.parquet": content for split in splits}
    listed = [{"split": split, "path": f"de-en/{split}-*"} for split in splits]
    card = {"configs": [{"config_name": name, "data_files": listed} for name in ("cs-en", "de-en")]}
    hub.files["README.md"] = f"---\n{json.dumps(card)}\n---\n".encode()
    for made in (multi30k, examples("translate", "wmt14")):
        assert made.train == made.val == made.test == [Pair("A dog.", "Ein Hund.")]
