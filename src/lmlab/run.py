"""One run from start to end.

torch is imported only once the overrides have been read, and Lightning only once all is known to fit together.
"""

from __future__ import annotations

import json
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lmlab import api, config, data, record
from lmlab.evaluation.perplexity import METRICS, evaluate_store
from lmlab.evaluation.strict_json import to_json
from lmlab.files import replace_file
from lmlab.messages import command, show_messages
from lmlab.specs import parse
from lmlab.text import TokenizerSpec
from lmlab.training.folder import RunFolder

if TYPE_CHECKING:
    from lmlab.training.plan import Plan

log = logging.getLogger("lmlab")

_PROMPT_TOKENS = 6
_SAMPLE_TOKENS = 80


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


def prepare(overrides: Sequence[str] = (), config_dir: Path | None = None) -> data.Corpus:
    """Read and tokenize the data into the cache."""
    show_messages()
    values = settings(overrides, config_dir)
    return _corpus(parse(data.DataSpec, values["data"], "data"), parse(TokenizerSpec, values["tokenizer"], "tokenizer"))


def train(overrides: Sequence[str] = (), config_dir: Path | None = None) -> Run:
    """Train as `lmlab train` would with these overrides."""
    show_messages()
    values = settings(overrides, config_dir)
    from lmlab import build

    spec = parse(build.RunSpec, values, "")
    folder = _folder(spec.run_dir) if spec.run_dir else None
    if folder:
        record.check_settings(folder, values)
    corpus = _corpus(spec.data, spec.tokenizer)
    if folder:
        record.check_data(folder, corpus.fingerprint)
        if folder.metrics.exists():
            log.info(f"{folder.path} already holds this run, finished")
            _report_metrics(run := _finished(folder), corpus)
            return run

    plan = build.build_plan(spec, corpus)
    log.info(f"Model: {plan.network.count_parameters():,} parameters")
    log.info(f"Budget: {plan.budget}, {plan.windows.batch_tokens:,} tokens a step")
    log.info(f"Hardware: {plan.hardware}")
    new = folder is None or not folder.path.exists()
    folder = folder or RunFolder.dated()
    with folder.claim(remove_if_unused=new), plan.hardware.applied():
        # Again, now that no other job can get in between.
        record.check_settings(folder, values)
        record.check_data(folder, corpus.fingerprint)
        if not folder.config.exists():
            record.write(folder, values, corpus.fingerprint, str(plan.hardware))
        elif not folder.checkpoint.exists():
            log.info(f"{folder.path} has no checkpoint: starting from the first step")
        model = _train_and_measure(plan, folder)
    run = _finished(folder)
    _report_metrics(run, corpus)
    _report_sample(run, model, corpus, spec.seed)
    return run


def _folder(path: object) -> RunFolder:
    return RunFolder(Path(str(path)).expanduser())


def _corpus(spec: data.DataSpec, tokenizer: TokenizerSpec) -> data.Corpus:
    corpus = data.prepare(spec, tokenizer)
    train = corpus.train
    splits = ", ".join(f"{name} {len(store.tokens) - 1:,}" for name, store in _splits(corpus, "train", "val", "test"))
    log.info(f"Data: {corpus.name}; {train.documents:,} {corpus.unit}(s), {train.bytes:,} bytes to train on")
    log.info(f"Tokens: {splits} ({corpus.tokenizer.kind}, vocabulary {corpus.tokenizer.size:,})")
    return corpus


def _splits(corpus: data.Corpus, *names: str) -> list[tuple[str, data.TokenStore]]:
    return [(name, store) for name in names if (store := getattr(corpus, name))]


def _train_and_measure(plan: Plan, folder: RunFolder) -> api.Model:
    from lmlab.training.fit import fit

    progress = fit(plan, folder)
    metrics = {
        "parameters": plan.network.count_parameters(),
        "train/steps": progress.steps,
        "train/tokens": progress.tokens,
        "train/seconds": progress.seconds,
        "train/tokens_per_second": progress.tokens / progress.seconds,
    }
    # From the bundle, so that the figures are those of the saved model.
    precision = "float32" if plan.hardware.dtype.itemsize == 4 else api.AUTO
    model = api.load(folder.path, device=str(plan.hardware.device), precision=precision)
    for split, store in _splits(plan.corpus, "val", "test"):
        measures = evaluate_store(model.language_model, store, model.tokenizer.specials.unk)
        metrics |= {f"{split}/{name}": value for name, value in measures.items()}
    with replace_file(folder.metrics) as draft:
        draft.write_bytes(to_json(metrics, indent=2).encode() + b"\n")
    return model


def _finished(folder: RunFolder) -> Run:
    stored = json.loads(folder.metrics.read_bytes())
    numbers = {
        name: float(value or math.nan) if isinstance(value, str | None) else value for name, value in stored.items()
    }
    return Run(folder.path, numbers)


def _report_metrics(run: Run, corpus: data.Corpus) -> None:
    metrics, splits = run.metrics, _splits(corpus, "val", "test")
    log.info(
        f"\nTrained on {metrics['train/tokens']:,} tokens in {metrics['train/seconds']:.1f} s "
        f"({metrics['train/tokens_per_second']:,.0f} tokens/s)"
    )
    if splits:
        log.info(" " * 5 + "".join(f"{name:>17}" for name in METRICS))
    for split, _ in splits:
        log.info(f"{split:<5}" + "".join(f"{metrics[f'{split}/{name}']:>17.5g}" for name in METRICS))


def _report_sample(run: Run, model: api.Model, corpus: data.Corpus, seed: int) -> None:
    """A continuation of the first words of the held-out text, and the command that makes another."""
    opening = model.tokenizer.decode((corpus.val or corpus.train).tokens[: 1 + _PROMPT_TOKENS].tolist())
    prompt = "".join(filter(str.isprintable, opening.strip().partition("\n")[0])).strip("\ufffd- ")
    sample = model.generate(prompt, max_tokens=_SAMPLE_TOKENS, seed=seed).text
    log.info(f"\n{prompt}{''.join(letter for letter in sample if letter.isprintable() or letter == chr(10))}\n")
    log.info(f"Saved in {run.path}. Try\n  {command('generate', str(run.path), prompt)}")
