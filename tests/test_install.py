import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def call(*arguments, **options):
    return subprocess.run(
        list(map(str, arguments)), check=True, capture_output=True, encoding="utf-8", **options
    ).stdout


@pytest.mark.slow
def test_the_main_job_runs_from_an_install_outside_the_checkout(tmp_path):
    """pip builds a wheel from the last commit."""
    site = tmp_path / "site"
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, f"git+{ROOT.as_uri()}")
    for file in call("git", "ls-tree", "-r", "--name-only", "HEAD", "src", "conf", cwd=ROOT).splitlines():
        assert (site / "lmlab" / file.removeprefix("src/lmlab/")).exists()
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert str(site) in call(sys.executable, "-c", "import lmlab.conf; print(lmlab.conf.__file__)", **outside)
    call(site / "bin" / "lmlab", "train", "model=gpt", "data=wiki", "budget.steps=5", **outside)
    assert len(list(tmp_path.glob("runs/*/metrics.json"))) == 1
