"""wandb runs offline here. What would go to its server is tested on a mock."""

import json
import struct
from unittest.mock import MagicMock

import pytest
import wandb
from tests.training.jobs import make_jobs
from tests.training.runs import crash_after, curves
from wandb.proto.wandb_internal_pb2 import Record

import lmlab

BLOCK, HEADER = 32768, 7


@pytest.fixture(autouse=True)
def no_key(tmp_path, monkeypatch):
    for name in ("WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE", "WANDB_MODE"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "NETRC", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    yield
    wandb.teardown()


def records(file):
    """LevelDB's log: blocks of chunks, each with a checksum, a length and a kind. Kinds 1 and 4 end a record."""
    raw, at, pending = file.read_bytes(), HEADER, b""
    while (at := at + (-at % BLOCK if -at % BLOCK < HEADER else 0)) < len(raw):
        _, length, kind = struct.unpack_from("<IHB", raw, at)
        pending, at = pending + raw[at + HEADER :][:length], at + HEADER + length
        if kind in (1, 4):
            yield Record.FromString(pending)
            pending = b""


def read_back(file):
    def values(items):
        return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}

    found = list(records(file))
    (run, *_), (end,) = ([getattr(each, kind) for each in found if each.HasField(kind)] for kind in ("run", "exit"))
    return (
        run,
        values(run.config.update),
        [values(each.history.item) for each in found if each.HasField("history")],
        end,
    )


def test_an_offline_run_holds_the_config_the_curves_and_samples_and_is_the_same_on_resume(small, tmp_path):
    job = [*small, "budget.steps=10", "logger=wandb", "logger.project=mine", f"run_dir={tmp_path / 'run'}"]
    with crash_after(5):
        lmlab.train(job)
    (first,) = tmp_path.glob("run/wandb/offline-run-*/*.wandb")
    crashed, _, _, end = read_back(first)
    assert end.exit_code == 1
    first.unlink()
    path = lmlab.train([f"resume={tmp_path / 'run'}", "logger.mode=offline"]).path
    (second,) = path.glob("wandb/offline-run-*/*.wandb")
    run, config, history, end = read_back(second)
    assert (run.run_id, run.project, end.exit_code) == (crashed.run_id, "mine", 0)
    assert (config["model"]["width"], config["budget"]["steps"]) == (32, 10)
    for name in ("train/loss", "val/loss", "lr"):
        sent = {row["_step"]: row[name] for row in history if name in row}
        assert sent == {row["step"]: row[name] for row in curves(path) if name in row}
    (table,) = second.parent.glob("files/media/table/samples*")
    assert json.loads(table.read_bytes())["columns"] == ["input", "output"]


@pytest.fixture
def server(monkeypatch):
    run = MagicMock(step=0)
    monkeypatch.setattr(wandb, "login", lambda **_: True)
    monkeypatch.setattr(wandb, "init", MagicMock(return_value=run))
    return run


@pytest.mark.parametrize("name", ["masked", "translation", "classification", "vectors", "counts"])
def test_every_kind_of_model_sends_samples(name, server, text_file, tmp_path):
    text = ["data=files", f"data.train={text_file}"]
    jobs = make_jobs(tmp_path, text_file) | {"vectors": ["model=word2vec", *text], "counts": ["model=ngram", *text]}
    lmlab.train([*jobs[name], "logger=wandb", f"run_dir={tmp_path / 'run'}"])
    assert len(server.log.call_args.args[0]["samples"].data) == 8
    assert wandb.init.call_args.kwargs["resume"] == "allow"


@pytest.mark.parametrize("failing", ["init", "log", "finish"])
def test_a_failing_logger_does_not_end_the_run(failing, server, small, tmp_path, caplog):
    (wandb.init if failing == "init" else getattr(server, failing)).side_effect = wandb.Error("gone")
    run = lmlab.train([*small, "budget.steps=4", "logger=wandb", f"run_dir={tmp_path / 'run'}"])
    assert run.metrics["train/steps"] == 4 and caplog.text.count("Going on without wandb") == 1


def test_the_local_logger_leaves_wandb_alone_even_with_a_key(server, small, tmp_path):
    lmlab.train([*small, "budget.steps=2", f"run_dir={tmp_path / 'run'}"])
    assert not wandb.init.called
