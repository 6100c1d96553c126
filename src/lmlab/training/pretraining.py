"""Learning from plain text, from random weights or from a model that was pre-trained before."""

import math
from abc import abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Literal, TypeVar

import numpy as np
import torch

from lmlab.bundles.neural import NoRandomWeights, load_weights
from lmlab.bundles.stored import PAIR_WEIGHTS, Stored
from lmlab.data import Corpus, TokenStore
from lmlab.data.masking import Masker, MaskingSpec
from lmlab.data.windows import Lanes, Windows, spread_windows
from lmlab.errors import LmlabError
from lmlab.evaluation.perplexity import Likelihood
from lmlab.models.backbone import Architecture
from lmlab.objectives.causal import CausalBatch, CausalModel
from lmlab.objectives.cloze import MaskedLanguageModel
from lmlab.objectives.language_model import NeuralLanguageModel
from lmlab.objectives.masked import MaskedBatch, MaskedModel
from lmlab.objectives.network import VocabularyNetwork
from lmlab.objectives.two_way import TwoWayBatch, TwoWayModel
from lmlab.text.spelling import as_listed
from lmlab.training import assembly
from lmlab.training.plan import Course
from lmlab.training.settings import AdapterSpec

N = TypeVar("N", bound=VocabularyNetwork)

_CARRIED_WINDOW = 512  # tokens, for a network whose context has no limit
_STEPS, _MOST_TOKENS = 400, 65_536  # batch_size=auto leaves an epoch so many steps, of at most so many tokens


class Pretraining(Course):
    """`context` is the length of a sequence, which may be less than the network could read."""

    network: VocabularyNetwork

    def __init__(
        self,
        corpus: Corpus,
        start: Stored,
        context: int,
        adapter: AdapterSpec,
        batch_size: int | Literal["auto"],
        seed: int,
        masking: MaskingSpec,
    ) -> None:
        self.corpus, self.seed, self.context, self.masking = corpus, seed, context, masking
        trained = bool(start.weights)
        self.continued = trained and corpus.val is not None
        self.model = replace(start, weights={}, tokenizer=corpus.tokenizer, unit=corpus.unit)
        if batch_size == "auto":
            batch_size = max(1, min(len(corpus.train.tokens) // _STEPS, _MOST_TOKENS) // context)
        self.batch_size = batch_size
        self.network = network = self._build(start)
        network.backbone.bind(corpus.tokenizer)
        if network.head.bias is not None:
            counts = torch.from_numpy(corpus.train.counts(len(network.head.bias)))
            network.head.prime(counts, keep_bias=trained)
        self.parameters = network.count_parameters()
        rates = assembly.usual_rates(network, adapter, trained)
        self.rates = rates | {"head_scale": rates["embedding_scale"]}  # The head is no newer than the table.
        assembly.adapt(network, adapter, trained)
        self.windows = self._windows()
        self.epoch_tokens = self.windows.epoch_tokens
        self.batch_tokens, self.length = self.windows.batch_tokens, self.windows.length

    def validate(self, dtype: torch.dtype, tokens: int) -> dict[str, float] | None:
        return self._measure(self.corpus.val, dtype, tokens) if self.corpus.val else None

    def _loaded(self, build: Callable[[Architecture, int], N], start: Stored) -> N:
        with NoRandomWeights() if start.weights else nullcontext():
            network = build(start.architecture, start.vocabulary)
        if start.weights:
            load_weights(network, start.weights, start.parent, copy=True)
        return network

    @abstractmethod
    def _build(self, start: Stored) -> VocabularyNetwork: ...

    def _windows(self) -> Windows:
        return Windows(self.corpus.train, self.context, self.batch_size, self.seed)

    @abstractmethod
    def _measure(self, store: TokenStore, dtype: torch.dtype, tokens: int) -> dict[str, float]: ...


class CausalPretraining(Pretraining):
    network: CausalModel

    def batch(self, step: int) -> CausalBatch:
        return CausalBatch(*map(torch.from_numpy, self.windows.batch(step)))

    def _build(self, start: Stored) -> CausalModel:
        network = self._loaded(CausalModel, start)
        self.carried = network.backbone.carried
        return network

    def _windows(self) -> Windows:
        kind = Windows if self.carried is None else Lanes
        return kind(self.corpus.train, self.context, self.batch_size, self.seed)

    def _measure(self, store: TokenStore, dtype: torch.dtype, tokens: int) -> dict[str, float]:
        """The words and bytes of the sample are estimated from the whole split's."""
        model, tokenizer = NeuralLanguageModel(self.network, dtype), self.corpus.tokenizer
        windows = spread_windows(store, _CARRIED_WINDOW if model.carries else self.context, tokens)
        scores = np.concatenate(model.score(windows))
        share = len(scores) / (len(store.tokens) - 1)
        total = Likelihood.of(
            as_listed(np.concatenate([window[1:] for window in windows]), tokenizer),
            scores,
            words=math.ceil(share * (store.words + store.documents)),
            bytes=math.ceil(share * store.bytes),
            unk=tokenizer.specials.unk,
        )
        return total.metrics()


class TwoWayPretraining(CausalPretraining):
    """No state is carried between windows, as none will be between a task's texts."""

    def batch(self, step: int) -> TwoWayBatch:
        return TwoWayBatch(*map(torch.from_numpy, self.windows.batch(step)))

    def _build(self, start: Stored) -> TwoWayModel:
        return self._loaded(TwoWayModel, start)


class MaskedPretraining(Pretraining):
    network: MaskedModel

    def batch(self, step: int) -> MaskedBatch:
        return MaskedBatch.of(self.masker.batch(self.windows, step))

    def _build(self, start: Stored) -> MaskedModel:
        """A source's weights for pairs are trained on if pairs are asked for, and else handed on as they are."""
        pairs = start.part(PAIR_WEIGHTS)
        network = self._loaded(MaskedModel, start.without(PAIR_WEIGHTS))
        self.model.weights.update(pairs)
        self.masker = Masker(self.corpus.tokenizer, self.masking)
        if self.masking.next_sentence:
            if getattr(start.architecture, "pooler", None) != "tanh" or start.family not in (None, "bert"):
                raise LmlabError("masking.next_sentence=true is for BERT itself, which has a head for it. Leave it out")
            network.add_pairs()
            network.load_state_dict(pairs, strict=False)
        return network

    def _windows(self) -> Windows:
        return Windows(self.corpus.train, self.masker.room(self.context), self.batch_size, self.seed)

    def _measure(self, store: TokenStore, dtype: torch.dtype, tokens: int) -> dict[str, float]:
        model = MaskedLanguageModel(self.network, self.corpus.tokenizer, dtype)
        return model.metrics(window[1:] for window in spread_windows(store, model.masker.room(self.context), tokens))


COURSES: dict[str, type[Pretraining]] = {"clm": CausalPretraining, "mlm": MaskedPretraining, "bilm": TwoWayPretraining}
