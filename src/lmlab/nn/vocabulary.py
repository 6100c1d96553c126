"""Softmax over the vocabulary, a few rows at a time.

The logits are by far the largest tensor of a step, so they never exist all at once.

Shapes: N tokens, R rows of a chunk, D features, V vocabulary entries.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lmlab.nn.sampled import SampledSoftmax

_CPU_LOGITS = 1 << 20  # a chunk stays in the cache
_GPU_LOGITS = 1 << 28
_MIN_ROWS = 256  # With fewer, the products wait for the weights to be read.
_SAMPLED_SHARE = 4  # Sampling pays only if the vocabulary is more than this many times the sample.
_RIVALS = 8
_ALIGNMENT = 64  # Tensor cores are several times slower on a matrix of odd size, such as GPT-2's 50,257 rows.

Softmax = Callable[[Tensor, Tensor, int], tuple[Tensor, Tensor]]
Product = Callable[[Tensor, Tensor, Tensor | None], Tensor]  # as F.linear


class VocabularyHead(nn.Module):
    centred = False  # whether half precision in training takes the table less its mean: see `centre`
    rounded: Product | None = None  # a faster product that rounds each row of its operands to its own scale

    def __init__(self, weight: nn.Parameter, bias: bool = False, samples: int = 0) -> None:  # (V, D)
        super().__init__()
        self.weight = weight
        self.bias = nn.Parameter(torch.zeros(len(weight))) if bias else None
        self.samples = samples if len(weight) > _SAMPLED_SHARE * samples else 0
        self.sampled: SampledSoftmax | None = None
        self.softmax: Softmax = _loss_and_slope

    def prime(self, counts: Tensor, keep_bias: bool = False) -> None:  # (V,)
        """Start a head that has a bias as the unigram model of the training text, by which words are also sampled."""
        assert self.bias is not None
        counts = counts + 1.0
        if not keep_bias:
            self.bias.data = (counts / counts.sum()).log()
        self.sampled = SampledSoftmax(counts, self.samples) if self.samples else None

    def flops_per_token(self) -> int:
        return 6 * (self.samples if self.sampled else len(self.weight)) * self.weight.shape[1]

    def compile(self, **options: Any) -> None:
        self.softmax = torch.compile(_loss_and_slope, **options)

    def forward(self, hidden: Tensor, part: slice = slice(None)) -> Tensor:  # (N, D) -> (N, V)
        return F.linear(hidden, self.weight[part], None if self.bias is None else self.bias[part]).float()

    def best(self, hidden: Tensor, logits: Tensor) -> Tensor:  # (N, D), (N, V) -> (N,)
        """The likeliest tokens. Half precision rounds near ones to a tie, so the first few are taken again."""
        top = logits.topk(min(_RIVALS, logits.shape[1])).indices
        exact = (self.weight[top].float() * hidden.float()[:, None]).sum(2)
        return top.gather(1, (exact if self.bias is None else exact + self.bias[top]).argmax(1, keepdim=True))[:, 0]

    def log_probabilities(self, hidden: Tensor, targets: Tensor) -> Tensor:  # (N, D), (N,) -> (N,)
        if self.weight.dtype == torch.float32 and (hidden.requires_grad or self.centred):
            return _LogProbabilities.apply(hidden, self._table(hidden), self.bias, targets)
        return torch.cat([self._log_probabilities(*chunk) for chunk in _chunks(hidden, targets, self.weight)])

    def _table(self, hidden: Tensor) -> Tensor:
        half = self.centred and torch.is_autocast_enabled(hidden.device.type)
        return centre(self.weight) if half else self.weight

    def _log_probabilities(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """On a CPU a large vocabulary is taken in parts too, whose logits stay in the cache."""
        step = _CPU_LOGITS // _MIN_ROWS if hidden.is_cpu else len(self.weight)
        totals, wanted = [], torch.zeros(len(targets), device=hidden.device)
        for first in range(0, len(self.weight), step):
            logits = self(hidden, slice(first, first + step))
            totals.append(logits.logsumexp(1))
            places = (targets - first).clamp(0, logits.shape[1] - 1)
            wanted = torch.where(targets >= first, logits.gather(1, places[:, None])[:, 0], wanted)
        return wanted - torch.stack(totals).logsumexp(0)

    def loss(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """The summed cross-entropy, for training."""
        if self.sampled:
            return self.sampled(hidden, targets, self.weight, self.bias)
        return _CrossEntropy.apply(hidden, self._table(hidden), self.bias, targets, self.softmax, self.rounded)

    def smoothing(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """What the summed loss gains if the targets are spread evenly over the vocabulary (Szegedy et al., 2016).

        The softmax's sum cancels, which leaves the target's logit less the mean one, and neither needs all logits.
        """
        gain = (hidden.float() * (F.embedding(targets, self.weight) - self.weight.mean(0))).sum()
        return gain if self.bias is None else gain + (self.bias.index_select(0, targets) - self.bias.mean()).sum()


def centre(weight: Tensor) -> Tensor:
    """The same softmax from logits near zero. GPT-2's are about -100, where bfloat16 moves in steps of a half."""
    return weight - weight.detach().mean(0)


class _LogProbabilities(torch.autograd.Function):
    """For a loss that weights each token in its own way, and so knows its gradient only in the backward pass."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor) -> Tensor:
        device = hidden.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else hidden.dtype
        rows, table = hidden.to(dtype), weight.to(dtype)
        chunks = _chunks(rows, targets, weight)
        losses, slopes = zip(
            *(_loss_and_slope(F.linear(x, table, bias), y, len(table)) for x, y in chunks), strict=True
        )
        ctx.save_for_backward(rows, table, *slopes)
        return -torch.cat(losses)

    @staticmethod
    def backward(ctx: Any, d_scores: Tensor) -> tuple[Tensor, Tensor | None, Tensor | None, None]:
        rows, table, *slopes = ctx.saved_tensors
        slope, weights = torch.cat(slopes) if len(slopes) > 1 else slopes[0], -d_scores[:, None]
        d_table = slope.T @ (rows * weights).to(rows.dtype) if ctx.needs_input_grad[1] else None
        d_bias = (slope.T @ weights.to(rows.dtype))[:, 0] if ctx.needs_input_grad[2] else None
        return (slope @ table) * weights, d_table, d_bias, None


class _CrossEntropy(torch.autograd.Function):
    """Takes each chunk's gradients in the forward pass, while its logits are at hand."""

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        targets: Tensor,
        softmax: Softmax,
        rounded: Product | None,
    ) -> Tensor:
        device, size = hidden.device.type, len(weight)
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else hidden.dtype
        table = F.pad(weight.to(dtype), (0, 0, 0, -size % _ALIGNMENT)) if hidden.is_cuda else weight.to(dtype)
        losses, d_hidden, d_table = [], [], torch.zeros_like(table, dtype=weight.dtype)
        offsets = None if bias is None else F.pad(bias.to(dtype), (0, len(table) - size))
        d_bias = None if bias is None else torch.zeros_like(bias)
        for rows, wanted in _chunks(hidden.to(dtype), targets, weight):
            loss, slope = softmax((rounded or F.linear)(rows, table, offsets), wanted, size)
            losses.append(loss.sum())
            if d_bias is not None:
                d_bias += slope.sum(0, dtype=None if slope.is_cpu else d_bias.dtype)[:size]  # A CPU would copy it.
            d_hidden.append(slope @ table)  # Rounded, a row would lose the many small probabilities that this sums.
            if rounded:
                d_table += rounded(slope.T, rows.T, None)
            elif dtype == weight.dtype:
                d_table.addmm_(slope.T, rows)
            elif hidden.is_cuda:
                torch.addmm(d_table, slope.T, rows, out_dtype=d_table.dtype, out=d_table)
            else:
                d_table += slope.T @ rows
        ctx.save_for_backward(torch.cat(d_hidden), d_table[:size], d_bias)
        return torch.stack(losses).sum()

    @staticmethod
    def backward(ctx: Any, d_loss: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None, None, None]:
        d_hidden, d_weight, d_bias = ctx.saved_tensors
        d_bias = None if d_bias is None else d_bias * d_loss
        return d_hidden.to(d_weight.dtype) * d_loss, d_weight * d_loss, d_bias, None, None, None


def _loss_and_slope(logits: Tensor, targets: Tensor, size: int) -> tuple[Tensor, Tensor]:  # (R, V), (R,)
    """Each row's loss, and its gradient by the logits: the probabilities, less one at the target."""
    if size < logits.shape[1]:
        logits = logits.masked_fill(torch.arange(logits.shape[1], device=logits.device) >= size, -torch.inf)
    if logits.is_cpu:
        # In bfloat16 a CPU's gather and scatter copy all of the matrix to float32. The others' sum is one less the
        # target's probability, and keeps its digits where that is rounded to one.
        slope, cells = logits.softmax(-1), (torch.arange(len(targets)), targets)
        hit, slope[cells] = slope[cells].float(), 0
        slope[cells] = -slope.sum(1)
    else:
        probabilities = logits.softmax(-1, dtype=torch.float32)
        hit = probabilities.gather(1, targets[:, None])
        slope = probabilities.to(logits.dtype).scatter_(1, targets[:, None], (hit - 1).to(logits.dtype))
    # One exponential serves both. The price: a token's displayed loss, but not its gradient, stops at 87 nats.
    return -hit.clamp(min=torch.finfo(hit.dtype).tiny).log().flatten(), slope


def _chunks(hidden: Tensor, targets: Tensor, weight: Tensor) -> "zip[tuple[Tensor, Tensor]]":
    rows = max(_MIN_ROWS, (_CPU_LOGITS if hidden.is_cpu else _GPU_LOGITS) // len(weight))
    rows = 1 << rows.bit_length() - 1
    if hidden.is_cpu:  # A few rows left over would read all the weights once more.
        rows = -(-len(hidden) // max(1, round(len(hidden) / rows))) or 1
    return zip(hidden.split(rows), targets.split(rows), strict=True)
