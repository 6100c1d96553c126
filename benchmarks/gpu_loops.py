"""The contenders of `benchmarks.gpu`. Speeds leave out the first steps, which would only measure compilation.

Shapes: B sequences, T positions, D features.
"""

import csv
import json
import resource
import sys
import time
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.harness import Result, best_precision

UNTIMED, MASKED, MASK, IGNORED = 3, 0.15, 4, -100


@dataclass(frozen=True)
class Job:
    tokens: str
    dtype: str
    steps: int
    causal: bool
    layers: int
    width: int
    heads: int
    context: int
    vocabulary: int
    batch_size: int
    device: str

    @property
    def half(self) -> bool:
        return best_precision(self.device) == "bfloat16"

    def rows(self) -> tuple[Tensor, Tensor]:
        """Inputs and targets of all steps. They are masked beforehand, which spares the peers that work."""
        shape = ((self.steps + UNTIMED) * self.batch_size, self.context + 1)
        text = torch.from_numpy(np.resize(np.fromfile(self.tokens, self.dtype), shape).astype(np.int64))
        if self.causal:
            return text[:, :-1], text[:, 1:]
        hidden = torch.rand(text[:, 1:].shape) < MASKED
        return text[:, 1:].masked_fill(hidden, MASK), text[:, 1:].masked_fill(~hidden, IGNORED)


class Layer(nn.Module):
    """GPT-2's, with the norms first, or BERT's, with them last."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job, width = job, job.width
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        gelu = nn.GELU("tanh" if job.causal else "none")
        self.feed = nn.Sequential(nn.Linear(width, 4 * width), gelu, nn.Linear(4 * width, width))
        self.norms = nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])

    def attend(self, x: Tensor) -> Tensor:
        q, k, v = (part.unflatten(2, (self.job.heads, -1)).transpose(1, 2) for part in self.qkv(x).chunk(3, 2))
        return self.out(F.scaled_dot_product_attention(q, k, v, is_causal=self.job.causal).transpose(1, 2).flatten(2))

    def forward(self, x: Tensor) -> Tensor:  # (B, T, D)
        for part, norm in zip((self.attend, self.feed), self.norms, strict=True):
            x = x + part(norm(x)) if self.job.causal else norm(x + part(x))
        return x


class Plain(nn.Module):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.words = nn.Embedding(job.vocabulary + -job.vocabulary % 64, job.width)  # Tensor cores want a round size.
        self.places = nn.Parameter(torch.zeros(job.context, job.width))
        last = [] if job.causal else [nn.Linear(job.width, job.width), nn.GELU()]
        self.layers = nn.Sequential(*(Layer(job) for _ in range(job.layers)), *last, nn.LayerNorm(job.width))
        nn.init.normal_(self.words.weight, std=0.02)

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:  # (B, T), (B, T)
        logits = F.linear(self.layers(self.words(inputs) + self.places), self.words.weight)
        return F.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=IGNORED)


def plain(job: Job) -> Result:
    network = Plain(job).to(job.device)
    optimizer = torch.optim.AdamW(network.parameters(), 1e-4, fused=True)
    compiled = torch.compile(network, disable=job.device == "cpu")
    batches = zip(*(rows.contiguous().to(job.device).split(job.batch_size) for rows in job.rows()), strict=True)
    for step, batch in enumerate(batches, 1):
        with torch.autocast(job.device, torch.bfloat16, job.half):
            loss = compiled(*batch)
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        if step == UNTIMED:
            _wait(job.device)
            start = time.perf_counter()
    _wait(job.device)
    return {"tokens_per_second": job.steps * job.batch_size * job.context / (time.perf_counter() - start)}


def trainer(job: Job) -> Result:
    """Without dropout, like the others. GPT-2's float32 logits fit in memory only half a batch at a time."""
    import transformers

    from benchmarks.transformers_loops import train

    sizes: Any = {"vocab_size": job.vocabulary, "hidden_size": job.width, "max_position_embeddings": job.context}
    sizes |= {"num_hidden_layers": job.layers, "num_attention_heads": job.heads}
    if job.causal:
        network = transformers.GPT2LMHeadModel(
            transformers.GPT2Config(**sizes, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0)
        )
    else:
        rest = {"intermediate_size": 4 * job.width, "hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
        network = transformers.BertForMaskedLM(transformers.BertConfig(**sizes, **rest))
    rows = [{"input_ids": row, "labels": row if job.causal else own} for row, own in zip(*job.rows(), strict=True)]
    passes = 1 + job.causal
    speed = train(network, rows, None, job.batch_size, job.steps, job.half, job.device == "cuda", passes)
    return {"tokens_per_second": job.context * speed}


def ours(overrides: list[str], seed: int) -> Result:
    import lmlab

    with TemporaryDirectory() as folder:
        run = lmlab.train([*overrides, f"seed={seed}", f"run_dir={folder}"])
        rows = list(csv.DictReader((run.path / "history.csv").read_text("utf-8").splitlines()))
    tokens, seconds = (float(rows[-1][key]) - float(rows[UNTIMED - 1][key]) for key in ("tokens", "seconds"))
    start = float(rows[UNTIMED - 1]["seconds"])
    return {"tokens_per_second": tokens / seconds, "start_seconds": start, "val/loss": run.metrics["val/loss"]}


def _wait(device: str) -> None:
    if device == "cuda":
        torch.cuda.synchronize()


if __name__ == "__main__":
    settings = json.loads(sys.argv[1])
    if (loop := settings.pop("loop")) == "lmlab":
        result = ours(**settings)
    else:
        torch.manual_seed(settings.pop("seed"))
        result = {"plain": plain, "trainer": trainer}[loop](Job(**settings))
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 2**10)
    peak = torch.cuda.max_memory_allocated() if torch.cuda.is_available() else resident
    print("\n" + json.dumps(result | {"device_mb": peak / 2**20}))
