from pathlib import Path

import pytest

import lmlab
from lmlab import LmlabError, build, conf, config
from lmlab.specs import parse

HOME = Path(conf.__file__).parent
NEEDS = {
    **dict.fromkeys(["data=files", "experiment=shakespeare", "experiment=kenlm"], "data.train=a"),
    "data=hub": "data.name=a/b",
    "model=pretrained": "model.source=a",
    **dict.fromkeys(["adapter=lora", "adapter=frozen"], "task=classify"),
    "task=embed": "model=word2vec",
    "task=ppo": "ppo.reward=a",
}
TASKS = {"model=word2vec": "embed", "model=bert": "mlm", "model=elmo": "bilm", "model=pretrained": "classify"}
TASKS |= {"experiment=addition": "sft"}
TASKS |= dict.fromkeys(["model=seq2seq", "model=transformer"], "translate")
TASKS |= dict.fromkeys(["model=t5", "model=bart", "model=ul2"], "denoise")


@pytest.mark.parametrize("choice", sorted(f"{file.parent.name}={file.stem}" for file in HOME.glob("*/[!_]*.yaml")))
def test_every_shipped_choice_gives_valid_settings(choice):
    values = config.compose([choice, NEEDS.get(choice, "seed=0"), "trainer.device=cpu"])
    named = [given.removeprefix("task=") for given in (choice, NEEDS.get(choice, "")) if given.startswith("task=")]
    assert parse(build.RunSpec, values, "").task == (named[0] if named else TASKS.get(choice, "clm"))


def test_the_command_line_beats_the_experiment_which_beats_the_model_and_the_size():
    assert config.compose(["model=gpt2"])["optim"]["kind"] == "adamw"
    assert config.compose(["model=gpt2", "optim=muon"])["optim"]["kind"] == "muon"
    values = config.compose(["experiment=shakespeare", "size=base", "model.layers=5", "optim.lr=0.5"])
    assert (values["model"]["layers"], values["model"]["context"], values["optim"]["lr"]) == (5, 64, 0.5)


@pytest.mark.parametrize(
    "path",
    [
        "语料/新 闻.txt",
        "a (1).txt",
        "~/it's!.txt",
        "lr=0.1/x",
        "a,b.txt",
        "007",
        "1.10",
        "true",
        "[ab]*.txt",
        "[2024]",
        r"C:\my data\\",
    ],
)
def test_any_ordinary_path_works_as_typed(path):
    values = config.compose(["data=files", f"data.train={path}", f"run_dir={path}"])
    assert values["run_dir"] == path
    assert values["data"]["train"] == path or path == "[2024]"  # data.train also takes lists


def test_a_list_of_paths_may_hold_chinese():
    assert config.compose(["data=files", "data.train=[甲.txt, b.txt]"])["data"]["train"] == ["甲.txt", "b.txt"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["optim.lrr=1"], r"optim\.lrr is not a setting. Did you mean optim\.lr\?"),
        (["modle=gpt"], "Did you mean model"),
        (["steps=3"], r"Did you mean budget\.steps"),
        (["model=gtp"], "model=gtp is not known. Choose from bart, bert, elmo, gpt, gpt2"),
        (["task=parse"], "Choose from bilm, classify, clm"),
        (["model.positions=alibi"], "learned, sinusoidal, relative, rope"),
        (["model.heads=3"], "does not divide"),
        (["model.width=0"], r"model\.width"),
        (["model.width=33"], "pairs of features"),
        (["batch_size=many"], "batch_size"),
        (["budget.steps=-1"], r"budget\.steps"),
        (["budget=5"], "budget"),
        (["optim.lr=nan"], r"optim\.lr"),
        (["monitor=bleu"], "bits_per_byte"),
        (["trainer.device=cuda:99"], "no device"),
        (["trainer=cpu", "trainer.precision=float16"], "needs a GPU"),
        (["+colour=red"], "colour"),
        (["seed=1,2"], "several values"),
        (["gpt"], "KEY=VALUE"),
        (["data=files"], "nothing to train on"),
        (["data=files", "data.train=missing.txt"], r"missing\.txt"),
        (["resume=nowhere"], "not a run"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_no_run(overrides, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(LmlabError, match=message) as error:
        lmlab.train(overrides)
    assert "\n" not in str(error.value)
    assert not list(tmp_path.iterdir())


def test_users_add_their_own_choices_but_cannot_shadow_ours(tmp_path):
    (folder := tmp_path / "我的 conf" / "experiment").mkdir(parents=True)
    (folder / "deep.yaml").write_text("# @package _global_\nmodel: {layers: 9}\n")
    assert config.compose(["experiment=deep"], folder.parent)["model"]["layers"] == 9
    (folder / "shakespeare.yaml").touch()
    with pytest.raises(LmlabError, match="built-in"):
        config.compose([], folder.parent)
