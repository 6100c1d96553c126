"""Whole runs on made-up data that each task can be learnt from in a moment."""

import json
import random
import shutil
from pathlib import Path

import pytest
import torch
from tests.files import write_jsonl
from tests.training.runs import HALF_PRECISIONS, crash_after, validations, weights

import lmlab
from lmlab import LmlabError

FILLER = ["the", "sat", "on", "a", "mat", "log", "and", "saw"]
ANIMALS = ["cat", "dog", "bird"]
QUICK = ["trainer=cpu", "trainer.precision=float32", "trainer.validations=2", "batch_size=16", "data=files"]
FIGURE = {"classify": "accuracy", "multiple": "f1", "similarity": "spearman", "tag": "f1", "qa": "f1"}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, draw = tmp_path_factory.mktemp("labelled"), random.Random(0)
    rows = {task: [] for task in FIGURE}
    for _ in range(400):
        words, animal, place = draw.choices(FILLER, k=draw.randint(4, 7)), draw.randrange(3), draw.randrange(1, 4)
        words.insert(place, ANIMALS[animal])
        text, extra = " ".join(words), draw.sample(ANIMALS, draw.randrange(3))
        answers = {"text": [ANIMALS[animal]], "answer_start": [text.index(ANIMALS[animal])]}
        rows["classify"].append({"text": text, "label": "猫狗鸟"[animal]})
        rows["multiple"].append({"text": " ".join([text, *extra]), "label": sorted({ANIMALS[animal], *extra})})
        rows["similarity"].append({"sentence1": text, "sentence2": draw.choice(FILLER), "score": 900 + 50 * animal})
        rows["tag"].append({"tokens": words, "tags": ["B-PET" if word in ANIMALS else "O" for word in words]})
        rows["qa"].append({"question": "a log", "context": text, "answers": answers})
    for task, records in rows.items():
        write_jsonl(folder / f"{task}.jsonl", records)
    names = {task: "classify" if task == "multiple" else task for task in rows}
    return {task: [*QUICK, f"task={names[task]}", f"data.train={folder / task}.jsonl"] for task in rows}


@pytest.fixture(scope="module")
def backbones(trained_run, small, tmp_path_factory):
    elmo = lmlab.train([*small, "model=elmo", "budget.steps=20", f"run_dir={tmp_path_factory.mktemp('elmo')}"]).path
    folder = tmp_path_factory.mktemp("vectors") / "vectors.txt"
    draw = random.Random(0)
    lines = [" ".join([word, *(f"{draw.gauss(0, 3):.3f}" for _ in range(16))]) for word in FILLER + ANIMALS]
    folder.write_text("\n".join(lines), "utf-8")
    return {
        "bert": ["model=bert", "model.width=64", "model.pooler=relu", "budget.steps=150", "tokenizer=word"],
        "lstm": ["model=lstm", "model.width=32", "model.embedding=32", "tokenizer=word"],
        "word2vec": ["model=word2vec", "model.width=16", "head.reader=16", "optim.lr=0.01"],
        "trained gpt": ["model=pretrained", f"model.source={trained_run}"],
        "elmo": ["model=pretrained", f"model.source={elmo}", "head.reader=16", "adapter=frozen", "optim.lr=0.01"],
        "vectors": ["model=pretrained", f"model.source={folder}", "head.reader=16", "optim.lr=0.01"],
    }


@pytest.mark.parametrize("task", FIGURE)
@pytest.mark.parametrize("backbone", ["bert", "lstm", "word2vec", "trained gpt", "elmo", "vectors"])
def test_every_head_learns_on_every_backbone_and_the_saved_model_is_the_validated_one(
    backbone, task, backbones, files, tmp_path
):
    run = lmlab.train([*backbones[backbone], *files[task], f"run_dir={tmp_path}"])
    assert run.metrics[f"test/{FIGURE[task]}"] > 0.85
    losses = validations(run).values()
    assert any(run.metrics["val/loss"] == pytest.approx(loss, rel=1e-2, abs=1e-4) for loss in losses)


def test_a_short_run_drops_no_features_in_the_backbone_unless_asked(small, files, tmp_path):
    source = lmlab.train([*small, "model.dropout=0.5", "budget.steps=1", f"run_dir={tmp_path / 'source'}"]).path

    def trained(dropout, steps):
        settings = [f"model.dropout={dropout}", f"budget.steps={steps}", f"run_dir={tmp_path}/{dropout}{steps}"]
        return lmlab.train(["model=pretrained", f"model.source={source}", *files["classify"], *settings]).metrics[
            "val/loss"
        ]

    assert trained("auto", 4) == trained("false", 4) != trained("true", 4)
    assert trained("auto", 45) == trained("true", 45)


def test_a_task_learns_and_reports_its_mix_of_a_frozen_elmo(backbones, files, tmp_path):
    run = lmlab.train([*backbones["elmo"], *files["tag"], "budget.steps=30", f"run_dir={tmp_path}"])
    before, after = weights(Path(backbones["elmo"][1].partition("=")[2])), weights(tmp_path)
    assert all(weight.equal(after[name]) for name, weight in before.items() if name.startswith("backbone."))
    shares = [run.metrics[f"mix/layer_{layer}"] for layer in range(3)]
    assert shares == pytest.approx(after["head.mix.scores"].softmax(0).tolist()) and len(set(shares)) == 3
    assert run.metrics["mix/gamma"] == after["head.mix.gamma"].item() != 1


@pytest.mark.parametrize("adapter", ["none", "lora", "frozen"])
def test_an_adapter_changes_only_what_it_should_and_leaves_a_plain_model(
    adapter, backbones, files, trained_run, tmp_path
):
    settings = [f"adapter={adapter}", "budget.steps=10", f"run_dir={tmp_path}"]
    lmlab.train([*backbones["trained gpt"], *files["classify"], *settings])
    before, after = weights(trained_run), weights(tmp_path)
    backbone = {name for name in before if name.startswith("backbone.")}
    matrices = {name for name in backbone if "blocks" in name and before[name].ndim == 2}
    assert after.keys() == backbone | {"head.out.weight"}
    changed = {name for name in backbone if not before[name].equal(after[name])}
    assert changed == {"none": backbone, "lora": matrices, "frozen": set()}[adapter]


@pytest.mark.parametrize("fast", HALF_PRECISIONS)
@pytest.mark.parametrize(
    ("backbone", "task", "adapter"),
    [
        ("bert", "qa", "none"),
        ("trained gpt", "similarity", "lora"),
        ("vectors", "tag", "frozen"),
        ("lstm", "classify", "none"),
        ("elmo", "tag", "none"),
    ],
)
def test_half_precision_follows_float32(backbone, task, adapter, fast, backbones, files, tmp_path):
    job = [
        *backbones[backbone],
        *files[task],
        f"adapter={adapter}",
        "budget.steps=10",
        "head.dropout=0",
        "optim.lr=3e-4",
        *["head.reader=8"] * (backbone == "lstm"),
    ]
    exact = lmlab.train([*job, f"run_dir={tmp_path / 'exact'}"])
    rounded = lmlab.train([*job, *fast.split(), f"run_dir={tmp_path / 'rounded'}"])
    assert rounded.metrics["val/loss"] == pytest.approx(exact.metrics["val/loss"], rel=0.03)
    file = files[task][-1].partition("=")[2]
    losses = [rounded.load(precision=name).evaluate(file).metrics["loss"] for name in ("float32", "bfloat16")]
    assert losses[0] == pytest.approx(losses[1], rel=0.03)


@pytest.mark.parametrize("adapter", ["none", "lora"])
def test_a_stopped_run_resumes_to_the_same_weights(adapter, backbones, files, tmp_path):
    settings = [*backbones["trained gpt"], *files["tag"], f"adapter={adapter}", "budget.steps=12"]
    lmlab.train([*settings, f"run_dir={tmp_path / 'whole'}"])
    with crash_after(8):
        lmlab.train([*settings, f"run_dir={tmp_path / 'broken'}"])
    lmlab.train([f"resume={tmp_path / 'broken'}"])
    torch.testing.assert_close(weights(tmp_path / "broken"), weights(tmp_path / "whole"), atol=0, rtol=0)


def test_a_run_that_gets_worse_stops_early_and_keeps_its_best_model(backbones, files, tmp_path):
    rows = map(json.loads, Path(files["classify"][-1].partition("=")[2]).read_text("utf-8").splitlines())
    wrong = write_jsonl(tmp_path / "wrong.jsonl", (r | {"label": "鸟猫狗"["猫狗鸟".index(r["label"])]} for r in rows))
    settings = [f"data.val={wrong}", "monitor=loss", "trainer.validations=10", "trainer.patience=2"]
    run = lmlab.train([*backbones["lstm"], *files["classify"], *settings, f"run_dir={tmp_path / 'run'}"])
    losses = list(validations(run).values())
    assert run.metrics["train/steps"] == 10 * len(losses) < 100
    assert losses[-3] == min(losses) == pytest.approx(run.metrics["val/loss"], rel=1e-4)


def test_a_fine_tuned_run_hands_its_head_on_for_labels_that_it_knows(backbones, files, tmp_path):
    first = lmlab.train([*backbones["bert"], *files["classify"], f"run_dir={tmp_path / 'first'}"])
    again = ["model=pretrained", f"model.source={first.path}", "budget.steps=1", "optim.lr=1e-9"]
    kept = lmlab.train([*again, *files["classify"], f"run_dir={tmp_path / 'kept'}"])
    assert kept.metrics["test/loss"] == pytest.approx(first.metrics["test/loss"], rel=1e-3)
    blank = lmlab.train([*again, *files["classify"], "model.scratch=true", f"run_dir={tmp_path / 'blank'}"])
    assert blank.metrics["test/loss"] > 1


def test_a_run_does_not_go_on_from_a_source_that_has_changed(files, small, trained_run, tmp_path):
    source = shutil.copytree(trained_run, tmp_path / "source")
    settings = ["model=pretrained", f"model.source={source}", *files["classify"], "budget.steps=2"]
    lmlab.train([*settings, f"run_dir={tmp_path / 'run'}"])
    shutil.rmtree(source)
    lmlab.train([*small, "budget.steps=2", f"run_dir={source}"])
    with pytest.raises(LmlabError, match="another tokenizer or source"):
        lmlab.train([*settings, f"run_dir={tmp_path / 'run'}"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("model=ngram", "has no vectors"),
        ("model=pretrained", "needs a model"),
        ("model=gpt adapter=lora", "would freeze random weights"),
        ("model=gpt monitor=perplexity", "Choose from loss, accuracy, f1"),
        ("model=gpt optim=muon", "Set optim.lr"),
        ("model=bert task=clm", "reads left to right"),
    ],
)
def test_what_does_not_fit_together_is_refused(settings, message, files, tmp_path):
    with pytest.raises(LmlabError, match=message):
        lmlab.train([*files["classify"], *settings.split(), f"run_dir={tmp_path / 'run'}"])
    assert not (tmp_path / "run").exists()


def test_scores_are_learnt_in_any_unit_whatever_the_head_knew_before(backbones, files, tmp_path):
    first = lmlab.train([*backbones["trained gpt"], *files["similarity"], f"run_dir={tmp_path / 'first'}"])
    assert first.metrics["test/loss"] < 0.1 * 50**2
    rows = map(json.loads, Path(files["similarity"][-1].partition("=")[2]).read_text("utf-8").splitlines())
    stars = write_jsonl(tmp_path / "stars.jsonl", (row | {"score": row["score"] / 50 - 18} for row in rows))
    again = ["model=pretrained", f"model.source={first.path}", *files["similarity"], f"data.train={stars}"]
    assert lmlab.train([*again, f"run_dir={tmp_path / 'again'}"]).metrics["test/loss"] < 0.1


def test_word_vectors_are_found_in_any_case_and_beside_punctuation(backbones, files, tmp_path):
    run = lmlab.train([*backbones["vectors"], *files["classify"], "adapter=frozen", f"run_dir={tmp_path}"])
    assert [result.label for result in run.load().predict(["The Cat!", "a DOG, and", "Bird."])] == list("猫狗鸟")


@pytest.mark.parametrize(
    ("name", "row", "settings"),
    [
        (
            "joined.tsv",
            "the {0}\t{1}\t{0};any\n",
            ["task=classify", "data.label_separator=;", "data.text=0", "data.text_pair=none", "data.label=2"],
        ),
        ("layers.conll", "the O DT\n{0} B-PET NN\n{1} O CD\n\n", ["task=tag", "data.label=1"]),
    ],
)
def test_evaluate_reads_a_file_as_training_was_told_to(name, row, settings, backbones, tmp_path):
    (file := tmp_path / name).write_text("".join(row.format(ANIMALS[number % 3], number) for number in range(60)))
    data = [f"data.train={file}", "data.val=none", f"data.test={file}"]
    run = lmlab.train([*backbones["lstm"], *QUICK, *settings, *data, f"run_dir={tmp_path / 'run'}"])
    assert run.load().evaluate(file).metrics["f1"] == run.metrics["test/f1"] > 0.9


def test_numbers_are_not_taken_for_classes_that_training_never_numbered(backbones, files, tmp_path):
    run = lmlab.train([*backbones["lstm"], *files["classify"], "budget.steps=1", f"run_dir={tmp_path / 'run'}"])
    (file := tmp_path / "numbers.csv").write_text("text,label\na cat,0\na cat,1\na cat,2\n")
    assert run.load().evaluate(file).metrics["accuracy"] == 0


def test_running_text_whose_lines_end_in_capitals_is_not_taken_for_conll(backbones, files, tmp_path):
    run = lmlab.train([*backbones["lstm"], *files["tag"], "budget.steps=1", f"run_dir={tmp_path / 'run'}"])
    (file := tmp_path / "raw.txt").write_text("We visited the USA\nThey joined the EU\nI work at IBM\n")
    assert [len(result.words) for result in run.load().predict_file(file).each] == [4, 4, 4]
