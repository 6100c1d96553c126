"""Windows of plain text as pairs for an encoder-decoder."""

from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from lmlab.data.noise import MODES, SENTINELS, Kind, Noise, NoiseSpec
from lmlab.errors import LmlabError
from lmlab.interfaces import Tokenizer
from lmlab.objectives.pair_spec import PairSpec
from lmlab.objectives.pairs import PairBatch
from lmlab.objectives.translator import Translator


def with_noise(spec: PairSpec, kind: Kind, vocabulary: int) -> PairSpec:
    """For a new network, whose embedding table gets rows for the noise's tokens after the `vocabulary`."""
    sentinels = range(vocabulary, vocabulary + SENTINELS * (kind != "infilling"))
    modes = range(sentinels.stop, sentinels.stop + len(MODES) * (kind == "mixture"))
    return replace(spec, noise=kind, sentinels=tuple(sentinels), modes=tuple(modes))


class Denoiser:
    def __init__(self, tokenizer: Tokenizer, spec: PairSpec, noise: NoiseSpec, context: int) -> None:
        self.tokenizer, self.spec, self.frame = tokenizer, spec, tokenizer.frame
        self.noise = Noise(replace(noise, kind=spec.noise), tokenizer, spec.sentinels, spec.modes)
        self.room = context - max(len(self.frame.start) + len(self.frame.end), len(spec.opening)) - 1
        if self.room < 2:
            raise LmlabError(f"{context} tokens leave no room for text. Raise model.context")

    def batch(self, windows: Iterable[NDArray[np.integer]], seed: Sequence[int]) -> PairBatch:
        """Each window's noise depends on the seed and its number alone."""
        sources, targets, tokens = [], [], 0
        for number, window in enumerate(windows):
            source, target = self.noise(window.astype(np.int64), np.random.default_rng([*seed, number]))
            sources.append([*self.frame.start, *source.tolist(), *self.frame.end])
            targets.append([*target.tolist(), self.tokenizer.specials.eos])
            tokens += len(window)
        return PairBatch(sources, targets, self.spec.opening, tokens)

    def metrics(self, translator: Translator, windows: Sequence[NDArray[np.integer]]) -> dict[str, float]:
        batch, unk = self.batch(windows, [0]), self.tokenizer.specials.unk
        unknown = sum(int(np.count_nonzero(window == unk)) for window in windows)
        return {"loss": translator.mean_loss(batch.sources, batch.targets), "oov_rate": unknown / batch.tokens}


def evaluate_denoising(translator: Translator, stream: NDArray[np.integer]) -> dict[str, float]:
    """The metrics of all these tokens under the model's usual noise, in windows that do not overlap."""
    denoiser = Denoiser(translator.tokenizer, translator.spec, NoiseSpec(), translator.spec.longest)
    starts = range(0, len(stream), denoiser.room)
    return denoiser.metrics(translator, [stream[first : first + denoiser.room] for first in starts])
