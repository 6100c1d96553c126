import numpy as np
import pytest
import torch
from tests.models.networks import CPU, random_tokens

from lmlab.nn.layout import Layout
from lmlab.objectives.language_model import NeuralLanguageModel


@torch.no_grad()
def uncached(network, tokens):
    """The logits after these tokens, by one plain pass."""
    hidden = network.backbone(torch.tensor(tokens), Layout.of([len(tokens)], CPU)).hidden
    return network.head(hidden[-1])


@pytest.mark.parametrize("lengths", [(3,), (4, 4), (1, 9, 5)])
def test_cached_decoding_equals_uncached(network, lengths, monkeypatch):
    monkeypatch.setattr("lmlab.nn.cache._GROWTH", (2, 2))
    model, texts = NeuralLanguageModel(network), random_tokens(*lengths)
    logits, state = model.start(texts)
    for step in range(12):
        torch.testing.assert_close(logits, torch.stack([uncached(network, text) for text in texts]))
        if step == 5:
            rows = [len(texts) - 1, 0, 0]
            state, texts = state.select(torch.tensor(rows)), [texts[row] for row in rows]
        tokens = torch.randint(50, (len(texts),))
        texts = [[*text, token] for text, token in zip(texts, tokens.tolist(), strict=True)]
        logits, state = model.step(tokens, state)


def test_past_the_context_each_row_goes_on_from_its_own_recent_tokens(network):
    model, texts = NeuralLanguageModel(network), random_tokens(2, 20, 24, 70)
    seen = [text[-24:] for text in texts]
    logits, state = model.start(texts)
    for _ in range(40):
        torch.testing.assert_close(logits, torch.stack([uncached(network, text) for text in seen]))
        tokens = torch.randint(50, (4,))
        seen = [[*(text[-12:] if len(text) == 24 else text), t] for text, t in zip(seen, tokens.tolist(), strict=True)]
        logits, state = model.step(tokens, state)


@pytest.mark.parametrize("batch_size", [None, 1, 3])
def test_every_token_is_scored_once_with_at_least_half_a_context(make_network, batch_size):
    network = make_network("model=gpt2")
    texts = random_tokens(1, 2, 25, 26, 61, 7)
    scores = NeuralLanguageModel(network, batch_size=batch_size).score([np.array(text, np.uint16) for text in texts])
    for text, score in zip(texts, scores, strict=True):
        assert len(score) == len(text) - 1
        for place, logprob in enumerate(score, 1):
            contexts = [place] if place <= 24 else range(13, 25)
            options = [uncached(network, text[place - n : place]).log_softmax(0)[text[place]] for n in contexts]
            assert min(abs(logprob - option.item()) for option in options) < 1e-4
