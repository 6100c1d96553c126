"""Teaching a model to answer: from demonstrations, and from preferences."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, cast

import numpy as np

from lmlab.bundles.neural import assemble
from lmlab.bundles.stored import Stored
from lmlab.data.records import Dialogue, Examples
from lmlab.data.windows import shuffled_batch
from lmlab.errors import LmlabError
from lmlab.evaluation import assistants
from lmlab.hardware import Hardware
from lmlab.nn.precision import for_use
from lmlab.objectives.answers import Assistant, Imitating, Preferring, Ranked, Rewarding
from lmlab.objectives.batch import Batch, ListBatch
from lmlab.objectives.language_model import NeuralLanguageModel
from lmlab.objectives.predictor import NeuralPredictor
from lmlab.text.chat import OURS, Chat
from lmlab.training import assembly
from lmlab.training.adaptation import adapt
from lmlab.training.plan import LONG, Course, spread_sample
from lmlab.training.ranks import Ranks
from lmlab.training.settings import AdapterSpec, ChatSettings, HeadSettings

_BATCH, _MANY = 16, 20_000  # From so many examples on, the batch is four times as large.
_DPO_RATE = 0.1  # of the usual rate, to stay near the reference model


@dataclass(frozen=True)
class Lesson:
    """What the courses on dialogues are made from."""

    examples: Examples
    start: Stored
    context: int
    settings: ChatSettings
    adapter: AdapterSpec
    batch_size: int | Literal["auto"]
    seed: int
    monitor: str

    def template(self, otherwise: str = OURS) -> str:
        return self.settings.read_template() or self.start.chat or otherwise


def snapshot(stored: Stored, hardware: Hardware) -> NeuralLanguageModel:
    """The model as it would be used, which is faster than the one that trains."""
    network: Any = assemble(stored)
    return NeuralLanguageModel(network, for_use(network, str(hardware.device), hardware.precision))


class OnDialogues(Course):
    rows: list[Any]
    measures = True
    limit = "model.context"  # the setting by which examples are cut

    def __init__(self, lesson: Lesson, template: str) -> None:
        self.lesson, self.examples, self.seed = lesson, lesson.examples, lesson.seed
        self.context = lesson.context
        self.chat = Chat(template, lesson.start.tokenizer)

    def _take_over(self, kind: type[Assistant], task: str) -> Any:
        """The source's language model, as a network of this kind."""
        start = self.lesson.start
        if start.task != "clm" and (start.weights or task != "sft"):
            raise LmlabError(f"task={task} needs a trained model that continues text, such as model=gpt's or GPT-2")
        start = replace(start, task="clm")
        self.network = network = cast(Assistant, assemble(start, start.parent, training=True, kind=kind))
        network.head.centred = bool(start.weights)
        self.model = replace(start, weights={}, chat=self.chat.template)
        self.parameters = network.count_parameters()
        self.rates = adapt(network, self.lesson.adapter, bool(start.weights))
        return network

    def _plan(self, rows: list[Any], lengths: Sequence[int], lost: dict[str, int]) -> None:
        if not rows:
            raise LmlabError(f"{self.examples.name} has no answer within {self.context} tokens. Raise {self.limit}")
        wanted = _BATCH * (1 + 3 * (len(rows) >= _MANY)) if self.lesson.batch_size == "auto" else self.lesson.batch_size
        self.rows, self.lengths, self.batch_size = rows, lengths, min(wanted, len(rows))
        self.epoch_tokens, self.length = sum(lengths), int(np.percentile(lengths, LONG))
        self.batch_tokens = self.epoch_tokens * self.batch_size / len(rows)
        self.tell(lost, limit=self.limit)

    def _chosen(self, step: int) -> tuple[list[Any], int]:
        """The rows of a step, the longest first, and their tokens."""
        chosen = sorted(
            shuffled_batch(len(self.rows), self.batch_size, self.seed, step), key=lambda at: -self.lengths[at]
        )
        return [self.rows[at] for at in chosen], sum(self.lengths[at] for at in chosen)

    def validate(self, hardware: Hardware, tokens: int) -> dict[str, float] | None:
        if not (records := self.examples.val):
            return None
        sample = spread_sample(records, tokens * len(self.examples.train) // self.epoch_tokens)
        return self.measure(self.stored(), sample, hardware, final=False)


class Imitation(OnDialogues):
    """`task=sft`. What is over the context loses its end, and with it the end token."""

    def __init__(self, lesson: Lesson) -> None:
        super().__init__(lesson, lesson.template())
        self._take_over(Imitating, "sft")
        self.continued = bool(lesson.start.weights and lesson.examples.val)
        dialogues = [cast(Dialogue, record).messages for record in lesson.examples.train]
        whole = [row for own in self.chat.encode(dialogues) for row in own]
        rows = [cut for row in whole if (cut := row.cut(lesson.context + 1)).answers]
        dropped, long = len(whole) - len(rows), sum(len(row.ids) > lesson.context + 1 for row in whole)
        lost = {"examples cut short": long - dropped, "examples left out, as no answer starts in time": dropped}
        self._plan(rows, [len(row.ids) for row in rows], lost)

    def batch(self, step: int) -> Batch:
        rows, tokens = self._chosen(step)
        return ListBatch(rows, tokens, sum(len(row.answers) for row in rows))

    def measure(self, model: Stored, records: Sequence[Any], hardware: Hardware, final: bool) -> dict[str, float]:
        writing = final or self.lesson.monitor != "loss"
        return assistants.answer_metrics(snapshot(model, hardware), self.chat, records, writing)


class _OnPreferences(OnDialogues):
    """A pair that does not differ within the context is left out."""

    def _encode(self, records: Sequence[Any], length: int) -> list[Ranked]:
        pairs = assistants.encode_preferences(self.chat, records)
        self._cut = sum(max(len(pair.chosen.ids), len(pair.rejected.ids)) > length for pair in pairs)
        cut = (Ranked(pair.chosen.cut(length), pair.rejected.cut(length)) for pair in pairs)
        return [
            pair
            for pair in cut
            if pair.chosen.ids != pair.rejected.ids and pair.chosen.answers and pair.rejected.answers
        ]

    def _plan_pairs(self, length: int) -> None:
        rows = self._encode(self.examples.train, length)
        dropped = len(self.examples.train) - len(rows)
        lost = {
            "pairs cut short": max(0, self._cut - dropped),
            "pairs left out, as they do not differ in time": dropped,
        }
        self._plan(rows, [len(pair.chosen.ids) + len(pair.rejected.ids) for pair in rows], lost)

    def batch(self, step: int) -> Batch:
        rows, tokens = self._chosen(step)
        return ListBatch(rows, tokens, len(rows))


class DirectPreference(_OnPreferences):
    """`task=dpo`. The reference is the source."""

    dropless = True

    def __init__(self, lesson: Lesson) -> None:
        super().__init__(lesson, lesson.template())
        self._take_over(Preferring, "dpo").beta = self.beta = lesson.settings.beta
        self.rates["lr"] *= _DPO_RATE
        self._plan_pairs(lesson.context + 1)
        self.reference = Reference(lesson.start)

    def complete(self, batch: Any, step: int, hardware: Hardware, ranks: Ranks) -> Batch:
        rows, own = list(batch.rows), batch.rows[ranks.share]
        found = assistants.leads(self.reference.on(hardware), own)
        rows[ranks.share] = [replace(pair, reference=lead) for pair, lead in zip(own, found, strict=True)]
        return replace(batch, rows=rows)

    def measure(self, model: Stored, records: Sequence[Any], hardware: Hardware, final: bool) -> dict[str, float]:
        pairs = self._encode(records, self.lesson.context + 1)
        own, other = (assistants.leads(one, pairs) for one in (snapshot(model, hardware), self.reference.on(hardware)))
        ties = [0.0] * (len(records) - len(pairs))
        return assistants.preference_metrics([self.beta * (a - b) for a, b in zip(own, other, strict=True)] + ties)


class RewardModelling(_OnPreferences):
    """`task=reward`: one output on any backbone."""

    dropless = True  # Its noise would differ between the two answers.
    limit = "head.length"

    def __init__(self, lesson: Lesson, head: HeadSettings) -> None:
        super().__init__(lesson, lesson.template())
        start, trained = lesson.start, bool(lesson.start.weights)
        spec = assembly.design_head("reward", head, start, lesson.examples, self.chat.template)
        self.network, _ = assembly.assemble_network(start, spec, lesson.examples, Rewarding)
        cast(Rewarding, self.network).centring = lesson.settings.centring
        self.model = replace(start, weights={}, task="reward", head=spec, chat=self.chat.template)
        self.parameters = self.network.count_parameters()
        self.rates = adapt(self.network, lesson.adapter, trained)
        self.context = spec.length
        self._plan_pairs(spec.length)

    def measure(self, model: Stored, records: Sequence[Any], hardware: Hardware, final: bool) -> dict[str, float]:
        network: Any = assemble(model)
        dtype = for_use(network, str(hardware.device), hardware.precision)
        return assistants.reward_metrics(NeuralPredictor(network, model.tokenizer, dtype), records)


class Reference:
    """The source as it was, put on its device when it is first needed."""

    def __init__(self, start: Stored) -> None:
        self.start = start
        self._model: NeuralLanguageModel | None = None

    def on(self, hardware: Hardware) -> NeuralLanguageModel:
        self._model = self._model or snapshot(self.start, hardware)
        return self._model
