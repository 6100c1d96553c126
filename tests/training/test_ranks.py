"""Real processes, over gloo on the loopback."""

import os
import signal
from pathlib import Path

import psutil
import pytest
import torch
from tests.training.jobs import (
    LMLAB,
    LOOPBACK,
    TORCHRUN,
    finish,
    free_port,
    make_jobs,
    start,
    train_on_ranks,
    wait_until,
)
from tests.training.runs import checkpoint, curves, metrics, weights

import lmlab
from lmlab import LmlabError
from lmlab.training.ranks import Ranks

VARIANTS = {
    "muon": ("causal", "optim=muon", "optim.average=0.5"),
    "sgd": ("causal", "optim=sgd"),
    "fewer rows than ranks": ("recurrent", "batch_size=2"),
    "recomputed": ("translation", "trainer.activation_checkpointing=true"),
}
TUNED = {"lora": ("causal", "task=clm", "adapter=lora"), "frozen": ("classification", "adapter=frozen")}
NAMES = ["causal", "masked", "translation", "classification", "recurrent", "denoising", "alignment", "two-way", "mixed"]
NAMES += [*VARIANTS, *TUNED]
STOPPED = {"ddp": "recurrent", "fsdp": "muon"}


@pytest.fixture(scope="module")
def jobs(tmp_path_factory, text_file, trained_run):
    jobs = make_jobs(tmp_path_factory.mktemp("data"), text_file)
    for name, (base, *more) in TUNED.items():
        kept = [setting for setting in jobs[base] if not setting.startswith(("model", "tokenizer"))]
        jobs[name] = ["model=pretrained", f"model.source={trained_run}", *kept, *more]
    return jobs | {name: [*jobs[base], *more] for name, (base, *more) in VARIANTS.items()}


@pytest.fixture(scope="module")
def alone(jobs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    plain = "trainer.activation_checkpointing=false"
    return {name: lmlab.train([*job, plain, f"run_dir={folder / name}"]).path for name, job in jobs.items()}


def split(jobs, strategy, folder):
    own = [f"trainer={strategy}", "trainer.micro_batch=2"]
    return [[*job, *own, f"run_dir={folder / name}"] for name, job in jobs.items()]


def stopped(jobs, strategy, run):
    longer = ["model.dropout=0.1", "budget.steps=50", "trainer.validations=10"]
    return [*jobs[STOPPED[strategy]], f"trainer={strategy}", *longer, f"run_dir={run}"]


@pytest.fixture(scope="module")
def on_two(jobs, tmp_path_factory):
    folder, listed = tmp_path_factory.mktemp("two"), []
    for strategy in STOPPED:
        listed += [*split(jobs, strategy, folder / strategy), stopped(jobs, strategy, folder / strategy / "unbroken")]
    train_on_ranks(2, listed)
    return folder


@pytest.fixture(scope="module", params=["ddp", pytest.param("fsdp", marks=pytest.mark.slow)])
def on_three(request, jobs, tmp_path_factory):
    train_on_ranks(3, split(jobs, request.param, folder := tmp_path_factory.mktemp("three")))
    return folder


def assert_same_run(found, expected, tolerance=1e-5):
    torch.testing.assert_close(weights(found), weights(expected), atol=tolerance, rtol=0)
    torch.testing.assert_close(*(checkpoint(run)["state_dict"] for run in (found, expected)), atol=tolerance, rtol=0)
    assert curves(found) == [pytest.approx(row, rel=tolerance, abs=0, nan_ok=True) for row in curves(expected)]
    figures = map(metrics, (found, expected))
    found, expected = ({name: value for name, value in each.items() if "second" not in name} for each in figures)
    assert found == pytest.approx(expected, rel=tolerance, abs=0)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
def test_two_ranks_give_the_weights_and_figures_of_one(strategy, name, on_two, alone):
    assert_same_run(on_two / strategy / name, alone[name])


@pytest.mark.parametrize("name", NAMES)
def test_three_ranks_give_the_weights_and_figures_of_one(name, on_three, alone):
    assert_same_run(on_three / name, alone[name])


def test_two_nodes_under_torchrun_make_one_run_folder(jobs, alone, tmp_path):
    nodes = [*TORCHRUN, "--nnodes=2", "--nproc-per-node=1", f"--master-port={free_port()}"]
    job, cache = ["-m", "lmlab", "train", *jobs["masked"], "trainer=ddp"], {"LMLAB_CACHE": str(tmp_path / "cache")}
    started = [start([*nodes, f"--node-rank={node}", *job], tmp_path, **LOOPBACK, **cache) for node in range(2)]
    first, second = map(finish, started)
    assert "2 ranks under ddp" in first and "Tokens" not in second
    (run,), (_,) = (tmp_path / "runs").iterdir(), (tmp_path / "cache" / "corpora").iterdir()
    assert_same_run(run, alone["masked"])


@pytest.mark.parametrize("strategy", STOPPED)
def test_a_signal_to_one_rank_saves_and_the_run_resumes_exactly_and_exports(strategy, jobs, on_two, tmp_path):
    process = start([*LMLAB, *stopped(jobs, strategy, run := tmp_path / "run")])
    wait_until((run / "checkpoints" / "last.ckpt").exists, process)
    psutil.Process(process.pid).children()[1].terminate()
    assert f"train resume={run}" in finish(process, 128 + signal.SIGTERM)
    assert checkpoint(run)["progress"]["steps"] < 50
    resumed = lmlab.train([f"resume={run}"])
    assert_same_run(run, on_two / strategy / "unbroken", tolerance=0)
    if strategy == "fsdp":
        model = resumed.load()
        model.export(tmp_path / "hf", "hf")
        exported = lmlab.load(tmp_path / "hf")
        assert exported.score("The cat").logprob == pytest.approx(model.score("The cat").logprob)


def test_a_requeued_slurm_job_goes_on_and_one_process_can_finish_it(jobs, tmp_path):
    job = [*jobs["recurrent"], "budget.steps=150", "trainer.validations=30"]
    given = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "2", "SLURM_NNODES": "1", "SLURM_NODELIST": "127.0.0.1"} | LOOPBACK
    saved, steps = tmp_path / "run" / "checkpoints" / "last.ckpt", [0]

    def has_gone_on():
        return saved.exists() and checkpoint(tmp_path / "run")["progress"]["steps"] > steps[-1]

    for _ in range(2):
        command, port = [*LMLAB, *job, "trainer=fsdp", f"run_dir={tmp_path / 'run'}"], free_port()
        tasks = [start(command, SLURM_PROCID=n, SLURM_LOCALID=n, MASTER_PORT=port, **given) for n in "01"]
        wait_until(has_gone_on, tasks[0], pause=0.05)
        for task in tasks:
            task.send_signal(signal.SIGUSR1)
        first, _ = (finish(task, 128 + signal.SIGUSR1) for task in tasks)
        assert (f"Resuming after step {steps[-1]}" in first) == (steps[-1] > 0)
        steps.append(checkpoint(tmp_path / "run")["progress"]["steps"])
    resumed = lmlab.train([f"resume={tmp_path / 'run'}", "trainer=cpu"]).path
    assert_same_run(resumed, lmlab.train([*job, f"run_dir={tmp_path / 'alone'}"]).path, tolerance=1e-4)


@pytest.mark.parametrize("victim", ["rank", "parent"])
def test_no_process_outlives_one_that_is_killed(victim, jobs, tmp_path):
    job = [*jobs["causal"], "trainer=ddp", "budget.steps=100000", "trainer.checkpoint_seconds=0.1"]
    process = start([*LMLAB, *job, f"run_dir={tmp_path}"])
    wait_until((tmp_path / "checkpoints" / "last.ckpt").exists, process)
    ranks = psutil.Process(process.pid).children()
    assert {link.laddr.ip for rank in ranks for link in rank.net_connections()} == {"127.0.0.1"}
    (ranks[1] if victim == "rank" else process).kill()
    output = finish(process, 1 if victim == "rank" else -signal.SIGKILL)
    assert "Traceback" not in output and ("was killed" in output) == (victim == "rank")
    assert checkpoint(tmp_path)["progress"]["steps"]


@pytest.mark.parametrize(
    ("environment", "overrides", "message"),
    [
        ({"WORLD_SIZE": "2", "LOCAL_RANK": "0"}, [], "Add trainer=ddp"),
        ({"WORLD_SIZE": "2", "LOCAL_RANK": "0"}, ["model=ngram"], "one process"),
        ({"SLURM_NTASKS": "4", "SLURM_PROCID": "0"}, ["trainer=ddp", "trainer.devices=8"], "4 process"),
        ({"SLURM_NTASKS": "3", "SLURM_NNODES": "2", "SLURM_PROCID": "0"}, ["trainer=ddp"], "evenly"),
        (
            {"SLURM_NTASKS": "4", "SLURM_NNODES": "2", "SLURM_PROCID": "0", "ENVIRONMENT": "BATCH"},
            ["trainer=ddp"],
            "srun",
        ),
        ({}, ["trainer=ddp", "trainer.nodes=2"], "MASTER_ADDR"),
    ],
)
def test_a_launch_that_does_not_fit_is_refused(environment, overrides, message, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ | environment)
    with pytest.raises(LmlabError, match=message):
        lmlab.train([*overrides, "trainer.device=cpu"])


def test_a_single_slurm_task_starts_its_own_ranks(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ | {"SLURM_NTASKS": "1", "SLURM_PROCID": "0", "SLURM_STEP_ID": "0"})
    assert Ranks.launched() is None


@pytest.mark.parametrize(("status", "requeued"), [(0, False), (1, False), (128 + signal.SIGUSR1, True)])
def test_the_batch_file_requeues_only_at_the_time_limit(status, requeued, tmp_path):
    for name, ending in (("srun", status), ("scontrol", 0)):
        (tmp_path / name).write_text(f'#!/bin/sh\necho {name} "$@"\nexit {ending}\n')
        (tmp_path / name).chmod(0o755)
    script = Path(__file__).parents[2] / "cluster" / "train.sbatch"
    output = finish(start(["bash", script, "size=base"], PATH=f"{tmp_path}:{os.defpath}", SLURM_JOB_ID="7"), status)
    assert "lmlab train trainer=ddp run_dir=runs/slurm-7 size=base" in output
    assert ("scontrol requeue 7" in output) == requeued
