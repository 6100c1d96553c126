"""The Transformer as first published (Vaswani et al., 2017): a stack that reads the source both ways, and one that
writes the target from left to right and in every block attends to the first.

T5 (Raffel et al., 2020), BART (Lewis et al., 2020) and UL2 (Tay et al., 2023) are settings of the same spec. What sets
them apart is how they corrupt their text: see data/noise.
"""

from msgspec.structs import force_setattr, replace
from torch import Tensor

from lmlab.errors import LmlabError
from lmlab.models import initialisation
from lmlab.models.backbone import ARCHITECTURES, Backbone, EncoderDecoder, Output, Sources
from lmlab.models.transformer import Stack, Transformer, TransformerSpec
from lmlab.nn.attention import View
from lmlab.nn.cache import Cache
from lmlab.nn.layout import Layout
from lmlab.nn.vocabulary import VocabularyHead


@ARCHITECTURES.register("encoder_decoder")
class EncoderDecoderSpec(TransformerSpec, frozen=True):
    """`layers` and `causal` are the encoder's. Both stacks read one embedding table, and each has its own positions."""

    writes_targets = True

    causal: bool = False
    decoder_layers: int = 0  # 0: as many

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.decoder_layers < 0:
            raise LmlabError(f"model.decoder_layers is {self.decoder_layers}, but can't be negative")
        force_setattr(self, "decoder_layers", self.decoder_layers or self.layers)

    @property
    def limit(self) -> int | None:
        return None if self.positions == "relative" else self.context

    def build(self, vocabulary: int) -> "TwoStacks":
        return TwoStacks(self, vocabulary)

    def head(self, backbone: Backbone, vocabulary: int) -> VocabularyHead:
        return VocabularyHead(self.head_weight(backbone), bias=self.bias)


class TwoStacks(Transformer, EncoderDecoder):
    def __init__(self, spec: EncoderDecoderSpec, vocabulary: int) -> None:
        super().__init__(spec, vocabulary)
        self.direction = "encoder_decoder"
        self.decoder = Stack(replace(spec, causal=True, layers=spec.decoder_layers), cross=True)
        firsts, positions = (self.blocks[0], self.decoder.blocks[0]), (self.positions, self.decoder.positions)
        initialisation.wire_source(spec.init, self.embedding, *firsts, self.geometry, *positions)

    def remember(self, tokens: Tensor, layout: Layout) -> Sources:
        hidden = self(tokens, layout).hidden
        return Sources.of([block.cross.remember(hidden, layout) for block in self.decoder.blocks], layout)

    def decode(
        self,
        tokens: Tensor,
        layout: Layout,
        sources: Sources,
        readers: Layout,
        state: Cache | None,
        *,
        trace: bool = False,
    ) -> Output:
        view = View(readers, None, sources.padding, False, [] if trace else None)
        layers = [(view, keys, values) for keys, values in sources.layers]
        output = self.decoder.read(self.embedding(tokens), layout, state, trace, sources=layers)
        return Output(output.hidden, state, output.layers, output.attention, view.weights)

    def empty_state(self) -> Cache:
        return self.decoder.empty_state()
