import pytest

from lmlab import config
from lmlab.specs import parse
from lmlab.training.budget import Budget, BudgetSpec, Progress


@pytest.mark.parametrize(
    ("overrides", "epoch_tokens", "expected"),
    [
        (["budget.steps=1e4"], 1000, Budget(10_000, None)),
        (["budget.epochs=2.5"], 1000, Budget(25, None)),
        (["budget.tokens=1001"], 1000, Budget(11, None)),
        (["budget.flops=7e6"], 1000, Budget(10_000, None)),
        (["budget.seconds=9"], 1000, Budget(None, 9)),
        (["budget.seconds=9", "budget.steps=7", "budget.epochs=1"], 1000, Budget(7, 9)),
        (["budget.default.tokens=1e6"], 10**9, Budget(10_000, None)),
        (["budget.default.tokens=1e6"], 10_000, Budget(400, None)),
        ([], 10, Budget(50, None)),
    ],
)
def test_a_budget_replaces_the_default(overrides, epoch_tokens, expected):
    spec = parse(BudgetSpec, config.compose(overrides)["budget"], "budget")
    assert spec.resolve(100, epoch_tokens, 7) == expected


def test_compilation_uses_up_seconds_but_not_the_warm_up():
    budget = Budget(None, 100)
    spent = [budget.spent(Progress(steps=1, seconds=now, first_step_seconds=40)) for now in (40, 70, 100)]
    assert spent == [0, 0.5, 1]
