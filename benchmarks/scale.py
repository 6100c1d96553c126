"""Memory and time as a corpus grows tenfold: preparing and 50 steps, then a second start on the filled cache."""

import json
import os
import random
import subprocess
import sys
import time
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.harness import ROOT, Result, arguments, verdict
from lmlab import run

FILE_BYTES = 50_000_000


def write_corpus(articles: list[str], folder: Path, size: int) -> None:
    """Each pass gives every article with its paragraphs in a new order and under a new heading."""
    folder.mkdir()
    draw, written = random.Random(0), 0
    for number in count():
        paragraphs = articles[number % len(articles)].split("\n")
        draw.shuffle(paragraphs)
        line = json.dumps({"text": "\n".join([f"Document {number}", *paragraphs])}, ensure_ascii=False).encode()
        with (folder / f"{written // FILE_BYTES:03}.jsonl").open("ab") as file:
            written += file.write(line + b"\n")
        if written >= size:
            return


def watched(overrides: list[str], cache: Path) -> Result:
    """Anonymous memory is what the system can't take back, unlike the pages of mapped files. Linux only."""
    start, peak = time.perf_counter(), 0
    command = [sys.executable, "train.py", *overrides]
    with subprocess.Popen(command, cwd=ROOT, env=os.environ | {"LMLAB_CACHE": str(cache)}) as process:
        while process.poll() is None:
            try:
                family = [own := psutil.Process(process.pid), *own.children(recursive=True)]
                peak = max(peak, sum(memory.rss - memory.shared for memory in (p.memory_info() for p in family)))
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"{overrides} failed")
    return {"seconds": time.perf_counter() - start, "anonymous_mb": peak / 2**20}


def main() -> None:
    parser = arguments(__doc__, "dump", rounds=1)
    parser.add_argument("--megabytes", type=int, default=100, help="of the smaller corpus")
    args = parser.parse_args()
    corpus = run.prepare([f"data.dump={args.dump}", "tokenizer=char", "data.val=none", "data.test=none"])
    tokens, ends = corpus.train.tokens, (corpus.train.tokens == corpus.tokenizer.specials.eos).nonzero()[0]
    articles = [corpus.tokenizer.decode(tokens[a + 1 : b].tolist()) for a, b in zip([0, *ends], ends, strict=False)]
    results = []
    for megabytes in (args.megabytes, 10 * args.megabytes):
        with TemporaryDirectory() as name:
            write_corpus(articles, (scratch := Path(name)) / "corpus", megabytes * 10**6)
            job = ["data=files", f"data.train={scratch / 'corpus'}", "trainer=cpu"]
            result = watched([*job, "budget.steps=50", f"run_dir={scratch / 'first'}"], scratch / "cache")
            start = time.time()  # A run of one step saves its model after that step and a validation.
            watched([*job, "budget.steps=1", f"run_dir={scratch / 'second'}"], scratch / "cache")
            saved = min(file.stat().st_mtime for file in (scratch / "second" / "model").iterdir())
            results.append(result | {"second_start_seconds": saved - start})
            print(megabytes, "MB:", {key: round(value, 1) for key, value in results[-1].items()}, flush=True)
    small, large = results
    verdict("anonymous memory, large over small", large["anonymous_mb"] / small["anonymous_mb"], at_most=1.5)
    verdict("time, large over small", large["seconds"] / small["seconds"], at_most=10)
    verdict("second start, seconds to a saved step", large["second_start_seconds"], at_most=10)


if __name__ == "__main__":
    main()
