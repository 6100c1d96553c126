"""Every model with every task: it trains, is saved and is used, or it is refused by name before anything is written."""

import json
import math
import re

import pytest
from tests.training.runs import GPU

import lmlab
from lmlab import LmlabError
from lmlab.files import conf_dir

MODELS, TASKS = ([file.stem for file in sorted((conf_dir() / group).glob("[!_]*.yaml"))] for group in ("model", "task"))
HEADS = {"classify", "similarity", "tag", "qa", "reward"}
SUITS = {
    "ngram": {"clm"},
    "word2vec": {"embed", *HEADS},
    **{model: {"clm", "sft", *HEADS} for model in ("nnlm", "rnn", "lstm", "gru", "gpt", "gpt2")},
    "elmo": {"bilm", *HEADS},
    "bert": {"mlm", *HEADS},
    **{model: {"translate", "denoise", "sft", *HEADS} for model in ("seq2seq", "transformer", "t5", "bart", "ul2")},
    "pretrained": {"clm", "sft", "dpo", "ppo", *HEADS},  # from a GPT
}
ROWS = {
    "classify": lambda text, n: {"text": text, "label": "ab"[n % 2]},
    "similarity": lambda text, n: {"text": text, "label": n % 5 + 0.5},
    "tag": lambda text, n: {"tokens": text.split(), "tags": ["O", "B-X"] * 4},
    "qa": lambda text, n: {"question": "Who?", "context": text, "answers": {"text": [text[:2]], "answer_start": [0]}},
    "translate": lambda text, n: {"source": text, "target": text[:9]},
    **dict.fromkeys(["sft", "ppo"], lambda text, n: {"prompt": text[:12], "completion": text[-6:]}),
    **dict.fromkeys(["reward", "dpo"], lambda text, n: {"prompt": text[:12], "chosen": "cat", "rejected": "dog"}),
}
VERBS = {"mlm": "fill", "embed": "embed", "translate": "translate", "denoise": "translate", "sft": "chat"}


@pytest.fixture(scope="module")
def files(text_file, tmp_path_factory):
    folder, texts = tmp_path_factory.mktemp("pairings"), text_file.read_text("utf-8").splitlines()
    for task, row in ROWS.items():
        (folder / f"{task}.jsonl").write_text("".join(json.dumps(row(texts[n], n)) + "\n" for n in range(24)))
    (folder / "text.txt").write_text("\n".join(texts[:200]), "utf-8")
    (folder / "reward.py").write_text("def score(prompts, answers):\n    return list(map(len, answers))\n")
    return folder


def pairing(model, task, files, trained_run):
    data = files / (f"{task}.jsonl" if task in ROWS else "text.txt")
    job = [f"model={model}", f"task={task}", "data=files", f"data.train={data}", "data.test=none", "budget.steps=1"]
    job += {"pretrained": [f"model.source={trained_run}"], "ngram": []}.get(model, ["model.width=16"])
    job += [f"ppo.reward={files / 'reward.py'}:score", "ppo.max_tokens=4", "ppo.batches=1"] * (task == "ppo")
    return [*job, "batch_size=2"]


def use(loaded, task):
    verb = getattr(loaded, "predict" if task in HEADS else VERBS.get(task, "score"))
    texts = ["the [MASK]" if task == "mlm" else "the cat", *["a cat"] * (task in ("qa", "reward"))]
    return verb(*texts, **{"max_tokens": 2, "beams": 1} if task == "sft" else {})


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("model", MODELS)
def test_a_model_learns_a_task_or_refuses_it(model, task, files, trained_run, tmp_path):
    job = pairing(model, task, files, trained_run)
    job += ["trainer=cpu", "trainer.precision=float32", f"run_dir={tmp_path / 'run'}"]
    if task not in SUITS[model]:
        with pytest.raises(LmlabError, match=f"task={task}"):
            lmlab.train(job)
        assert not (tmp_path / "run").exists()
        return
    run = lmlab.train(job)
    assert task == "embed" or math.isfinite(run.metrics["val/reward" if task == "ppo" else "val/loss"])
    assert use(run.load(), task) is not None
    assert (run.path / "report.html").exists()


@GPU
@pytest.mark.parametrize(("model", "task"), [(model, task) for model in MODELS for task in sorted(SUITS[model])])
def test_a_model_trained_on_a_gpu_answers_there_as_on_a_cpu(model, task, files, trained_run, tmp_path):
    def numbers(**settings):
        return [float(own) for own in re.findall(r"-?\d+\.\d*(?:e[-+]\d+)?", repr(use(run.load(**settings), task)))]

    run = lmlab.train([*pairing(model, task, files, trained_run), f"run_dir={tmp_path / 'run'}"])
    expected = numbers(device="cpu", precision="float32")
    assert numbers(device="cuda", precision="float32") == pytest.approx(expected, rel=1e-2, abs=1e-3)
    assert all(map(math.isfinite, numbers(device="cuda")))
