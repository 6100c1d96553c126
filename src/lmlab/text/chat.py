"""Conversations as tokens, through a Jinja chat template as Hugging Face models bring them.

Only the template can write a special token. Where a message spells one, it stays text.
"""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

from lmlab.errors import LmlabError
from lmlab.text.base import ChunkedTokenizer

TEMPLATE_FILE = "chat_template.jinja"
OURS = (
    "{{ bos_token }}{% for message in messages %}{{ message.role | capitalize }}: {{ message.content }}"
    "{{ eos_token if message.role == 'assistant' else '\\n' }}{% endfor %}"
    "{{ 'Assistant:' if add_generation_prompt }}"
)
# For a model that only continues text. Messages come without the spaces at their ends, so words get one back.
PLAIN = (
    "{{ bos_token }}{% for message in messages %}{% set first = message.content[:1] %}"
    "{% set last = '=' if loop.first or loop.previtem.role == 'assistant' else loop.previtem.content[-1:] %}"
    "{{ ' ' if first.isalnum() and [first, last] | max < '\\u0e00' and (last.isalnum() or last in '.,:;!?') }}"
    "{{ message.content }}{{ eos_token if message.role == 'assistant' }}{% endfor %}"
)

_GUARD = "\ufdd0"  # Unicode keeps it for a program's own use. Within a special token's name, it hides that name.
_TODAY = date(2025, 1, 1)  # for templates that name the day. The real one would change the data from day to day.


class Message(NamedTuple):
    role: str  # system, user or assistant
    content: str


@dataclass(slots=True)
class Turns:
    """One sequence for the network."""

    ids: list[int] = field(default_factory=list)
    answers: list[int] = field(default_factory=list)  # the places of the assistant's tokens, its end token included

    def cut(self, length: int) -> "Turns":
        return Turns(self.ids[:length], [place for place in self.answers if place < length])


class Chat:
    def __init__(self, template: str, tokenizer: Any) -> None:
        self.template = template
        self.tokenizer: ChunkedTokenizer = tokenizer
        self._marks = self.tokenizer.marks
        self._names = re.compile(f"({'|'.join(map(re.escape, sorted(self._marks, key=len, reverse=True)))})")

    @cached_property
    def end(self) -> int:
        """The token that closes an answer."""
        tail = self._render([Message("user", "a"), Message("assistant", "ANSWER")], False).rpartition("ANSWER")[2]
        return self._marks[found[0]] if (found := self._names.search(tail)) else self.tokenizer.specials.eos

    def prompt(self, messages: Sequence[Message]) -> list[int]:
        """What the model reads before it answers."""
        [row] = self._encode([[(self._render(messages, True), False)]])
        return row.ids

    def encode(self, dialogues: Sequence[Sequence[Message]], last_only: bool = False) -> list[list[Turns]]:
        """Each answer is cut into tokens apart from what comes before it, as it will be when the model writes it.

        A dialogue is one sequence, unless the template rewrites earlier turns.
        """
        rows = [list(self._stretches(messages, last_only)) for messages in dialogues]
        encoded = iter(self._encode([row for own in rows for row in own]))
        return [[next(encoded) for _ in own] for own in rows]

    def _stretches(self, messages: Sequence[Message], last_only: bool) -> Iterator[list[tuple[str, bool]]]:
        """Of each sequence: its texts, and whether each is an answer."""
        row: list[tuple[str, bool]] = []
        end = next(name for name, token in self._marks.items() if token == self.end)
        for turn in range(max(1, (len(messages) - 1) * last_only), len(messages)):
            if messages[turn].role != "assistant":
                continue
            whole = self._render(messages[: turn + 1], False)
            prompt = whole[: shared_length(self._render(messages[:turn], True), whole)]
            if not prompt.startswith(done := "".join(text for text, _ in row)):
                yield row
                row, done = [], ""
            row += [(prompt[len(done) :], False), (whole[len(prompt) :].partition(end)[0] + end, True)]
        yield from filter(None, [row])

    def _encode(self, rows: list[list[tuple[str, bool]]]) -> list[Turns]:
        """Names of special tokens stand at the odd places of a split text."""
        split = [[(self._names.split(text), answer) for text, answer in row] for row in rows]
        texts = [text.replace(_GUARD, "") for row in split for parts, _ in row for text in parts[::2]]
        encoded, results = iter(self.tokenizer.within.encode_batch(texts)), []
        for row in split:
            results.append(turns := Turns())
            for parts, answer in row:
                first = len(turns.ids)
                for place, part in enumerate(parts):
                    turns.ids += [self._marks[part]] if place % 2 else next(encoded)
                turns.ids = turns.ids or [self.tokenizer.specials.bos]  # Something must come before the first target.
                turns.answers += range(first, len(turns.ids)) if answer else ()
        return results

    def _render(self, messages: Sequence[Message], generating: bool) -> str:
        names = {token: name for name, token in self._marks.items()}
        specials = {f"{role}_token": names.get(getattr(self.tokenizer.specials, role), "") for role in ("bos", "eos")}
        guarded = [
            {"role": role, "content": self._names.sub(lambda name: name[0][0] + _GUARD + name[0][1:], content)}
            for role, content in messages
        ]
        try:
            return self._compiled.render(messages=guarded, add_generation_prompt=generating, **specials)
        except LmlabError:
            raise
        except Exception as error:  # A template may fail in any way that Python can.
            raise LmlabError(f"The chat template fails: {error}. Train with chat.template=lmlab, or your own") from None

    @cached_property
    def _compiled(self) -> Any:
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        sandbox.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False} | options)
        sandbox.globals |= {"raise_exception": _refuse, "strftime_now": _TODAY.strftime}
        # transformers' tags around answers write nothing, and these don't either.
        return sandbox.from_string(re.sub(r"(\{%-?\s*)(end)?generation(\s*-?%\})", r"\1\2with\3", self.template))


def latest(messages: Sequence[Message], size: Callable[[list[Message]], int], room: int) -> list[Message]:
    """Without the oldest turns, as far as its `size` must shrink to fit. A system message and the last turn stay."""
    asked = [place for place, message in enumerate(messages) if message.role == "user"] or [0]

    def since(place: int) -> list[Message]:
        return [*messages[: asked[0]], *messages[place:]]

    recent = asked[-room:]  # A turn takes at least one token.
    return since(recent[bisect_left(recent[:-1], True, key=lambda place: size(since(place)) <= room)])


def shared_length(one: Sequence[Any], other: Sequence[Any]) -> int:
    """Of the beginning that both have."""
    differing = (place for place, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _refuse(message: str) -> NoReturn:
    raise LmlabError(f"The model's chat template refuses this conversation: {message}")


def as_source(messages: Sequence[Message]) -> str:
    """What an encoder-decoder reads. A lone instruction stands as it is, as in FLAN (Wei et al., 2022)."""
    if len(messages) == 1:
        return messages[0].content
    return "".join(f"{role.capitalize()}: {content}\n" for role, content in messages) + "Assistant:"
