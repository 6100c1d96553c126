import pytest

import lmlab
from lmlab.report.charts import draw
from lmlab.report.page import Picture


@pytest.fixture
def train(small, tmp_path):
    def train(*overrides, name="run"):
        common = [key for key in small if not (key.startswith("model.") and "model=ngram" in overrides)]
        return lmlab.train([*common, f"run_dir={tmp_path / name}", *overrides])

    return train


@pytest.fixture(scope="module", autouse=True)
def unrendered():
    """A run's curves are drawn, but not rendered: that takes longer than training, and no test here looks at them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Picture, "address", lambda self: draw(self.charts) and "data:,")
        yield
