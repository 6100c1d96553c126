import json
import math
import random
import shutil
from collections import Counter, defaultdict
from functools import cache

import numpy as np
import pytest
import torch
from tests.commands import imported_by
from tests.models.ngrams import SENTENCES, TOY, fit, sentences, stream

import lmlab
from lmlab.bundles.loading import save_estimate
from lmlab.errors import LmlabError
from lmlab.interfaces import Specials
from lmlab.models.ngram import counting, training
from lmlab.text import parallel
from lmlab.text.vocabulary import CharTokenizer, WordTokenizer

UNSEEN = sentences(40, seed=1, words=150)


def textbook(lines, vocabulary, order, smoothing, prune=(0,), k=1):
    """P(word | history) from dictionaries of tuples."""
    raw, preceding, following = Counter(), defaultdict(set), defaultdict(list)
    for line in lines:
        words = ["<s>", *line.split(), "</s>"]
        for end in range(2, len(words) + 1):
            raw.update(tuple(words[start:end]) for start in range(max(0, end - order), end))
    for ngram in raw:
        preceding[ngram[1:]].add(ngram[0])
        following[ngram[:-1]].append(ngram)

    def count(ngram):
        return raw[ngram] if len(ngram) == order or ngram[0] == "<s>" else len(preceding[ngram])

    @cache
    def discounts(n):
        t = Counter(count(ngram) for ngram in raw if len(ngram) == n)
        if t[1] and t[2] and t[3]:
            estimated = [c - (c + 1) * t[1] / (t[1] + 2 * t[2]) * t[c + 1] / t[c] for c in (1, 2, 3)]
            if min(estimated) > 0:
                return estimated
        return [0.5, 1, 1.5]

    def retained(ngram):
        pruned = raw[ngram] <= prune[min(len(ngram), len(prune)) - 1]
        return 0 if pruned else count(ngram) - discounts(len(ngram))[min(count(ngram), 3) - 1]

    def probability(history, word):
        seen = following[history]
        if smoothing == "add_k":
            return (raw[*history, word] + k) / (sum(raw[ngram] for ngram in seen) + k * vocabulary)
        shorter = probability(history[1:], word) if history else 1 / vocabulary
        if not seen:
            return shorter
        if smoothing == "mle":
            return raw[*history, word] / sum(raw[ngram] for ngram in seen)
        total = sum(map(count, seen))
        return (retained((*history, word)) + (total - sum(map(retained, seen))) * shorter) / total

    return lambda history, word: probability(tuple(history[max(0, len(history) - order + 1) :]), word)


def test_the_bigram_mle_of_mat_after_the_is_a_quarter(tmp_path):
    (tmp_path / "toy.txt").write_text("\n".join(TOY))
    (tmp_path / "test.txt").write_text("the cat sat on the dog sat\n")
    data = [f"data.train={tmp_path / 'toy.txt'}", f"data.test={tmp_path / 'test.txt'}"]
    run = lmlab.train(["experiment=kenlm", *data, "model.order=2", "model.smoothing=mle", f"run_dir={tmp_path / 'r'}"])
    predicted = {prediction.token: prediction.probability for prediction in run.load().next("the")}
    assert predicted == pytest.approx(dict.fromkeys(["cat", "mat", "dog", "log"], 1 / 4))
    stored = json.loads((run.path / "metrics.json").read_bytes(), parse_constant=pytest.fail)
    assert (stored["test/perplexity"], stored["test/zero_probability_rate"]) == ("Infinity", 1 / 8)
    assert run.load().generate("the zebra", seed=0, top_k=1).text


@pytest.mark.parametrize(
    "settings",
    [
        *({"order": order, "smoothing": "kneser_ney"} for order in (1, 2, 3, 5, 12)),
        {"order": 4, "smoothing": "kneser_ney", "prune": [0, 1, 2]},
        {"order": 3, "smoothing": "kneser_ney", "prune": [2]},
        {"order": 1, "smoothing": "add_k"},
        {"order": 3, "smoothing": "add_k", "k": 0.01},
        {"order": 3, "smoothing": "mle"},
    ],
    ids=str,
)
def test_scores_are_those_of_the_textbook_formulas(settings, monkeypatch):
    for module in (parallel, counting):
        monkeypatch.setattr(module, "BLOCK", 200)
    model = fit(SENTENCES, **settings)
    tokenizer, lines = model.tokenizer, SENTENCES[:20] + UNSEEN
    reference = textbook(SENTENCES, tokenizer.size - len(tokenizer.unused), **settings)
    expected = []
    for line in lines:
        words = ["<s>", *map(tokenizer.piece, tokenizer.encode(line)), "</s>"]
        expected += [reference(words[:end], words[end]) for end in range(1, len(words))]
    assert np.exp(model.score([stream(tokenizer, lines)])[0]) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("prune", [[], [1, 1, 3]])
@pytest.mark.parametrize("smoothing", ["kneser_ney", "add_k", "mle"])
@pytest.mark.parametrize(
    ("lines", "tokenizer", "order"),
    [
        (["a"], None, 6),
        (TOY, None, 3),
        (SENTENCES, CharTokenizer.train(SENTENCES, None), 10),
        (SENTENCES, WordTokenizer.train(SENTENCES, 9), 4),
    ],
    ids=["one word", "toy", "characters", "capped"],
)
def test_every_distribution_sums_to_one_and_agrees_with_the_scores(lines, tokenizer, order, smoothing, prune):
    model = fit(lines, tokenizer, order=order, smoothing=smoothing, prune=prune)
    possible = sorted(set(range(model.tokenizer.size)) - set(model.tokenizer.unused))
    ids = [*stream(model.tokenizer, lines)[:25].tolist(), *random.Random(0).choices(possible, k=25)]
    logits, _ = model.start([ids[:end] for end in range(1, len(ids))])
    assert logits[:, possible].exp().sum(1).numpy() == pytest.approx(1, rel=1e-5)
    assert logits[:, model.tokenizer.unused].isneginf().all()
    chosen = logits[range(len(logits)), ids[1:]]
    assert chosen.exp().numpy() == pytest.approx(np.exp(model.score([np.array(ids)])[0]), rel=1e-5)


@pytest.mark.parametrize("order", [1, 2, 4])
def test_stepping_and_selecting_equal_starting_afresh(order):
    model = fit(SENTENCES, order=order)
    ids = stream(model.tokenizer, SENTENCES).tolist()
    _, state = model.start([ids[:1], ids[:9]])
    state, ends = state.select(torch.tensor([1, 0, 1])), [9, 1, 9]
    for _ in range(15):
        logits, state = model.step(torch.tensor([ids[end] for end in ends]), state)
        ends = [end + 1 for end in ends]
        assert torch.equal(logits, model.start([ids[:end] for end in ends])[0])


def test_no_history_crosses_from_one_sequence_to_the_next():
    model = fit(SENTENCES, order=4)
    parts = np.split(stream(model.tokenizer, SENTENCES[:30]), [3, 3, 4, 11, 50])
    assert [scores.tolist() for scores in model.score(parts)] == [model.score([part])[0].tolist() for part in parts]


def test_a_start_token_of_its_own_is_the_same_boundary():
    usual, apart = WordTokenizer.train(SENTENCES, None), WordTokenizer.train(SENTENCES, None)
    apart.specials = Specials(unk=0, bos=2, eos=1, pad=None, mask=3)
    one, other = (fit(SENTENCES, words, order=3).score([stream(words, UNSEEN)])[0] for words in (usual, apart))
    assert one.tolist() == other.tolist()


def test_mle_completes_a_piece_that_it_never_saw_in_that_context(text_file, tmp_path):
    overrides = ["model=ngram", "model.smoothing=mle", "data=files", f"data.train={text_file}", "tokenizer.size=300"]
    model = lmlab.train([*overrides, f"run_dir={tmp_path}"]).load()
    assert all(result.text for result in model.generate(["The b", "zq ", "The cat sat t"], seed=0, max_tokens=5))


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"prune": [0, 2, 1]}, "never fall"), ({"prune": [0] * 4}, "4 counts"), ({"smoothing": None}, "Choose from")],
)
def test_settings_that_make_no_model_are_refused(settings, message):
    with pytest.raises(LmlabError, match=message):
        fit(TOY, order=3, **settings)


def test_a_corpus_that_cannot_fit_is_refused_before_counting(monkeypatch):
    monkeypatch.setattr(training, "free_memory", lambda: 20_000)
    monkeypatch.setattr(training, "count_ngrams", pytest.fail)
    with pytest.raises(LmlabError, match=r"at most \d+% of the text, with data\.limit"):
        fit(SENTENCES, order=3)


@pytest.fixture
def bundle(tmp_path):
    save_estimate(tmp_path / "model", fit(SENTENCES, order=3), "line")
    return tmp_path / "model"


def test_a_bundle_scores_as_the_model_that_was_saved(bundle):
    model = fit(SENTENCES, order=3)
    [expected] = model.score([stream(model.tokenizer, UNSEEN)])
    assert lmlab.load(bundle).score("\n".join(UNSEEN)).logprob == pytest.approx(math.fsum(expected))


@pytest.mark.parametrize("damage", ["missing", "empty", "halved", "zeroed", "foreign"])
@pytest.mark.parametrize(
    "name", ["1-grams.npy", "3-grams.npy", "ngrams.json", "tokenizer/words.txt", "tokenizer/words.npy"]
)
def test_a_damaged_bundle_is_refused(bundle, tmp_path, name, damage):
    raw = (bundle / name).read_bytes()
    half = raw[: len(raw) // 2]
    if damage == "missing":
        (bundle / name).unlink()
    elif damage == "foreign":
        save_estimate(tmp_path / "other", fit(UNSEEN, order=3), "line")
        shutil.copy(tmp_path / "other" / name, bundle / name)
    else:
        (bundle / name).write_bytes({"empty": b"", "halved": half, "zeroed": half.ljust(len(raw), b"\0")}[damage])
    with pytest.raises(LmlabError, match="damaged"):
        lmlab.load(bundle)


def test_a_bundle_with_another_tokenizer_or_order_is_refused(bundle):
    words = lmlab.load(bundle).tokenizer
    WordTokenizer([words.piece(token) for token in reversed(range(4, words.size))]).save(bundle / "tokenizer")
    with pytest.raises(LmlabError, match="not that of its n-grams"):
        lmlab.load(bundle)
    (bundle / "model.json").write_text((bundle / "model.json").read_text().replace('"order": 3', '"order": 2'))
    with pytest.raises(LmlabError, match="order 2"):
        lmlab.load(bundle)


def test_training_and_scoring_import_neither_torch_nor_numba(text_file, tmp_path):
    code = "import lmlab; lmlab.train(sys.argv[1:]).load().score('The cat')"
    overrides = ["experiment=kenlm", f"data.train={text_file}", f"run_dir={tmp_path}"]
    assert not imported_by(code, *overrides) & {"torch", "numba", "pyarrow"}
