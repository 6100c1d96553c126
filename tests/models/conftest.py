import pytest
import torch

from lmlab import config
from lmlab.models.networks import parse_architecture
from lmlab.objectives.causal import CausalModel

VARIANTS = {
    "gpt": ["model=gpt"],
    "gpt2": ["model=gpt2"],
    "sinusoidal": ["model=gpt2", "model.positions=sinusoidal"],
    "relative": ["model=gpt", "model.positions=relative", "model.attention_scale=1", "model.head_width=6"],
    "grouped": ["model=gpt", "model.kv_heads=2"],
}


@pytest.fixture(scope="session")
def make_network():
    """A network with 50 tokens and every weight random: fresh ones have zeros that would hide faults."""

    def make(*overrides):
        shape = ["model.width=32", "model.heads=4", "model.context=24"]
        torch.manual_seed(0)
        network = CausalModel(parse_architecture(config.compose([*shape, *overrides])["model"]), 50)
        with torch.no_grad():
            for weight in network.parameters():
                weight.normal_(mean=float(weight.ndim == 1) / 2, std=0.25)
        return network.eval()

    return make


@pytest.fixture(params=VARIANTS)
def variant(request):
    return VARIANTS[request.param]


@pytest.fixture
def network(make_network, variant):
    return make_network(*variant)
