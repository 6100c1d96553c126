import os
import subprocess
import sys
from pathlib import Path


def test_the_gpu_benchmark_runs_on_a_cpu(tmp_path):
    command = [sys.executable, "-m", "benchmarks.gpu", f"--results={tmp_path}"]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        command, cwd=Path(__file__).parents[1], env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert (done.stdout.count(" tokens/s "), done.stdout.count("(target: ")) == (6, 5)
