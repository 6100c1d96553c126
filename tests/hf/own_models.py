"""Tokenizers and networks of lmlab's own, to be exported."""

import random

import torch
from tests.hf.references import (
    CORPUS,
    LABELS,
)

from lmlab.bundles.stored import Stored
from lmlab.interfaces import Frame
from lmlab.objectives.causal import CausalModel
from lmlab.objectives.head import HeadSpec
from lmlab.objectives.task_model import TaskModel
from lmlab.text.subword import SubwordTokenizer
from lmlab.text.vocabulary import CharTokenizer, WordTokenizer

AWKWARD = [" ", "  ", " " * 7, "\n", "\r\n", "\t", "\0", "\x1f", "\xa0", "\u2581", "\ufeff", "<unk>", "</s>", "<pad>"]
AWKWARD += ["<mask>", "<0x41>", "，", "语言", "龘", "👩‍👩‍👧", "e\u0301", "the", " cat", "...", "00", "aaa", "a"]


def awkward_text(draw, parts):
    return "".join(draw.choices(AWKWARD, k=parts))


def learn(kind):
    draw = random.Random(0)
    seen = [part for part in AWKWARD if part not in ("龘", "<pad>", "<mask>", "</s>")]
    texts = [*CORPUS, *(" ".join(awkward(draw, seen)) for _ in range(300))]
    if kind in ("char", "word"):
        return (CharTokenizer if kind == "char" else WordTokenizer).train(texts, None)
    return SubwordTokenizer.train(kind, texts, 400, sum(map(len, texts)), seed=0)


def awkward(draw, parts):
    return ["".join(draw.choices(parts, k=draw.randint(1, 3))) for _ in range(8)]


def new_head(spec, tokenizer, task, **changes):
    """As fine-tuning makes it."""
    frame, eos = tokenizer.frame, (tokenizer.specials.eos,)
    frame = frame if frame.between and frame.end else Frame(frame.start or (tokenizer.specials.bos,), eos, eos)
    values = {"labels": tuple(LABELS[task]) if task in ("classify", "tag") else ()}
    if task in ("classify", "similarity"):
        values |= {"pooling": "last", "bias": False} if spec.causal else {"dense": spec.pooler}
    return HeadSpec(task, frame, spec.context, **values | changes)


def random_model(spec, tokenizer, task, **changes):
    head = None if task == "clm" else new_head(spec, tokenizer, task, **changes)
    network = TaskModel(spec, tokenizer.size, head) if head else CausalModel(spec, tokenizer.size)
    draw = torch.Generator().manual_seed(0)
    weights = {name: w.detach() + 0.2 * torch.randn(w.shape, generator=draw) for name, w in network.named_parameters()}
    return Stored(spec, tokenizer, weights, task, head)
