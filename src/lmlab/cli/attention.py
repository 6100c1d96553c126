"""The command that shows attention."""

from collections.abc import Iterator
from typing import Any

import msgspec
from click import Choice, argument, option

from lmlab.api.attention import KINDS, MOST_TOKENS, PICTURES, Attention, picture_format
from lmlab.cli.calls import Call, model_command
from lmlab.cli.input import from_argument, log
from lmlab.cli.output import cell
from lmlab.errors import LmlabError

_LISTED = 3  # keys for each query
_PLACES = 6


@model_command("attention", "TEXT")
@argument("other", required=False)
@option("--layer", type=int, metavar="N", help="1 is the first, -1 the last. By default all.")
@option("--head", type=int, metavar="N", help="Counted in the same way. By default all.")
@option("--kind", type=Choice(list(KINDS)), help="An encoder-decoder has the last three, and shows the alignment.")
@option("--prefix", metavar="TEXT", help="Goes before an encoder-decoder's source.")
@option("--max-tokens", default=MOST_TOKENS, metavar="N", help="The most tokens to read.")
def attention(call: Call, other: str | None, prefix: str | None, **choices: Any) -> None:
    """Draw attention maps into the .png, .svg or .pdf that --output names, or list where each token looks.

    OTHER is the second text of a pair, or the target that an encoder-decoder reads in place of its own translation.
    """
    call.given.require()
    texts = [text for text in call.given.prompts() if text or call.given.argument is not None]
    if call.as_json and call.output and call.output.suffix.lower() in PICTURES:
        raise LmlabError(f"--json writes numbers, but {call.output} names a picture. Leave one of them out")
    format = None if call.as_json or not call.output else picture_format(call.output)
    if format and len(texts) != 1:
        raise LmlabError(f"A picture shows one text, but the input has {len(texts):,}. Give one as an argument")
    model, choices["prefix"] = call.load(), prefix and from_argument(prefix)
    for text in texts:  # one at a time, since each has so many numbers
        result = model.attention(text, other and from_argument(other), **choices)
        if format:
            result.write(call.out.buffer, format)
        elif call.as_json:
            weights = result.weights.astype(float).round(_PLACES).tolist()
            print(msgspec.json.encode(vars(result) | {"weights": weights}).decode(), file=call.out)
        else:
            call.out.writelines(f"{line}\n" for line in [*_lines(result), *[""] * (len(texts) > 1)])
    if not format and not call.as_json:
        log.info("These are means over the chosen layers and heads. For the maps, add --output FILE.png")


def _lines(result: Attention) -> Iterator[str]:
    for query, row in zip(result.queries, result.weights.mean((0, 1)), strict=True):
        heaviest = (key for key in (-row).argsort(kind="stable")[:_LISTED] if row[key])
        yield "\t".join([cell(query), *(f"{cell(result.keys[key])} {row[key]:.2f}" for key in heaviest)])
