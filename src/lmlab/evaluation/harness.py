"""Few-shot exams through EleutherAI's lm-evaluation-harness (Gao et al., 2021), for any LanguageModel."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import datasets
import numpy as np
from lm_eval.api.model import LM
from lm_eval.evaluator import evaluate
from lm_eval.tasks import TaskManager

from lmlab.data.exams import Exam, read_exam
from lmlab.data.records import FINAL, final_answer
from lmlab.data.rows import NUMBER, fold
from lmlab.decoding.generator import Generator
from lmlab.decoding.prompts import Prompt
from lmlab.decoding.settings import Settings
from lmlab.errors import LmlabError
from lmlab.interfaces import LanguageModel, Tokenizer, context_of
from lmlab.text.chat import shared_length

_MAX_TOKENS, _SHORT = 256, 32  # of an answer with written steps, as the harness has it, and beyond the longest without
_CUT = "questions that lost their start, or some of their shots, to the model's context"
_SEED = 1234  # the harness's own, for choosing the shots


class Adapter(LM):
    def __init__(self, model: LanguageModel, tokenizer: Tokenizer, batch_size: int | None) -> None:
        super().__init__()
        self.notes: Counter[str] = Counter()
        self.model, self.pieces, self.generator = model, tokenizer, Generator(model, tokenizer, batch_size)

    def loglikelihood(self, requests: Sequence[Any]) -> list[tuple[float, bool]]:
        """Context and continuation are cut into tokens together. One that spans both belongs to the continuation."""
        contexts = self._encode([request.args[0].rstrip() for request in requests])
        wholes = self._encode(["".join(request.args) for request in requests], contexts)
        firsts = [max(1, shared_length(context, whole)) for context, whole in zip(contexts, wholes, strict=True)]
        unknown = [self.pieces.specials.unk in ids[first:] for ids, first in zip(wholes, firsts, strict=True)]
        self.notes["answers with unknown tokens, which flatter a perplexity and never count as written"] += sum(unknown)
        context = context_of(self.model)
        self.notes[_CUT] += len(
            {own.args[0] for own, ids in zip(requests, wholes, strict=True) if len(ids) > context + 1}
        )
        judged = zip(self._judge(wholes, firsts), unknown, strict=True)
        return [(score, greedy and not lost) for (score, greedy), lost in judged]

    def _judge(self, wholes: list[list[int]], firsts: list[int]) -> list[tuple[float, bool]]:
        if judge := getattr(self.model, "judge", None):
            return judge(wholes, firsts)
        scores = [
            own[first - 1 :] for own, first in zip(self.model.score(list(map(np.array, wholes))), firsts, strict=True)
        ]
        return [
            (float(own.sum()), self._is_greedy(ids, first, own))
            for ids, first, own in zip(wholes, firsts, scores, strict=True)
        ]

    def loglikelihood_rolling(self, requests: Sequence[Any]) -> list[float]:
        texts, start = self.pieces.encode_batch([request.args[0] for request in requests]), self.pieces.specials.bos
        return [
            float(own.sum(dtype=np.float64)) for own in self.model.score([np.array([start, *ids]) for ids in texts])
        ]

    def generate_until(self, requests: Sequence[Any]) -> list[str]:
        alike: dict[Settings, list[int]] = defaultdict(list)
        texts: dict[int, str] = {}
        for place, (_, given) in enumerate(request.args for request in requests):
            stops = [stops] if isinstance(stops := given.get("until", ()), str) else stops
            temperature = given.get("temperature", 1.0) if given.get("do_sample") else 0
            most = given.get("max_gen_toks", _MAX_TOKENS)
            alike[Settings(most, temperature, top_p=given.get("top_p"), stop=tuple(filter(None, stops)))].append(place)
        for settings, places in alike.items():
            room = settings.prompt_room(context_of(self.model))
            asked = [requests[at].args[0] for at in places]
            encoded = self._encode(asked)
            self.notes[_CUT] += sum(len(ids) > room for ids in encoded)
            prompts = [Prompt(text, ids[-room:]) for text, ids in zip(asked, encoded, strict=True)]
            texts.update(
                zip(places, (own.text for own in self.generator.complete(prompts, places, settings)), strict=True)
            )
        return [texts[place] for place in range(len(requests))]

    def _encode(self, texts: list[str], contexts: list[list[int]] | None = None) -> list[list[int]]:
        """With the start token if the model's texts have one, or if there is nothing else to go on from."""
        start, bos = list(self.pieces.frame.start), [self.pieces.specials.bos]
        encoded = self.pieces.encode_batch(texts)
        bare = [not ids for ids in encoded] if contexts is None else [context == bos for context in contexts]
        return [(bos if alone else start) + ids for ids, alone in zip(encoded, bare, strict=True)]

    def _is_greedy(self, ids: list[int], first: int, scores: Iterable[Any]) -> bool:
        """A token that has over half of the probability is the likeliest."""
        unsure = (place for place, score in enumerate(scores, first) if score <= np.log(0.5))
        return all(self.model.start([ids[:place]])[0].argmax() == ids[place] for place in unsure)


def sit_exams(
    adapter: Adapter, names: Sequence[str], shots: int | None, limit: int | None, reading: dict[str, Any]
) -> dict[str, dict[str, float]]:
    """A name is a file of the user's, a task's YAML file, or one of the harness's tasks."""
    own = {
        name: Path(name).expanduser()
        for name in names
        if Path(name).expanduser().is_file() and not name.endswith(".yaml")
    }
    specs = [_task(name, read_exam(own[name], **reading), shots) if name in own else name for name in names]
    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    try:
        loaded = TaskManager(include_defaults=len(own) < len(names)).load(specs)
    except KeyError as error:
        raise LmlabError(f"--tasks: {error.args[0]}, nor a file. `lm-eval ls tasks` lists the names") from None
    except (ConnectionError, FileNotFoundError) as error:
        raise LmlabError(f"--tasks: the data can't be fetched ({error}). Check the network, or give a file") from None
    for task in loaded["tasks"].values():
        if task.get_config("unsafe_code"):
            raise LmlabError(f"--tasks: {task.task_name} would run code that the model writes. Use lm-eval for it")
        usual = task.get_config("num_fewshot")  # A task that sets it to 0 has no use for shots.
        task.set_config("num_fewshot", (usual or 0) if shots is None or usual == 0 else shots)
        task.set_fewshot_seed(_SEED)
    results = evaluate(adapter, loaded, limit, bootstrap_iters=0, log_samples=False)["results"]
    return {
        task: {
            re.sub(r"^acc\b", "accuracy", name.removesuffix(",none")): float(value)
            for name, value in figures.items()
            if "," in name and "_stderr" not in name
        }
        for task, figures in results.items()
    }


def _task(name: str, exam: Exam, shots: int | None) -> dict[str, Any]:
    """Shots are other rows of the same file."""
    if (shots or 0) >= len(exam.items):
        raise LmlabError(
            f"{name} has {len(exam.items)} rows, too few for {shots} shots beside the question. Lower --shots"
        )
    task: dict[str, Any] = {
        "task": name,
        "custom_dataset": lambda **_: {"test": datasets.Dataset.from_list(exam.items)},
        "test_split": "test",
        "fewshot_split": "test",
        "doc_to_text": lambda item: item["question"] and f"Question: {item['question']}\nAnswer:",
        "doc_to_target": lambda item: item["answer"],
    }
    if exam.kind == "last word":
        task |= {"output_type": "loglikelihood", "doc_to_text": lambda item: item["question"], "target_delimiter": ""}
        return task | {"metric_list": _metrics("acc", "perplexity")}
    if exam.kind == "choice":
        task |= {"output_type": "multiple_choice", "doc_to_choice": lambda item: item["choices"]}
        if exam.items[0]["question"]:
            return task | {"metric_list": _metrics("acc", "acc_norm")}
        return task | {
            "target_delimiter": "",
            "num_fewshot": 0,
            "metric_list": _metrics("acc"),
            "process_results": _pair,
        }
    answers = [item["answer"] for item in exam.items]
    stops = ["\nQuestion:", "\n\n"] if any("\n" in answer or FINAL in answer for answer in answers) else ["\n"]
    most = _MAX_TOKENS if len(stops) > 1 else _SHORT + max(len(answer.encode()) for answer in answers)
    return task | {
        "output_type": "generate_until",
        "generation_kwargs": {"until": stops, "do_sample": False, "max_gen_toks": most},
        "process_results": lambda item, found: {"exact_match": float(_agrees(found[0], item["answer"]))},
        "metric_list": _metrics("exact_match"),
    }


def _pair(item: dict[str, Any], results: list[tuple[float, bool]]) -> dict[str, float]:
    """A tie counts half. The harness would give it to the first sentence, which is always the good one."""
    (good, _), (bad, _) = results
    return {"acc": 0.5 if good == bad else float(good > bad)}


def _metrics(*names: str) -> list[dict[str, Any]]:
    return [
        {
            "metric": name,
            "aggregation": name if name == "perplexity" else "mean",
            "higher_is_better": name != "perplexity",
        }
        for name in names
    ]


def _agrees(found: str, right: str) -> bool:
    """But for case, spaces and a final stop. Where the answer is a number, the last one that was written counts."""
    found, right = (re.sub(r"(?<=\d),(?=\d{3})", "", fold(final_answer(text))).rstrip(".。") for text in (found, right))
    if found != right and NUMBER.fullmatch(right) and (numbers := re.findall(r"-?\d+(?:\.\d+)?", found)):
        return float(numbers[-1]) == float(right.replace(",", "."))
    return found == right
