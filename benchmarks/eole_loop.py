"""Runs eole's own training, in its own Python, from the config file that is its argument.

At each validation it stops the clock, prints the seconds and its greedy translations as a line of JSON, and waits
for a line of input. At the end of the input it stops.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import torch
from eole.bin.run.train import train
from eole.config.run import TrainConfig
from eole.trainer import Trainer


def timed(self: Any, batches: Any, train_steps: int, valid_steps: int, **_: Any) -> None:
    seconds, start = 0.0, time.perf_counter()

    def validate(*_: Any, **__: Any) -> None:
        nonlocal seconds, start
        seconds += time.perf_counter() - start
        step = self.optim.training_step - 1
        self.model.eval()
        with torch.no_grad():
            texts = self.scoring_preparator.translate(model=self.model, gpu_rank=-1, step=step)[0]
        self.model.decoder._disable_cache()
        self.model.train()
        parameters = sum(weight.numel() for weight in self.model.parameters())
        print(
            json.dumps([{"train/steps": step, "train/seconds": seconds, "parameters": parameters}, texts]), flush=True
        )
        if not sys.stdin.readline():
            sys.exit()
        start = time.perf_counter()

    self.validate = validate
    loop(self, batches, train_steps, save_checkpoint_steps=0, valid_iter=(), valid_steps=valid_steps)


if __name__ == "__main__":
    loop, Trainer.train = Trainer.train, timed
    train(TrainConfig(**json.loads(Path(sys.argv[1]).read_bytes())))
