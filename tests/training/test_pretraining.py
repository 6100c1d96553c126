"""Whole runs of BERT and ELMo, and pre-training that goes on from a saved model."""

import json
import math

import pytest
import torch
import transformers
from tests.commands import invoke
from tests.hf.references import largest_difference, save_model
from tests.training.runs import HALF_PRECISIONS, crash_after, validations, weights

import lmlab
from lmlab import LmlabError
from lmlab.bundles.neural import read_bundle

MODELS = {
    "gpt": ["model=gpt"],
    "lstm": ["model=lstm", "tokenizer=word", "model.samples=2"],
    "bert": ["model=bert", "tokenizer=word", "data.unit=document", "model.width=128", "batch_size=16"],
    "elmo": ["model=elmo", "model.embedding=16", "tokenizer.size=30", "model.samples=4"],
}
TASKS = {"gpt": "clm", "lstm": "clm", "bert": "mlm", "elmo": "bilm"}


@pytest.fixture(scope="module")
def runs(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pretrained")
    return {
        name: lmlab.train([*small, *model, "budget.steps=200", f"run_dir={folder / name}"])
        for name, model in MODELS.items()
    }


@pytest.fixture(scope="module")
def backwards(text_file, tmp_path_factory):
    """The same words in another grammar."""
    lines = (" ".join(line.split()[::-1]) + "\n" for line in text_file.read_text("utf-8").splitlines())
    (path := tmp_path_factory.mktemp("backwards") / "text.txt").write_text("".join(lines), "utf-8")
    return ["data=files", f"data.train={path}", "trainer=cpu"]


def test_bert_learns_to_use_both_sides_and_reports_no_perplexity(runs):
    """After "the" comes "cat" or "sat". Only "cat" can come before "dog", and only "sat" before "mat"."""
    assert {key for key in runs["bert"].metrics if "val/" in key} == {"val/loss", "val/accuracy", "val/oov_rate"}
    for after, word in (("dog sat on", "cat"), ("mat log and", "sat")):
        [best] = invoke("fill", runs["bert"].path, f"垫子上 the [MASK] {after}", "--top", 1, "--json").rows
        assert (best["token"], best["mask"]) == (word, 0) and best["probability"] > 0.5
    [right], [wrong] = (
        invoke("score", runs["bert"].path, text, "--json").rows for text in ("the cat dog", "the dog cat")
    )
    assert list(right) == ["pseudo_logprob", "tokens", "pseudo_perplexity", "oov_rate"]
    assert right["pseudo_perplexity"] < wrong["pseudo_perplexity"]


@pytest.mark.parametrize("name", ["bert", "elmo"])
def test_evaluate_gives_the_figures_of_the_run_on_words_that_it_never_saw(name, small, tmp_path):
    (file := tmp_path / "test.txt").write_text("The cat saw a zebra, didn't it?\nQuagga sat on a mat.\n" * 9)
    run = lmlab.train([*small, *MODELS[name], f"data.test={file}", "budget.steps=9", f"run_dir={tmp_path / 'run'}"])
    model = run.load()
    model.embed("Okapis come first")
    expected = {key.removeprefix("test/"): value for key, value in run.metrics.items() if "test/" in key}
    assert model.evaluate(file).metrics == pytest.approx(expected, rel=1e-4) and expected["oov_rate"] > 0.2


def test_elmo_has_every_verb_of_a_language_model_and_takes_unseen_words(runs):
    model = runs["elmo"].load()
    assert {found.token for found in model.next("Zebra 垫子上 the", top=2)} == {"cat", "sat"}
    assert model.generate("Zebra the", max_tokens=1, temperature=0, repetition_penalty=1.1).text in (" cat", " sat")
    assert model.similarity("a zebra", "the zebra sat", word="zebra", layer=0) == pytest.approx(1)
    assert model.similarity("a zebra", "the zebra sat", word="zebra") < 0.99
    assert model.similarity("zebra", "okapi", layer=0) < 0.999
    assert len(model.neighbors("cat", top=3)) == 3


def test_bert_with_pairs_and_whole_words_exports_and_hands_its_pooler_to_a_classifier(small, tmp_path):
    options = ["masking.whole_word=true", "masking.next_sentence=true", "budget.steps=5"]
    run = lmlab.train([*small, "model=bert", *options, f"run_dir={tmp_path / 'run'}"])
    run.load().export(tmp_path / "hf", "hf")
    assert largest_difference(read_bundle(run.path), tmp_path / "hf", texts=["a cat", "猫 sat"]) < 1e-4
    [theirs] = transformers.pipeline("fill-mask", str(tmp_path / "hf"), top_k=1)("The cat <mask> on")
    assert run.load().fill("The cat [MASK] on")[0].probability == pytest.approx(theirs["score"], rel=1e-4)
    _, report = transformers.BertForPreTraining.from_pretrained(tmp_path / "hf", output_loading_info=True)
    assert not report["missing_keys"] and not report["unexpected_keys"]
    (file := tmp_path / "labels.csv").write_text("text,label\n" + "".join(f"cat {n},{n % 2}\n" for n in range(40)))
    data = ["data=files", f"data.train={file}", "budget.steps=1", "optim.lr=1e-12", f"run_dir={tmp_path / 'classes'}"]
    tuned = lmlab.train(["model=pretrained", f"model.source={run.path}", *data])
    torch.testing.assert_close(weights(tuned)["head.dense.weight"], weights(run)["pooler.weight"])


@pytest.mark.parametrize("name", MODELS)
def test_pretraining_goes_on_from_the_sources_own_score_with_its_head_and_tokenizer(
    name, runs, backwards, tmp_path, caplog
):
    source = ["model=pretrained", f"model.source={runs[name].path}", f"task={TASKS[name]}", *backwards]
    run = lmlab.train([*source, "budget.steps=40", "batch_size=4", f"run_dir={tmp_path / 'on'}"])
    (step, before), *_, (_, after) = validations(run).items()
    assert step == 0 and after < 0.9 * before
    assert run.load().tokenizer.files() == runs[name].load().tokenizer.files()
    harmed = lmlab.train([*source, "budget.steps=2", "optim.lr=3", f"run_dir={tmp_path / 'harmed'}"])
    torch.testing.assert_close(weights(harmed), weights(runs[name]), rtol=0, atol=0)
    assert "saved unchanged" in caplog.text
    assert harmed.metrics["val/loss"] == pytest.approx(before, rel=0.1)


@pytest.mark.parametrize(
    ("family", "task", "adapter"), [("roberta", "mlm", "none"), ("distilbert", "mlm", "lora"), ("llama", "clm", "lora")]
)
def test_a_hub_model_goes_on_and_exports(family, task, adapter, backwards, tmp_path):
    save_model(tmp_path / "source", family, task, spare_rows=3)
    source = ["model=pretrained", f"model.source={tmp_path / 'source'}", f"task={task}", f"adapter={adapter}"]
    run = lmlab.train([*source, *backwards, "budget.steps=10", f"run_dir={tmp_path / 'run'}"])
    before, *_, after = validations(run).values()
    assert after < before
    run.load().export(tmp_path / "hf", "hf")
    assert json.loads((tmp_path / "hf" / "config.json").read_bytes())["model_type"] == family
    assert lmlab.load(tmp_path / "hf").score("the cat") == run.load().score("the cat")


@pytest.mark.parametrize("name", ["bert", "elmo", "continued"])
def test_a_stopped_run_resumes_to_the_same_weights(name, runs, small, backwards, tmp_path):
    continued = ["model=pretrained", f"model.source={runs['bert'].path}", "task=mlm", "masking.next_sentence=true"]
    settings = [*small, *MODELS[name], "model.dropout=0.1"] if name in MODELS else [*continued, *backwards]
    settings += ["budget.steps=10", "trainer.validations=2"]
    whole = lmlab.train([*settings, f"run_dir={tmp_path / 'whole'}"])
    with crash_after(7):
        lmlab.train([*settings, f"run_dir={tmp_path / 'broken'}"])
    resumed = lmlab.train([f"resume={tmp_path / 'broken'}"])
    torch.testing.assert_close(weights(resumed), weights(whole), atol=0, rtol=0)
    assert validations(resumed) == validations(whole)


@pytest.mark.parametrize("fast", HALF_PRECISIONS)
@pytest.mark.parametrize("model", ["bert masking.next_sentence=true", "elmo", "elmo model.width=128"])
def test_half_precision_follows_float32(model, fast, small, tmp_path):
    name, *options = model.split()
    job = [*small, *MODELS[name], *options, "budget.steps=10", *["model.samples=0"] * (name == "elmo")]
    exact = lmlab.train([*job, f"run_dir={tmp_path / 'exact'}"])
    rounded = lmlab.train([*job, *fast.split(), f"run_dir={tmp_path / 'rounded'}"])
    assert rounded.metrics["val/loss"] == pytest.approx(exact.metrics["val/loss"], rel=0.03)
    full, half = (rounded.load(precision=precision) for precision in ("float32", "bfloat16"))
    assert half.similarity("the cat", "a zebra") == pytest.approx(full.similarity("the cat", "a zebra"), abs=0.02)
    assert math.isfinite(half.neighbors("cat")[0].similarity)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("model=gpt task=mlm", "reads both ways at once, and this one does not. Choose task=clm"),
        ("model=elmo task=clm", "Choose task=bilm"),
        ("model=ngram task=mlm", "can't be trained with task=mlm"),
        ("model=bert model.context=3", "no room for text"),
        ("model=pretrained model.source={gpt} task=mlm", "has no head for task=mlm. Choose task=clm"),
        ("model=pretrained model.source={gpt} task=clm model.context=99", "more than the 32 tokens"),
        ("model=pretrained model.source={gpt} task=clm tokenizer.size=300", "tokenizer"),
        ("model=pretrained model.source={bert} task=mlm adapter=frozen", "has none"),
    ],
)
def test_what_does_not_fit_together_is_refused(settings, message, runs, backwards, tmp_path):
    given = settings.format(**{name: run.path for name, run in runs.items()}).split()
    with pytest.raises(LmlabError, match=message):
        lmlab.train([*backwards, *given, f"run_dir={tmp_path / 'run'}"])
    assert not (tmp_path / "run").exists()


def test_elmo_takes_a_given_word_list_and_reads_chinese_by_words(runs, backwards, tmp_path):
    settings = ["model=elmo", f"tokenizer.source={runs['elmo'].path}", "budget.steps=1", f"run_dir={tmp_path}"]
    model = lmlab.train([*settings, *backwards]).load()
    assert model.tokenizer.size == 30 and model.tokenizer.encode("<unk>") == [0]
    assert len(model.embed("我们喜欢自然", tokens=True).vector) == 3


def test_verbs_say_what_they_need(runs):
    bert = runs["bert"].load()
    for call, message in [
        (lambda: bert.fill("no mask here"), r"Write \[MASK\]"),
        (lambda: bert.generate("the"), "no verb generate. Use one of score, fill"),
        (lambda: runs["gpt"].load().fill("a [MASK]"), "no verb fill"),
        (lambda: runs["elmo"].load().export(runs["elmo"].path / "hf", "hf"), "model.kind=elmo"),
    ]:
        with pytest.raises(LmlabError, match=message):
            call()
