"""Our tokenizers in the terms of the tokenizers library, so that they give the same ids and decode to the same text."""

import re
import sys
from typing import Any

from sentencepiece import SentencePieceProcessor
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from lmlab import interfaces
from lmlab.bundles.hf.config import Unsupported
from lmlab.text import subword
from lmlab.text.base import SPECIAL_NAMES, SPECIALS
from lmlab.text.pretrained import PretrainedTokenizer

_UNKNOWN = SPECIAL_NAMES[0]
_FIXED = len(SPECIAL_NAMES) + 256


def convert(tokenizer: interfaces.Tokenizer, masks: bool) -> Any:
    """If it reads `masks`, they take the space before them, as a piece would."""
    if isinstance(tokenizer, PretrainedTokenizer):
        return Tokenizer.from_buffer(tokenizer.model)
    # With real spaces in the pieces, nothing is normalised, and a literal U+2581 falls back to bytes as in ours.
    pieces = [tokenizer.piece(token) for token in range(tokenizer.size)]
    ids = {piece: token for token, piece in enumerate(pieces)}
    if len(ids) < len(pieces):
        twice = next(piece for token, piece in enumerate(pieces) if ids[piece] != token)
        raise Unsupported(f"the word {twice}, which is also the name of a special token")
    if isinstance(tokenizer, subword.SubwordTokenizer):
        processor = SentencePieceProcessor(model_proto=tokenizer.files()[subword.MODEL_FILE])
        scores = [processor.get_score(token) for token in range(tokenizer.size)]
        backend = _bpe(ids, scores) if tokenizer.kind == "bpe" else _unigram(pieces, scores)
        backend.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    elif tokenizer.kind == "char":
        backend = Tokenizer(models.BPE(ids, [], unk_token=_UNKNOWN))
        backend.decoder = decoders.Fuse()
    elif tokenizer.kind == "word":
        backend = _words(ids)
    else:
        raise Unsupported(f"tokenizer={tokenizer.kind}")
    stripping = SPECIALS.mask if masks and tokenizer.kind != "char" else None
    added = [AddedToken(name, normalized=False, lstrip=token == stripping) for token, name in enumerate(SPECIAL_NAMES)]
    backend.add_special_tokens(added)
    return backend


def _bpe(ids: dict[str, int], scores: list[float]) -> Any:
    """sentencepiece joins the two neighbours that make the best piece: so each way to split a piece is a merge."""
    learnt = {piece: token for piece, token in ids.items() if token >= _FIXED}
    ranked = sorted(learnt, key=lambda piece: -scores[learnt[piece]])
    splits = ((piece[:at], piece[at:]) for piece in ranked for at in range(1, len(piece)))
    merges = [(left, right) for left, right in splits if left in learnt and right in learnt]
    return Tokenizer(models.BPE(ids, merges, unk_token=_UNKNOWN, byte_fallback=True))


def _unigram(pieces: list[str], scores: list[float]) -> Any:
    backend = Tokenizer(models.Unigram(list(zip(pieces, scores, strict=True)), SPECIALS.unk, byte_fallback=True))
    # This model would match text that spells a special token or a byte. Cut such text between a letter and a sign or
    # digit, which no piece joins.
    names = [f"{name[:-1]}(?=>)" for name in SPECIAL_NAMES]
    backend.pre_tokenizer = pre_tokenizers.Split(Regex("|".join([*names, "<0(?=x)"])), "merged_with_previous")
    return backend


def _words(ids: dict[str, int]) -> Any:
    backend = Tokenizer(models.WordLevel(ids, _UNKNOWN))
    spaces = "".join(f"\\x{{{code:x}}}" for code in range(sys.maxunicode) if chr(code).isspace())
    names = "|".join(map(re.escape, SPECIAL_NAMES[1:]))
    backend.normalizer = normalizers.Replace(Regex(f"(?<![^{spaces}])(?:{names})(?![^{spaces}])"), _UNKNOWN)
    backend.pre_tokenizer = pre_tokenizers.Split(Regex(f"[{spaces}]+"), "removed")
    return backend
