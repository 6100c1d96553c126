"""A signal in the middle of a step."""

import signal

import pytest
import torch
from tests.training.runs import checkpoint, curves, weights

import lmlab
from lmlab.training.module import TrainingModule


@pytest.fixture
def signal_at(monkeypatch):
    """Have this process sent a signal in the middle of one step."""

    def arrange(step, number):
        original = TrainingModule.training_step

        def interrupted(self, batch):
            if self.progress.steps + 1 == step:
                signal.raise_signal(number)
            return original(self, batch)

        monkeypatch.setattr(TrainingModule, "training_step", interrupted)

    return arrange


@pytest.mark.parametrize(
    ("step", "number", "error"), [(7, signal.SIGINT, KeyboardInterrupt), (8, signal.SIGTERM, SystemExit)]
)
@pytest.mark.parametrize("model", ["model=gpt", "model=gpt2", "model=lstm model.samples=40"])
def test_a_stopped_run_resumes_to_the_weights_of_an_unbroken_one(
    train, signal_at, tmp_path, model, step, number, error
):
    job = [*model.split(), "budget.steps=20", "model.dropout=0.1"]
    unbroken = train(*job, name="unbroken")
    signal_at(step, number)
    with pytest.raises(error):
        train(*job)
    assert not (tmp_path / "run" / "metrics.json").exists()
    resumed = lmlab.train([f"resume={tmp_path / 'run'}"]) if number == signal.SIGINT else train(*job)
    torch.testing.assert_close(weights(resumed.path), weights(unbroken.path), atol=0, rtol=0)
    assert curves(resumed) == curves(unbroken)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_second_ctrl_c_quits_at_once_with_a_checkpoint_as_new_as_the_saved_model(train, signal_at, tmp_path):
    signal_at(7, signal.SIGINT)
    signal_at(7, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        train("budget.steps=20", "optim.decay=0.5")
    last = checkpoint(tmp_path / "run")
    assert last["progress"]["steps"] == 4
    assert torch.equal(weights(tmp_path / "run")["head.weight"], last["state_dict"]["network.head.weight"])
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
