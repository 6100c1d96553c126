import math
import shutil

import pytest
import torch
import yaml
from tests.training.runs import checkpoint, history, metrics, validations, weights

import lmlab
from lmlab import LmlabError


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
    figures = metrics(trained_run)
    assert (figures["train/steps"], figures["train/tokens"]) == (80, 80 * 8 * 32)
    assert figures["parameters"] == sum(weight.numel() for weight in weights(trained_run).values())
    assert figures["test/perplexity"] == pytest.approx(math.exp(figures["test/loss"]))
    assert list(validations(trained_run)) == [16, 32, 48, 64, 80]
    assert yaml.safe_load((trained_run / "config.yaml").read_bytes())["versions"]["torch"] == torch.__version__
    assert checkpoint(trained_run)["progress"]["steps"] == 80


def test_the_saved_model_is_the_best_on_validation_not_the_last(train, tmp_path):
    (val := tmp_path / "val.txt").write_text("Log log on on a a the the.\n", "utf-8")  # unlike the training text
    run = train("budget.steps=100", f"data.val={val}")
    losses = list(validations(run).values())
    assert run.metrics["val/loss"] == pytest.approx(min(losses), rel=1e-5)
    assert min(losses) < losses[-1]


def test_without_held_out_text_the_last_model_is_saved(train):
    run = train("budget.steps=10", "data.val=none", "data.test=none")
    last = checkpoint(run)["state_dict"]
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
    assert rows[-2]["seconds"] < 1 <= rows[-1]["seconds"]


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
