"""What each Hugging Face family calls our settings and weights. Import and export read the same tables."""

from dataclasses import dataclass, field, replace
from typing import Any

from lmlab.nn.positions import Relative


@dataclass(frozen=True)
class Stack:
    """The keys of an encoder-decoder's decoder. The fields are as in Family, where they are the encoder's."""

    block: str
    modules: dict[str, str]
    block_modules: dict[str, str]


@dataclass(frozen=True)
class Family:
    name: str  # model_type
    classes: str  # how the names of its classes begin
    prefix: str  # of the backbone's keys, under a head
    fixed: dict[str, Any]  # the settings that all its models share
    options: dict[str, tuple[str, Any]]  # the others: their key in config.json, and transformers' default
    block: str  # how a layer's keys begin
    # Our modules and theirs. Where they have several, ours stacks them by rows. # stands for _0 and _1 if it is gated.
    modules: dict[str, str]
    block_modules: dict[str, str]
    heads: dict[str, dict[str, str]]  # the same, by task. {} stands for the prefix.
    head_dropouts: dict[str, tuple[str, float | None]] = field(default_factory=dict)  # by task. None: as the layers'
    transposed: bool = False  # the layers' matrices are (in, out)
    qa_prefix: str | None = None
    decoder: str = "lm_head"  # the module that gives the vocabulary's logits
    decoder_bias: str | None = None  # the other name of its bias
    second: Stack | None = None
    only: dict[str, Any] = field(default_factory=dict)  # options of its own, of which lmlab has one value

    @property
    def causal(self) -> bool:
        return self.fixed["causal"]

    def architecture(self, task: str | None) -> str:
        return self.classes + ("LMHeadModel" if (self.name, task) == ("gpt2", "clm") else _SUFFIXES[task])


_SUFFIXES = {
    None: "Model",
    "clm": "ForCausalLM",
    "mlm": "ForMaskedLM",
    "translate": "ForConditionalGeneration",
    "denoise": "ForConditionalGeneration",
    "classify": "ForSequenceClassification",
    "reward": "ForSequenceClassification",
    "similarity": "ForSequenceClassification",
    "tag": "ForTokenClassification",
    "qa": "ForQuestionAnswering",
}
_PLAIN = {"positions": "learned", "position_base": 1e4, "norm": "layer", "gated": False, "qk_norm": False, "bias": True}
_ENCODER = {**_PLAIN, "causal": False, "post_norm": True}
_SPANS = {"qa": {"out": "qa_outputs"}}
_TOKENS = {"tag": {"out": "classifier"}, **_SPANS}

_GPT2 = Family(
    "gpt2",
    "GPT2",
    "transformer",
    {**_PLAIN, "causal": True},
    {
        "vocabulary": ("vocab_size", 50257),
        "context": ("n_positions", 1024),
        "width": ("n_embd", 768),
        "layers": ("n_layer", 12),
        "heads": ("n_head", 12),
        "hidden": ("n_inner", None),
        "activation": ("activation_function", "gelu_new"),
        "norm_eps": ("layer_norm_epsilon", 1e-5),
        "scaled": ("scale_attn_weights", True),
        "dropout": ("resid_pdrop", 0.1),
        "attention_dropout": ("attn_pdrop", 0.1),
        "tied": ("tie_word_embeddings", True),
    },
    "h",
    {"embedding": "wte", "positions.table": "wpe", "norm": "ln_f"},
    {
        "attention_norm": "ln_1",
        "attention.qkv": "attn.c_attn",
        "attention.out": "attn.c_proj",
        "feed_forward_norm": "ln_2",
        "feed_forward.up": "mlp.c_fc",
        "feed_forward.down": "mlp.c_proj",
    },
    {"classify": {"out": "score"}, **_TOKENS},
    {"tag": ("classifier_dropout", 0.1)},
    transposed=True,
)

_ROTARY = {"causal": True, "positions": "rope", "norm": "rms", "gated": True, "dropout": 0.0}
_LLAMA = Family(
    "llama",
    "Llama",
    "model",
    {**_ROTARY, "qk_norm": False},
    {
        "vocabulary": ("vocab_size", 32000),
        "context": ("max_position_embeddings", 2048),
        "width": ("hidden_size", 4096),
        "layers": ("num_hidden_layers", 32),
        "heads": ("num_attention_heads", 32),
        "kv_heads": ("num_key_value_heads", None),
        "head_width": ("head_dim", None),
        "hidden": ("intermediate_size", 11008),
        "activation": ("hidden_act", "silu"),
        "norm_eps": ("rms_norm_eps", 1e-6),
        "position_base": ("rope_theta", 1e4),
        "bias": ("attention_bias", False),
        "feed_forward_bias": ("mlp_bias", False),
        "attention_dropout": ("attention_dropout", 0.0),
        "tied": ("tie_word_embeddings", False),
    },
    "layers",
    {"embedding": "embed_tokens", "norm": "norm"},
    {
        "attention_norm": "input_layernorm",
        "attention.qkv": "self_attn.q_proj self_attn.k_proj self_attn.v_proj",
        "attention.out": "self_attn.o_proj",
        "feed_forward_norm": "post_attention_layernorm",
        "feed_forward.up": "mlp.gate_proj mlp.up_proj",
        "feed_forward.down": "mlp.down_proj",
    },
    {"classify": {"out": "score"}, "tag": {"out": "score"}, **_SPANS},
    {"tag": ("classifier_dropout", 0.1)},
    qa_prefix="transformer",
)

_QWEN3 = replace(
    _LLAMA,
    name="qwen3",
    classes="Qwen3",
    fixed={**_ROTARY, "qk_norm": True, "bias": False},
    options={
        **{name: option for name, option in _LLAMA.options.items() if not name.endswith("bias")},
        "vocabulary": ("vocab_size", 151936),
        "context": ("max_position_embeddings", 32768),
        "kv_heads": ("num_key_value_heads", 32),
        "head_width": ("head_dim", 128),
        "hidden": ("intermediate_size", 22016),
    },
    block_modules={
        **_LLAMA.block_modules,
        "attention.query_norm": "self_attn.q_norm",
        "attention.key_norm": "self_attn.k_norm",
    },
)

_EMBEDDINGS = {
    "embedding": "embeddings.word_embeddings",
    "positions.table": "embeddings.position_embeddings",
    "norm": "embeddings.LayerNorm",
}
_BERT = Family(
    "bert",
    "Bert",
    "bert",
    {**_ENCODER, "pooler": "tanh"},
    {
        "vocabulary": ("vocab_size", 30522),
        "context": ("max_position_embeddings", 512),
        "segments": ("type_vocab_size", 2),
        "width": ("hidden_size", 768),
        "layers": ("num_hidden_layers", 12),
        "heads": ("num_attention_heads", 12),
        "hidden": ("intermediate_size", 3072),
        "activation": ("hidden_act", "gelu"),
        "norm_eps": ("layer_norm_eps", 1e-12),
        "dropout": ("hidden_dropout_prob", 0.1),
        "attention_dropout": ("attention_probs_dropout_prob", 0.1),
        "tied": ("tie_word_embeddings", True),
    },
    "encoder.layer",
    {**_EMBEDDINGS, "segments": "embeddings.token_type_embeddings"},
    {
        "attention.qkv": "attention.self.query attention.self.key attention.self.value",
        "attention.out": "attention.output.dense",
        "attention_norm": "attention.output.LayerNorm",
        "feed_forward.up": "intermediate.dense",
        "feed_forward.down": "output.dense",
        "feed_forward_norm": "output.LayerNorm",
    },
    {
        "classify": {"dense": "{}pooler.dense", "out": "classifier"},
        "mlm": {"dense": "cls.predictions.transform.dense", "norm": "cls.predictions.transform.LayerNorm"},
        "pairs": {"pooler": "{}pooler.dense", "follows": "cls.seq_relationship"},
        **_TOKENS,
    },
    {"classify": ("classifier_dropout", None), "tag": ("classifier_dropout", None)},
    decoder="cls.predictions.decoder",
    decoder_bias="cls.predictions.bias",
)

_ROBERTA = replace(
    _BERT,
    name="roberta",
    classes="Roberta",
    prefix="roberta",
    options={**_BERT.options, "vocabulary": ("vocab_size", 50265), "last_unused_position": ("pad_token_id", 1)},
    heads={  # Its pooler was never trained.
        "classify": {"dense": "classifier.dense", "out": "classifier.out_proj"},
        "mlm": {"dense": "lm_head.dense", "norm": "lm_head.layer_norm"},
        **_TOKENS,
    },
    decoder="lm_head.decoder",
    decoder_bias="lm_head.bias",
)

_XLM_ROBERTA = replace(
    _ROBERTA,
    name="xlm-roberta",
    classes="XLMRoberta",
    options={**_ROBERTA.options, "vocabulary": ("vocab_size", 30522)},
)

_DISTILBERT = Family(
    "distilbert",
    "DistilBert",
    "distilbert",
    {**_ENCODER, "pooler": "relu", "norm_eps": 1e-12},
    {
        "vocabulary": ("vocab_size", 30522),
        "context": ("max_position_embeddings", 512),
        "width": ("dim", 768),
        "layers": ("n_layers", 6),
        "heads": ("n_heads", 12),
        "hidden": ("hidden_dim", 3072),
        "activation": ("activation", "gelu"),
        "dropout": ("dropout", 0.1),
        "attention_dropout": ("attention_dropout", 0.1),
        "tied": ("tie_word_embeddings", True),
    },
    "transformer.layer",
    _EMBEDDINGS,
    {
        "attention.qkv": "attention.q_lin attention.k_lin attention.v_lin",
        "attention.out": "attention.out_lin",
        "attention_norm": "sa_layer_norm",
        "feed_forward.up": "ffn.lin1",
        "feed_forward.down": "ffn.lin2",
        "feed_forward_norm": "output_layer_norm",
    },
    {
        "classify": {"dense": "pre_classifier", "out": "classifier"},
        "mlm": {"dense": "vocab_transform", "norm": "vocab_layer_norm"},
        **_TOKENS,
    },
    {"classify": ("seq_classif_dropout", 0.2), "qa": ("qa_dropout", 0.1)},
    decoder="vocab_projector",
)


def _t5_stack(name: str, feed_forward: int) -> Stack:
    """The parts of a block are numbered. Its first layer holds the relative positions of all."""
    return Stack(
        f"{name}.block",
        {
            "positions.table": f"{name}.block.0.layer.0.SelfAttention.relative_attention_bias",
            "norm": f"{name}.final_layer_norm",
        },
        {
            "attention_norm": "layer.0.layer_norm",
            "attention.qkv": "layer.0.SelfAttention.q layer.0.SelfAttention.k layer.0.SelfAttention.v",
            "attention.out": "layer.0.SelfAttention.o",
            "feed_forward_norm": f"layer.{feed_forward}.layer_norm",
            "feed_forward.up": f"layer.{feed_forward}.DenseReluDense.wi#",
            "feed_forward.down": f"layer.{feed_forward}.DenseReluDense.wo",
        },
    )


def _bart_stack(name: str) -> Stack:
    return Stack(
        f"{name}.layers",
        {"positions.table": f"{name}.embed_positions", "norm": f"{name}.layernorm_embedding"},
        {
            "attention.qkv": "self_attn.q_proj self_attn.k_proj self_attn.v_proj",
            "attention.out": "self_attn.out_proj",
            "attention_norm": "self_attn_layer_norm",
            "feed_forward.up": "fc1",
            "feed_forward.down": "fc2",
            "feed_forward_norm": "final_layer_norm",
        },
    )


def _two_stacks(encoder: Stack, decoder: Stack, cross: dict[str, str]) -> dict[str, Any]:
    return {
        "block": encoder.block,
        "modules": {"embedding": "shared", **encoder.modules},
        "block_modules": encoder.block_modules,
        "second": replace(decoder, block_modules=decoder.block_modules | cross),
        "heads": {},
    }


_T5 = Family(
    "t5",
    "T5",
    "",
    {"kind": "encoder_decoder", "causal": False, "positions": "relative", "position_base": 1e4, "norm": "rms"}
    | {"qk_norm": False, "bias": False, "attention_scale": 1.0},
    {
        "vocabulary": ("vocab_size", 32128),
        "context": ("n_positions", 512),
        "width": ("d_model", 512),
        "layers": ("num_layers", 6),
        "decoder_layers": ("num_decoder_layers", None),
        "heads": ("num_heads", 8),
        "head_width": ("d_kv", 64),
        "hidden": ("d_ff", 2048),
        "activation": ("dense_act_fn", "relu"),
        "gated": ("is_gated_act", False),
        "norm_eps": ("layer_norm_epsilon", 1e-6),
        "dropout": ("dropout_rate", 0.1),
        "tied": ("tie_word_embeddings", True),
        "scaled_embeddings": ("scale_decoder_outputs", True),  # The tables differ by that scale: see two_stacks.py.
    },
    **_two_stacks(
        _t5_stack("encoder", 1),
        _t5_stack("decoder", 2),
        {
            "cross_norm": "layer.1.layer_norm",
            "cross.query": "layer.1.EncDecAttention.q",
            "cross.kv": "layer.1.EncDecAttention.k layer.1.EncDecAttention.v",
            "cross.out": "layer.1.EncDecAttention.o",
        },
    ),
    only={"relative_attention_num_buckets": Relative.BUCKETS, "relative_attention_max_distance": Relative.FAR},
)

_BART = Family(
    "bart",
    "Bart",
    "model",
    {**_ENCODER, "kind": "encoder_decoder", "norm_eps": 1e-5, "position_offset": 2},
    {
        "vocabulary": ("vocab_size", 50265),
        "context": ("max_position_embeddings", 1024),
        "width": ("d_model", 1024),
        "layers": ("encoder_layers", 12),
        "decoder_layers": ("decoder_layers", 12),
        "heads": ("encoder_attention_heads", 16),
        "decoder_heads": ("decoder_attention_heads", 16),
        "hidden": ("encoder_ffn_dim", 4096),
        "decoder_hidden": ("decoder_ffn_dim", 4096),
        "activation": ("activation_function", "gelu"),
        "dropout": ("dropout", 0.1),
        "attention_dropout": ("attention_dropout", 0.0),
        "tied": ("tie_word_embeddings", True),
        "scaled_embeddings": ("scale_embedding", False),
    },
    **_two_stacks(
        _bart_stack("encoder"),
        _bart_stack("decoder"),
        {
            "cross.query": "encoder_attn.q_proj",
            "cross.kv": "encoder_attn.k_proj encoder_attn.v_proj",
            "cross.out": "encoder_attn.out_proj",
            "cross_norm": "encoder_attn_layer_norm",
        },
    ),
    decoder_bias="final_logits_bias",
    only={
        **dict.fromkeys(("add_bias_logits", "add_final_layer_norm", "normalize_before"), False),
        **{"normalize_embedding": True, "static_position_embeddings": False, "extra_pos_embeddings": 2},
    },
)

FAMILIES = {
    family.name: family for family in (_GPT2, _QWEN3, _LLAMA, _BERT, _DISTILBERT, _ROBERTA, _XLM_ROBERTA, _T5, _BART)
}
