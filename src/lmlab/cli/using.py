"""The commands that use a language model: read the input, call the verb of the same name, print the result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from itertools import chain
from typing import TYPE_CHECKING, Any, get_args

from click import Choice, option

from lmlab.api.base import DEFAULT_TOP
from lmlab.api.language import Prediction, Unit
from lmlab.cli.calls import Call, model_command
from lmlab.cli.input import from_argument
from lmlab.cli.output import DIGITS, cell
from lmlab.decoding.settings import Settings
from lmlab.errors import LmlabError
from lmlab.evaluation.strict_json import to_json, to_json_lines

if TYPE_CHECKING:
    from lmlab.evaluation.scoring import PseudoScore, Score, Scores, TokenScore

MEASURES = (
    "logprob",
    "log10prob",
    "tokens",
    "perplexity",
    "word_perplexity",
    "bits_per_byte",
    "oov_rate",
    "zero_probability_rate",
)
PSEUDO_MEASURES = ("pseudo_logprob", "tokens", "pseudo_perplexity", "oov_rate")


@model_command("generate", "PROMPT")
@option("--max-tokens", default=Settings.max_tokens, metavar="N", help="The most tokens to add.")
@option("--temperature", type=float, metavar="T", help="Below 1 is more careful; 0 is greedy.")
@option("--top-k", type=int, metavar="K", help="Sample from the K likeliest tokens.")
@option("--top-p", type=float, metavar="P", help="Sample from the likeliest that add up to P.")
@option("--repetition-penalty", default=Settings.repetition_penalty, metavar="R", help="Above 1 discourages repeats.")
@option("--no-repeat", default=Settings.no_repeat, metavar="N", help="Let no N tokens in a row occur twice.")
@option("--beams", type=int, metavar="N", help="Search with N beams; do not sample.")
@option("--length-penalty", default=Settings.length_penalty, metavar="P", help="Above 0, beams favour longer texts.")
@option("--stop", multiple=True, metavar="TEXT", help="End before this text. May be repeated.")
@option("--seed", type=int, metavar="N", help="Make sampling repeatable.")
def generate(call: Call, stop: Sequence[str], **options: Any) -> None:
    """Continue a prompt, or each line of the input."""
    settings = asdict(Settings(stop=list(map(from_argument, stop)), **options))
    prompts, model = call.given.prompts(), call.load()
    if len(prompts) == 1 and not call.as_json:
        parts = model.stream(prompts[0], **settings)
        for part in chain(prompts, parts, ["\n"]):
            print(part, end="", file=call.out, flush=True)
    else:
        for result in model.generate(prompts, **settings):
            print(to_json(asdict(result)) if call.as_json else result.prompt + result.text, file=call.out)


@model_command("next", "CONTEXT")
@option("--top", default=DEFAULT_TOP, metavar="K", help="How many tokens to list.")
def next_tokens(call: Call, top: int) -> None:
    """List the likeliest next tokens, with their probabilities."""
    contexts = call.given.prompts()
    _print_tokens(call, "context", contexts, call.load().next(contexts, top=top))


@model_command("fill", "TEXT")
@option("--top", default=DEFAULT_TOP, metavar="K", help="How many tokens to list for each mask.")
def fill(call: Call, top: int) -> None:
    """List the likeliest tokens for each [MASK], with their probabilities."""
    call.given.require()
    texts = [text for text in call.given.prompts() if text.strip() or call.given.argument is not None]
    _print_tokens(call, "text", texts, call.load().fill(texts, top=top))


def _print_tokens(call: Call, name: str, texts: list[str], results: Sequence[Sequence[Prediction]]) -> None:
    for text, predictions in zip(texts, results, strict=True):
        for prediction in predictions:
            row = ({name: text} if call.given.argument is None else {}) | asdict(prediction)
            print(to_json(row) if call.as_json else "\t".join(map(cell, row.values())), file=call.out)


@model_command("score", "TEXT")
@option("--lines", is_flag=True, help="Score each line, or row of a table, on its own.")
@option("--ids", is_flag=True, help="As --lines, where each line starts with an id to pass on.")
@option("--tokens", is_flag=True, help="Also give each token's log-probability.")
@option("--no-bos", is_flag=True, help="No start token: the first token is only context.")
@option("--no-eos", is_flag=True, help="Do not score end tokens.")
@option("--unit", type=Choice(get_args(Unit)), help="What an end token closes. By default as in training.")
def score(call: Call, lines: bool, ids: bool, tokens: bool, no_bos: bool, no_eos: bool, unit: Unit | None) -> None:
    """Give the log-probability and perplexity of a text; for a masked model, the pseudo-perplexity."""
    given = call.given
    options: dict[str, Any] = {"bos": not no_bos, "eos": not no_eos, "tokens": tokens}
    given.require()
    model = call.load()
    if lines or ids:
        names, texts = _take_ids(given.items()) if ids else (None, given.items())
        scores = model.score_columns(texts, unit=unit or "line", **options)
        call.out.write(_json_lines(scores, names) if call.as_json else _plain_lines(scores, names))
        return
    if given.file:
        total = model.score_file(given.file, unit=unit, **given.reading, **options)
    else:
        total = model.score(given.text, unit=unit, **options)
    print(_json_total(total) if call.as_json else _plain_total(total), file=call.out)


def _take_ids(lines: list[str]) -> tuple[list[str], list[str]]:
    """Kaldi's layout: an id, white space, then the text, which may be empty."""
    names: list[str] = []
    texts: list[str] = []
    for line in lines:
        if not (fields := line.split(None, 1)):
            raise LmlabError(f"Line {len(names) + 1} of the input is blank, but --ids needs an id on every line")
        names.append(fields[0])
        texts.append(fields[1] if len(fields) > 1 else "")
    return names, texts


def _measures(score: object) -> tuple[str, ...]:
    return PSEUDO_MEASURES if hasattr(score, "pseudo_logprob") else MEASURES


def _json_total(score: Score | PseudoScore) -> str:
    row = {name: getattr(score, name) for name in _measures(score)}
    if score.token_scores is not None:
        row["token_scores"] = list(map(vars, score.token_scores))
    return to_json(row)


def _plain_total(score: Score | PseudoScore) -> str:
    measures = "\n".join(f"{name:<22}{cell(getattr(score, name))}" for name in _measures(score))
    return _token_lines(score.token_scores or ()) + measures


def _json_lines(scores: Scores, names: list[str] | None) -> str:
    columns: dict[str, list[Any]] = {} if names is None else {"id": names}
    columns |= {name: getattr(scores.totals, name).tolist() for name in _measures(scores.totals)}
    if scores.token_scores is not None:
        columns["token_scores"] = [list(map(vars, tokens)) for tokens in scores.token_scores]
    return to_json_lines(columns)


def _plain_lines(scores: Scores, names: list[str] | None) -> str:
    """For each text a line for each token, if they are listed, and then its id and measures as one line of columns."""
    layout = "\t".join("%d" if name == "tokens" else DIGITS for name in _measures(scores.totals)) + "\n"
    columns = [getattr(scores.totals, name).tolist() for name in _measures(scores.totals)]
    if names is not None:
        layout, columns = "%s\t" + layout, [names, *columns]
    if scores.token_scores is not None:
        layout, columns = "%s" + layout, [list(map(_token_lines, scores.token_scores)), *columns]
    return "".join(map(layout.__mod__, zip(*columns, strict=True)))


def _token_lines(tokens: Sequence[TokenScore]) -> str:
    return "".join(f"{cell(token.token)}\t{cell(token.logprob)}\n" for token in tokens)
