"""lmlab's network, data and optimizer in a plain loop: what a run would cost without Lightning and its callbacks."""

import json
import sys
import time

from lightning.fabric.utilities import move_data_to_device

from benchmarks.harness import Result
from lmlab import build, config
from lmlab.hardware import autocast
from lmlab.material import gather
from lmlab.resources import collect_seldom
from lmlab.specs import parse
from lmlab.training.optimizers import build_optimizer, clip_gradients, set_rate
from lmlab.training.plan import Plan
from lmlab.training.ranks import Ranks


def train(overrides: list[str]) -> Result:
    spec = parse(build.RunSpec, config.compose(overrides), "")
    plan = build.build_plan(spec, *gather(spec), Ranks())
    with plan.hardware.applied():
        return _loop(plan)


def _loop(plan: Plan) -> Result:
    hardware, steps = plan.hardware, plan.budget.steps or 0
    network = plan.course.network.to(hardware.device)
    optimizer = build_optimizer(plan.optim, network, hardware.dtype)
    start = time.perf_counter()
    network.accelerate(hardware)
    for step in range(steps):
        batch = move_data_to_device(plan.course.batch(step), hardware.device)
        set_rate(optimizer, plan.optim.rate((step + 0.5) / steps))
        network.zero_grad()
        for part in batch.split(plan.passes):
            with autocast(hardware.device, hardware.dtype):
                loss = network(part) / batch.count
            loss.backward()
        if plan.optim.clip:
            clip_gradients(optimizer, plan.optim.clip)
        optimizer.step()
    loss.item()
    speed = steps * plan.course.batch_tokens / (time.perf_counter() - start)
    return {"train/tokens_per_second": speed, "flops_per_token": network.flops_per_token()}


if __name__ == "__main__":
    collect_seldom()
    print(json.dumps(train(json.loads(sys.argv[1]))))
