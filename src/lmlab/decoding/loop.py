"""The one decoding loop. What a model remembers lives in its state, and how tokens are chosen in the strategy."""

from collections.abc import Iterator

import torch

from lmlab.decoding.filters import Rules
from lmlab.decoding.strategies import Strategy
from lmlab.errors import LmlabError
from lmlab.interfaces import LanguageModel, Tokenizer


@torch.inference_mode()
def decode(model: LanguageModel, tokenizer: Tokenizer, strategy: Strategy, repetition_penalty: float) -> Iterator[None]:
    """Grow the strategy's drafts until all have ended, pausing after each token so that the caller can show it."""
    prompts = [draft.prompt for draft in strategy.drafts]
    logits, state = model.start([prompt.ids for prompt in prompts])
    if logits.isnan().any():
        raise LmlabError("The model's predictions are NaN. Try precision float32; if that fails, training diverged")
    rules = Rules(prompts, tokenizer.unused, repetition_penalty, like=logits)
    while True:
        moves = strategy.advance(rules(logits))
        yield
        if not moves:
            return
        rows, tokens = map(list, zip(*moves, strict=True))
        if rows != list(range(len(logits))):
            kept = torch.tensor(rows, device=logits.device)
            state = state.select(kept)
            rules.select(kept)
        chosen = torch.tensor(tokens, device=logits.device)
        rules.append(chosen)
        logits, state = model.step(chosen, state)
