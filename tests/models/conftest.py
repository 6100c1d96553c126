import pytest
from tests.models.networks import random_network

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
    shape = ["model.width=32", "model.heads=4", "model.context=24"]
    return lambda *overrides: random_network(CausalModel, [*shape, *overrides])


@pytest.fixture(params=VARIANTS)
def variant(request):
    return VARIANTS[request.param]


@pytest.fixture
def network(make_network, variant):
    return make_network(*variant)
