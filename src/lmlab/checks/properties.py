"""What must hold of any network, whatever its weights. Each test says what it saw, or raises `Violated`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast, get_args

import msgspec
import torch
from torch import Tensor

from lmlab.bundles.neural import assemble
from lmlab.checks.subject import CPU, Subject, Text
from lmlab.hardware import Kernel
from lmlab.models.backbone import Direction
from lmlab.models.networks import parse_architecture
from lmlab.nn.adapters import plain_weights
from lmlab.nn.layout import lay_out
from lmlab.objectives.causal import CausalModel
from lmlab.objectives.conditioned import Conditioned
from lmlab.objectives.language_model import NeuralLanguageModel
from lmlab.objectives.pairs import PairModel

# What is put down to rounding, as a share of the outputs' size: between passes of other shapes, and of the same.
_ROUNDING, _SAME_SHAPES = 1e-3, 1e-4
_STEPS = 4


class Violated(Exception):
    """The message says where, and what to look at."""


class _Gaps:
    """Compares outputs, and keeps the greatest difference."""

    def __init__(self, advice: str, allowed: float = _ROUNDING) -> None:
        self.advice, self.allowed, self.greatest = advice, allowed, 0.0

    def compare(self, found: Tensor, expected: Tensor, where: str) -> None:
        if not (found.isfinite().all() and expected.isfinite().all()):
            raise Violated(f"{where}, outputs are not finite. Look for an overflow, or a query that sees no key")
        gap = ((found - expected).abs().max() / expected.square().mean().sqrt().clamp(min=1e-12)).item()
        if gap > self.allowed:
            raise Violated(f"{where}, outputs differ by {gap:.2g} of their size. {self.advice}")
        self.greatest = max(self.greatest, gap)

    def __str__(self) -> str:
        return f"greatest difference {self.greatest:.1g}"


def no_look_ahead(subject: Subject) -> str:
    """In use, and in training on each kernel, since batch statistics and fast paths can leak too."""
    gaps = _Gaps("A position must see no later one: look at masks, padding and statistics over time", _SAME_SHAPES)
    with torch.no_grad():
        _change_the_future(subject, gaps, "")
    kernels: tuple[Kernel | None, ...] = subject.backbone.kernels or (None,)
    for kernel in kernels:
        with _training(subject, kernel):
            _change_the_future(subject, gaps, " in training")
    return str(gaps)


def _change_the_future(subject: Subject, gaps: _Gaps, mode: str) -> None:
    text, source = subject.text(subject.length), subject.text(subject.length // 2)

    def read(text: Text) -> Tensor:
        with torch.random.fork_rng([]):  # the same dropout each time
            return subject.read([text], [source])[0].detach()

    other, before = subject.changed(text), read(text)
    for cut in sorted({1, 2, 5, len(text) // 2 + 1, len(text) - 1}):
        after = read(text[:cut] + other[cut:])
        where = f"before position {cut}, when the tokens from there on change{mode}"
        gaps.compare(subject.ahead(after)[:cut], subject.ahead(before)[:cut], where)
        if torch.equal(after, before):
            raise Violated(f"no output changes with the tokens from position {cut} on. The network must read them")
        if subject.direction == "two_way":
            back, expected = (hidden.chunk(2, 1)[1][cut:] for hidden in (read(other[:cut] + text[cut:]), before))
            gaps.compare(back, expected, f"reading backwards to position {cut}, when earlier tokens change{mode}")


@torch.inference_mode()
def cached_equals_uncached(subject: Subject) -> str:
    """Through the decoders that generation uses, with rows copied and dropped as by beam search."""
    gaps = _Gaps("The state must hold all that later tokens need, and positions must come from the layout")
    network, length = cast(CausalModel, subject.network), subject.length
    sources = [subject.text(size) for size in (length // 2, length, 3)]

    def compare(logits: Tensor, texts: list[Text], where: str) -> None:
        ends = [subject.read([text], [source])[0][-1] for text, source in zip(texts, sources, strict=False)]
        gaps.compare(logits, network.head(subject.ahead(torch.stack(ends))), where)

    decoder: Any
    if paired := subject.direction == "encoder_decoder":
        decoder, order = Conditioned(cast(PairModel, network), sources, torch.float32), [0, 0, 2]
        texts = [subject.text(length - _STEPS) for _ in sources]
    else:
        decoder, order = NeuralLanguageModel(network), [2, 0, 0, 1]
        decoder.context = decoder.context if decoder.carries else length  # so that the longest row outgrows it
        texts = [subject.text(size) for size in (length // 2, length - 2, 1)]
        _, state = decoder.start([texts[0][:2]])
        compare(decoder.go_on(state, texts[0])[0], texts[:1], "after several tokens at once on a state")
    logits, state = decoder.start(texts)
    compare(logits, texts, "after a batch of prompts")
    for step in range(_STEPS):
        if step == 1:
            state = state.select(torch.tensor(order))
            texts, sources = [texts[row] for row in order], [sources[row] for row in order]
        tokens = subject.text(len(texts))
        logits, state = decoder.step(torch.tensor(tokens), state)
        texts = [[*text, token] for text, token in zip(texts, tokens, strict=True)] if paired else state.windows
        compare(logits, texts, f"at step {step + 1} of decoding" + ", after rows were selected" * (step > 0))
    return str(gaps)


@torch.no_grad()
def padded_equals_single(subject: Subject) -> str:
    gaps = _Gaps("A sequence must see neither padding nor its neighbours in the batch")
    for texts, batch in [(_alike(subject), "of one length"), (_unlike(subject), "with padding")]:
        sources = texts[::-1]
        for text, source, found in zip(texts, sources, subject.read(texts, sources), strict=True):
            gaps.compare(found, subject.read([text], [source])[0], f"for {len(text)} token(s) in a batch {batch}")
    return str(gaps)


@torch.no_grad()
def packed_equals_single(subject: Subject) -> str:
    """Heads read through `encode`, which may put several sequences in a row, and skip what is not wanted."""
    gaps = _Gaps("Sequences that share a row must be kept apart by the mask, or not be packed")
    backbone, texts = subject.backbone, _unlike(subject)
    expected = torch.cat([backbone(*lay_out([text], CPU)).hidden for text in texts])
    wanted = torch.randperm(len(expected))[: len(expected) // 2]
    gaps.compare(backbone.encode(*lay_out(texts, CPU)), expected, "in a batch as a task's head reads it")
    gaps.compare(backbone.encode(*lay_out(texts, CPU), wanted), expected[wanted], "when only some tokens are wanted")
    return str(gaps)


def gradients_are_finite(subject: Subject) -> str:
    """What is not a number at the padding leaves the outputs alone, but not the gradients."""
    texts = _unlike(subject)
    weights = {name: weight for name, weight in subject.backbone.named_parameters() if weight.requires_grad}
    with _training(subject, None):
        hidden = torch.cat([*subject.read(texts, texts[::-1]), subject.backbone.encode(*lay_out(texts, CPU))])
        gradients = torch.autograd.grad(hidden, list(weights.values()), torch.randn_like(hidden), allow_unused=True)
    for name, gradient in zip(weights, gradients, strict=True):
        if gradient is not None and not gradient.isfinite().all():
            raise Violated(f"that of {name} is not, in a batch with padding. Look for a query that sees no key")
    return f"{sum(gradient is not None for gradient in gradients)} of {len(weights)} weights have one"


@torch.no_grad()
def reloaded_equals_saved(subject: Subject) -> str:
    gaps = _Gaps("Only parameters are saved: make one of each buffer that is random or learned", _SAME_SHAPES)
    texts, saved = _alike(subject), subject.network
    expected = torch.cat(subject.read(texts, texts))
    architecture = parse_architecture(msgspec.json.decode(msgspec.json.encode(saved.architecture)))
    subject.network = assemble(replace(subject.stored, architecture=architecture, weights=plain_weights(saved)))
    try:
        gaps.compare(torch.cat(subject.read(texts, texts)), expected, "once it is built again from its weights")
    finally:
        subject.network = saved
    return str(gaps)


def _alike(subject: Subject) -> list[Text]:
    return [subject.text(subject.length // 2) for _ in range(2)]


def _unlike(subject: Subject) -> list[Text]:
    """The short ones fit in one row."""
    return [subject.text(size) for size in (3, subject.length, 1, subject.length // 2)]


@contextmanager
def _training(subject: Subject, kernel: Kernel | None) -> Iterator[None]:
    subject.backbone.accelerate(kernel, compiled=False)
    subject.network.train()
    try:
        with torch.enable_grad():
            yield
    finally:
        subject.network.eval()


_ALL, _WRITING = get_args(Direction), ("causal", "two_way", "encoder_decoder")

# Each with the directions that it applies to. Reloading comes after passes in training, which move running statistics.
PROPERTIES: list[tuple[str, Callable[[Subject], str], tuple[str, ...]]] = [
    ("no look ahead", no_look_ahead, (*_WRITING, "none")),
    ("cached equals uncached", cached_equals_uncached, _WRITING),
    ("padded equals single", padded_equals_single, _ALL),
    ("packed equals single", packed_equals_single, _ALL),
    ("gradients are finite", gradients_are_finite, _ALL),
    ("reloaded equals saved", reloaded_equals_saved, _ALL),
]
