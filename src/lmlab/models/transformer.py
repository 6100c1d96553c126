"""A stack of Transformer blocks that reads left to right (Radford et al., 2018) or both ways (Devlin et al., 2019).

GPT-2, lmlab's own GPT, BERT and the Hugging Face families are settings of one spec: see conf/model and bundles/hf.

Shapes: N tokens, D features.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

from msgspec import UNSET, UnsetType, to_builtins
from msgspec.structs import force_setattr
from torch import Tensor, nn

from lmlab.errors import LmlabError
from lmlab.hardware import Kernel
from lmlab.models import initialisation
from lmlab.models.backbone import ARCHITECTURES, Architecture, Backbone, Output
from lmlab.nn.attention import Attention, CrossAttention, Heads, HeadShape, View
from lmlab.nn.block import Block
from lmlab.nn.cache import Cache, LayerCache
from lmlab.nn.dropout import Dropout
from lmlab.nn.feed_forward import Activation, FeedForward
from lmlab.nn.layout import Layout
from lmlab.nn.norms import RMSNorm
from lmlab.nn.positions import POSITIONS, Geometry
from lmlab.nn.variants import STANDARD, parse_variant
from lmlab.specs import Count, Fraction, Positive

_HEAD_WIDTH = 64


@ARCHITECTURES.register("transformer")
class TransformerSpec(Architecture, frozen=True):
    layers: Count
    expansion: Positive  # the feed-forward network's width over the model's
    activation: Activation
    gated: bool
    norm: Literal["layer", "rms"]
    norm_eps: Positive
    qk_norm: bool
    bias: bool
    positions: str
    position_base: Positive
    dropout: Fraction
    init: initialisation.Scheme
    # Zero stands for "the usual", which is filled in at once so that a bundle holds the number.
    heads: int = 0
    kv_heads: int = 0
    head_width: int = 0
    attention_scale: float = 0.0
    causal: bool = True
    post_norm: bool = False  # after the embeddings and each half of a block, and so none at the end
    segments: int = 0  # kinds of segment with an embedding of their own
    position_offset: int = 0  # unused rows at the start of the table of learned positions
    attention_dropout: Fraction | None = None  # None: as `dropout`
    pooler: Literal["tanh", "relu"] | None = None  # the activation of the layer that its classifiers start with
    scaled_embeddings: bool = False  # by the root of the width, so that a tied table suits both of its uses
    # A variant's kind, alone or with its settings. The standard is left unset, and so out of bundles and fingerprints.
    attention: str | dict[str, Any] | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        for name in ("heads", "kv_heads", "head_width", "attention_scale", "segments", "position_offset"):
            if getattr(self, name) < 0:
                raise LmlabError(f"model.{name} is {getattr(self, name)}, but can't be negative")
        usual = max(1, self.width // (self.head_width or _HEAD_WIDTH))
        heads = self.heads or max(count for count in range(1, usual + 1) if self.width % count == 0)
        if self.width % heads and not self.head_width:
            raise LmlabError(f"model.heads={heads} does not divide model.width={self.width}. Change one of them")
        force_setattr(self, "heads", heads)
        force_setattr(self, "kv_heads", self.kv_heads or heads)
        force_setattr(self, "head_width", self.head_width or self.width // heads)
        force_setattr(self, "attention_scale", self.attention_scale or self.head_width**-0.5)
        if heads % self.kv_heads:
            raise LmlabError(f"model.kv_heads={self.kv_heads} does not divide model.heads={heads}. Change one of them")
        variant = {"kind": self.attention} if isinstance(self.attention, str) else self.variant
        if variant is not None:
            settings = to_builtins(parse_variant(variant)[1])  # with the defaults, which the variant's file may change
            variant = None if variant["kind"] == STANDARD else {"kind": variant["kind"], **settings}
        force_setattr(self, "attention", variant or UNSET)
        POSITIONS[self.positions]
        if self.positions == "rope" and self.head_width % 2:
            raise LmlabError(
                f"model.positions=rope turns pairs of features, but a head has {self.head_width}. "
                "Change model.width, model.heads or model.head_width"
            )

    @property
    def variant(self) -> dict[str, Any] | None:
        return self.attention if isinstance(self.attention, dict) else None

    @property
    def hidden(self) -> int:
        return max(1, round(self.expansion * self.width))

    def build(self, vocabulary: int) -> "Transformer":
        return Transformer(self, vocabulary)


class Stack(nn.Module):
    """The blocks, with what comes between the embedding table and them. With `cross` they also attend to a source."""

    def __init__(self, spec: TransformerSpec, cross: bool = False) -> None:
        super().__init__()
        self.spec, norm = spec, partial(nn.LayerNorm if spec.norm == "layer" else RMSNorm, eps=spec.norm_eps)
        self.shape = shape = HeadShape(
            spec.width,
            spec.heads,
            spec.kv_heads,
            spec.head_width,
            scale=spec.attention_scale,
            head_norm=norm if spec.qk_norm else nn.Identity,
            bias=spec.bias,
            dropout=spec.dropout if spec.attention_dropout is None else spec.attention_dropout,
        )
        scale = initialisation.embedding_scale(spec.init, spec.tied and not spec.scaled_embeddings, spec.width)
        sizes = (spec.context, spec.width, spec.heads, spec.head_width)
        self.geometry = Geometry(*sizes, spec.position_base, scale, spec.position_offset, spec.causal)
        self.positions = POSITIONS[spec.positions](self.geometry)
        self.segments = nn.Embedding(spec.segments, spec.width) if spec.segments else None
        if self.segments is not None:
            nn.init.normal_(self.segments.weight, std=scale * (spec.init != "neighbours"))
        self.dropout = Dropout(spec.dropout)
        variant, settings = parse_variant(spec.variant) if spec.variant else (None, None)
        self.packs = not self.positions.biased and (variant is None or variant.packs)
        self.plain = not self.positions.biased and variant is None  # whether no layer holds a tensor of all scores
        blocks = [
            Block(
                variant(shape, settings) if variant else Attention(shape),
                CrossAttention(shape) if cross else None,
                FeedForward(spec.width, spec.hidden, spec.activation, spec.gated, spec.bias),
                partial(norm, spec.width),
                spec.dropout,
                spec.post_norm,
            )
            for _ in range(spec.layers)
        ]
        self.blocks: Any = nn.ModuleList(blocks)
        self.norm = norm(spec.width)
        initialisation.initialise(spec.init, blocks, self.geometry)

    def read(
        self,
        x: Tensor,
        layout: Layout,
        state: Cache | None = None,
        trace: bool = False,
        wanted: Tensor | None = None,
        sources: Sequence[tuple[View, Tensor, Tensor]] | None = None,
    ) -> Output:
        """From the tokens' vectors (N, D). `sources` has what each layer's cross-attention takes."""
        spec = self.spec
        view = View.of(layout, self.positions, spec.causal, [] if trace else None, explicit=bool(spec.variant))
        x = x * spec.width**0.5 if spec.scaled_embeddings else x
        if self.segments is not None:
            paired = layout.segments is not None and spec.segments > 1
            x = x + (self.segments(layout.segments) if paired else self.segments.weight[0])
        x = self.positions.embed(x, layout)
        x = self.dropout(self.norm(x) if spec.post_norm else x)
        layers = [x] if trace else None
        for index, block in enumerate(self.blocks):
            last = index == spec.layers - 1
            x = block(x, view, state and state.layers[index], wanted if last else None, sources and sources[index])
            if layers:
                layers.append(x)
        return Output(x if spec.post_norm else self.norm(x), state, layers, view.weights)

    def empty_state(self) -> Cache:
        return Cache([LayerCache() for _ in self.blocks])


class Transformer(Stack, Backbone):
    def __init__(self, spec: TransformerSpec, vocabulary: int) -> None:
        super().__init__(spec)
        self.width, self.direction = spec.width, "causal" if spec.causal else "bidirectional"
        # The blocked kernel is causal, and has neither dropout nor a bias.
        self.kernels = ("fused", "blocked") if self.plain and spec.causal and not self.shape.dropout else ("fused",)
        self.embedding = nn.Embedding(vocabulary, spec.width)
        nn.init.normal_(self.embedding.weight, std=self.geometry.scale / spec.width ** (0.5 * spec.scaled_embeddings))
        initialisation.wire(spec.init, self.embedding, self.blocks, self.geometry, self.positions)

    def forward(self, tokens: Tensor, layout: Layout, state: Cache | None = None, *, trace: bool = False) -> Output:
        return self.read(self.embedding(tokens), layout, state, trace)

    def encode(self, tokens: Tensor, layout: Layout, wanted: Tensor | None = None) -> Tensor:
        if layout.slots is not None and self.packs:
            layout = layout.packed()
        return self.read(self.embedding(tokens), layout, wanted=wanted).hidden

    def flops_per_token(self, length: int) -> int:
        """Six for each weight, and attention counted as if unmasked (Chowdhery et al., 2022, appendix B)."""
        weights = sum(module.weight.numel() for module in self.modules() if isinstance(module, nn.Linear))
        return 6 * weights + 12 * self._attentions() * self.spec.heads * self.spec.head_width * length

    def activations_per_token(self) -> int:
        spec = self.spec
        scores = 0 if self.plain else 4 * spec.heads * spec.context
        each = (12 + 8 * spec.qk_norm) * spec.width + (2 + 2 * spec.gated) * spec.hidden + scores
        return self._attentions() * each

    def _attentions(self) -> int:
        return sum(isinstance(module, Heads) for module in self.modules())

    def accelerate(self, attention: Kernel | None, compiled: bool) -> None:
        for module in self.modules():
            if attention and isinstance(module, Attention):
                module.kernel = attention
            # The blocks share their code, so one is compiled and the rest reuse it.
            if compiled and isinstance(module, Block):
                module.compile(dynamic=False if self.spec.causal else None)  # The number of masks varies.
