"""A sweep's folder: a run folder for each job, how each ended, and which won."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from lmlab.errors import LmlabError
from lmlab.evaluation.strict_json import to_json
from lmlab.files import SWEEP_RECORD, replace_file
from lmlab.sweeps.ranking import Outcome, Ranking
from lmlab.training.folder import RunFolder


@dataclass(frozen=True)
class SweepFolder:
    path: Path
    command: dict[str, Any]  # what `resume=` repeats

    @classmethod
    def open(cls, run_dir: str | None, overrides: Sequence[str], config_dir: Path | None) -> Self:
        place = RunFolder(Path(run_dir).expanduser()) if run_dir else RunFolder.dated()
        if place.path.exists() and not (place.is_vacant() or (place.path / SWEEP_RECORD).exists()):
            raise LmlabError(f"{place.path} is neither an empty folder nor a sweep. Choose another run_dir")
        kept = [override for override in overrides if not override.startswith("run_dir=")]
        return cls(place.path, {"overrides": kept, "config_dir": config_dir and os.fspath(Path(config_dir).absolute())})

    @classmethod
    def resumed(cls, overrides: Sequence[str]) -> tuple[list[str], Path | None] | None:
        """If these resume a sweep, the arguments that it was started with. Others that are given come last, and win."""
        for override in overrides:
            place = override.removeprefix("resume=")
            if place != override and (record := Path(place).expanduser() / SWEEP_RECORD).is_file():
                stored = json.loads(record.read_bytes())
                given = [other for other in overrides if other != override]
                keys = {other.partition("=")[0] for other in given}
                kept = [old for old in stored["overrides"] if old.partition("=")[0] not in keys]
                return [*kept, *given, f"run_dir={place}"], stored["config_dir"] and Path(stored["config_dir"])
        return None

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Finished jobs of earlier calls stay in the table. Failed ones are in it only if they fail again."""
        self._logs.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self._logs / ".lock").acquire(blocking=False)
        except Timeout:
            raise LmlabError(f"Another sweep is running in {self.path}. Stop it, or choose another run_dir") from None
        with lock:
            if not (self.path / SWEEP_RECORD).exists():
                self._write({"winner": None})
            for outcome in self.outcomes():
                if outcome.error:
                    self.log(outcome.name).with_suffix(".json").unlink()
            yield

    def log(self, name: str) -> Path:
        return self._logs / f"{name}.log"

    def note(self, outcome: Outcome) -> None:
        with replace_file(self.log(outcome.name).with_suffix(".json")) as draft:
            draft.write_bytes(json.dumps(asdict(outcome)).encode())

    def outcomes(self) -> list[Outcome]:
        """Of the jobs that failed, and those whose runs are still there. Their figures are read anew."""
        found = []
        for file in sorted(self._logs.glob("[!.]*.json")):
            with suppress(FileNotFoundError):
                found.append(Outcome(**json.loads(file.read_bytes())).measured(self.path))
        return found

    def conclude(self, ranking: Ranking) -> None:
        failed = {outcome.name: outcome.error for outcome in ranking.failed}
        self._write({"winner": ranking.winner, "tables": list(map(asdict, ranking.tables)), "failed": failed})

    @property
    def _logs(self) -> Path:
        return self.path / "logs"

    def _write(self, results: dict[str, Any]) -> None:
        with replace_file(self.path / SWEEP_RECORD) as draft:
            draft.write_bytes(to_json({"format": 1} | self.command | results, indent=2).encode() + b"\n")
