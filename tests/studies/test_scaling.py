import json
import shutil

import numpy as np
import pytest
import yaml
from tests.commands import invoke
from tests.training.runs import metrics

import lmlab
from lmlab import LmlabError
from lmlab.studies.law import Cost, Law, fit_law

LAWS = [Law(1.69, 406.4, 410.7, 0.34, 0.28), Law(2.5, 900.0, 4000.0, 0.5, 0.6)]
SIZES, TOKENS = (axis.ravel() for axis in np.meshgrid(np.geomspace(1e5, 1e8, 5), np.geomspace(1e6, 1e9, 5)))


@pytest.mark.parametrize("law", LAWS)
def test_the_fit_recovers_a_known_law(law):
    found, _ = fit_law(SIZES, TOKENS, law.loss(SIZES, TOKENS))
    assert list(vars(found).values()) == pytest.approx(list(vars(law).values()), rel=1e-3)


@pytest.mark.parametrize("law", LAWS)
def test_with_noise_and_a_diverged_run_the_exponents_are_near_and_within_their_intervals(law):
    losses = law.loss(SIZES, TOKENS) * np.random.default_rng(0).normal(1, 0.003, len(SIZES))
    losses[12] *= 1.5
    found, resampled = fit_law(SIZES, TOKENS, losses)
    for name in "ab":
        low, high = np.percentile([getattr(own, name) for own in resampled], [2.5, 97.5])
        assert getattr(found, name) == pytest.approx(getattr(law, name), abs=0.02)
        assert low < getattr(law, name) < high < low + 0.15


def test_the_best_size_is_that_of_a_search():
    cost, sizes = Cost.fit(SIZES, 40 * SIZES**0.9), np.geomspace(1e3, 1e11, 100_000)
    searched = sizes[LAWS[0].loss(sizes, 1e17 / (40 * sizes**0.9)).argmin()]
    assert LAWS[0].best_size(1e17, cost) == pytest.approx(searched, rel=1e-3)


@pytest.fixture
def runs(trained_run, tmp_path):
    """Copies of one run, with the figures of a known law."""
    for place, (size, tokens) in enumerate(zip(SIZES[::2], TOKENS[::2], strict=True)):
        run = shutil.copytree(trained_run, tmp_path / str(place))
        figures = {"parameters": size, "train/tokens": tokens, "train/flops": 6 * size * tokens}
        (run / "metrics.json").write_text(json.dumps(figures | {"val/loss": LAWS[0].loss(size, tokens)}))
    return sorted(tmp_path.iterdir())


def test_the_command_names_the_best_size_and_plots_exams(runs, tmp_path):
    (exam := tmp_path / "exam.csv").write_text("sentence_good,sentence_bad\nThe cat dog.,Dog dog The.\n")
    [found] = invoke("scaling", *runs, "--flops=6e16", "--json", f"--tasks={exam}", f"--output={tmp_path / 'a'}").rows
    _, A, B, a, b = vars(LAWS[0]).values()
    assert found["parameters"] == pytest.approx((a * A / (b * B) * 1e16**b) ** (1 / (a + b)), rel=0.01)
    assert 6 * found["parameters"] * found["tokens"] == pytest.approx(6e16)
    assert "accuracy by compute" in (tmp_path / "a/report.html").read_text("utf-8")
    assert len((tmp_path / "a/scaling.csv").read_bytes().splitlines()) == len(runs) + 1


def test_too_few_runs_and_other_text_are_refused(runs):
    with pytest.raises(LmlabError, match="at least 6 different runs"):
        lmlab.scaling(runs[:5])
    values = yaml.safe_load((config := runs[3] / "config.yaml").read_bytes())
    config.write_text(yaml.safe_dump(values | {"held_out": {"val": "other"}}))
    with pytest.raises(LmlabError, match="different text"):
        lmlab.scaling(runs)


def test_runs_that_get_worse_with_more_tokens_give_no_advice(runs):
    for run in runs:
        figures = metrics(run)
        (run / "metrics.json").write_text(json.dumps(figures | {"val/loss": figures["train/tokens"] ** 0.01}))
    with pytest.raises(LmlabError, match="no scaling law"):
        lmlab.scaling(runs)
