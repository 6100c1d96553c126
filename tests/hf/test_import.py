import json
from fractions import Fraction

import pytest
import torch
from msgspec.structs import astuple
from safetensors.torch import load_file, save_file
from tests.commands import imported_by
from tests.hf.references import CAUSAL, LABELS, SHAPES, TEXTS, edit, largest_difference, save_model, tokenizer_of
from transformers import AutoTokenizer

import lmlab
from lmlab.bundles.hf import is_model, read_model
from lmlab.bundles.neural import read_bundle, write_bundle
from lmlab.decoding.draft import TextDraft
from lmlab.decoding.prompts import Prompt
from lmlab.decoding.settings import Settings
from lmlab.errors import LmlabError
from lmlab.text import find_tokenizer


def read(folder):
    return read_model(str(folder), "model.source")


def difference(folder):
    return largest_difference(read(folder), folder, split_special_tokens=True)


def assert_same_weights(one, other):
    torch.testing.assert_close(one.weights, other.weights, rtol=0, atol=0)


@pytest.mark.parametrize("task", [None, "pretraining", "classify", "similarity", "tag", "qa"])
@pytest.mark.parametrize("family", SHAPES)
def test_every_family_and_head_gives_the_logits_of_transformers(tmp_path, family, task):
    if task == "pretraining":
        task = "clm" if family in CAUSAL else "mlm"
    save_model(tmp_path, family, task)
    stored = read(tmp_path)
    assert (stored.task, stored.family) == (task, family)
    assert task not in ("classify", "tag") or list(stored.head.labels) == LABELS[task]
    assert difference(tmp_path) < 1e-4


@pytest.mark.parametrize(
    ("family", "task", "options"),
    [
        ("gpt2", "clm", {"scale_attn_weights": False, "activation_function": "relu", "tie_word_embeddings": False}),
        ("gpt2", "clm", {"n_inner": None, "layer_norm_epsilon": 0.1, "reorder_and_upcast_attn": True}),
        ("llama", "clm", {"attention_bias": True, "mlp_bias": True, "head_dim": 8, "rms_norm_eps": 0.1}),
        ("bert", "classify", {"hidden_act": "gelu_new", "layer_norm_eps": 0.1, "type_vocab_size": 3}),
        ("bert", "mlm", {"tie_word_embeddings": False, "hidden_act": "relu"}),
        ("distilbert", "mlm", {"tie_word_embeddings": False}),
        ("distilbert", "tag", {"sinusoidal_pos_embds": True, "activation": "relu"}),
    ],
)
def test_options_that_change_the_logits_are_followed(tmp_path, family, task, options):
    save_model(tmp_path, family, task, **options)
    assert difference(tmp_path) < 1e-4


def test_a_config_of_transformers_4_and_tables_that_are_not_really_tied(tmp_path):
    save_model(tmp_path, "llama", "clm")
    edit(tmp_path / "config.json", rope_parameters=None, rope_theta=77, rope_scaling=None, tie_word_embeddings=True)
    assert difference(tmp_path) < 1e-4


def test_a_decoder_that_ends_its_texts_with_padding_is_pooled_before_it(tmp_path):
    save_model(tmp_path, "llama", "classify")
    AutoTokenizer.from_pretrained(tmp_path, add_bos_token=True, add_eos_token=True).save_pretrained(tmp_path)
    stored = read(tmp_path)
    assert (stored.tokenizer.frame.end, stored.head.frame.end) == ((stored.tokenizer.specials.eos,), ())


def test_multiple_labels_and_the_trained_pooler_are_kept(tmp_path):
    save_model(tmp_path / "labels", "bert", "classify", problem_type="multi_label_classification")
    assert read(tmp_path / "labels").head.multiple
    model = save_model(tmp_path / "bare", "bert", None)
    assert torch.equal(read(tmp_path / "bare").weights["pooler.weight"], model.pooler.dense.weight)


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("llama", {"rope_scaling": {"rope_type": "llama3", "factor": 8}}),
        ("llama", {"rope_parameters": {"rope_type": "default", "partial_rotary_factor": 0.5}}),
        ("llama", {"mlp_bias": True}),
        ("llama", {"num_key_value_heads": 3}),
        ("llama", {"sliding_window": 16}),
        ("llama", {"is_causal": False}),
        ("llama", {"quantization_config": {"bits": 4}}),
        ("llama", {"auto_map": {"AutoModel": "own.Model"}}),
        ("qwen3", {"use_sliding_window": True}),
        ("qwen3", {"layer_types": ["full_attention", "sliding_attention"]}),
        ("qwen3", {"attention_bias": True}),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
        ("gpt2", {"activation_function": "quick_gelu"}),
        ("gpt2", {"n_layer": "two"}),
        ("bert", {"position_embedding_type": "relative_key"}),
        ("bert", {"is_decoder": True}),
        ("bert", {"add_cross_attention": True}),
        ("bert", {"pruned_heads": {"0": [1]}}),
        ("bert", {"problem_type": "regression"}),
        ("bert", {"id2label": {"1": "a", "2": "b"}}),
        ("bert", {"an_option_of_the_future": 1}),
        ("bert", {"model_type": "marian"}),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value)),
)
def test_an_unsupported_option_is_refused_by_name(tmp_path, family, changes):
    save_model(tmp_path, family, "classify")
    edit(tmp_path / "config.json", **changes)
    with pytest.raises(LmlabError, match=f"^model.source: .* has {next(iter(changes))}="):
        read(tmp_path)


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        ("config.json", {"architectures": ["BertForMultipleChoice"]}, "architecture BertForMultipleChoice"),
        ("config.json", {"architectures": ["BertModel"]}, "no place for, classifier.bias"),
        ("config.json", {"num_hidden_layers": 1}, "no place for, encoder.layer.1"),
        ("config.json", {"num_hidden_layers": 3}, "no weight encoder.layer.2"),
        ("config.json", {"intermediate_size": 8}, r"intermediate.dense.weight of shape \(40, 24\)"),
        ("config.json", {"vocab_size": 8}, "tokenizer of .* entries, but vocab_size=8"),
        ("tokenizer_config.json", {"tokenizer_class": "BertJapaneseTokenizer"}, "class BertJapaneseTokenizer"),
        ("tokenizer_config.json", {"auto_map": {"AutoTokenizer": ["own.Tokenizer", None]}}, "auto_map"),
    ],
)
def test_parts_that_do_not_belong_together_are_refused(tmp_path, file, changes, message):
    save_model(tmp_path, "bert", "classify")
    edit(tmp_path / file, **changes)
    with pytest.raises(LmlabError, match=message):
        read(tmp_path)


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"])
def test_a_file_that_was_cut_short_is_named(tmp_path, file):
    save_model(tmp_path, "gpt2", "clm")
    (tmp_path / file).write_bytes((tmp_path / file).read_bytes()[:-20])
    with pytest.raises(LmlabError, match=f"damaged {file.partition('.')[0]}"):
        read(tmp_path)


@pytest.mark.parametrize("layout", ["shards", "bin", "old bin", "bin shards", "old names", "bfloat16", "float16"])
def test_every_layout_of_the_weights_gives_the_same_model(tmp_path, layout):
    model = save_model(tmp_path, "bert", "classify")
    half = getattr(torch, layout, torch.float32)
    model.to(half).float().save_pretrained(tmp_path)
    whole, weights = read(tmp_path), {key: weight.to(half) for key, weight in model.state_dict().items()}
    whole.weights.update({name: weight.clone() for name, weight in whole.weights.items()})
    (tmp_path / "model.safetensors").unlink()
    if layout == "shards":
        model.save_pretrained(tmp_path, max_shard_size="10KB")
    elif layout == "bin shards":
        places = {key: f"part-{index % 2}.bin" for index, key in enumerate(weights)}
        for name in set(places.values()):
            torch.save({key: weights[key] for key in weights if places[key] == name}, tmp_path / name)
        (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": places}))
    elif layout.endswith("bin"):
        torch.save(weights, tmp_path / "pytorch_model.bin", _use_new_zipfile_serialization=layout == "bin")
    else:
        if layout == "old names":
            weights = {
                key.removeprefix("bert.").replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): weight
                for key, weight in (weights | {"embeddings.position_ids": torch.arange(128)[None]}).items()
            }
        save_file(weights, tmp_path / "model.safetensors")
    assert_same_weights(read(tmp_path), whole)


def test_weights_that_are_not_plain_floats_in_the_folder_are_refused(tmp_path):
    save_model(folder := tmp_path / "model", "gpt2", "clm")
    (folder / "model.safetensors").rename(tmp_path / "outside.safetensors")
    weights = load_file(tmp_path / "outside.safetensors")
    with pytest.raises(LmlabError, match=r"neither model\.safetensors nor"):
        read(folder)
    torch.save({"weight": Fraction(1, 2)}, folder / "pytorch_model.bin")
    with pytest.raises(LmlabError, match="runs no code"):
        read(folder)
    for shard, message in [("../outside.safetensors", "not a file beside it"), ("lost.safetensors", "lacks lost")]:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": dict.fromkeys(weights, shard)}))
        with pytest.raises(LmlabError, match=message):
            read(folder)
    save_file({key: weight.to(torch.int8) for key, weight in weights.items()}, folder / "model.safetensors")
    with pytest.raises(LmlabError, match="quantized as int8"):
        read(folder)


@pytest.mark.parametrize("layout", ["tokenizer.json", "vocabulary"])
@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("bert", {}),
        ("bert", {"do_lower_case": False, "tokenize_chinese_chars": False}),
        ("distilbert", {"strip_accents": False}),
        ("gpt2", {"add_prefix_space": True}),
        ("gpt2", {"add_bos_token": True, "pad_token": "[PAD]"}),
        ("roberta", {"add_prefix_space": True}),
        ("qwen3", {"additional_special_tokens": ["<|im_end|>"]}),
    ],
)
def test_a_tokenizer_gives_the_ids_of_transformers_from_any_of_its_files(tmp_path, family, options, layout):
    save_model(tmp_path, family, None)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(options))
    if layout == "vocabulary":
        (tmp_path / "tokenizer.json").unlink()
        tokenizer_of(family).backend_tokenizer.model.save(str(tmp_path))
        (tmp_path / "added_tokens.json").write_text(json.dumps({"o'cl": len(tokenizer_of(family))}))
    ours, reference = find_tokenizer(str(tmp_path)), AutoTokenizer.from_pretrained(tmp_path, split_special_tokens=True)
    expected = reference(TEXTS, add_special_tokens=False, return_offsets_mapping=True)
    assert ours.encode_with_offsets(TEXTS) == list(zip(expected.input_ids, expected.offset_mapping, strict=True))
    (start, between, end), (one, other) = astuple(ours.frame), ours.encode_batch(TEXTS[:2])
    assert [*start, *one, *between, *other, *end] == reference(*TEXTS[:2]).input_ids
    assert (ours.size, ours.specials.pad) == (len(reference), reference.pad_token_id)


def test_spare_rows_of_the_table_are_never_generated(tmp_path):
    model = save_model(tmp_path / "hf", "qwen3", "clm", spare_rows=3000)
    write_bundle(tmp_path / "bundle", read(tmp_path / "hf"))
    spare = range(len(tokenizer_of("qwen3")), model.config.vocab_size)
    assert list(read_bundle(tmp_path / "bundle").tokenizer.unused) == list(spare)
    # They are nine in ten of the tokens, and would each decode to nothing.
    texts = lmlab.load(tmp_path / "bundle").generate(["a"] * 20, max_tokens=1, temperature=5, seed=0)
    assert sum(bool(one.text) for one in texts) > 10


def test_the_configs_name_the_start_token_and_further_end_tokens(tmp_path):
    save_model(tmp_path, "qwen3", "clm", spare_rows=1, bos_token_id=0)
    turn = len(tokenizer_of("qwen3"))
    edit(tmp_path / "tokenizer_config.json", eos_token="<|im_end|>")
    edit(tmp_path / "generation_config.json", eos_token_id=[turn, 0])
    specials = read(tmp_path).tokenizer.specials
    assert (specials.bos, specials.eos, specials.stops) == (0, turn, (0,))
    tokenizer = read(tmp_path).tokenizer
    for end in (turn, 0):
        draft = TextDraft(Prompt("", [0]), tokenizer, Settings(max_tokens=5))
        draft.append(end)
        assert (draft.done, draft.text) == (True, "")


def test_what_counts_as_a_model_is_decided_without_torch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs" / "ours").mkdir(parents=True)
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs" / "config.json").write_text("{}")
    assert all(map(is_model, ["theirs", "gpt2", "Qwen/Qwen3-0.6B"]))
    assert not any(map(is_model, ["runs", "runs/ours", "a/b/c", "./gpt2", "vectors.txt", "", str(tmp_path / "none")]))
    assert "torch" not in imported_by("import lmlab.bundles.hf as hf; hf.is_model('gpt2')")
