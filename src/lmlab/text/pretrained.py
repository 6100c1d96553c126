"""The tokenizer of a Hugging Face model, run by the tokenizers library."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from itertools import count, islice, takewhile
from typing import Any, Self

import numpy as np

from lmlab.interfaces import Frame, Specials
from lmlab.text.base import ChunkedTokenizer, Ids
from lmlab.text.frame import read_frame
from lmlab.text.measures import to_utf8

MODEL_FILE = "tokenizer.json"
SENTINEL = "<extra_id_{}>"

_AWKWARD = "  Mixed CASE,\ttabs\r\n\n e\u0301 \ufb01 \u2581\x00\x04 ，龘 \U0001f9ec "
_WORD_END = re.compile(r"(?<=\w)[\s，。]")
_CONTEXT = 64


class PretrainedTokenizer(ChunkedTokenizer):
    kind = "pretrained"

    def __init__(self, model: Any, specials: Specials, size: int) -> None:
        """From a tokenizers.Tokenizer or its JSON. `size` may go beyond its entries, to fit a model's padded table."""
        import tokenizers

        if isinstance(model, bytes):
            self.model, model = model, tokenizers.Tokenizer.from_buffer(model)
        self._backend = model
        self._backend.no_padding()
        self._backend.no_truncation()
        self._backend.encode_special_tokens = True  # Text that spells a special token stays text.
        self.specials, self.size = specials, size
        numbered = (self._backend.token_to_id(SENTINEL.format(number)) for number in count())
        self.sentinels: tuple[int, ...] = tuple(takewhile(lambda token: token is not None, numbered))
        self.lossless = self.decode(self.encode(_AWKWARD)) == _AWKWARD
        self._frame, self.marks_pairs = read_frame(self._backend.post_processor)

    def __reduce__(self) -> tuple[type[Self], tuple[bytes, Specials, int]]:
        # The backend's own pickle forgets encode_special_tokens.
        return type(self), (self.model, self.specials, self.size)

    @cached_property
    def model(self) -> bytes:
        return self._backend.to_str().encode()

    @property
    def frame(self) -> Frame:
        return self._frame

    @cached_property
    def unused(self) -> Sequence[int]:
        nameless = (token for token in range(self.size) if self._backend.id_to_token(token) is None)
        return sorted([*super().unused, *nameless])

    @cached_property
    def marks(self) -> dict[str, int]:
        added = self._backend.get_added_tokens_decoder()
        ends = {self._backend.id_to_token(token): token for token in (self.specials.bos, self.specials.eos)}
        return {token.content: number for number, token in added.items() if token.special} | ends

    @cached_property
    def within(self) -> Self:
        """Llama 2's kind puts a space before the first word of a text, but not after a special token."""
        model = self.model.replace(b'"prepend_scheme":"first"', b'"prepend_scheme":"never"')
        return self if model == self.model else type(self)(model, self.specials, self.size)

    def cut(self, window: str) -> int | None:
        """At the end of a word, if a trial shows that this tokenizer reads the two sides the same apart."""
        for match in islice(_WORD_END.finditer(window, _CONTEXT, len(window) - _CONTEXT), 4):
            at = match.start()
            left, right = window[at - _CONTEXT : at], window[at : at + _CONTEXT]
            if self._encode(left).ids + self._encode(right).ids == self._encode(left + right).ids:
                return at
        return None

    def encode_chunks(self, chunks: list[str]) -> list[Ids]:
        encodings = self._backend.encode_batch_fast(chunks, add_special_tokens=False)
        return [np.array(encoding.ids, np.int32) for encoding in encodings]

    def encode_with_offsets(self, texts: Sequence[str]) -> list[tuple[list[int], list[tuple[int, int]]]]:
        to_utf8(texts)
        encodings = self._backend.encode_batch(list(texts), add_special_tokens=False)
        return [(encoding.ids, encoding.offsets) for encoding in encodings]

    def piece(self, token: int) -> str:
        text = self._decode([int(token)])
        return text if text and "\ufffd" not in text else self._backend.id_to_token(int(token)) or ""

    def _encode(self, chunk: str) -> Any:
        return self._backend.encode(chunk, add_special_tokens=False)

    def _offsets(self, chunk: str) -> list[tuple[int, int]]:
        return self._encode(chunk).offsets

    def _decode(self, ids: list[int]) -> str:
        # T5 writes sentinels, and the unknown token for all that it can't spell. Neither is text.
        return self._backend.decode(ids, skip_special_tokens=bool(self.sentinels))

    def _state(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        return {"specials": asdict(self.specials), "size": self.size}, {MODEL_FILE: self.model}
