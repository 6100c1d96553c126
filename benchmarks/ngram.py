"""A Kneser-Ney 5-gram beside KenLM: the time and memory to build it, the time to score with it, and equal scores.

--kenlm is the folder of lmplz, build_binary and query; the kenlm Python package must be installed too.
--arpa is a folder of ARPA files, such as those of KenLM's tests.
"""

import bz2
import gzip
import json
import math
import random
import re
import shlex
import shutil
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import kenlm

import lmlab
from benchmarks import harness
from benchmarks.harness import Result

LMPLZ_MEMORY = ("80%", "2G", "200M")  # its default, and two others
WIKITEXT_PERPLEXITY = {3: 226.05, 5: 220.14}
TEXTS = ("seen_2M", "seen_10M", "unseen_2M", "unseen_10M")
_EXEC = "import os, sys; os.execl('/bin/sh', 'sh', '-c', sys.argv[1])"


def main() -> None:
    args = harness.arguments(__doc__, "enwiki", "wikitext2", "arpa", "kenlm").parse_args()
    work = args.results.resolve() / "ngram-files"  # about 3 GB, kept until the series is complete
    write_texts(args.enwiki, args.wikitext2, work)

    def peer(program: str, arguments: str) -> harness.Process:
        return harness.run_cold(["-S", "-c", _EXEC, f"{shlex.quote(str(args.kenlm / program))} {arguments}"], work)

    def lmplz(memory: str, seed: int) -> Result:
        return peer("lmplz", f"-o 5 -S {memory} -T . < seen_10M.txt > model.arpa").cost

    def train(seed: int) -> Result:
        shutil.rmtree(work / "run", ignore_errors=True)
        overrides = ["experiment=kenlm", "data.train=seen_10M.txt", "model.order=5", "run_dir=run"]
        return harness.run_cold([harness.ROOT / "train.py", *overrides], work).cost

    def query(text: str, seed: int) -> Result:
        process = peer("query", f"-v summary model.bin < {text}.txt")
        return process.cost | {"perplexity": float(re.findall(r"including OOVs:\s*(\S+)", process.output)[0])}

    def score(text: str, seed: int) -> Result:
        process = harness.run_cold(["-m", "lmlab", "score", "run", "--input", f"{text}.txt", "--json"], work)
        return process.cost | {"perplexity": json.loads(process.output)["perplexity"]}

    contenders = {f"lmplz_{memory}": partial(lmplz, memory) for memory in LMPLZ_MEMORY}
    contenders |= {"build_binary": lambda seed: peer("build_binary", "probing model.arpa model.bin").cost}
    contenders |= {"train": train}
    for text in TEXTS:
        contenders |= {f"query_{text}": partial(query, text), f"score_{text}": partial(score, text)}
    results = harness.alternate(contenders, args)
    shutil.rmtree(work)

    seconds = {name: result["process_seconds"] for name, result in results.items()}
    best = min((f"lmplz_{memory}" for memory in LMPLZ_MEMORY), key=seconds.__getitem__)
    theirs = seconds[best] + seconds["build_binary"]
    harness.ratio(f"text to model, over {best} and build_binary", theirs, seconds["train"], "s", at_least=3)
    harness.verdict(f"peak MB, against {best}", results["train"]["peak_mb"], at_most=results[best]["peak_mb"])
    for text in TEXTS:
        harness.ratio(
            f"scoring {text}, over query", seconds[f"query_{text}"], seconds[f"score_{text}"], "s", at_least=2
        )
    gaps = (results[f"score_{text}"]["perplexity"] / results[f"query_{text}"]["perplexity"] - 1 for text in TEXTS)
    harness.verdict("their perplexities, largest relative difference", max(map(abs, gaps)), at_most=5e-4)
    check_wikitext(args.wikitext2)
    for path in sorted(args.arpa.glob("*.arpa")):
        harness.verdict(
            f"largest difference from kenlm on {path.name}", difference(path, path, phrases(path)), at_most=1e-4
        )


def write_texts(enwiki: Path, wikitext2: Path, folder: Path) -> None:
    """A paragraph a line. Spaces are made plain, since KenLM splits words at no others.

    The seen texts are the training text and a fifth of it. The unseen ones are WikiText-2, once and four times over.
    """
    lines = [
        line for path in sorted(enwiki.glob("*.bz2")) for line in bz2.decompress(path.read_bytes()).decode().split("\n")
    ]
    seen = [" ".join(line.split()) + "\n" for line in lines if line.strip() and not re.match("</?doc", line)]
    unseen = [line + "\n" for split in ("train", "valid", "test") for line in wikitext(wikitext2, split)]
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in zip(TEXTS, (seen[::5], seen, unseen, unseen * 4), strict=True):
        (folder / f"{name}.txt").write_bytes("".join(text).encode())


def wikitext(folder: Path, split: str) -> list[str]:
    return gzip.decompress((folder / f"wiki.{split}.tokens.gz").read_bytes()).decode().split("\n")[:-1]


def check_wikitext(folder: Path) -> None:
    data = [f"data.{split}={folder}/wiki.{split}.tokens.gz" for split in ("train", "test")]
    for order, expected in WIKITEXT_PERPLEXITY.items():
        with TemporaryDirectory() as scratch:
            run = lmlab.train(["experiment=kenlm", *data, f"model.order={order}", f"run_dir={scratch}/run"])
            perplexity = run.metrics["test/perplexity"]
            label = f"WikiText-2, order {order}"
            harness.verdict(
                f"{label}, perplexity {perplexity:.3f} relative to {expected}",
                abs(perplexity / expected - 1),
                at_most=5e-4,
            )
            run.load().export(arpa := Path(scratch, "model.arpa"), "arpa")
            largest = difference(run.path, arpa, wikitext(folder, "test"))
            harness.verdict(f"{label}, largest difference from kenlm reading our ARPA", largest, at_most=1e-4)


def phrases(arpa: Path) -> list[str]:
    """Sentences strung together from a file's own n-grams and an unknown word."""
    entries = [line.split("\t")[1] for line in arpa.read_text("utf-8").splitlines() if "\t" in line]
    parts, draw = [re.sub("</?s>", "", entry) for entry in [*entries, "unlisted"]], random.Random(0)
    return [" ".join(draw.choices(parts, k=draw.randrange(5))) for _ in range(5000)]


def difference(model: Path, arpa: Path, lines: list[str]) -> float:
    """The largest, in log10, over all tokens, with and without <s> and </s>."""
    ours, theirs, largest = lmlab.load(model), kenlm.Model(str(arpa)), 0.0
    for marked in (True, False):
        for line, score in zip(lines, ours.score(lines, tokens=True, bos=marked, eos=marked), strict=True):
            # Without <s>, KenLM scores the first word as a unigram, and lmlab takes it as given.
            expected = list(theirs.full_scores(line, bos=marked, eos=marked))[not marked :]
            for token, (log10prob, *_) in zip(score.token_scores, expected, strict=True):
                largest = max(largest, abs(token.logprob / math.log(10) - log10prob))
    return largest


if __name__ == "__main__":
    main()
