"""Where the weights of T5 and BART differ from ours by more than their names. Each function changes what it is given.

T5 divides the decoder's output by the root of the width, where we multiply the embeddings by it: so its tables are ours
times that root. It does not scale attention at all, so its queries are ours times our scale.
"""

import torch
from msgspec.structs import replace
from torch import Tensor

from lmlab.bundles.hf.config import Unsupported
from lmlab.bundles.hf.families import Family
from lmlab.bundles.stored import TABLE
from lmlab.models.transformer import TransformerSpec

_SHARED = "shared.weight"
_COPIES = ("encoder.embed_tokens.weight", "decoder.embed_tokens.weight")


def gather(family: Family, theirs: dict[str, Tensor], vocabulary: int) -> None:
    """The table may be saved under any of three names. BART's bias is a row, and absent from a bare model."""
    for name in _COPIES:
        if (copy := theirs.pop(name, None)) is not None and not torch.equal(theirs.setdefault(_SHARED, copy), copy):
            raise Unsupported(f"a {name} that differs from its other embeddings (lmlab has one table for both stacks)")
    if bias := family.decoder_bias:
        theirs[bias] = theirs.get(bias, torch.zeros(1, vocabulary)).squeeze(0)


def spread_for_bart(family: Family, theirs: dict[str, Tensor], tied: bool) -> None:
    """Only tying gives its stacks their table."""
    assert family.decoder_bias
    theirs[family.decoder_bias] = theirs[family.decoder_bias][None]
    if not tied:
        theirs |= {f"{family.prefix}.{name}": theirs[f"{family.prefix}.{_SHARED}"].clone() for name in _COPIES}


def from_t5_scales(spec: TransformerSpec, weights: dict[str, Tensor]) -> None:
    if spec.scaled_embeddings:
        weights |= {name: weights[name] / spec.width**0.5 for name in (TABLE, "head.weight") if name in weights}


def as_t5(spec: TransformerSpec) -> TransformerSpec:
    """What `to_t5_scales` leaves. Most programs take an untied T5 for unscaled, whatever its config says."""
    return replace(spec, attention_scale=1.0, scaled_embeddings=spec.scaled_embeddings and spec.tied)


def to_t5_scales(spec: TransformerSpec, weights: dict[str, Tensor]) -> None:
    if spec.scaled_embeddings:
        weights[TABLE] = weights[TABLE] * spec.width**0.5
    queries = spec.heads * spec.head_width
    for name, weight in weights.items():
        if name.endswith(("attention.qkv.weight", "cross.query.weight")):
            weights[name] = torch.cat([weight[:queries] * spec.attention_scale, weight[queries:]])
