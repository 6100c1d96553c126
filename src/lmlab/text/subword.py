"""BPE (Sennrich et al., 2016) and unigram (Kudo, 2018) pieces through sentencepiece, set up to lose nothing.

Nothing is normalised, and a character without a piece is spelt in UTF-8 bytes. sentencepiece writes a space as U+2581,
so a literal U+2581 is always spelt in bytes too.
"""

import io
import logging
import math
import random
import re
from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate
from typing import Any, Self

import numpy as np
import sentencepiece

from lmlab.errors import LmlabError
from lmlab.text.base import SPECIAL_NAMES, SPECIALS, ChunkedTokenizer, Ids
from lmlab.text.measures import count_characters

log = logging.getLogger("lmlab")

MODEL_FILE = "sentencepiece.model"
SAMPLE_BYTES = {"bpe": 16_000_000, "unigram": 4_000_000}
_SPACE = "\u2581"
_FIXED = len(SPECIAL_NAMES) + 256  # special tokens and bytes
# Shares of the sample's characters: those that the default size makes room for, and those that get pieces if they fit.
_COVERAGES = (0.995, 0.9995)


class SubwordTokenizer(ChunkedTokenizer):
    lossless = True

    def __init__(self, kind: str, model: bytes) -> None:
        self.kind = kind
        self._model = model
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.size = len(self._processor)
        self._literal_space = np.array([self._processor[f"<0x{byte:02X}>"] for byte in _SPACE.encode()], np.int32)

    @classmethod
    def train(
        cls, kind: str, texts: Iterable[str], size: int | None, total_bytes: int, seed: int, languages: int = 1
    ) -> Self:
        """Learn pieces from a bounded random sample of `texts`, short chunks that hold `total_bytes` in all."""
        if size is not None and size < _FIXED + 4:
            raise LmlabError(
                f"tokenizer.size={size} is too small: {kind} needs {_FIXED} entries for bytes and special tokens. "
                f"Choose {_FIXED + 4} or more, or tokenizer=char"
            )
        draw = random.Random(seed).random
        sample = [text for text in texts if draw() * total_bytes < SAMPLE_BYTES[kind]]
        characters, (common, useful) = _rank_characters(sample)
        wanted = size or default_size(total_bytes * languages**2, common)
        # The trainer gives every character a piece, so hide the rare ones behind a tab, which no piece spans.
        # It would skip a text with U+2585, its own mark for them.
        rare = [*characters[min(useful, (wanted - _FIXED) * 3 // 4) :], _SPACE, "\u2585"]
        hidden = re.compile(f"[{re.escape(''.join(rare))}]")
        model = io.BytesIO()
        sentencepiece.set_random_generator_seed(0)
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=(hidden.sub("\t", text) for text in sample),
                model_writer=model,
                model_type=kind,
                vocab_size=wanted,
                hard_vocab_limit=False,
                character_coverage=1.0,
                byte_fallback=True,
                normalization_rule_name="identity",
                remove_extra_whitespaces=False,
                add_dummy_prefix=False,
                allow_whitespace_only_pieces=True,
                max_sentence_length=1 << 20,
                unk_id=SPECIALS.unk,
                bos_id=-1,
                eos_id=SPECIALS.eos,
                pad_id=SPECIALS.pad,
                control_symbols=[SPECIAL_NAMES[-1]],
                num_threads=8,  # Not the machine's count: unigram's sums, and so its pieces, depend on it.
                minloglevel=2,
            )
        except RuntimeError as error:
            raise LmlabError(f"No {kind} pieces can be learned from this text ({error}). Give more text") from None
        tokenizer = cls(kind, _with_round_scores(model.getvalue()))
        if tokenizer.size < wanted:
            log.info(f"The vocabulary shrank to {tokenizer.size:,} pieces: the text is too small for {wanted:,}")
        return tokenizer

    def cut(self, window: str) -> int:
        """Between two characters that no piece joins. A window without such a pair, one long repeat, is cut anyway."""
        return next((i for i in range(1, len(window)) if window[i - 1 : i + 1] not in self._joined), 1)

    @cached_property
    def _joined(self) -> set[str]:
        pieces = map(self.piece, range(_FIXED, self.size))
        return {piece[i : i + 2] for piece in pieces for i in range(len(piece) - 1)}

    def encode_chunks(self, chunks: list[str]) -> list[Ids]:
        encoded = self._processor.encode(chunks, return_type="numpy", num_threads=-1 if len(chunks) > 8 else 1)
        for index, chunk in enumerate(chunks):
            if _SPACE in chunk:
                parts = self._processor.encode(chunk.split(_SPACE), return_type="numpy", num_threads=1)
                encoded[index] = np.concatenate([ids for part in parts for ids in (self._literal_space, part)][1:])
        return encoded

    def piece(self, token: int) -> str:
        return self._processor.id_to_piece(int(token)).replace(_SPACE, " ")

    def _offsets(self, chunk: str) -> list[tuple[int, int]]:
        owner = [index for index, character in enumerate(chunk) for _ in character.encode()]
        ids = self.encode_chunks([chunk])[0].tolist()
        lengths = [1 if token < _FIXED else len(self.piece(token).encode()) for token in ids]
        return [(owner[end - n], owner[end - 1] + 1) for n, end in zip(lengths, accumulate(lengths), strict=True)]

    def _decode(self, ids: list[int]) -> str:
        return self._processor.decode(ids)

    def _state(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        return {"size": self.size}, {MODEL_FILE: self._model}


def default_size(total_bytes: int, alphabet: int) -> int:
    """The power of two nearest the root of the corpus's size, or the first with room for its alphabet and merges."""
    by_corpus = 2 ** round(math.log2(total_bytes) / 2)
    by_alphabet = 2 ** math.ceil(math.log2(_FIXED + 1.5 * alphabet))
    return max(min(by_corpus, 32768), by_alphabet)


def _with_round_scores(model: bytes) -> bytes:
    """Multiples of 1/64 add up exactly in float32 over a chunk, so that rounding never decides between equal splits.

    Then a text's pieces depend neither on where its chunk starts nor on the program that reads an export.
    """
    from sentencepiece import sentencepiece_model_pb2

    proto = sentencepiece_model_pb2.ModelProto.FromString(model)  # type: ignore[attr-defined]
    for piece in proto.pieces:
        piece.score = round(piece.score * 64) / 64
    return proto.SerializeToString()


def _rank_characters(sample: list[str]) -> tuple[list[str], list[int]]:
    """The characters from most to least frequent, and how many of them reach each coverage."""
    counts = count_characters(sample)
    ranked = sorted(counts, key=lambda character: (-counts[character], character))
    covered = np.cumsum([counts[character] for character in ranked])
    return ranked, [int(np.searchsorted(covered, share * counts.total())) + 1 for share in _COVERAGES]
