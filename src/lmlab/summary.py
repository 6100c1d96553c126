"""What a run tells its user when it is done."""

import logging
import math
from itertools import dropwhile, islice, takewhile
from pathlib import Path

from lmlab.api import Model
from lmlab.data import Corpus
from lmlab.data.records import Examples, Pair, texts_of
from lmlab.messages import command

log = logging.getLogger("lmlab")

_PROMPT_TOKENS = 6
_SAMPLE_TOKENS = 80
_SAMPLE_RANK = 50  # The commonest fiftieth of the words have dull neighbours.
_EXAMPLE_CHARACTERS = 120


def show_metrics(metrics: dict[str, float]) -> None:
    log.info(
        f"\nTrained on {metrics['train/tokens']:,} tokens in {metrics['train/seconds']:.1f} s "
        f"({metrics['train/tokens_per_second']:,.0f} tokens/s)"
    )
    splits = [split for split in ("val", "test") if any(key.startswith(f"{split}/") for key in metrics)]
    names = dict.fromkeys(name for split, _, name in (key.partition("/") for key in metrics) if split in splits)
    if names:
        log.info(" " * 24 + "".join(f"{split:>12}" for split in splits))
    for name in names:
        log.info(f"{name:<24}" + "".join(f"{metrics.get(f'{split}/{name}', math.nan):>12.5g}" for split in splits))
    if mix := [f"{key[4:].replace('_', ' ')}: {value:.2f}" for key, value in metrics.items() if key.startswith("mix/")]:
        log.info(f"The task's weights for {', '.join(mix)}")


def show_sample(path: Path, model: Model, corpus: Corpus, seed: int) -> None:
    """What the model makes of the first words of the held-out text, if there is any, and the command to try."""
    if model.parts.translator:
        job = ["model=pretrained", f"model.source={path}", "task=translate", "data=files", "data.train=PAIRS"]
        log.info(f"\nSaved in {path}. Teach it a task with\n  {command('train', *job)}")
        return
    eos, tokens = corpus.tokenizer.specials.eos, map(int, (corpus.val or corpus.train).tokens[1:])
    record = takewhile(eos.__ne__, dropwhile(eos.__eq__, tokens))
    prompt, verb = _argument(corpus.tokenizer.decode(list(islice(record, _PROMPT_TOKENS)))), "generate"
    if model.parts.masked:
        verb, prompt = "fill", f"{prompt} [MASK]"
    elif model.parts.language_model is None:
        words = map(model.tokenizer.piece, range(model.tokenizer.size // _SAMPLE_RANK, model.tokenizer.size))
        verb, prompt = "neighbors", next(filter(str.isalpha, words), "WORD")
    elif corpus.val:
        log.info(f"\n{prompt}{_printable(model.generate(prompt, max_tokens=_SAMPLE_TOKENS, seed=seed).text)}")
    _suggest(verb, path, prompt)


def show_example(path: Path, examples: Examples) -> None:
    record = (examples.val or examples.train)[0]
    verb, texts = ("translate", [record.source]) if isinstance(record, Pair) else ("predict", texts_of(record))
    _suggest(verb, path, *(_argument(text[:_EXAMPLE_CHARACTERS]) for text in texts))


def _suggest(verb: str, path: Path, *arguments: str) -> None:
    log.info(f"\nSaved in {path}. Try\n  {command(verb, str(path), *arguments)}")


def _argument(text: str) -> str:
    return _printable(text.strip().partition("\n")[0]).strip("\ufffd- ")


def _printable(text: str) -> str:
    return "".join(letter for letter in text if letter.isprintable() or letter == "\n")
