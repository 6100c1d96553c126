from itertools import product

import pytest
import torch
from tests.decoding.toys import EOS, PAD, Pieces, constant, random_model

from lmlab.api import Model
from lmlab.decoding.beams import BeamSearch
from lmlab.decoding.draft import Draft
from lmlab.decoding.filters import Limits, best
from lmlab.decoding.loop import decode
from lmlab.decoding.prompts import Prompt
from lmlab.decoding.strategies import Greedy

LETTERS, LENGTH = (2, 3, 4), 5
PROMPTS = [(EOS,), (EOS, 2, 3), (EOS, 4)]


def search(model, strategy, *options, limits=None, **keywords):
    found = strategy([Draft(Prompt("", ids), (EOS,), LENGTH) for ids in PROMPTS], *options, **keywords)
    list(decode(model, found, limits or Limits([PAD])))
    return found


def has_repeat(ids, n):
    grams = [ids[first : first + n] for first in range(len(ids) - n + 1)]
    return n > 0 and len(set(grams)) < len(grams)


@pytest.mark.parametrize(("penalty", "no_repeat", "least"), [(0, 0, 0), (1, 0, 0), (2, 2, 2), (-1, 3, 1), (0.6, 2, 0)])
@pytest.mark.parametrize("seed", range(3))
def test_a_beam_as_wide_as_the_search_space_finds_the_n_best(seed, penalty, no_repeat, least):
    model, limits = random_model(5, seed), Limits([PAD], no_repeat=no_repeat, min_tokens=least)
    found = search(model, BeamSearch, 4**LENGTH, penalty, wanted=3, limits=limits)
    every = [(*ids, EOS)[:LENGTH] for size in range(least, LENGTH + 1) for ids in product(LETTERS, repeat=size)]
    for prompt, ended in zip(PROMPTS, found.ended, strict=True):
        scores = {
            ids: sum(model.logprob(prompt + ids[:at], token) for at, token in enumerate(ids)) / len(ids) ** penalty
            for ids in every
            if not has_repeat(prompt + ids, no_repeat)
        }
        wanted = sorted(scores, key=scores.get, reverse=True)[:3]
        assert [each.draft.tokens for each in ended[:3]] == wanted
        assert [each.score for each in ended[:3]] == pytest.approx([scores[ids] for ids in wanted], abs=1e-4)


@pytest.mark.parametrize("penalty", [0, 1, 3])
@pytest.mark.parametrize("seed", range(8))
def test_one_beam_equals_greedy_whatever_the_length_penalty(seed, penalty):
    model, limits = random_model(5, seed), Limits([PAD], no_repeat=2)
    beam, greedy = search(model, BeamSearch, 1, penalty, limits=limits), search(model, Greedy, limits=limits)
    assert [draft.tokens for draft in beam.drafts] == [draft.tokens for draft in greedy.drafts]


@pytest.mark.parametrize("options", [{"temperature": 0}, {"seed": 0}, {"beams": 2, "length_penalty": 1}])
@pytest.mark.parametrize("n", [1, 2, 3])
def test_generate_repeats_no_n_gram_and_can_always_end(n, options):
    model = Model(constant([1e-9, 0, 0.7, 0.2, 0.1]), Pieces("abc"))
    for result in model.generate(["", "ab"], no_repeat=n, **options):
        assert result.text and not has_repeat(result.prompt + result.text, n)


@pytest.mark.parametrize("size", [3, 2048, 5003])
def test_the_best_by_blocks_are_those_of_topk(size):
    scores = torch.randn(7, size, generator=torch.Generator().manual_seed(0))
    scores[0, -1], scores[1, :3] = 9, torch.tensor([7.0, 8, 9])
    assert all(map(torch.equal, best(scores, 8), scores.topk(min(8, size))))
