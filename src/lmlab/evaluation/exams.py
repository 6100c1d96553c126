"""Few-shot exams: the harness's own tasks, and tasks made from a user's file."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import datasets
from lm_eval.evaluator import evaluate
from lm_eval.tasks import TaskManager

from lmlab.data.cells import NUMBER, fold
from lmlab.data.exams import Exam, read_exam
from lmlab.data.records import FINAL, final_answer
from lmlab.errors import LmlabError
from lmlab.evaluation.harness import MAX_TOKENS, Adapter

_SEED = 1234  # the harness's own, for choosing the shots
_SHORT = 32  # tokens beyond the longest answer, where no steps are written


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
    most = MAX_TOKENS if len(stops) > 1 else _SHORT + max(len(answer.encode()) for answer in answers)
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
