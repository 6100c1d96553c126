"""Tasks with one result for a text or a pair: classes, and a score (Devlin et al., 2019, section 4.1)."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from lmlab.data.records import Dialogue, Labelled, Rated, texts_of
from lmlab.interfaces import Tokenizer
from lmlab.objectives.objective import Objective
from lmlab.objectives.outcomes import Classes
from lmlab.objectives.rows import Row, Tally, fitted
from lmlab.text.chat import OURS, Chat, Message


class _WholeText(Objective):
    def encode(self, records: Sequence[Labelled | Rated], tokenizer: Tokenizer, tally: Tally) -> list[Row]:
        """What is too long loses its end, and in a pair the longer text loses first."""
        flat = tokenizer.encode_batch([text for record in records for text in texts_of(record)])
        tally.add(flat, tokenizer.specials.unk)
        encoded, rows = iter(flat), []
        for number, record in enumerate(records):
            text, other = next(encoded), None if record.pair is None else next(encoded)
            room = self.room(1 if other is None else 2)
            if len(text) + len(other or ()) > room:
                tally.notes[f"texts cut short at {self.spec.length} tokens"] += 1
                text, rest = fitted(text, other or [], room)
                other = other and rest
            ids, second = self.framed(text, other)
            ids = ids or [tokenizer.specials.eos]  # an empty text with no frame
            target = self._target(record)
            rows.append(Row(number, ids, second or len(ids), self.pooled(len(ids)), target, target is not None))
        return rows

    @abstractmethod
    def _target(self, record: Any) -> Any: ...

    def _targets(self, logits: Tensor, rows: Sequence[Row]) -> Tensor:
        return torch.tensor([row.target for row in rows], device=logits.device)


class Classify(_WholeText):
    """A softmax over the classes, or for multiple labels a sigmoid each."""

    def _target(self, record: Labelled) -> int | list[float] | None:
        if self.spec.multiple:
            return [float(label in record.labels) for label in self.spec.labels]
        return self.numbers.get(record.labels[0]) if record.labels else None

    def loss(self, logits: Tensor, rows: Sequence[Row]) -> Tensor:
        loss = F.binary_cross_entropy_with_logits if self.spec.multiple else F.cross_entropy
        return loss(logits, self._targets(logits, rows), reduction="sum")

    def read(self, record: Labelled, rows: Sequence[Row], logits: Sequence[Tensor]) -> Classes:
        [values] = (logits[0].sigmoid() if self.spec.multiple else logits[0].softmax(1)).tolist()
        probabilities = dict(zip(self.spec.labels, values, strict=True))
        ranked = sorted(probabilities, key=probabilities.__getitem__, reverse=True)
        count = sum(value > 0.5 for value in values) if self.spec.multiple else 1
        return Classes(tuple(ranked[:count]), probabilities)


class Regress(_WholeText):
    """The squared error of one output."""

    def _target(self, record: Rated) -> float | None:
        return None if record.score is None else float(record.score)

    def loss(self, logits: Tensor, rows: Sequence[Row]) -> Tensor:
        return F.mse_loss(logits[:, 0], self._targets(logits, rows), reduction="sum")

    def read(self, record: Rated, rows: Sequence[Row], logits: Sequence[Tensor]) -> float:
        return logits[0].item()


class Reward(Regress):
    """The score of a conversation's last answer. Two texts are a prompt and its answer. `answers` has the training."""

    def encode(self, records: Sequence[Dialogue | Rated], tokenizer: Tokenizer, tally: Tally) -> list[Row]:  # type: ignore[override]
        dialogues = [
            own.messages
            if isinstance(own, Dialogue)
            else (Message("user", own.text), Message("assistant", own.pair or ""))
            for own in records
        ]
        whole = [turns.ids for [turns] in Chat(self.spec.template or OURS, tokenizer).encode(dialogues, last_only=True)]
        tally.add(whole, tokenizer.specials.unk)
        tally.notes[f"texts cut short at {self.spec.length} tokens"] += sum(
            len(ids) > self.spec.length for ids in whole
        )
        cut = [ids[: self.spec.length] for ids in whole]
        return [Row(number, ids, len(ids), self.pooled(len(ids))) for number, ids in enumerate(cut)]
