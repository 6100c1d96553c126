"""The one decoding loop. What a model remembers lives in its state, and how tokens are chosen in the strategy."""

from collections.abc import Iterator

import torch

from lmlab.decoding.filters import Limits, Rules
from lmlab.decoding.strategies import Strategy
from lmlab.errors import LmlabError
from lmlab.interfaces import Decoder


@torch.inference_mode()
def decode(model: Decoder, strategy: Strategy, limits: Limits) -> Iterator[None]:
    """Grow the strategy's drafts until all have ended, pausing after each token so that the caller can show it."""
    logits, state = model.start([draft.prompt.ids for draft in strategy.drafts])
    if logits.isnan().any():
        raise LmlabError("The model's predictions are NaN. Try precision float32; if that fails, training diverged")
    rules = Rules(strategy.drafts, limits, like=logits)
    while True:
        moves = strategy.advance(rules(logits, strategy.adds_up))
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
