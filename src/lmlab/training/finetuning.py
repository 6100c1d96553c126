"""Learning a task from labelled examples."""

from dataclasses import replace
from random import Random
from typing import Literal

import numpy as np
import torch

from lmlab.bundles.stored import Stored
from lmlab.data.records import Examples, Task
from lmlab.data.windows import shuffled_batch
from lmlab.errors import LmlabError
from lmlab.evaluation.tasks import evaluate
from lmlab.hardware import Hardware
from lmlab.nn.adapters import Rescaled, UsedRows
from lmlab.nn.layout import joined
from lmlab.objectives.predictor import NeuralPredictor
from lmlab.objectives.rows import Row, Tally, TaskBatch
from lmlab.objectives.task_model import TaskModel
from lmlab.training import assembly
from lmlab.training.adaptation import adapt
from lmlab.training.plan import LONG, Course, spread_sample
from lmlab.training.settings import AdapterSpec, HeadSettings

# A step goes over all weights several times, however few its tokens. So many examples can spare half of their steps.
_BATCH, _MANY = 32, 50_000


class FineTuning(Course):
    network: TaskModel

    def __init__(
        self,
        examples: Examples,
        start: Stored,
        task: Task,
        head: HeadSettings,
        adapter: AdapterSpec,
        batch_size: int | Literal["auto"],
        seed: int,
    ) -> None:
        self.examples, self.seed, trained = examples, seed, bool(start.weights)
        spec = assembly.design_head(task, head, start, examples)
        network, kept = assembly.assemble_network(start, spec, examples)
        self.network = network
        self.model = replace(start, weights={}, task=task, head=spec, chat=None)
        self.parameters = network.count_parameters()
        self.rates = adapt(network, adapter, trained)

        tally = Tally()
        self.rows = [row for row in network.objective.encode(examples.train, self.model.tokenizer, tally) if row.terms]
        if not self.rows:
            raise LmlabError(f"{examples.name} has no example that fits in {spec.length} tokens. Raise head.length")
        self.crop, self._text_tokens = head.crop, sum(len(row.ids) for row in self.rows)
        lengths = [len(row.ids) for row in self._visited(self.rows, 0)]
        if batch_size == "auto":
            batch_size = _BATCH * (1 + (len(lengths) >= _MANY))
        self.batch_size, self.epoch_tokens = min(batch_size, len(lengths)), sum(lengths)
        self.batch_tokens = self.epoch_tokens * self.batch_size / len(lengths)
        self.length = int(np.percentile(lengths, LONG))
        self.tell(tally.notes, tally.oov_rate)
        if adapter.kind == "none" and not start.architecture.spells:
            used = joined([row.ids for row in self.rows], torch.device("cpu")).unique()
            network.set_submodule("backbone.embedding", UsedRows(network.backbone.embedding, used))
        if task == "similarity" and not kept:
            network.set_submodule("head.out", Rescaled(network.head.out, torch.tensor([r.target for r in self.rows])))

    def batch(self, step: int) -> TaskBatch:
        chosen = shuffled_batch(len(self.rows), self.batch_size, self.seed, step)
        rows = self._visited([self.rows[index] for index in chosen], step)
        return TaskBatch(sorted(rows, key=lambda row: -len(row.ids)))  # so that a pass has like lengths

    def _visited(self, rows: list[Row], step: int) -> list[Row]:
        draw = Random(f"{self.seed} {step}")
        return [self.network.objective.cropped(row, draw) for row in rows] if self.crop else rows

    def validate(self, hardware: Hardware, tokens: int) -> dict[str, float] | None:
        if not (records := self.examples.val):
            return None
        sample = spread_sample(records, tokens * len(self.examples.train) // self._text_tokens)
        return evaluate(NeuralPredictor(self.network, self.model.tokenizer, hardware.dtype), sample).metrics
