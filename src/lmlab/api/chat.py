"""Talking with a model."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

from lmlab.api.base import listed, log
from lmlab.api.tasks import TaskVerbs
from lmlab.decoding.settings import Settings

if TYPE_CHECKING:
    from lmlab.decoding.answering import Answerer
    from lmlab.text.chat import Message

USUAL: dict[str, Any] = {"max_tokens": 256, "temperature": 0.7, "top_p": 0.9}


class Conversation:
    """`messages` is its history, which may be edited. The oldest turns are left unread when the context is full."""

    def __init__(self, model: ChatVerbs, system: str | None, settings: dict[str, Any]) -> None:
        from lmlab.text.chat import Message

        self._model, self._given = model, settings
        self.messages: list[Message] = [Message("system", system)] if system else []

    def say(self, text: str) -> str:
        return "".join(self.stream(text))

    def stream(self, text: str) -> Iterator[str]:
        """The answer, part by part. If it is broken off, the history keeps what was said."""
        from lmlab.text.chat import Message

        asked, answer, held = [*self.messages, Message("user", text.strip())], "", ""
        try:
            for part in self._model._answer(asked, self._given):
                held = held + part if answer else (held + part).lstrip()
                if shown := held.rstrip():
                    answer, held = answer + shown, held[len(shown) :]
                    yield shown
        finally:
            if answer:
                self.messages = [*asked, Message("assistant", answer)]


class ChatVerbs(TaskVerbs):
    def conversation(self, system: str | None = None, **settings: Any) -> Conversation:
        """Takes the settings of `generate`."""
        self.require("chat")
        return Conversation(self, system, settings)

    @overload
    def chat(self, texts: str, system: str | None = ..., **settings: Any) -> str: ...
    @overload
    def chat(self, texts: list[str], system: str | None = ..., **settings: Any) -> list[str]: ...
    def chat(self, texts: str | list[str], system: str | None = None, **settings: Any) -> str | list[str]:
        """The answer to each text, each in a conversation of its own."""
        from lmlab.text.chat import Message, as_source

        before = self.conversation(system).messages
        prompts = [[*before, Message("user", text.strip())] for text in listed(texts)]
        if self.parts.translator:
            found = [one.text for one in self.translate(list(map(as_source, prompts)), **settings)]
        else:
            found = [text.strip() for text, _ in self._answerer.answer(prompts, _settings(settings))]
        return found[0] if isinstance(texts, str) else found

    def _answer(self, messages: list[Message], settings: dict[str, Any]) -> Iterator[str]:
        from lmlab.text.chat import as_source, latest

        if not (translator := self.parts.translator):
            return self._answerer.stream(messages, _settings(settings))
        kept = latest(messages, lambda own: len(self.tokenizer.encode(as_source(own))), translator.spec.longest)
        return iter([self.translate(as_source(kept), **settings).text])

    @cached_property
    def _answerer(self) -> Answerer:
        from lmlab.decoding.answering import Answerer
        from lmlab.text.chat import OURS, Chat

        if not self.parts.chat:
            log.warning("This model has not been taught to answer, and will only continue the text. See task=sft")
        return Answerer(self.language_model, Chat(self.parts.chat or OURS, self.tokenizer), self.batch_size)


def _settings(given: dict[str, Any]) -> Settings:
    given = {name: value for name, value in given.items() if value is not None}
    return Settings(**({"max_tokens": USUAL["max_tokens"]} if "beams" in given else USUAL) | given)
