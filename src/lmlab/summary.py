"""What a run tells its user when it is done."""

import logging
from collections.abc import Iterable, Iterator
from itertools import dropwhile, islice, takewhile
from pathlib import Path
from typing import Any, cast

from lmlab.api import Model
from lmlab.data import Corpus
from lmlab.data.records import Dialogue, Examples, Pair, Preference, texts_of
from lmlab.data.strata import input_of
from lmlab.evaluation.mistakes import side_by_side
from lmlab.interfaces import Tokenizer
from lmlab.messages import command
from lmlab.report.grid import Grid

log = logging.getLogger("lmlab")

_SAMPLES = 8
_PROMPT_TOKENS = 6
_SAMPLE_TOKENS = 80
_SAMPLE_RANK = 50  # The commonest fiftieth of the words have dull neighbours.
_EXAMPLE_CHARACTERS = 120


def show_metrics(metrics: dict[str, float]) -> None:
    log.info(
        f"\nTrained on {metrics['train/tokens']:,} tokens in {metrics['train/seconds']:.1f} s "
        f"({metrics['train/tokens_per_second']:,.0f} tokens/s)"
    )
    if (grid := figures(metrics)).rows:
        log.info(str(grid))
    if mix := [f"{key[4:].replace('_', ' ')}: {value:.2f}" for key, value in metrics.items() if key.startswith("mix/")]:
        log.info(f"The task's weights for {', '.join(mix)}")


def figures(metrics: dict[str, float]) -> Grid:
    splits = [split for split in ("val", "test") if any(key.startswith(f"{split}/") for key in metrics)]
    names = dict.fromkeys(name for split, _, name in (key.partition("/") for key in metrics) if split in splits)
    return Grid(["", *splits], [[name, *(metrics.get(f"{split}/{name}") for split in splits)] for name in names], ".5g")


def show_sample(path: Path, model: Model, corpus: Corpus, rows: list[dict[str, str]]) -> None:
    """What the model makes of the first words of the held-out text, if there is any, and the command to try."""
    if model.parts.translator:
        job = ["model=pretrained", f"model.source={path}", "task=translate", "data=files", "data.train=PAIRS"]
        log.info(f"\nSaved in {path}. Teach it a task with\n  {command('train', *job)}")
        return
    prompt, verb = _prompt(corpus, 0), "generate"
    if model.parts.masked:
        verb, prompt = "fill", f"{prompt} [MASK]"
    elif model.parts.language_model is None:
        verb, prompt = "neighbors", next(common_words(model), ["WORD"])[0]
    elif rows:
        log.info(f"\n{prompt}{_printable(rows[0]['output'])}")
    _suggest(verb, path, prompt)


def show_example(path: Path, model: Model, examples: Examples) -> None:
    record = (examples.val or examples.train)[0]
    verb, texts = ("translate", [record.source]) if isinstance(record, Pair) else ("predict", texts_of(record))
    if isinstance(record, Dialogue | Preference):
        verb = "predict" if model.parts.predictor else "chat" if model.parts.chat else "generate"
        texts = [input_of(record), *texts[-1:] * (verb == "predict")]
    _suggest(verb, path, *(_argument(text[:_EXAMPLE_CHARACTERS]) for text in texts))


def samples(model: Model, material: Corpus | Examples, seed: int) -> list[dict[str, str]]:
    """A table of what the model makes of a few inputs, held out if any are."""
    if isinstance(material, Examples):
        records: list[Any] = list((material.val or material.train)[:_SAMPLES])
        if isinstance(records[0], Dialogue | Preference):
            return _answers(model, records, seed)
        if model.parts.translator:
            rows = zip(records, model.translate([pair.source for pair in records]), strict=True)
            return [{"input": pair.source, "output": one.text, "expected": pair.target} for pair, one in rows]
        outcomes = zip(records, model.predictor.predict(records).each, strict=True)
        return [side_by_side(*both) for both in outcomes]
    inputs = [_prompt(material, place / _SAMPLES) for place in range(_SAMPLES)]
    if model.parts.translator or (model.parts.language_model and not material.val):  # Counts would wait for torch.
        return []
    if model.parts.masked:
        inputs = [f"{text} [MASK]" for text in inputs]
        outputs = [", ".join(each.token for each in found) for found in model.fill(inputs)]
    elif model.parts.language_model is None:
        inputs = [word for word, _ in islice(common_words(model), _SAMPLES)]
        outputs = [", ".join(each.word for each in found) for found in model.neighbors(inputs)]
    else:
        outputs = [each.text for each in model.generate(inputs, max_tokens=_SAMPLE_TOKENS, seed=seed)]
    return [{"input": given, "output": output} for given, output in zip(inputs, outputs, strict=True)]


def _answers(model: Model, records: list[Any], seed: int) -> list[dict[str, str]]:
    inputs = list(map(input_of, records))
    if model.parts.predictor:
        outputs = [
            f"{own.pair} ({own.score:.3g})" for own in cast(Any, model).predict(inputs, [one.chosen for one in records])
        ]
    elif model.parts.chat:
        outputs = model.chat(inputs, max_tokens=_SAMPLE_TOKENS, seed=None if model.parts.translator else seed)
    else:
        outputs = [each.text for each in model.generate(inputs, seed=seed)]
    return [{"input": given, "output": output} for given, output in zip(inputs, outputs, strict=True)]


def _prompt(corpus: Corpus, share: float) -> str:
    """A few words from this far into the held-out text."""
    eos, tokens = corpus.tokenizer.specials.eos, (corpus.val or corpus.train).tokens[1:]
    record = takewhile(eos.__ne__, dropwhile(eos.__eq__, map(int, tokens[int(share * len(tokens)) :])))
    return first_words(corpus.tokenizer, record)


def first_words(tokenizer: Tokenizer, ids: Iterable[int]) -> str:
    return _argument(tokenizer.decode(list(islice(ids, _PROMPT_TOKENS))))


def common_words(model: Model) -> Iterator[tuple[str, int]]:
    """With their ids."""
    ranks = range(model.tokenizer.size // _SAMPLE_RANK, model.tokenizer.size)
    return ((word, rank) for rank in ranks if (word := model.tokenizer.piece(rank)).isalpha())


def _suggest(verb: str, path: Path, *arguments: str) -> None:
    log.info(f"\nSaved in {path}. Try\n  {command(verb, str(path), *arguments)}")


def _argument(text: str) -> str:
    return _printable(text.strip().partition("\n")[0]).strip("\ufffd- ")


def _printable(text: str) -> str:
    return "".join(letter for letter in text if letter.isprintable() or letter == "\n")
