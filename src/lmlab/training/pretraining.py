"""Learning from plain text, from random weights or from a model that was pre-trained before."""

import math
from abc import abstractmethod
from dataclasses import replace
from typing import Literal, cast

import numpy as np
import torch
from msgspec import structs

from lmlab.bundles.neural import assemble
from lmlab.bundles.stored import PAIR_WEIGHTS, Stored
from lmlab.data import Corpus, TokenStore
from lmlab.data.masking import Masker, MaskingSpec
from lmlab.data.noise import NoiseSpec
from lmlab.data.windows import Lanes, Windows, spread_windows
from lmlab.errors import LmlabError
from lmlab.evaluation.perplexity import Likelihood
from lmlab.hardware import Hardware
from lmlab.objectives.causal import CausalBatch, CausalModel
from lmlab.objectives.cloze import MaskedLanguageModel
from lmlab.objectives.denoiser import Denoiser
from lmlab.objectives.language_model import NeuralLanguageModel
from lmlab.objectives.masked import MaskedBatch, MaskedModel
from lmlab.objectives.network import VocabularyNetwork
from lmlab.objectives.pairs import PairBatch, PairModel
from lmlab.objectives.translator import Translator
from lmlab.objectives.two_way import TwoWayBatch
from lmlab.text.spelling import as_listed
from lmlab.training.adaptation import adapt
from lmlab.training.plan import Course
from lmlab.training.settings import AdapterSpec

_CARRIED_WINDOW = 512  # tokens, for a network whose context has no limit
_STEPS, _MOST_TOKENS = 400, 65_536  # batch_size=auto leaves an epoch so many steps, of at most so many tokens
# Networks are pre-trained in batches of about one token for so many weights. The noise of smaller ones would undo that.
_WEIGHTS_A_TOKEN = 1600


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
        noise: NoiseSpec,
    ) -> None:
        self.corpus, self.seed, self.context, self.masking, self.noise = corpus, seed, context, masking, noise
        trained = bool(start.weights)
        self.continued = trained and corpus.val is not None
        self.model = replace(start, weights={}, tokenizer=corpus.tokenizer, unit=corpus.unit)
        if batch_size == "auto":
            batch_size = max(1, min(len(corpus.train.tokens) // _STEPS, _MOST_TOKENS) // context)
        self.batch_size = batch_size
        self.model.weights.update(start.part(PAIR_WEIGHTS))  # They are handed on, unless they are trained on.
        network = assemble(replace(start, tokenizer=corpus.tokenizer), start.parent, training=True)
        self.network = network = cast(VocabularyNetwork, network)
        network.head.centred = trained
        self.windows = self._set_up()
        if network.head.bias is not None and (network.head.samples or not trained):
            counts = torch.from_numpy(corpus.train.counts(len(network.head.bias)))
            network.head.prime(counts, keep_bias=trained)
        self.parameters = network.count_parameters()
        self.rates = adapt(network, adapter, trained)
        self.epoch_tokens = self.windows.epoch_tokens
        self.batch_tokens, self.length = self.windows.batch_tokens, self.windows.length
        if trained and adapter.kind == "none":
            self.rates["lr"] *= min(1.0, self.batch_tokens * _WEIGHTS_A_TOKEN / self.parameters) ** 0.5

    def validate(self, hardware: Hardware, tokens: int) -> dict[str, float] | None:
        return self._measure(self.corpus.val, hardware.dtype, tokens) if self.corpus.val else None

    @abstractmethod
    def _set_up(self) -> Windows:
        """Finish the network, and give the order of its data."""

    @abstractmethod
    def _measure(self, store: TokenStore, dtype: torch.dtype, tokens: int) -> dict[str, float]: ...


class CausalPretraining(Pretraining):
    network: CausalModel

    def batch(self, step: int) -> CausalBatch:
        return CausalBatch(*map(torch.from_numpy, self.windows.batch(step)))

    def _set_up(self) -> Windows:
        self.carried = self.network.backbone.carried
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

    def _set_up(self) -> Windows:
        return Windows(self.corpus.train, self.context, self.batch_size, self.seed)


class MaskedPretraining(Pretraining):
    network: MaskedModel

    def batch(self, step: int) -> MaskedBatch:
        return MaskedBatch.of(self.masker.batch(self.windows, step), self.windows.batch_tokens)

    def _set_up(self) -> Windows:
        self.masker = Masker(self.corpus.tokenizer, self.masking)
        if self.masking.next_sentence:
            if getattr(self.model.architecture, "pooler", None) != "tanh" or self.model.family not in (None, "bert"):
                raise LmlabError("masking.next_sentence=true is for BERT itself, which has a head for it. Leave it out")
            self.network.add_pairs()
            self.network.load_state_dict(self.model.weights, strict=False)
        return Windows(self.corpus.train, self.masker.room(self.context), self.batch_size, self.seed)

    def _measure(self, store: TokenStore, dtype: torch.dtype, tokens: int) -> dict[str, float]:
        model = MaskedLanguageModel(self.network, self.corpus.tokenizer, dtype)
        return model.metrics(window[1:] for window in spread_windows(store, model.masker.room(self.context), tokens))


class Denoising(Pretraining):
    network: PairModel

    def batch(self, step: int) -> PairBatch:
        return self.denoiser.batch(self.windows.batch(step)[1], [self.seed, step])

    def _set_up(self) -> Windows:
        assert self.model.pairs
        pairs = structs.replace(self.model.pairs, usual=self.context, longest=self.context)
        self.model = replace(self.model, pairs=pairs)
        self.denoiser = Denoiser(self.corpus.tokenizer, pairs, self.noise, self.context)
        return Windows(self.corpus.train, self.denoiser.room, self.batch_size, self.seed)

    def _measure(self, store: TokenStore, dtype: torch.dtype, tokens: int) -> dict[str, float]:
        translator = Translator(self.network, self.corpus.tokenizer, self.denoiser.spec, dtype)
        windows = [window[1:] for window in spread_windows(store, self.denoiser.room, tokens)]
        return self.denoiser.metrics(translator, windows)


COURSES: dict[str, type[Pretraining]] = {
    "clm": CausalPretraining,
    "mlm": MaskedPretraining,
    "bilm": TwoWayPretraining,
    "denoise": Denoising,
}
