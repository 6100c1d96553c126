import pytest
import torch
from torch import nn
from torch.nn import functional as F

from lmlab.nn.sampled import SampledSoftmax
from lmlab.nn.vocabulary import VocabularyHead

COUNTS = 3000 // torch.arange(1, 201)


def test_the_chances_add_up_to_the_number_of_samples():
    chances = SampledSoftmax(COUNTS, 40).chances
    assert chances.sum().item() == pytest.approx(40, rel=1e-3)
    assert 0 < chances.min() < chances.max() == 1


def test_with_every_word_drawn_it_is_the_full_softmax():
    hidden, weight, bias = (torch.randn(shape, requires_grad=True) for shape in [(9, 4), (200, 4), (200,)])
    targets = torch.randint(200, (9,))
    ours = SampledSoftmax(torch.ones(200), 200)(hidden, targets, weight, bias)
    full = F.cross_entropy(F.linear(hidden, weight, bias), targets, reduction="sum")
    torch.testing.assert_close(ours, full)
    torch.testing.assert_close(*(torch.autograd.grad(loss, (hidden, weight, bias)) for loss in (ours, full)))


def test_the_true_distribution_is_the_optimum_though_few_words_are_drawn_and_from_another():
    torch.manual_seed(0)
    times = torch.arange(1, 21)
    head = VocabularyHead(nn.Parameter(torch.zeros(20, 1)), bias=True, samples=4)
    head.prime(COUNTS[:20])
    head.bias.data = times.log()
    targets = torch.arange(20).repeat_interleave(times)
    for _ in range(4000):
        (head.loss(torch.zeros(len(targets), 1), targets) / 4000).backward()
    assert (head.bias.grad / times).abs().max() < 0.1


def test_the_reported_loss_is_near_the_full_one():
    torch.manual_seed(0)
    head = VocabularyHead(nn.Parameter(torch.randn(200, 4) / 4), bias=True, samples=45)
    head.prime(COUNTS)
    hidden, targets = torch.randn(100, 4), COUNTS.float().multinomial(100, replacement=True)
    mean = sum(head.loss(hidden, targets).item() for _ in range(100)) / 100
    assert mean == pytest.approx(-head.log_probabilities(hidden, targets).sum().item(), rel=0.01)


@pytest.mark.parametrize("bias", [False, True])
def test_scores_are_the_full_softmaxs_though_a_large_vocabulary_is_taken_in_parts(bias):
    head = VocabularyHead(nn.Parameter(torch.randn(9000, 4)), bias=bias, samples=20)
    if bias:
        head.prime(torch.randint(100, (9000,)))
    hidden, targets = torch.randn(300, 4), torch.cat([torch.tensor([0, 4095, 4096, 8999]), torch.randint(9000, (296,))])
    expected = -F.cross_entropy(F.linear(hidden, head.weight, head.bias), targets, reduction="none")
    torch.testing.assert_close(head.log_probabilities(hidden, targets), expected)
