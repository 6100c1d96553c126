import json
import shutil
import signal
import statistics

import pytest
import yaml
from tests.commands import invoke
from tests.training.jobs import LMLAB, finish, start, wait_until
from tests.training.runs import checkpoint, metrics

import lmlab
from lmlab import LmlabError
from lmlab.resources import cores, describe_cpu


@pytest.fixture
def counts(text_file, tmp_path):
    """Jobs that need no torch, and so start at once."""
    return ["model=ngram", "data=files", f"data.train={text_file}", f"run_dir={tmp_path / '扫描 1'}"]


def figure(run):
    return metrics(run)["val/loss"]


def settings(run):
    return yaml.safe_load((run / "config.yaml").read_bytes())


def test_two_jobs_on_two_ranks_are_grouped_by_seed(small, tmp_path):
    job = [*small, "trainer=ddp", "trainer.device=cpu", "budget.steps=5", "seed=0,1"]
    output = finish(start([*LMLAB, *job, "-m"], tmp_path))
    assert output.count("2 ranks under ddp") == 2
    (sweep,) = (tmp_path / "runs").iterdir()
    losses = {run.name: figure(run) for run in sweep.glob("seed-*")}
    assert f"{statistics.mean(losses.values()):.5g} ± {statistics.stdev(losses.values()):.2g}" in output
    assert json.loads((sweep / "sweep.json").read_bytes())["winner"] == min(losses, key=losses.get)


def test_the_winner_is_the_best_on_validation_and_the_folder_stands_for_it(counts):
    sweep = lmlab.sweep([*counts, "model.order=1,4,2"], jobs=2)
    (table,), runs = sweep.ranking.tables, sorted(sweep.path.glob("model.order-*"), key=figure)
    assert [row.jobs for row in table.rows] == [[run.name] for run in runs] and len(runs) == 3
    assert lmlab.load(sweep.path).score("The cat.") == lmlab.load(runs[0]).score("The cat.")
    assert {settings(run)["hardware"] for run in runs} == {describe_cpu(max(1, cores() // 2))}


def test_a_failing_job_leaves_the_others_and_is_the_only_one_redone(counts, text_file, tmp_path):
    late = tmp_path / "语料 (2).txt"
    ended = invoke("train", "-m", *counts, f"data.train={late},{text_file}", f"data.val={text_file}")
    assert "1 job(s) failed" in ended.code and "语料 (2).txt" in ended.out
    (done,) = tmp_path.glob("*/*/metrics.json")
    written = done.stat().st_mtime_ns
    shutil.copy(text_file, late)
    ended = invoke("train", f"resume={done.parents[1]}")
    assert ended.code == 0 and done.stat().st_mtime_ns == written
    assert len(list(tmp_path.glob("*/*/metrics.json"))) == 2 and "failed" not in ended.out


def test_a_later_call_may_change_what_was_fixed(counts):
    first = lmlab.sweep([*counts, "model.order=1", "seed=0,1"], jobs=2)
    rows = lmlab.sweep([f"resume={first.path}", "model.order=3"]).ranking.tables[0].rows
    assert [(row.settings, len(row.jobs)) for row in rows] == [(["model.order=3"], 2), (["model.order=1"], 2)]


def test_only_figures_that_compare_are_ranked_together(counts):
    sweep = lmlab.sweep([*counts, "tokenizer.size=280,300"], jobs=2)
    assert [table.metric for table in sweep.ranking.tables] == ["bits_per_byte"] and sweep.ranking.winner
    sweep = lmlab.sweep([*counts, "tokenizer=word"])
    assert sorted(len(table.rows) for table in sweep.ranking.tables) == [1, 2]
    with pytest.raises(LmlabError, match="no winner"):
        sweep.load()


def test_optuna_gets_the_objective_outlasts_failures_and_proposes_the_same_again(counts):
    search = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=6", "model.order=choice(0,2,3)", "model.smoothing=add_k"]
    job = [*counts, *search, "model.k=tag(log,interval(0.001,1))"]
    sweep = lmlab.sweep(job, jobs=2)
    best = yaml.safe_load((sweep.path / "optimization_results.yaml").read_bytes())
    assert best["best_value"] == figure(sweep.path / sweep.ranking.winner)
    assert sweep.ranking.failed and len(sweep.ranking.failed) + len(sweep.ranking.tables[0].rows) == 6
    assert lmlab.sweep(job, jobs=2).ranking == sweep.ranking


def test_submitit_runs_the_jobs(counts):
    sweep = lmlab.sweep([*counts, "hydra/launcher=submitit_local", "model.order=0,2,3"])
    assert [len(sweep.ranking.tables[0].rows), len(sweep.ranking.failed)] == [2, 1]


def test_ctrl_c_saves_the_jobs_in_hand_and_starts_no_more(small, tmp_path):
    job = [*small, "budget.steps=100000", "trainer.checkpoint_seconds=0.1", "seed=0,1,2", f"run_dir={tmp_path}"]
    process = start([*LMLAB, "-m", "--jobs=2", *job])
    wait_until(lambda: len(list(tmp_path.glob("*/checkpoints/last.ckpt"))) == 2, process)
    process.send_signal(signal.SIGINT)
    assert f"resume={tmp_path}" in finish(process, 130)
    for name in ("seed-0", "seed-1"):
        steps = checkpoint(tmp_path / name)["progress"]["steps"]
        assert f"Saved at step {steps:,}" in (tmp_path / "logs" / f"{name}.log").read_text("utf-8")
    assert not (tmp_path / "seed-2").exists()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model=gpt,gtp"], "model=gtp is not known"),
        (["optim.lrr=1,2"], r"Did you mean optim\.lr"),
        (["model=gpt,ngram", "model.width=32"], "not a setting of every job"),
        (["optim.lr=interval(0,1)"], "optuna"),
        (["hydra/launcher=ray"], "pip install"),
        (["resume=elsewhere"], "not a sweep"),
    ],
)
def test_a_mistake_is_told_before_any_job_starts(overrides, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(LmlabError, match=message):
        lmlab.sweep(overrides)
    assert not list(tmp_path.glob("runs/*"))


def test_a_sweep_takes_no_folder_that_holds_something_else_and_no_launcher(trained_run, monkeypatch):
    with pytest.raises(LmlabError, match="nor a sweep"):
        lmlab.sweep(["seed=0,1", f"run_dir={trained_run}"])
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "0")
    with pytest.raises(LmlabError, match="without torchrun"):
        lmlab.sweep(["seed=0,1"])
