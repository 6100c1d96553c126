"""Testing an architecture before any time is spent on training it. Its weights are random, and no data is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lmlab import config
from lmlab.errors import LmlabError
from lmlab.models.estimator import parse_estimator
from lmlab.plugins import explain


@dataclass(frozen=True)
class Finding:
    name: str
    verdict: Literal["passed", "failed", "skipped"]
    detail: str

    def __str__(self) -> str:
        return f"{self.verdict:<8} {self.name:<23} {self.detail}"


def check(overrides: Sequence[str] = (), config_dir: Path | None = None) -> list[Finding]:
    """Test the network that `lmlab train` would build. Prints a line for each test, and raises if any has failed."""
    values = config.compose(overrides, config_dir)
    if estimator := parse_estimator(values["model"]):
        raise LmlabError(f"model={estimator.kind} is an estimator, with no network to check. Choose a neural model")
    if values["model"].get("kind") == "pretrained":
        raise LmlabError("model=pretrained names no architecture. Give the model that its source was trained as")

    import torch

    from lmlab.checks.properties import PROPERTIES, Violated
    from lmlab.checks.subject import Subject
    from lmlab.models.networks import parse_architecture

    architecture, findings = parse_architecture(values["model"]), []
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        try:
            subject = Subject(architecture, values["task"])
        except Exception as error:
            raise LmlabError(f"model.kind={architecture.kind} can't be checked: {explain(error)}") from error
        for name, test, directions in PROPERTIES:
            if subject.direction not in directions:
                finding = Finding(name, "skipped", f"does not apply to the direction {subject.direction}")
            else:
                try:
                    finding = Finding(name, "passed", test(subject))
                except Exception as error:
                    finding = Finding(name, "failed", str(error) if isinstance(error, Violated) else explain(error))
            print(finding, flush=True)
            findings.append(finding)
    if failed := [finding for finding in findings if finding.verdict == "failed"]:
        names = ", ".join(f'"{finding.name}"' for finding in failed)
        raise LmlabError(f"This model fails {names}. Correct the first before training it: {failed[0].detail}")
    return findings
