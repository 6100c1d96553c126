"""transformers' Trainer and pipeline, and lmlab's predict, each timed on SST-2 once its model is loaded."""

import csv
import json
import sys
import time
from tempfile import TemporaryDirectory
from typing import Any

import pandas


def trainer(model: str, file: str, batch_size: int, steps: int, bf16: bool) -> dict[str, float]:
    """Its first step is not timed."""
    import transformers

    tokenizer, ends = transformers.AutoTokenizer.from_pretrained(model), []
    table = _read(file)
    ids = tokenizer(list(table["sentence"]))["input_ids"]

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            ends.append(time.perf_counter())

    with TemporaryDirectory() as folder:
        transformers.Trainer(
            transformers.AutoModelForSequenceClassification.from_pretrained(model),
            transformers.TrainingArguments(
                folder, per_device_train_batch_size=batch_size, max_steps=steps + 1, bf16=bf16, use_cpu=True
            ),
            train_dataset=[{"input_ids": own, "label": label} for own, label in zip(ids, table["label"], strict=True)],
            processing_class=tokenizer,  # which pads each batch to its longest
            callbacks=[Clock()],
        ).train()
    return {"examples_per_second": steps * batch_size / (ends[-1] - ends[0])}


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
    loop: Any = {"trainer": trainer, "pipeline": pipeline, "predict": predict}[settings.pop("loop")]
    print("\n" + json.dumps(loop(**settings)))
