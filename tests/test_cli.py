import json
import logging
import os
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace
from typing import get_args

import openpyxl
import pytest
from tests.commands import invoke
from tests.decoding.toys import BYTES, Pieces, Words, random_model
from tests.files import save

from lmlab import cli
from lmlab.api import ExportFormat, Model
from lmlab.bundles.loading import Parts
from lmlab.errors import LmlabError

pytestmark = pytest.mark.usefixtures("in_empty_folder")

ROOT = Path(__file__).parent.parent
WORDS = Words("the cat sat 猫")


@pytest.fixture
def model(monkeypatch):
    """What every MODEL loads as."""
    model = Model(random_model(WORDS.size, eos=-2), WORDS)
    monkeypatch.setattr(cli.calls, "load", lambda *args, **options: model)
    return model


def python(*args, **options):
    return subprocess.run([sys.executable, *map(str, args)], capture_output=True, cwd=ROOT, check=True, **options)


def imports(result):
    lines = [line for line in result.stderr.decode().splitlines() if line.startswith("import time:")]
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


@pytest.mark.parametrize("command", [["-m", "lmlab"], ["-m", "lmlab", "train"], ["train.py"]], ids=" ".join)
def test_help_lists_the_choices_and_imports_nothing_heavy(command):
    result = python("-X", "importtime", *command, "--help")
    assert "click" in imports(result)
    assert not imports(result) & {"torch", "numpy", "hydra", "omegaconf", "lightning", "rich", "sentencepiece"}
    listed = dict(line.split(maxsplit=1) for line in result.stdout.decode().splitlines() if len(line.split()) > 1)
    for group in ("model", "task", "data"):
        files = list((ROOT / "conf" / group).glob("*.yaml"))
        assert files
        for file in files:
            name = f"{group}={file.stem}"
            assert (name in listed) != file.name.startswith("_")
            assert name not in listed or f"# {listed[name]}\n" in file.read_text("utf-8")
    assert b"@package" not in result.stdout


def test_using_a_model_needs_no_lightning_no_hydra_and_no_locale(trained_run):
    ascii_locale = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    program = """
import contextlib, sys, lmlab.cli
for command in (["generate", "--max-tokens", "3"], ["score"], ["next"]):
    with contextlib.suppress(SystemExit):
        lmlab.cli.main([*command, *sys.argv[1:]])
"""
    result = python("-X", "importtime", "-c", program, trained_run, "猫 é", env=ascii_locale)
    assert result.stdout.decode().startswith("猫 é")
    assert b"bits_per_byte" in result.stdout
    assert "torch" in imports(result)
    assert not imports(result) & {"lightning", "pytorch_lightning", "hydra", "omegaconf", "wandb"}


def test_a_closed_pipe_is_quiet(trained_run):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "lmlab", "next", trained_run, "The"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert b"Broken" not in result.stderr
    assert b"Traceback" not in result.stderr


def test_generate_prints_the_prompt_and_what_the_api_gives(model):
    flags = ["--seed=1", "--max-tokens=9", "--temperature=2", "--top-k=4", "--top-p=.9", "--repetition-penalty=1.5"]
    settings = {"seed": 1, "max_tokens": 9, "temperature": 2, "top_k": 4, "top_p": 0.9, "repetition_penalty": 1.5}
    expected = model.generate("the\n猫", **settings)
    assert expected.text
    assert invoke("generate", "m", "the\n猫", *flags).out == f"the\n猫{expected.text}\n"
    assert invoke("generate", "m", "the\n猫", *flags, "--json").rows == [asdict(expected)]


def test_a_file_and_standard_input_give_a_result_for_each_line(model):
    raw = "the 猫\r\n\r\ncat\u2028sat\r\n".encode("gb18030")
    Path("prompts.txt").write_bytes(raw)
    expected = model.generate(["the 猫", "", "cat\u2028sat"], beams=2, stop=["cat", "猫"])
    command = ["generate", "m", "--beams=2", "--stop=cat", "--stop=猫", "--encoding=gb18030", "--json"]
    assert invoke(*command, stdin=raw).rows == invoke(*command, "--input=prompts.txt").rows == [*map(asdict, expected)]


def test_generate_with_no_input_starts_from_nothing(model):
    assert invoke("generate", "m", "--seed=0").out == model.generate(seed=0).text + "\n"


def test_next_lists_tokens_and_names_their_context_when_there_may_be_several(model):
    assert invoke("next", "m", "the", "--top=3", "--json").rows == [*map(asdict, model.next("the", top=3))]
    listed = invoke("next", "m", "--top=2", "--json", stdin=b"the\ncat\n").rows
    assert [row["context"] for row in listed] == ["the", "the", "cat", "cat"]
    token, probability = invoke("next", "m", "the", "--top=1").out.split("\t")
    assert (json.loads(token), float(probability)) == (listed[0]["token"], pytest.approx(listed[0]["probability"]))


@pytest.mark.parametrize("tokenizer", [WORDS, Pieces(BYTES)], ids=["lines", "document"])
@pytest.mark.parametrize("flags", [[], ["--lines"], ["--unit=line"], ["--no-bos", "--no-eos", "--tokens"]], ids=str)
def test_score_is_the_same_from_an_argument_a_file_and_standard_input(model, tokenizer, flags):
    model.tokenizer, model.parts = tokenizer, Parts(tokenizer, random_model(tokenizer.size))
    text, command = "the cat\n\nsat 猫\n", ["score", "m", "--json", *flags]
    Path("text.txt").write_bytes(text.encode())
    scores = invoke(*command, text).rows
    assert scores == invoke(*command, "--input=text.txt").rows == invoke(*command, stdin=text.encode()).rows
    assert len(scores) == (3 if "--lines" in flags else 1)
    assert {"logprob", "log10prob", "tokens", "perplexity", "word_perplexity", "bits_per_byte"} < set(scores[0])


def test_score_passes_ids_through(model):
    lines = b"u1-a the cat\nu1-b\tthe sat\nu2\n"
    scores = invoke("score", "m", "--lines", "--ids", "--json", stdin=lines).rows
    expected = zip(["u1-a", "u1-b", "u2"], model.score(["the cat", "the sat", ""]), strict=True)
    assert [(row["id"], row["logprob"]) for row in scores] == [(name, score.logprob) for name, score in expected]
    name, logprob, *_ = invoke("score", "m", "--ids", stdin=lines).out.split("\t")
    assert (name, float(logprob)) == ("u1-a", pytest.approx(scores[0]["logprob"]))


def test_score_reads_a_column_of_a_table(model):
    Path("rows.jsonl").write_text('{"a": "the cat", "b": "sat"}\n{"a": "cat", "b": "the"}\n')
    [row] = invoke("score", "m", "--input=rows.jsonl", "--column=b", "--json").rows
    assert row["logprob"] == model.score("sat\nthe").logprob


def test_a_row_of_a_table_is_one_prompt(model):
    Path("rows.jsonl").write_text('{"text": "the\\ncat"}\n{"text": ""}\n{"text": "sat"}\n')
    result = invoke("generate", "m", "--input=rows.jsonl", "--json")
    assert [row["prompt"] for row in result.rows] == ["the\ncat", "sat"]
    assert "skipped: 1" in result.err
    assert len(invoke("score", "m", "--input=rows.jsonl", "--format=text", "--lines", "--json").rows) == 3


@pytest.mark.parametrize("command", ["generate", "score"])
@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "holds no text"), (b"cr\xe8me noire", "--encoding="), (b'{"a": "x", "b": "y"}', "--column=")],
)
def test_a_file_that_cannot_be_read_names_the_way_out(model, command, content, message):
    Path("input").write_bytes(content)
    assert message in invoke(command, "m", "--input=input").code


def test_output_goes_to_the_file_alone(model):
    Path("out.txt").write_text("old")
    assert invoke("next", "m", "猫", "--output=out.txt").out == ""
    assert Path("out.txt").read_text("utf-8") == invoke("next", "m", "猫").out
    assert [path.name for path in Path().iterdir()] == ["out.txt"]


def test_output_never_overwrites_the_input_or_the_model(model):
    Path("m").mkdir()
    for path in (Path("in.txt"), Path("m/metrics.json")):
        path.write_text("the cat\n")
    Path("link.txt").hardlink_to("in.txt")
    for output in ("in.txt", "m/../in.txt", "link.txt", "m/metrics.json"):
        assert "would overwrite" in invoke("score", "m", "--input=in.txt", "--output", output).code
    with Path("in.txt").open() as stdin:
        assert "would overwrite" in invoke("score", "m", "--output=in.txt", stdin=stdin).code
    assert Path("in.txt").read_text() == Path("m/metrics.json").read_text() == "the cat\n"


@pytest.mark.parametrize(("error", "code"), [(KeyboardInterrupt(), 130), (LmlabError("no good"), "no good")])
def test_a_failure_leaves_no_half_written_file(model, error, code):
    def fail(*_):
        raise error

    model.language_model.step = fail
    Path("old.txt").write_text("old")
    for output in ("old.txt", "new.txt"):
        assert invoke("generate", "m", "the", "--seed=0", "--output", output).code == code
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"old.txt": "old"}


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["generate", "m", "a", "--top-p=2"], "top-p is 2"),
        (["generate", "m", "a", "--input=b.txt"], "only one"),
        (["generate", "m", "\udcff"], "not UTF-8"),
        (["score", "m", "--input=missing.txt"], "missing.txt: No such file"),
        (["score", "m"], "There is no text"),
        (["score", "m", "a", "--column=b"], "--input"),
        (["score", "m", "a b\n\nc d", "--ids"], "Line 2"),
        (["next", "m", "a", "--output=missing/out.txt"], "no folder missing"),
        (["train", "-m", "model=gpt,gtp"], "model=gtp is not known"),
        (["train", "seed=1,2"], "add -m"),
    ],
)
def test_a_mistake_is_one_line(model, args, message):
    result = invoke(*args)
    assert message in result.code
    assert "\n" not in result.code
    assert result.out == ""


def test_a_missing_model_is_one_line():
    assert "nowhere" in invoke("generate", "./nowhere", "a").code


@pytest.mark.parametrize("command", ["train", "prepare"])
def test_overrides_arrive_as_typed_with_flags_anywhere(monkeypatch, command):
    calls, overrides = [], ["run_dir=文 (1)/a=b", "+x=[1,2]", "~y", "data.train=*.txt"]

    def record(*args):
        calls.append(args)
        logging.getLogger("lmlab.run").info("working")

    monkeypatch.setattr("lmlab.run", SimpleNamespace(**{command: record}), raising=False)
    for place in (0, 2, 4):
        result = invoke(command, *overrides[:place], "--config-dir", "mine", *overrides[place:])
        assert (result.code, result.out, result.err) == (0, "", "working\n")
    assert calls == [(tuple(overrides), Path("mine"))] * 3


def test_train_py_prints_the_config_that_lmlab_train_does():
    printed = python("train.py", "seed=1234", "--cfg", "job").stdout.decode()
    assert "seed: 1234" in printed
    assert printed == invoke("train", "--cfg", "job", "seed=1234").out


def test_a_sheet_can_be_chosen(model):
    book = openpyxl.Workbook()
    for sheet, text in ((book.active, "a"), (book.create_sheet("第二"), "b")):
        sheet.append(["text"])
        sheet.append([text])
    book.save("book.xlsx")
    chosen = ["--input=book.xlsx", "--sheet=第二", "--json"]
    for command in ("score", "evaluate"):
        assert (
            invoke(command, model, *chosen).rows[0]["perplexity"]
            == invoke("score", model, "b", "--json").rows[0]["perplexity"]
        )
    assert invoke("generate", model, *chosen, "--max-tokens=1").rows[0]["prompt"] == "b"


@pytest.mark.parametrize(
    "verb", [one.name for one in cli.COMMANDS if {"file", "output"} <= {p.name for p in one.params}]
)
def test_no_command_writes_over_its_input(trained_run, verb):
    save("我的 in.txt", "the cat\n")
    assert (
        "would overwrite the input" in invoke(verb, trained_run, "--input=我的 in.txt", "--output=./我的 in.txt").code
    )
    assert Path("我的 in.txt").read_text() == "the cat\n"


@pytest.mark.parametrize("format", get_args(ExportFormat))
def test_an_export_writes_over_neither_its_source_nor_an_earlier_run(format):
    files = {save("vectors.txt", "a 1 2\nb 3 4\n"), save("run/metrics.json", "{}")}
    before = {file: file.read_bytes() for file in files}
    for destination in ("vectors.txt", "run", "run/metrics.json"):
        assert "exists" in invoke("export", "vectors.txt", destination, "--format", format).code
    assert {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()} == before
