"""One run from start to end.

Only a network imports torch, and it imports Lightning only once all is known to fit together.
"""

from __future__ import annotations

import json
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile, islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lmlab import api, build, config, data, record
from lmlab.evaluation.perplexity import evaluate_store
from lmlab.evaluation.strict_json import to_json
from lmlab.files import replace_file
from lmlab.messages import command, show_messages
from lmlab.specs import parse
from lmlab.text import TokenizerSpec
from lmlab.training.budget import Progress
from lmlab.training.estimation import Estimation, estimate
from lmlab.training.folder import RunFolder

if TYPE_CHECKING:
    from lmlab.training.plan import Plan

log = logging.getLogger("lmlab")

_PROMPT_TOKENS = 6
_SAMPLE_TOKENS = 80
_SAMPLE_RANK = 50  # The commonest fiftieth of the words have dull neighbours.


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
    spec = parse(build.RunSpec, values, "")
    folder = _folder(spec.run_dir) if spec.run_dir else None
    if folder:
        record.check_settings(folder, values)
    corpus = _corpus(spec.data, spec.tokenizer)
    if folder:
        record.check_data(folder, corpus.fingerprint)
        if folder.metrics.exists():
            log.info(f"{folder.path} already holds this run, finished")
            _report_metrics(run := _finished(folder))
            return run

    plan = build.build_estimation(spec, corpus) if spec.estimator else build.build_plan(spec, corpus)
    log.info(str(plan))
    new = folder is None or not folder.path.exists()
    folder = folder or RunFolder.dated()
    with folder.claim(remove_if_unused=new):
        # Again, now that no other job can get in between.
        record.check_settings(folder, values)
        record.check_data(folder, corpus.fingerprint)
        if not folder.config.exists():
            record.write(folder, values, corpus.fingerprint, str(plan.hardware))
        elif not folder.checkpoint.exists():
            log.info(f"{folder.path} has no checkpoint: starting from the first step")
        if isinstance(plan, Estimation):
            model = _measure(folder, corpus, *estimate(plan, folder))
        else:
            model = _train_network(plan, folder)
    _report_metrics(run := _finished(folder))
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


def _train_network(plan: Plan, folder: RunFolder) -> api.Model:
    from lmlab.training.fit import fit

    hardware = plan.hardware
    precision = "float32" if hardware.dtype.itemsize == 4 else api.AUTO
    with hardware.applied():
        progress, parameters = fit(plan, folder), plan.network.count_parameters()
        return _measure(folder, plan.corpus, progress, parameters, device=str(hardware.device), precision=precision)


def _measure(folder: RunFolder, corpus: data.Corpus, progress: Progress, parameters: int, **options: Any) -> api.Model:
    metrics = {
        "parameters": parameters,
        "train/steps": progress.steps,
        "train/tokens": progress.tokens,
        "train/seconds": progress.seconds,
        "train/tokens_per_second": progress.tokens / progress.seconds,
    }
    model = api.load(folder.path, **options)  # From the bundle, so that the figures are those of the saved model.
    if model.parts.language_model is None:
        from lmlab.evaluation.word_vectors import evaluate_vectors

        metrics |= evaluate_vectors(model.vectors)
    else:
        for split, store in _splits(corpus, "val", "test"):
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


def _report_metrics(run: Run) -> None:
    metrics = run.metrics
    log.info(
        f"\nTrained on {metrics['train/tokens']:,} tokens in {metrics['train/seconds']:.1f} s "
        f"({metrics['train/tokens_per_second']:,.0f} tokens/s)"
    )
    splits = [split for split in ("val", "test") if any(key.startswith(f"{split}/") for key in metrics)]
    names = dict.fromkeys(name for split, _, name in (key.partition("/") for key in metrics) if split in splits)
    if names:
        log.info(" " * 24 + "".join(f"{split:>12}" for split in splits))
    for name in names:
        log.info(f"{name:<24}" + "".join(f"{metrics.get(f'{split}/{name}', math.nan):>12.5g}" for split in splits))


def _report_sample(run: Run, model: api.Model, corpus: data.Corpus, seed: int) -> None:
    """What the model makes of the first words of the held-out text, if there is any, and the command to try."""
    eos, tokens = corpus.tokenizer.specials.eos, map(int, (corpus.val or corpus.train).tokens[1:])
    record = takewhile(eos.__ne__, dropwhile(eos.__eq__, tokens))
    opening = corpus.tokenizer.decode(list(islice(record, _PROMPT_TOKENS)))
    prompt = _printable(opening.strip().partition("\n")[0]).strip("\ufffd- ")
    verb = "generate"
    if model.parts.language_model is None:
        words = map(model.tokenizer.piece, range(model.tokenizer.size // _SAMPLE_RANK, model.tokenizer.size))
        verb, prompt = "neighbors", next(filter(str.isalpha, words), "WORD")
    elif corpus.val:
        log.info(f"\n{prompt}{_printable(model.generate(prompt, max_tokens=_SAMPLE_TOKENS, seed=seed).text)}")
    log.info(f"\nSaved in {run.path}. Try\n  {command(verb, str(run.path), prompt)}")


def _printable(text: str) -> str:
    return "".join(letter for letter in text if letter.isprintable() or letter == "\n")
