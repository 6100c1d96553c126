"""The task of a Hugging Face class, and its head as a HeadSpec and back."""

from typing import Any, Literal

import msgspec

from lmlab.bundles.hf.config import Config, Unsupported, option, setting
from lmlab.bundles.hf.families import Family
from lmlab.interfaces import Frame
from lmlab.models.transformer import TransformerSpec
from lmlab.objectives.head import HeadSpec
from lmlab.specs import Count, Fraction, parse

_QA_LENGTH = 384  # as SQuAD models are trained
_PRETRAINING = ("ForMaskedLM", "ForPreTraining", "ForNextSentencePrediction")
_GENERATING = ("ForConditionalGeneration", "Model", "WithLMHeadModel")
_Problem = Literal["regression", "single_label_classification", "multi_label_classification"]
# How lmlab feeds a head and reads it, for which transformers has no options. An export keeps them under "lmlab".
_OURS = ("length", "pair", "abstains", "words", "columns", "separator", "numbered")


def kind_of(task: str) -> str:
    """Regression is one more use of the class that classifies."""
    return "classify" if task in ("similarity", "reward") else task


def read_task(family: Family, config: Config) -> str | None:
    tasks = {family.architecture(task): task for task in (None, "classify", "tag", "qa")}
    if family.second:  # The embedding table is all the head that these need.
        tasks = {family.classes + suffix: "translate" for suffix in _GENERATING}
    elif family.causal:
        tasks[family.architecture("clm")] = "clm"
    else:
        tasks |= {family.classes + suffix: None for suffix in _PRETRAINING}
    if not (names := option(config, "architectures", list[str] | None, None)):
        return "translate" if family.second else "clm" if family.causal else None
    # Some RoBERTa and XLM-R models name each other's classes, and the first Llamas spell theirs LLaMA.
    for name, task in tasks.items():
        if name.lower().removeprefix("xlm") == names[0].lower().removeprefix("xlm"):
            return task
    raise Unsupported(f"the architecture {names[0]} (lmlab reads {', '.join(tasks)})")


def structure(family: Family, task: str) -> dict[str, Any]:
    """The settings of HeadSpec that the family's class for this task has built in."""
    if kind_of(task) != "classify":
        return {"dense": None, "bias": True, "reader": 0}
    pooling = "last" if family.causal else "first"
    return {"pooling": pooling, "dense": family.fixed.get("pooler"), "bias": not family.causal, "reader": 0}


def read_head(family: Family, config: Config, task: str, spec: TransformerSpec, frame: Frame) -> HeadSpec:
    labels, problem = _labels(config), option(config, "problem_type", _Problem | None, None)
    multiple = task == "classify" and problem == "multi_label_classification"
    if task == "classify" and family.causal and frame.end[-1:] == (config.get("pad_token_id"),):
        frame = msgspec.structs.replace(frame, end=frame.end[:-1])  # transformers pools the token before padding.
    if task == "classify" and not multiple and (problem == "regression" or len(labels) == 1):
        if len(labels) > 1:
            raise Unsupported(f"{setting('problem_type', problem)} with {len(labels)} outputs (lmlab predicts one)")
        task = "reward" if option(config, "lmlab", dict[str, Any], {}).get("template") else "similarity"
    key, default = family.head_dropouts.get(kind_of(task), ("", None))
    dropouts = (option(config, key, Fraction | None, None), default, spec.dropout)
    values = {
        "length": min(spec.context, _QA_LENGTH) if task == "qa" else spec.context,
        **option(config, "lmlab", dict[str, Any], {}),
        **structure(family, task),
        "task": task,
        "frame": msgspec.to_builtins(frame),
        "dropout": next(dropout for dropout in dropouts if dropout is not None),
        "labels": labels if task in ("classify", "tag") else (),
        "multiple": multiple,
    }
    return parse(HeadSpec, values, "lmlab")


def write_head(family: Family, head: HeadSpec) -> Config:
    ours: tuple[str, ...] = (*_OURS, "pooling") if head.task in ("tag", "qa") else _OURS
    ours += ("template",) * bool(head.template)
    config: Config = {"lmlab": {name: msgspec.to_builtins(getattr(head, name)) for name in ours}}
    if labels := ("score",) if head.task in ("similarity", "reward") else head.labels:
        config["id2label"] = {str(index): label for index, label in enumerate(labels)}
        config["label2id"] = {label: index for index, label in enumerate(labels)}
    if head.task in ("similarity", "reward"):
        config["problem_type"] = "regression"
    elif head.task == "classify":
        config["problem_type"] = f"{'multi' if head.multiple else 'single'}_label_classification"
    if dropout := family.head_dropouts.get(kind_of(head.task)):
        config[dropout[0]] = head.dropout
    return config


def _labels(config: Config) -> tuple[str, ...]:
    names = option(config, "id2label", dict[str, str | int] | None, None)
    if not names:
        return tuple(f"LABEL_{index}" for index in range(option(config, "num_labels", Count, 2)))
    if names.keys() != set(map(str, range(len(names)))):
        raise Unsupported(f"{setting('id2label', names)} (its keys must count from 0)")
    return tuple(str(names[str(index)]) for index in range(len(names)))
