import numpy as np
import pytest
import torch
from tests.models.networks import CPU, random_network, random_tokens
from torch.nn import functional as F

from lmlab import LmlabError
from lmlab.nn.layout import Layout
from lmlab.objectives.causal import CausalBatch, CausalModel
from lmlab.objectives.language_model import NeuralLanguageModel

VARIANTS = [
    ["model=rnn"],
    ["model=gru", "model.layers=2", "model.tied=true"],
    ["model=lstm", "model.layers=2", "model.embedding=16"],
    ["model=nnlm", "model.order=4"],
    ["model=nnlm", "model.order=2", "model.direct=true"],
    ["model=nnlm", "model.combine=sum", "model.tied=true", "model.embedding=16"],
]


def build(*overrides):
    return random_network(CausalModel, ["model.width=16", "model.embedding=8", "model.context=6", *overrides], gain=0)


@pytest.fixture(params=VARIANTS, ids=" ".join, scope="module")
def streaming(request):
    return build(*request.param)


def by_the_equations(network, tokens):
    """The logits after each token, one position at a time, as the papers write it."""
    spec, backbone = network.architecture, network.backbone
    inputs = list(backbone.embedding.weight[torch.as_tensor(tokens)])
    if spec.kind == "nnlm":
        padded, outputs = [torch.zeros(spec.embedding)] * (spec.order - 2) + inputs, []
        for place in range(len(tokens)):
            recent = padded[place : place + spec.order - 1]
            x = torch.cat(recent) if spec.combine == "concat" else sum(recent)
            hidden = (backbone.hidden.bias + backbone.hidden.weight @ x).tanh()
            outputs.append(torch.cat([hidden, x]) if spec.direct else hidden)
        return torch.stack(outputs) @ network.head.weight.T + network.head.bias
    inputs = [3 * x for x in inputs]  # Bundles rely on this gain.
    for depth, cell in enumerate(backbone.cells):
        h = c = torch.zeros(spec.width)
        for place, x in enumerate(inputs):
            wx, uh = cell.weight_ih_l0 @ x + cell.bias_ih_l0, cell.weight_hh_l0 @ h + cell.bias_hh_l0
            if spec.cell == "rnn":
                h = (wx + uh).tanh()
            elif spec.cell == "lstm":
                i, f, g, o = (wx + uh).chunk(4)
                c = f.sigmoid() * c + i.sigmoid() * g.tanh()
                h = o.sigmoid() * c.tanh()
            else:
                r, z, _ = (wx + uh).sigmoid().chunk(3)
                h = z * h + (1 - z) * (wx.chunk(3)[2] + r * uh.chunk(3)[2]).tanh()
            inputs[place] = h + x if depth else h
    return backbone.projection(torch.stack(inputs)) @ network.head.weight.T + network.head.bias


@pytest.mark.parametrize("batch_size", [None, 1, 3])
@torch.no_grad()
def test_scores_follow_the_equations_however_a_text_is_cut_and_batched(streaming, batch_size, monkeypatch):
    monkeypatch.setattr("lmlab.objectives.rows._CPU_TOKENS", 100)
    texts = random_tokens(2, 33, 1, 250, 34, 90, 7)
    scores = NeuralLanguageModel(streaming, batch_size=batch_size).score([np.array(text) for text in texts])
    for text, score in zip(texts, scores, strict=True):
        expected = -F.cross_entropy(by_the_equations(streaming, text)[:-1], torch.tensor(text)[1:], reduction="none")
        torch.testing.assert_close(torch.from_numpy(score), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("lengths", [(3,), (4, 4), (1, 19, 5), (70, 3, 33)])
@torch.no_grad()
def test_decoding_from_a_state_equals_reading_the_whole_text(streaming, lengths, monkeypatch):
    monkeypatch.setattr("lmlab.objectives.rows._CPU_TOKENS", 1)
    model, texts = NeuralLanguageModel(streaming), random_tokens(*lengths)
    logits, state = model.start(texts)
    for step in range(8):
        torch.testing.assert_close(logits, torch.stack([by_the_equations(streaming, text)[-1] for text in texts]))
        if step == 3:
            rows = [len(texts) - 1, 0, 0]
            state, texts = state.select(torch.tensor(rows)), [texts[row] for row in rows]
        tokens = torch.randint(50, (len(texts),))
        texts = [[*text, token] for text, token in zip(texts, tokens.tolist(), strict=True)]
        logits, state = model.step(tokens, state)


def test_training_carries_the_state_across_batches_and_micro_batches_but_not_the_gradient(streaming):
    tokens = torch.randint(50, (3, 13))
    memory = torch.zeros(3, streaming.backbone.carried)
    total = 0
    for part in (tokens[:, :7], tokens[:, 6:]):
        for rows in CausalBatch(part[:, :-1], part[:, 1:], memory).split(2):
            (loss := streaming(rows)).backward()  # which would fail if it reached the batch before
            total += loss.item()
    whole = sum(F.cross_entropy(by_the_equations(streaming, row[:-1]), row[1:], reduction="sum") for row in tokens)
    assert total == pytest.approx(whole.item(), rel=1e-5)


def test_gradients_equal_those_of_the_equations(streaming):
    tokens, weights = torch.randint(50, (9,)), list(streaming.parameters())
    ours = streaming(CausalBatch(tokens[None, :-1], tokens[None, 1:]))
    plain = F.cross_entropy(by_the_equations(streaming, tokens[:-1]), tokens[1:], reduction="sum")
    torch.testing.assert_close(torch.autograd.grad(ours, weights), torch.autograd.grad(plain, weights))


@pytest.mark.parametrize(("key", "layer"), [("input_dropout", 0), ("dropout", 1)])
def test_a_sequence_loses_the_same_features_at_every_position(key, layer):
    network = build("model=lstm", "model.dropout=0", f"model.{key}=0.5").train()
    output = network.backbone(torch.randint(50, (40,)), Layout.of([10] * 4, CPU), trace=True)
    lost = (output.layers[layer] == 0).view(4, 10, -1)
    assert (lost == lost[:, :1]).all()
    assert len(lost[:, 0].unique(dim=0)) > 1


@pytest.mark.parametrize("cell", ["rnn", "lstm", "gru"])
def test_weight_drop_leaves_out_recurrent_weights_alone_and_only_in_training(cell):
    network, tokens = build(f"model={cell}", "model.dropout=0", "model.weight_drop=0.4"), torch.randint(50, (4, 9))
    for training, share in [(True, 0.4), (False, 0)]:
        network.train(training).zero_grad()
        network(CausalBatch(tokens[:, :-1], tokens[:, 1:])).backward()
        [layer] = network.backbone.cells
        assert (layer.weight_hh_l0.grad == 0).float().mean().item() == pytest.approx(share, abs=0.1)
        assert layer.weight_ih_l0.grad.all()


def test_a_tied_head_is_the_embedding_table():
    tied, apart = build("model=lstm", "model.tied=true"), build("model=lstm", "model.tied=false")
    assert tied.head.weight is tied.backbone.embedding.weight
    assert apart.count_parameters() - tied.count_parameters() == 50 * 8


@pytest.mark.parametrize("direct", [False, True])
def test_the_nnlm_has_the_papers_number_of_parameters(direct):
    v, m, n, h = 50, 8, 5, 16
    network = build("model=nnlm", "model.order=5", f"model.direct={direct}")
    assert network.count_parameters() == v * (1 + m + (n - 1) * m * direct + h) + h * (1 + (n - 1) * m)


def test_an_nnlm_whose_head_is_wider_than_its_table_cannot_be_tied():
    with pytest.raises(LmlabError, match=r"model\.embedding"):
        build("model=nnlm", "model.tied=true")
