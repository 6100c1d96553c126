"""What the commands that use a model share: MODEL, a text, and the flags for input, output and hardware."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import click
from click import Argument, Option

from lmlab.api import AUTO, Model, load
from lmlab.cli.input import Input
from lmlab.cli.output import results

MODEL_HELP = "MODEL is a run folder, a bundle, a Hugging Face id or folder, an ARPA file, or a word2vec or GloVe file."

_INPUT = [
    Option(["--input", "file"], type=Path, metavar="FILE", help="Read this file, and not standard input."),
    Option(["--encoding"], metavar="NAME", help="The input's encoding, such as gb18030."),
    Option(["--column"], metavar="NAME", help="The column with the text, if the file is a table."),
    Option(["--format"], metavar="NAME", help="The file's format, such as text, csv or conll."),
    Option(["--sheet"], metavar="NAME", help="The sheet, if the file is a spreadsheet."),
]
_OUTPUT = [
    Option(["--output"], type=Path, metavar="FILE", help="Write the results here."),
    Option(["--json", "as_json"], is_flag=True, help="Give each result as a JSON object on one line."),
]
HARDWARE = [
    Option(["--device"], default=AUTO, metavar="NAME", help="cpu, cuda, cuda:N or mps."),
    Option(["--precision"], default=AUTO, metavar="NAME", help="float32, bfloat16, float16 or int16."),
    Option(["--batch-size"], type=int, metavar="N", help="How many sequences to run at once."),
]


@dataclass(frozen=True)
class Call:
    given: Input
    out: TextIO
    output: Path | None  # where `out` will be, if it is a file
    as_json: bool
    load: Callable[[], Model]  # for after the input has been read, whose faults so show at once


def model_command(name: str, text: str, parallel: bool = False) -> Callable[[Callable[..., None]], click.Command]:
    """Make a command of a function that takes a `Call` and its own options.

    `text` names any second argument. With `parallel`, --input may stand for parallel files.
    """

    def decorate(function: Callable[..., None]) -> click.Command:
        def run(model: str, output: Path | None, as_json: bool, argument: str | None = None, **values: Any) -> None:
            reading, hardware = ({str(o.name): values.pop(str(o.name)) for o in group} for group in (_INPUT, HARDWARE))
            with Input(argument, **reading, parallel=parallel) as given, results(output, given, model) as out:
                function(Call(given, out, output, as_json, partial(load, model, **hardware)), **values)

        command = click.command(name, epilog=MODEL_HELP)(function)
        first = [Argument(["model"], metavar="MODEL"), Argument(["argument"], required=False, metavar=f"[{text}]")]
        command.params, command.callback = (
            [*first[: 1 + bool(text)], *command.params, *_INPUT, *_OUTPUT, *HARDWARE],
            run,
        )
        return command

    return decorate
