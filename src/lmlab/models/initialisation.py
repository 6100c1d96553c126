"""A Transformer's first weights.

"gpt2" is the published scheme. "scaled" starts each block as the identity. "induction" adds to that a working
induction circuit (Olsson et al., 2022): two heads that together continue "... A B ... A" with B. Copying names and
rare words from the context is worth much, but a small network would need many times its budget to discover the
circuit, since neither head is of use for copying without the other. "neighbours" does the like for BERT, which with
random positions spends its first millions of tokens as a bag of words: the first heads start by looking nearby.
These are only starting values, which training is free to change: the architecture stays a stock one.
"""

import math
from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from lmlab.nn.block import Block
from lmlab.nn.positions import Geometry, Learned, Positions, Relative, Rotary, frequencies

Scheme = Literal["gpt2", "scaled", "induction", "neighbours"]

_GPT2_STD = 0.02
_EMBEDDING_STD = 0.5
_INPUT_GAIN = 0.32  # of the projections that read the residual stream
# For "neighbours": the length of a token's vector, the waves' share of an input's square, the fastest one's radians a
# position, and the score of the token that a head aims at.
_TIED_GAIN, _POSITION_SHARE, _FASTEST, _SHARPNESS = 2.5, 0.4, 2.0, 20
_AIM = 7.0  # the score of the token that a head of an encoder-decoder starts by looking for


def embedding_scale(scheme: Scheme, tied: bool, width: int) -> float:
    """Of the vectors that the first block reads. If they are also those that make the logits, they must start small."""
    if scheme == "neighbours":
        return _TIED_GAIN * width**-0.5
    return _GPT2_STD if scheme == "gpt2" or tied else _EMBEDDING_STD


@torch.no_grad()
def initialise(scheme: Scheme, blocks: Sequence[Block], geometry: Geometry) -> None:
    if scheme == "gpt2":
        reading, writing = _GPT2_STD, _GPT2_STD / math.sqrt(2 * len(blocks))
    else:
        reading, writing = _INPUT_GAIN / math.sqrt(geometry.width), 0.0
    for block in blocks:
        for name, layer in block.named_modules():
            if isinstance(layer, nn.Linear):
                layer.weight.normal_(std=writing if name.endswith(("out", "down")) else reading)
                if layer.bias is not None:
                    layer.bias.zero_()


@torch.no_grad()
def wire(
    scheme: Scheme, embedding: nn.Embedding, blocks: Sequence[Block], geometry: Geometry, positions: Positions
) -> None:
    """Add the scheme's circuit to random weights."""
    # The circuit aims by rotation, and its scores are only in range if queries and keys are normalised.
    normalised = not isinstance(blocks[0].attention.query_norm, nn.Identity)
    if scheme == "induction" and isinstance(positions, Rotary) and normalised:
        _plant_induction_circuit(embedding.weight, blocks, geometry)
    if scheme == "neighbours" and isinstance(positions, Learned):
        _aim_at_neighbours(embedding.weight, positions.table.weight, blocks, geometry)


@torch.no_grad()
def wire_source(
    scheme: Scheme, embedding: nn.Embedding, encoder: Block, decoder: Block, geometry: Geometry, *positions: Positions
) -> None:
    """Of the two stacks, the first blocks and the positions. Relative positions alone give the decoder no way to find
    its place in the source, so "induction" starts it by looking for its own token there, and for the one after that.
    """
    reading, writing = positions
    size = min(geometry.head_width, geometry.width // 2)
    if scheme != "induction" or not isinstance(reading, Relative) or not isinstance(writing, Relative):
        return
    assert decoder.cross
    # The first features hold a token's own random code, and the last are kept free for its predecessor's.
    own, previous = torch.arange(size), geometry.width - size + torch.arange(size)
    embedding.weight[:, previous] = 0
    reading.table.weight[1, 0] = _AIM  # the bucket of the token before
    reading.table.weight[Relative.BUCKETS // 2 + 1, 1:2] = _AIM  # and of the one after
    writing.table.weight.copy_(-torch.arange(Relative.BUCKETS)[:, None] / 2.0 ** torch.arange(geometry.heads))
    _, _, value, out = _matrices(encoder)
    value[own, own] += 1
    out[previous, own] = 0.7 * geometry.scale

    key, value = decoder.cross.kv.weight.split(decoder.cross.kv.parts)
    gain = math.sqrt(_AIM / (size * decoder.cross.scale))
    for head, (wanted, given) in enumerate([(previous, own), (own, previous)][: len(key) // geometry.head_width]):
        rows = head * geometry.head_width + own
        decoder.cross.query.weight[rows, own] += gain
        key[rows, wanted] += gain
        value[rows, given] += 1
        decoder.cross.out.weight[given, rows] = geometry.scale


def _aim_at_neighbours(embedding: Tensor, table: Tensor, blocks: Sequence[Block], geometry: Geometry) -> None:
    """The first features hold only waves of the position. A head's key is those, and its query the same moved along."""
    waves = min(geometry.head_width // 2, geometry.width // 8)
    if not waves:
        return
    speeds = _FASTEST * frequencies(2 * waves, geometry.context)
    angles = torch.outer(torch.arange(len(table)), speeds)
    size = geometry.scale * math.sqrt(_POSITION_SHARE / (1 - _POSITION_SHARE) * (geometry.width - 2 * waves) / waves)
    embedding[:, : 2 * waves] = 0
    table.zero_()[:, : 2 * waves] = size * torch.cat([angles.cos(), angles.sin()], 1)
    gain = math.sqrt(_SHARPNESS / (_POSITION_SHARE * geometry.width * blocks[0].attention.scale))
    for block in blocks[: -(-len(blocks) // 2)]:  # The later half stays free to look at the whole text.
        query, key = (matrix.view(-1, geometry.head_width, geometry.width) for matrix in _matrices(block)[:2])
        key[:, : 2 * waves, : 2 * waves] += gain * torch.eye(2 * waves)
        for head in range(len(query)):
            offset = (head // 2 + 1) * (-1) ** head
            cos, sin = (offset * speeds).cos().diag(), (offset * speeds).sin().diag()
            query[head, : 2 * waves, : 2 * waves] += gain * torch.cat(
                [torch.cat([cos, -sin], 1), torch.cat([sin, cos], 1)]
            )


def _plant_induction_circuit(embedding: Tensor, blocks: Sequence[Block], geometry: Geometry) -> None:
    """Wire the first head of the first two layers. The strengths were tuned on validation text; none is delicate."""
    half = geometry.head_width // 2
    size = max(0, min(geometry.head_width, geometry.width // 2) - 1)
    # Three parts of the residual stream: a token's own random code, a constant, and room for its predecessor's code.
    channel = torch.arange(size)
    own, constant, previous = channel, size, geometry.width - size + channel
    embedding[:, constant] = 0.85 * geometry.scale * math.sqrt(geometry.width)

    # Layer 1 attends to the previous token. All queries are the same, and each key is that vector turned one position
    # ahead, in the fastest-turning pairs of features. It copies the code it finds there.
    query, key, value, out = _matrices(blocks[0])
    fast = torch.arange(min(4, half))
    angles = frequencies(geometry.head_width, geometry.base)[fast]
    query[fast, constant] = 1.4
    key[fast, constant], key[half + fast, constant] = 1.4 * angles.cos(), 1.4 * angles.sin()
    value[channel, own] += 1.7
    out[previous, channel] = 0.9 * geometry.scale
    for norm in (blocks[0].attention.query_norm, blocks[0].attention.key_norm):
        norm.get_parameter("weight").fill_(1.25)
    if len(blocks) == 1:
        return

    # Layer 2 attends to tokens whose predecessor is the current token, comparing codes in the pairs that hardly turn.
    # It adds the code it finds there to the token's own, and the head, a copy of the embeddings, reads it as a guess.
    query, key, value, out = _matrices(blocks[1])
    slow = torch.arange(half // 2, half)
    slow = torch.cat([slow, half + slow])[:size]
    query[slow, own[: len(slow)]] += 3.8
    key[slow, previous[: len(slow)]] += 3.8
    value[channel, own] += 1.7
    out[own, channel] = 0.55 * geometry.scale


def _matrices(block: Block) -> tuple[Tensor, ...]:
    attention = block.attention
    return *attention.qkv.weight.split(attention.qkv.parts), attention.out.weight
