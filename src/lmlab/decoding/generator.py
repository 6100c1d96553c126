"""Text in, text out: batches prompts, seeds them and runs the decoding loop."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from lmlab.decoding.beams import BeamSearch
from lmlab.decoding.draft import TextDraft
from lmlab.decoding.filters import Limits, heal
from lmlab.decoding.loop import decode
from lmlab.decoding.prompts import Prompt, PromptEncoder
from lmlab.decoding.settings import Settings
from lmlab.decoding.strategies import Greedy, Sampling, Strategy
from lmlab.interfaces import Decoder, Tokenizer

DEFAULT_ROWS = 32


class Generator:
    def __init__(self, model: Decoder, tokenizer: Tokenizer, batch_size: int | None, *ends: int) -> None:
        """`ends` are tokens that end a text, beside the tokenizer's own."""
        self.model, self.ends = model, ends
        self.tokenizer = tokenizer
        self.rows = batch_size or DEFAULT_ROWS
        self.encoder = PromptEncoder(tokenizer)

    def generate(self, texts: Sequence[str], settings: Settings) -> list[str]:
        prompts = [self.encoder.encode(text, heal=True) for text in texts]
        return [draft.text for draft in self.complete(prompts, seeds_for(texts, settings.seed), settings)]

    def complete(self, prompts: Sequence[Prompt], seeds: Sequence[Any], settings: Settings) -> list[TextDraft]:
        results: dict[int, TextDraft] = {}
        for batch in _batches(prompts, max(self.rows // settings.width, 1)):
            strategy = self._strategy([prompts[i] for i in batch], [seeds[i] for i in batch], settings)
            for _ in self._decode(strategy, settings):
                pass
            results.update(zip(batch, strategy.drafts, strict=True))
        return [results[index] for index in range(len(prompts))]

    def stream(self, text: str, settings: Settings) -> Iterator[str]:
        """The text of `generate`, in parts. Beam search knows its best text only at the end, and gives one part."""
        return self.stream_from(self.encoder.encode(text, heal=True), seeds_for([text], settings.seed)[0], settings)

    def stream_from(self, prompt: Prompt, seed: int | None, settings: Settings) -> Iterator[str]:
        if settings.width > 1:
            yield from filter(None, [self.complete([prompt], [seed], settings)[0].text])
            return
        strategy = self._strategy([prompt], [seed], settings)
        for _ in self._decode(strategy, settings):
            if part := strategy.drafts[0].released[-1]:
                yield part

    @torch.inference_mode()
    def next(self, texts: Sequence[str], top: int) -> list[list[tuple[int, float]]]:
        """The likeliest tokens after each text, with their probabilities. Only a final space is healed."""
        prompts = [self.encoder.encode(text, heal=text.endswith(" ")) for text in texts]
        results: list[list[tuple[int, float]]] = [[] for _ in prompts]
        for batch in _batches(prompts, self.rows):
            logits, _ = self.model.start([prompts[i].ids for i in batch])
            best = heal(logits, [prompts[i] for i in batch]).softmax(1).topk(min(top, logits.shape[1]))
            for index, tokens, probs in zip(batch, best.indices.tolist(), best.values.tolist(), strict=True):
                results[index] = [(token, prob) for token, prob in zip(tokens, probs, strict=True) if prob != 0]
        return results

    def _decode(self, strategy: Strategy, settings: Settings) -> Iterator[None]:
        limits = Limits(
            [token for token in self.tokenizer.unused if token not in self.ends],
            settings.repetition_penalty,
            settings.no_repeat,
        )
        return decode(self.model, strategy, limits)

    def _strategy(self, prompts: Sequence[Prompt], seeds: Sequence[int | None], settings: Settings) -> Strategy:
        drafts = [TextDraft(prompt, self.tokenizer, settings, self.ends) for prompt in prompts]
        if settings.width > 1:
            return BeamSearch(drafts, settings.width, settings.length_penalty)
        if settings.greedy:
            return Greedy(drafts)
        return Sampling(drafts, settings, [np.random.default_rng(seed) for seed in seeds])


def _batches(prompts: Sequence[Prompt], size: int) -> list[list[int]]:
    """Indices of prompts of like length, which need the least padding."""
    order = sorted(range(len(prompts)), key=lambda index: len(prompts[index].ids))
    return [order[first : first + size] for first in range(0, len(order), size)]


def seeds_for(texts: Sequence[str], seed: int | None) -> list[int | None]:
    """A seed for each prompt, from its text and how often that came before: not from its place among the others."""
    seeds: list[int | None] = []
    repeats: Counter[str] = Counter()
    for text in texts:
        repeats[text] += 1
        digest = hashlib.sha256(f"{seed} {repeats[text]} {text}".encode()).digest()
        seeds.append(None if seed is None else int.from_bytes(digest))
    return seeds
