"""What the tests of whole runs share."""

from contextlib import contextmanager

import pytest
import torch

from lmlab.training.module import TrainingModule

GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
HALF_PRECISIONS = [
    "trainer.precision=bfloat16",
    pytest.param("trainer=gpu trainer.precision=auto", marks=GPU),
    pytest.param("trainer=gpu trainer.precision=float16", marks=GPU),
    pytest.param("trainer=gpu trainer.precision=auto trainer.compile=true", marks=GPU),
]


@contextmanager
def crash_after(steps):
    """The run in this block must get so far, and then fails."""
    step = TrainingModule.training_step
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            TrainingModule, "training_step", lambda self, batch: 1 / (steps - self.progress.steps) and step(self, batch)
        )
        yield
