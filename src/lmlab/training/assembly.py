"""Putting a task's head on a backbone."""

import logging
from contextlib import nullcontext

import numpy as np
from msgspec.structs import replace
from torch import Tensor

from lmlab.bundles.neural import NoRandomWeights, load_weights
from lmlab.bundles.stored import Stored
from lmlab.data.records import Examples, Question, Rated, Tagged, Task
from lmlab.errors import LmlabError
from lmlab.interfaces import Frame
from lmlab.models.elmo import ElmoSpec
from lmlab.models.encoder_decoder import EncoderDecoderSpec
from lmlab.models.static import StaticSpec
from lmlab.models.transformer import TransformerSpec
from lmlab.objectives.head import HeadSpec
from lmlab.objectives.predictor import NeuralPredictor
from lmlab.objectives.task_model import Head, TaskModel
from lmlab.text.words import WordRule
from lmlab.training.settings import HeadSettings

log = logging.getLogger("lmlab")

_OFF_CENTRE = 5  # Scores whose mean is so many times their spread need a bias, even where the family has none.
_TRIAL = 64  # examples on which an inherited regression must beat guessing the mean
_READER = 128  # the width of the LSTM that word vectors and ELMo get


def design_head(
    task: Task, settings: HeadSettings, start: Stored, examples: Examples, template: str | None = None
) -> HeadSpec:
    """On a Transformer it is the head that Hugging Face gives the family, so that the result can be exported."""
    architecture, tokenizer, train = start.architecture, start.tokenizer, examples.train
    whole = task in ("classify", "similarity", "reward")
    frame, (bos, eos) = tokenizer.frame, (tokenizer.specials.bos, tokenizer.specials.eos)
    if not frame.between or not frame.end:
        frame = Frame(frame.start or (bos,), (eos,), (eos,))
    spec = HeadSpec(task, frame, 1, "mean" if whole else "last")
    if isinstance(architecture, StaticSpec):
        spec = replace(spec, reader=_READER)
    elif isinstance(architecture, ElmoSpec):
        spec = replace(spec, reader=_READER, mix=1 + architecture.layers)
    elif isinstance(architecture, EncoderDecoderSpec):  # No token has learned to stand for the whole text.
        spec = replace(spec, pooling="mean" if whole else "first")
    elif isinstance(architecture, TransformerSpec):
        spec = replace(spec, pooling="last" if architecture.causal else "first")
        if whole:
            spec = replace(spec, dense=architecture.pooler, bias=not architecture.causal)
    if start.head and start.head.task == task:
        spec = start.head
    if task == "similarity":
        scores = np.array([record.score for record in train if isinstance(record, Rated)])
        if abs(scores.mean()) > _OFF_CENTRE * scores.std():
            spec = replace(spec, bias=True)
    if settings.pooling == "mean" and not whole:
        raise LmlabError(f"head.pooling=mean gives one state for a text, but task={task} needs one for each word")
    return replace(
        spec,
        length=min(settings.length, architecture.limit or settings.length),
        pooling=settings.pooling or spec.pooling,
        dropout=settings.dropout,
        reader=spec.reader if settings.reader is None else settings.reader,
        labels=examples.labels,
        multiple=examples.multiple,
        pair=task == "reward" or any(getattr(record, "pair", None) is not None for record in train) if whole else None,
        abstains=any(isinstance(record, Question) and not record.answers for record in train),
        words=WordRule.learn([record.words for record in train if isinstance(record, Tagged)])
        if task == "tag"
        else WordRule(),
        columns=examples.columns,
        separator=examples.separator,
        numbered=examples.numbered,
        template=template,
    )


def assemble_network(
    start: Stored, spec: HeadSpec, examples: Examples, kind: type[TaskModel] = TaskModel
) -> tuple[TaskModel, bool]:
    """The network, and whether its output layer has been trained before."""
    with NoRandomWeights() if start.weights else nullcontext():
        network = kind(start.architecture, start.vocabulary, spec)
    network.backbone.bind(start.tokenizer)
    if not start.weights:
        return network, False
    load_weights(network.backbone, start.part("backbone."), start.parent, "backbone", copy=True)
    network.head = Head(spec, network.backbone.width)
    inherited = _inherited(start, spec)
    for name, weight in network.head.named_parameters("head"):
        if name in inherited and inherited[name].shape == weight.shape:
            weight.data.copy_(inherited[name])
    kept = "head.out.weight" in inherited
    if kept and spec.task == "similarity" and not _on_scale(network, start, examples):
        network.head.out, kept = Head(spec, network.backbone.width).out, False
    log.info(f"Start: {start.parent}, with {'its own' if kept else 'a new'} head")
    return network, kept


def _on_scale(network: TaskModel, start: Stored, examples: Examples) -> bool:
    """Whether its scores are in the units of the new ones."""
    trial = examples.train[:: max(1, len(examples.train) // _TRIAL)]
    error = NeuralPredictor(network.eval(), start.tokenizer).predict(trial).loss
    network.train()
    return bool(error is not None and error < np.var([rated.score or 0 for rated in trial if isinstance(rated, Rated)]))


def _inherited(start: Stored, spec: HeadSpec) -> dict[str, Tensor]:
    """What the old head has for the new one. Its outputs serve only the same task, and labels that it knows."""
    old = start.head
    if old and old.reader != spec.reader:
        return {}
    weights = start.part(("head.dense.", "head.reader.", "head.mix."))
    weights |= {name.replace("pooler", "head.dense"): weight for name, weight in start.part("pooler.").items()}
    if old and (old.task, old.multiple) == (spec.task, spec.multiple):
        known = [label.casefold() for label in old.labels]
        if all(label.casefold() in known for label in spec.labels):
            rows = [known.index(label.casefold()) for label in spec.labels] or slice(None)
            weights |= {name: weight[rows] for name, weight in start.part("head.out.").items()}
    return weights
