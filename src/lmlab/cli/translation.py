"""The command for an encoder-decoder."""

from collections.abc import Callable
from typing import Any

from click import option

from lmlab.api.translation import Candidate
from lmlab.cli.calls import Call, model_command
from lmlab.cli.input import from_argument
from lmlab.evaluation.strict_json import to_json

_SEARCH = [
    option("--prefix", metavar="TEXT", help='Goes before each source, such as "summarize: " for T5.'),
    option("--beams", type=int, metavar="N", help="1 is greedy. By default the model's own, as are the next four."),
    option("--length-penalty", type=float, metavar="P", help="Higher favours longer texts."),
    option("--no-repeat", type=int, metavar="N", help="Let no N tokens in a row occur twice; 0 allows all."),
    option("--min-tokens", type=int, metavar="N", help="The fewest tokens to write."),
    option("--max-tokens", type=int, metavar="N", help="The most tokens to write."),
]


def search_options(function: Callable[..., None]) -> Callable[..., None]:
    for add in reversed(_SEARCH):
        function = add(function)
    return function


@model_command("translate", "TEXT")
@option("--n-best", default=1, metavar="N", help="Give N lines for each, as: line number, score and text.")
@search_options
def translate(call: Call, n_best: int, prefix: str | None, **search: Any) -> None:
    """Translate, summarise or rewrite a text, or each line of the input: a line out for each line in."""
    call.given.require()
    sources = call.given.items()
    results = call.load().translate(sources, n_best=n_best, prefix=prefix and from_argument(prefix), **search)
    for number, result in enumerate(results, 1):
        if call.as_json:
            best = {"candidates": list(map(vars, result.candidates))} if n_best > 1 else {}
            print(to_json({"source": result.source, "text": result.text, "score": result.score} | best), file=call.out)
        elif n_best == 1:
            print(_line(result.text), file=call.out)
        else:
            filled = result.candidates + [Candidate("", float("-inf"))] * (n_best - len(result.candidates))
            call.out.writelines(f"{number}\t{each.score:.4f}\t{_line(each.text)}\n" for each in filled)


def _line(text: str) -> str:
    """Without anything that some program takes for the end of a line."""
    return " ".join(text.splitlines())
