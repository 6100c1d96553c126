from types import SimpleNamespace

import pytest
from lm_eval.models.huggingface import HFLM
from tests.commands import invoke
from tests.files import write_jsonl

import lmlab
from lmlab.evaluation.exams import _agrees
from lmlab.evaluation.harness import Adapter

# In the training text "cat" is followed by "dog" or "on", and never by "bird".
CASES = [("The cat", " dog"), ("The cat", " bird saw"), ("", "A mat log"), ("The cat ", "on"), ("猫 " * 40, "坐在")]


def requests(cases):
    return [SimpleNamespace(args=case) for case in cases]


@pytest.fixture(scope="module")
def models(trained_run, text_file, tmp_path_factory):
    job = ["data=files", f"data.train={text_file}", "tokenizer.size=300"]
    own = {"ngram": [], "lstm": ["model.width=32", "budget.steps=60"]}
    folder = tmp_path_factory.mktemp("models")
    runs = {
        name: lmlab.train([f"model={name}", *job, *more, f"run_dir={folder / name}"]).path for name, more in own.items()
    }
    return runs | {"gpt": trained_run}


def test_the_adapter_agrees_with_the_harness_own_back_end(trained_run, tmp_path):
    model = lmlab.load(trained_run)
    model.export(tmp_path / "hf", "hf")
    ours, theirs = Adapter(model.language_model, model.tokenizer, None), HFLM(str(tmp_path / "hf"), device="cpu")
    for found, expected in zip(ours.loglikelihood(requests(CASES)), theirs.loglikelihood(requests(CASES)), strict=True):
        assert found == (pytest.approx(expected[0], abs=1e-4), expected[1])
    asked = requests([("The cat", {"until": ["."], "max_gen_toks": 8}), ("A", {"until": ["g"], "max_gen_toks": 8})])
    assert ours.generate_until(asked) == theirs.generate_until(asked)


@pytest.mark.parametrize("name", ["ngram", "lstm", "gpt"])
def test_greedy_means_what_greedy_search_writes_and_a_prompt_may_end_mid_word(name, models):
    model = lmlab.load(models[name])
    adapter = Adapter(model.language_model, model.tokenizer, None)
    [written] = adapter.generate_until(requests([("The cat", {"max_gen_toks": 3})]))
    best, other, split, whole = adapter.loglikelihood(
        requests([("The cat", written), ("The cat", " bird"), ("The ca", "t dog"), ("The", " cat dog")])
    )
    assert best[1] and not other[1] and whole[0] <= split[0] + 1e-5 < 0


@pytest.mark.parametrize("name", ["ngram", "lstm", "gpt"])
def test_every_generation_sits_the_same_exams(name, models, tmp_path):
    pairs = [{"sentence_good": "The cat dog sat", "sentence_bad": "The cat bird sat"}] * 3
    files = [
        write_jsonl(tmp_path / "pairs.jsonl", pairs),
        write_jsonl(tmp_path / "last.jsonl", [{"text": "The cat dog"}, {"text": "The cat on"}, {"text": "A mat log"}]),
        write_jsonl(
            tmp_path / "mc.jsonl", [{"question": f"q{n}", "A": " cat", "B": "zzz", "answer": "A"} for n in range(3)]
        ),
        write_jsonl(tmp_path / "qa.jsonl", [{"question": f"q{n}", "answer": "2 + 2 = 4\n#### 4"} for n in range(3)]),
    ]
    rows = invoke("evaluate", models[name], "--tasks", ",".join(map(str, files)), "--shots", "1", "--json").rows
    found = {row.pop("task"): row for row in rows}
    pairs, last, choice, steps = (found[str(file)] for file in files)
    assert (pairs, choice["accuracy"], steps) == ({"accuracy": 1}, 1, {"exact_match": 0})
    assert 1 < last["perplexity"] < 20


def test_only_the_final_answer_counts():
    assert _agrees("3 * 400 is 1,200.", "It is\n#### 1200") and _agrees(" paris.", "Paris")
    assert not _agrees("1200, so\n#### 12", "#### 1200") and not _agrees("not Paris", "Paris")
    assert all(_agrees(text, text) for text in ("3,14", ".5", "1e3"))


def test_not_knowing_words_earns_nothing(text_file, tmp_path, caplog):
    job = ["model=ngram", "tokenizer=word", "tokenizer.size=6", "data=files", f"data.train={text_file}"]
    model = lmlab.train([*job, f"run_dir={tmp_path / 'run'}"]).load()
    pairs = write_jsonl(tmp_path / "pairs.jsonl", [{"sentence_good": "cows moo", "sentence_bad": "cows moos"}])
    last = write_jsonl(tmp_path / "last.jsonl", [{"text": "cows moo"}])
    assert [own["accuracy"] for own in model.evaluate_tasks([pairs, last]).values()] == [0.5, 0]
    assert "unknown tokens" in caplog.text


def test_an_exam_takes_a_format_and_is_never_overwritten(models, tmp_path):
    (exam := tmp_path / "exam.dat").write_text(text := "sentence_good,sentence_bad\nThe cat dog,The cat bird\n")
    command = ["evaluate", str(models["ngram"]), f"--tasks={exam}", "--format=csv"]
    assert "accuracy 1.0" in invoke(*command).lines[0]
    assert "overwrite the input" in invoke(*command, f"--output={exam}").code and exam.read_text() == text


def test_the_answers_beside_an_exam_are_never_overwritten(trained_run, tmp_path):
    write_jsonl(exam := tmp_path / "valid.jsonl", [{"goal": "the", "sol1": "cat", "sol2": "dog"}])
    (answers := tmp_path / "valid-labels.lst").write_text("0\n")
    assert "would overwrite" in invoke("evaluate", trained_run, f"--tasks={exam}", f"--output={answers}").code
    assert answers.read_text() == "0\n"
