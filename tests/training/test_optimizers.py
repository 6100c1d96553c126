import copy

import pytest
import torch
from torch import nn

from lmlab import config
from lmlab.models.networks import parse_architecture
from lmlab.nn.linear import Projections
from lmlab.objectives.causal import CausalModel
from lmlab.specs import parse
from lmlab.training.muon import orthogonalise
from lmlab.training.optimizers import build_optimizer, clip_gradients, set_rate
from lmlab.training.settings import OptimSpec


def optim(*overrides):
    return parse(OptimSpec, config.compose(overrides)["optim"], "optim")


def take_steps(optimizer, weights, gradients):
    for step in gradients:
        for weight, gradient in zip(weights, step, strict=True):
            weight.grad = gradient.clone()
        optimizer.step()


@pytest.mark.parametrize("shape", [(64, 192), (192, 64), (300, 900)])
@pytest.mark.parametrize("scale", [1e-8, 1.0])
def test_orthogonalising_keeps_the_singular_vectors_and_brings_the_values_near_one(shape, scale):
    torch.manual_seed(0)
    matrices = torch.randn(2, *shape) * scale
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    values = left.mT @ orthogonalise(matrices, torch.float32) @ right.mT
    diagonal = values.diagonal(dim1=1, dim2=2)
    torch.testing.assert_close(values, diagonal.diag_embed(), atol=1e-3, rtol=0)
    assert 0.65 < diagonal.min() < diagonal.max() < 1.25


def test_muon_treats_stacked_projections_as_separate_matrices_and_survives_a_zero_gradient():
    stacked = Projections(8, [8, 4, 4], bias=False)
    separate = nn.ModuleList(nn.Linear(8, rows, bias=False) for rows in stacked.parts)
    for layer, part in zip(separate, stacked.weight.split(stacked.parts), strict=True):
        layer.weight.data = part.detach().clone()
    gradients, start = [torch.zeros(16, 8), *torch.randn(3, 16, 8)], stacked.weight.detach().clone()
    take_steps(build_optimizer(optim(), stacked, torch.float32), [stacked.weight], [[g] for g in gradients])
    weights = list(separate.parameters())
    take_steps(build_optimizer(optim(), separate, torch.float32), weights, [g.split(stacked.parts) for g in gradients])
    torch.testing.assert_close(stacked.weight, torch.cat(weights))
    assert (stacked.weight - start).norm() > 0.05


def test_muon_leaves_embeddings_to_adamw():
    spec, ours = optim(), nn.Embedding(9, 4)
    theirs, gradients = copy.deepcopy(ours), torch.randn(3, 1, 9, 4)
    optimizer = build_optimizer(spec, ours, torch.float32)
    set_rate(optimizer, spec.lr)
    take_steps(optimizer, [ours.weight], gradients)
    adamw = torch.optim.AdamW([theirs.weight], spec.lr * spec.embedding_scale, spec.betas, 1e-8, spec.weight_decay)
    take_steps(adamw, [theirs.weight], gradients)
    torch.testing.assert_close(ours.weight, theirs.weight)


@pytest.mark.parametrize("model", ["gpt", "gpt2"])
@pytest.mark.parametrize("kind", ["muon", "adamw", "sgd"])
def test_every_weight_is_in_exactly_one_group(model, kind):
    values = config.compose([f"model={model}", f"optim={kind}"])
    network = CausalModel(parse_architecture(values["model"]), 20)
    optimizer = build_optimizer(parse(OptimSpec, values["optim"], "optim"), network, torch.float32)
    grouped = [id(weight) for group in optimizer.param_groups for weight in group["params"]]
    assert sorted(grouped) == sorted(map(id, network.parameters()))


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [("linear", [0.5, 1, 1, 0.25, 0]), ("cosine", [0.5, 1, 1, 0.14645, 0]), ("constant", [0.5, 1, 1, 1, 1])],
)
def test_the_rate_rises_holds_and_falls(schedule, rates):
    spec = optim("optim.lr=1", "optim.warmup=0.1", "optim.decay=0.4", f"optim.schedule={schedule}")
    assert [spec.rate(progress) for progress in (0.05, 0.1, 0.6, 0.9, 1)] == pytest.approx(rates, abs=1e-5)


def test_clipping_inside_the_fused_step_is_pytorchs_clipping():
    results = []
    for ours in (True, False):
        torch.manual_seed(0)
        layer = torch.nn.Linear(8, 4)
        optimizer = torch.optim.AdamW(layer.parameters(), 0.1, fused=True)
        for size in (100, 0.01, 5, 0.02):
            optimizer.zero_grad()
            (size * layer(torch.randn(8))).sum().backward()
            clip_gradients(optimizer, 1.0) if ours else torch.nn.utils.clip_grad_norm_(layer.parameters(), 1.0)
            optimizer.step()
        results.append(layer.state_dict())
    torch.testing.assert_close(*results)
