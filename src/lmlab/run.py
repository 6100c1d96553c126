"""One run from start to end.

Only a network imports torch, and it imports Lightning only once all is known to fit together.
"""

from __future__ import annotations

import json
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from msgspec import structs

from lmlab import api, build, config, data, record, summary
from lmlab.data.records import Examples, texts_of
from lmlab.evaluation.perplexity import evaluate_store
from lmlab.evaluation.strict_json import to_json
from lmlab.files import replace_file
from lmlab.interfaces import Tokenizer
from lmlab.messages import show_messages
from lmlab.specs import parse
from lmlab.text import TokenizerSpec
from lmlab.text.base import ChunkedTokenizer
from lmlab.training.budget import Progress
from lmlab.training.estimation import Estimation, estimate
from lmlab.training.folder import RunFolder

if TYPE_CHECKING:
    from lmlab.bundles.stored import Stored
    from lmlab.training.plan import Plan

log = logging.getLogger("lmlab")

Material = data.Corpus | Examples

_SHOWN_LABELS = 20


@dataclass(frozen=True)
class Run:
    path: Path
    metrics: dict[str, float]

    def load(self, **options: Any) -> api.Model:
        """The saved model. Takes the options of `lmlab.load`."""
        return api.load(self.path, **options)


def settings(overrides: Sequence[str] = (), config_dir: Path | None = None) -> config.Values:
    """What a run with these overrides would be given."""
    values = config.compose(overrides, config_dir)
    return record.resumed(_folder(values["resume"]), values, list(overrides)) if values["resume"] else values


def prepare(overrides: Sequence[str] = (), config_dir: Path | None = None) -> Material:
    """Fetch and read all that the run needs. A corpus is tokenized into the cache."""
    show_messages()
    return gather(parse(build.RunSpec, settings(overrides, config_dir), ""))[0]


def gather(spec: build.RunSpec) -> tuple[Material, Stored | None]:
    """The data, and the network that is to learn it. An estimator has none."""
    if spec.estimator:
        assert spec.tokenizer
        return _corpus(spec.data, spec.tokenizer, False), None
    from lmlab.bundles.stored import Stored
    from lmlab.training.start import PretrainedSpec, find_continued, find_start, parse_start

    model = parse_start(spec.model)
    if spec.labelled:
        examples = _examples(spec)
        return examples, find_start(model, lambda: _learn_tokenizer(spec, examples))
    if isinstance(model, PretrainedSpec):
        start = find_continued(model, spec.task)
        as_before = structs.replace(spec.data, unit=spec.data.unit or start.unit)
        return _corpus(as_before, cast(ChunkedTokenizer, start.tokenizer), start.architecture.spells), start
    assert spec.tokenizer
    corpus = _corpus(spec.data, spec.tokenizer, model.spells)
    return corpus, Stored(model, corpus.tokenizer, {}, spec.task)


def train(overrides: Sequence[str] = (), config_dir: Path | None = None) -> Run:
    """Train as `lmlab train` would with these overrides."""
    show_messages()
    values = settings(overrides, config_dir)
    spec = parse(build.RunSpec, values, "")
    folder = _folder(spec.run_dir) if spec.run_dir else None
    if folder:
        record.check_settings(folder, values)
    material, start = gather(spec)
    fingerprint = material.fingerprint
    if start:
        from lmlab.training.start import fingerprint as with_start

        fingerprint = with_start(fingerprint, start)
    if folder:
        record.check_data(folder, fingerprint)
        if folder.metrics.exists():
            log.info(f"{folder.path} already holds this run, finished")
            return _finished(folder)

    if start:
        plan: Estimation | Plan = build.build_plan(spec, material, start)
    else:
        plan = build.build_estimation(spec, cast(data.Corpus, material))
    del start  # The network has its own copy of the weights.
    log.info(str(plan))
    new = folder is None or not folder.path.exists()
    folder = folder or RunFolder.dated()
    with folder.claim(remove_if_unused=new):
        # Again, now that no other job can get in between.
        record.check_settings(folder, values)
        record.check_data(folder, fingerprint)
        if not folder.config.exists():
            record.write(folder, values, fingerprint, str(plan.hardware))
        elif not folder.checkpoint.exists():
            log.info(f"{folder.path} has no checkpoint: starting from the first step")
        if isinstance(plan, Estimation):
            model = _measure(folder, material, *estimate(plan, folder))
        else:
            model = _train_network(plan, material, folder)
    run = _finished(folder)
    if isinstance(material, data.Corpus):
        summary.show_sample(run.path, model, material, spec.seed)
    else:
        summary.show_example(run.path, material)
    return run


def _folder(path: object) -> RunFolder:
    return RunFolder(Path(str(path)).expanduser())


def _corpus(source: data.DataSpec, tokenizer: TokenizerSpec | ChunkedTokenizer, spelling: bool) -> data.Corpus:
    corpus = data.prepare(source, tokenizer, spelling)
    train = corpus.train
    splits = ", ".join(f"{name} {len(store.tokens) - 1:,}" for name, store in _splits(corpus, "train", "val", "test"))
    log.info(f"Data: {corpus.name}; {train.documents:,} {corpus.unit}(s), {train.bytes:,} bytes to train on")
    log.info(f"Tokens: {splits} ({corpus.tokenizer.kind}, vocabulary {corpus.tokenizer.size:,})")
    return corpus


def _examples(spec: build.RunSpec) -> Examples:
    from lmlab.data.examples import prepare_examples

    assert spec.labelled
    examples = prepare_examples(spec.data, spec.labelled)
    splits = ", ".join(f"{name} {len(records):,}" for name, records in _splits(examples, "train", "val", "test"))
    log.info(f"Data: {examples.name}; examples: {splits}")
    if labels := examples.labels:
        more = f" and {len(labels) - _SHOWN_LABELS:,} more" * (len(labels) > _SHOWN_LABELS)
        log.info(f"Labels: {', '.join(labels[:_SHOWN_LABELS])}{more}")
    return examples


def _learn_tokenizer(spec: build.RunSpec, examples: Examples) -> Tokenizer:
    from lmlab.data.corpus import learn_tokenizer

    assert spec.tokenizer
    texts = dict.fromkeys(text for record in examples.train for text in texts_of(record))
    return learn_tokenizer(spec.tokenizer, texts, spec.data.seed)


def _splits(source: Material, *names: str) -> list[tuple[str, Any]]:
    return [(name, split) for name in names if (split := getattr(source, name))]


def _train_network(plan: Plan, material: Material, folder: RunFolder) -> api.Model:
    from lmlab.training.fit import fit

    hardware = plan.hardware
    precision = hardware.precision if hardware.dtype.itemsize == 4 else api.AUTO
    with hardware.applied():
        progress = fit(plan, folder)
        return _measure(
            folder, material, progress, plan.course.parameters, device=str(hardware.device), precision=precision
        )


def _measure(folder: RunFolder, material: Material, progress: Progress, parameters: int, **options: Any) -> api.Model:
    metrics = {
        "parameters": parameters,
        "train/steps": progress.steps,
        "train/tokens": progress.tokens,
        "train/seconds": progress.seconds,
        "train/tokens_per_second": progress.tokens / progress.seconds,
    }
    # From the bundle, so that the figures are those of the saved model. Only the corpus can spell all of its ids.
    tokenizer = material.tokenizer if isinstance(material, data.Corpus) else None
    model = api.load(folder.path, **options)
    if tokenizer and model.parts.network:
        model.parts.network.backbone.bind(tokenizer)
        model.tokenizer = tokenizer
    if not isinstance(material, data.Corpus):
        metrics |= _measure_task(model, material, folder)
    elif model.parts.masked or model.parts.translator:
        for split, store in _splits(material, "val", "test"):
            metrics |= {f"{split}/{name}": value for name, value in model.restoration(store.tokens[1:]).items()}
    elif model.parts.language_model is None:
        from lmlab.evaluation.word_vectors import evaluate_vectors

        metrics |= evaluate_vectors(model.vectors)
    else:
        for split, store in _splits(material, "val", "test"):
            measures = evaluate_store(model.language_model, store, material.tokenizer)
            metrics |= {f"{split}/{name}": value for name, value in measures.items()}
    with replace_file(folder.metrics) as draft:
        draft.write_bytes(to_json(metrics, indent=2).encode() + b"\n")
    return model


def _measure_task(model: api.Model, examples: Examples, folder: RunFolder) -> dict[str, float]:
    metrics: dict[str, float] = {}
    signatures: dict[str, str] = {}
    for split, records in _splits(examples, "val", "test"):
        report = model.report(records)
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


def _finished(folder: RunFolder) -> Run:
    stored = json.loads(folder.metrics.read_bytes())
    numbers = {
        name: float(value or math.nan) if isinstance(value, str | None) else value for name, value in stored.items()
    }
    summary.show_metrics(numbers)
    return Run(folder.path, numbers)
