"""Whether pre-training pays: BERT and ELMo beside the same networks from scratch, and beside word2vec."""

import statistics
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.harness import arguments, fine_tune, pretrained_once, verdict

PRETRAINING = {
    "bert": ["model=bert", "model.layers=3", "budget.seconds={seconds}"],
    "elmo": ["model=elmo", "tokenizer.size=16384", "budget.seconds={seconds}"],
    "word2vec": ["model=word2vec"],
}
CONTENDERS = {
    "bert": ("bert",),
    "bert from scratch": ("bert", "model.scratch=true"),
    "elmo": ("elmo",),
    "elmo from scratch": ("elmo", "model.scratch=true"),
    "elmo, frozen": ("elmo", "adapter=frozen"),
    "word2vec, frozen": ("word2vec", "adapter=frozen"),
}
TASKS = {
    "UD English": [
        "task=tag",
        "data.train={}/ud_english_ewt/en_ewt-ud-dev.conllu.gz",
        "data.test={}/ud_english_ewt/en_ewt-ud-test.conllu.gz",
    ],
    "SST-2": ["task=classify", "data.train={}/sst2/train.tsv.gz", "data.limit=2000", "data.test={}/sst2/dev.tsv"],
}
# Every contender tries each rate once, and the best on validation is run with the other seeds.
RATES = (3e-4, 1e-3, 3e-3, 1e-2)
# These two baselines tag best at the highest of those, and so try more.
HIGHER = {("UD English", "word2vec, frozen"): (3e-2, 1e-1), ("UD English", "elmo from scratch"): (3e-2,)}
SHARED = ["model=pretrained", "data=files", "monitor=accuracy", "budget.epochs=6", "trainer.validations=2"]


def main() -> None:
    parser = arguments(__doc__, "data")
    parser.add_argument("--seconds", type=int, default=300, help="of pre-training, for each network")
    parser.add_argument("--workers", type=int, default=1, help="fine-tuning runs at a time; 0: only pre-train")
    args = parser.parse_args()
    sources = args.results.resolve() / f"transfer-{args.seconds}"
    for name, settings in PRETRAINING.items():
        job = [*(setting.format(seconds=args.seconds) for setting in settings), f"data.dump={args.data / 'enwiki'}"]
        print(name, result := pretrained_once(job, sources / name), flush=True)
        verdict(f"{name}, minutes of pre-training", result["process_seconds"] / 60, at_most=30)
    if not args.workers:
        return

    def overrides(task: str, contender: str, rate: float, seed: int) -> list[str]:
        (source, *settings), data = CONTENDERS[contender], [setting.format(args.data) for setting in TASKS[task]]
        return [*SHARED, f"model.source={sources / source}", *settings, *data, f"optim.lr={rate}", f"seed={seed}"]

    pairs, scores = [(task, contender) for task in TASKS for contender in CONTENDERS], {}
    with ProcessPoolExecutor(args.workers, get_context("spawn")) as pool:
        trials = {
            pair: {rate: pool.submit(fine_tune, overrides(*pair, rate, 0)) for rate in RATES + HIGHER.get(pair, ())}
            for pair in pairs
        }
        finals = {}
        for pair, tried in trials.items():
            validated = {rate: round(trial.result()["val/accuracy"], 4) for rate, trial in tried.items()}
            print(*pair, "on validation:", validated, flush=True)
            rate = max(validated, key=validated.__getitem__)
            finals[pair] = [
                tried[rate],
                *(pool.submit(fine_tune, overrides(*pair, rate, s)) for s in range(1, args.rounds)),
            ]
        for pair, seeds in finals.items():
            runs = [seed.result() for seed in seeds]
            scores[pair] = statistics.mean(each := [100 * run["test/accuracy"] for run in runs])
            mix = {key: round(statistics.mean(run[key] for run in runs), 2) for key in runs[0] if "mix/" in key}
            print(*pair, f"on test: {scores[pair]:.2f} ({min(each):.2f} to {max(each):.2f})", mix or "", flush=True)
    tags = {contender: scores["UD English", contender] for contender in CONTENDERS}
    for name in ("bert", "elmo"):
        verdict(f"{name} over scratch, points", tags[name] - tags[f"{name} from scratch"], at_least=2)
    verdict("elmo's features over word2vec's, points", tags["elmo, frozen"] - tags["word2vec, frozen"], at_least=0)


if __name__ == "__main__":
    main()
