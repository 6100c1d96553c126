import copy
import dataclasses

import pytest
import torch
from torch import nn

import lmlab
from lmlab import hardware
from lmlab.nn.linear import Projections
from lmlab.nn.precision import for_training, for_use
from lmlab.nn.vocabulary import VocabularyHead

CPU = torch.device("cpu")
if not hardware._can_run_int16(CPU):
    pytest.skip("needs AVX2 and Linux", allow_module_level=True)

from lmlab.nn.int16.product import Packed, product  # noqa: E402

INT16 = hardware.Hardware(CPU, torch.float32, None, compile=False, threads=1, micro_batch=1, int16=True)
STORAGES = {
    "rows": lambda matrix: matrix,
    "columns": lambda matrix: matrix.T.contiguous().T,
    "strided": lambda matrix: torch.stack([matrix, matrix], -1)[..., 0],
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=STORAGES)
def pack(request):
    return lambda matrix: Packed(STORAGES[request.param](matrix))


def error(result, reference):
    return ((result.double() - reference).norm() / reference.norm()).item()


def in_integers(network):
    for_training(network, INT16)
    return network


@pytest.mark.parametrize(
    ("rows", "columns", "depth"),
    [(1, 1, 1), (2, 8, 2), (3, 9, 7), (4, 17, 16), (5, 24, 33), (7, 131, 129), (130, 23, 1000), (301, 270, 768)],
)
def test_a_product_of_any_shape_is_close_to_that_in_float64(pack, rows, columns, depth):
    left, right, bias = torch.randn(rows, depth), torch.randn(columns, depth), torch.randn(columns)
    exact = left.double() @ right.double().T
    assert error(product(pack(left), pack(right)), exact) < 5e-4
    assert error(product(pack(left), pack(right), bias), exact + bias) < 5e-4


@pytest.mark.parametrize(("rows", "columns", "depth"), [(0, 5, 3), (5, 0, 3), (3, 5, 0)])
def test_a_product_with_an_empty_side_is_that_of_pytorch(pack, rows, columns, depth):
    left, right = torch.ones(rows, depth), torch.ones(columns, depth)
    assert torch.equal(product(pack(left), pack(right)), left @ right.T)


@pytest.mark.parametrize("depth", [2, 769, 100_000])
def test_no_sum_overflows_even_between_parallel_rows(pack, depth):
    spike = torch.zeros(depth).index_fill(0, torch.tensor(0), 3)
    rows = torch.stack([torch.ones(depth), -torch.ones(depth), spike, -spike, torch.randn(depth)])
    rows /= rows.norm(dim=1, keepdim=True)
    torch.testing.assert_close(product(pack(rows), pack(rows)), rows @ rows.T, atol=0.01, rtol=0)


def test_each_row_keeps_its_precision_whatever_its_size(pack):
    left = torch.randn(6, 200) * torch.tensor([0, 1e-28, 1e-15, 1, 1e15, 1e30])[:, None]
    right = torch.randn(40, 200)
    result, exact = product(pack(left), pack(right)), left.double() @ right.double().T
    assert not result[0].any()
    assert max(map(error, result[1:], exact[1:])) < 5e-4


@pytest.mark.parametrize("bad", [torch.nan, torch.inf, -torch.inf])
def test_what_is_not_finite_reaches_its_own_row_and_column_and_no_other(pack, bad):
    left, right = torch.randn(11, 21), torch.randn(19, 21)
    left[4, 20] = right[18, 0] = bad
    assert torch.equal(product(pack(left), pack(right)).isfinite(), (left @ right.T).isfinite())


def test_a_row_depends_neither_on_the_others_nor_on_the_threads():
    left, right = torch.randn(200, 777), Packed(torch.randn(300, 777))
    whole = product(Packed(left), right)
    with dataclasses.replace(INT16, threads=3).applied():
        for rows in (slice(None), slice(7, 8), slice(3, 7), slice(100, 116)):
            assert torch.equal(product(Packed(left[rows]), right), whole[rows])


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("shape", [(37,), (3, 5), ()])
def test_outputs_and_gradients_are_those_of_autograd(shape, frozen):
    network = nn.Sequential(Projections(130, [100, 50], True), nn.Tanh(), nn.Linear(150, 141, bias=False))
    network[0].weight.requires_grad_(not frozen)
    x, direction = torch.randn(*shape, 130), torch.randn(*shape, 141)

    def run(network, x):
        y = network(x.requires_grad_())
        return y, *torch.autograd.grad(y, [x, *(w for w in network.parameters() if w.requires_grad)], direction.to(y))

    exact = run(copy.deepcopy(network).double(), x.double())
    errors = list(map(error, run(in_integers(network), x), exact))
    assert min(errors) > 1e-5 and max(errors) < 1e-3


def test_names_and_parameters_stay_and_narrow_layers_stay_exact():
    network = nn.Sequential(nn.Linear(256, 256), nn.Linear(256, 8))
    before, x = dict(network.named_parameters()), torch.randn(4, 256)
    exact = network[1](x)
    assert list(in_integers(network).state_dict()) == list(before)
    assert all(weight is before[name] for name, weight in network.named_parameters())
    assert torch.equal(network[1](x), exact)


def test_every_change_of_a_weight_is_seen():
    layer, x = in_integers(nn.Linear(128, 128)), torch.randn(5, 128)
    optimizer = torch.optim.AdamW(layer.parameters(), lr=0.1, fused=True)

    def check(layer):
        with torch.inference_mode():
            assert error(layer(x), x @ layer.weight.T + layer.bias) < 1e-3

    for _ in range(2):
        check(layer.requires_grad_(False))
        layer.requires_grad_()(x).square().sum().backward()
        optimizer.step()
        check(layer)
    check(layer.requires_grad_(False))
    layer.load_state_dict(nn.Linear(128, 128).state_dict())
    check(layer)
    layer.weight.data = torch.randn(128, 128)
    check(layer)
    twin = copy.deepcopy(layer)
    del layer
    check(twin)


def test_in_use_a_tied_head_is_rounded_and_its_embedding_is_not():
    embedding = nn.Embedding(9001, 128)
    table, head = embedding.weight.detach().clone(), VocabularyHead(embedding.weight, bias=True)
    nn.init.normal_(head.bias)
    hidden, targets = torch.randn(20, 128) / 10, torch.randint(9001, (20,))
    exact = hidden.double() @ table.double().T + head.bias
    assert for_use(nn.ModuleList([embedding, head]), "cpu", "int16") == torch.float32
    with torch.inference_mode():
        assert 1e-5 < error(head(hidden), exact) < 5e-4
        assert error(head.log_probabilities(hidden, targets), exact.log_softmax(1)[range(20), targets]) < 1e-4
    assert torch.equal(embedding.weight, table)


def test_a_compiled_layer_is_one_graph_with_the_same_gradients():
    layer, x = in_integers(nn.Linear(128, 130)), torch.randn(9, 128, requires_grad=True)
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    gradients = [torch.autograd.grad(run(x).square().sum(), [x, *layer.parameters()]) for run in (layer, compiled)]
    torch.testing.assert_close(*gradients, atol=0, rtol=0)


@pytest.mark.parametrize("model", ["gpt", "gpt2"])
def test_a_run_learns_and_generates_as_in_float32(small, tmp_path, model):
    job = [*small, f"model={model}", "model.width=128", "budget.steps=10", "optim=sgd"]
    exact, rounded = (
        lmlab.train([*job, f"trainer.precision={name}", f"run_dir={tmp_path / name}"]) for name in ("float32", "int16")
    )
    assert 0 < abs(rounded.metrics["val/loss"] - exact.metrics["val/loss"]) < 1e-3
    texts = [
        lmlab.load(exact.path, device="cpu", precision=name).generate(["", "the old"], max_tokens=5, temperature=0)
        for name in ("float32", "int16")
    ]
    assert texts[0] == texts[1]
