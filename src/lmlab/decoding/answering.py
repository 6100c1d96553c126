"""A model's side of a conversation."""

from collections.abc import Iterator, Sequence
from typing import Any

from torch import Tensor

from lmlab.decoding.generator import Generator, seeds_for
from lmlab.decoding.prompts import Prompt
from lmlab.decoding.settings import Settings
from lmlab.interfaces import LanguageModel, State, context_of
from lmlab.messages import warn_once
from lmlab.text.chat import Chat, Message, Turns, latest, shared_length

_LEAST_SHARE = 8  # A single turn leaves an answer this share of the context. Past that, the oldest text is forgotten.


class Answerer:
    whole = False  # whether a prompt and its longest answer must fit the context together

    def __init__(self, model: LanguageModel, chat: Chat, batch_size: int | None = None) -> None:
        self.chat, self.context = chat, context_of(model)
        self.generator = Generator(model, chat.tokenizer, batch_size, chat.end)
        self._going_on = Generator(_Remembering(model), chat.tokenizer, None, chat.end)

    def answer(
        self, prompts: Sequence[Sequence[Message]], settings: Settings, seeds: Sequence[Any] | None = None
    ) -> list[tuple[str, Turns]]:
        """Each answer's text, and its tokens after those of its prompt."""
        read = [self.prompt(messages, settings) for messages in prompts]
        seeds = seeds or seeds_for([str(own.ids) for own in read], settings.seed)
        drafts = self.generator.complete(read, seeds, settings)
        return [
            (draft.text, Turns([*ids, *draft.tokens], list(range(len(ids), len(ids) + len(draft.tokens)))))
            for draft in drafts
            for ids in [draft.prompt.ids]
        ]

    def stream(self, messages: Sequence[Message], settings: Settings) -> Iterator[str]:
        """What the last call read or wrote is not read again."""
        prompt = self.prompt(messages, settings)
        return self._going_on.stream_from(prompt, seeds_for([str(prompt.ids)], settings.seed)[0], settings)

    def prompt(self, messages: Sequence[Message], settings: Settings) -> Prompt:
        """The oldest turns give way to the answer. The system's message stays."""
        room = settings.prompt_room(self.context)
        ids = self.chat.prompt(kept := latest(messages, lambda own: len(self.chat.prompt(own)), room))
        room = room if self.whole else max(room, self.context - self.context // _LEAST_SHARE)
        if len(ids) > room:
            warn_once(f"A message has lost its start, since this model has room for {room} tokens of a prompt")
            opening = self.chat.prompt([*kept[:-1], Message(kept[-1].role, "…")])
            head = min(shared_length(ids, opening), room * 3 // 4)
            ids = ids[:head] + ids[head - room :]
        return Prompt("", ids)

    def stopped(self, turns: Turns) -> bool:
        specials = self.chat.tokenizer.specials
        return turns.ids[-1] in (self.chat.end, specials.eos, *specials.stops)


class _Remembering:
    """A decoder that keeps its state from one text to the next, where the model can go on from one."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.state: State | None = None

    def start(self, prompts: Sequence[Sequence[int]]) -> tuple[Tensor, State]:
        kept, self.state = self.state, None
        goes_on = kept and hasattr(self.model, "go_on")
        return self._keep(*(self.model.go_on(kept, prompts[0]) if goes_on else self.model.start(prompts)))

    def step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        self.state = None  # A step that is interrupted leaves it half done.
        return self._keep(*self.model.step(tokens, state))

    def _keep(self, logits: Tensor, state: State) -> tuple[Tensor, State]:
        self.state = state if len(logits) == 1 else None
        return logits, state
