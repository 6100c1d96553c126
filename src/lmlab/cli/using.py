"""The commands that use a trained model: read the input, call the verb of the same name, print the result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from lmlab.api import AUTO, DEFAULT_TOP, Unit, load
from lmlab.cli.options import BatchSize, Column, Device, Encoding, File, Format, Json, Output, Precision, Source, Text
from lmlab.cli.streams import DIGITS, Input, cell, from_argument, results
from lmlab.decoding.settings import Settings
from lmlab.errors import LmlabError
from lmlab.evaluation.strict_json import to_json, to_json_lines

if TYPE_CHECKING:
    from lmlab.evaluation.scoring import Score, Scores, TokenScore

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


def generate(
    source: Source,
    prompt: Text = None,
    max_tokens: Annotated[int, Option(metavar="N", help="The most tokens to add.")] = Settings.max_tokens,
    temperature: Annotated[float | None, Option(metavar="T", help="Below 1 is more careful; 0 is greedy.")] = None,
    top_k: Annotated[int | None, Option(metavar="K", help="Sample from the K likeliest tokens.")] = None,
    top_p: Annotated[float | None, Option(metavar="P", help="Sample from the likeliest that add up to P.")] = None,
    repetition_penalty: Annotated[
        float, Option(metavar="R", help="Above 1 discourages tokens already in the text.")
    ] = Settings.repetition_penalty,
    beams: Annotated[int | None, Option(metavar="N", help="Search with N beams; do not sample.")] = None,
    stop: Annotated[list[str] | None, Option(metavar="TEXT", help="End before this text. May be repeated.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Make sampling repeatable.")] = None,
    file: File = None,
    encoding: Encoding = None,
    column: Column = None,
    format: Format = None,
    output: Output = None,
    as_json: Json = False,
    device: Device = AUTO,
    precision: Precision = AUTO,
    batch_size: BatchSize = None,
) -> None:
    """Continue a prompt, or each line of the input."""
    stops = [from_argument(text) for text in stop or ()]
    settings = asdict(Settings(max_tokens, temperature, top_k, top_p, repetition_penalty, beams, stops, seed))
    with Input(prompt, file, encoding, column, format) as given, results(output, given, source) as out:
        prompts = given.prompts()
        model = load(source, device=device, precision=precision, batch_size=batch_size)
        if len(prompts) == 1 and not as_json:
            print(prompts[0], end="", file=out, flush=True)
            for part in model.stream(prompts[0], **settings):
                print(part, end="", file=out, flush=True)
            print(file=out)
        else:
            for result in model.generate(prompts, **settings):
                print(to_json(asdict(result)) if as_json else result.prompt + result.text, file=out)


def next_tokens(
    source: Source,
    context: Text = None,
    top: Annotated[int, Option(metavar="K", help="How many tokens to list.")] = DEFAULT_TOP,
    file: File = None,
    encoding: Encoding = None,
    column: Column = None,
    format: Format = None,
    output: Output = None,
    as_json: Json = False,
    device: Device = AUTO,
    precision: Precision = AUTO,
    batch_size: BatchSize = None,
) -> None:
    """List the likeliest next tokens, with their probabilities."""
    with Input(context, file, encoding, column, format) as given, results(output, given, source) as out:
        contexts = given.prompts()
        model = load(source, device=device, precision=precision, batch_size=batch_size)
        for text, predictions in zip(contexts, model.next(contexts, top=top), strict=True):
            for prediction in predictions:
                row = asdict(prediction) if context is not None else {"context": text, **asdict(prediction)}
                print(to_json(row) if as_json else "\t".join(map(cell, row.values())), file=out)


def score(
    source: Source,
    text: Text = None,
    lines: Annotated[bool, Option("--lines", help="Score each line, or row of a table, on its own.")] = False,
    ids: Annotated[bool, Option("--ids", help="As --lines, where each line starts with an id to pass on.")] = False,
    tokens: Annotated[bool, Option("--tokens", help="Also give each token's log-probability.")] = False,
    no_bos: Annotated[bool, Option("--no-bos", help="No start token: the first token is only context.")] = False,
    no_eos: Annotated[bool, Option("--no-eos", help="Do not score end tokens.")] = False,
    unit: Annotated[Unit | None, Option(help="What an end token closes. By default as in training.")] = None,
    file: File = None,
    encoding: Encoding = None,
    column: Column = None,
    format: Format = None,
    output: Output = None,
    as_json: Json = False,
    device: Device = AUTO,
    precision: Precision = AUTO,
    batch_size: BatchSize = None,
) -> None:
    """Give the log-probability and perplexity of a text."""
    options = {"bos": not no_bos, "eos": not no_eos, "tokens": tokens}
    with Input(text, file, encoding, column, format) as given, results(output, given, source) as out:
        if text is None and file is None and not given.text:
            raise LmlabError("There is nothing to score: give a text, --input FILE or standard input")
        model = load(source, device=device, precision=precision, batch_size=batch_size)
        if lines or ids:
            names, texts = _take_ids(given.items()) if ids else (None, given.items())
            scores = model.score_columns(texts, unit=unit or "line", **options)
            out.write(_json_lines(scores, names) if as_json else _plain_lines(scores, names))
            return
        if file:
            total = model.score_file(file, unit=unit, column=column, encoding=encoding, format=format, **options)
        else:
            total = model.score(given.text, unit=unit, **options)
        print(_json_total(total) if as_json else _plain_total(total), file=out)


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


def _json_total(score: Score) -> str:
    row = {name: getattr(score, name) for name in MEASURES}
    if score.token_scores is not None:
        row["token_scores"] = list(map(vars, score.token_scores))
    return to_json(row)


def _plain_total(score: Score) -> str:
    measures = "\n".join(f"{name:<22}{cell(getattr(score, name))}" for name in MEASURES)
    return _token_lines(score.token_scores or ()) + measures


def _json_lines(scores: Scores, names: list[str] | None) -> str:
    columns: dict[str, list[Any]] = {} if names is None else {"id": names}
    columns |= {name: getattr(scores.totals, name).tolist() for name in MEASURES}
    if scores.token_scores is not None:
        columns["token_scores"] = [list(map(vars, tokens)) for tokens in scores.token_scores]
    return to_json_lines(columns)


def _plain_lines(scores: Scores, names: list[str] | None) -> str:
    """For each text a line for each token, if they are listed, and then its id and measures as one line of columns."""
    layout = "\t".join("%d" if name == "tokens" else DIGITS for name in MEASURES) + "\n"
    columns = [getattr(scores.totals, name).tolist() for name in MEASURES]
    if names is not None:
        layout, columns = "%s\t" + layout, [names, *columns]
    if scores.token_scores is not None:
        layout, columns = "%s" + layout, [list(map(_token_lines, scores.token_scores)), *columns]
    return "".join(map(layout.__mod__, zip(*columns, strict=True)))


def _token_lines(tokens: Sequence[TokenScore]) -> str:
    return "".join(f"{cell(token.token)}\t{cell(token.logprob)}\n" for token in tokens)
