"""The run folder: what is in it, and who may write to it."""

import csv
import io
import json
import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from lmlab.errors import LmlabError
from lmlab.files import RUN_BUNDLE, RUN_CHECKPOINTS, RUN_CONFIG, RUN_REPORT, publish, recover, replace_file


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def dated(cls, parent: str = "runs") -> Self:
        """A new, empty folder."""
        stem = f"{datetime.now():%Y-%m-%d_%H-%M-%S}"
        for number in count(1):
            path = Path(parent, stem if number == 1 else f"{stem}_{number}")
            try:
                path.mkdir(parents=True)
                break
            except FileExistsError:
                continue
        return cls(path)

    @property
    def config(self) -> Path:
        return self.path / RUN_CONFIG

    @property
    def metrics(self) -> Path:
        """A run that has it is finished."""
        return self.path / "metrics.json"

    @property
    def signatures(self) -> Path:
        """How BLEU and chrF were taken."""
        return self.path / "signatures.json"

    @property
    def history(self) -> Path:
        return self.path / "history.csv"

    @property
    def report(self) -> Path:
        return self.path / RUN_REPORT

    @property
    def bundle(self) -> Path:
        return self.path / RUN_BUNDLE

    @property
    def checkpoint(self) -> Path:
        return self.path / RUN_CHECKPOINTS / "last.ckpt"

    @property
    def before_decay(self) -> Path:
        """From which a longer budget goes on."""
        return self.checkpoint.with_name("before_decay.ckpt")

    def set_aside(self, steps: int, resumable: bool) -> None:
        """Keep a copy of the results so far, if need be with the checkpoint, and mark the run as unfinished."""
        if self.bundle.exists() or resumable:
            places = (self.path / "earlier" / (f"{steps}-steps" + f"_{n}" * (n > 1)) for n in count(1))
            files = [
                self.config,
                self.history,
                self.metrics,
                self.report,
                self.signatures,
                *[self.checkpoint] * resumable,
            ]
            with publish(next(place for place in places if not place.exists())) as draft:
                (draft / RUN_CHECKPOINTS).mkdir()
                for path in filter(Path.exists, [self.bundle, *files]):
                    (shutil.copytree if path.is_dir() else shutil.copy)(path, draft / path.relative_to(self.path))
        self.metrics.unlink(missing_ok=True)
        self.report.unlink(missing_ok=True)

    def is_vacant(self) -> bool:
        """Whether it is a folder with nothing in it but hidden files, such as the lock, and a failed start's logs."""
        return self.path.is_dir() and all(
            entry.name.startswith(".")
            or entry.name == "wandb"
            or (entry == self.checkpoint.parent and RunFolder(entry).is_vacant())
            for entry in self.path.iterdir()
        )

    @contextmanager
    def claim(self, remove_if_unused: bool) -> Iterator[None]:
        """Keep other jobs out. If the block fails before a model or checkpoint is saved, leave no half-made run."""
        try:
            self.checkpoint.parent.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.checkpoint.with_name(".lock")).acquire(blocking=False)
        except Timeout:
            raise LmlabError(f"Another job is training in {self.path}. Stop it, or choose another run_dir") from None
        except OSError as error:
            raise LmlabError(f"{self.path} can't be written: {error.strerror}. Choose another run_dir") from None
        try:
            with lock:
                recover(self.bundle)
                yield
        except BaseException:
            if not any(path.exists() for path in (self.checkpoint, self.before_decay, self.bundle)):
                shutil.rmtree(self.checkpoint.parent)
                for file in (self.config, self.history):
                    file.unlink(missing_ok=True)
                if remove_if_unused and not any(self.path.iterdir()):
                    self.path.rmdir()
            raise

    def read_metrics(self) -> dict[str, float]:
        try:
            stored = json.loads(self.metrics.read_bytes()).items()
            return {name: own if type(own) is int else float(math.nan if own is None else own) for name, own in stored}
        except (ValueError, TypeError, AttributeError):
            raise LmlabError(f"{self.metrics} is damaged. Copy it again, or delete it and resume the run") from None

    def read_history(self) -> list[dict[str, float]]:
        rows = csv.DictReader(self.history.read_text("utf-8").splitlines())
        return [{key: float(cell) for key, cell in row.items() if cell} for row in rows]

    def write_history(self, rows: list[dict[str, float]]) -> None:
        table = io.StringIO()
        writer = csv.DictWriter(table, list({key: None for row in rows for key in row}), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        with replace_file(self.history) as draft:
            draft.write_bytes(table.getvalue().encode())
