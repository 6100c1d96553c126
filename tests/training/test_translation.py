"""Whole runs of the encoder-decoders. Their task is to reverse a line of words and put them in capitals."""

import json
import random

import pytest
import torch
from tests.commands import imported_by, invoke
from tests.training.jobs import WORDS
from tests.training.runs import HALF_PRECISIONS, crash_after, weights

import lmlab
from lmlab import LmlabError
from lmlab.data.records import Pair
from lmlab.training.module import TrainingModule

MODELS = {
    "transformer": ["model=transformer"],
    "bahdanau": ["model=seq2seq"],
    "dot": ["model=seq2seq", "model.attention=dot", "model.cell=gru"],
}


def reverse(line):
    return " ".join(line.upper().split()[::-1])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, draw = tmp_path_factory.mktemp("pairs"), random.Random(0)
    for split, count in (("train", 2000), ("test", 40)):
        lines = [" ".join(draw.choices(WORDS, k=draw.randint(3, 7))) for _ in range(count)]
        (folder / f"{split}.en").write_text("".join(f"{line}\n" for line in lines))
        (folder / f"{split}.ne").write_text("".join(f"{reverse(line)}\n" for line in lines))
    return folder


@pytest.fixture(scope="module")
def pairs(folder):
    places = [f"data.train={folder / 'train'}", f"data.test={folder / 'test'}", "data.source=en", "data.target=ne"]
    return ["data=files", *places, "trainer=cpu", "trainer.precision=float32", "trainer.validations=1"]


@pytest.fixture(scope="module")
def job(pairs):
    return [*pairs, "tokenizer=word", "model.width=64"]


@pytest.fixture(scope="module")
def runs(job, folder):
    longer = ["budget.steps=300", "model.dropout=0"]
    return {name: lmlab.train([*job, *own, *longer, f"run_dir={folder / name}"]) for name, own in MODELS.items()}


@pytest.mark.parametrize("name", MODELS)
def test_it_learns_to_reverse_and_evaluate_repeats_the_figures(name, runs, folder):
    run = runs[name]
    assert run.metrics["test/exact_match"] > 0.8 and run.metrics["test/bleu"] > 90
    [report] = invoke("evaluate", run.path, "--input", folder / "test", "--json").rows
    assert {key: report[key] for key in ("loss", "bleu", "chrf")} == pytest.approx(
        {key: run.metrics[f"test/{key}"] for key in ("loss", "bleu", "chrf")}
    )
    assert sum(group["pairs"] for group in report["lengths"].values()) == 40
    assert json.loads((run.path / "signatures.json").read_text())["test/bleu"] == report["signatures"]["bleu"]


def test_additive_attention_aligns_each_word_with_its_mirror_image(runs):
    [[alignment]] = runs["bahdanau"].load().translator.trace("red cat runs here now", None, "").alignment
    offsets = alignment[:5].argmax(1) - torch.arange(5, 0, -1)  # The source starts with its frame.
    assert offsets.abs().max() <= 1


def test_a_line_out_for_each_line_in(runs, tmp_path):
    long = "red cat runs here. " * 300
    lines = ["", "red cat sits", "  ", "龘🧬\u2028\x0b", long, "dog " * 2000, "x" * 5000, "red cat sits", ""]
    (file := tmp_path / "in.txt").write_text("\r\n".join(lines) + "\r\n", "utf-8", newline="")
    out = invoke("translate", runs["transformer"].path, "--input", file).lines
    assert len(out) == len(lines) and out[:3] == ["", "SITS CAT RED", ""] and out[-2:] == ["SITS CAT RED", ""]
    assert out[4].count("RUNS CAT RED") > 250
    best = invoke("translate", runs["transformer"].path, "--input", file, "--n-best", 2).lines
    assert [line.split("\t")[0] for line in best] == [str(1 + index // 2) for index in range(2 * len(lines))]


@pytest.mark.parametrize("text", ["red cat. " * 40, "red, " * 99, "猫坐在垫子上。" * 30, "🧬" * 200, "a\n" * 99])
def test_the_parts_of_a_long_text_hold_all_of_it(text, pairs, folder):
    model = lmlab.train([*pairs, "model=transformer", "budget.steps=1", f"run_dir={folder / 'pieces'}"]).load()
    parts = model.translator._parts(text.strip(), model.tokenizer.encode(text), "")
    assert max(map(len, parts)) <= 2 * model.translator.spec.longest
    assert "".join("".join(map(model.tokenizer.decode, parts)).split()) == "".join(text.split())


def test_a_model_of_sentences_translates_each_on_its_own(runs):
    model = runs["transformer"].load()
    sentences = ["red cat sits .", "dog runs here now .", "blue dog sits"]
    assert model.translate(" ".join(sentences)).text == " ".join(each.text for each in model.translate(sentences))


def test_a_summariser_gives_one_summary_of_a_long_text(tmp_path, caplog):
    draw = random.Random(0)
    rows = (
        " ".join(f"A {draw.choice(WORDS)} sits." for _ in range(draw.randint(2, 12))) + "\tok\n" for _ in range(200)
    )
    (file := tmp_path / "pairs.tsv").write_text("source\ttarget\n" + "".join(rows))
    job = ["model=transformer", "tokenizer=word", "model.width=32", "model.context=16", "budget.steps=40"]
    run = lmlab.train([*job, "data=files", f"data.train={file}", f"run_dir={tmp_path / 'run'}"])
    assert run.metrics["test/exact_match"] == 1 and "In the test data, sources cut short at 16 tokens" in caplog.text


def test_n_best_is_ranked_and_scored_as_the_loss_and_no_batch_changes_it(runs):
    model, texts = runs["transformer"].load(), ["red cat sits", "now dog runs here blue", "cat"]
    results = model.translate(texts, n_best=5)
    for result, alone in zip(results, runs["transformer"].load(batch_size=1).translate(texts, n_best=5), strict=True):
        scores, found = ([getattr(each, key) for each in result.candidates] for key in ("score", "text"))
        assert scores == sorted(scores, reverse=True) and found == [each.text for each in alone.candidates]
        losses = [model.translator.loss([Pair(result.source, text)], "") for text in found]
        assert len(set(found)) == 5 and scores == pytest.approx([-loss for loss in losses], abs=1e-4)
    with pytest.raises(LmlabError, match="Raise beams"):
        model.translate("cat", beams=2, n_best=3)


def test_translating_imports_neither_lightning_nor_hydra(runs):
    modules = imported_by("import lmlab; lmlab.load(sys.argv[1]).translate('cat')", runs["dot"].path)
    assert "torch" in modules and not {"lightning", "hydra", "sacrebleu"} & modules


@pytest.mark.parametrize("model", ["model=transformer optim.average=0.8", "model=seq2seq batch_size=9"])
def test_a_resumed_run_ends_as_an_unbroken_one(model, job, tmp_path):
    job = [*job, *model.split(), "budget.steps=8", "trainer.checkpoint_seconds=1e-9"]
    whole = lmlab.train([*job, f"run_dir={tmp_path / 'whole'}"])
    with crash_after(5):
        lmlab.train([*job, f"run_dir={tmp_path / 'broken'}"])
    resumed = lmlab.train([f"resume={tmp_path / 'broken'}"])
    torch.testing.assert_close(weights(resumed), weights(whole), atol=0, rtol=0)


def test_micro_batches_give_the_same_step(job, tmp_path):
    job = [*job, "model=transformer", "model.dropout=0", "optim=sgd", "budget.steps=3"]
    one, many = (lmlab.train([*job, f"trainer.micro_batch={n}", f"run_dir={tmp_path / str(n)}"]) for n in (999, 5))
    torch.testing.assert_close(weights(one), weights(many))


def test_the_saved_weights_are_the_mean_of_the_last_steps(job, tmp_path, monkeypatch):
    seen, step = [], TrainingModule.training_step

    def watched(self, batch):
        step(self, batch)
        seen.append({name: weight.detach().clone() for name, weight in self.network.named_parameters()})

    monkeypatch.setattr(TrainingModule, "training_step", watched)
    settings = ["model=seq2seq", "budget.steps=10", "optim.average=0.35", "optim.schedule=constant"]
    run = lmlab.train([*job, *settings, f"run_dir={tmp_path}"])
    torch.testing.assert_close(weights(run), {name: sum(own[name] for own in seen[6:]) / 4 for name in seen[0]})


def test_long_sources_are_cut_and_long_targets_left_out_and_both_are_counted(tmp_path, caplog):
    rows = [f"a{n} b\tc d" for n in range(9)] + ["a " * 30 + "\tc", "b\t" + "c " * 30, "b b\t" + "d " * 30]
    (file := tmp_path / "pairs.tsv").write_text("source\ttarget\n" + "\n".join(rows))
    job = [
        "model=transformer",
        "tokenizer=word",
        "data=files",
        f"data.train={file}",
        "data.holdout=0",
        "budget.steps=1",
    ]
    lmlab.train([*job, "model.context=8", f"run_dir={tmp_path / 'run'}"])
    assert "sources cut short at 8 tokens: 1" in caplog.text and "target over 8 tokens: 2" in caplog.text
    with pytest.raises(LmlabError, match="no pair that fits in 2 tokens"):
        lmlab.train([*job, "model.context=2", f"run_dir={tmp_path / 'none'}"])


@pytest.mark.parametrize("model", ["t5", "bart", "ul2"])
def test_denoising_learns_and_goes_on_and_fine_tunes(model, small, text_file, pairs, tmp_path):
    text = [*small, f"data.test={text_file}", "trainer.validations=1"]
    first, run = (
        lmlab.train([*text, f"model={model}", f"budget.steps={n}", f"run_dir={tmp_path / str(n)}"]) for n in (1, 60)
    )
    assert run.metrics["val/loss"] < 0.6 * first.metrics["val/loss"]
    assert run.load().evaluate(text_file).metrics["loss"] == pytest.approx(run.metrics["test/loss"])
    start = ["model=pretrained", f"model.source={run.path}", "budget.steps=3"]
    more = lmlab.train(
        [*start, "task=denoise", "data=files", f"data.train={text_file}", f"run_dir={tmp_path / 'more'}"]
    )
    assert more.metrics["val/loss"] < 0.6 * first.metrics["val/loss"]
    tuning = ["task=translate", "adapter=lora", "pairs.prefix=turn: ", f"run_dir={tmp_path / 'tuned'}"]
    tuned = lmlab.train([*start, *pairs, *tuning])
    changed = {name for name, weight in weights(tuned).items() if not torch.equal(weight, weights(run)[name])}
    assert "backbone.decoder.blocks.0.cross.kv.weight" in changed and "backbone.embedding.weight" not in changed
    loaded = tuned.load()
    assert loaded.translate("cat") == loaded.translate("cat", prefix="turn: ") != loaded.translate("cat", prefix="")


@pytest.mark.parametrize("name", ["transformer", "bahdanau"])
def test_the_encoder_serves_as_a_backbone(name, runs, tmp_path):
    rows = [f"{one} {other},{'cat' in (one, other)}" for one in WORDS for other in WORDS]
    (file := tmp_path / "cats.csv").write_text("text,label\n" + "\n".join(rows))
    job = ["model=pretrained", f"model.source={runs[name].path}", "data=files", f"data.train={file}", "data.holdout=0"]
    model = lmlab.train([*job, "budget.steps=60", f"run_dir={tmp_path / 'run'}"]).load()
    assert [each.label for each in model.predict(["red cat", "red dog"])] == ["True", "False"]
    assert ("attention" in model.verbs) == (name == "transformer")
    with pytest.raises(LmlabError, match="no head for task=translate"):
        lmlab.train([*job, f"model.source={tmp_path / 'run'}", "task=translate", "data.source=0", "data.target=1"])
    assert runs[name].load().embed("red cat").vector.shape == (64,)


@pytest.mark.parametrize(("model", "hint"), [("model=gpt task=translate", "clm"), ("model=bert task=translate", "mlm")])
def test_a_model_without_a_decoder_is_refused(model, hint, pairs, tmp_path):
    with pytest.raises(LmlabError, match=f"Choose task={hint}"):
        lmlab.train([*pairs, *model.split(), f"run_dir={tmp_path}"])


@pytest.mark.parametrize("precision", HALF_PRECISIONS)
@pytest.mark.parametrize("model", ["model=transformer", "model=seq2seq", "model=t5 task=translate"])
def test_half_precision_follows_float32(model, precision, job, tmp_path):
    job = [*job, *model.split(), "model.dropout=0", "budget.steps=5", "data.val=none"]
    full, half = (
        lmlab.train([*job, *own.split(), f"run_dir={tmp_path / str(n)}"]) for n, own in enumerate(("", precision))
    )
    assert half.metrics["test/loss"] == pytest.approx(full.metrics["test/loss"], rel=0.05)
