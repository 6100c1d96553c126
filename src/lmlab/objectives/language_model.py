"""The LanguageModel contract for every neural decoder, whether its context has a limit or not.

Shapes: B sequences, V vocabulary entries.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lmlab.hardware import autocast
from lmlab.models.backbone import Memory
from lmlab.nn.layout import Layout, joined, lay_out
from lmlab.objectives.answers import answer_states
from lmlab.objectives.causal import CausalModel
from lmlab.objectives.rows import in_like_lengths, tokens_a_pass
from lmlab.text.chat import Turns, shared_length

_STRETCH = 32  # tokens: a carried state reads at least so many at a time


@dataclass
class DecoderState:
    memory: Memory
    windows: list[list[int]]  # the tokens that each row's memory holds

    def select(self, rows: Tensor) -> Self:
        with torch.inference_mode():
            return type(self)(self.memory.select(rows), [self.windows[row].copy() for row in rows.tolist()])


class _Window(NamedTuple):
    tokens: NDArray[np.integer]  # the inputs and one more
    scores: NDArray[np.float32]  # where the log-probabilities of its last targets go


class NeuralLanguageModel:
    def __init__(self, network: CausalModel, dtype: torch.dtype = torch.float32, batch_size: int | None = None) -> None:
        self.network, self.dtype, self.batch_size = network, dtype, batch_size
        self.carries = network.backbone.carried is not None
        self.context = sys.maxsize if self.carries else network.architecture.context
        self.device = network.head.weight.device
        self._tokens = tokens_a_pass(self.device)

    def score(self, sequences: Sequence[NDArray[np.integer]]) -> list[NDArray[np.float32]]:
        """Past the context, windows overlap by half, so each token has at least half of one."""
        scores = [np.empty(max(0, len(sequence) - 1), np.float32) for sequence in sequences]
        longest_first = sorted(zip(sequences, scores, strict=True), key=lambda pair: -len(pair[0]))
        windows = (window for sequence, out in longest_first for window in self._windows(sequence, out))
        with self._inference():
            for first in windows:
                columns = min(len(first.scores), _STRETCH) if self.carries else len(first.tokens) - 1
                rows = self.batch_size or max(1, self._tokens // columns)
                (self._score_in_stretches if self.carries else self._score)([first, *islice(windows, rows - 1)])
        return scores

    def judge(self, sequences: Sequence[list[int]], firsts: Sequence[int]) -> list[tuple[float, bool]]:
        """The log-probability of each sequence from this place on, and whether greedy search would write just that.

        Of a sequence longer than the context, the end is read.
        """
        rows = []
        for ids, first in zip(sequences, firsts, strict=True):
            lost = max(0, len(ids) - 1 - self.context)
            rows.append(Turns(ids[lost:], list(range(max(1, first - lost), len(ids) - lost))))

        def run(batch: list[int]) -> Iterator[tuple[float, bool]]:
            hidden, targets = answer_states(self.network, own := [scored[at] for at in batch])
            logits, sizes = self.network.head(hidden), [len(row.answers) for row in own]
            wanted = logits.gather(1, targets[:, None])[:, 0]
            parts = (
                (wanted - logits.logsumexp(1)).split(sizes),
                (self.network.head.best(hidden, logits) == targets).split(sizes),
            )
            return ((scores.sum().item(), bool(best.all())) for scores, best in zip(*parts, strict=True))

        scored = [row for row in rows if row.answers]
        with self._inference():
            found = iter(in_like_lengths(run, [len(row.ids) for row in scored], self.device, self.batch_size))
        return [next(found) if row.answers else (0.0, True) for row in rows]

    def start(self, prompts: Sequence[Sequence[int]]) -> tuple[Tensor, DecoderState]:
        """Of a prompt longer than the context, the end is read."""
        windows = [list(prompt[-self.context :]) for prompt in prompts]
        with self._inference():
            hidden, memory = self._read(windows)
            return self.network.head(hidden), DecoderState(memory, windows)

    def go_on(self, state: DecoderState, prompt: Sequence[int]) -> tuple[Tensor, DecoderState]:
        """`start` for one prompt, without reading again the beginning that it shares with the text of this state."""
        [window] = state.windows
        shared = shared_length(window, prompt[:-1])
        if not shared or len(prompt) > self.context or (self.carries and shared < len(window)):
            return self.start([prompt])  # A cache can drop its end, but a carried state can't.
        with self._inference():
            layout = Layout.of([len(prompt) - shared], self.device, [shared])
            output = self.network.backbone(torch.tensor(prompt[shared:], device=self.device), layout, state.memory)
            return self.network.head(output.hidden[-1:]), DecoderState(output.state, [list(prompt)])

    def step(self, tokens: Tensor, state: Any) -> tuple[Tensor, DecoderState]:
        """A row whose context is full forgets the older half and reads the rest again."""
        windows = state.windows
        full = [row for row, window in enumerate(windows) if len(window) == self.context]
        starts = [len(window) % self.context for window in windows]
        for window, token in zip(windows, tokens.tolist(), strict=True):
            window.append(token)
        with self._inference():
            output = self.network.backbone(
                tokens.to(self.device), Layout.of([1] * len(windows), self.device, starts), state.memory
            )
            if full:
                for row in full:
                    del windows[row][: -(self.context // 2 + 1)]
                rows = torch.tensor(full, device=self.device)
                output.hidden[rows], memory = self._read([windows[row] for row in full])
                output.state.overwrite(rows, memory)
            return self.network.head(output.hidden), DecoderState(output.state, windows)

    def _read(self, windows: list[list[int]]) -> tuple[Tensor, Memory]:
        """Each window's last hidden state, and the memory of them all. A carried state reads them in stretches."""
        size = max(_STRETCH, self._tokens // len(windows)) if self.carries else self.context
        hidden, memory = self._read_on([window[:size] for window in windows], self.network.backbone.empty_state())
        for done in range(size, max(map(len, windows)), size):
            longer = [row for row, window in enumerate(windows) if len(window) > done]
            rows = torch.tensor(longer, device=self.device)
            hidden[rows], moved = self._read_on(
                [windows[row][done : done + size] for row in longer], memory.select(rows)
            )
            memory.overwrite(rows, moved)
        return hidden, memory

    def _read_on(self, windows: list[list[int]], memory: Memory) -> tuple[Tensor, Memory]:
        output = self.network.backbone(*lay_out(windows, self.device), memory)
        return output.hidden[[end - 1 for end in accumulate(map(len, windows))]], output.state

    def _windows(self, sequence: NDArray[np.integer], scores: NDArray[np.float32]) -> Iterator[_Window]:
        done = 0
        while done < len(scores):
            end = min(len(scores), done + (max(1, self.context // 2) if done else self.context))
            yield _Window(sequence[max(0, end - self.context) : end + 1], scores[done:end])
            done = end

    def _score_in_stretches(self, windows: list[_Window]) -> None:
        """Whole sequences, longest first, so that those which go on are always the first rows."""
        memory, done = self.network.backbone.empty_state(), 0
        while windows := [window for window in windows if len(window.scores) > done]:
            end = done + max(_STRETCH, self._tokens // len(windows))
            stretches = [_Window(tokens[done : end + 1], scores[done:end]) for tokens, scores in windows]
            memory = self._score(stretches, memory.select(torch.arange(len(windows), device=self.device)))
            done = end

    def _score(self, windows: list[_Window], memory: Memory | None = None) -> Any:
        backbone, counts = self.network.backbone, [len(window.scores) for window in windows]
        inputs, layout = lay_out([window.tokens[:-1] for window in windows], self.device)
        targets = joined([window.tokens[-len(window.scores) :] for window in windows], self.device)
        if sum(counts) < len(inputs):  # The halves that are only context need not pass the last block.
            scored = [np.arange(size - count, size) for size, count in zip(layout.sizes, counts, strict=True)]
            hidden = backbone.encode(inputs, layout, layout.flat(scored))
        else:
            output = backbone(inputs, layout, memory)
            hidden, memory = output.hidden, output.state
        scores = self.network.head.log_probabilities(hidden, targets).cpu()
        for window, part in zip(windows, scores.split(counts), strict=True):
            window.scores[:] = part.numpy()
        return memory

    @contextmanager
    def _inference(self) -> Iterator[None]:
        with torch.inference_mode(), autocast(self.device, self.dtype):
            yield
