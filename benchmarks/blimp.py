"""Runs of any generation sit the same exam: which sentence of a minimal pair is grammatical (Warstadt et al., 2020)."""

from pathlib import Path

import lmlab
from benchmarks.harness import arguments


def main() -> None:
    parser = arguments(__doc__, "data", rounds=1)
    parser.add_argument("models", nargs="+")
    args = parser.parse_args()
    for model in args.models:
        found = lmlab.load(model).evaluate_tasks(sorted((args.data / "blimp").iterdir()))
        print(model, {Path(file).name.partition(".")[0]: own["accuracy"] for file, own in found.items()}, flush=True)


if __name__ == "__main__":
    main()
