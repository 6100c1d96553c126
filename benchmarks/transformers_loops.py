"""transformers' Trainer and pipeline, and lmlab's predict, each timed once its model is loaded."""

import csv
import json
import sys
import time
from tempfile import TemporaryDirectory
from typing import Any

import numpy
import pandas


def trainer(model: str, file: str, batch_size: int, steps: int, bf16: bool) -> dict[str, float]:
    import transformers

    tokenizer, table = transformers.AutoTokenizer.from_pretrained(model), _read(file)
    ids = tokenizer(list(table["sentence"]))["input_ids"]
    rows = [{"input_ids": own, "label": label} for own, label in zip(ids, table["label"], strict=True)]
    network = transformers.AutoModelForSequenceClassification.from_pretrained(model)
    to_longest = transformers.DataCollatorWithPadding(tokenizer)
    return {"examples_per_second": train(network, rows, to_longest, batch_size, steps, bf16)}


def masked(
    model: str, tokens: str, dtype: str, context: int, batch_size: int, steps: int, bf16: bool
) -> dict[str, float]:
    """Full windows, whose frame is not counted, as in lmlab's figure."""
    import transformers

    tokenizer, room = transformers.AutoTokenizer.from_pretrained(model), context - 2
    texts = numpy.fromfile(tokens, dtype, room * batch_size * (steps + 1)).reshape(-1, room).tolist()
    rows = [{"input_ids": [tokenizer.cls_token_id, *text, tokenizer.sep_token_id]} for text in texts]
    network = transformers.AutoModelForMaskedLM.from_pretrained(model)
    masking = transformers.DataCollatorForLanguageModeling(tokenizer)
    return {"tokens_per_second": room * train(network, rows, masking, batch_size, steps, bf16)}


def train(
    network: Any,
    rows: list[Any],
    collator: Any,
    batch_size: int,
    steps: int,
    bf16: bool,
    gpu: bool = False,
    passes: int = 1,
) -> float:
    """Rows a second. The first step is not timed."""
    import torch
    import transformers

    ends = []

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            if gpu:
                torch.cuda.synchronize()
            ends.append(time.perf_counter())

    with TemporaryDirectory() as folder:
        settings = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=batch_size // passes,
            gradient_accumulation_steps=passes,
            max_steps=steps + 1,
            bf16=bf16,
            use_cpu=not gpu,
        )
        transformers.Trainer(network, settings, collator, rows, callbacks=[Clock()]).train()
    return steps * batch_size / (ends[-1] - ends[0])


def pipeline(model: str, file: str, batch_size: int) -> dict[str, float]:
    import transformers

    classify = transformers.pipeline("text-classification", model, device="cpu", batch_size=batch_size)
    return _timed(file, lambda texts: [result["label"] for result in classify(texts)])


def predict(model: str, file: str, precision: str) -> dict[str, float]:
    import lmlab

    loaded = lmlab.load(model, device="cpu", precision=precision)
    return _timed(file, lambda texts: [result.label for result in loaded.predict(texts)])


def _timed(file: str, label: Any) -> dict[str, float]:
    table, start = _read(file), time.perf_counter()
    labels = label(list(table["sentence"]))
    seconds = time.perf_counter() - start
    right = (pandas.Series(labels) == "POSITIVE") == table["label"]
    return {"examples_per_second": len(table) / seconds, "accuracy": right.mean()}


def _read(file: str) -> pandas.DataFrame:
    return pandas.read_csv(file, sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False)


if __name__ == "__main__":
    settings = json.loads(sys.argv[1])
    loop: Any = {"trainer": trainer, "masked": masked, "pipeline": pipeline, "predict": predict}[settings.pop("loop")]
    print("\n" + json.dumps(loop(**settings)))
