import pytest
import torch
from msgspec.structs import replace
from tests.models.networks import CPU
from torch import nn
from torch.nn import functional as F

from lmlab import config
from lmlab.models.elmo import ElmoSpec, ProjectedLSTM
from lmlab.models.networks import parse_architecture
from lmlab.nn.layout import Layout
from lmlab.nn.scalar_mix import ScalarMix
from lmlab.objectives.language_model import NeuralLanguageModel
from lmlab.objectives.two_way import TwoWayBatch, TwoWayModel
from lmlab.text.segmented import CasedTokenizer
from lmlab.text.spelling import opened

SPEC = ElmoSpec("elmo", 12, 8, False, 6, 0.0, 0, layers=2, characters=4, filters=(3, 4, 5), highways=2)


@pytest.fixture(params=[12, 32], ids=["folded", "projected"])
def model(request):
    torch.manual_seed(0)
    tokenizer = opened(CasedTokenizer(["the", "cat", "sat", "on", "a", "mat", "."]))
    network = TwoWayModel(replace(SPEC, width=request.param), tokenizer.size).eval()
    network.backbone.bind(tokenizer)
    network.head.weight.data.normal_()
    return network, tokenizer


def states(network, *texts):
    tokens = torch.tensor([token for text in texts for token in text])
    return torch.stack(network.backbone(tokens, Layout.of(list(map(len, texts)), CPU), trace=True).layers, 1)


def test_size_base_has_the_papers_93_6_million_parameters():
    with torch.device("meta"):
        backbone = parse_architecture(config.compose(["model=elmo", "size=base"])["model"]).build(10)
    assert round(sum(weight.numel() for weight in backbone.parameters()), -5) == 93_600_000


def test_neither_direction_sees_the_word_that_it_predicts(model, monkeypatch):
    """Whatever stands at a place, the states that are scored against it stay the same."""
    network, _ = model
    seen, text = [], torch.arange(4, 11)[None]
    monkeypatch.setattr(network.head, "loss", lambda hidden, targets: seen.append((hidden, targets)))
    network(TwoWayBatch(text[:, :-1], text[:, 1:]))
    before, targets = seen.pop()
    assert sorted(targets.tolist()) == sorted([*range(5, 11), *range(4, 9)])
    assert len(targets) == TwoWayBatch(text[:, :-1], text[:, 1:]).count
    for word in range(4, 10):
        other = text.where(text != word, 1)
        network(TwoWayBatch(other[:, :-1], other[:, 1:]))
        moved = (seen.pop()[0] - before).abs().amax(1) > 1e-6
        ahead = torch.arange(len(targets)) < 6
        assert moved.equal(torch.where(ahead, targets > word, targets < word))


def test_a_text_has_the_same_states_in_any_batch_and_order(model):
    network, tokenizer = model
    one, other = tokenizer.encode_batch(["a cat", "the incomprehensibilities sat on 龘 ."])
    alone = states(network, one)
    torch.testing.assert_close(states(network, other, one)[len(other) :], alone)
    torch.testing.assert_close(states(network, one, other)[: len(one)], alone)


def test_an_unseen_word_gets_a_vector_from_its_spelling(model):
    network, tokenizer = model
    words = ["cats", "zebra", "<unk>", "Cat", "cat", "垫子"]
    vectors = network.backbone.embedding(torch.tensor([tokenizer.encode(word)[0] for word in words]))
    assert torch.pdist(vectors).min() > 1e-4
    network.backbone.bind(listed := CasedTokenizer(words[::-1]))
    torch.testing.assert_close(network.backbone.embedding(torch.tensor(listed.encode("cats"))), vectors[:1])


def test_the_character_network_is_a_convolution_with_max_pooling_and_highways(model):
    network, tokenizer = model
    cnn, words = network.backbone.embedding, ["a", "猫", "abracadabra"]
    found = cnn(torch.tensor(tokenizer.encode(" ".join(words))))
    for word, vector in zip(words, found, strict=True):
        pooled = []
        for span, bank in enumerate(cnn.filters, 1):
            x = cnn.table(torch.tensor([0xFF, *word.encode(), 0xFE, *[0xFC] * (span - 1)])).T
            pooled.append(F.conv1d(x, bank.weight.unflatten(1, (span, -1)).mT, bank.bias).amax(1).relu())
        x = torch.cat(pooled)
        for layer in cnn.highways:
            gate = layer.gate(x).sigmoid()
            x = gate * x + (1 - gate) * layer.change(x).relu()
        torch.testing.assert_close(vector, cnn.projection(x))


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("cells", [8, 40])
def test_a_layer_is_pytorchs_lstm_with_a_projection(cells):
    ours, theirs = ProjectedLSTM(cells, 4), nn.LSTM(4, cells, proj_size=4, batch_first=True)
    given = [ours.input, ours.recurrent, ours.bias, 0 * ours.bias, ours.projection]
    for weight, value in zip(theirs.parameters(), given, strict=True):
        weight.data.copy_(value)
    x = torch.randn(3, 5, 4)
    torch.testing.assert_close(ours(x, torch.zeros(3, sum(ours.state)), None)[0], theirs(x)[0])


def test_the_forward_half_scores_and_steps_as_a_language_model(model):
    network, tokenizer = model
    ids, language = [1, *tokenizer.encode("the zebra sat on a mat . " * 3)], NeuralLanguageModel(network)
    odds = network.head(states(network, ids)[:, -1, : SPEC.embedding]).log_softmax(1)
    targets = torch.tensor([token * (token < tokenizer.size) for token in ids[1:]])
    [scores] = language.score([torch.tensor(ids).numpy()])
    torch.testing.assert_close(torch.from_numpy(scores), odds[:-1].gather(1, targets[:, None])[:, 0])
    logits, _ = language.step(torch.tensor([ids[5], ids[2]]), language.start([ids[:5], ids[:2]])[1])
    torch.testing.assert_close(logits.log_softmax(1), odds[[5, 2]])


def test_the_mix_is_gamma_times_a_weighted_mean_of_the_normalised_layers():
    mix, layers = ScalarMix(2), list(torch.randn(2, 3, 50) * 7 + 1)
    mix.scores.data, mix.gamma.data = torch.tensor([1.0, 3.0]).log(), torch.tensor(2.0)
    first, second = ((x - x.mean(1, True)) / x.std(1, correction=0, keepdim=True) for x in layers)
    torch.testing.assert_close(mix(layers), 0.5 * first + 1.5 * second)
