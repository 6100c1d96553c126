"""config.json to a TransformerSpec and back. An option is read, known to change nothing, or refused."""

import json
import re
from typing import Annotated, Any

import msgspec

from lmlab.bundles.hf.families import Family
from lmlab.models.encoder_decoder import EncoderDecoderSpec
from lmlab.models.transformer import TransformerSpec
from lmlab.specs import Count, Fraction, Positive, parse

Config = dict[str, Any]


class Unsupported(Exception):
    """What a model has and lmlab can't take, to follow "has"."""


_ACTIVATIONS = {  # Export takes the first name of each.
    "gelu": "gelu",
    "gelu_python": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "relu": "relu",
    "silu": "silu",
    "swish": "silu",
}
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("vocabulary", "context", "width", "layers", "heads", "segments"), Count),
    **dict.fromkeys(("decoder_heads", "decoder_hidden"), Count),
    **dict.fromkeys(("hidden", "kv_heads", "head_width", "decoder_layers"), Count | None),
    **dict.fromkeys(("scaled", "tied", "bias", "feed_forward_bias", "gated", "scaled_embeddings"), bool),
    **dict.fromkeys(("norm_eps", "position_base"), Positive),
    "dropout": Fraction,
    "attention_dropout": Fraction | None,
    "activation": str,
    "last_unused_position": Annotated[int, msgspec.Meta(ge=0)],
}
# Options of which lmlab has one value.
_ONLY = {
    "add_cross_attention": False,
    "attention_bias": False,
    "is_decoder": False,
    "mlp_bias": False,
    "partial_rotary_factor": 1,
    "position_embedding_type": "absolute",
    "rope_interleaved": False,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_encoder_decoder": False,
    "token_classification_bias": True,
    "use_sliding_window": False,
}
# Options that lmlab has as one with another.
_TWINS = {"feed_forward_bias": "bias", "decoder_heads": "heads", "decoder_hidden": "hidden"}
_READ_ELSEWHERE = "architectures model_type id2label label2id num_labels problem_type tokenizer_class lmlab"
# None of these changes the logits of given weights.
_HARMLESS = {
    "notes": r"_.* .*_version name_or_path finetuning_task task_specific_params is_llama_config directionality "
    r"n_ctx n_special predict_special_tokens tie_weights_ language name prefix transformers\.js_config unsloth_.* "
    r"sbert_ce_default_activation_function sentence_transformers .*_token_ids? do_lower_case",
    "how it is run": r"(torch_)?dtype use_cache output_.* return_dict.* torchscript use_bfloat16 tf_legacy_loss "
    r"gradient_checkpointing chunk_size_feed_forward pretraining_tp reorder_and_upcast_attn attn_implementation",
    "how it was trained": r"initializer_(range|factor) init_std sinusoidal_pos_embds embd_pdrop .*(dropout|layerdrop)",
    "parts that are not built": r"summary_.* pooler_(fc_size|num_.*|size_per_head|type) max_window_layers",
    "how to generate": r"do_sample (max|min)_(length|new_tokens) num_(beams|beam_groups|return_sequences) temperature "
    r"top_[kp] typical_p .*_penalty early_stopping .*no_repeat_ngram_size bad_words_ids .*suppress_tokens "
    r"remove_invalid_values force_bos_token_to_be_generated",
}
_PASSED = re.compile("|".join(" ".join([_READ_ELSEWHERE, *_HARMLESS.values()]).split()))


def option(config: Config, key: str, kind: Any, default: Any) -> Any:
    try:
        return msgspec.convert(config.get(key, default), kind)
    except msgspec.ValidationError as error:
        raise Unsupported(f"{setting(key, config[key])} ({str(error).replace('`', '').lower()})") from None


def setting(key: str, value: Any) -> str:
    shown = json.dumps(value, ensure_ascii=False)
    return f"{key}={shown if len(shown) <= 80 else shown[:77] + '...'}"


def read_spec(family: Family, config: Config) -> tuple[TransformerSpec, int]:
    """The architecture, and the rows of its embedding table."""
    config = _with_plain_rope(config) if "position_base" in family.options else config
    config = _with_t5_spelt_out(config) if family.name == "t5" else config
    _check_the_rest(family, config)
    values = {name: option(config, key, _TYPES[name], default) for name, (key, default) in family.options.items()}

    def refuse(name: str, why: str) -> Unsupported:
        key, default = family.options[name]
        return Unsupported(f"{setting(key, config.get(key, default))} ({why})")

    if values["activation"] not in _ACTIVATIONS:
        raise refuse("activation", f"lmlab has {', '.join(_ACTIVATIONS)}")
    for twin, name in _TWINS.items():
        if twin in values and values.pop(twin) != values[name]:
            raise refuse(twin, f"{family.options[name][0]} must be the same")
    if values["width"] % values["heads"] and family.name not in ("qwen3", "t5"):
        raise refuse("heads", "it must divide the width")
    if values["heads"] % (values.get("kv_heads") or 1):
        raise refuse("kv_heads", "it must divide the number of heads")
    values["activation"] = _ACTIVATIONS[values["activation"]]
    values["expansion"] = (values.pop("hidden") or 4 * values["width"]) / values["width"]
    values["attention_scale"] = 0.0 if values.pop("scaled", True) else 1.0
    values["position_offset"] = values.pop("last_unused_position", -1) + 1
    values["context"] -= values["position_offset"]
    vocabulary = values.pop("vocabulary")
    given = {name: value for name, value in values.items() if value is not None}
    kind = EncoderDecoderSpec if family.second else TransformerSpec
    return parse(kind, {"kind": "transformer", "init": "gpt2", **given, **family.fixed}, "model"), vocabulary


def write_spec(family: Family, spec: TransformerSpec, vocabulary: int) -> Config:
    """As much of `spec` as the family has options for. Reading it back shows whether that is all."""
    values: Config = msgspec.structs.asdict(spec) | {
        "vocabulary": vocabulary,
        "context": spec.context + spec.position_offset * ("last_unused_position" in family.options),
        "last_unused_position": spec.position_offset - 1,
        "hidden": spec.hidden,
        "activation": next(theirs for theirs, ours in _ACTIVATIONS.items() if ours == spec.activation),
        "scaled": spec.attention_scale == spec.head_width**-0.5,
        "attention_dropout": spec.dropout if spec.attention_dropout is None else spec.attention_dropout,
    }
    config: Config = {"model_type": family.name}
    config |= {key: values[_TWINS.get(name, name)] for name, (key, _) in family.options.items()}
    if family.name == "t5":
        config["feed_forward_proj"] = "gated-" * spec.gated + values["activation"]
    return config | ({"embd_pdrop": spec.dropout} if family.name == "gpt2" else {})


def _with_plain_rope(config: Config) -> Config:
    """transformers 5 gathers the rotary options under one key, and 4 has the base on its own."""
    config = dict(config)
    for key in ("rope_parameters", "rope_scaling"):
        rope = option(config, key, dict[str, Any] | None, None) or {}
        plain = {"rope_type": "default", "type": "default", "partial_rotary_factor": 1}
        if any(name != "rope_theta" and (name, value) not in plain.items() for name, value in rope.items()):
            raise Unsupported(f"{setting(key, rope)} (lmlab has no scaled rotary positions)")
        config |= {key: None} | ({"rope_theta": rope["rope_theta"]} if "rope_theta" in rope else {})
    return config


def _with_t5_spelt_out(config: Config) -> Config:
    """transformers derives three options from two others, unless they are given too."""
    name = option(config, "feed_forward_proj", str, "relu")
    activation = "gelu_new" if name == "gated-gelu" else name.removeprefix("gated-")
    if activation not in _ACTIVATIONS and "dense_act_fn" not in config:
        raise Unsupported(f"{setting('feed_forward_proj', name)} (lmlab has {', '.join(_ACTIVATIONS)}, gated or not)")
    derived = {
        "dense_act_fn": activation,
        "is_gated_act": name.startswith("gated-"),
        "scale_decoder_outputs": config.get("tie_word_embeddings") is not False,
    }
    return derived | config | {"feed_forward_proj": None}


def _check_the_rest(family: Family, config: Config) -> None:
    read = {key for key, _ in family.options.values()}
    only = _ONLY | family.only | {"is_causal": family.causal, "is_encoder_decoder": bool(family.second)}
    for key, value in config.items():
        if (
            key in read
            or value in (None, {}, [])
            or _PASSED.fullmatch(key)
            or (key, value) in only.items()
            or (key == "is_decoder" and family.causal)
            or (key == "num_hidden_layers" and family.second)  # The weights are held to the stacks' own counts.
            or (key == "sliding_window" and family.name == "qwen3")  # use_sliding_window decides
            or (key == "layer_types" and set(option(config, key, list[str], [])) == {"full_attention"})
        ):
            continue
        raise Unsupported(setting(key, value))
