import pytest
import torch
from transformers.generation import logits_process as reference

from lmlab.decoding.filters import penalize, truncate


@pytest.fixture
def logits():
    values = 3 * torch.randn(6, 300, generator=torch.Generator().manual_seed(0))
    values[:, 7] = -torch.inf
    return values


@pytest.mark.parametrize("top_k", [None, 1, 5, 299, 1000])
@pytest.mark.parametrize("top_p", [None, 1e-9, 0.3, 0.9, 0.999, 1.0])
def test_top_k_and_top_p_equal_transformers(logits, top_k, top_p):
    before, expected = logits.clone(), logits.clone()
    if top_k:
        expected = reference.TopKLogitsWarper(top_k)(None, expected)
    if top_p:
        expected = reference.TopPLogitsWarper(top_p)(None, expected)
    assert torch.equal(truncate(logits, top_k, top_p), expected)
    assert torch.equal(logits, before)


@pytest.mark.parametrize("penalty", [0.5, 1.3])
def test_repetition_penalty_equals_transformers(logits, penalty):
    history = torch.randint(300, (6, 80), generator=torch.Generator().manual_seed(1))
    seen = torch.zeros(6, 300, dtype=torch.bool).scatter(1, history, True)
    expected = reference.RepetitionPenaltyLogitsProcessor(penalty)(history, logits.clone())
    assert torch.equal(penalize(logits, seen, penalty), expected)
