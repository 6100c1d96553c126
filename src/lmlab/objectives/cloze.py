"""Using a masked model: what it puts at hidden places.

Shapes: P hidden places, V vocabulary entries.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lmlab.data.masking import Ids, Masker, MaskingSpec
from lmlab.hardware import autocast
from lmlab.interfaces import Tokenizer
from lmlab.nn.layout import joined, lay_out
from lmlab.objectives.masked import MaskedModel
from lmlab.objectives.rows import in_like_lengths

_HELD = 4096  # sequences at a time, since pseudo-likelihood makes one for each token
_ROWS = 256  # of logits at a time


class Cloze(NamedTuple):
    ids: Ids  # a whole sequence, with its frame
    places: Ids  # (P,)
    answers: Ids  # (P,)


class MaskedLanguageModel:
    def __init__(
        self,
        network: MaskedModel,
        tokenizer: Tokenizer,
        dtype: torch.dtype = torch.float32,
        batch_size: int | None = None,
    ) -> None:
        self.network, self.dtype, self.batch_size = network, dtype, batch_size
        self.tokenizer = tokenizer

    @cached_property
    def masker(self) -> Masker:
        """It goes through the whole vocabulary, which a model that only embeds can spare."""
        return Masker(self.tokenizer, MaskingSpec())

    @cached_property
    def room(self) -> int:
        return self.masker.room(self.network.architecture.context)

    def best(self, texts: Sequence[Sequence[int]], top: int) -> list[list[list[tuple[int, float]]]]:
        """For each mask of each text, the likeliest tokens that are text, with their probabilities."""
        masker, arrays = self.masker, [np.array(text, np.int64) for text in texts]
        masks = [np.flatnonzero(text == masker.mask).tolist() for text in arrays]
        clozes = (self._around(text, place) for text, own in zip(arrays, masks, strict=True) for place in own)
        special = torch.from_numpy(~masker.text).to(self.network.backbone.device)

        def likeliest(logits: Tensor, _: Tensor) -> Tensor:
            odds = logits.softmax(1)[:, : len(special)].masked_fill(special, -1)
            return torch.stack(odds.topk(min(top, int((~special).sum()))), 2)

        found = iter(self._read(clozes, likeliest).tolist())
        return [[[(int(token), odds) for odds, token in row] for row in islice(found, len(own))] for own in masks]

    def score(self, sequences: Sequence[NDArray[np.integer]]) -> list[NDArray[np.float32]]:
        """As a LanguageModel's, but each token is hidden in turn, and given the rest of its record on both sides.

        The sum is the pseudo-log-likelihood (Salazar et al., 2020). End tokens part the records, and get zero.
        """
        eos, stream = self.tokenizer.specials.eos, np.concatenate([sequence[1:] for sequence in sequences])
        records = np.split(stream.astype(np.int64), np.flatnonzero(stream == eos) + 1)
        clozes = (self._around(record[:-1], place) for record in records for place in range(len(record) - 1))
        scores = np.zeros(len(stream), np.float32)
        scores[stream != eos] = self._read(clozes, _log_probabilities).numpy()
        return np.split(scores, np.cumsum([len(sequence) - 1 for sequence in sequences])[:-1])

    def evaluate(self, stream: NDArray[np.integer]) -> dict[str, float]:
        """The metrics of all these tokens, in windows that do not overlap."""
        return self.metrics(stream[first : first + self.room] for first in range(0, len(stream), self.room))

    def metrics(self, windows: Iterable[NDArray[np.integer]]) -> dict[str, float]:
        """Under the standard masking, which depends only on a window and its number. None may exceed `room`."""
        unk, counts = self.tokenizer.specials.unk, np.zeros(2)

        def hide(number: int, window: NDArray[np.integer]) -> Cloze:
            masked = self.masker.corrupt(
                self.masker.framed(window[None].astype(np.int64)), np.random.default_rng(number)
            )
            counts[:] += [int(np.count_nonzero(window == unk)), len(window)]
            return Cloze(masked.inputs[0], np.flatnonzero(masked.hidden[0]), masked.targets[masked.hidden])

        def judge(logits: Tensor, answers: Tensor) -> Tensor:
            return torch.stack([-_log_probabilities(logits, answers), logits.argmax(1) == answers], 1)

        judged = self._read((hide(*numbered) for numbered in enumerate(windows)), judge)
        loss, accuracy = judged.reshape(-1, 2).double().mean(0).tolist()
        return {"loss": loss, "accuracy": accuracy, "oov_rate": float(counts[0] / counts[1])}

    def _around(self, text: Ids, place: int) -> Cloze:
        """Of a text that is too long, the stretch that has this place nearest its middle."""
        first = max(0, min(place - self.room // 2, len(text) - self.room))
        [ids], at = (
            self.masker.framed(text[None, first : first + self.room]),
            len(self.masker.frame.start) + place - first,
        )
        ids[at] = self.masker.mask
        return Cloze(ids, np.array([at]), text[place : place + 1])

    def _read(self, clozes: Iterable[Cloze], take: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """What `take` keeps of the logits (P, V) and the answers (P,), for all places in order."""
        network, device, clozes = self.network, self.network.backbone.device, iter(clozes)

        def run(batch: list[int]) -> Sequence[Tensor]:
            ids, places, answers = zip(*(held[index] for index in batch), strict=True)
            (tokens, layout), right = lay_out(ids, device), joined(answers, device)
            with torch.inference_mode(), autocast(device, self.dtype):
                states = network.transform(network.backbone.encode(tokens, layout, layout.flat(places)))
                taken = torch.cat(list(map(take, map(network.head, states.split(_ROWS)), right.split(_ROWS))))
            return taken.cpu().split(list(map(len, places)))

        results = []
        while held := list(islice(clozes, _HELD)):
            results.append(torch.cat(in_like_lengths(run, [len(cloze.ids) for cloze in held], device, self.batch_size)))
        return torch.cat(results) if results else torch.empty(0)


def _log_probabilities(logits: Tensor, answers: Tensor) -> Tensor:
    return logits.gather(1, answers[:, None])[:, 0] - logits.logsumexp(1)
