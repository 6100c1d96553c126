"""docs/extending.md, followed in a folder of its own: files and commands are read from the page."""

import os
import re
import shlex
import sys
from pathlib import Path

import pytest
import torch
from tests.commands import imported_by, invoke

import lmlab
from lmlab import LmlabError, config, plugins
from lmlab.extend import ARCHITECTURES, ATTENTIONS, POSITIONS, Layout
from lmlab.models.networks import parse_architecture

PAGE = (Path(__file__).parent.parent / "docs" / "extending.md").read_text("utf-8")
FILES = dict(re.findall(r"`([\w/]+\.(?:py|yaml))`:\n\n```\w+\n(.*?)```", PAGE, re.S))
SESSIONS = dict(re.findall(r"```sh\nexport LMLAB_PLUGINS=(\w+)\.py\n(.*?)```", PAGE, re.S))
TINY = ["model.width=32", "model.context=32"]
CENTRED = ("(self.span - 1, 0)", "(self.span - 2, 1)")


def forget(monkeypatch):
    """Be as a new process, in which no plugin has run."""
    monkeypatch.setattr(plugins, "_loaded", set())
    for registry in (ARCHITECTURES, ATTENTIONS, POSITIONS):
        own = {kind: cls for kind, cls in registry.kinds.items() if cls.__module__.startswith("lmlab.")}
        monkeypatch.setattr(registry, "kinds", own)


@pytest.fixture(autouse=True)
def use(tmp_path, monkeypatch):
    """Enters a folder with the page's files. Gives a function that names one as the plugin, after some edits."""
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LMLAB_PLUGINS", raising=False)
    forget(monkeypatch)

    def use(name, *edits):
        text = FILES[f"{name}.py"]
        for old, new in edits:
            assert old in text
            text = text.replace(old, new)
        Path(f"{name}.py").write_text(text)
        monkeypatch.setenv("LMLAB_PLUGINS", f"{name}.py")
        forget(monkeypatch)

    return use


@pytest.mark.parametrize("name", ["window", "convnet", "slopes"])
def test_the_commands_of_the_page_train_reload_generate_and_fine_tune(name, use, small, monkeypatch):
    rows = [f"the {animal} sat {'on a mat ' * (n % 3)}{n},{animal}" for n in range(60) for animal in ("cat", "dog")]
    Path("reviews.csv").write_text("\n".join(["text,label", *rows]))
    for line in SESSIONS[name].splitlines():
        use(name)
        _, verb, *arguments = shlex.split(line)
        tuning = ["trainer=cpu", "trainer.precision=float32", "optim.lr=0.01"]
        budget = [*(tuning if "model=pretrained" in arguments else small), "budget.steps=40", "trainer.validations=1"]
        ended = invoke(verb, *arguments, *{"check": TINY, "train": budget}.get(verb, []))
        assert ended.code == 0 and (ended.out or verb == "train")

    model = lmlab.load(f"runs/{name}")
    assert model.score("The cat dog sat on a.").logprob > model.score("The a on sat dog cat.").logprob
    if "predict" in SESSIONS[name]:
        tuned = lmlab.load(f"runs/{name}-reviews")
        assert [found.label for found in tuned.predict(["the cat sat 7", "the dog sat 7"])] == ["cat", "dog"]
    assert re.search(
        f"has model.*={name}.*can't express", invoke("export", f"runs/{name}", "out", "--format", "hf").code
    )

    assert f"{name}.py" not in Path(f"runs/{name}/model/model.json").read_text()
    use(name, ("from lmlab.extend", "1 / 0\nfrom lmlab.extend"))
    assert invoke("generate", f"runs/{name}", "The").code.startswith("LMLAB_PLUGINS: ")
    monkeypatch.delenv("LMLAB_PLUGINS")
    message = invoke("generate", f"runs/{name}", "The").code
    assert f"={name}, which is not known. Set LMLAB_PLUGINS" in message and "damaged" not in message


def test_a_backbone_that_reads_both_ways_learns_to_fill_masks(use, small):
    use("convnet", BOTH_WAYS)
    job = ["model=convnet", "task=mlm", "budget.steps=20", "run_dir=run", "--config-dir", "conf"]
    assert not invoke("train", *small, *job).code
    assert len(lmlab.load("run").fill("The [MASK] sat", top=3)) == 3


def test_help_and_estimators_run_no_plugin_and_import_no_torch(use, small):
    use("convnet")
    lmlab.train([*small[:2], "model=ngram", "tokenizer=word", "run_dir=ngram"])
    assert "torch" not in imported_by("import lmlab.cli; lmlab.load('ngram').score('the cat')")


def test_check_catches_a_backbone_that_looks_ahead(use):
    use("convnet", CENTRED)
    assert CENTRED[1] in PAGE
    ended = invoke("check", "model=convnet", *TINY, "--config-dir", "conf")
    assert 'fails "no look ahead"' in ended.code
    assert re.search(r"```text\n(.*)\.\.\.", PAGE)[1] in ended.out


GATE = ("self.span = spec.span", "self.span, self.gate = spec.span, nn.Parameter(self.embedding.weight.new_zeros(1))")
NOISE = ("self.span = spec.span", "self.span, self.noise = spec.span, self.embedding.weight.detach()[0].clone()")
BATCH_NORM = ("self.span = spec.span", "self.span, self.batch = spec.span, nn.BatchNorm1d(spec.width)")
BOTH_WAYS = ("    def read(", '    direction = "bidirectional"\n\n    def read(')
PACKS = ("    class Settings", "    packs = True\n\n    class Settings")
INDICES = ("view.layout.distances()", "(torch.arange(scores.shape[2])[:, None] - torch.arange(scores.shape[3]))")
ON_BERT = ["model=bert", "model.attention={kind:window,size:4}"]


@pytest.mark.parametrize(
    ("name", "edits", "overrides", "first"),
    [
        ("window", [("(scores + view.bias)", "scores")], [], "no look ahead"),  # behind an output matrix of zeros
        ("window", [("(scores + view.bias)", "(scores + view.bias).tanh()")], [], "no look ahead"),
        ("window", [INDICES], [], "cached equals uncached"),
        ("window", [("(scores + view.bias)", "scores")], ON_BERT, "padded equals single"),
        ("window", [PACKS, ("far, -", "far | (torch.arange(far.shape[3]) % 9 == 8), -")], [], "packed equals single"),
        ("window", [("far, -", "far | (view.layout.distances() < 0), -")], ["model=t5", ON_BERT[1]], None),
        ("window", [PACKS], [], None),
        ("window", [PACKS], ON_BERT, None),
        ("window", [], ["model=bart", "model.attention=window", "model.heads=4", "model.kv_heads=2"], None),
        ("slopes", [], ["model=bert", "model.positions=slopes"], None),
        ("convnet", [GATE, ("[-1](x)", "[-1](x + self.gate * x.mean(1, True))")], [], "no look ahead"),
        ("convnet", [BATCH_NORM, ("[-1](x)", "[-1](self.batch(x.mT).mT)")], [], "no look ahead"),
        ("convnet", [NOISE, ("[-1](x)", "[-1](x + self.noise)")], [], "reloaded equals saved"),
        ("convnet", [("[-1](x)", "[-1](x + (x * real[..., None]).abs().sqrt())")], [], "gradients are finite"),
        ("convnet", [BOTH_WAYS, CENTRED], ["task=classify"], "padded equals single"),
        ("convnet", [BOTH_WAYS, CENTRED, ("norm(x).mT", "(norm(x) * real[..., None]).mT")], ["task=classify"], None),
    ],
)
def test_check_names_the_property_that_an_edit_breaks(name, edits, overrides, first, use):
    use(name, *edits)
    chosen = [] if any(one.startswith("model=") for one in overrides) else [f"model={name}"]
    if first is None:
        lmlab.check([*chosen, *overrides, *TINY], "conf")
    else:
        with pytest.raises(LmlabError, match=f'fails "{first}"'):
            lmlab.check([*chosen, *overrides, *TINY], "conf")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("F.glu", "F.glue"), r"convnet.py, line \d+: AttributeError"),
        (("[-1](x)", "[-1](x)[..., 1:]"), r"shape \(8, 31\)"),
        (("def build", "def built"), "a method build"),
        (BOTH_WAYS, "needs a model that reads left to right"),
    ],
)
def test_check_explains_a_backbone_that_cannot_run(edit, message, use):
    use("convnet", edit)
    with pytest.raises(LmlabError, match=message):
        lmlab.check(["model=convnet", *TINY], "conf")


@pytest.mark.parametrize("model", ["gpt", "bert"])
def test_a_window_as_wide_as_the_text_is_standard_attention(model, use):
    use("window")
    tokens, layout, outputs = torch.randint(50, [30]), Layout.of([20, 3, 7], torch.device("cpu")), []
    for attention in ("null", "{kind:window,size:20}", "{kind:window,size:19}"):
        overrides = [f"model={model}", *TINY, "model.heads=4", "model.kv_heads=2", f"model.attention={attention}"]
        backbone = parse_architecture(config.compose(overrides)["model"]).build(50)
        torch.manual_seed(0)
        for weight in backbone.parameters():
            torch.nn.init.normal_(weight, std=0.3)
        outputs.append(backbone(tokens, layout).hidden)
    torch.testing.assert_close(outputs[1], outputs[0])
    assert not torch.allclose(outputs[2], outputs[0], atol=1e-4)


def test_files_run_once_each_in_their_order(monkeypatch, capsys):
    for name in ("b", "a"):
        Path(f"{name}.py").write_text(f"print('{name}')")
    monkeypatch.setenv("LMLAB_PLUGINS", os.pathsep.join(["b.py", "", "a.py", "./b.py"]))
    plugins.load_plugins()
    plugins.load_plugins()
    assert capsys.readouterr().out == "b\na\n"


def test_a_plugin_may_also_be_imported(use, monkeypatch):
    use("window")
    monkeypatch.syspath_prepend(".")
    __import__("window")
    plugins.load_plugins()
    assert ATTENTIONS.kinds["window"].__name__ == sys.modules.pop("window").Window.__name__


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "mine.py does not exist"),
        ("\nimport no_such_module", "mine.py, line 2: ModuleNotFoundError"),
        ("\n\ndef (", "mine.py, line 3: SyntaxError"),
        (FILES["window.py"], "model.attention=window is already registered by Window in .*window.py"),
        (FILES["slopes.py"].replace('r("slopes")', 'r("rope")'), "rope is already registered by lmlab"),
        (FILES["convnet.py"].replace('"convnet"', '"ngram"'), "ngram is already registered by lmlab"),
        (FILES["slopes.py"].replace("POSITIONS", "ARCHITECTURES"), "Give a subclass of Architecture"),
        (FILES["slopes.py"].replace('register("slopes")', "register"), "needs the name of the kind"),
    ],
    ids=["missing", "import", "syntax", "twice", "built in", "estimator", "wrong class", "no name"],
)
def test_a_bad_plugin_is_explained_each_time(text, message, monkeypatch):
    if text:
        Path("mine.py").write_text(text)
    monkeypatch.setenv("LMLAB_PLUGINS", f"window.py{os.pathsep}mine.py")
    for _ in range(2):
        assert re.match(f"LMLAB_PLUGINS: .*{message}", invoke("train", "model=gpt").code)


@pytest.mark.parametrize(
    ("attention", "message"),
    [
        ("dot", "Choose from softmax, window, or set LMLAB_PLUGINS"),
        ("{kind:window,size:0}", "model.attention.size: expected"),
        ("{kind:window,span:3}", "no key span"),
        ("{size:3}", "has no kind"),
    ],
)
def test_bad_settings_of_a_variant_are_refused(attention, message, use):
    use("window")
    assert message in invoke("train", "model=gpt", f"model.attention={attention}").code
