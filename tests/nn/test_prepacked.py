from copy import deepcopy

import pytest
import torch

from lmlab.hardware import choose_precision
from lmlab.nn.feed_forward import ACTIVATIONS, FeedForward
from lmlab.nn.prepacked import convert
from lmlab.nn.vocabulary import VocabularyHead

pytestmark = pytest.mark.skipif(choose_precision(torch.device("cpu"), "auto") != torch.bfloat16, reason="no bfloat16")


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("gated", "bias", "rows"), [(False, True, 37), (True, False, 1), (False, False, 0)])
def test_prepacked_layers_give_what_plain_ones_do(activation, gated, bias, rows):
    torch.manual_seed(0)
    plain, x = FeedForward(50, 70, activation, gated, bias).requires_grad_(False), torch.randn(50, rows).T
    for dtype, gap in ((torch.bfloat16, 0.01), (torch.float32, 1e-6)):
        convert(fast := deepcopy(plain).to(dtype))
        torch.testing.assert_close(fast(x).float(), plain(x), atol=gap, rtol=2 * gap)
        assert torch.equal(deepcopy(fast)(x), fast(x))


def test_a_prepacked_head_gives_the_same_logits_whole_and_in_parts():
    torch.manual_seed(0)
    plain, x = VocabularyHead(torch.nn.Parameter(torch.randn(301, 24) / 5), bias=True), torch.randn(3, 24)
    plain.requires_grad_(False).bias.normal_()
    convert(fast := deepcopy(plain).bfloat16())
    for part in (slice(None), slice(100, 200)):
        torch.testing.assert_close(fast(x.bfloat16(), part), plain(x, part), atol=0.03, rtol=0.02)
