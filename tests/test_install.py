import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *map(str, arguments)], check=True, capture_output=True, encoding="utf-8", **options
    )


@pytest.mark.slow
def test_the_main_job_runs_from_a_wheel_outside_the_checkout(tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "runs", "build", "*.egg-info")
    )
    python("-m", "build", "--wheel", "--outdir", tmp_path, source)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), site := tmp_path / "site", "zip")
    for ours, theirs, pattern in [("src/lmlab", "lmlab", "*.py"), ("conf", "lmlab/conf", "*.yaml")]:
        assert all((site / theirs / file.relative_to(ROOT / ours)).exists() for file in (ROOT / ours).rglob(pattern))
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert str(site) in python("-c", "import lmlab.conf; print(lmlab.conf.__file__)", **outside).stdout
    python("-m", "lmlab", "train", "model=gpt", "data=wiki", "budget.steps=5", **outside)
    assert len(list(tmp_path.glob("runs/*/metrics.json"))) == 1
