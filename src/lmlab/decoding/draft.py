"""A continuation as it grows: its tokens, the text that is safe to show, and whether it has ended."""

from copy import copy
from typing import Self

from lmlab.decoding.prompts import UNFINISHED, Prompt
from lmlab.decoding.settings import Settings
from lmlab.interfaces import Tokenizer

# An unfinished character has at most three bytes. It decodes to a mark for each, or to one for all three.
MOST_MARKS = 3
MOST_TOKENS = 3 * MOST_MARKS


class Draft:
    """Text is released only when no later token can change it: it is whole characters, and starts no stop string.

    A token's text depends on its neighbours (a space between words, the bytes of a character), so it is found as what
    the token adds to the decoding of a few before it. The work for a token does not grow with the text.
    """

    def __init__(self, prompt: Prompt, tokenizer: Tokenizer, settings: Settings) -> None:
        self.prompt = prompt
        self.done = False
        self.released: list[str] = []
        self._tokenizer = tokenizer
        self._ends = (tokenizer.specials.eos, *tokenizer.specials.stops)
        self._stops = settings.stops
        self._tokens_left = settings.max_tokens
        self._owed = prompt.owed
        # A word tokenizer puts a space before each word but the first, and the prompt may have supplied it.
        self._window = [] if prompt.text[-1:].isspace() else list(prompt.ids[-1:])
        self._marks = 0  # how many characters at the end of the window's text may yet change
        self._withheld = ""  # what may be the start of a stop string

    @property
    def text(self) -> str:
        return "".join(self.released)

    def fork(self) -> Self:
        twin = copy(self)
        twin.released = self.released.copy()
        return twin

    def append(self, token: int) -> None:
        new = "" if token in self._ends else self._spell(token)
        # A token that only gives back the end of the prompt is not a new one.
        if not self._owed or new != self._owed:
            self._tokens_left -= 1
        text, self._owed = self._withheld + new.removeprefix(self._owed), ""
        stops = [place for stop in self._stops if (place := text.find(stop)) >= 0]
        self.done = bool(stops) or token in self._ends or not self._tokens_left
        end = min(stops, default=len(text)) if self.done else self._possible_stop(text)
        self.released.append(text[:end])
        self._withheld = text[end:]

    def _spell(self, token: int) -> str:
        """The whole characters that this token completes."""
        known = len(self._tokenizer.decode(self._window)) - self._marks
        window = [*self._window, token]
        new = self._tokenizer.decode(window)[known:]
        self._marks = min(len(new) - len(new.rstrip(UNFINISHED)), MOST_MARKS)
        self._window = window[-MOST_TOKENS:] if self._marks else [token]
        return new[: len(new) - self._marks]

    def _possible_stop(self, text: str) -> int:
        """Where the earliest stop string that later tokens could complete would begin."""
        places = (
            place
            for stop in self._stops
            for place in range(max(len(text) - len(stop) + 1, 0), len(text))
            if stop.startswith(text[place:])
        )
        return min(places, default=len(text))
