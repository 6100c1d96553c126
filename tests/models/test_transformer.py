import math

import pytest
import torch
import transformers
from tests.models.networks import CPU
from torch.nn import functional as F

from lmlab import config
from lmlab.models.networks import parse_architecture
from lmlab.nn.layout import Layout
from lmlab.nn.positions import Geometry, Relative, Sinusoidal
from lmlab.objectives.causal import CausalBatch, CausalModel


def read(network, tokens, **options):
    return network.backbone(tokens.flatten(), Layout.of([tokens.shape[1]] * len(tokens), CPU), **options)


def logits(network, tokens):
    return network.head(read(network, tokens).hidden).unflatten(0, tokens.shape)


@pytest.mark.parametrize("kernel", ["fused", "blocked"])
def test_no_position_sees_its_future(make_network, variant, kernel):
    network = make_network(*variant, "model.context=100").train()
    network.backbone.accelerate(kernel, compiled=False)
    tokens = torch.randint(50, (2, 100))
    for place in (1, 63, 64, 99):
        changed = tokens.clone()
        changed[:, place] = (changed[:, place] + 1) % 50
        before, after = logits(network, tokens), logits(network, changed)
        assert torch.equal(before[:, :place], after[:, :place])
        assert not torch.allclose(before[:, place], after[:, place])


def test_sequences_of_unequal_length_read_as_they_do_alone(network):
    sequences = [torch.randint(50, (length,)) for length in (5, 24, 1, 9)]
    together = network.backbone(torch.cat(sequences), Layout.of([len(s) for s in sequences], CPU)).hidden
    torch.testing.assert_close(together, torch.cat([read(network, s[None]).hidden for s in sequences]))


def test_a_cache_takes_several_tokens_at_a_time(network):
    tokens, cache = torch.randint(50, (20,)), network.backbone.empty_state()
    with torch.no_grad():
        parts = [
            network.backbone(tokens[a:b], Layout.of([b - a], CPU, [a]), cache).hidden for a, b in [(0, 7), (7, 20)]
        ]
        torch.testing.assert_close(torch.cat(parts), read(network, tokens[None]).hidden)


@pytest.mark.parametrize("kernel", ["fused", "blocked"])
def test_training_gradients_equal_those_of_plain_autograd(make_network, variant, kernel, monkeypatch):
    """The hand-written backward passes (attention, norm, GELU, vocabulary) against PyTorch's own operations."""
    monkeypatch.setattr("lmlab.nn.vocabulary._CPU_LOGITS", 1)  # several chunks
    network = make_network(*variant, "model.context=150").train()
    inputs, targets = torch.randint(50, (2, 3, 150))
    network.backbone.accelerate(kernel, compiled=False)
    loss = network(CausalBatch(inputs, targets)) / targets.numel()
    gradients = torch.autograd.grad(loss, list(network.parameters()))

    network.backbone.accelerate("fused", compiled=False)
    monkeypatch.setattr("lmlab.nn.norms._Normalise.apply", lambda x, eps: F.rms_norm(x, x.shape[-1:], eps=eps))
    monkeypatch.setattr("lmlab.nn.gelu._BySigmoid.apply", lambda x: F.gelu(x, approximate="tanh"))
    expected = F.cross_entropy(logits(network, inputs).flatten(0, 1), targets.flatten())
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(gradients, torch.autograd.grad(expected, list(network.parameters())))


def test_gpt2_gives_the_logits_and_attention_of_transformers(make_network):
    network = make_network("model=gpt2")
    settings = transformers.GPT2Config(
        vocab_size=50, n_positions=24, n_embd=32, n_layer=2, n_head=4, bos_token_id=1, eos_token_id=1
    )
    reference = transformers.AutoModelForCausalLM.from_config(settings, attn_implementation="eager").eval()
    names = {
        "backbone.embedding": "wte", "backbone.positions.table": "wpe", "backbone.norm": "ln_f", "backbone.blocks": "h",
        "attention_norm": "ln_1", "attention.qkv": "attn.c_attn", "attention.out": "attn.c_proj",
        "feed_forward_norm": "ln_2", "feed_forward.up": "mlp.c_fc", "feed_forward.down": "mlp.c_proj",
    }  # fmt: skip
    weights = {renamed(name, names): w.t() if "blocks" in name else w for name, w in network.named_parameters()}
    reference.transformer.load_state_dict(weights)
    tokens = torch.randint(50, (3, 24))
    expected = reference(tokens, output_attentions=True, output_hidden_states=True)
    torch.testing.assert_close(logits(network, tokens), expected.logits)
    trace = read(network, tokens, trace=True)
    torch.testing.assert_close(trace.attention, list(expected.attentions))
    torch.testing.assert_close(trace.layers[:-1], [layer.flatten(0, 1) for layer in expected.hidden_states[:-1]])


@pytest.mark.parametrize("kv_heads", [4, 2])
def test_gpt_is_a_stock_qwen3(make_network, kv_heads):
    network = make_network("model=gpt", f"model.kv_heads={kv_heads}")
    spec = network.architecture
    settings = transformers.Qwen3Config(
        vocab_size=50,
        hidden_size=32,
        intermediate_size=spec.hidden,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=kv_heads,
        head_dim=8,
        rope_parameters={"rope_type": "default", "rope_theta": spec.position_base},
    )
    reference = transformers.Qwen3ForCausalLM(settings).eval()
    names = {
        "backbone": "model", "embedding": "embed_tokens", "head": "lm_head", "blocks": "layers",
        "attention_norm": "input_layernorm", "feed_forward_norm": "post_attention_layernorm",
        "attention.query_norm": "self_attn.q_norm", "attention.key_norm": "self_attn.k_norm",
        "attention.out": "self_attn.o_proj", "feed_forward.down": "mlp.down_proj",
    }  # fmt: skip
    stacked = {
        "attention.qkv": ["self_attn.q", "self_attn.k", "self_attn.v"],
        "feed_forward.up": ["mlp.gate", "mlp.up"],
    }
    weights = {}
    for name, weight in network.named_parameters():
        if ours := next((key for key in stacked if key in name), None):
            parts = weight.split(network.get_submodule(name.removesuffix(".weight")).parts)
            for theirs, part in zip(stacked[ours], parts, strict=True):
                weights[renamed(name, names | {ours: f"{theirs}_proj"})] = part
        else:
            weights[renamed(name, names)] = weight
    reference.load_state_dict(weights)
    tokens = torch.randint(50, (3, 24))
    torch.testing.assert_close(logits(network, tokens), reference(tokens).logits)


def renamed(name, names):
    for ours, theirs in names.items():
        name = name.replace(ours, theirs)
    return name


def test_gpt2_at_base_size_has_the_published_parameter_count():
    with torch.device("meta"):
        ours = CausalModel(parse_architecture(config.compose(["model=gpt2", "size=base"])["model"]), 50257)
        reference = transformers.GPT2LMHeadModel(transformers.GPT2Config())
    assert ours.count_parameters() == reference.num_parameters() == 124_439_808


@pytest.mark.parametrize("causal", [True, False])
def test_relative_buckets_are_those_of_t5(causal):
    positions = Relative(Geometry(300, 8, 1, 8, 1e4, 1.0, causal=causal))
    positions.table.weight.data = torch.arange(32.0)[:, None]
    places = torch.arange(300)
    bucket = transformers.models.t5.modeling_t5.T5Attention._relative_position_bucket
    expected = bucket(places[None] - places[:, None], bidirectional=not causal)
    assert torch.equal(positions.bias(Layout.of([300], CPU))[0, 0].long(), expected)


def test_sinusoids_follow_the_formula():
    table = Sinusoidal(Geometry(9, 6, 1, 6, 1e4, 1.0)).embed(torch.zeros(9, 6), Layout.of([9], CPU))
    waves = [[wave(t / 1e4 ** (2 * i / 6)) for i in range(3) for wave in (math.sin, math.cos)] for t in range(9)]
    torch.testing.assert_close(table, torch.tensor(waves))


@pytest.mark.parametrize("size", ["tiny", "small"])
def test_a_fresh_gpt_attends_to_what_followed_the_last_time(size):
    torch.manual_seed(0)
    network = CausalModel(parse_architecture(config.compose([f"size={size}"])["model"]), 500)
    tokens = torch.randperm(500)[:60].repeat(2)[None]
    first, second = (weights[0, 0].argmax(-1) for weights in read(network, tokens, trace=True).attention[:2])
    assert (first[1:] == torch.arange(119)).float().mean() > 0.95
    assert (second[61:] == torch.arange(2, 61)).float().mean() > 0.8


@pytest.mark.parametrize(
    "shape", [["width=2"], ["width=7", "head_width=2"], ["layers=1"], ["width=200"], ["context=1"]]
)
def test_odd_shapes_give_a_finite_loss(shape):
    network = CausalModel(parse_architecture(config.compose([f"model.{key}" for key in shape])["model"]), 9)
    assert network(CausalBatch(*torch.randint(9, (2, 2, 1)))).isfinite()
