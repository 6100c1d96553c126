"""One beam search in lmlab, transformers and CTranslate2. Imports are local, as the last runs in another Python."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

BEAMS, MAX_TOKENS = 4, 128
_CTRANSLATE2_BATCH = 32

Translate = Callable[[list[str]], list[str]]


def with_lmlab(model: str, precision: str) -> Translate:
    import lmlab

    loaded = lmlab.load(model, device="cpu", precision=precision)
    return lambda texts: [found.text for found in loaded.translate(texts, beams=BEAMS, max_tokens=MAX_TOKENS)]


def with_transformers(model: str, dtype: str, batch_size: int) -> Translate:
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    network, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(model, dtype=dtype), AutoTokenizer.from_pretrained(model)

    def translate(texts: list[str]) -> list[str]:
        ids, found = tokenizer(texts).input_ids, {}
        order = sorted(range(len(ids)), key=lambda row: len(ids[row]))
        for first in range(0, len(order), batch_size):
            rows = order[first : first + batch_size]
            batch = tokenizer.pad({"input_ids": [ids[row] for row in rows]}, return_tensors="pt")
            written = network.generate(**batch, num_beams=BEAMS, max_new_tokens=MAX_TOKENS)
            found |= dict(zip(rows, tokenizer.batch_decode(written, skip_special_tokens=True), strict=True))
        return [found[row].strip() for row in range(len(ids))]

    return translate


def with_ctranslate2(model: str, converted: str, kind: str) -> Translate:
    """It sorts by length itself."""
    import ctranslate2
    import torch
    from transformers import AutoTokenizer, PreTrainedConfig

    translator = ctranslate2.Translator(converted, "cpu", compute_type=kind, intra_threads=torch.get_num_threads())
    tokenizer, config = AutoTokenizer.from_pretrained(model), PreTrainedConfig.get_config_dict(model)[0]
    settings = {"beam_size": BEAMS, "max_decoding_length": MAX_TOKENS, "max_batch_size": _CTRANSLATE2_BATCH}
    settings["no_repeat_ngram_size"] = config.get("no_repeat_ngram_size", 0)

    def translate(texts: list[str]) -> list[str]:
        found = translator.translate_batch(
            list(map(tokenizer.convert_ids_to_tokens, tokenizer(texts).input_ids)), **settings
        )
        ids = [tokenizer.convert_tokens_to_ids(one.hypotheses[0]) for one in found]
        return [text.strip() for text in tokenizer.batch_decode(ids, skip_special_tokens=True)]

    return translate


if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    loops: Any = {"lmlab": with_lmlab, "transformers": with_transformers, "ctranslate2": with_ctranslate2}
    sources = json.loads(Path(job.pop("sources")).read_bytes())
    run, start = loops[job.pop("loop")](**job), time.perf_counter()
    translations = run(sources)
    print("\n" + json.dumps([time.perf_counter() - start, translations]))
