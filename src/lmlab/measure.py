"""A run's final figures, taken from its saved model."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any, cast

from lmlab import api, data
from lmlab.data.records import Examples
from lmlab.evaluation.perplexity import evaluate_store
from lmlab.evaluation.strict_json import to_json
from lmlab.files import replace_file
from lmlab.material import Material, splits_of
from lmlab.training.budget import Progress
from lmlab.training.folder import RunFolder

if TYPE_CHECKING:
    from lmlab.evaluation.tasks import Report
    from lmlab.training.plan import Plan

log = logging.getLogger("lmlab")


def measure(
    folder: RunFolder, material: Material, progress: Progress, parameters: int, plan: Plan | None = None, **options: Any
) -> tuple[api.Model, Report | None]:
    """Write the figures. Gives the model, and any report on its validation examples."""
    metrics = {
        "parameters": parameters,
        "train/steps": progress.steps,
        "train/tokens": progress.tokens,
        "train/seconds": progress.seconds,
        "train/tokens_per_second": progress.tokens / progress.seconds,
    }
    if plan:
        metrics["train/flops"] = float(progress.tokens * plan.course.network.flops_per_token(plan.course.length))
    # From the bundle, so that the figures are those of the saved model. Only the corpus can spell all of its ids.
    tokenizer = material.tokenizer if isinstance(material, data.Corpus) else None
    model, reports = api.load(folder.path, **options), {}
    if tokenizer and model.parts.network:
        model.parts.network.backbone.bind(tokenizer)
        model.tokenizer = tokenizer
    if not isinstance(material, data.Corpus):
        if plan and plan.course.measures:
            metrics |= _measure_course(plan, model, material)
        else:
            reports = {split: model.report(records) for split, records in splits_of(material, "val", "test")}
            metrics |= _measure_task(model, reports, folder)
    elif model.parts.masked or model.parts.translator:
        for split, store in splits_of(material, "val", "test"):
            metrics |= {f"{split}/{name}": value for name, value in model.restoration(store.tokens[1:]).items()}
    elif model.parts.language_model is None:
        from lmlab.evaluation.word_vectors import evaluate_vectors

        metrics |= evaluate_vectors(model.vectors)
    else:
        for split, store in splits_of(material, "val", "test"):
            measures = evaluate_store(model.language_model, store, material.tokenizer)
            metrics |= {f"{split}/{name}": value for name, value in measures.items()}
    with replace_file(folder.metrics) as draft:
        draft.write_bytes(to_json(metrics, indent=2).encode() + b"\n")
    return model, reports.get("val")


def _measure_course(plan: Plan, model: api.Model, examples: Examples) -> dict[str, float]:
    assert model.parts.stored
    stored = model.parts.stored()
    return {
        f"{split}/{name}": value
        for split, records in splits_of(examples, "val", "test")
        for name, value in plan.course.measure(stored, records, plan.hardware, True).items()
    }


def _measure_task(model: api.Model, reports: dict[str, Report], folder: RunFolder) -> dict[str, float]:
    metrics: dict[str, float] = {}
    signatures: dict[str, str] = {}
    for split, report in reports.items():
        metrics |= {f"{split}/{name}": value for name, value in report.metrics.items()}
        signatures |= {f"{split}/{name}": signature for name, signature in report.signatures.items()}
        for what, count in report.notes.items():
            log.info(f"In the {split} data, {what}: {count:,}")
    if signatures:
        log.info("\n".join(f"{name}: {signature}" for name, signature in signatures.items()))
        with replace_file(folder.signatures) as draft:
            draft.write_bytes(to_json(signatures, indent=2).encode() + b"\n")
    if mix := getattr(cast(Any, model.parts.network).head, "mix", None):
        metrics |= {f"mix/layer_{layer}": share for layer, share in enumerate(mix.shares.tolist())}
        metrics["mix/gamma"] = mix.gamma.item()
    return metrics
