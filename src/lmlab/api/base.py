"""What the verbs share: a model's parts, which verbs these allow, and the checks of arguments."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from lmlab.bundles.loading import Parts
from lmlab.errors import LmlabError
from lmlab.interfaces import LanguageModel, Tokenizer

log = logging.getLogger("lmlab")


DEFAULT_TOP = 10
_MANY_UNKNOWN = 0.02  # of the tokens
_MASK = re.compile(r"\[MASK\]|<mask>", re.IGNORECASE)


class Loaded:
    def __init__(
        self, language_model: LanguageModel | None, tokenizer: Tokenizer, batch_size: int | None = None, **parts: Any
    ) -> None:
        self.parts = Parts(tokenizer, language_model, **parts)
        self.tokenizer = tokenizer
        self.batch_size = batch_size
        self.unit = self.parts.unit or tokenizer.unit

    @property
    def verbs(self) -> list[str]:
        parts = self.parts
        backbone = parts.network and parts.network.backbone
        needs = {
            "generate next": parts.language_model,
            "chat": parts.language_model or (parts.translator if parts.chat or parts.task == "translate" else None),
            "score": parts.language_model or parts.masked,
            "fill": parts.masked,
            "predict": parts.predictor,
            "translate": parts.translator,
            "evaluate": parts.predictor or parts.translator or parts.language_model or parts.masked,
            "embed similarity": parts.network or parts.vectors,
            "neighbors": parts.vectors,
            "attention": backbone
            if backbone and backbone.kernels
            else parts.translator and getattr(backbone, "alignment", None),
        }
        return [verb for verbs, part in needs.items() if part is not None for verb in verbs.split()]

    def require(self, verb: str) -> None:
        if verb not in self.verbs:
            trainable = verb in ("predict", "evaluate") and "embed" in self.verbs
            hint = "; or first train it on a task, with model=pretrained" * trainable
            raise LmlabError(f"This model has no verb {verb}. Use one of {', '.join(self.verbs)}{hint}")


def tell(notes: Counter[str], oov_rate: float = 0.0) -> None:
    for what, count in (+notes).items():
        log.warning(f"{what[0].upper()}{what[1:]}: {count:,}")
    if oov_rate > _MANY_UNKNOWN:
        log.warning(
            f"{oov_rate:.1%} of the tokens are unknown to the model. Check that it suits this language and case"
        )


def with_masks(tokenizer: Tokenizer, text: str, mask: int) -> list[int]:
    """A text's ids, with this one for each [MASK] or <mask>."""
    parts = _MASK.split(text)
    if tokenizer.kind != "char":  # A space belongs to the piece after it.
        parts[:-1] = [part.removesuffix(" ") for part in parts[:-1]]
    return [token for ids in tokenizer.encode_batch(parts) for token in (*ids, mask)][:-1]


def positive(name: str, value: int) -> int:
    if value < 1:
        raise LmlabError(f"{name} is {value}, but must be at least 1")
    return value


def refuse(occasion: str, **options: Any) -> None:
    """Any of these that is given, since it would have no effect."""
    if given := [name for name, value in options.items() if value is not None]:
        raise LmlabError(f"--{given[0].replace('_', '-')} is not for {occasion}. Leave it out")


def listed(texts: str | Iterable[str]) -> list[str]:
    items = list(texts) if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts]
    for item in items:
        if not isinstance(item, str):  # such as the NaN that pandas has for an empty cell
            raise LmlabError(f"This verb takes texts, but got {item!r:.40}. Give a str or a list of them")
    return items
