from copy import deepcopy

import pytest
import torch

from lmlab.hardware import choose_precision
from lmlab.nn.feed_forward import ACTIVATIONS, FeedForward
from lmlab.nn.prepacked import convert

pytestmark = pytest.mark.skipif(choose_precision(torch.device("cpu"), "auto") != torch.bfloat16, reason="no bfloat16")


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("gated", "bias", "rows"), [(False, True, 37), (True, False, 1), (False, False, 0)])
def test_prepacked_layers_give_what_plain_ones_do(activation, gated, bias, rows):
    torch.manual_seed(0)
    plain, x = FeedForward(50, 70, activation, gated, bias).requires_grad_(False), torch.randn(50, rows).T
    convert(fast := deepcopy(plain).bfloat16())
    torch.testing.assert_close(fast(x).float(), plain(x), atol=0.01, rtol=0.02)
