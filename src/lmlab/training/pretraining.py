"""Learning to predict the next token of a corpus."""

import math

import numpy as np
import torch

from lmlab.bundles.stored import Stored
from lmlab.data import Corpus
from lmlab.data.windows import Lanes, Windows, spread_windows
from lmlab.evaluation.perplexity import Likelihood
from lmlab.models.backbone import Architecture
from lmlab.nn.adapters import plain_weights
from lmlab.objectives.causal import CausalBatch, CausalModel
from lmlab.objectives.language_model import NeuralLanguageModel
from lmlab.training.plan import Course

_CARRIED_WINDOW = 512  # tokens, for a network whose context has no limit


class Pretraining(Course):
    network: CausalModel

    def __init__(self, architecture: Architecture, corpus: Corpus, batch_size: int, seed: int) -> None:
        self.network = network = CausalModel(architecture, corpus.tokenizer.size)
        if network.head.bias is not None:
            network.head.prime(torch.from_numpy(corpus.train.counts(corpus.tokenizer.size)))
        self.corpus, self.batch_size, self.seed, self.carried = corpus, batch_size, seed, network.backbone.carried
        self.windows = (Windows if self.carried is None else Lanes)(
            corpus.train, architecture.context, batch_size, seed
        )
        self.batch_tokens, self.epoch_tokens = self.windows.batch_tokens, self.windows.epoch_tokens
        self.length, self.parameters = self.windows.length, network.count_parameters()

    def batch(self, step: int) -> CausalBatch:
        return CausalBatch(*map(torch.from_numpy, self.windows.batch(step)))

    def validate(self, dtype: torch.dtype, tokens: int) -> dict[str, float] | None:
        """The words and bytes of the sample are estimated from the whole split's."""
        if not (store := self.corpus.val):
            return None
        model = NeuralLanguageModel(self.network, dtype)
        windows = spread_windows(store, _CARRIED_WINDOW if model.carries else model.context, tokens)
        scores = np.concatenate(model.score(windows))
        share = len(scores) / (len(store.tokens) - 1)
        total = Likelihood.of(
            np.concatenate([window[1:] for window in windows]),
            scores,
            words=math.ceil(share * (store.words + store.documents)),
            bytes=math.ceil(share * store.bytes),
            unk=self.corpus.tokenizer.specials.unk,
        )
        return total.metrics()

    def stored(self) -> Stored:
        network, corpus = self.network, self.corpus
        return Stored(network.architecture, corpus.tokenizer, plain_weights(network), "clm", unit=corpus.unit)
