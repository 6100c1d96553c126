"""Starting a run's ranks on this machine, where no launcher has."""

import os
import socket
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lmlab.errors import LmlabError
from lmlab.processes import Child, Crew, stop
from lmlab.resources import cores
from lmlab.training.ranks import STORE, Ranks

_GRACE_SECONDS = 5  # After one has failed, the others may yet tell why.


def launch(values: Mapping[str, Any], first: Ranks) -> Path:
    """Gives the run folder, when all have ended."""
    with Crew() as crew:
        shared = {"OMP_NUM_THREADS": str(max(1, cores() // first.per_node))}
        if first.nodes == 1:
            shared[STORE] = str(crew.scratch / "store")
            for name in {name for _, name in socket.if_nameindex()} & {"lo", "lo0"}:
                shared |= {key: os.environ.get(key, name) for key in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")}
        ranks = [
            crew.start(values, shared | replace(first, local=n).environment(), None) for n in range(first.per_node)
        ]
        failed: list[Child] = []
        while crew.running:
            if not (ended := crew.wait(_GRACE_SECONDS if failed else float("inf"))):
                for rank in crew.running:
                    rank.process.kill()
            elif ended.failure:
                failed.append(ended)
        if not failed:
            return Path(ranks[0].told["path"])
        # The death of one rank is a crash to the others, so a crash is the least likely cause.
        cause = next((rank for rank in failed if "error" in rank.told), failed[0])
        if cause.stopped_by:
            stop(cause.stopped_by)
        raise (RuntimeError if "crash" in cause.told else LmlabError)(cause.failure)
