from itertools import groupby

import numpy as np
import pytest
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from lmlab.data.fragments import each_a_record
from lmlab.data.masking import Masker, MaskingSpec
from lmlab.data.store import write_store
from lmlab.data.windows import Windows
from lmlab.interfaces import Specials
from lmlab.text.pretrained import PretrainedTokenizer
from lmlab.text.subword import SubwordTokenizer
from lmlab.text.vocabulary import WordTokenizer

WORDS = ["unbelievable", " stories", ",", " told", " twice", "：", "我们", "喜欢", "自然", "。"]
NUMBERS = WordTokenizer([f"{number}{'.' * (number % 7 == 6)}" for number in range(5000)])


def word_pieces():
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "un", "##believ", "##able", "stor", "##ies", "told", "tw"]
    pieces += ["##ice", "a", *",：。我们喜欢自然"]
    backend = transformers.BertTokenizer(vocab={piece: token for token, piece in enumerate(pieces)}).backend_tokenizer
    return PretrainedTokenizer(Tokenizer.from_str(backend.to_str()), Specials(2, 3, 1, 0, 4), len(pieces))


@pytest.fixture
def counting(tmp_path):
    store = write_store(tmp_path / "tokens", each_a_record([" ".join(NUMBERS.words())]), NUMBERS, "document")
    return Windows(store, 40, 64, seed=0)


def test_fifteen_in_a_hundred_are_drawn_anywhere_and_become_mask_random_or_stay_as_80_10_10():
    rows = np.random.default_rng(0).integers(4, 5000, (4000, 24))
    rows[:, [0, 11, -1]] = NUMBERS.specials.eos
    inputs, targets, hidden, *_ = Masker(NUMBERS, MaskingSpec()).corrupt(rows, np.random.default_rng(1))
    assert (targets == rows).all() and (inputs[~hidden] == rows[~hidden]).all()
    np.testing.assert_allclose(hidden.mean(0), 0.15 * (rows[0] > 3), rtol=0.15)
    assert hidden.sum() / (rows > 3).sum() == pytest.approx(0.15, abs=0.002)
    masked, same = inputs[hidden] == NUMBERS.specials.mask, inputs[hidden] == rows[hidden]
    assert (masked.mean(), same.mean()) == pytest.approx((0.8, 0.1), abs=0.01)
    assert not np.isin(inputs[hidden][~masked], [1, 2, 3]).any()


@settings(max_examples=60)
@given(st.lists(st.just(NUMBERS.specials.eos) | st.integers(4, 99), min_size=1, max_size=40), st.integers(0, 99))
def test_only_words_are_hidden_and_the_targets_give_the_text_back(tokens, seed):
    rows = np.array([tokens])
    inputs, targets, hidden, *_ = Masker(NUMBERS, MaskingSpec()).corrupt(rows, np.random.default_rng(seed))
    assert np.where(hidden, targets, inputs).tolist() == [tokens]
    assert (rows[hidden] > 3).all() and hidden.any() == (rows > 3).any()


def test_a_short_text_gives_one_token_and_an_empty_one_none():
    hidden = Masker(NUMBERS, MaskingSpec()).corrupt(np.array([[1, 9, 1], [1, 1, 1]]), np.random.default_rng(0)).hidden
    assert hidden.tolist() == [[False, True, False], [False] * 3]


@pytest.mark.parametrize("kind", ["word pieces", "bytes"])
def test_whole_words_are_hidden_together_and_chinese_by_its_words(kind):
    tokenizer = word_pieces() if kind == "word pieces" else SubwordTokenizer.train("bpe", ["to be"], 270, 5, 0)
    masker, pieces = Masker(tokenizer, MaskingSpec(whole_word=True)), tokenizer.encode_batch(WORDS)
    owners = np.repeat(np.arange(len(WORDS)), list(map(len, pieces)))
    hidden = masker.corrupt(masker.framed(np.tile(np.concatenate(pieces), (400, 1))), np.random.default_rng(0)).hidden
    patterns = hidden[:, 1:-1].T
    if kind == "bytes":  # Nothing tells which character a byte belongs to, and a lone space is a word of its own.
        letters = [tokenizer.piece(token) != " " for token in np.concatenate(pieces)] & (owners < 5)
        patterns, owners = patterns[letters][:-5], owners[letters][:-5]
    together = [len(list(run)) for _, run in groupby(map(bytes, patterns))]
    assert together == [len(list(run)) for _, run in groupby(owners)]


def test_each_visit_hides_other_tokens_but_a_step_is_always_the_same(counting):
    masker = Masker(NUMBERS, MaskingSpec())
    assert (masker.batch(counting, 5).inputs == masker.batch(counting, 5).inputs).all()
    batches = [masker.batch(counting, step) for step in range(100)]
    assert len({token for batch in batches for token in batch.targets[batch.hidden].tolist()}) > 4990


def test_half_of_the_second_texts_follow_their_first_and_all_begin_a_sentence(counting):
    masker, foreign = Masker(NUMBERS, MaskingSpec(next_sentence=True)), []
    for batch in (masker.batch(counting, step) for step in range(10)):
        for row, segments, label in zip(batch.targets, batch.segments, batch.foreign, strict=True):
            first, second = row[segments == 0], row[segments == 1]
            assert (first[0], first[-1], second[-1]) == (1, 1, 1)
            if (row == 1).sum() == 3 and second[0] != 4:
                assert NUMBERS.piece(first[-2]).endswith(".") and NUMBERS.piece(second[0] - 1).endswith(".")
                foreign.append((label, second[0] != first[-2] + 1))
    labels, truth = np.array(foreign).T
    assert labels.mean() == pytest.approx(0.5, abs=0.07) and (labels == truth).mean() > 0.99
