"""A sweep's folder: a run folder for each job, how each ended, and which won."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from lmlab.config import key_of
from lmlab.errors import LmlabError
from lmlab.evaluation.strict_json import to_json
from lmlab.files import SWEEP_RECORD, replace_file
from lmlab.sweeps.ranking import Outcome, Ranking
from lmlab.training.folder import RunFolder


@dataclass(frozen=True)
class Command:
    overrides: list[str]
    config_dir: str | None
    jobs: int | None

    def resumed(self) -> Self | None:
        """If it resumes a sweep, that sweep's last command, with what this one gives anew."""
        for override in self.overrides:
            place = override.removeprefix("resume=")
            if place != override and (stored := _read(Path(place).expanduser())):
                old, given = stored["command"], [other for other in self.overrides if other != override]
                keys = {"run_dir", *map(key_of, given)}
                overrides = [*(own for own in old["overrides"] if key_of(own) not in keys), *given, f"run_dir={place}"]
                return type(self)(overrides, self.config_dir or old["config_dir"], self.jobs or old["jobs"])
        return None


@dataclass(frozen=True)
class SweepFolder:
    path: Path
    base: dict[str, str]  # the settings that all jobs of its first call shared

    @classmethod
    def open(cls, run_dir: str | None, fixed: dict[str, str]) -> Self:
        place = RunFolder(Path(run_dir).expanduser()) if run_dir else RunFolder.dated()
        if not (stored := _read(place.path)) and place.path.exists() and not place.is_vacant():
            raise LmlabError(f"{place.path} is neither an empty folder nor a sweep. Choose another run_dir")
        return cls(place.path, stored.get("base", fixed))

    @contextmanager
    def claim(self, command: Command) -> Iterator[None]:
        """Finished jobs of earlier calls stay in the table. Failed ones are in it only if they fail again."""
        self._logs.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self._logs / ".lock").acquire(blocking=False)
        except Timeout:
            raise LmlabError(f"Another sweep is running in {self.path}. Stop it, or choose another run_dir") from None
        with lock:
            self._write({"command": asdict(command)})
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

    def _write(self, changes: dict[str, Any]) -> None:
        values = {"format": 1, "winner": None, "base": self.base} | _read(self.path) | changes
        with replace_file(self.path / SWEEP_RECORD) as draft:
            draft.write_bytes(to_json(values, indent=2).encode() + b"\n")


def _read(path: Path) -> dict[str, Any]:
    try:
        return json.loads((path / SWEEP_RECORD).read_bytes())
    except OSError:
        return {}
    except ValueError:
        raise LmlabError(f"{path / SWEEP_RECORD} is damaged. Copy it again, or choose another run_dir") from None
