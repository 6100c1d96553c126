"""The tokenizer of a Hugging Face model, read from its tokenizer.json."""

import json
import re
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np

from lmlab.errors import LmlabError
from lmlab.interfaces import Specials
from lmlab.text.base import ChunkedTokenizer, Ids

MODEL_FILE = "tokenizer.json"
CONFIG_FILE = "tokenizer_config.json"

# Older models leave their special tokens to the defaults of their transformers class.
_USUAL_NAMES = {
    "bos": ("<s>", "[CLS]"),
    "eos": ("</s>", "[SEP]", "<|endoftext|>"),
    "unk": ("<unk>", "[UNK]"),
    "pad": ("<pad>", "[PAD]"),
    "mask": ("<mask>", "[MASK]"),
}
_AWKWARD = "  Mixed CASE,\ttabs\r\n\n e\u0301 \ufb01 \u2581\x00\x04 ，龘 \U0001f9ec "
_WORD_END = re.compile(r"(?<=\w)[\s，。]")
_CONTEXT = 64


class PretrainedTokenizer(ChunkedTokenizer):
    kind = "pretrained"

    def __init__(self, model: bytes, specials: Specials) -> None:
        import tokenizers

        self._model = model
        self._backend = tokenizers.Tokenizer.from_buffer(model)
        self._backend.no_padding()
        self._backend.no_truncation()
        self._backend.encode_special_tokens = True  # Text that spells a special token stays text.
        self.specials = specials
        self.size = self._backend.get_vocab_size()
        self.lossless = self.decode(self.encode(_AWKWARD)) == _AWKWARD

    def __reduce__(self) -> tuple[type[Self], tuple[bytes, Specials]]:
        return type(self), (self._model, self.specials)  # The backend's own pickle forgets encode_special_tokens.

    @classmethod
    def from_folder(cls, folder: Path) -> Self:
        model = (folder / MODEL_FILE).read_bytes()
        added = {token["content"]: token["id"] for token in json.loads(model)["added_tokens"]}
        config = json.loads((folder / CONFIG_FILE).read_bytes()) if (folder / CONFIG_FILE).exists() else {}
        ids: dict[str, Any] = {}
        for role, usual in _USUAL_NAMES.items():
            named = config.get(f"{role}_token")
            names = [named["content"] if isinstance(named, dict) else named, *usual]
            ids[role] = next((added[name] for name in names if name in added), None)
        if ids["eos"] is None:
            raise LmlabError(f"The tokenizer in {folder} has no end token. Name one as eos_token in {CONFIG_FILE}")
        if ids["bos"] is None:
            ids["bos"] = ids["eos"]
        return cls(model, Specials(**ids))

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

    def piece(self, token: int) -> str:
        text = self._decode([int(token)])
        return text if text and "\ufffd" not in text else self._backend.id_to_token(int(token)) or ""

    def _encode(self, chunk: str) -> Any:
        return self._backend.encode(chunk, add_special_tokens=False)

    def _offsets(self, chunk: str) -> list[tuple[int, int]]:
        return self._encode(chunk).offsets

    def _decode(self, ids: list[int]) -> str:
        return self._backend.decode(ids, skip_special_tokens=False)

    def _state(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        return {"specials": asdict(self.specials)}, {MODEL_FILE: self._model}
