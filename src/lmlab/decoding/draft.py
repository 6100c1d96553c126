"""A continuation as it grows: its tokens, the text that is safe to show, and whether it has ended."""

from typing import Self

from lmlab.decoding.prompts import UNFINISHED, Prompt
from lmlab.decoding.settings import Settings
from lmlab.interfaces import Tokenizer

# An unfinished character has at most three bytes. It decodes to a mark for each, or to one for all three.
MOST_MARKS = 3
MOST_TOKENS = 3 * MOST_MARKS


class Draft:
    """Tokens alone, which is enough where only an end token or the `limit` can stop them."""

    def __init__(self, prompt: Prompt, ends: tuple[int, ...], limit: int) -> None:
        self.prompt, self.ends, self.left = prompt, ends, limit
        self.tokens: tuple[int, ...] = ()
        self.done = False

    def fork(self) -> Self:
        twin = object.__new__(type(self))  # several times as fast as copy()
        vars(twin).update(vars(self))
        return twin

    def append(self, token: int) -> None:
        self.tokens += (token,)
        self.left -= 1
        self.done = token in self.ends or not self.left


class TextDraft(Draft):
    """Text is released only when no later token can change it: it is whole characters, and starts no stop string.

    A token's text depends on its neighbours (a space between words, the bytes of a character), so it is found as what
    the token adds to the decoding of a few before it. The work for a token does not grow with the text.
    """

    def __init__(self, prompt: Prompt, tokenizer: Tokenizer, settings: Settings, ends: tuple[int, ...] = ()) -> None:
        super().__init__(prompt, (tokenizer.specials.eos, *tokenizer.specials.stops, *ends), settings.max_tokens)
        self.released: list[str] = []
        self._tokenizer = tokenizer
        self._stops = settings.stops
        self._owed = prompt.owed
        # A word tokenizer puts a space before each word but the first, and the prompt may have supplied it.
        self._window = [] if prompt.text[-1:].isspace() else list(prompt.ids[-1:])
        self._marks = 0  # how many characters at the end of the window's text may yet change
        self._withheld = ""  # what may be the start of a stop string

    @property
    def text(self) -> str:
        return "".join(self.released)

    def fork(self) -> Self:
        twin = super().fork()
        twin.released = self.released.copy()
        return twin

    def append(self, token: int) -> None:
        new = "" if token in self.ends else self._spell(token)
        # A token that only gives back the end of the prompt is not a new one.
        self.left += bool(self._owed) and new == self._owed
        super().append(token)
        text, self._owed = self._withheld + new.removeprefix(self._owed), ""
        stops = [place for stop in self._stops if (place := text.find(stop)) >= 0]
        self.done |= bool(stops)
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
