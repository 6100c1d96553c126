"""The choice of device, precision, attention kernel, threads and compilation."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Literal, TypeVar

import torch

from lmlab.errors import LmlabError
from lmlab.resources import HardwareSpec, cores, describe_cpu

T = TypeVar("T")
Kernel = Literal["fused", "blocked"]

_PRECISIONS = {
    **dict.fromkeys(["float32", "fp32", "32", "32-true"], torch.float32),
    "int16": torch.float32,  # Only the products of linear layers are taken in integers: see nn/int16.
    **dict.fromkeys(["bfloat16", "bf16", "bf16-mixed"], torch.bfloat16),
    **dict.fromkeys(["float16", "fp16", "16", "16-mixed"], torch.float16),
}
_INT16_WIDTH = 256  # A narrower Transformer gains little, as does a network with few linear layers.
KEPT_SPAN = 1024  # keys. Over more, only the fused kernel, which keeps no attention weights, fits in memory.
_CPU_MICRO_BATCH = 2048  # tokens: enough for efficient matrix products, few enough to stay in the cache
# Compilation pays for itself in runs longer than this many seconds. Half precision gains most, since there the
# elementwise work that compilation fuses is the larger share.
_COMPILE_SECONDS = {("cuda", False): 300, ("cuda", True): 45, ("cpu", False): 900, ("cpu", True): 240}
# Rough FLOP/s of uncompiled training (for a CPU, of one thread). They only tell a short run from a long one.
_NOMINAL_FLOPS = {("cuda", False): 2e13, ("cuda", True): 1e14, ("cpu", False): 6e10, ("cpu", True): 1.2e11}


@dataclass(frozen=True)
class Workload:
    """What the choice depends on."""

    width: int
    context: int
    batch_size: int  # this process's share
    parameters: int  # that it keeps
    activations: int  # numbers kept for the backward pass, per token
    kernels: tuple[Kernel, ...]  # of attention, that the network can run on
    flops: float | None  # of the whole run, if the budget tells
    seconds: float | None


@dataclass(frozen=True)
class Hardware:
    """What was chosen."""

    device: torch.device
    dtype: torch.dtype
    attention: Kernel | None
    compile: bool
    threads: int
    micro_batch: int
    int16: bool = False

    @property
    def precision(self) -> str:
        return "int16" if self.int16 else str(self.dtype).removeprefix("torch.")

    def __str__(self) -> str:
        place = {"cpu": describe_cpu(self.threads), "mps": "Apple GPU"}
        parts = [
            place.get(self.device.type) or torch.cuda.get_device_name(self.device),
            self.precision,
            *([f"{self.attention} attention"] if self.attention else []),
            "compiled" if self.compile else "not compiled",
            f"micro-batch {self.micro_batch}",
        ]
        return ", ".join(parts)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Set what belongs to the process. The caller gets its threads and random state back."""
        keep_freed_memory(self.device)
        before = torch.get_num_threads()
        torch.set_num_threads(self.threads)
        try:
            with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
                yield
        finally:
            torch.set_num_threads(before)


def keep_freed_memory(device: torch.device) -> None:
    """glibc hands each large freed tensor back to the system, and the next batch faults its pages in again."""
    if device.type == "cpu" and platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for option in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, 2**31 - 1)
        # oneDNN keeps a little for each new shape. Strewn between the tensors, that makes the heap grow without end.
        # But the code for the shapes of one step must stay: making it again takes longer than a small product.
        for name, shapes in (("ONEDNN_PRIMITIVE_CACHE_CAPACITY", 96), ("LRU_CACHE_CAPACITY", 8)):
            os.environ.setdefault(name, str(shapes))


def choose(spec: HardwareSpec, work: Workload, local: int = 0, neighbours: int = 1) -> Hardware:
    """For the process at this place among so many on one machine."""
    device = own_device(spec.device, local)
    dtype = choose_precision(device, spec.precision)
    int16 = uses_int16(device, spec.precision, large=work.width >= _INT16_WIDTH and bool(work.kernels))
    threads = _threads(work, neighbours) if spec.threads == "auto" else spec.threads
    usual: Kernel = "blocked" if device.type == "cpu" and work.context <= KEPT_SPAN else "fused"
    wanted = usual if spec.attention == "auto" else spec.attention
    attention = wanted if wanted in work.kernels else next(iter(work.kernels), None)
    # Without attention there are no blocks, and so little for compilation to fuse.
    compiled = bool(attention) and _is_long(work, device, dtype, threads)
    if spec.compile != "auto":
        compiled = spec.compile and (bool(attention) or device.type != "cpu")
    fits = _rows_that_fit(work, device, dtype, threads) if spec.micro_batch == "auto" else spec.micro_batch
    passes = -(-work.batch_size // max(1, fits))
    return Hardware(device, dtype, attention, compiled, threads, -(-work.batch_size // passes), int16)


def choose_device(name: str) -> torch.device:
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    aliases = {"auto": present[0], "gpu": present[0] if len(present) > 1 else "gpu", "cuda": "cuda:0"}
    if (chosen := aliases.get(name, name)) not in present:
        raise LmlabError(f'There is no device "{name}" here. Choose from auto, {", ".join(present)}')
    return torch.device(chosen)


def count_devices(first: torch.device) -> int | None:
    """Those of its kind, from this one on. A CPU takes any number of processes."""
    return {"cpu": None, "mps": 1}.get(first.type, torch.cuda.device_count() - (first.index or 0))


def own_device(name: str, local: int) -> torch.device:
    """A scheduler may show each process only its own card."""
    first = choose_device(name)
    return torch.device("cuda", first.index + local) if (count_devices(first) or 1) > 1 else first


def choose_precision(device: torch.device, name: str | int) -> torch.dtype:
    """For "auto", half precision only where the hardware has it: emulated, it is many times slower than float32."""
    if name == "auto":
        if device.type == "cuda":
            return torch.bfloat16 if torch.cuda.get_device_capability(device) >= (8, 0) else torch.float16
        return torch.bfloat16 if device.type == "cpu" and _cpu_has_bfloat16() else torch.float32
    if (dtype := _PRECISIONS.get(str(name))) is None:
        raise LmlabError(f'precision: "{name}" is not known. Choose from auto, float32, bfloat16, float16, int16')
    if dtype == torch.float16 and device.type == "cpu":
        raise LmlabError("precision: float16 needs a GPU. On a CPU choose float32 or bfloat16")
    if name == "int16" and not _can_run_int16(device):
        raise LmlabError("precision: int16 needs an x86 CPU with AVX2 as the device, and Linux. Choose auto or float32")
    return dtype


def safe_precision(device: str, name: T, family: str | None) -> T | Literal["float32"]:
    """T5's published weights give activations beyond the range of float16, so "auto" must not choose it."""
    risky = family == "t5" and name == "auto" and choose_precision(choose_device(device), "auto") == torch.float16
    return "float32" if risky else name


def uses_int16(device: torch.device, name: str | int, large: bool) -> bool:
    """For "auto", only without AVX-512, whose floats are as fast."""
    if name == "auto":
        return large and _can_run_int16(device) and not torch.cpu.get_capabilities().get("avx512_f")
    return name == "int16"


def prepacks(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether oneDNN's own layout of weights pays: see nn/prepacked."""
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    return _cpu_has_bfloat16() if dtype == torch.bfloat16 else bool(torch.cpu.get_capabilities().get("avx512_f"))


def autocast(device: torch.device, dtype: torch.dtype) -> AbstractContextManager[object]:
    """Matrix products in `dtype`. With float32 it switches off any enclosing autocast."""
    half = dtype != torch.float32
    return torch.autocast(device.type, dtype if half else None, enabled=half)


def recurrent_precision(device: torch.device) -> AbstractContextManager[object]:
    """Keeps recurrent loops in float32, unless a CPU has bfloat16. Emulated it fails, and cuDNN would use float16."""
    return nullcontext() if device.type == "cpu" and _cpu_has_bfloat16() else autocast(device, torch.float32)


def _cpu_has_bfloat16() -> bool:
    # The second test honours ONEDNN_MAX_CPU_ISA, but alone it would accept emulation.
    return bool(torch.cpu.get_capabilities().get("avx512_bf16")) and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def _can_run_int16(device: torch.device) -> bool:
    """The kernels share PyTorch's threads through GNU's interface to OpenMP."""
    if device.type != "cpu" or platform.system() != "Linux":
        return False
    return bool(torch.cpu.get_capabilities().get("avx2")) and hasattr(ctypes.CDLL(None), "GOMP_parallel")


def _threads(work: Workload, neighbours: int) -> int:
    if os.environ.get("OMP_NUM_THREADS"):
        return torch.get_num_threads()
    share = max(1, (os.cpu_count() or 1) // neighbours)
    # A narrow network has too little work in each operation for many threads.
    return min(torch.get_num_threads(), cores(), share, max(4, work.width // 16))


def _is_long(work: Workload, device: torch.device, dtype: torch.dtype, threads: int) -> bool:
    key = (device.type, dtype != torch.float32)
    if key not in _COMPILE_SECONDS:
        return False
    rate = _NOMINAL_FLOPS[key] * (threads if device.type == "cpu" else 1)
    estimates = [work.seconds, work.flops and work.flops / rate]
    return min(seconds for seconds in estimates if seconds) > _COMPILE_SECONDS[key]


def _rows_that_fit(work: Workload, device: torch.device, dtype: torch.dtype, threads: int) -> int:
    if device.type == "cpu":
        return _CPU_MICRO_BATCH * max(1, threads // 4) // work.context
    # The card's size, not what is free just now, so that the same command always splits a batch the same way.
    if device.type == "cuda":
        memory = torch.cuda.get_device_properties(device).total_memory
    else:
        memory = torch.mps.recommended_max_memory()
    spare = 0.7 * memory - 24 * work.parameters  # weights, gradients, optimizer state and their temporaries
    rows = max(1, int(spare / (work.activations * work.context * dtype.itemsize)))
    return 1 << rows.bit_length() - 1
