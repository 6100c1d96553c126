import numpy as np
import pytest
import torch
from tests.models.networks import CPU, random_network
from torch import nn
from torch.nn import functional as F

from lmlab import config
from lmlab.models.networks import parse_architecture
from lmlab.nn.layout import Layout, lay_out
from lmlab.objectives.conditioned import Conditioned
from lmlab.objectives.pairs import PairBatch, PairModel

VARIANTS = [
    "model=transformer",
    "model=transformer model.post_norm=true model.decoder_layers=1",
    "model=transformer model.positions=rope model.qk_norm=true model.kv_heads=2",
    "model=t5",
    "model=bart",
    "model=ul2 model.tied=false",
    "model=seq2seq",
    "model=seq2seq model.attention=dot model.cell=gru model.layers=2",
    "model=seq2seq model.attention=none",
]
SOURCES = [[5, 6, 7, 8, 9, 1], [9, 1], [4, 4, 11, 1], [7, 20, 21, 22, 1]]
TARGETS = [[10, 11, 1], [12, 13, 14, 15, 16, 1], [1], [30, 31, 32, 1]]


def make(variant):
    return random_network(PairModel, [*variant.split(), "model.width=32"])


@pytest.fixture(params=VARIANTS)
def network(request):
    return make(request.param)


def logits(network, sources, targets, opening=(1,)):
    hidden, _ = network.states(PairBatch(sources, targets, opening))
    return network.head(hidden).split(list(map(len, targets)))


def test_a_pair_gives_the_same_alone_as_among_others(network):
    for source, target, together in zip(SOURCES, TARGETS, logits(network, SOURCES, TARGETS), strict=True):
        torch.testing.assert_close(together, logits(network, [source], [target])[0], atol=1e-4, rtol=1e-4)


def test_the_decoder_sees_all_of_the_source_and_none_of_what_it_predicts(network):
    one, later, other_end = logits(network, [[5, 6, 7], [5, 6, 7], [5, 6, 8]], [[9, 9, 9], [9, 20, 21], [9, 9, 9]])
    torch.testing.assert_close(one[:2], later[:2])
    assert not torch.allclose(one[2], later[2], atol=1e-3) and not torch.allclose(one[0], other_end[0], atol=1e-3)


@pytest.mark.parametrize("opening", [(1,), (2, 3)])
@torch.inference_mode()
def test_steps_equal_one_pass_as_beams_multiply_and_end(network, opening):
    model, draw = Conditioned(network, SOURCES, torch.float32), np.random.default_rng(0)
    found, state = model.start([opening] * len(SOURCES))
    rows = [(source, []) for source in SOURCES]
    for kept in ([0, 0, 1, 2, 2, 2, 3], [1, 0, 2, 5, 3, 6], [0, 1, 3, 3, 5], [2, 3], [1], [0], [0, 0]):
        tokens = draw.integers(4, 50, len(kept))
        rows = [(rows[row][0], [*rows[row][1], token]) for row, token in zip(kept, tokens.tolist(), strict=True)]
        found, state = model.step(torch.from_numpy(tokens), state.select(torch.tensor(kept)))
        wanted = [logits(network, [source], [[*target, 1]], opening)[0][-1] for source, target in rows]
        torch.testing.assert_close(found, torch.stack(wanted), atol=2e-4, rtol=1e-4)


def test_the_smoothed_loss_and_its_gradient_are_those_of_pytorch(network):
    network.smoothing, weights = 0.1, list(network.parameters())
    ours = network(PairBatch(SOURCES, TARGETS, (1,)))
    scores, targets = torch.cat(logits(network, SOURCES, TARGETS)), lay_out(TARGETS, CPU)[0]
    theirs = F.cross_entropy(scores, targets, reduction="sum", label_smoothing=0.1)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(loss, weights) for loss in (ours, theirs)), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("post_norm", [False, True])
def test_a_decoder_block_is_that_of_pytorch(post_norm):
    backbone = make(f"model=transformer model.layers=1 model.post_norm={post_norm}").backbone
    [block], theirs = backbone.decoder.blocks, nn.TransformerDecoderLayer(32, 4, 128, 0, norm_first=not post_norm)
    parts = {
        "self_attn.in_proj_": [block.attention.qkv],
        "self_attn.out_proj.": [block.attention.out],
        "multihead_attn.in_proj_": [block.cross.query, block.cross.kv],
        "multihead_attn.out_proj.": [block.cross.out],
        "linear1.": [block.feed_forward.up],
        "linear2.": [block.feed_forward.down],
        "norm1.": [block.attention_norm],
        "norm2.": [block.cross_norm],
        "norm3.": [block.feed_forward_norm],
    }
    kinds = ("weight", "bias")
    theirs.load_state_dict(
        {key + k: torch.cat([getattr(m, k) for m in own]) for key, own in parts.items() for k in kinds}
    )
    source, (target, layout) = lay_out(SOURCES[:1], CPU), lay_out(TARGETS[1:2], CPU)
    before, after = backbone.decode(target, layout, backbone.remember(*source), layout, None, trace=True).layers
    mask = nn.Transformer.generate_square_subsequent_mask(len(target))
    torch.testing.assert_close(after, theirs(before, backbone(*source).hidden, mask), atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_additive_attention_follows_the_formula_and_ignores_padding():
    alignment, states, keys = make("model=seq2seq").backbone.alignment, torch.randn(2, 32), torch.randn(1, 4, 16)
    padding = torch.tensor([0, 0, 0, -torch.inf]).view(1, 1, 1, 4)
    scores = [[alignment.v.dot(torch.tanh(alignment.query.weight @ s + key)) for key in keys[0, :3]] for s in states]
    wanted = F.pad(torch.tensor(scores).softmax(1), (0, 1))
    torch.testing.assert_close(alignment(states, Layout.of([2], CPU), keys, padding)[0], wanted)


@pytest.mark.parametrize(
    ("model", "vocabulary", "millions"), [("transformer", 37_000, 63), ("t5", 32_128, 223), ("bart", 50_265, 139)]
)
def test_the_base_size_is_the_published_one(model, vocabulary, millions):
    """The Transformer's paper says 65 M, but its shapes give 63. The others are the counts of the public weights."""
    with torch.device("meta"):
        network = PairModel(parse_architecture(config.compose([f"model={model}", "size=base"])["model"]), vocabulary)
    assert round(network.count_parameters() / 1e6) == millions
