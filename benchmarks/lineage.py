"""The experiments that end in a comparison, from a cold start."""

import shutil

from benchmarks.harness import arguments, run_cold, verdict

MINUTES = {"lineage": 10, "classroom": 2}  # on the default data


def main() -> None:
    parser = arguments(__doc__, rounds=1)
    parser.add_argument("--experiments", nargs="*", choices=MINUTES, default=list(MINUTES))
    parser.add_argument("--dump", help="another corpus")
    args = parser.parse_args()
    for name in args.experiments:
        shutil.rmtree(folder := args.results.resolve() / (name + "-dump" * bool(args.dump)), ignore_errors=True)
        corpus = [f"data.dump={args.dump}"] * bool(args.dump)
        process = run_cold(["train.py", f"experiment={name}", *corpus, f"run_dir={folder}"])
        print(process.output.rpartition("Winner")[2], process.cost, flush=True)
        if not args.dump:
            verdict(f"{name}, minutes", process.seconds / 60, at_most=MINUTES[name])


if __name__ == "__main__":
    main()
