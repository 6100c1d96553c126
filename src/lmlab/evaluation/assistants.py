"""How well a model answers, and how well it tells the better of two answers."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from lmlab.data.records import Dialogue, Pair, Preference, final_answer
from lmlab.decoding.answering import Answerer
from lmlab.decoding.settings import Settings
from lmlab.evaluation.translation import score_translations
from lmlab.hardware import autocast
from lmlab.objectives.answers import Ranked, both_answers, log_probabilities, preference_loss
from lmlab.objectives.language_model import NeuralLanguageModel
from lmlab.objectives.network import Network
from lmlab.objectives.outcomes import Predictor
from lmlab.objectives.rows import in_like_lengths
from lmlab.text.chat import Chat, Message, Turns

_STRETCH, _SLACK = 1.5, 32  # An answer may be so many times the longest reference, and so many tokens more.


def each_of(
    rows: Sequence[Turns], network: Network, dtype: torch.dtype, work: Callable[[Any, list[Turns]], Any]
) -> list[Tensor]:
    """What `work` gives for each row, without gradients."""
    with torch.no_grad(), autocast(device := network.backbone.device, dtype):
        lengths = [len(row.ids) for row in rows]
        return in_like_lengths(lambda batch: work(network, [rows[at] for at in batch]), lengths, device, None)


def token_scores(model: NeuralLanguageModel, rows: Sequence[Turns]) -> list[Tensor]:
    return each_of(rows, model.network, model.dtype, log_probabilities)


def leads(model: NeuralLanguageModel, pairs: Sequence[Ranked]) -> list[float]:
    """By how much it finds each chosen answer likelier than the rejected one."""
    both = token_scores(model, both_answers(pairs))
    return [(chosen.sum() - rejected.sum()).item() for chosen, rejected in zip(both[::2], both[1::2], strict=True)]


def encode_preferences(chat: Chat, records: Sequence[Preference]) -> list[Ranked]:
    rows = [turns for [turns] in chat.encode(_both(records), last_only=True)]
    return list(map(Ranked, rows[::2], rows[1::2]))


def preference_metrics(found: Sequence[float]) -> dict[str, float]:
    """A tie counts half."""
    lead = torch.tensor(found)
    return {"loss": preference_loss(lead).item() / len(lead), "accuracy": (lead.sign().mean().item() + 1) / 2}


def reward_metrics(predictor: Predictor, records: Sequence[Preference]) -> dict[str, float]:
    scores: list[Any] = predictor.predict(list(map(Dialogue, _both(records)))).each
    return preference_metrics([chosen - rejected for chosen, rejected in zip(scores[::2], scores[1::2], strict=True)])


def _both(records: Sequence[Preference]) -> list[tuple[Message, ...]]:
    return [(*own.prompt, Message("assistant", text)) for own in records for text in (own.chosen, own.rejected)]


def answer_metrics(
    model: NeuralLanguageModel, chat: Chat, records: Sequence[Dialogue], writing: bool = True
) -> dict[str, float]:
    """The loss is over all the answers. `writing` adds how greedy search does on each dialogue's last."""
    encoded = chat.encode([record.messages for record in records])
    rows = [row for own in encoded for whole in own if (row := whole.cut(model.context + 1)).answers]
    metrics = {"loss": -torch.cat(token_scores(model, rows)).mean().item() if rows else torch.nan}
    if not writing:
        return metrics
    answerer, wanted = Answerer(model, chat, model.batch_size), [record.messages[-1].content for record in records]
    most = min(round(_STRETCH * max(map(len, chat.tokenizer.encode_batch(wanted)))) + _SLACK, model.context)
    found = answerer.answer([record.messages[:-1] for record in records], Settings(most, temperature=0))
    texts = [text.strip() for text, _ in found]
    return metrics | {
        "chrf": score_translations([Pair("", text) for text in wanted], texts).metrics["chrf"],
        "exact_match": fmean(final_answer(text) == final_answer(own) for text, own in zip(texts, wanted, strict=True)),
        "stop_rate": fmean(answerer.stopped(turns) for _, turns in found),
    }
