"""Bits per byte on Wikipedia: lmlab's defaults in 200 and 300 seconds, beside nanoGPT and nanochat in 600."""

import math
from functools import partial

from benchmarks import harness
from benchmarks.harness import Result
from lmlab import run

SECONDS = 600
SHAPE = {"layers": 4, "width": 256, "heads": 4, "context": 256}
# Each peer's best batch size and rate on validation text, and the share of its time that lmlab gets.
PEERS = {
    "nanogpt": ({"batch_size": 8, "lr": 2e-3, "warmup": 100}, 1 / 3),
    "nanochat": ({"batch_size": 16, "lr": 0.5, "warmup": 40}, 1 / 2),
}


def main() -> None:
    args = harness.arguments(__doc__, "dump", *PEERS, rounds=1).parse_args()
    job = ["data=wiki", f"data.dump={args.dump}", "tokenizer.size=8192", "model.context=256", "trainer=cpu"]
    corpus = run.prepare(job)
    test = corpus.test
    assert test

    def lmlab(seconds: float, seed: int) -> Result:
        overrides = [*job, f"budget.seconds={seconds}", f"seed={seed}"]
        return harness.run_lmlab(overrides, lambda run: {"loss": harness.lmlab_loss(run, test.tokens)})

    def peer(name: str, seed: int) -> Result:
        data = {"train": corpus.train.path, "held_out": test.path, "vocabulary": corpus.tokenizer.size}
        how = {"seconds": SECONDS, "compile": True, "precision": harness.best_precision(), "seed": seed}
        return harness.run_loop(
            "peers", {"peer": name, "path": getattr(args, name)} | SHAPE | PEERS[name][0] | data | how
        )

    contenders = {}
    for name, (_, share) in PEERS.items():
        contenders |= {name: partial(peer, name), f"lmlab_for_{name}": partial(lmlab, SECONDS * share)}
    results = harness.alternate(contenders, args)
    bits = {
        name: result["loss"] * (len(test.tokens) - 1) / test.bytes / math.log(2) for name, result in results.items()
    }
    for name, (_, share) in PEERS.items():
        label = f"test bits per byte in {SECONDS * share:.0f} s, against {name}'s in {SECONDS} s"
        harness.verdict(label, bits[f"lmlab_for_{name}"], at_most=bits[name])


if __name__ == "__main__":
    main()
