import random

import pytest
import torch
from tests.models.networks import CPU, model_settings

from lmlab.interfaces import Frame
from lmlab.nn.adapters import Rescaled, UsedRows, plain_weights
from lmlab.nn.layout import Layout
from lmlab.objectives.head import HeadSpec
from lmlab.objectives.rows import Row, TaskBatch
from lmlab.objectives.task_model import TaskModel
from lmlab.training.adaptation import adapt
from lmlab.training.settings import AdapterSpec
from lmlab.training.start import parse_start

MODELS = [
    "model=bert",
    "model=bert model.positions=rope",
    "model=gpt",
    "model=gpt2",
    "model=gpt2 model.positions=relative",
    "model=lstm",
    "model=nnlm",
    "model=word2vec",
]


def network(model, task="classify", **head):
    architecture = parse_start(model_settings(*model.split(), "model.width=32"))
    torch.manual_seed(0)
    made = TaskModel(architecture, 40, HeadSpec(task, Frame((), (), ()), 64, labels=("a", "b", "c"), **head))
    for weight in made.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return made.eval()


def rows(mean=False):
    draw = random.Random(0)
    return [
        Row(0, draw.choices(range(40), k=length), length // 2 + 1, None if mean else [length - 1], length % 3, 1)
        for length in (3, 20, 1, 7, 7, 12, 2, 19)
    ]


@pytest.mark.parametrize("head", [{}, {"pooling": "mean"}, {"reader": 8}])
@pytest.mark.parametrize("model", MODELS)
def test_a_batch_gives_what_its_rows_give_alone(model, head):
    made, batch = network(model, **head), rows("pooling" in head)
    torch.testing.assert_close(made.logits(batch), torch.cat([made.logits([row]) for row in batch]), atol=2e-5, rtol=0)


@pytest.mark.parametrize("model", MODELS[:4])
def test_sharing_rows_and_skipping_unwanted_tokens_changes_neither_states_nor_gradients(model):
    backbone, layout = network(model).backbone, Layout.of([3, 20, 1, 7, 7, 12], CPU)
    tokens, wanted = torch.randint(40, [50]), torch.tensor([0, 3, 22, 23, 49])
    assert layout.packed().rows == 3
    quick, plain = backbone.encode(tokens, layout, wanted), backbone(tokens, layout).hidden[wanted]
    torch.testing.assert_close(quick, plain, atol=2e-5, rtol=0)
    gradients = (torch.autograd.grad(states.sin().sum(), list(backbone.parameters())) for states in (quick, plain))
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=1e-4)


def test_any_split_of_a_batch_gives_the_same_loss():
    made, batch = network("model=bert"), TaskBatch(rows())
    torch.testing.assert_close(sum(made(part) for part in batch.split(3)), made(batch))


@pytest.mark.parametrize("model", ["model=bert", "model=gpt"])
def test_merged_weights_give_the_outputs_of_the_adapted_network(model):
    adapted, plain = network(model, "similarity"), network(model, "similarity")
    adapt(adapted, AdapterSpec("lora", 4, 8), trained=True)
    torch.testing.assert_close(adapted.logits(rows()), plain.logits(rows()))
    adapted.backbone.embedding = UsedRows(adapted.backbone.embedding, torch.arange(5, 30, 2))
    adapted.head.out = Rescaled(adapted.head.out, torch.tensor([10.0, 14.0]))
    for weight in adapted.parameters():
        weight.data += 0.1 * torch.randn_like(weight) * weight.requires_grad
    plain.load_state_dict(plain_weights(adapted))
    torch.testing.assert_close(adapted.logits(rows()), plain.logits(rows()), atol=1e-4, rtol=0)


def test_training_only_the_used_rows_is_training_the_whole_table():
    batch, results = TaskBatch(rows()[:3]), []
    for compact in (False, True):
        made = network("model=lstm")
        if compact:
            used = torch.tensor(sorted({token for row in batch.rows for token in row.ids}))
            made.backbone.embedding = UsedRows(made.backbone.embedding, used)
        optimizer = torch.optim.Adam(made.parameters(), 0.01)
        for part in batch.split(3):
            optimizer.zero_grad()
            made(part).backward()
            optimizer.step()
        results.append(plain_weights(made))
    torch.testing.assert_close(*results)
