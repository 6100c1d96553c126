"""The processes that train one model together, one to a device. A run of one process imports no torch here."""

import atexit
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Self, TypeVar

from lmlab.errors import LmlabError
from lmlab.training.settings import TrainerSpec

T = TypeVar("T")

STORE = "LMLAB_RANK_STORE"  # a file by which the ranks of one machine meet, so that no port is open to others
_PATIENCE = timedelta(hours=2)  # The others wait while the first validates. A rank that dies is its launcher's to see.
_CPU_RANKS = 2
_PORTS = range(15_000, 25_000)  # A SLURM job takes one by its id, so that two on one machine do not collide.


@dataclass(frozen=True)
class Ranks:
    """Where this process stands among them."""

    per_node: int = 1
    nodes: int = 1
    local: int = 0
    node: int = 0

    @classmethod
    def launched(cls) -> Self | None:
        """If torchrun, srun or lmlab itself started this process as one of several."""
        given = os.environ
        if "LOCAL_RANK" in given and "WORLD_SIZE" in given:
            count, local = int(given["WORLD_SIZE"]), int(given["LOCAL_RANK"])
            per_node = int(given.get("LOCAL_WORLD_SIZE", count))
            node = int(given.get("RANK", local)) // per_node
        elif "SLURM_PROCID" in given and ("SLURM_STEP_ID" in given or given.get("ENVIRONMENT") != "BATCH"):
            # A batch script has the job's variables too, and a step may be smaller than its job.
            count = int(given.get("SLURM_STEP_NUM_TASKS", given.get("SLURM_NTASKS", 1)))
            per_node = -(-count // int(given.get("SLURM_STEP_NUM_NODES", given.get("SLURM_NNODES", 1))))
            local, node = int(given.get("SLURM_LOCALID", 0)), int(given.get("SLURM_NODEID", 0))
        else:
            return None
        if count % per_node:
            raise LmlabError(f"The {count} processes are not spread evenly. Start as many on every machine")
        return cls(per_node, count // per_node, local, node) if count > 1 else None

    @classmethod
    def wanted(cls, trainer: TrainerSpec) -> Self:
        """The first on this machine of those that lmlab is to start."""
        from lmlab.hardware import choose_device, count_devices

        device, per_node, nodes = choose_device(trainer.device), trainer.devices, trainer.nodes
        present = count_devices(device)
        per_node = (present or _CPU_RANKS) if per_node == "auto" else per_node
        if present and per_node > present:
            raise LmlabError(f"trainer.devices={per_node}, but {trainer.device} offers {present} here. Lower it")
        if nodes in (1, "auto"):
            if per_node > 1 and int(os.environ.get("SLURM_NNODES", "1")) > 1 and nodes == "auto":
                raise LmlabError("This job has several machines. Start lmlab with srun and a task for each device")
            return cls(per_node)
        if missing := [name for name in ("MASTER_ADDR", "MASTER_PORT", "NODE_RANK") if name not in os.environ]:
            raise LmlabError(f"trainer.nodes={nodes} needs {', '.join(missing)}. Set them, or use torchrun or srun")
        return cls(per_node, int(nodes), 0, int(os.environ["NODE_RANK"]))

    def check(self, trainer: TrainerSpec) -> None:
        for key, found in (("devices", self.per_node), ("nodes", self.nodes)):
            if (asked := getattr(trainer, key)) not in ("auto", found):
                way = (
                    "Add trainer=ddp" if (key, asked) == ("devices", 1) else f"Set trainer.{key}=auto, or start so many"
                )
                started = f"{self.per_node} process(es) on each of {self.nodes} machine(s) were started"
                raise LmlabError(f"{started}, but trainer.{key}={asked}. {way}")

    @property
    def count(self) -> int:
        return self.per_node * self.nodes

    @property
    def rank(self) -> int:
        return self.node * self.per_node + self.local

    @property
    def share(self) -> slice:
        """Its rows of a batch. They are not neighbours, which may be alike in length."""
        return slice(self.rank, None, self.count)

    def environment(self) -> dict[str, str]:
        """As torchrun would set it."""
        values = {"RANK": self.rank, "WORLD_SIZE": self.count, "LOCAL_RANK": self.local}
        return {name: str(value) for name, value in (values | {"LOCAL_WORLD_SIZE": self.per_node}).items()}

    @contextmanager
    def joined(self, device_name: str) -> Iterator[None]:
        if self.count == 1:
            yield
            return
        from torch import distributed

        if not distributed.is_initialized():  # They stay together for the next run, since they can meet only once.
            self._meet(device_name)
        atexit.unregister(_part)
        yield
        atexit.register(_part)  # Not after a failure, when parting could wait for ever.

    def _meet(self, device_name: str) -> None:
        import torch
        from lightning.fabric.plugins.environments import SLURMEnvironment
        from torch import distributed

        from lmlab.hardware import own_device

        device, meeting = own_device(device_name, self.local), "env://"
        if store := os.environ.get(STORE):
            meeting = Path(store).as_uri()
        elif "SLURM_PROCID" in os.environ:
            nodes = os.environ.get("SLURM_STEP_NODELIST") or os.environ.get("SLURM_NODELIST", "127.0.0.1")
            os.environ.setdefault("MASTER_ADDR", SLURMEnvironment.resolve_root_node_address(nodes))
            os.environ.setdefault("MASTER_PORT", str(_PORTS[int(os.environ.get("SLURM_JOB_ID", "0")) % len(_PORTS)]))
        card = device if device.type == "cuda" else None
        if card:
            torch.cuda.set_device(card)
        distributed.init_process_group(
            "nccl" if card else "gloo", meeting, _PATIENCE, self.count, self.rank, device_id=card
        )

    def lead(self, work: Callable[[], T]) -> T:
        """The first rank does it. All get the result, or the error if it is one for the user."""
        if self.count == 1:
            return work()
        from torch import distributed

        message: list[Any] = [None, None]
        if not self.rank:
            try:
                message[0] = work()
            except (LmlabError, OSError) as error:
                message[1] = error
        distributed.broadcast_object_list(message, 0)
        if message[1]:
            raise message[1]
        return message[0]

    def shared_out(self, work: Callable[[list[Any]], list[T]], items: list[Any]) -> list[T]:
        """Each rank works on its share of the items, and all get every result."""
        if self.count == 1:
            return work(items)
        from torch import distributed

        shares: list[Any] = [None] * self.count
        distributed.all_gather_object(shares, work(own) if (own := items[self.share]) else [])
        return [shares[place % self.count][place // self.count] for place in range(len(items))]

    def exchange(self, numbers: Sequence[float]) -> list[list[float]]:
        """Each rank's, in their order."""
        if self.count == 1:
            return [list(numbers)]
        import torch
        from torch import distributed

        device = "cuda" if distributed.get_backend() == "nccl" else "cpu"
        table = torch.zeros(self.count, len(numbers), dtype=torch.float64)
        table[self.rank] = torch.tensor(numbers, dtype=torch.float64)
        distributed.all_reduce(table := table.to(device))
        return table.tolist()


def _part() -> None:
    from torch import distributed

    if distributed.is_initialized():
        distributed.destroy_process_group()
