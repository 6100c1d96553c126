import os
import subprocess
import sys
from pathlib import Path

from benchmarks.__main__ import HEADER, rewritten, rows
from benchmarks.harness import ratio, verdict


def test_the_gpu_benchmark_runs_on_a_cpu(tmp_path):
    command = [sys.executable, "-m", "benchmarks.gpu", f"--results={tmp_path}"]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        command, cwd=Path(__file__).parents[1], env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert (done.stdout.count(" MB\n"), done.stdout.count("(target: ")) == (6, 5)


def test_a_comparison_rewrites_its_own_rows_of_the_table_and_nothing_else(capsys):
    old = "| `lstm` | old | 1 | 2 | C, 1 |"
    page = f"Before.\n\n{HEADER}| `lstm` | kept | 1 | 2 | A, 1 |\n{old}\n| `gpu` | kept | 3 | 4 | C, 1 |\n\nAfter.\n"
    ratio("over the peer", 1500, 1000, "tokens/s", at_least=2)
    print("Step 3: train loss 6.8")
    verdict("loss", 1.5, at_most=2)
    new = [
        "| `lstm` | over the peer | 1.5 = 1,500 / 1,000 tokens/s | at least 2: **missed** | C, 3 |",
        "| `lstm` | loss | 1.5 | at most 2 | C, 3 |",
    ]
    assert rows("lstm", capsys.readouterr().out, "C, 3") == new
    assert rewritten(page, "lstm", "C", new) == page.replace(old, "\n".join(new))
