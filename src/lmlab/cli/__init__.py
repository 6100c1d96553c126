"""The `lmlab` command. Building it imports nothing heavy, so that `--help` is instant."""

import io
import sys
from collections.abc import Callable, Sequence

import typer

from lmlab.cli import export, training, using, vectors
from lmlab.cli.catalog import catalog
from lmlab.errors import LmlabError
from lmlab.messages import show_messages

COMMANDS: dict[str, Callable[..., None]] = {
    "train": training.train,
    "prepare": training.prepare,
    "generate": using.generate,
    "score": using.score,
    "next": using.next_tokens,
    "neighbors": vectors.neighbors,
    "embed": vectors.embed,
    "similarity": vectors.similarity,
    "export": export.export,
}


def main(args: Sequence[str] | None = None) -> None:
    """Run one command and exit. Typer itself exits quietly on Ctrl-C (with 130) and on a closed pipe."""
    _write_utf8()
    show_messages()
    args = list(sys.argv[1:] if args is None else args)  # Left to Typer, wildcards in prompts would expand on Windows.
    try:
        if args and args[0] in COMMANDS:
            # As a program of its own: passing through the group would load pydantic even for `train --help`.
            _app(args[:1])(args=args[1:], prog_name=f"lmlab {args[0]}")
        else:
            _app(list(COMMANDS))(args=args, prog_name="lmlab")
    except LmlabError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _app(names: Sequence[str]) -> typer.Typer:
    choices, context = catalog(), {"help_option_names": ["-h", "--help"], "max_content_width": 120}
    app = typer.Typer(
        help="Train, evaluate and run language models.",
        epilog=choices,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,  # importing rich would take longer than all the rest
        pretty_exceptions_enable=False,
        context_settings=context,
    )
    for name in names:
        takes_overrides = COMMANDS[name].__module__ == training.__name__
        app.command(name, epilog=choices if takes_overrides else None, context_settings=context)(COMMANDS[name])
    return app


def _write_utf8() -> None:
    """Whatever the locale."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
