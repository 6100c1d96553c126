import json
import random
import re

import pytest
import torch
import transformers
from tests.commands import invoke
from tests.files import save
from tests.training.jobs import WORDS, train_on_ranks
from tests.training.runs import crash_after, weights

import lmlab
from lmlab import LmlabError
from lmlab.decoding.settings import Settings
from lmlab.objectives.ppo import Policy
from lmlab.text.chat import OURS, Chat, Message
from lmlab.text.chat import PLAIN as PLAIN_TEMPLATE
from lmlab.training.folder import RunFolder

PLAIN = ["trainer=cpu", "trainer.precision=float32", "data=files"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The right answer is the last word of the instruction. A polite one is preferred."""
    folder, draw = tmp_path_factory.mktemp("assistant"), random.Random(0)
    asked = [draw.choices(WORDS, k=4) for _ in range(600)]
    rows = [{"instruction": " ".join(words), "output": words[-1] + draw.choice([" please", " no"])} for words in asked]
    pairs = [
        row | {"chosen": f"{row['output'].split()[0]} please", "rejected": f"{row['output'].split()[0]} no"}
        for row in rows
    ]
    for name, records in (("sft", rows), ("pairs", pairs)):
        (folder / f"{name}.json").write_text(json.dumps(records))
    (folder / "text.txt").write_text(
        "".join(f"User: {row['instruction']}\nAssistant: {row['output']}\n" for row in rows)
    )
    (folder / "reward.py").write_text(
        "def long(prompts, answers):\n    return [len(text) for text in answers]\n"
        "def same(prompts, answers):\n    return [0.1] * len(answers)\n"
    )
    return folder


@pytest.fixture(scope="module")
def runs(folder):
    """The recipe of docs/assistants.md, at toy size."""

    def train(name, source, task, file, *more):
        job = ["model=pretrained", f"model.source={folder / source}", f"task={task}", f"data.train={folder / file}"]
        return lmlab.train([*job, *PLAIN, *more, f"run_dir={folder / name}"])

    shape = ["model.width=64", "model.context=64", "tokenizer.size=310", "budget.steps=60"]
    return {
        "base": lmlab.train([*PLAIN, *shape, f"data.train={folder / 'text.txt'}", f"run_dir={folder / 'base'}"]),
        "sft": train("sft", "base", "sft", "sft.json", "budget.steps=150"),
        "reward": train("reward", "sft", "reward", "pairs.json"),
        "dpo": train("dpo", "sft", "dpo", "pairs.json"),
        "ppo": train(
            "ppo", "sft", "ppo", "sft.json", f"ppo.reward={folder / 'reward'}", "ppo.max_tokens=6", "budget.steps=64"
        ),
    }


def polite_share(run):
    answers = run.load().chat(
        ["red cat sits here"] * 20 + [f"{a} {b} dog now" for a in WORDS for b in WORDS], temperature=1
    )
    return sum("please" in answer for answer in answers) / len(answers)


def test_the_recipe_goes_from_text_to_a_model_that_answers_as_preferred(runs):
    assert runs["sft"].metrics["test/stop_rate"] == 1
    assert runs["sft"].load().chat("red cat sits here", temperature=0).split()[0] == "here"
    assert runs["reward"].metrics["test/accuracy"] == runs["dpo"].metrics["test/accuracy"] == 1
    assert polite_share(runs["sft"]) < 0.75 < 0.85 < min(polite_share(runs["ppo"]), polite_share(runs["dpo"]))
    assert 0 < runs["ppo"].metrics["test/kl"] < 8
    assert invoke("chat", runs["ppo"].path, "blue dog runs now", "--temperature", "0").out.endswith(" please\n")


def test_evaluate_and_predict_agree_with_the_run(runs, folder):
    assert runs["sft"].load().evaluate(folder / "sft.json").metrics["loss"] == pytest.approx(
        runs["sft"].metrics["test/loss"], rel=0.2
    )
    judge = runs["reward"].load()
    assert judge.evaluate(folder / "pairs.json").metrics["accuracy"] == 1
    good, bad = judge.predict(["red cat sits here"] * 2, ["here please", "here no"])
    assert good.score > bad.score


@pytest.mark.parametrize("name", ["sft", "reward"])
def test_an_export_keeps_the_template(name, runs, tmp_path):
    model = runs[name].load()
    model.export(tmp_path / "hf", "hf")
    tokenizer, asked = transformers.AutoTokenizer.from_pretrained(tmp_path / "hf"), "red cat sits here"
    messages = [{"role": "user", "content": asked}, {"role": "assistant", "content": "here please"}]
    if name == "sft":
        ids = tokenizer.apply_chat_template(messages[:1], add_generation_prompt=True, return_tensors="pt")
        written = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "hf").generate(**ids, max_new_tokens=9)
        answer = tokenizer.decode(written[0, ids["input_ids"].shape[1] :], skip_special_tokens=True).strip()
        assert answer == model.chat(asked, temperature=0) == lmlab.load(tmp_path / "hf").chat(asked, temperature=0)
    else:
        network = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "hf")
        score = network(**tokenizer.apply_chat_template(messages, return_tensors="pt")).logits.item()
        for ours in (model, lmlab.load(tmp_path / "hf")):
            assert ours.predict(asked, "here please").score == pytest.approx(score, abs=1e-4)


@pytest.mark.parametrize("model", ["sft", "lstm"])
def test_a_conversation_reads_only_what_is_new_and_answers_as_without_its_cache(model, runs, folder, tmp_path):
    job = [
        *PLAIN,
        "model=lstm",
        "model.width=32",
        "task=sft",
        f"data.train={folder / 'sft.json'}",
        f"run_dir={tmp_path}",
    ]
    loaded = (runs.get(model) or lmlab.train(job)).load()
    conversation, read = loaded.conversation("cat", temperature=0, max_tokens=6), []
    hook = loaded.parts.network.backbone.register_forward_pre_hook(lambda _, given: read.append(len(given[0])))
    conversation.say("red cat sits here")
    first, read[:] = read[0], []
    conversation.say("dog")
    assert read[0] < first
    hook.remove()
    for turn in range(12):  # far past the context
        fresh = lmlab.load(runs[model].path if model in runs else tmp_path).conversation(temperature=0, max_tokens=6)
        fresh.messages = conversation.messages.copy()
        assert conversation.say(WORDS[turn % 8]) == fresh.say(WORDS[turn % 8])
    assert conversation.messages[0] == Message("system", "cat") and len(conversation.messages) == 29


def test_an_encoder_decoder_learns_instructions_too(folder, tmp_path):
    job = ["model=seq2seq", "model.width=64", "tokenizer.size=310", "task=sft", f"data.train={folder / 'sft.json'}"]
    model = lmlab.train([*job, *PLAIN, "budget.steps=150", f"run_dir={tmp_path}"]).load()
    assert model.chat("red cat sits here").split()[0] == "here"
    assert model.conversation().say("red cat sits dog").split()[0] == "dog"
    assert model.evaluate(folder / "sft.json").metrics["chrf"] > 40


@pytest.fixture
def job(runs, folder):
    def job(task):
        own = [f"ppo.reward={folder / 'reward.py'}:long", "ppo.max_tokens=6", "ppo.batches=2"] * (task == "ppo")
        data = folder / ("sft.json" if task in ("sft", "ppo") else "pairs.json")
        source = ["model=pretrained", f"model.source={runs['sft'].path}", f"task={task}", f"data.train={data}"]
        return [*source, *PLAIN, *own, "budget.steps=10", "batch_size=7", "trainer.checkpoint_seconds=1e-9"]

    return job


@pytest.mark.parametrize("adapter", ["none", "lora"])
@pytest.mark.parametrize("task", ["sft", "reward", "dpo", "ppo"])
def test_each_task_resumes_exactly(task, adapter, job, tmp_path):
    job = [*job(task), f"adapter={adapter}", "data.val=none", "trainer.precision=bfloat16"]
    with crash_after(6):  # in the middle of a rollout's steps
        lmlab.train([*job, f"run_dir={tmp_path / 'broken'}"])
    found, expected = (weights(lmlab.train([*job, f"run_dir={tmp_path / name}"]).path) for name in ("broken", "whole"))
    torch.testing.assert_close(found, expected, atol=0, rtol=0)


def test_two_ranks_give_the_result_of_one(job, tmp_path):
    trainers, plain = (
        {"dpo": "fsdp", "ppo": "ddp"},
        ["data.val=none", "optim=sgd", "optim.lr=1e-3", "trainer.device=cpu"],
    )
    train_on_ranks(
        2, [[*job(task), *plain, f"trainer={trainers[task]}", f"run_dir={tmp_path / task}"] for task in trainers]
    )
    alone = {
        task: weights(lmlab.train([*job(task), *plain, f"run_dir={tmp_path / 'one' / task}"])) for task in trainers
    }
    torch.testing.assert_close({task: weights(tmp_path / task) for task in trainers}, alone, atol=1e-5, rtol=0)


def test_scores_that_never_differ_leave_the_model_as_it_was(job, runs, folder, tmp_path, caplog):
    run = lmlab.train([*job("ppo"), f"ppo.reward={folder / 'reward.py'}:same", "data.val=none", f"run_dir={tmp_path}"])
    torch.testing.assert_close(weights(run), weights(runs["sft"]), atol=1e-7, rtol=0)
    assert caplog.text.count("the same score") == 1


def test_the_first_ratio_of_a_rollout_is_one(job, tmp_path, monkeypatch):
    forward, gaps = Policy.forward, []

    def watched(self, batch):
        before = torch.tensor([score for episode in batch.rows for score in episode.log_probabilities])
        gaps.append((self.judge([episode.turns for episode in batch.rows])[0] - before).abs().max().item())
        return forward(self, batch)

    monkeypatch.setattr(Policy, "forward", watched)
    lmlab.train([*job("ppo"), "model.dropout=true", f"run_dir={tmp_path}"])
    assert max(gaps[::4]) < 1e-5 < min(gaps[3::4])


@pytest.mark.parametrize(
    ("task", "override", "message"),
    [
        ("sft", "model.context=2", "no answer within 2 tokens. Raise model.context"),
        ("sft", "chat.template=missing.jinja", "no file"),
        ("dpo", "data.train={}/sft.json", "reads chosen and rejected"),
        ("dpo", "model.scratch=true", "needs a trained model"),
        ("ppo", "ppo.reward=null", "needs ppo.reward"),
        ("ppo", "ppo.reward={}/reward.py:rude", "no function rude"),
        ("ppo", "ppo.reward={}/base", "gives no score"),
        ("ppo", "trainer.strategy=fsdp", "trainer=ddp"),
    ],
)
def test_a_mistake_is_named(task, override, message, job, folder, tmp_path):
    with pytest.raises(LmlabError, match=message):
        lmlab.train([*job(task), override.format(folder), f"run_dir={tmp_path / 'run'}"])
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("task", ["sft", "reward", "dpo"])
def test_losses_equal_those_of_trl(task, runs, folder, tmp_path):
    import datasets
    import trl

    from lmlab.bundles.loading import locate
    from lmlab.bundles.neural import assemble
    from lmlab.data.dialogues import read_dialogues
    from lmlab.evaluation import assistants
    from lmlab.objectives.answers import Imitating, Preferring, Rewarding
    from lmlab.objectives.batch import ListBatch

    for name in ("sft", "reward", "dpo"):
        runs[name].load().export(tmp_path / name, "hf")
    stored = locate(str(runs[task].path), "model")()
    records = read_dialogues(folder / ("sft.json" if task == "sft" else "pairs.json"), task)[:5]
    chat, tokenizer = Chat(stored.chat, stored.tokenizer), transformers.AutoTokenizer.from_pretrained(tmp_path / task)
    given = {"output_dir": str(tmp_path / "out"), "use_cpu": True, "bf16": False, "per_device_eval_batch_size": 5}

    def turn(role, content):
        return [{"role": role, "content": content}]

    if task == "sft":
        rows = [row for [row] in chat.encode([record.messages for record in records])]
        ours = assemble(stored, kind=Imitating)(ListBatch(rows)) / sum(len(row.answers) for row in rows)
        data = [{"prompt": turn(*own.messages[0]), "completion": turn(*own.messages[1])} for own in records]
        kind, settings, more = trl.SFTTrainer, trl.SFTConfig(**given), {}
    else:
        pairs = assistants.encode_preferences(chat, records)
        data = [
            {
                "prompt": turn(*own.prompt[0]),
                "chosen": turn("assistant", own.chosen),
                "rejected": turn("assistant", own.rejected),
            }
            for own in records
        ]
        if task == "dpo":
            for pair, lead in zip(pairs, assistants.leads(runs["sft"].load().language_model, pairs), strict=True):
                pair.reference = lead
            network = assemble(stored, kind=Preferring)
            kind, settings = trl.DPOTrainer, trl.DPOConfig(beta=network.beta, **given)
            more = {"ref_model": transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "sft")}
        else:
            network = Rewarding(stored.architecture, stored.vocabulary, stored.head).eval()
            network.load_state_dict(stored.weights)
            network.centring = 0.01
            kind, settings, more = trl.RewardTrainer, trl.RewardConfig(center_rewards_coefficient=0.01, **given), {}
        ours = network(ListBatch(pairs)) / len(pairs)
    table = datasets.Dataset.from_list(data)
    trainer = kind(
        str(tmp_path / task), args=settings, train_dataset=table, eval_dataset=table, processing_class=tokenizer, **more
    )
    assert ours.item() == pytest.approx(trainer.evaluate()["eval_loss"], rel=1e-4)


def test_a_long_message_gives_way_and_the_system_prompt_stays(runs, caplog):
    model, system = runs["sft"].load(), Message("system", "red dog")
    prompts = [[system, Message("user", "cat " * count + "now")] for count in (7, 200)]
    fitting, long = (model._answerer.prompt(messages, Settings(256)).ids for messages in prompts)
    assert 32 < len(fitting) <= len(long) < 64 and fitting == model._answerer.chat.prompt(prompts[0])
    assert re.fullmatch(r"System: red dog\nUser:.* cat now\nAssistant:", model.tokenizer.decode(long))
    assert caplog.text.count("lost its start") == 1


@pytest.mark.parametrize(
    ("prompt", "answer", "text"),
    [("It is", "Paris", "It is Paris"), ("Why?", "So", "Why? So"), ("1+1=", "2", "1+1=2"), ("你", "好", "你好")],
)
def test_plain_text_keeps_its_words_apart(prompt, answer, text, runs):
    chat = Chat(PLAIN_TEMPLATE, runs["sft"].load().tokenizer)
    [[row]] = chat.encode([[Message("user", prompt), Message("assistant", answer)]])
    assert chat.tokenizer.decode(row.ids) == text and row.ids[: row.answers[0]] == chat.prompt(
        [Message("user", prompt)]
    )


def test_ppo_keeps_its_source_over_a_model_that_strayed_and_notices_a_new_reward(runs, folder, tmp_path):
    (reward := tmp_path / "reward.py").write_text(
        "def polite(_, answers):\n    return [a.count('p') for a in answers]\n"
    )
    job = ["model=pretrained", f"model.source={runs['sft'].path}", "task=ppo", f"data.train={folder / 'sft.json'}"]
    job += [
        *PLAIN,
        f"ppo.reward={reward}:polite",
        "ppo.max_tokens=12",
        "ppo.kl=1e-4",
        "budget.steps=16",
        "optim.lr=1e-3",
    ]
    run = lmlab.train(job := [*job, "trainer.validations=1", f"run_dir={tmp_path / 'run'}"])
    first, *_, last = RunFolder(run.path).read_history()
    assert last["val/reward"] > first["val/reward"] and run.metrics["val/kl"] == pytest.approx(0, abs=1e-5)
    (run.path / "report.html").unlink()
    assert lmlab.train(job) == run and (run.path / "report.html").exists()
    reward.write_text("def polite(prompts, answers):\n    return [0] * len(answers)\n")
    with pytest.raises(LmlabError, match="Choose another run_dir"):
        lmlab.train(job)
    with pytest.raises(LmlabError, match="same reward"):
        lmlab.compare([run, lmlab.train([*job[:-1], "budget.steps=1", f"run_dir={tmp_path / 'other'}"])])


def test_a_recurrent_network_reads_dialogues_longer_than_its_pretraining_window(folder, tmp_path, caplog):
    job = ["model=lstm", "model.context=4", "task=sft", f"data.train={folder / 'sft.json'}", "budget.steps=1"]
    lmlab.train([*job, *PLAIN, "model.width=16", f"run_dir={tmp_path}"])
    assert "to train on" in caplog.text and "Raise" not in caplog.text


def test_one_seed_gives_each_prompt_its_own_random_numbers(runs):
    model, settings = runs["sft"].load(), {"seed": 0, "temperature": 1}
    answers = model.chat(["red cat sits here"] * 20, **settings)
    assert len(set(answers)) > 1 and answers[0] == model.conversation(**settings).say("red cat sits here")


def test_a_template_reads_alike_with_a_byte_order_mark_and_crlf_and_is_refused_in_utf_16(job, tmp_path):
    def train(file):
        return lmlab.train([*job("sft"), "budget.steps=1", f"chat.template={file}", f"run_dir={file.with_suffix('')}"])

    marked = save(tmp_path / "我的 模板.jinja", f"{{# mine\n#}}{OURS}".replace("\n", "\r\n").encode("utf-8-sig"))
    assert train(marked).load().parts.chat == f"{{# mine\n#}}{OURS}"
    with pytest.raises(LmlabError, match=r"wide\.jinja"):
        train(save(tmp_path / "wide.jinja", OURS.encode("utf-16")))
