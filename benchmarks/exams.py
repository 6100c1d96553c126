"""GPT-2 on LAMBADA beside the harness's own transformers back end."""

import json
import sys
import time
from functools import partial

import lmlab
from benchmarks.harness import Result, alternate, arguments, best_precision, ratio, run_loop, verdict

GPT2, ACCURACY, PERPLEXITY = "openai-community/gpt2", 32.56, 40.06
PEER_BATCH = 16


def sit(file: str, limit: int | None, dtype: str | None) -> Result:
    """With lmlab's adapter, or in this `dtype` with the harness's. Loading is not timed."""
    from lmlab.evaluation.exams import sit_exams
    from lmlab.evaluation.harness import Adapter

    if dtype:
        from lm_eval.models.huggingface import HFLM

        adapter = HFLM(GPT2, device="cpu", dtype=dtype, batch_size=PEER_BATCH)
    else:
        model = lmlab.load(GPT2, device="cpu")
        adapter = Adapter(model.language_model, model.tokenizer, None)
    start = time.perf_counter()
    return sit_exams(adapter, [file], 0, limit, {})[file] | {"seconds": time.perf_counter() - start}


def main() -> None:
    parser = arguments(__doc__, "data", rounds=1)
    parser.add_argument("--timed", type=int, default=250, help="passages, on which the speeds are compared")
    args = parser.parse_args()

    def contender(limit: int | None, dtype: str | None, seed: int) -> Result:
        return run_loop("exams", {"file": args.data / "lambada/lambada_test.jsonl.gz", "limit": limit, "dtype": dtype})

    peers = {dtype: partial(contender, args.timed, dtype) for dtype in dict.fromkeys(["float32", best_precision()])}
    results = alternate({"lmlab": partial(contender, args.timed, None)} | peers, args)
    results["all"] = contender(None, None, 0)
    accuracy, perplexity = 100 * results["all"]["accuracy"], results["all"]["perplexity"]
    verdict(f"accuracy {accuracy:.2f}%, points from {ACCURACY}", abs(accuracy - ACCURACY), at_most=0.2)
    verdict(f"perplexity {perplexity:.2f}, % from {PERPLEXITY}", 100 * abs(perplexity / PERPLEXITY - 1), at_most=1)
    print({name: (round(own["perplexity"], 2), round(own["accuracy"], 4)) for name, own in results.items()})
    best = min(results[peer]["seconds"] for peer in peers)
    ratio("over the harness at its best", best, results["lmlab"]["seconds"], "s", at_least=2)


if __name__ == "__main__":
    print("\n" + json.dumps(sit(**json.loads(sys.argv[1])))) if sys.argv[1].startswith("{") else main()
