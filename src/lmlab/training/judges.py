"""What scores PPO's answers: a reward model, a classifier, or the user's function."""

import hashlib
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from lmlab.bundles.loading import Parts, locate, open_model
from lmlab.data.records import Dialogue, Labelled, Rated
from lmlab.errors import LmlabError
from lmlab.messages import warn_once
from lmlab.plugins import run_file
from lmlab.text.chat import Message
from lmlab.training.settings import PPOSettings
from lmlab.training.start import fingerprint

Judge = Callable[[Sequence[Sequence[Message]], Sequence[str]], list[float]]  # from prompts and answers


def find_judge(settings: PPOSettings, device: str, continues: bool) -> Judge:
    """If the model only `continues` its prompts, a classifier reads prompt and answer as one text."""
    if named := _named_function(settings):
        _refuse_label(settings)
        return _function(*named)
    if not (predictor := open_model(str(settings.reward), device, "auto", None).predictor) or (
        task := predictor.spec.task
    ) in ("tag", "qa"):
        raise LmlabError(
            f"ppo.reward: {settings.reward} gives no score. Give a reward model, a classifier or FILE.py:NAME"
        )
    labels = [own for own in predictor.spec.labels if own.casefold() == str(settings.label).casefold()]
    if task == "classify" and not labels:
        raise LmlabError(f"Name the class to reward as ppo.label. Choose from {', '.join(predictor.spec.labels)}")
    if task != "classify":
        _refuse_label(settings)

    def record(prompt: Sequence[Message], answer: str) -> Any:
        if task == "reward":
            return Dialogue((*prompt, Message("assistant", answer.strip())))
        kind: Any = Labelled if labels else Rated
        texts = [(prompt[-1].content * continues + answer).strip()]
        return kind(*([prompt[-1].content, answer.strip()] if predictor.spec.pair else texts))

    def judge(prompts: Sequence[Sequence[Message]], answers: Sequence[str]) -> list[float]:
        found = predictor.predict(list(map(record, prompts, answers)))
        for what in +found.notes:
            warn_once(
                f"ppo.reward does not read all that it scores: {what}. Lower ppo.max_tokens, or train a longer one"
            )
        outcomes: list[Any] = found.each
        return [outcome.probabilities[labels[0]] for outcome in outcomes] if labels else outcomes

    return judge


def judge_identity(settings: PPOSettings) -> str:
    """It changes with the reward's file or weights."""
    if named := _named_function(settings):
        return hashlib.sha256(named[0].read_bytes() + named[1].encode()).hexdigest()[:16]
    found = locate(str(settings.reward), "ppo.reward")
    return "" if isinstance(found, Parts) else fingerprint("", found())


def _refuse_label(settings: PPOSettings) -> None:
    if settings.label is not None:
        raise LmlabError(f"ppo.label names a class, and {settings.reward} is no classifier. Leave it out")


def _named_function(settings: PPOSettings) -> tuple[Path, str] | None:
    file, _, name = (given := str(settings.reward)).rpartition(":")
    if given.endswith(".py"):
        raise LmlabError(f"ppo.reward names a file, but no function in it. Write {given}:NAME")
    if file.endswith(".py") and not Path(file).expanduser().is_file():
        raise LmlabError(f"ppo.reward: there is no file {file}. Check its path")
    return (Path(file).expanduser(), name) if file.endswith(".py") else None


def _function(file: Path, name: str) -> Judge:
    if not callable(function := getattr(run_file(file.resolve(), "ppo.reward"), name, None)):
        raise LmlabError(f"ppo.reward: there is no function {name} in {file}. Write `def {name}(prompts, answers)`")

    def judge(prompts: Sequence[Sequence[Message]], answers: Sequence[str]) -> list[float]:
        given = function([prompt[-1].content for prompt in prompts], list(answers))
        try:
            scores = [float(score) for score in given]
        except (TypeError, ValueError):
            scores = []
        if len(scores) != len(answers) or not all(map(math.isfinite, scores)):
            raise LmlabError(f"{name} in {file} must return a finite number for each answer, but gave {given!r:.60}")
        return scores

    return judge
