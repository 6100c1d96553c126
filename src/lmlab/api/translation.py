"""The verb of an encoder-decoder: translate."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, overload

from lmlab.api.base import Loaded, listed, positive, tell
from lmlab.decoding.settings import Search
from lmlab.errors import LmlabError

if TYPE_CHECKING:
    from lmlab.objectives.translator import Translator


@dataclass(frozen=True)
class Candidate:
    text: str
    score: float  # its log-probability over length ** length_penalty


@dataclass(frozen=True)
class Translation:
    source: str
    text: str
    score: float
    candidates: list[Candidate]  # the n best, this one first; fewer if the search found fewer


class TranslationVerbs(Loaded):
    @property
    def translator(self) -> Translator:
        self.require("translate")
        assert self.parts.translator is not None
        return self.parts.translator

    @overload
    def translate(self, texts: str, *, n_best: int = ..., prefix: str | None = ..., **search: Any) -> Translation: ...
    @overload
    def translate(
        self, texts: list[str], *, n_best: int = ..., prefix: str | None = ..., **search: Any
    ) -> list[Translation]: ...
    def translate(
        self, texts: str | list[str], *, n_best: int = 1, prefix: str | None = None, **search: Any
    ) -> Translation | list[Translation]:
        """Translate, summarise or rewrite each text, as the model was trained to.

        `prefix` goes before each, such as "translate English to German: " for T5. The search's settings are beams,
        length_penalty, no_repeat, min_tokens and max_tokens; the model brings its own.
        """
        from lmlab.objectives.rows import Tally

        sources, tally = listed(texts), Tally()
        settings, prefix = self._search(prefix, search, positive("n-best", n_best))
        found = self.translator.translate(sources, settings, n_best, prefix, tally)
        tell(tally.notes, tally.oov_rate)
        results = [
            Translation(source, *best[0], [Candidate(*each) for each in best])
            for source, best in zip(sources, found, strict=True)
        ]
        return results[0] if isinstance(texts, str) else results

    def _search(self, prefix: str | None, settings: dict[str, Any], n_best: int = 1) -> tuple[Search, str]:
        """The model's own, but for what is given."""
        spec, given = self.translator.spec, {name: value for name, value in settings.items() if value is not None}
        if odd := given.keys() - (known := [field.name for field in fields(Search)]):
            raise LmlabError(f"A translation has no setting {min(odd)}. It has {', '.join(known)}")
        search = replace(replace(spec.search, beams=max(spec.search.beams, n_best)), **given)
        if n_best > search.beams:
            raise LmlabError(f"n-best is {n_best}, but {search.beams} beams find only so many. Raise beams")
        return search, spec.prefix if prefix is None else prefix
