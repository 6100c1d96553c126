"""Run the comparisons with other programs, and rewrite their rows in the table of ratios.

--peers holds the checkouts nanoGPT, nanochat, examples and kenlm (built in kenlm/build), and the virtual environments
eole and ctranslate2. The rows of other machines, and of comparisons that are not run, stay as they are.
"""

import argparse
import platform
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import ROOT, VERDICT

_GPTS = "--nanogpt={peers}/nanoGPT --nanochat={peers}/nanochat"
_KENLM = "--kenlm={peers}/kenlm/build/bin"
# The arguments of each, and its rounds.
COMPARISONS = {
    "main_job": (_KENLM, 3),
    "ngram": (f"--enwiki={{data}}/enwiki --wikitext2={{data}}/wikitext2 --arpa={{data}}/arpa {_KENLM}", 3),
    "word2vec": ("--dump={data}/enwiki", 3),
    "lstm": ("--wikitext2={data}/wikitext2 --examples={peers}/examples", 3),
    "shakespeare": (f"--text={{data}}/tinyshakespeare/input.txt {_GPTS}", 3),
    "wikipedia": (f"--dump={{data}}/enwiki {_GPTS}", 1),
    "throughput": ("--nanogpt={peers}/nanoGPT", 3),
    "published": ("--data={data}", 1),
    "classifier": ("--data={data}", 3),
    "masked": ("", 3),
    "generate": ("", 3),
    "eole": ("--data={data} --eole={peers}/eole", 1),
    "translate": ("--data={data} --ctranslate2={peers}/ctranslate2", 1),
    "exams": ("--data={data}", 3),
    "trl_speed": ("--data={data}", 3),
    "gpu": ("--dump={data}/enwiki", 1),
}
HEADER = "| comparison | figure | measured | target | machine, rounds |\n|---|---|---|---|---|\n"


def rows(name: str, output: str, where: str) -> list[str]:
    return [
        f"| `{name}` | {figure} | {value} | {target}{': **missed**' * (outcome == 'MISSED')} | {where} |"
        for outcome, figure, value, target in VERDICT.findall(output)
    ]


def rewritten(page: str, name: str, machine: str, new: list[str]) -> str:
    before, _, rest = page.partition(HEADER)
    table, _, after = ("\n" + rest).partition("\n\n")
    old = re.compile(rf"\| `{name}` .* \| {re.escape(machine)}, \d+ \|")
    kept = [row for row in table.splitlines()[1:] if not old.fullmatch(row)]
    ordered = sorted(kept + new, key=lambda row: list(COMPARISONS).index(row.split("`")[1]))
    return before + HEADER + "\n".join(ordered) + "\n\n" + after


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(COMPARISONS)}. By default all but gpu")
    for name in ("data", "peers"):
        parser.add_argument(f"--{name}", type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--rounds", type=int, help="in place of each comparison's own")
    parser.add_argument("--machine", default=platform.machine(), help="what the table calls this one")
    parser.add_argument("--page", type=Path, default=ROOT / "docs" / "benchmarks.md")
    args = parser.parse_args()
    if unknown := set(args.names) - COMPARISONS.keys():
        parser.error(f"There is no comparison {min(unknown)}")
    if HEADER not in args.page.read_text("utf-8"):
        parser.error(f"{args.page} has no table of ratios")
    failed = []
    for name in args.names or [name for name in COMPARISONS if name != "gpu"]:
        options, rounds = COMPARISONS[name][0].split(), args.rounds or COMPARISONS[name][1]
        command = ["-m", f"benchmarks.{name}", f"--rounds={rounds}", *(own.format(**vars(args)) for own in options)]
        done = subprocess.run([sys.executable, *command], cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
        print(done.stdout, flush=True)
        if done.returncode:
            failed.append(name)
        else:
            new = rows(name, done.stdout, f"{args.machine}, {rounds}")
            args.page.write_text(rewritten(args.page.read_text("utf-8"), name, args.machine, new), "utf-8")
    if failed:
        raise SystemExit(f"These failed, and keep their old rows: {', '.join(failed)}")


if __name__ == "__main__":
    main()
