"""The command for talking with a model."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from click import option

from lmlab.api.chat import USUAL
from lmlab.cli.calls import Call, model_command
from lmlab.cli.input import from_argument
from lmlab.evaluation.strict_json import to_json


@model_command("chat", "MESSAGE")
@option("--system", metavar="TEXT", help="The system prompt.")
@option("--max-tokens", type=int, metavar="N", help=f"The most tokens in an answer; {USUAL['max_tokens']}.")
@option("--temperature", type=float, metavar="T", help=f"0 is greedy; {USUAL['temperature']}.")
@option("--top-p", type=float, metavar="P", help=f"Sample from the likeliest that add up to P; {USUAL['top_p']}.")
@option("--repetition-penalty", type=float, metavar="R", help="Above 1 discourages repeats.")
@option("--seed", type=int, metavar="N", help="Make sampling repeatable.")
def chat(call: Call, system: str | None, **settings: Any) -> None:
    """Talk with a model: each line is a turn. /new forgets the conversation, and /quit or Ctrl-D ends it."""
    given = call.given
    typing = given.argument is None and given.file is None and sys.stdin.isatty()
    lines = _typed() if typing else given.prompts()
    model, system = call.load(), system and from_argument(system)
    conversation = model.conversation(system, **settings)
    for line in filter(None, map(str.strip, lines)):
        if line == "/quit":
            break
        if line == "/new":
            conversation = model.conversation(system, **settings)
        elif call.as_json:
            print(to_json({"prompt": line, "text": conversation.say(line)}), file=call.out, flush=True)
        else:
            with suppress(*[KeyboardInterrupt] * typing):  # It ends the answer, and not the conversation.
                for part in conversation.stream(line):
                    print(part, end="", file=call.out, flush=True)
            print(file=call.out, flush=True)


def _typed() -> Iterator[str]:
    with suppress(ImportError):
        import readline  # noqa: F401 (It gives input() its editing keys.)
    with suppress(EOFError):
        while True:
            yield input("> ")
