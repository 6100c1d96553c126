"""The `lmlab` command. Building it imports nothing heavy, so that `--help` is instant."""

import io
import sys
from collections.abc import Sequence

import click

from lmlab.cli import attention, chat, checking, export, studies, tasks, training, translation, using, vectors
from lmlab.cli.catalog import catalog
from lmlab.errors import LmlabError
from lmlab.messages import show_messages
from lmlab.resources import collect_seldom

COMMANDS = [
    training.train,
    training.prepare,
    checking.check,
    studies.compare,
    studies.scaling,
    using.generate,
    chat.chat,
    using.score,
    using.next_tokens,
    using.fill,
    translation.translate,
    tasks.predict,
    tasks.evaluate,
    vectors.neighbors,
    vectors.embed,
    vectors.similarity,
    attention.attention,
    export.export,
]


def main(args: Sequence[str] | None = None) -> None:
    """Run one command and exit. Click itself exits quietly on a closed pipe."""
    collect_seldom()
    _write_utf8()
    show_messages()
    group = click.Group(
        commands=COMMANDS,
        help="Train, evaluate and run language models.",
        epilog=catalog(),
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120, "show_default": True},
    )
    try:
        sys.exit(group.main(args, "lmlab", standalone_mode=False, windows_expand_args=False) or 0)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:  # Ctrl-C
        sys.exit(130)
    except LmlabError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _write_utf8() -> None:
    """Whatever the locale."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
