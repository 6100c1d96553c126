"""Running a task's network over records."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lmlab.data.records import Record
from lmlab.hardware import autocast
from lmlab.interfaces import Tokenizer
from lmlab.objectives.outcomes import Outcomes
from lmlab.objectives.rows import Row, Tally, in_like_lengths
from lmlab.objectives.task_model import TaskModel


class NeuralPredictor:
    def __init__(
        self,
        network: TaskModel,
        tokenizer: Tokenizer,
        dtype: torch.dtype = torch.float32,
        batch_size: int | None = None,
    ) -> None:
        self.network, self.tokenizer, self.dtype, self.batch_size = network, tokenizer, dtype, batch_size
        self.spec, self.objective = network.spec, network.objective

    def predict(self, records: Sequence[Record]) -> Outcomes:
        tally = Tally()
        rows = self.objective.encode(records, self.tokenizer, tally)
        logits = self._logits(rows)
        own: list[list[int]] = [[] for _ in records]
        for index, row in enumerate(rows):
            own[row.record].append(index)
        each = [
            self.objective.read(record, [rows[index] for index in indices], [logits[index] for index in indices])
            for record, indices in zip(records, own, strict=True)
        ]
        loss = None
        if judged := [index for index, row in enumerate(rows) if row.terms]:
            total = self.objective.loss(torch.cat([logits[index] for index in judged]), [rows[i] for i in judged])
            loss = total.item() / sum(row.terms for row in rows)
        return Outcomes(each, loss, tally.notes, tally.oov_rate)

    def _logits(self, rows: list[Row]) -> list[Tensor]:
        def run(batch: list[int]) -> Sequence[Tensor]:
            logits = self.network.logits([rows[index] for index in batch]).cpu()
            return logits.split([len(rows[index].places or [0]) for index in batch])

        device = self.network.backbone.device
        with torch.inference_mode(), autocast(device, self.dtype):
            return in_like_lengths(run, [len(row.ids) for row in rows], device, self.batch_size)
