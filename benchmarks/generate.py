"""New tokens a second of GPT-2's greedy decoding beside transformers', at batch 1 and 16.

Loading is not timed. The first call is, and with it lmlab's compiling and packing.
"""

import json
import time
from collections.abc import Callable
from functools import partial

import torch

import lmlab
from benchmarks import harness
from benchmarks.harness import Result, verdict

MODEL = "openai-community/gpt2"
SUBJECTS = ["The history of the city", "A new study of sleep", "The old man at the station", "Our company"]
SEQUELS = ["shows that", "is a story about", "has, in the last ten years, been", "was not what people had"]
PROMPTS = [f"{subject} {sequel}" for subject in SUBJECTS for sequel in SEQUELS]
BATCHES = {1: [[prompt] for prompt in PROMPTS[:3]], 16: [PROMPTS]}
BRIEF = {1: [PROMPTS[:1]]}  # for emulated bfloat16, whose batch of 16 would take minutes

Generate = Callable[[list[str], int], list[str]]


def with_lmlab() -> Generate:
    model = lmlab.load(MODEL, device="cpu")
    return lambda prompts, tokens: [out.text for out in model.generate(prompts, max_tokens=tokens, temperature=0)]


def with_transformers(dtype: torch.dtype) -> Generate:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype)
    tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side="left", pad_token="<|endoftext|>")

    def generate(prompts: list[str], tokens: int) -> list[str]:
        inputs = tokenizer(prompts, padding=True, return_tensors="pt")
        ids = model.generate(**inputs, max_new_tokens=tokens, do_sample=False, pad_token_id=tokenizer.pad_token_id)
        return tokenizer.batch_decode(ids[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)

    return generate


CONTENDERS: dict[str, Callable[[], Generate]] = {
    "lmlab": with_lmlab,
    "transformers": partial(with_transformers, torch.float32),
    "transformers_bf16": partial(with_transformers, torch.bfloat16),
}


def measure(name: str, tokens: int) -> Result:
    """The tokens are counted in the texts, so that one which ends early gains nothing."""
    from tokenizers import Tokenizer

    generate, counter, result = CONTENDERS[name](), Tokenizer.from_pretrained(MODEL), {}
    emulated = name.endswith("bf16") and harness.best_precision() != "bfloat16"
    for size, batches in (BRIEF if emulated else BATCHES).items():
        start = time.perf_counter()
        texts = [text for batch in batches for text in generate(batch, min(tokens, 16) if emulated else tokens)]
        seconds = time.perf_counter() - start
        count = sum(len(counter.encode(text)) for text in texts)
        result |= {f"tokens_{size}": count, f"tokens_per_second_{size}": count / seconds}
    return result


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--only", choices=CONTENDERS, help="time one contender, in this process")
    args = parser.parse_args()
    if args.only:
        print(json.dumps(measure(args.only, args.tokens)))
        return

    def contender(name: str, seed: int) -> Result:
        process = harness.run_cold(["-m", "benchmarks.generate", "--only", name, "--tokens", args.tokens])
        return json.loads(process.output.splitlines()[-1]) | process.cost

    results = harness.alternate({name: partial(contender, name) for name in CONTENDERS}, args)
    for size in BATCHES:
        ours, *theirs = (result.get(f"tokens_per_second_{size}", 0) for result in results.values())
        harness.ratio(f"batch {size}, over transformers at its best", ours, max(theirs), "tokens/s", at_least=2)
    text = (harness.ROOT / "docs" / "architecture.md").read_text("utf-8")[:4000]
    default, exact = (lmlab.load(MODEL, device="cpu", precision=name).score(text) for name in ("auto", "float32"))
    verdict("% from float32's perplexity", 100 * abs(default.perplexity / exact.perplexity - 1), at_most=0.5)


if __name__ == "__main__":
    main()
