from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmlab.data.noise import Noise, NoiseSpec
from lmlab.text.vocabulary import WordTokenizer

TOKENIZER = WordTokenizer([*map(str, range(600)), "."])
SENTINELS, MODES = range(1000, 1100), (2000, 2001, 2002)
MASK, [STOP] = TOKENIZER.specials.mask, TOKENIZER.encode(".")


def noise(kind, **keys):
    return Noise(NoiseSpec(kind, **keys), TOKENIZER, SENTINELS, MODES)


def text(length):
    return np.arange(10, 10 + length)


def rebuilt(source, target):
    starts = np.flatnonzero(target >= SENTINELS[0])
    spans = {int(span[0]): span[1:].tolist() for span in np.split(target, starts[1:])}
    assert list(spans) == list(SENTINELS[: len(spans)]) and all(spans.values())
    return [token for own in source.tolist() if own not in MODES for token in spans.pop(own, [own])]


@given(st.integers(1, 500), st.floats(0.01, 0.99), st.floats(1, 70), st.integers(0, 999))
def test_source_and_target_rebuild_the_text(length, share, span, seed):
    for corrupt in (noise("spans", share=share, span=span), noise("mixture")):
        source, target = corrupt(text(length), np.random.default_rng(seed))
        assert rebuilt(source, target) == text(length).tolist() and len(source) <= length + 1


@given(st.integers(1, 200), st.floats(0.01, 0.99), st.floats(1, 70), st.integers(0, 999))
def test_infilling_hides_its_share_and_keeps_the_order_within_a_sentence(length, share, span, seed):
    source, target = noise("infilling", share=share, span=span)(text(length), np.random.default_rng(seed))
    kept = source[source != MASK]
    assert (target == text(length)).all() and (np.diff(kept) > 0).all() and len(source) <= length
    assert length - len(kept) == max(1, round(share * length))


@pytest.mark.parametrize("length", [4, 12, 100])
@pytest.mark.parametrize("kind", ["spans", "infilling"])
def test_any_position_can_be_hidden_and_any_can_stay(kind, length):
    corrupt, draw = noise(kind), np.random.default_rng(0)
    kept = np.mean([np.isin(text(length), corrupt(text(length), draw)[0]) for _ in range(500)], 0)
    assert kept.min() > 0.5 and kept.max() < 0.97


def test_spans_have_the_share_and_length_of_the_paper():
    source, target = noise("spans")(text(500), np.random.default_rng(0))
    assert (target < 1000).sum() == 75 and (source >= 1000).sum() == 25


def test_infilling_shuffles_whole_sentences_and_has_empty_spans():
    sentences, draw = np.array([10, 11, STOP, 20, 21, STOP, 30, 31, STOP]), np.random.default_rng(0)
    sources = [noise("infilling", share=0.01)(sentences, draw)[0].tolist() for _ in range(300)]
    orders = {tuple(firsts) for source in sources if len(firsts := [t for t in source if t in (10, 20, 30)]) == 3}
    assert len(orders) == 6
    assert all(source[source.index(10) + 1] in (11, MASK) for source in sources if 10 in source)
    masks = (noise("infilling", span=1)(text(100), draw)[0] == MASK).sum()
    assert masks > 22  # Spans of at least one token would need about 19 for these 30.


def test_each_mode_token_announces_its_denoiser():
    corrupt, draw, modes = noise("mixture"), np.random.default_rng(0), Counter()
    for source, target in (corrupt(text(400), draw) for _ in range(700)):
        hidden, spans = (target < 1000).sum(), (target >= 1000).sum()
        modes[mode := MODES.index(source[0])] += 1
        regular = hidden == 60 and hidden / spans < 12
        assert [regular, spans == 1 and source[-1] == 1000, hidden in (60, 200) and not regular][mode]
    assert [round(modes[mode] / 100) for mode in range(3)] == [2, 1, 4]
