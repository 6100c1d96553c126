import pytest
import torch

from lmlab.nn.dropout import Dropout


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_the_rate_is_dropped_the_mean_is_kept_and_the_gradient_follows(rate):
    torch.manual_seed(0)
    x = torch.ones(333, 1001, requires_grad=True)
    y = Dropout(rate)(x)
    assert (y == 0).float().mean().item() == pytest.approx(rate, abs=0.004)
    assert y.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)


def test_masks_follow_the_seed_and_only_training_has_them():
    layer, x = Dropout(0.5), torch.ones(99, dtype=torch.bfloat16)
    torch.manual_seed(1)
    first, second = layer(x), layer(x)
    torch.manual_seed(1)
    assert torch.equal(layer(x), first) and not torch.equal(first, second) and first.dtype == x.dtype
    assert torch.equal(layer.eval()(x), x)
