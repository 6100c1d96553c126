"""The main job's time, memory and bits per byte, beside a KenLM 5-gram on the same pieces and split."""

import math
import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Result, alternate, arguments, run_lmlab, verdict
from lmlab import run
from lmlab.data import Corpus, TokenStore

JOB = ["model=gpt", "data=wiki"]


def kenlm(programs: Path, corpus: Corpus) -> Result:
    def sentences(store: TokenStore) -> bytes:
        """A document a line and a piece a word. KenLM adds the start and end tokens."""
        eos = corpus.tokenizer.specials.eos
        return "".join("\n" if token == eos else f"{token} " for token in store.tokens[1:].tolist()).encode()

    def call(store: TokenStore, program: str, *options: object) -> str:
        command = [programs / program, *map(str, options)]
        return subprocess.run(command, input=sentences(store), capture_output=True, check=True).stdout.decode()

    result = {}
    with TemporaryDirectory() as folder:
        arpa = Path(folder, "5.arpa")
        call(corpus.train, "lmplz", "-o", 5, "-S", "1G", "--discount_fallback", "--arpa", arpa)
        for split in ("val", "test"):
            store = getattr(corpus, split)
            summary = dict(re.findall(r"(.+):\t(.+)", call(store, "query", "-v", "summary", arpa)))
            assert int(summary["Tokens"]) == len(store.tokens) - 1
            bits = math.log2(float(summary["Perplexity including OOVs"])) * int(summary["Tokens"])
            result[f"{split}/bits_per_byte"] = bits / store.bytes
    return result


def main() -> None:
    parser = arguments(__doc__, "kenlm")
    parser.add_argument("--dump", type=Path, help="another corpus; the targets are for the default one")
    args = parser.parse_args()
    job = JOB + ([f"data.dump={args.dump.resolve()}"] if args.dump else [])
    corpus = run.prepare(job)
    contenders = {
        "lmlab": lambda seed: run_lmlab([*job, "trainer=cpu", f"seed={seed}"]),
        "kenlm": lambda seed: kenlm(args.kenlm, corpus),
    }
    results = alternate(contenders, args)
    ours = results["lmlab"]
    verdict("seconds, whole process", ours["process_seconds"], at_most=180)
    verdict("peak MB", ours["peak_mb"], at_most=2000)
    for key, theirs in results["kenlm"].items():
        verdict(
            f"{key}, % below KenLM", 100 * (1 - ours[key] / theirs), f" ({ours[key]:.3f}, {theirs:.3f})", at_least=3
        )


if __name__ == "__main__":
    main()
