"""Runs in processes of their own: a run's ranks, and a sweep's jobs. They get the signals that their parent gets, and
never outlive it.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, NoReturn, Self

from lmlab.errors import LmlabError
from lmlab.messages import show_messages

# Schedulers warn of a time limit with the last two.
_STOPS = [
    getattr(signal, f"SIG{name}") for name in ("INT", "TERM", "HUP", "USR1", "USR2") if hasattr(signal, f"SIG{name}")
]
_POLL_SECONDS = 0.02


@contextmanager
def on_stop(react: Callable[[signal.Signals], None]) -> Iterator[None]:
    """Within it, the signals that ask a run to stop call this instead. Those that are ignored, as by nohup, stay so."""
    main = threading.current_thread() is threading.main_thread()
    heeded = [number for number in _STOPS if main and signal.getsignal(number) not in (signal.SIG_IGN, None)]
    before = {number: signal.signal(number, lambda got, _: react(signal.Signals(got))) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def stop(number: int) -> NoReturn:
    """End as a shell expects of a program that got this signal."""
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)


@dataclass
class Child:
    process: subprocess.Popen[bytes]
    report: Path

    @property
    def stopped_by(self) -> int | None:
        return next((number for number in _STOPS if self.process.returncode in (128 + number, -number)), None)

    @property
    def told(self) -> dict[str, str]:
        """The run's "path", an "error" for the user, a "crash" with its traceback, or nothing."""
        return json.loads(self.report.read_bytes()) if self.report.exists() else {}

    @property
    def failure(self) -> str | None:
        if not (code := self.process.returncode):
            return None
        if said := self.told.get("error") or self.told.get("crash"):
            return said
        if code < 0 and signal.Signals(-code).name == "SIGKILL":
            return (
                "A training process was killed, as happens when memory runs out. Lower trainer.micro_batch or the size"
            )
        return f"A training process ended with code {code}"


class Crew:
    """Leaving it stops those that still run, and waits while they save. If a signal came, it then ends by that."""

    def __init__(self) -> None:
        self.running: list[Child] = []
        self.stopped_by: int | None = None
        self._started = 0

    def __enter__(self) -> Self:
        self._stack = ExitStack()
        self.scratch = Path(self._stack.enter_context(TemporaryDirectory(prefix="lmlab-")))
        self._stack.enter_context(on_stop(self._forward))
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            for child in self.running * (self.stopped_by is None):
                child.process.terminate()
            while self.running:
                self.wait()
        if self.stopped_by:
            if callable(signal.getsignal(self.stopped_by)):  # such as submitit's, which requeues the job
                signal.raise_signal(self.stopped_by)
            stop(self.stopped_by)

    def start(self, values: Mapping[str, Any], environment: Mapping[str, str], output: IO[bytes] | None) -> Child:
        if self.stopped_by:
            stop(self.stopped_by)
        self._started += 1
        report = self.scratch / f"{self._started}.json"
        # In a session of its own, it gets a Ctrl-C from its parent alone, and so only once.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "lmlab.child", str(report)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))} | dict(environment),
            start_new_session=True,
        )
        self.running.append(child := Child(process, report))
        assert process.stdin
        process.stdin.write(json.dumps(values).encode() + b"\n")
        return child

    def wait(self, seconds: float = float("inf")) -> Child | None:
        """The next to end, if one does in time."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for child in self.running:
                if child.process.poll() is not None:
                    self.running.remove(child)
                    child.process.communicate()
                    return child
            time.sleep(_POLL_SECONDS)
        return None

    def _forward(self, number: signal.Signals) -> None:
        self.stopped_by = number
        for child in self.running * (os.name == "posix"):  # On Windows they share the console, and its Ctrl-C.
            child.process.send_signal(number)


def serve(work: Callable[[dict[str, Any]], Path]) -> NoReturn:
    """Be a child: do this with the values that the parent sends, and report."""
    report, values = Path(sys.argv[1]), json.loads(sys.stdin.buffer.readline())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    show_messages()
    try:
        told = {"path": str(work(values))}
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except (LmlabError, OSError) as error:
        told = {"error": str(error)}
    except Exception:
        told = {"crash": traceback.format_exc().rstrip()}
    report.write_bytes(json.dumps(told).encode())
    sys.exit("path" not in told)


def _end_with_parent() -> None:
    """The pipe closes however the parent ends."""
    os.read(0, 1)
    os._exit(1)
