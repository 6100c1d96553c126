"""A network's attention weights for a text, framed as that network reads it, and the names of the tokens.

Shapes: L layers, H heads, Q tokens that attend, K tokens that are attended to.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from lmlab.api.base import tell, with_masks
from lmlab.bundles.loading import Parts
from lmlab.errors import LmlabError
from lmlab.hardware import autocast
from lmlab.interfaces import Frame, Tokenizer
from lmlab.models.word2vec.vectors import Floats
from lmlab.objectives.rows import Row, Tally, fitted, lay_out_rows

_BROKEN = "\ufffd"
_LONGEST_RUN = 16  # tokens that end in the middle of a character

_Traced = tuple[list[int], list[int], Sequence[Tensor]]  # queries, keys, and each layer's (H, Q, K)


class Tracer:
    def __init__(self, parts: Parts, kind: str | None, prefix: str | None, max_tokens: int) -> None:
        assert parts.network is not None
        self.parts, self.tokenizer, self.backbone = parts, parts.tokenizer, parts.network.backbone
        kinds = ["alignment", "encoder", "decoder"] if parts.translator else ["self"]
        self.kind, self.prefix, self.tally = kind or kinds[0], prefix, Tally()
        if self.kind not in kinds:
            raise LmlabError(f'This model has no attention of the kind "{kind}". Choose from {", ".join(kinds)}')
        if prefix is not None and not parts.translator:
            raise LmlabError("prefix is for an encoder-decoder. Leave it out")
        own = parts.predictor.spec.length if parts.predictor else parts.network.architecture.limit
        self.limit = min(max_tokens, own or max_tokens)
        reason = "the model's limit" if self.limit == own else "which max-tokens raises"
        self.cut_short = f"texts cut short at {self.limit} tokens, {reason}"

    def trace(self, text: str, other: str | None) -> tuple[list[str], list[str], Floats]:  # (L, H, Q, K)
        queries, keys, layers = (self._two_stacks if self.parts.translator else self._one_stack)(text, other)
        if not layers:
            raise LmlabError(f"This model has no {self.kind} attention, only the alignment. Leave kind out")
        self.tally.add([keys], self.tokenizer.specials.unk)
        weights = torch.stack(list(layers)).float().numpy(force=True)
        return names(self.tokenizer, queries), names(self.tokenizer, keys), weights

    def tell(self) -> None:
        tell(self.tally.notes, self.tally.oov_rate)

    def _one_stack(self, text: str, other: str | None) -> _Traced:
        parts = self.parts
        frame = parts.predictor.spec.frame if parts.predictor else self.tokenizer.frame
        if parts.language_model:
            if other is not None:
                raise LmlabError("This model reads one text, but got two. Put quotes around a text that has spaces")
            frame = Frame((self.tokenizer.specials.bos,), (), ())
        first, second = self._encode(text), [] if other is None else self._encode(other)
        between = () if other is None else frame.between
        room = self._room(len(frame.start + between + frame.end))
        self.tally.notes[self.cut_short] += len(first) + len(second) > room
        first, second = fitted(first, second, room)
        opening = [*frame.start, *first, *between]
        ids = [*opening, *second, *frame.end]
        device = self.backbone.device
        tokens, layout = lay_out_rows([Row(0, ids, len(ids) if other is None else len(opening), None)], device)
        with torch.inference_mode(), autocast(device, parts.dtype or torch.float32):
            return ids, ids, [weights[0] for weights in self.backbone(tokens, layout, trace=True).attention]

    def _two_stacks(self, text: str, target: str | None) -> _Traced:
        translator, frame = self.parts.translator, self.tokenizer.frame
        assert translator is not None
        prefix = translator.spec.prefix if self.prefix is None else self.prefix
        text = self._cut(prefix, text.strip(), len(frame.start + frame.end))
        target = None if target is None else self._cut("", target.strip(), len(translator.spec.opening))
        trace = translator.trace(text, target, prefix)
        return {
            "alignment": (trace.written, trace.source, trace.alignment),
            "encoder": (trace.source, trace.source, trace.encoder),
            "decoder": (trace.read, trace.read, trace.decoder),
        }[self.kind]

    def _encode(self, text: str) -> list[int]:
        masked = self.parts.masked
        ids = with_masks(self.tokenizer, text, masked.masker.mask) if masked else self.tokenizer.encode(text)
        if not ids:
            raise LmlabError("The text has no tokens, so there is nothing to attend to. Give some words")
        return ids

    def _cut(self, prefix: str, text: str, fixed: int) -> str:
        """The start of a text that fits with the prefix and `fixed` further tokens."""
        self._room(fixed + len(self.tokenizer.encode(prefix)))
        self._encode(text)
        whole, room = prefix + text, self.limit - fixed
        while len(offsets := self.tokenizer.offsets(whole)) > room:
            whole = whole[: min(offsets[room][0], len(whole) - 1)].rstrip()
        self.tally.notes[self.cut_short] += whole != prefix + text
        return whole[len(prefix) :]

    def _room(self, fixed: int) -> int:
        if fixed >= self.limit:
            raise LmlabError(f"{fixed} of {self.limit} tokens are taken before the text. Raise max-tokens")
        return self.limit - fixed


def names(tokenizer: Tokenizer, ids: Sequence[int]) -> list[str]:
    """The tokens that share a character are all named for it: 猫[1/3], 猫[2/3] and 猫[3/3]."""
    # Some of the hub's tokenizers drop the space that starts a text, and so that of a lone token.
    spaced = tokenizer.kind == "pretrained" and tokenizer.decode(tokenizer.encode("a.a")) == "a.a"
    found: list[str] = []
    while (at := len(found)) < len(ids):
        if (token := ids[at]) >= tokenizer.size:  # a row that only the network has
            found.append(f"<{token}>")
        elif run := _run(tokenizer, ids[at : at + _LONGEST_RUN]):
            found += [f"{tokenizer.decode(run)}[{part}/{len(run)}]" for part in range(1, len(run) + 1)]
        else:
            found.append(_name(tokenizer, token, spaced))
    return found


def _name(tokenizer: Tokenizer, token: int, spaced: bool) -> str:
    piece, text = tokenizer.piece(token), tokenizer.decode([token])
    if spaced and tokenizer.decode([token] * 2) == f"{text} {text}":
        return f" {text}"
    return text if piece.startswith("<0x") and _BROKEN not in text else piece


def _run(tokenizer: Tokenizer, ids: Sequence[int]) -> Sequence[int]:
    """The first tokens, if only together they spell whole characters."""
    for end, token in enumerate(ids, 1):
        if token >= tokenizer.size or _BROKEN not in tokenizer.decode([token]):
            break
        if _BROKEN not in tokenizer.decode(ids[:end]):
            return ids[:end]
    return []
