import json
import random
from dataclasses import replace

import pytest
import transformers
from msgspec import structs
from safetensors import SafetensorError
from tests.hf.own_models import AWKWARD, awkward_text, learn, random_model
from tests.hf.references import (
    CAUSAL,
    SHAPES,
    TEXTS,
    exported_difference,
    largest_difference,
    save_model,
)

import lmlab
from lmlab.bundles.hf import read_model, write_model
from lmlab.bundles.neural import assemble, read_bundle
from lmlab.data.records import Labelled
from lmlab.errors import LmlabError
from lmlab.models.backbone import Architecture
from lmlab.models.transformer import TransformerSpec
from lmlab.objectives.predictor import NeuralPredictor
from lmlab.text.segmented import SegmentedTokenizer
from lmlab.text.vocabulary import WordTokenizer

_COMMON = {"kind": "transformer", "width": 24, "context": 128, "layers": 2, "heads": 4, "dropout": 0.0, "init": "gpt2"}
GPT2 = TransformerSpec(
    **_COMMON,
    **{"tied": True, "expansion": 4, "activation": "gelu_tanh", "gated": False, "norm": "layer", "norm_eps": 1e-5},
    **{"qk_norm": False, "bias": True, "positions": "learned", "position_base": 1e4},
)
GPT = structs.replace(
    GPT2, tied=False, activation="silu", gated=True, norm="rms", qk_norm=True, bias=False, positions="rope"
)
BERT = structs.replace(GPT2, causal=False, post_norm=True, segments=2, pooler="tanh")


@pytest.mark.parametrize("task", ["pretraining", "bare", "classify", "similarity", "tag", "qa"])
@pytest.mark.parametrize("family", SHAPES)
def test_a_hub_model_with_a_new_head_gives_our_logits_in_transformers(tmp_path, family, task):
    save_model(tmp_path / "base", family, "clm" if family in CAUSAL else "mlm" if task == "pretraining" else None)
    stored = read_model(str(tmp_path / "base"), "model")
    if task not in ("pretraining", "bare"):
        stored = replace(random_model(stored.architecture, stored.tokenizer, task), family=family)
    assert exported_difference(stored, tmp_path / "out") < 1e-4
    again = read_model(str(tmp_path / "out"), "model")
    assert (again.architecture, again.task, again.family) == (stored.architecture, stored.task, family)
    assert not stored.head or structs.replace(again.head, dropout=stored.head.dropout) == stored.head


@pytest.mark.parametrize(
    ("spec", "task", "family"),
    [
        (GPT, "clm", "qwen3"),
        (GPT, "classify", "qwen3"),
        (structs.replace(GPT, qk_norm=False, tied=True, kv_heads=2), "clm", "llama"),
        (GPT2, "clm", "gpt2"),
        (GPT2, "qa", "gpt2"),
        (BERT, "classify", "bert"),
        (structs.replace(BERT, segments=0, pooler=None), "tag", "bert"),
    ],
)
def test_our_own_models_give_our_logits_in_transformers(tmp_path, pieces, spec, task, family):
    assert exported_difference(random_model(spec, pieces, task), tmp_path / "out") < 1e-4
    assert json.loads((tmp_path / "out" / "config.json").read_bytes())["model_type"] == family


def test_a_trained_run_goes_on_with_the_same_text_in_a_pipeline(trained_run, tmp_path):
    model = lmlab.load(trained_run, precision="float32")
    model.export(tmp_path / "out", "hf")
    pipeline = transformers.pipeline("text-generation", str(tmp_path / "out"), device="cpu")
    prompts = ["The cat sat on a mat log and.\n", "猫.\n"]
    results = pipeline(prompts, do_sample=False, max_new_tokens=8, return_full_text=False, batch_size=2)
    ours = model.generate(prompts, temperature=0, max_tokens=8)
    assert [result[0]["generated_text"] for result in results] == [one.text for one in ours]
    stored = read_bundle(trained_run)
    assert pipeline.tokenizer.model_max_length == stored.architecture.context
    assert pipeline.model.generation_config.eos_token_id == stored.tokenizer.specials.eos


@pytest.mark.parametrize("multiple", [False, True])
@pytest.mark.parametrize("spec", [GPT2, BERT])
def test_a_pipeline_gives_our_label_names_and_probabilities(tmp_path, pieces, spec, multiple):
    stored = random_model(spec, pieces, "classify", multiple=multiple)
    write_model(stored, tmp_path / "out")
    pipeline = transformers.pipeline("text-classification", str(tmp_path / "out"), device="cpu", top_k=None)
    results = pipeline([{"text": text, "text_pair": "a cat"} for text in TEXTS], batch_size=4)
    outcomes = NeuralPredictor(assemble(stored), pieces).predict([Labelled(text, "a cat") for text in TEXTS]).each
    for result, ours in zip(results, outcomes, strict=True):
        assert {one["label"]: one["score"] for one in result} == pytest.approx(ours.probabilities, abs=1e-5)


@pytest.mark.parametrize("kind", ["bpe", "unigram", "char", "word"])
def test_our_tokenizers_give_the_same_ids_and_text_in_transformers(tmp_path, kind):
    ours, draw = learn(kind), random.Random(1)
    write_model(random_model(GPT, ours, "clm"), tmp_path / "out")
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path / "out")
    texts = ["", *AWKWARD, *(awkward_text(draw, parts) for parts in [*[10] * 300, 5000])]
    # Runs have many splits that are exactly as likely.
    texts += [awkward_text(draw, 30) + draw.choice(" .0a") * draw.randint(3, 40) for _ in range(300)]
    for text, ids in zip(texts, ours.encode_batch(texts), strict=True):
        assert theirs.encode(text) == [ours.specials.bos, *ids], repr(text)
        assert theirs.decode(ids) == ours.decode(ids)


@pytest.mark.parametrize(
    ("spec", "changes", "named"),
    [
        (structs.replace(GPT2, positions="sinusoidal"), {}, "model.positions=sinusoidal"),
        (structs.replace(GPT, positions="relative"), {}, "model.positions=relative"),
        (structs.replace(GPT2, kv_heads=2), {}, "model.kv_heads=2"),
        (structs.replace(GPT2, heads=5, kv_heads=5), {}, "model.heads=5"),
        (structs.replace(GPT, attention_scale=0.5), {}, "model.attention_scale=0.5"),
        (structs.replace(BERT, post_norm=False), {}, "model.post_norm=false"),
        (BERT, {"pooling": "mean"}, "head.pooling=mean"),
        (BERT, {"reader": 8}, "head.reader=8"),
    ],
)
def test_what_transformers_cannot_express_is_refused_by_name(tmp_path, pieces, spec, changes, named):
    with pytest.raises(LmlabError, match=named):
        write_model(random_model(spec, pieces, "classify", **changes), tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_other_networks_and_tokenizers_are_refused_by_name(tmp_path, pieces):
    stored = random_model(GPT, pieces, "clm")
    with pytest.raises(LmlabError, match=r"model\.kind=nnlm"):
        write_model(replace(stored, architecture=Architecture("nnlm", 8, 4, False)), tmp_path / "out")
    with pytest.raises(LmlabError, match="tokenizer=segmented"):
        write_model(replace(stored, tokenizer=SegmentedTokenizer(["cat"])), tmp_path / "out")
    with pytest.raises(LmlabError, match="the word <pad>"):
        write_model(replace(stored, tokenizer=WordTokenizer(["<pad>"])), tmp_path / "out")


def test_an_export_replaces_nothing_and_is_whole_or_absent(tmp_path, pieces, monkeypatch):
    stored = random_model(GPT, pieces, "clm")
    with pytest.raises(LmlabError, match="exists"):
        write_model(stored, tmp_path)

    def full_disk(*arguments):
        raise SafetensorError("No space left on device")

    monkeypatch.setattr("lmlab.bundles.hf.writing.save_file", full_disk)
    with pytest.raises(LmlabError, match="No space"):
        write_model(stored, tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("family", "adapter"), [("gpt2", "lora"), ("roberta", "none")])
def test_a_fine_tuning_run_gives_its_logits_in_transformers(tmp_path, family, adapter):
    save_model(tmp_path / "base", family, "clm" if family in CAUSAL else "mlm")
    rows = [f"the {animal} sat {number},{animal}\n" for number in range(40) for animal in ("cat", "猫")]
    (tmp_path / "pets.csv").write_text("".join(["text,label\n", *rows]), "utf-8")
    start = ["model=pretrained", f"model.source={tmp_path / 'base'}", "task=classify", f"adapter={adapter}"]
    data = ["data=files", f"data.train={tmp_path / 'pets.csv'}", "budget.steps=4", f"run_dir={tmp_path / 'run'}"]
    run = lmlab.train([*start, *data, "trainer=cpu", "trainer.precision=float32"]).path
    lmlab.load(run).export(tmp_path / "out", "hf")
    assert largest_difference(read_bundle(run), tmp_path / "out") < 1e-4
    config = transformers.AutoConfig.from_pretrained(tmp_path / "out")
    assert (config.model_type, sorted(config.label2id)) == (family, ["cat", "猫"])
