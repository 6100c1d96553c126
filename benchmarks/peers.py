"""Trains nanoGPT's or nanochat's own model with its own optimizer and the shape of its own schedule, on lmlab's tokens.

Their scripts can't be used here: nanoGPT's has no bfloat16 on a CPU, nanochat's reads only its own data, and neither
fits a schedule to a time. Compilation is timed apart and not charged to them.
"""

import json
import math
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.harness import Result, window_loss
from lmlab.hardware import autocast

_UNTIMED_STEPS = 2


@dataclass(frozen=True)
class Settings:
    peer: str
    path: str  # of the peer's checkout
    train: str  # a file of 16-bit tokens
    vocabulary: int
    layers: int
    width: int
    heads: int
    context: int
    batch_size: int
    lr: float  # for nanochat, the factor on its script's rates
    warmup: int  # steps
    steps: int | None = None
    seconds: float | None = None
    held_out: str | None = None
    precision: str = "float32"
    compile: bool = False
    device: str = "cpu"
    seed: int = 0


@dataclass(frozen=True)
class Peer:
    model: Any
    optimizer: torch.optim.Optimizer
    loss: Callable[[Any], Tensor]  # from the model's output
    logits: Callable[[Tensor], Tensor]
    before_step: Callable[[int, float], float]  # given the step and the share spent; gives the factor on the rates


def nanogpt(s: Settings) -> Peer:
    from model import GPT, GPTConfig

    shape = {"n_layer": s.layers, "n_head": s.heads, "n_embd": s.width, "block_size": s.context}
    model = GPT(GPTConfig(**shape, vocab_size=s.vocabulary, dropout=0.0, bias=False)).to(s.device)

    def before_step(step: int, spent: float) -> float:
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        return min((step + 1) / (s.warmup + 1), 0.55 + 0.45 * math.cos(math.pi * spent))

    optimizer = model.configure_optimizers(0.1, s.lr, (0.9, 0.99), s.device)
    return Peer(model, optimizer, lambda output: output[1], lambda inputs: model(inputs, inputs)[0], before_step)


def nanochat(s: Settings) -> Peer:
    os.environ["NANOCHAT_DTYPE"] = s.precision
    from nanochat.gpt import GPT, GPTConfig

    model = GPT(GPTConfig(s.context, s.vocabulary, s.layers, s.heads, s.heads, s.width, "L")).to(s.device)
    model.init_weights()
    optimizer = model.setup_optimizer(0.008 * s.lr, 0.3 * s.lr, 0.02 * s.lr, scalar_lr=0.5 * s.lr)

    def before_step(step: int, spent: float) -> float:
        left = min(1.0, (1 - spent) / 0.65)
        for group in optimizer.param_groups:
            if group["kind"] == "muon":
                group["momentum"] = 0.85 + 0.12 * step / 400 if step < 400 else 0.90 + 0.07 * left
                # Times the rate, about what its script derives for these shapes.
                group["weight_decay"] = 0.05 * (1 + math.cos(math.pi * spent))
        return min((step + 1) / (s.warmup + 1), 0.05 + 0.95 * left)

    return Peer(model, optimizer, lambda output: output, model, before_step)


def train(s: Settings) -> Result:
    sys.path.insert(0, s.path)
    torch.manual_seed(s.seed)
    torch.backends.cuda.matmul.allow_tf32 = True
    peer = {"nanogpt": nanogpt, "nanochat": nanochat}[s.peer](s)
    forward = torch.compile(peer.model, dynamic=False) if s.compile else peer.model
    rates = [group["lr"] for group in peer.optimizer.param_groups]
    tokens, draw = np.memmap(s.train, np.uint16, "r"), np.random.default_rng(s.seed)
    dtype = getattr(torch, s.precision) if s.peer == "nanogpt" else torch.float32  # nanochat casts by itself.
    times: list[float] = []
    for step in count():
        spent = step / s.steps if s.steps else sum(times[_UNTIMED_STEPS:]) / (s.seconds or 0)
        if spent >= 1:
            break
        start = time.perf_counter()
        places = draw.integers(len(tokens) - s.context, size=(s.batch_size, 1)) + np.arange(s.context)
        inputs, targets = (torch.from_numpy(tokens[places + shift].astype(np.int64)).to(s.device) for shift in (0, 1))
        with autocast(inputs.device, dtype):
            loss = peer.loss(forward(inputs, targets))
        loss.backward()
        factor = peer.before_step(step, spent)
        for group, rate in zip(peer.optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * factor
        peer.optimizer.step()
        peer.model.zero_grad()
        loss.item()
        times.append(time.perf_counter() - start)

    steady, batch_tokens = times[_UNTIMED_STEPS:], s.batch_size * s.context
    result = {
        "train/steps": len(times),
        "train/seconds": sum(steady),
        "train/tokens_per_second": len(steady) * batch_tokens / sum(steady),
        "start_seconds": sum(times[:_UNTIMED_STEPS]),
    }
    if s.held_out:
        held_out = np.fromfile(s.held_out, np.uint16)
        result["loss"] = window_loss(lambda inputs: peer.logits(inputs.to(s.device)), held_out, s.context)
    return result


if __name__ == "__main__":
    print(json.dumps(train(Settings(**json.loads(sys.argv[1])))))
