"""predict and evaluate, on networks with random weights: what matters here is that every way in and out agrees."""

import csv
import gzip
import io
from pathlib import Path

import openpyxl
import pytest
import torch
from rich.cells import cell_len
from tests.commands import invoke
from tests.files import save, write_csv

import lmlab
from lmlab.bundles.neural import read_bundle, write_bundle
from lmlab.bundles.stored import Stored
from lmlab.data.records import Labelled, Question, Rated
from lmlab.objectives.head import HeadSpec
from lmlab.objectives.task_model import TaskModel
from lmlab.text.words import WordRule

TEXTS = ["the cat sat", "=a dog, 猫", 'a "bird"\nsaw a log', "mat"]
TAGS = ("O", "B-PET", "I-PET", "B-地点")
HEADS = {
    "classes": {"task": "classify", "labels": ("差评", "good", "so-so"), "pair": False},
    "formulas": {"task": "classify", "labels": ("=yes", "@no"), "pair": False},
    "multiple": {"task": "classify", "labels": ("a", "b", "c", "d"), "multiple": True},
    "pairs": {"task": "similarity", "pair": True},
    "entities": {"task": "tag", "labels": TAGS, "words": WordRule(kept=("Mr.",))},
    "characters": {"task": "tag", "labels": TAGS, "words": WordRule("char")},
    "plain": {"task": "tag", "labels": ("NOUN", "VERB")},
    "answers": {"task": "qa"},
}


@pytest.fixture(scope="module")
def models(trained_run, tmp_path_factory):
    folder, base = tmp_path_factory.mktemp("heads"), read_bundle(trained_run)
    torch.manual_seed(0)
    for name, head in HEADS.items():
        spec = HeadSpec(frame=base.tokenizer.frame, length=32, pooling="mean", **head)
        network = TaskModel(base.architecture, base.vocabulary, spec)
        weights = dict(network.named_parameters()) | base.part("backbone.")
        write_bundle(folder / name, Stored(base.architecture, base.tokenizer, weights, spec.task, spec))
    return {name: folder / name for name in HEADS} | {"gpt": trained_run}


@pytest.fixture
def run(models, in_empty_folder):
    """Run a command on a model by its name."""
    return lambda verb, model, *args, stdin="": invoke(verb, models[model], *args, stdin=stdin.encode())


def test_an_argument_lines_and_python_give_the_networks_class(run, models):
    model = lmlab.load(models["classes"])
    [outcome] = model.predictor.predict([Labelled("the cat sat")]).each
    [label], odds = outcome.chosen, outcome.probabilities
    expected = {"text": "the cat sat", "label": label, "probability": odds[label], "probabilities": odds}
    assert run("predict", "classes", "the cat sat", "--json").rows == [expected]
    assert model.predict("the cat sat").probabilities == odds
    assert run("predict", "classes", "the cat sat").out == f"{label}\t{odds[label]:.4f}\n"
    assert f"\t差评={odds['差评']:.4f}\t" in run("predict", "classes", "the cat sat", "--details").out
    lines = run("predict", "classes", "--json", stdin="\n the cat sat\n")
    assert lines.rows == [dict.fromkeys(expected), expected]
    assert "no prediction: 1" in lines.err
    assert model.predict([]) == []


def test_multiple_labels_are_those_above_one_half(run):
    [row] = run("predict", "multiple", "the cat sat", "--json").rows
    assert set(row["labels"]) == {label for label, value in row["probabilities"].items() if value > 0.5} != set()
    assert run("predict", "multiple", "the cat sat").out == "; ".join(row["labels"]) + "\n"


@pytest.mark.parametrize(("name", "delimiter"), [("in.csv", ","), ("in.tsv", "\t")])
def test_a_table_comes_back_whole_with_its_predictions(run, models, name, delimiter):
    given = [["id", "text", "label"], *([f"00{n}", text, "good"] for n, text in enumerate([*TEXTS, ""]))]
    write_csv(name, given, delimiter=delimiter)
    header, *rows = csv.reader(io.StringIO(run("predict", "classes", "--input", name).out), delimiter=delimiter)
    assert header == ["id", "text", "label", "predicted_label", "probability"]
    assert [[cell.removeprefix("'") for cell in row[:3]] for row in rows] == given[1:]
    expected = lmlab.load(models["classes"]).predict(TEXTS)
    assert [row[3] for row in rows] == [*(each.label for each in expected), ""]
    assert [float(row[4]) for row in rows[:-1]] == pytest.approx([each.probability for each in expected], abs=1e-6)
    first = run("predict", "classes", "--input", name, "--json").rows[0]
    assert (first["label"], first["row"]) == (expected[0].label, {"id": "000", "text": TEXTS[0], "label": "good"})


@pytest.mark.parametrize("output", ["out.xlsx", "out.parquet", "out.jsonl.gz", "out.csv"])
def test_the_outputs_name_chooses_its_format(run, models, output):
    Path("in.txt").write_text("the cat sat\n猫 mat\n", "utf-8")
    result = run("predict", "classes", "--input=in.txt", "--output", output, "--details")
    assert (result.code, result.out) == (0, "")
    written = lmlab.load(models["classes"]).predict_file(output)
    assert written.given.header[:4] == ["text", "label", "probability", "probability_差评"]
    assert [list(row[:2]) for row in written.given.rows] == [[each.text, each.label] for each in written.each]
    assert [each.text for each in written.each] == ["the cat sat", "猫 mat"]
    assert not output.endswith(".gz") or gzip.decompress(Path(output).read_bytes())


@pytest.mark.parametrize("output", ["out.csv", "out.tsv", "out.xlsx"])
def test_no_prediction_is_a_formula_to_a_spreadsheet(run, output):
    texts = ["=1+1", "+cat", "-cat", "@dog"]
    write_csv("in.csv", [["text", "=note"], *([text, "=A1"] for text in texts)])
    assert run("predict", "formulas", "--input=in.csv", "--output", output).code == 0
    if output.endswith("xlsx"):
        rows = list(openpyxl.load_workbook(output).active)
        assert {cell.data_type for row in rows for cell in row[:3]} == {"s"}
        assert [row[0].value for row in rows[1:]] == texts
    else:
        header, *rows = csv.reader(Path(output).read_text("utf-8-sig").splitlines(), delimiter=",\t"["tsv" in output])
        assert header[1] == "'=note" and [row[:2] for row in rows] == [[f"'{text}", "'=A1"] for text in texts]
        assert {row[2] for row in rows} <= {"'=yes", "'@no"}


@pytest.mark.parametrize(
    ("name", "content"), [("classes", "text,label\nthe cat,new\n"), ("plain", "the\tADJ\ncat\tNEW\n")]
)
def test_a_label_that_the_model_never_saw_is_wrong_and_reported(run, name, content):
    ended = run("evaluate", name, "--json", "--input", save("in.csv" if name == "classes" else "in.conll", content))
    assert ended.rows[0]["accuracy"] == 0 and "never saw" in ended.err


def test_the_input_is_never_overwritten(run, models):
    write_csv("in.csv", [["text"], ["the cat"]])
    assert "would overwrite" in run("predict", "classes", "--input=in.csv", "--output=./in.csv").code
    with pytest.raises(lmlab.LmlabError, match="would overwrite"):
        lmlab.load(models["classes"]).predict_file("in.csv").write("in.csv")
    assert Path("in.csv").read_bytes() == b"text\r\nthe cat\r\n"


def test_a_pair_is_the_same_from_arguments_a_line_and_a_table(run, models):
    [score] = lmlab.load(models["pairs"]).predictor.predict([Rated("the cat", "a dog")]).each
    write_csv("in.csv", [["y", "x"], ["a dog", "the cat"]])
    table = run("predict", "pairs", "--json", "--input=in.csv", "--column=x", "--pair-column=y")
    line = run("predict", "pairs", "--json", stdin="the cat\ta dog\n")
    for result in (run("predict", "pairs", "--json", "the cat", "a dog"), line, table):
        assert [row["score"] for row in result.rows] == [score]


def test_an_answer_is_its_span_of_the_context(run, models):
    model, context = lmlab.load(models["answers"]), "  猫 sat on the mat and the dog saw a bird. " * 5
    [outcome] = model.predictor.predict([Question("the cat", context)]).each
    [row] = run("predict", "answers", "the cat", context, "--json").rows
    assert row["answer"] == context[row["start"] : row["end"]] == outcome.answer != ""
    assert [reply.answer for reply in model.predict(["the cat", "the cat"], pair=context)] == [outcome.answer] * 2


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("entities", " Mr. Li's  cat (猫) sat." * 9, "Mr. Li 's cat ( 猫 ) sat . " * 9),
        ("characters", "猫坐在 mat上", "猫 坐 在 m a t 上"),
        ("plain", "the cat, the dog", "the cat , the dog"),
    ],
)
def test_raw_text_is_tagged_as_evaluate_tags_its_words(run, name, text, words):
    [row] = run("predict", name, text, "--json").rows
    assert [word["text"] for word in row["words"]] == words.split()
    assert bool(row.get("entities")) == (name != "plain")
    assert all(text[each["start"] : each["end"]] == each["text"] for each in row["words"] + row.get("entities", []))
    assert len(run("predict", name, text).out.splitlines()) == len(row.get("entities", row["words"]))
    Path("in.conll").write_text("".join(f"{word['text']}\t{word['label']}\n" for word in row["words"]), "utf-8")
    [figures] = run("evaluate", name, "--input=in.conll", "--json").rows
    assert (figures["accuracy"], figures["f1"]) == (1, 1)
    [again] = run("predict", name, "--input=in.conll", "--json").rows
    assert [(x["text"], x["label"]) for x in again["words"]] == [(x["text"], x["label"]) for x in row["words"]]


def test_evaluate_counts_what_predict_gets_right(run, models):
    model, right = lmlab.load(models["classes"]), ["差评", "good", "so-so", "good"]
    hits = [each.label == label for each, label in zip(model.predict(TEXTS), right, strict=True)]
    write_csv("names.csv", [["text", "label"], *zip(TEXTS, right, strict=True)])
    write_csv("numbers.csv", [["text", "label"], *zip(TEXTS, "0121", strict=True)])
    named, numbered = (run("evaluate", "classes", "--input", name, "--json") for name in ("names.csv", "numbers.csv"))
    assert named.rows == numbered.rows
    assert "0 as 差评" in numbered.err
    assert named.rows[0]["accuracy"] == model.evaluate("names.csv").metrics["accuracy"] == sum(hits) / 4
    assert named.rows[0]["classes"]["good"]["support"] == sum(named.rows[0]["confusion"]["good"].values()) == 2
    for table in run("evaluate", "classes", "--input=names.csv").out.split("\n\n"):
        assert len(set(map(cell_len, table.splitlines()))) == 1


def test_evaluate_gives_a_language_models_perplexities(run, models):
    Path("in.txt").write_text("The cat sat on a mat.\n")
    expected = lmlab.load(models["gpt"]).score_file("in.txt").metrics()
    assert run("evaluate", "gpt", "--input=in.txt", "--json").rows == [expected]


def test_what_was_cut_short_is_counted(run):
    assert "cut short at 32 tokens: 1" in run("predict", "classes", stdin="cat\n" + "the cat " * 50).err


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["predict", "pairs", "one"], "trained on pairs"),
        (["predict", "pairs", "--input=in.csv"], "--pair-column="),
        (["predict", "classes", "one", "other"], "single texts"),
        (["evaluate", "classes", "--input=in.csv", "--pair-column=n"], "single texts"),
        (["predict", "entities", "one", "other"], "tags one text"),
        (["predict", "answers", "who?"], "context"),
        (["predict", "classes"], "There is no text"),
        (["predict", "classes", "--input=in.csv", "--column=x"], "--column="),
        (["evaluate", "classes"], "--input"),
        (["evaluate", "classes", "--input=in.csv", "--beams=2"], "beams is not for"),
        (["evaluate", "gpt", "--input=in.csv", "--label-column=n"], "label-column is not for"),
        (["evaluate", "gpt", "--tasks=in.csv", "--source=n"], "source is not for exams"),
        (["similarity", "gpt", "--input=in.csv", "--column=text"], "column is not for"),
        (["predict", "classes", "one", "--json", "--output=out.xlsx"], "names another format"),
        (["predict", "gpt", "one"], "generate, next, chat, score, evaluate, embed, similarity, neighbors"),
        (["generate", "classes", "one"], "no verb generate. Use one of predict, evaluate, embed"),
    ],
)
def test_a_mistake_is_one_line_with_the_way_out(run, args, message):
    write_csv("in.csv", [["text", "label", "n"], ["the cat sat", "good", "1"]])
    result = run(*args)
    assert message in result.code
    assert "\n" not in result.code
    assert result.out == ""


@pytest.mark.parametrize(("name", "flags"), [("out.jsonl", ["--json"]), ("out.csv", [])])
def test_an_output_is_compressed_as_its_name_says(run, name, flags):
    for output in (name, f"{name}.gz"):
        assert run("predict", "classes", "the cat", *flags, f"--output={output}").code == 0
    assert gzip.decompress(Path(f"{name}.gz").read_bytes()) == Path(name).read_bytes() != b""
