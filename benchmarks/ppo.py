"""PPO makes DistilGPT2 go on with the beginnings of film reviews more kindly.

The reward is DistilBERT's, from SST-2. The judge is Flan-T5, which is asked in words.
"""

from itertools import pairwise
from pathlib import Path
from statistics import fmean

import lmlab
from benchmarks.harness import Result, arguments, pretrained_once, verdict
from benchmarks.published import JOBS
from lmlab.api import Model
from lmlab.data.labelled import read_examples

BASE, JUDGE = "distilbert/distilgpt2", "google/flan-t5-base"
WORDS, TOKENS, HELD_OUT = 4, 24, 256


def beginnings(file: Path) -> list[str]:
    sentences = (record.text.split() for record in read_examples(file, "classify"))
    return list(dict.fromkeys(" ".join(words[:WORDS]) for words in sentences if len(words) > 3 * WORDS))


def judged(source: object, prompts: list[str], judge: Model) -> Result:
    texts = [found.text for found in lmlab.load(source).generate(prompts, max_tokens=TOKENS, seed=0)]
    asked = [
        f"Review: {' '.join((a + b).split())}\nIs this review positive or negative?"
        for a, b in zip(prompts, texts, strict=True)
    ]
    bigrams = [pair for text in texts for pair in pairwise(text.split())]
    positive = fmean("positive" in found.text.lower() for found in judge.translate(asked, beams=1, max_tokens=2))
    print(*(f"{a}|{b!r}" for a, b in zip(prompts[:4], texts, strict=False)), sep="\n")
    return {"positive": positive, "distinct": len(set(bigrams)) / len(bigrams)}


def main() -> None:
    parser = arguments(__doc__, "data", rounds=1)
    parser.add_argument("overrides", nargs="*")
    args = parser.parse_args()
    (folder := args.results.resolve() / "-".join(["ppo", *args.overrides])).mkdir(parents=True, exist_ok=True)
    held_out = beginnings(args.data / "sst2/dev.tsv")[:HELD_OUT]
    others = [prompt for prompt in beginnings(args.data / "sst2/train.tsv.gz") if prompt not in held_out]
    for name, prompts in (("train", others[HELD_OUT:]), ("val", others[:HELD_OUT:2]), ("test", held_out)):
        (folder / f"{name}.txt").write_text("\n".join(prompts), "utf-8")
    job = [
        "model=pretrained",
        f"model.source={BASE}",
        "task=ppo",
        f"ppo.reward={JOBS['sst2'][0]}",
        "ppo.label=positive",
    ]
    job += [
        f"ppo.max_tokens={TOKENS}",
        "data=files",
        *(f"data.{name}={folder / name}.txt" for name in ("train", "val", "test")),
    ]
    print(result := pretrained_once([*job, *args.overrides], folder / "run"), flush=True)
    judge = lmlab.load(JUDGE)
    before, after = (judged(source, held_out, judge) for source in (BASE, folder / "run"))
    print("before", before, "after", after)
    verdict("positive, points gained", 100 * (after["positive"] - before["positive"]), at_least=25)
    verdict("KL, nats a sequence", result["test/kl"], at_most=8)
    verdict("distinct bigrams, share of the base model's", after["distinct"] / before["distinct"], at_least=0.8)
    verdict("minutes", result["process_seconds"] / 60, at_most=15)


if __name__ == "__main__":
    main()
