import pytest

from lmlab.objectives.ppo import advantages


def test_advantages_lie_between_one_step_errors_and_returns():
    rewards, values = [0.1, -0.2, 1.0], [0.5, 0.3, 0.8]
    assert advantages(rewards, values, 0) == pytest.approx([0.1 + 0.3 - 0.5, -0.2 + 0.8 - 0.3, 1 - 0.8])
    assert advantages(rewards, values, 1) == pytest.approx([0.9 - 0.5, 0.8 - 0.3, 1 - 0.8])
