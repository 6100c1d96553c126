"""The `lmlab` command. Building it imports nothing heavy, so that `--help` is instant."""

import io
import logging
import sys
from collections.abc import Sequence

import typer

from lmlab.cli import training, using
from lmlab.cli.catalog import catalog
from lmlab.errors import LmlabError


def main(args: Sequence[str] | None = None) -> None:
    """Run one command and exit. Typer itself exits quietly on Ctrl-C (with 130) and on a closed pipe."""
    _set_up_streams()
    try:
        # Given no arguments of ours, Typer would expand wildcards in prompts on Windows.
        _app()(args=sys.argv[1:] if args is None else list(args), prog_name="lmlab")
    except LmlabError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _app() -> typer.Typer:
    choices = catalog()
    app = typer.Typer(
        help="Train, evaluate and run language models.",
        epilog=choices,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,  # importing rich would take longer than all the rest
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    for command in (training.train, training.prepare):
        app.command(epilog=choices)(command)
    app.command()(using.generate)
    app.command()(using.score)
    app.command("next")(using.next_tokens)
    return app


def _set_up_streams() -> None:
    """UTF-8 whatever the locale, and lmlab's log as plain lines on standard error."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    logger = logging.getLogger("lmlab")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.INFO)
    logger.propagate = False
