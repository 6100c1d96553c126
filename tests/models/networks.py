"""What the tests of networks share."""

from functools import cache

import numpy as np
import torch

from lmlab import config
from lmlab.models.networks import parse_architecture

CPU = torch.device("cpu")


@cache
def model_settings(*overrides):
    """Composing takes longer than most of these tests."""
    return config.compose(overrides)["model"]


def random_network(kind, overrides, gain=0.5):
    """Of 50 tokens. Fresh weights have zeros that would hide faults. Norms and biases lie around `gain`."""
    torch.manual_seed(0)
    network = kind(parse_architecture(model_settings(*overrides)), 50)
    with torch.no_grad():
        for weight in network.parameters():
            weight.normal_(mean=gain * (weight.ndim == 1), std=0.25)
    return network.eval()


def random_tokens(*lengths):
    return [np.random.default_rng(length).integers(50, size=length).tolist() for length in lengths]
