"""Any LanguageModel as a model of EleutherAI's lm-evaluation-harness (Gao et al., 2021)."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from lm_eval.api.model import LM

from lmlab.decoding.generator import Generator
from lmlab.decoding.prompts import Prompt
from lmlab.decoding.settings import Settings
from lmlab.interfaces import LanguageModel, Tokenizer, context_of
from lmlab.text.chat import shared_length

MAX_TOKENS = 256  # of an answer with written steps, as the harness has it
_CUT = "questions that lost their start, or some of their shots, to the model's context"


class Adapter(LM):
    def __init__(self, model: LanguageModel, tokenizer: Tokenizer, batch_size: int | None) -> None:
        super().__init__()
        self.notes: Counter[str] = Counter()
        self.model, self.pieces, self.generator = model, tokenizer, Generator(model, tokenizer, batch_size)

    def loglikelihood(self, requests: Sequence[Any]) -> list[tuple[float, bool]]:
        """Context and continuation are cut into tokens together. One that spans both belongs to the continuation."""
        contexts = self._encode([request.args[0].rstrip() for request in requests])
        wholes = self._encode(["".join(request.args) for request in requests], contexts)
        firsts = [max(1, shared_length(context, whole)) for context, whole in zip(contexts, wholes, strict=True)]
        unknown = [self.pieces.specials.unk in ids[first:] for ids, first in zip(wholes, firsts, strict=True)]
        self.notes["answers with unknown tokens, which flatter a perplexity and never count as written"] += sum(unknown)
        context = context_of(self.model)
        self.notes[_CUT] += len(
            {own.args[0] for own, ids in zip(requests, wholes, strict=True) if len(ids) > context + 1}
        )
        judged = zip(self._judge(wholes, firsts), unknown, strict=True)
        return [(score, greedy and not lost) for (score, greedy), lost in judged]

    def _judge(self, wholes: list[list[int]], firsts: list[int]) -> list[tuple[float, bool]]:
        if judge := getattr(self.model, "judge", None):
            return judge(wholes, firsts)
        scores = [
            own[first - 1 :] for own, first in zip(self.model.score(list(map(np.array, wholes))), firsts, strict=True)
        ]
        return [
            (float(own.sum()), self._is_greedy(ids, first, own))
            for ids, first, own in zip(wholes, firsts, scores, strict=True)
        ]

    def loglikelihood_rolling(self, requests: Sequence[Any]) -> list[float]:
        texts, start = self.pieces.encode_batch([request.args[0] for request in requests]), self.pieces.specials.bos
        return [
            float(own.sum(dtype=np.float64)) for own in self.model.score([np.array([start, *ids]) for ids in texts])
        ]

    def generate_until(self, requests: Sequence[Any]) -> list[str]:
        alike: dict[Settings, list[int]] = defaultdict(list)
        texts: dict[int, str] = {}
        for place, (_, given) in enumerate(request.args for request in requests):
            stops = [stops] if isinstance(stops := given.get("until", ()), str) else stops
            temperature = given.get("temperature", 1.0) if given.get("do_sample") else 0
            most = given.get("max_gen_toks", MAX_TOKENS)
            alike[Settings(most, temperature, top_p=given.get("top_p"), stop=tuple(filter(None, stops)))].append(place)
        for settings, places in alike.items():
            room = settings.prompt_room(context_of(self.model))
            asked = [requests[at].args[0] for at in places]
            encoded = self._encode(asked)
            self.notes[_CUT] += sum(len(ids) > room for ids in encoded)
            prompts = [Prompt(text, ids[-room:]) for text, ids in zip(asked, encoded, strict=True)]
            texts.update(
                zip(places, (own.text for own in self.generator.complete(prompts, places, settings)), strict=True)
            )
        return [texts[place] for place in range(len(requests))]

    def _encode(self, texts: list[str], contexts: list[list[int]] | None = None) -> list[list[int]]:
        """With the start token if the model's texts have one, or if there is nothing else to go on from."""
        start, bos = list(self.pieces.frame.start), [self.pieces.specials.bos]
        encoded = self.pieces.encode_batch(texts)
        bare = [not ids for ids in encoded] if contexts is None else [context == bos for context in contexts]
        return [(bos if alone else start) + ids for ids, alone in zip(encoded, bare, strict=True)]

    def _is_greedy(self, ids: list[int], first: int, scores: Iterable[Any]) -> bool:
        """A token that has over half of the probability is the likeliest."""
        unsure = (place for place, score in enumerate(scores, first) if score <= np.log(0.5))
        return all(self.model.start([ids[:place]])[0].argmax() == ids[place] for place in unsure)
