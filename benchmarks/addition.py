"""Chain of thought: `experiment=addition` with written steps and without, on the same number of tokens."""

from functools import partial

from benchmarks.harness import Result, alternate, arguments, run_lmlab, verdict


def main() -> None:
    def train(steps: bool, seed: int) -> Result:
        return run_lmlab(["experiment=addition", f"data.steps={steps}", f"seed={seed}"])

    results = alternate(
        {"steps": partial(train, True), "answers": partial(train, False)}, arguments(__doc__, rounds=1).parse_args()
    )
    solved = {name: 100 * result["test/exact_match"] for name, result in results.items()}
    verdict("solved with steps, %", solved["steps"], at_least=90)
    verdict("points above answers alone", solved["steps"] - solved["answers"], at_least=30)


if __name__ == "__main__":
    main()
