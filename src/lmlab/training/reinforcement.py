"""`task=ppo`: the model answers a set of prompts, and then takes a few steps on what those answers earned."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean, pstdev
from typing import Any, NamedTuple, cast

import msgspec
import numpy as np
from torch import Tensor

from lmlab.bundles.stored import Stored
from lmlab.data.records import Dialogue
from lmlab.data.windows import shuffled_batch
from lmlab.decoding.answering import Answerer
from lmlab.decoding.settings import Settings
from lmlab.errors import LmlabError
from lmlab.evaluation.assistants import each_of, token_scores
from lmlab.hardware import Hardware
from lmlab.messages import warn_once
from lmlab.objectives.batch import Batch, ListBatch
from lmlab.objectives.language_model import NeuralLanguageModel
from lmlab.objectives.ppo import Episode, Policy, advantages
from lmlab.text.chat import PLAIN, Turns
from lmlab.training.instruction import Lesson, OnDialogues, Reference, snapshot
from lmlab.training.judges import Judge, find_judge
from lmlab.training.ranks import Ranks
from lmlab.training.settings import PPOSettings

_ROWS = 64  # answers that are written at once
_RATE = 0.12  # of the usual. The noise of larger steps would use up the KL divergence that is allowed.
_LEEWAY = 1.25  # A model that is more than so many times `ppo.kl` from its source is not saved, whatever it earns.
_MOST = 2.0  # for a nat. It then outweighs any score already, and more would only swamp the values' loss.
_PLANNED = 1000  # prompts, from which the lengths of all are estimated
_GAIN, _ERROR = 0.5, (-0.2, 1.0)  # The penalty changes by this share of the KL's relative error, within these bounds.


class _Experience(msgspec.Struct):
    """What the steps between two rollouts share. It is in checkpoints."""

    episodes: list[Episode]
    penalty: float  # for a nat of KL divergence, in units of the scores' first spread
    scale: tuple[float, float]  # the mean and the spread of the scores, when they first varied


class _Rollout(NamedTuple):
    turns: Turns
    score: float
    own: list[float]  # each token's log-probability
    reference: list[float]
    values: list[float]


class Reinforcement(OnDialogues):
    network: Policy
    dropless = True  # Or the first ratio would not be one.

    def __init__(self, lesson: Lesson, settings: PPOSettings) -> None:
        super().__init__(lesson, lesson.template(PLAIN))
        self.settings, self.reference, self.continued = settings, Reference(lesson.start), bool(lesson.examples.val)
        self._take_over(Policy, "ppo")
        self.network.clip, self.network.value_weight = settings.clip, settings.value_weight
        self.rates["lr"] *= _RATE
        self.parameters -= sum(weight.numel() for weight in self.network.value.parameters())
        if not lesson.start.chat and lesson.settings.template is None:
            self.model = replace(self.model, chat=None)
        if settings.max_tokens > lesson.context // 2:
            raise LmlabError(
                f"ppo.max_tokens={settings.max_tokens} is over half of the context, {lesson.context}. Lower it"
            )
        prompts = [cast(Dialogue, record).messages for record in lesson.examples.train]
        usual = [len(self.chat.prompt(prompt)) + settings.max_tokens for prompt in prompts[:_PLANNED]]
        self._plan(prompts, np.resize(np.minimum(usual, lesson.context), len(prompts)).tolist(), {})
        self.epoch_tokens *= settings.passes
        self.cycle = settings.batches * settings.passes
        self._judges: dict[str, Judge] = {}
        self._judge("cpu")  # A mistake in its name should show now.
        self._experience = _Experience([], settings.penalty, (0.0, 0.0))

    @property
    def notes(self) -> Any:
        return msgspec.to_builtins(self._experience)

    @notes.setter
    def notes(self, saved: Any) -> None:
        self._experience = msgspec.convert(saved, _Experience)

    def batch(self, step: int) -> Batch:
        return ListBatch([], 0, 0)

    def complete(self, batch: Batch, step: int, hardware: Hardware, ranks: Ranks) -> Batch:
        rollout, place = divmod(step, self.cycle)
        if not place:
            self._learn_from(ranks.shared_out(partial(self._roll_out, hardware), self._prompts(rollout)))
        episodes = self._experience.episodes
        chosen = [episodes[at] for at in shuffled_batch(len(episodes), self.batch_size, self.seed + rollout, place)]
        sizes = [(len(episode.turns.ids), len(episode.turns.answers)) for episode in chosen]
        return ListBatch(chosen, *map(sum, zip(*sizes, strict=True)))

    def measure(self, model: Stored, records: Sequence[Any], hardware: Hardware, final: bool) -> dict[str, float]:
        """Answers are sampled, with the same random numbers each time."""
        policy = snapshot(model, hardware)
        rows, scores, stopped = self._answer(policy, hardware, [(r.messages, at) for at, r in enumerate(records)])
        own, reference = (token_scores(one, rows) for one in (policy, self.reference.on(hardware)))
        kl = fmean((a - b).sum().item() for a, b in zip(own, reference, strict=True))
        return {"reward": fmean(scores), "kl": kl, "stop_rate": fmean(stopped)}

    def objection(self, metrics: dict[str, float]) -> str | None:
        return f"it is over {_LEEWAY} times ppo.kl" if metrics["kl"] > _LEEWAY * self.settings.kl else None

    def _judge(self, device: str) -> Judge:
        if device not in self._judges:
            self._judges = {device: find_judge(self.settings, device, self.chat.template == PLAIN)}
        return self._judges[device]

    def _prompts(self, rollout: int) -> list[tuple[Any, Any]]:
        """Each with the seed of its answer."""
        chosen = shuffled_batch(len(self.rows), self.batch_size * self.settings.batches, self.seed, rollout)
        return [(self.rows[at], [self.seed, rollout, place]) for place, at in enumerate(chosen)]

    def _answer(
        self, model: NeuralLanguageModel, hardware: Hardware, asked: list[tuple[Any, Any]]
    ) -> tuple[list[Turns], list[float], list[bool]]:
        """From the very distribution that is scored."""
        answerer, (prompts, seeds) = Answerer(model, self.chat, _ROWS), zip(*asked, strict=True)
        answerer.context, answerer.whole = min(answerer.context, self.lesson.context), True
        texts, rows = zip(*answerer.answer(prompts, Settings(self.settings.max_tokens), seeds), strict=True)
        return list(rows), self._judge(str(hardware.device))(prompts, texts), list(map(answerer.stopped, rows))

    def _roll_out(self, hardware: Hardware, asked: list[tuple[Any, Any]]) -> list[_Rollout]:
        rows, scores, _ = self._answer(snapshot(self.stored(), hardware), hardware, asked)
        judged = each_of(rows, self.network, hardware.dtype, _judged)
        reference = token_scores(self.reference.on(hardware), rows)
        return [
            _Rollout(row, score, own.tolist(), other.tolist(), values.tolist())
            for row, score, (own, values), other in zip(rows, scores, judged, reference, strict=True)
        ]

    def _learn_from(self, rollouts: list[_Rollout]) -> None:
        """The penalty follows Ziegler et al. (2019, section 2.2), but rises faster, since these runs are short."""
        settings, before, scores = self.settings, self._experience, [rollout.score for rollout in rollouts]
        mean, spread = before.scale if before.scale[1] else (fmean(scores), pstdev(scores))
        error = fmean(sum(rollout.own) - sum(rollout.reference) for rollout in rollouts) / settings.kl - 1
        penalty = max(settings.penalty, min(before.penalty * (1 + _GAIN * float(np.clip(error, *_ERROR))), _MOST))
        if not spread:
            warn_once("ppo.reward has given every answer the same score. Nothing is learned until the scores differ")
        found = []
        for turns, score, own, reference, values in rollouts:
            rewards = [0.0] * len(own)
            if spread:  # Till then the KL is only rounding, which would be scaled up to advantages of full size.
                rewards = [penalty * (other - mine) for mine, other in zip(own, reference, strict=True)]
                rewards[-1] += (score - mean) / spread
            found.append((turns, own, np.array(advantages(rewards, values, settings.trace)), values))
        every = np.concatenate([gains for _, _, gains, _ in found])
        episodes = [
            Episode(turns, own, ((gains - every.mean()) / (every.std() + 1e-8)).tolist(), (gains + values).tolist())
            for turns, own, gains, values in found
        ]
        self._experience = _Experience(episodes, penalty, (mean, spread))


def _judged(network: Policy, rows: list[Turns]) -> list[tuple[Tensor, ...]]:
    sizes = [len(row.answers) for row in rows]
    return list(zip(*(part.split(sizes) for part in network.judge(rows)), strict=True))
