import csv
import json
import math
import shutil
import signal
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file

import lmlab
from lmlab import LmlabError
from lmlab.training.module import TrainingModule


def weights(run):
    return load_file(Path(run) / "model" / "weights.safetensors")


def history(run):
    return list(csv.DictReader((Path(run) / "history.csv").read_text("utf-8").splitlines()))


@pytest.fixture
def train(small, tmp_path):
    def train(*overrides, name="run"):
        common = [key for key in small if not (key.startswith("model.") and "model=ngram" in overrides)]
        return lmlab.train([*common, f"run_dir={tmp_path / name}", *overrides])

    return train


@pytest.fixture
def signal_at(monkeypatch):
    """Have this process sent a signal in the middle of one step."""

    def arrange(step, number):
        original = TrainingModule.training_step

        def interrupted(self, batch):
            if self.progress.steps + 1 == step:
                signal.raise_signal(number)
            return original(self, batch)

        monkeypatch.setattr(TrainingModule, "training_step", interrupted)

    return arrange


@pytest.mark.parametrize(
    "choices",
    [
        ["model=gpt"],
        ["model=gpt2"],
        ["model=gpt2", "optim=muon", "model.positions=sinusoidal", "tokenizer=unigram"],
        ["optim=adamw", "model.positions=relative", "tokenizer=word"],
        ["optim=sgd", "model.heads=2", "model.kv_heads=1", "model.positions=learned", "tokenizer=char"],
        ["model=gpt", "trainer.precision=bf16"],
        ["model=gpt2", "trainer.precision=bf16"],
        ["model=ngram"],
        ["model=ngram", "model.smoothing=add_k", "model.order=3", "model.k=0.01", "tokenizer=char"],
        ["model=nnlm", "model.direct=true", "trainer.precision=bf16"],
        ["model=rnn", "optim=sgd"],
        ["model=gru", "model.layers=2", "optim=adamw", "tokenizer=segmented"],
        ["model=lstm", "model.tied=true", "model.samples=40"],
        ["model=lstm", "trainer.precision=bf16"],
    ],
    ids=" ".join,
)
def test_every_model_learns_saves_loads_and_is_used(train, text_file, tmp_path, choices):
    test = tmp_path / "test.txt"
    test.write_text("".join(reversed(text_file.read_text("utf-8").splitlines(True)[-50:])), "utf-8")
    run = train(*choices, "budget.steps=60", f"data.test={test}")
    model = run.load()
    assert run.metrics["val/loss"] < 0.7 * math.log(model.tokenizer.size)
    assert model.score_file(test).bits_per_byte == pytest.approx(run.metrics["test/bits_per_byte"], rel=1e-5)
    assert model.generate("The cat", temperature=0, max_tokens=5).text
    assert sum(token.probability for token in model.next("The", top=1000)) == pytest.approx(1, rel=1e-4)
    assert "model=ngram" in choices or len(model.neighbors("cat", top=3)) == 3


def test_a_run_keeps_its_unit_for_scoring(train, tmp_path):
    (test := tmp_path / "test.txt").write_text("The cat sat.\nA dog saw.\n", "utf-8")
    run = train("budget.steps=2", "data.unit=line", f"data.test={test}")
    assert run.load().score_file(test).perplexity == pytest.approx(run.metrics["test/perplexity"], rel=1e-5)


def test_the_run_folder_is_as_documented(trained_run):
    assert {path.name for path in trained_run.iterdir()} == {
        "config.yaml",
        "metrics.json",
        "history.csv",
        "report.html",
        "model",
        "checkpoints",
    }
    metrics = json.loads((trained_run / "metrics.json").read_bytes())
    assert (metrics["train/steps"], metrics["train/tokens"]) == (80, 80 * 8 * 32)
    assert metrics["parameters"] == sum(weight.numel() for weight in weights(trained_run).values())
    assert metrics["test/perplexity"] == pytest.approx(math.exp(metrics["test/loss"]))
    assert [int(row["step"]) for row in history(trained_run) if row["val/loss"]] == [16, 32, 48, 64, 80]
    assert yaml.safe_load((trained_run / "config.yaml").read_bytes())["versions"]["torch"] == torch.__version__
    checkpoint = torch.load(trained_run / "checkpoints" / "last.ckpt", weights_only=True)
    assert checkpoint["progress"]["steps"] == 80


def test_the_saved_model_is_the_best_on_validation_not_the_last(train, tmp_path):
    (val := tmp_path / "val.txt").write_text("Log log on on a a the the.\n", "utf-8")  # unlike the training text
    run = train("budget.steps=100", f"data.val={val}")
    losses = [float(row["val/loss"]) for row in history(run.path) if row["val/loss"]]
    assert run.metrics["val/loss"] == pytest.approx(min(losses), rel=1e-5)
    assert min(losses) < losses[-1]


def test_without_held_out_text_the_last_model_is_saved(train):
    run = train("budget.steps=10", "data.val=none", "data.test=none")
    last = torch.load(run.path / "checkpoints" / "last.ckpt", weights_only=True)["state_dict"]
    assert torch.equal(weights(run.path)["head.weight"], last["network.head.weight"])
    assert not any(key.startswith(("val/", "test/")) for key in run.metrics)


@pytest.mark.parametrize("batch_size", [7, 600], ids=["uneven parts", "more than an epoch"])
@pytest.mark.parametrize("model", [["model=gpt"], ["model=lstm", "model.dropout=0", "model.weight_drop=0"]], ids=str)
def test_any_split_into_micro_batches_gives_the_same_update(train, model, batch_size):
    common = ["optim=sgd", "optim.clip=null", "budget.steps=3", f"batch_size={batch_size}", "trainer.validations=1"]
    common += model
    whole = train(*common, f"trainer.micro_batch={batch_size}", name="whole")
    split = train(*common, f"trainer.micro_batch={batch_size // 2}", name="split")
    assert split.metrics["train/steps"] == 3
    torch.testing.assert_close(weights(split.path), weights(whole.path))


def test_clipping_bounds_the_gradient_norm(train):
    common = ["optim=sgd", "optim.lr=1", "optim.schedule=constant", "optim.warmup=0", "budget.steps=1"]
    near, far = (weights(train(*common, f"optim.clip={clip}", name=str(clip)).path) for clip in (0.01, 0.03))
    distance = torch.cat([(near[name] - far[name]).flatten() for name in near]).norm()
    assert distance.item() == pytest.approx(0.02, rel=1e-2)


def test_a_budget_in_seconds_ends_at_the_first_step_past_it(train):
    rows = history(train("budget.seconds=1").path)
    assert float(rows[-2]["seconds"]) < 1 <= float(rows[-1]["seconds"])


@pytest.mark.parametrize(
    ("step", "number", "error"), [(7, signal.SIGINT, KeyboardInterrupt), (8, signal.SIGTERM, SystemExit)]
)
@pytest.mark.parametrize("model", ["model=gpt", "model=gpt2", "model=lstm model.samples=40"])
def test_a_stopped_run_resumes_to_the_weights_of_an_unbroken_one(
    train, signal_at, tmp_path, model, step, number, error
):
    job = [*model.split(), "budget.steps=20", "model.dropout=0.1"]
    unbroken = train(*job, name="unbroken")
    signal_at(step, number)
    with pytest.raises(error):
        train(*job)
    assert not (tmp_path / "run" / "metrics.json").exists()
    resumed = lmlab.train([f"resume={tmp_path / 'run'}"]) if number == signal.SIGINT else train(*job)
    torch.testing.assert_close(weights(resumed.path), weights(unbroken.path), atol=0, rtol=0)
    assert [row | {"seconds": 0} for row in history(resumed.path)] == [
        row | {"seconds": 0} for row in history(unbroken.path)
    ]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_second_ctrl_c_quits_at_once_with_a_checkpoint_as_new_as_the_saved_model(train, signal_at, tmp_path):
    signal_at(7, signal.SIGINT)
    signal_at(7, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        train("budget.steps=20", "optim.decay=0.5")
    last = torch.load(tmp_path / "run" / "checkpoints" / "last.ckpt", weights_only=True)
    assert last["progress"]["steps"] == 4
    assert torch.equal(weights(tmp_path / "run")["head.weight"], last["state_dict"]["network.head.weight"])
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("pattern", ["", "**/*"])
def test_a_run_inside_the_corpus_is_not_read_as_text(train, text_file, tmp_path, pattern):
    shutil.copy(text_file, tmp_path)
    job = ["budget.steps=2", f"data.train={tmp_path / pattern}"]
    assert train(*job).metrics == train(*job).metrics


def test_the_caller_keeps_its_threads_and_random_state(train):
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    train("budget.steps=2", f"trainer.threads={threads + 1}")
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), state)


def test_a_run_stopped_after_its_last_step_takes_no_more(train, tmp_path):
    first = train("budget.steps=4")
    (tmp_path / "run" / "metrics.json").unlink()
    assert train("budget.steps=4").metrics == first.metrics


def test_a_finished_run_is_skipped_and_anything_else_in_its_place_refused(train, text_file, tmp_path):
    first = train("budget.steps=2")
    before = {path: path.read_bytes() for path in first.path.rglob("*") if path.is_file()}
    moved = shutil.copy(text_file, tmp_path / "moved.txt")
    assert train("budget.steps=2", f"data.train={moved}").metrics == first.metrics
    with pytest.raises(LmlabError, match=r"budget\.steps=2, not 3"):
        train("budget.steps=3")
    with pytest.raises(LmlabError, match="val_tokens"):
        lmlab.train([f"resume={first.path}", "trainer.val_tokens=32"])
    with pytest.raises(LmlabError, match="can't be given"):
        lmlab.train([f"resume={first.path}", "optim.lr=1"])
    moved.write_bytes(b"More. " + moved.read_bytes())
    with pytest.raises(LmlabError, match="other data"):
        train("budget.steps=2", f"data.train={moved}")
    with pytest.raises(LmlabError, match="neither an empty folder nor a run"):
        train("budget.steps=2", name=".")
    assert before == {path: path.read_bytes() for path in first.path.rglob("*") if path.is_file()}


def test_a_diverging_run_says_what_to_change_and_leaves_nothing(train, tmp_path):
    with pytest.raises(LmlabError, match=r"Lower optim\.lr"):
        train("optim=sgd", "optim.lr=1e30", "optim.clip=null", "model=gpt2", "budget.steps=100")
    assert not (tmp_path / "run").exists()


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
def test_a_damaged_bundle_is_refused(trained_run, tmp_path, file, damage, message):
    bundle = shutil.copytree(trained_run / "model", tmp_path / "bundle")
    (bundle / file).write_bytes(damage((bundle / file).read_bytes()))
    with pytest.raises(LmlabError, match=message):
        lmlab.load(bundle)
