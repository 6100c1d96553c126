from collections import Counter
from itertools import product

import pytest
import torch
from tests.decoding.toys import EOS, PAD, Pieces, Toy, constant, random_model

from lmlab.api import Model
from lmlab.decoding.beams import BeamSearch
from lmlab.decoding.draft import TextDraft
from lmlab.decoding.filters import Limits
from lmlab.decoding.loop import decode
from lmlab.decoding.prompts import PromptEncoder
from lmlab.decoding.settings import Settings
from lmlab.errors import LmlabError

ABC = Pieces("abc")
PROMPTS = ["", "a", "cab", "bb", "abcabc", "c"]


def texts(model, prompts, tokenizer=ABC, batch_size=None, **settings):
    return [result.text for result in Model(model, tokenizer, batch_size).generate(prompts, **settings)]


def without_padding(model):
    return Toy(lambda history: model.logits(history).index_fill(0, torch.tensor(PAD), -torch.inf))


@pytest.mark.parametrize("penalty", [1.0, 3.0])
def test_greedy_equals_a_plain_loop(penalty):
    model, expected = without_padding(random_model(ABC.size, eos=-0.5)), []
    for prompt in PROMPTS:
        ids = [EOS, *ABC.encode(prompt)]
        for _ in range(12):
            logits = model.logits(tuple(ids))
            for token in set(ids[1:]):
                logits[token] *= penalty if logits[token] < 0 else 1 / penalty
            ids.append(int(logits.argmax()))
            if ids[-1] == EOS:
                break
        expected.append(ABC.decode(ids).removeprefix(prompt))
    assert len(set(map(len, expected))) > 2
    assert texts(model, PROMPTS, temperature=0, max_tokens=12, repetition_penalty=penalty) == expected


def test_finished_rows_leave_the_batch():
    model = random_model(ABC.size)
    results = texts(model, PROMPTS * 3, seed=0, max_tokens=1000)
    assert sum(model.batches) == sum(len(text) + 1 for text in results)


@pytest.mark.parametrize("seed", range(4))
def test_one_beam_equals_greedy(seed):
    tokenizer = Pieces(["a", "b", "c", "ab", "bc"])
    model, settings = random_model(tokenizer.size, seed), Settings(max_tokens=8, stop="cc")
    prompts = [PromptEncoder(tokenizer).encode(text, heal=True) for text in PROMPTS]
    search = BeamSearch([TextDraft(prompt, tokenizer, settings) for prompt in prompts], width=1)
    list(decode(model, search, Limits(tokenizer.unused, 1.5)))
    shared = {"max_tokens": 8, "stop": "cc", "repetition_penalty": 1.5}
    greedy = texts(model, PROMPTS, tokenizer, temperature=0, **shared)
    assert [draft.text for draft in search.drafts] == greedy == texts(model, PROMPTS, tokenizer, beams=1, **shared)


@pytest.mark.parametrize("stop", [(), "ab"])
@pytest.mark.parametrize("seed", range(3))
def test_a_beam_as_wide_as_the_search_space_finds_the_best_sequence(seed, stop):
    model, length = without_padding(random_model(ABC.size, seed, eos=-2)), 4
    candidates = ["".join(letters) for n in range(length + 1) for letters in product("abc", repeat=n)]
    candidates = [text for text in candidates if not (stop and stop in text[:-1])]

    def logprob(prompt, text):
        cut_short = len(text) == length or (stop and stop in text)
        ids = (EOS, *ABC.encode(prompt + text), *([] if cut_short else [EOS]))
        return sum(model.logprob(ids[:i], ids[i]) for i in range(1 + len(prompt), len(ids)))

    best = [max((logprob(prompt, text), text) for text in candidates)[1] for prompt in PROMPTS]
    found = texts(model, PROMPTS, batch_size=1000, beams=4**length, max_tokens=length, stop=stop)
    assert found == [text.partition(stop)[0] if stop else text for text in best]
    assert found != texts(model, PROMPTS, temperature=0, max_tokens=length, stop=stop)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"temperature": 2, "top_k": 3, "top_p": 0.9},
        {"repetition_penalty": 2},
        {"beams": 3, "repetition_penalty": 2},
    ],
)
def test_a_result_depends_on_neither_batch_size_nor_neighbours(settings):
    model, settings = random_model(ABC.size, eos=-1.5), {"seed": 3, "max_tokens": 12, **settings}
    alone = [texts(model, [prompt], **settings)[0] for prompt in PROMPTS]
    for batch_size in (1, 4, 64):
        assert texts(model, PROMPTS, batch_size=batch_size, **settings) == alone
    assert texts(model, PROMPTS[::-2], **settings) == alone[::-2]


def test_rounding_does_not_move_samples_from_a_large_vocabulary():
    tokenizer = Pieces([f"{number} " for number in range(20_000)])
    logits = torch.randn(tokenizer.size, generator=torch.Generator().manual_seed(0))
    rounded = logits + 1e-4 * torch.randn(tokenizer.size, generator=torch.Generator().manual_seed(1))
    first, second = (texts(Toy(lambda _, x=x: x), [""], tokenizer, seed=0, max_tokens=200) for x in (logits, rounded))
    assert first == second


def test_repeated_prompts_other_seeds_and_no_seed_give_other_samples():
    model = random_model(ABC.size, eos=-30)
    samples = [text for seed in (0, 1, -1, None, None) for text in texts(model, ["a"] * 3, seed=seed, max_tokens=40)]
    assert len(set(samples)) == 15


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, [8, 1, 0, 4, 2]),
        ({"temperature": 0.5}, [64, 1, 0, 16, 4]),
        ({"top_k": 3}, [8, 0, 0, 4, 2]),
        ({"top_p": 0.6}, [8, 0, 0, 4, 0]),
        ({"temperature": 1e-40}, [1, 0, 0, 0, 0]),
    ],
)
def test_samples_follow_the_distribution_and_are_never_padding(settings, weights):
    model = constant([0.0, 100, 8, 1, 0, 4, 2])
    counts = Counter(texts(model, [""] * 4000, Pieces("abcde"), 1000, max_tokens=1, seed=0, **settings))
    expected = {letter: weight / sum(weights) for letter, weight in zip("abcde", weights, strict=True) if weight}
    assert {letter: count / 4000 for letter, count in counts.items()} == pytest.approx(expected, abs=0.025)


def test_the_models_logits_are_left_as_they_were():
    tokenizer = Pieces(["a", "ab", "b"])
    model, table = random_model(tokenizer.size), torch.ones(1, tokenizer.size)
    model.start = model.step = lambda *_: (table, None)
    texts(model, ["a"], tokenizer, temperature=0.5, top_k=2, repetition_penalty=2)
    assert table.eq(1).all()


def test_a_diverged_model_is_an_error():
    with pytest.raises(LmlabError, match="NaN"):
        texts(constant([torch.nan] * ABC.size), ["a"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"temperature": -1}, "temperature is -1"),
        ({"temperature": float("nan")}, "temperature is nan"),
        ({"top_p": 2}, "top-p is 2"),
        ({"top_p": 0}, "top-p is 0"),
        ({"top_k": 0}, "top-k is 0"),
        ({"max_tokens": 0}, "max-tokens is 0"),
        ({"max_tokens": 2.5}, "max-tokens is 2.5"),
        ({"beams": 0}, "beams is 0"),
        ({"repetition_penalty": 0}, "repetition-penalty is 0"),
        ({"beams": 4, "top_p": 0.9}, "does not sample"),
        ({"beams": 4, "temperature": 0.7}, "does not sample"),
        ({"stop": ""}, "stop string is empty"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(LmlabError, match=message):
        Settings(**settings)
