"""The table that links each of our weights to theirs, and its use in both directions."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from lmlab.bundles.hf.config import Unsupported
from lmlab.bundles.hf.families import Family, Stack
from lmlab.bundles.hf.heads import kind_of
from lmlab.models.encoder_decoder import EncoderDecoderSpec
from lmlab.models.transformer import TransformerSpec
from lmlab.nn.positions import Relative
from lmlab.objectives.head import HeadSpec

# Checkpoints hold these, and not every task needs them.
_BUFFERS = r"embeddings\.(position|token_type)_ids|h\.\d+\.attn\.(masked_)?bias|.*rotary_emb\.inv_freq"
_PRETRAINING_HEADS = r"cls\.(predictions|seq_relationship)\..*|lm_head\..*|vocab_(transform|layer_norm|projector)\..*"
_NEVER_READ = r"(en|de)coder\.version|decoder\.block\.0\.layer\.1\.EncDecAttention\.relative_attention_bias\.weight"
_UNUSED = re.compile(rf"{_BUFFERS}|{_NEVER_READ}|{_PRETRAINING_HEADS}|pooler\.dense\.(weight|bias)")


@dataclass(frozen=True)
class Link:
    ours: str
    theirs: Mapping[str, tuple[int, ...]]  # the parts that ours stacks by rows, with their shapes as ours lies
    transposed: bool = False


def links(
    family: Family,
    spec: TransformerSpec,
    vocabulary: int,
    task: str | None,
    head: HeadSpec | None,
    pairs: Collection[str],
) -> list[Link]:
    """In their names, {} stands for the backbone's prefix. `pairs`: what a bare or masked BERT has of that head."""
    width, queries, keys = spec.width, spec.heads * spec.head_width, spec.kv_heads * spec.head_width
    shifted = spec.norm == "layer"
    learned = ([spec.context + spec.position_offset], width, False)
    shapes: dict[str, tuple[list[int], int | None, bool]] = {  # rows of each part, columns, and whether it has a bias
        "embedding": ([vocabulary], width, False),
        "positions.table": ([Relative.BUCKETS], spec.heads, False) if spec.positions == "relative" else learned,
        "segments": ([spec.segments], width, False),
        **dict.fromkeys(("norm", "attention_norm", "cross_norm", "feed_forward_norm"), ([width], None, shifted)),
        **dict.fromkeys(("attention.query_norm", "attention.key_norm"), ([spec.head_width], None, shifted)),
        "attention.qkv": ([queries, keys, keys], width, spec.bias),
        "cross.query": ([queries], width, spec.bias),
        "cross.kv": ([keys, keys], width, spec.bias),
        **dict.fromkeys(("attention.out", "cross.out"), ([width], queries, spec.bias)),
        "feed_forward.up": ([spec.hidden] * (1 + spec.gated), width, spec.bias),
        "feed_forward.down": ([width], spec.hidden, spec.bias),
        **dict.fromkeys(("dense", "pooler"), ([width], width, True)),
        "follows": ([2], width, True),
        "out": ([head.outputs], width, head.bias) if head else ([], None, False),
    }

    def module(modules: dict[str, str], ours: str, theirs: str, transposed: bool = False) -> Iterator[Link]:
        for name, names in modules.items():
            rows, columns, bias = shapes[name]
            numbers = ("_0", "_1") if spec.gated and "#" in names else ("",)
            parts = [part.replace("#", number) for part in names.split() for number in numbers]
            sizes = dict(zip(parts, rows if len(parts) > 1 else [sum(rows)], strict=True))
            matrix = {f"{theirs}{part}.weight": (n, columns) if columns else (n,) for part, n in sizes.items()}
            yield Link(f"{ours}{name}.weight", matrix, transposed and bool(columns))
            if bias:
                yield Link(f"{ours}{name}.bias", {f"{theirs}{part}.bias": (n,) for part, n in sizes.items()})

    def stack(keys: Family | Stack, ours: str, layers: int) -> Iterator[Link]:
        yield from module(keys.modules, ours, "{}")
        for n in range(layers):
            yield from module(keys.block_modules, f"{ours}blocks.{n}.", f"{{}}{keys.block}.{n}.", family.transposed)

    table = list(stack(family, "backbone.", spec.layers))
    if family.second and isinstance(spec, EncoderDecoderSpec):
        table += stack(family.second, "backbone.decoder.", spec.decoder_layers)
    if head:
        return [*table, *module(family.heads[kind_of(head.task)], "head.", "")]
    if task and not spec.tied:
        table.append(Link("head.weight", {f"{family.decoder}.weight": (vocabulary, width)}))
    if task == "mlm":
        table += module(family.heads["mlm"], "transform.", "")
    if task == "mlm" or (family.second and spec.bias):
        table.append(Link("head.bias", {family.decoder_bias or f"{family.decoder}.bias": (vocabulary,)}))
    return [
        *table,
        *module({name: key for name, key in family.heads.get("pairs", {}).items() if name in pairs}, "", ""),
    ]


def plain_names(family: Family, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Without the prefix, which only some checkpoints have, and with TensorFlow's gamma and beta renamed."""
    prefix = re.compile(rf"^({family.prefix}|{family.qa_prefix or family.prefix})\.")
    plain: dict[str, Tensor] = {}
    for key, weight in weights.items():
        name = prefix.sub("", key).replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")
        if name in plain:
            raise Unsupported(f"the weight {name} under two names")
        plain[name] = weight
    return plain


def to_ours(table: list[Link], weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Empties `weights`, which has plain names, so that a large model is not held twice."""
    expected = [key.format("") for link in table for key in link.theirs]
    if missing := [key for key in expected if key not in weights]:
        raise Unsupported(f"no weight {_some(missing)}")
    if left := [key for key in sorted(weights.keys() - expected) if not _UNUSED.fullmatch(key)]:
        raise Unsupported(f"a weight that its architecture has no place for, {_some(left)}")
    ours = {}
    for link in table:
        parts = []
        for key, shape in link.theirs.items():
            part = weights.pop(name := key.format(""))
            if part.shape != (wanted := shape[::-1] if link.transposed else shape):
                raise Unsupported(f"{name} of shape {tuple(part.shape)}, where its config gives {wanted}")
            if not part.is_floating_point() or part.itemsize < 2:
                raise Unsupported(f"{name} quantized as {str(part.dtype).removeprefix('torch.')}")
            parts.append(part.T if link.transposed else part)
        ours[link.ours] = (torch.cat(parts) if len(parts) > 1 else parts[0]).float().contiguous()
    return ours


def to_theirs(table: list[Link], weights: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    if odd := sorted(weights.keys() ^ {link.ours for link in table}):
        raise Unsupported(f"{'the' if odd[0] in weights else 'no'} weight {_some(odd)}")
    theirs = {}
    for link in table:
        parts = weights[link.ours].split([shape[0] for shape in link.theirs.values()])
        for key, part in zip(link.theirs, parts, strict=True):
            theirs[key.format(prefix)] = (part.T if link.transposed else part).contiguous()
    return theirs


def _some(keys: list[str]) -> str:
    return keys[0] + (f" (and {len(keys) - 1} more)" if len(keys) > 1 else "")
