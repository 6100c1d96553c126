from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from tests.commands import invoke
from tests.hf.references import CLASSES, save_model

import lmlab
from lmlab import LmlabError

pytestmark = pytest.mark.usefixtures("in_empty_folder")

TEXT = "the cat sat on a log"


@pytest.fixture(scope="module")
def runs(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("attention")
    (folder / "a.tsv").write_text("".join(f"the cat sat {n}\tdie Katze saß {n}\n" for n in range(20)), encoding="utf-8")
    pairs = [*small, f"data.train={folder / 'a.tsv'}", "data.val=none", "data.test=none"]
    jobs = {
        "transformer": [*pairs, "model=transformer", "model.layers=2", "model.decoder_layers=3", "model.heads=2"],
        "dot": [*pairs, "model=seq2seq", "model.attention=dot"],
        "fixed": [*pairs, "model=seq2seq", "model.attention=none"],
        "lstm": [*small, "model=lstm"],
    }
    return {name: lmlab.train([*job, "budget.steps=2", f"run_dir={folder / name}"]).path for name, job in jobs.items()}


@pytest.fixture(scope="module")
def gpt(trained_run):
    return lmlab.load(trained_run)


@pytest.mark.parametrize(
    ("family", "task", "texts"),
    [
        ("gpt2", "clm", [TEXT]),
        ("llama", "clm", [TEXT]),
        ("bert", None, [TEXT]),
        ("bert", "mlm", ["the [MASK] sat"]),
        ("bert", "classify", [TEXT, "a dog"]),
        ("roberta", "qa", [TEXT, "a dog"]),
    ],
)
def test_the_weights_are_those_of_transformers(tmp_path, family, task, texts):
    save_model(tmp_path, family, task)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    reference = getattr(transformers, CLASSES[task]).from_pretrained(tmp_path, attn_implementation="eager")
    inputs = tokenizer(*[tokenizer.bos_token + TEXT] if family == "gpt2" else texts, return_tensors="pt")
    expected = torch.cat(reference(**inputs, output_attentions=True).attentions).detach().numpy()
    model = lmlab.load(tmp_path)
    whole, one = model.attention(*texts), model.attention(*texts, layer=-1, head=2)
    np.testing.assert_allclose(whole.weights, expected, atol=1e-5)
    np.testing.assert_allclose(one.weights, expected[-1:, 1:2], atol=1e-5)
    assert (one.layers, one.heads, whole.heads) == ([2], [2], [1, 2, 3, 4])
    assert len(whole.queries) == len(whole.keys) == expected.shape[2]
    if task == "clm":
        assert "".join(whole.keys[1:]).strip() == TEXT


def test_an_encoder_decoder_has_three_kinds_of_map(runs):
    model = lmlab.load(runs["transformer"])
    maps = {kind: model.attention(TEXT, "die Katze", kind=kind) for kind in (None, "encoder", "decoder")}
    alignment, encoder, decoder = maps.values()
    assert "".join(alignment.keys) == f"</s>{TEXT}</s>" and "".join(alignment.queries) == "die Katze</s>"
    assert encoder.queries == alignment.keys and decoder.keys == ["</s>", *alignment.queries[:-1]]
    for each, layers in zip(maps.values(), (3, 2, 3), strict=True):
        assert each.weights.shape == (layers, 2, len(each.queries), len(each.keys))
        np.testing.assert_allclose(each.weights.sum(3), 1, atol=1e-5)
    assert not np.triu(decoder.weights, 1).any() and np.triu(encoder.weights, 1).any()


def test_without_a_target_the_rows_are_the_models_own_translation(runs):
    model = lmlab.load(runs["transformer"])
    assert "".join(model.attention("the cat").queries).removesuffix("</s>").strip() == model.translate("the cat").text


def test_a_recurrent_alignment_is_luongs_formula(runs):
    model = lmlab.load(runs["dot"])
    network, seen = model.parts.network.backbone, {}
    for name, layer in network.alignment.named_children():
        layer.register_forward_hook(lambda _, __, output, name=name: seen.update({name: output}))
    found = model.attention(TEXT, "die Katze")
    expected = (seen["query"] @ seen["key"].T / seen["key"].shape[1] ** 0.5).softmax(1)
    np.testing.assert_allclose(found.weights, expected[None, None], atol=1e-6)
    with pytest.raises(LmlabError, match="no encoder attention"):
        model.attention(TEXT, kind="encoder")


@pytest.mark.parametrize("name", ["fixed", "lstm"])
def test_a_model_without_attention_is_refused(runs, name):
    model = lmlab.load(runs[name])
    assert "attention" not in model.verbs
    with pytest.raises(LmlabError, match="no verb attention"):
        model.attention(TEXT)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"layer": 0}, "no layer 0"),
        ({"head": -9}, "no head -9"),
        ({"kind": "alignment"}, "Choose from self"),
        ({"prefix": "x"}, "for an encoder-decoder"),
        ({"other": "sat"}, "Put quotes"),
        ({"texts": ""}, "no tokens"),
        ({"max_tokens": 1}, "Raise max-tokens"),
    ],
)
def test_a_wrong_choice_is_explained(gpt, keys, message):
    with pytest.raises(LmlabError, match=message):
        gpt.attention(**{"texts": TEXT} | keys)


def test_long_texts_are_cut_with_a_warning(gpt, runs, caplog):
    assert len(gpt.attention("the cat " * 5000).keys) == 32 and "32 tokens, the model's limit: 1" in caplog.text
    found = lmlab.load(runs["dot"]).attention("the cat 龘 " * 5000, "die Katze " * 5000, max_tokens=20, prefix="to: ")
    assert 17 <= len(found.keys) <= 20 == len(found.queries) and "max-tokens raises: 2" in caplog.text


def test_the_bytes_of_a_character_are_named_for_it(gpt):
    assert gpt.attention("龘é\t").keys[1:] == ["龘[1/3]", "龘[2/3]", "龘[3/3]", "é[1/2]", "é[2/2]", "\t"]


def test_the_overview_has_a_panel_for_each_layer_and_a_layer_one_for_each_head(runs):
    model = lmlab.load(runs["transformer"])
    whole = model.attention(TEXT, "die Katze")
    views = [({}, whole.weights.mean(1)), ({"layer": 2}, whole.weights[1]), ({"head": 2}, whole.weights[:, 1])]
    for keys, expected in views:
        figure = model.attention(TEXT, "die Katze", **keys).figure()
        np.testing.assert_allclose(
            [axes.images[0].get_array() for axes in figure.axes if axes.images], expected, atol=1e-6
        )
        assert figure.canvas.manager is None


@pytest.mark.parametrize(("name", "start"), [("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")])
def test_the_ending_chooses_the_format(trained_run, gpt, name, start):
    ended = invoke("attention", trained_run, "猫 $a$", "--layer", "-1", "--output", name)
    assert (ended.code, ended.out) == (0, "")
    gpt.attention("a", layer=1).save(f"saved-{name}")
    assert Path(name).read_bytes().startswith(start) and Path(f"saved-{name}").read_bytes().startswith(start)


def test_the_command_gives_the_numbers(trained_run, gpt):
    rows = invoke("attention", trained_run, "--json", "--head", "1", stdin=f"{TEXT}\n\na dog\n".encode()).rows
    for found, expected in zip(rows, gpt.attention([TEXT, "a dog"], head=1), strict=True):
        np.testing.assert_allclose(found["weights"], expected.weights, atol=1e-6)
        assert (found["keys"], found["layers"]) == (expected.keys, expected.layers)
    assert invoke("attention", trained_run, TEXT).lines[0] == '"</s>"\t"</s>" 1.00'


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--input", "in.svg", "--output", "in.svg"], "overwrite the input"),
        (["--input", "in.svg", "--output", "old.png"], "one text, but the input has 2"),
        (["a", "--output", "a.jpeg"], "End it in one of .png"),
        (["a", "--json", "--output", "old.png"], "names a picture"),
        (["a", "--layer", "99", "--output", "old.png"], "no layer 99"),
    ],
)
def test_a_refused_command_leaves_every_file_as_it_was(trained_run, arguments, message):
    files = {"in.svg": "one\ntwo\n", "old.png": "old"}
    for name, text in files.items():
        Path(name).write_text(text)
    assert message in invoke("attention", trained_run, *arguments).code
    assert {path.name: path.read_text() for path in Path().iterdir()} == files


def test_evaluate_takes_the_name_of_parallel_files_and_overwrites_neither(runs):
    for name in ("test.en", "test.de"):
        Path(name).write_text("the cat\n")
    evaluate = ["evaluate", runs["dot"], "--max-tokens", "3", "--json", "--input"]
    assert "--source=de --target=en" in invoke(*evaluate, "test").code
    assert "bleu" in invoke(*evaluate, "test", "--source", "en").rows[0]
    for place in ("test", "test.en"):
        assert "overwrite the input" in invoke(*evaluate, place, "--source", "en", "--output", "test.de").code
