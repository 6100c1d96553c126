"""Hub ids through the real client, against a small imitation of the hub on loopback."""

import hashlib
import os
import subprocess
import sys

import pytest
import torch
from huggingface_hub import constants
from tests.hf.references import edit, save_model
from tests.hub import Handler, serving

from lmlab.bundles.hf import read_model
from lmlab.errors import LmlabError

NAME = "someone/tiny"


class Hub(Handler):
    """Serves `server.folder` as the one model NAME."""

    def do_GET(self):
        model, _, rest = self.path[1:].partition("/resolve/")
        file = self.server.folder / rest.partition("/")[2]
        self.server.asked.append((self.command, file.name))
        if model != NAME:
            status, code = (403, "GatedRepo") if model == "someone/gated" else (404, "RepoNotFound")
        else:
            status, code = (200, "") if file.is_file() else (404, self.server.no_file)
        body = file.read_bytes() if status == 200 else b""
        self.send(
            status, body, {"X-Error-Code": code, "X-Repo-Commit": "1" * 40, "ETag": hashlib.sha1(body).hexdigest()}
        )

    do_HEAD = do_GET


@pytest.fixture
def hub(tmp_path, in_empty_folder):
    with serving(Hub, tmp_path / "cache") as server:
        server.folder, server.asked, server.no_file = tmp_path / "served", [], "EntryNotFound"
        save_model(server.folder, "bert", "classify")
        yield server


def downloaded(hub):
    return {name for command, name in hub.asked if command == "GET"}


def test_only_what_is_needed_is_fetched_and_only_once(hub, capfd):
    for spare in ("pytorch_model.bin", "vocab.txt", "README.md"):
        (hub.folder / spare).write_text("not needed")
    capfd.readouterr()
    first = read_model(NAME, "model")
    assert downloaded(hub) == {"config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"}
    assert capfd.readouterr() == ("", "")
    hub.asked.clear()
    torch.testing.assert_close(read_model(NAME, "model").weights, first.weights)
    assert not hub.asked


def test_a_mirror_that_gives_no_reasons_fills_the_cache_for_offline_use(hub, monkeypatch):
    hub.no_file = ""
    labels = read_model(NAME, "model").head.labels
    hub.asked.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert read_model(NAME, "model").head.labels == labels
    with pytest.raises(LmlabError, match="HF_HUB_OFFLINE"):
        read_model("someone/else", "model")
    assert not hub.asked


def test_a_cached_model_opens_when_the_hub_is_down(hub):
    hub.no_file = ""
    labels = read_model(NAME, "model").head.labels
    hub.stop()
    assert read_model(NAME, "model").head.labels == labels


def test_an_unsupported_model_is_refused_before_its_weights_are_fetched(hub):
    edit(hub.folder / "config.json", is_decoder=True)
    with pytest.raises(LmlabError, match="is_decoder=true"):
        read_model(NAME, "model")
    assert downloaded(hub) == {"config.json"}


def test_failures_name_the_setting_and_the_cause(hub):
    with pytest.raises(LmlabError, match=r"^model.source: someone/else does not exist here, and the hub .* not found"):
        read_model("someone/else", "model.source")
    with pytest.raises(LmlabError, match="is gated"):
        read_model("someone/gated", "model.source")
    (hub.folder / "config.json").unlink()
    with pytest.raises(LmlabError, match=r"has no config\.json"):
        read_model(NAME, "model.source")
    hub.stop()
    with pytest.raises(LmlabError, match="Check the name, the network"):
        read_model("someone/else", "model.source")


def test_a_mistyped_run_is_not_sent_to_the_hub(hub, tmp_path):
    (tmp_path / "runs").mkdir()
    code = "from lmlab.bundles.hf import read_model; read_model('runs/my-gpt', 'model')"
    settings = {"HF_ENDPOINT": constants.ENDPOINT, "HF_HUB_CACHE": constants.HF_HUB_CACHE, "HF_HUB_OFFLINE": "0"}
    result = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | settings, capture_output=True, text=True, check=False
    )
    assert "LmlabError: model: runs/my-gpt does not exist here, and the hub" in result.stderr
    assert not hub.asked
