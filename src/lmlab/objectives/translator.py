"""Using an encoder-decoder: texts to their translations, and pairs to their loss.

Shapes: H heads, T target positions, S source positions.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

from lmlab.data.records import Pair
from lmlab.decoding.beams import BeamSearch
from lmlab.decoding.draft import Draft
from lmlab.decoding.filters import Limits
from lmlab.decoding.loop import decode
from lmlab.decoding.prompts import Prompt
from lmlab.decoding.settings import Search
from lmlab.errors import LmlabError
from lmlab.hardware import autocast
from lmlab.interfaces import Tokenizer
from lmlab.nn.layout import Tokens, lay_out
from lmlab.objectives.conditioned import Conditioned
from lmlab.objectives.pair_spec import PairSpec
from lmlab.objectives.pairs import PairBatch, PairModel
from lmlab.objectives.rows import Tally, in_like_lengths
from lmlab.text.sentences import split_sentences
from lmlab.text.words import UNSPACED

_GAPS = (re.compile(r"(?<=[.!?,;:])(?=\s)|(?<=[，；：])"), re.compile(r"(?<=\S)(?=\s)"))  # clauses, then words


class Found(NamedTuple):
    text: str
    score: float  # its log-probability over length ** penalty


@dataclass(frozen=True)
class Trace:
    """The attention weights of each layer. A list is empty where the network has no such attention."""

    source: list[int]
    read: list[int]  # by the decoder, at each position
    written: list[int]
    encoder: list[Tensor]  # (H, S, S)
    decoder: list[Tensor]  # (H, T, T)
    alignment: list[Tensor]  # (H, T, S)


class Translator:
    def __init__(
        self,
        network: PairModel,
        tokenizer: Tokenizer,
        spec: PairSpec,
        dtype: torch.dtype = torch.float32,
        batch_size: int | None = None,
    ) -> None:
        self.network, self.tokenizer, self.spec, self.dtype = network, tokenizer, spec, dtype
        self.batch_size, self.frame, limit = batch_size, tokenizer.frame, network.architecture.limit
        # One sentence may be somewhat longer than any in training: that does less harm than a cut.
        self.source_room = min(limit or math.inf, 2 * spec.longest)
        self.target_room = (limit or math.inf) - len(spec.opening) + 1

    def translate(
        self, texts: Sequence[str], search: Search, wanted: int, prefix: str, tally: Tally
    ) -> list[list[Found]]:
        """The best first. A blank text stays blank, and a long one is translated in parts."""
        texts = [text.strip() for text in texts]
        distinct = list(filter(None, dict.fromkeys(texts)))
        sources = dict(zip(distinct, self._sources(distinct, prefix), strict=True))
        tally.add((sources[text] for text in texts if text), self.tokenizer.specials.unk)
        parts = [self._parts(text, ids, prefix) for text, ids in sources.items()]
        tally.notes["texts translated in parts"] += sum(len(own) > 1 for own in parts)
        if self.spec.apart == "nothing":
            cut = sum(len(ids) > self.source_room for ids in sources.values())
            tally.notes[f"sources cut short at {self.source_room} tokens"] += cut
        searched = self.search([ids for own in parts for ids in own], search, wanted)
        eos = self.tokenizer.specials.eos
        tally.notes["translations cut off at their length limit"] += sum(own[0][0][-1:] != (eos,) for own in searched)
        spelt = ([Found(self.tokenizer.decode(ids).strip(), score) for ids, score in own] for own in searched)
        found = {text: _joined(list(islice(spelt, len(own)))) for text, own in zip(distinct, parts, strict=True)}
        return [found[text] if text else [Found("", 0.0)] for text in texts]

    def search(
        self, sources: Sequence[Tokens], search: Search, wanted: int = 1
    ) -> list[list[tuple[tuple[int, ...], float]]]:
        """For each framed source the best targets, with their end tokens unless they were cut off, and scores."""
        spec, specials, prompt = self.spec, self.tokenizer.specials, Prompt("", self.spec.opening)
        unused = [*self.tokenizer.unused, *range(self.tokenizer.size, len(self.network.head.weight))]
        limits = Limits(unused, no_repeat=search.no_repeat, min_tokens=search.min_tokens)

        def run(batch: list[int]) -> Iterator[list[tuple[tuple[int, ...], float]]]:
            own = [sources[index] for index in batch]
            most = (search.max_tokens or search.min_tokens + round(spec.stretch * len(ids)) + spec.slack for ids in own)
            drafts = [Draft(prompt, (specials.eos, *specials.stops), int(min(n, self.target_room))) for n in most]
            beams = BeamSearch(
                drafts,
                search.beams,
                search.length_penalty,
                wanted=wanted,
                hasty=search.hasty,
                given=len(prompt.ids) - 1,
            )
            for _ in decode(Conditioned(self.network, own, self.dtype), beams, limits):
                pass
            for ended, last in zip(beams.ended, beams.drafts, strict=True):  # Bans may have left no way to end.
                yield [(draft.tokens, score) for score, _, draft in ended[:wanted]] or [(last.tokens, -math.inf)]

        rows = self.batch_size and max(1, self.batch_size // search.beams)
        # A short source still has a decoder's rows to feed, each with logits of its own.
        costs = [len(ids) + 3 * search.beams for ids in sources]
        return in_like_lengths(run, costs, self.network.backbone.device, rows)

    def loss(self, pairs: Sequence[Pair], prefix: str) -> float:
        """The mean over the targets' tokens, as far as the model can read and write."""
        room = int(min(self.target_room, 2**31))
        targets = self.tokenizer.encode_batch([pair.target.strip() for pair in pairs])
        sources = self._sources([pair.source.strip() for pair in pairs], prefix)
        return self.mean_loss(
            [self._cut_short(ids) for ids in sources], [[*ids, self.tokenizer.specials.eos][:room] for ids in targets]
        )

    def mean_loss(self, sources: Sequence[Tokens], targets: Sequence[Tokens]) -> float:
        def run(batch: list[int]) -> list[float]:
            own = PairBatch([sources[index] for index in batch], [targets[index] for index in batch], self.spec.opening)
            scores = self.network.head.log_probabilities(*self.network.states(own))
            return [scores.double().sum().item()] + [0.0] * (len(batch) - 1)

        device = self.network.backbone.device
        lengths = [max(len(source), len(target)) for source, target in zip(sources, targets, strict=True)]
        with torch.inference_mode(), autocast(device, self.dtype):
            return -math.fsum(in_like_lengths(run, lengths, device, self.batch_size)) / sum(map(len, targets))

    def trace(self, text: str, target: str | None, prefix: str) -> Trace:
        """With this target, or else with the model's own translation."""
        backbone, device, opening = self.network.backbone, self.network.backbone.device, self.spec.opening
        [source] = self._sources([text.strip()], prefix)
        written = [] if target is None else [*self.tokenizer.encode(target.strip()), self.tokenizer.specials.eos]
        if len(source) > (self.network.architecture.limit or math.inf) or len(written) > self.target_room:
            raise LmlabError(f"The model reads at most {self.network.architecture.limit} tokens. Shorten the text")
        written = written or list(self.search([source], self.spec.search)[0][0][0])
        read, given = [*opening, *written[:-1]], lay_out([source], device)
        with torch.inference_mode(), autocast(device, self.dtype):
            tokens, layout = lay_out([read], device)
            output = backbone.decode(tokens, layout, backbone.remember(*given), layout, None, trace=True)
            maps = (backbone(*given, trace=True).attention, output.attention, output.alignment)
        layers = ([weights[0].float().cpu() for weights in own or ()] for own in maps)
        return Trace(source, read, [*opening[1:], *written], *layers)

    def _sources(self, texts: Sequence[str], prefix: str) -> list[list[int]]:
        encoded = self.tokenizer.encode_batch([prefix + text for text in texts])
        return [[*self.frame.start, *ids, *self.frame.end] or [self.tokenizer.specials.eos] for ids in encoded]

    def _cut_short(self, ids: list[int]) -> list[int]:
        if len(ids) <= self.source_room:
            return ids
        return [*ids[: int(self.source_room) - len(self.frame.end)], *self.frame.end]

    def _parts(self, text: str, ids: list[int], prefix: str) -> list[list[int]]:
        """What the model reads in place of these ids. Unless it reads nothing apart, they hold all of the text."""
        if self.spec.apart == "nothing":
            return [self._cut_short(ids)]
        sentences = split_sentences(text)
        if self.spec.apart == "parts" or len(sentences) == 1:
            return [ids] if len(ids) <= min(self.spec.longest, self.source_room) else self._packed(sentences, prefix)
        return [part for sentence in sentences for part in self._packed([sentence], prefix)]

    def _packed(self, sentences: list[str], prefix: str) -> list[list[int]]:
        fixed = len(self._sources([""], prefix)[0])
        if (room := int(self.source_room) - fixed - 2) < 4:  # A piece may be cut otherwise once it stands first.
            raise LmlabError(f"The prefix and {self.source_room} tokens leave no room for text. Shorten the prefix")
        parts, used = [""], 0
        for piece, size in (piece for sentence in sentences for piece in self._pieces(sentence, room, _GAPS)):
            if used and used + size > min(self.spec.usual - fixed, room):
                parts, used = [*parts, ""], 0
            parts[-1], used = parts[-1] + piece, used + size
        return list(map(self._cut_short, self._sources([part.strip() for part in parts if part.strip()], prefix)))

    def _pieces(self, text: str, room: int, gaps: Sequence[re.Pattern[str]]) -> Iterator[tuple[str, int]]:
        """With their tokens. What is longer than the room is cut at the first kind of gap, and so on."""
        if (size := len(self.tokenizer.encode(text))) <= room:
            yield text, size
            return
        for piece in gaps[0].split(text) if gaps else (text[: len(text) // 2], text[len(text) // 2 :]):
            yield from self._pieces(piece, room, gaps[1:])


def _joined(parts: list[list[Found]]) -> list[Found]:
    """The k-th best of the whole is made of the k-th best of each part."""
    wholes = []
    for found in zip(*parts, strict=False):
        text = ""
        for part in found:
            text += part.text if UNSPACED.match(text[-1:]) and UNSPACED.match(part.text) else f" {part.text}"
        wholes.append(Found(text.strip(), fmean(part.score for part in found)))
    return wholes
