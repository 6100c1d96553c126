import random
import resource
import shutil
import signal
import time
from contextlib import contextmanager

import pytest
import torch
from tests.training.jobs import LMLAB, finish, make_jobs, start, wait_until
from tests.training.runs import checkpoint, crash_after, curves, weights

import lmlab
from lmlab import LmlabError
from lmlab.objectives.causal import CausalModel
from lmlab.training.module import TrainingModule


def assert_equal_runs(found, expected):
    torch.testing.assert_close(weights(found), weights(expected), atol=0, rtol=0)
    for part in ("state_dict", "optimizer"):
        torch.testing.assert_close(checkpoint(found)[part], checkpoint(expected)[part], atol=0, rtol=0)


def _shown(run):
    return max((row["step"] for row in curves(run)), default=0) if (run / "history.csv").exists() else 0


@pytest.mark.parametrize(
    ("kills", "trainer"),
    [(3, "cpu"), pytest.param(20, "cpu", marks=pytest.mark.slow), pytest.param(20, "ddp", marks=pytest.mark.slow)],
)
def test_kills_at_random_moments_change_no_bit(kills, trainer, small, tmp_path):
    steps, draw, run = 40 * kills, random.Random(0), tmp_path / "run"
    job = [*small, "model.dropout=0.1", f"budget.steps={steps}", f"trainer={trainer}", "trainer.device=cpu"]
    job.append(f"trainer.validations={steps // 4}")
    unbroken = lmlab.train([*job, f"run_dir={tmp_path / 'unbroken'}"]).path
    command, done = [*job, "trainer.checkpoint_seconds=1e-9", f"run_dir={run}"], 0
    drafts = [run / "checkpoints" / ".last.ckpt.draft", run / ".model.draft", run]  # in a save, in another, or anywhere
    for kill in range(kills):
        process = start([*LMLAB, *command])
        wait_until(lambda done=done: _shown(run) > done, process, pause=0.02)
        time.sleep(draw.uniform(0, 0.1))
        wait_until(drafts[kill % 3].exists, process)
        process.kill()
        finish(process, -signal.SIGKILL)
        command, done = [f"resume={run}"], checkpoint(run)["progress"]["steps"]
    assert done < steps
    assert_equal_runs(lmlab.train(command).path, unbroken)
    assert curves(run) == curves(unbroken)
    assert {path.name for path in run.glob("checkpoints/*ckpt*")} == {"last.ckpt", "before_decay.ckpt"}


def test_a_model_survives_a_kill_between_its_two_renames(train, tmp_path):
    first = train("budget.steps=4")
    (first.path / "metrics.json").unlink()
    (first.path / "model").rename(first.path / ".model.old")
    assert train("budget.steps=4").metrics == first.metrics


@pytest.mark.parametrize(
    "schedule", [[], ["optim.decay=1"], ["optim.schedule=constant"], ["optim.schedule=constant", "optim.average=0.3"]]
)
def test_an_extended_run_equals_one_that_had_the_budget_from_the_start(schedule, train):
    job = ["model=lstm", "optim.warmup=0", "data.val=none", *schedule]
    short = train(*job, "budget.steps=20")
    before = weights(short.path)
    for steps in (30, 50):
        extended = lmlab.train([f"resume={short.path}", f"budget.steps={steps}"])
    fresh = train(*job, "budget.steps=50", name="fresh")
    assert_equal_runs(extended.path, fresh.path)
    assert curves(extended.path) == curves(fresh.path)
    torch.testing.assert_close(weights(short.path / "earlier" / "20-steps"), before, atol=0, rtol=0)
    assert lmlab.train([f"resume={short.path}", "budget.steps=50"]).metrics == extended.metrics


def test_an_extension_starts_before_the_decay_and_does_not_warm_up_again(train, caplog):
    run = train("budget.steps=20", "optim.warmup=0.2", "optim.decay=0.5")
    with pytest.raises(LmlabError, match="larger budget"):
        lmlab.train([f"resume={run.path}", "budget.steps=15"])
    rates = [row["lr"] for row in curves(lmlab.train([f"resume={run.path}", f"budget.tokens={100 * 256}"]).path)]
    assert "Resuming after step 10" in caplog.text and len(rates) == 100
    assert set(rates[4:50]) == {max(rates)} and rates[50] < rates[49]


def test_a_run_without_its_checkpoints_loses_nothing_to_a_new_budget(train):
    run = train("budget.steps=10")
    shutil.rmtree(run.path / "checkpoints")
    with pytest.raises(LmlabError, match="larger budget"):
        lmlab.train([f"resume={run.path}", "budget.steps=3"])
    with crash_after(5):
        lmlab.train([f"resume={run.path}", "budget.steps=20"])
    assert lmlab.train([f"resume={run.path}"]).metrics["train/steps"] == 20
    assert lmlab.train([f"resume={run.path / 'earlier' / '10-steps'}"]).metrics == run.metrics


def test_an_unfinished_run_that_starts_afresh_can_still_be_finished(train, tmp_path):
    job = ["budget.steps=10", "optim.decay=1", "trainer.checkpoint_seconds=1e-9"]
    with crash_after(8):
        train(*job)
    lmlab.train([f"resume={tmp_path / 'run'}", "budget.steps=11"])
    kept = tmp_path / "run" / "earlier" / "8-steps"
    assert checkpoint(kept)["progress"]["steps"] == 8
    assert_equal_runs(lmlab.train([f"resume={kept}"]).path, train(*job, name="unbroken").path)


def test_a_run_that_was_ended_early_is_extended_from_where_it_was_stopped(train, tmp_path, caplog):
    with crash_after(10):
        train("budget.steps=100", "trainer.checkpoint_seconds=1e-9")
    for steps in (12, 40):
        lmlab.train([f"resume={tmp_path / 'run'}", f"budget.steps={steps}"])
    assert caplog.text.count("Resuming after step 10") == 2


@contextmanager
def files_of_at_most(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("validations", [1, 10], ids=["checkpoint", "model"])
def test_a_full_disk_says_how_to_go_on_and_spoils_nothing(validations, train, tmp_path):
    job = ["budget.steps=10", "trainer.checkpoint_seconds=1e-9", f"trainer.validations={validations}"]
    with crash_after(4):
        train(*job)
    with files_of_at_most(50_000), pytest.raises(LmlabError, match=r"(?s)File too large.*make room.*resume="):
        train(*job)
    assert checkpoint(tmp_path / "run")["progress"]["steps"] == 4
    assert_equal_runs(train(*job).path, train(*job, name="unbroken").path)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda loss: loss * torch.nan, r"loss became nan at step 5\. Lower optim\.lr"),
        (lambda loss: loss + (loss - loss).sqrt(), r"overflowed at step 5\. Lower optim\.lr"),  # in the gradient alone
        (lambda loss: torch.empty(2**60, dtype=torch.uint8), r"Out of memory\. Set trainer\.micro_batch below 8"),
    ],
)
def test_a_failing_step_says_what_to_change_and_keeps_the_last_good_checkpoint(
    fault, message, train, tmp_path, monkeypatch
):
    job, forward = ["budget.steps=10", "trainer.checkpoint_seconds=1e-9"], CausalModel.forward
    with crash_after(4):
        train(*job)
    before = (tmp_path / "run" / "checkpoints" / "last.ckpt").read_bytes()
    monkeypatch.setattr(CausalModel, "forward", lambda self, batch: fault(forward(self, batch)))
    with pytest.raises(LmlabError, match=message):
        train(*job)
    assert (tmp_path / "run" / "checkpoints" / "last.ckpt").read_bytes() == before


@pytest.mark.parametrize("name", ["causal", "masked", "denoising"])
def test_activation_checkpointing_keeps_less_and_changes_nothing(name, text_file, tmp_path, monkeypatch):
    job, step, kept = [*make_jobs(tmp_path, text_file)[name], "model.dropout=0.1"], TrainingModule.training_step, []

    def counted(self, batch):
        with torch.autograd.graph.saved_tensors_hooks(lambda t: kept[-1].append(t.numel()) or t, lambda t: t):
            step(self, batch)

    monkeypatch.setattr(TrainingModule, "training_step", counted)
    for choice in ("false", "true"):
        kept.append([])
        lmlab.train([*job, f"trainer.activation_checkpointing={choice}", f"run_dir={tmp_path / choice}"])
    assert_equal_runs(tmp_path / "true", tmp_path / "false")
    assert sum(kept[1]) < 0.5 * sum(kept[0])


@pytest.mark.parametrize("name", ["config.yaml", "checkpoints/last.ckpt", "metrics.json"])
def test_a_run_with_a_damaged_file_is_refused_by_its_name(name, trained_run, tmp_path):
    run = shutil.copytree(trained_run, tmp_path / "run")
    if name != "metrics.json":
        (run / "metrics.json").unlink()
    (run / name).write_bytes((run / name).read_bytes()[:40] + b"\0")
    with pytest.raises(LmlabError, match=name):
        lmlab.train([f"resume={run}"])
