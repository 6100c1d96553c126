"""What this machine has to give, and what the user asked of it. Nothing here imports torch."""

import atexit
import gc
import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

from lmlab.specs import Count, Spec

_CONTAINER = Path("/sys/fs/cgroup")  # its limits, which neither torch nor psutil sees


class HardwareSpec(Spec, frozen=True):
    device: str
    precision: str | int
    attention: Literal["auto", "fused", "blocked"]
    compile: bool | Literal["auto"]
    threads: Count | Literal["auto"]
    micro_batch: Count | Literal["auto"]


def cores() -> int:
    """How many threads can run at once, unless OMP_NUM_THREADS says how many should."""
    with suppress(ValueError):
        return max(1, int(os.environ.get("OMP_NUM_THREADS", "")))
    present = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = (_CONTAINER / "cpu.max").read_text("ascii").split()
        return min(present, max(1, int(quota) // int(period)))
    return present


def collect_seldom() -> None:
    """For a process of lmlab's own. Searching torch's modules for garbage takes a third of its start and its end."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def describe_cpu(threads: int) -> str:
    return f"CPU, {threads} thread{'s' * (threads > 1)}"


def free_memory() -> int:
    """The bytes that this process can still take."""
    import psutil

    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        return min(free, int((_CONTAINER / "memory.max").read_text("ascii")) - psutil.Process().memory_info().rss)
    return free
