import gzip
import io
import math
import random

import pytest
from tests.models.ngrams import SENTENCES, TOY, fit, sentences, stream

import lmlab
from lmlab.data import reading
from lmlab.errors import LmlabError
from lmlab.models.ngram.arpa import read_arpa, write_arpa
from lmlab.text.vocabulary import CharTokenizer

ARPA = """\
\\data\\
ngram 1=5
ngram 2=3
ngram 3=2

\\1-grams:
-2\t<unk>
-99\t<s>\t-0.5
-1\t</s>
-0.75\ta\t-0.25
-1.5\t猫

\\2-grams:
-0.125\t<s> a\t-0.0625
-0.375\ta 猫\t0.5
-0.625\t猫 </s>

\\3-grams:
-0.03125\t<s> a 猫
-3\t猫 a a

\\end\\
"""
TEXT = "a 猫\n猫 a a zebra"
# By hand. "猫 a a" is listed without its context "猫 a" and its suffix "a a".
SCORES = [-0.125, -0.03125, 0.5 - 0.625, -0.5 - 1.5, -0.75, -3, -0.25 - 2, -1]


def log10s(path, text=TEXT, **options):
    return [token.logprob / math.log(10) for token in lmlab.load(path).score(text, tokens=True, **options).token_scores]


def written(model, pieces=False):
    write_arpa(model, file := io.BytesIO(), pieces)
    return file.getvalue().decode()


def backed_off(entries, ngram):
    if ngram in entries:
        return entries[ngram][0]
    return entries.get(ngram[:-1], (0, 0))[1] + backed_off(entries, ngram[1:])


@pytest.fixture
def save(tmp_path):
    def write(content, name="model.arpa"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


FORMS = {
    "plain": ARPA,
    "crlf and a byte-order mark": "\ufeff" + ARPA.replace("\n", "\r\n"),
    "utf-16": ARPA.encode("utf-16"),
    "spaces": ARPA.replace("\t", "  ").replace("\n", " \n "),
    "no blank lines": ARPA.replace("\n\n", "\n").rstrip(),
    "comments": "# from a corpus\n\n" + ARPA + "and after\n",
    "capital unk": ARPA.replace("<unk>", "<UNK>"),
    "exponents": ARPA.replace("-0.125", "-1.25E-01").replace("\t0.5", "\t+.5").replace("-99", "-inf"),
    "irstlm": ARPA.replace("ngram 2=3", "ngram  2=   5")
    .replace("-0.625\t猫 </s>", "-0.625\t猫 </s>\t-7\n-1\t<s> <s>\t-1\n-1\t</s> 猫")
    .replace("-1\t</s>\n", "-1\t</s>\t-4\n"),
    "an empty order": ARPA.replace("3=2", "3=2\nngram 4=0").replace("\\end", "\\4-grams:\n\n\\end"),
}


@pytest.mark.parametrize("block", [7, 1 << 20])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_file_gives_the_scores_worked_out_by_hand(save, form, block, monkeypatch):
    monkeypatch.setattr(reading, "BLOCK", block)
    assert log10s(save(FORMS[form])) == pytest.approx(SCORES)


def test_a_compressed_file_becomes_a_bundle_and_a_file_again(save, tmp_path):
    lmlab.load(save(gzip.compress(ARPA.encode()), "model.arpa.gz")).export(tmp_path / "bundle", "bundle")
    lmlab.load(tmp_path / "bundle").export(tmp_path / "again.arpa", "arpa")
    assert log10s(tmp_path / "bundle") == log10s(tmp_path / "again.arpa") == pytest.approx(SCORES)


def test_without_the_start_token_the_first_word_is_an_ordinary_context(save):
    assert log10s(save(ARPA), "a 猫", bos=False, eos=False) == pytest.approx([-0.375])


def test_without_unk_an_unknown_word_costs_what_it_does_in_kenlm(save):
    assert log10s(save(ARPA.replace("-2\t<unk>\n", "").replace("1=5", "1=4")), "zebra") == pytest.approx([-100.5, -1])


@pytest.mark.parametrize("seed", range(3))
def test_ngrams_without_their_shorter_parts_score_by_the_back_off_rule(save, seed):
    draw = random.Random(seed)
    ngrams = [[("<s>",), ("</s>",), *zip("abc")]]
    ngrams += [list(dict.fromkeys(tuple(draw.choices("abc", k=n)) for _ in range(3**n // 4))) for n in range(2, 6)]
    entries = {ngram: (-draw.random(), -draw.random()) for order in ngrams for ngram in order}
    lines = ["\\data\\", *(f"ngram {n}={len(order)}" for n, order in enumerate(ngrams, 1))]
    for n, order in enumerate(ngrams, 1):
        lines += [f"\\{n}-grams:", *(f"{entries[one][0]} {' '.join(one)} {entries[one][1]}" for one in order)]
    words = ("<s>", *draw.choices("abc", k=500), "</s>")
    expected = [backed_off(entries, words[max(0, end - 5) : end]) for end in range(2, len(words) + 1)]
    assert log10s(save("\n".join([*lines, "\\end\\"])), " ".join(words[1:-1])) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("block", [7, 1 << 20])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\end\\\n", "", r"line 21: the file ends without \\end"),
        ("\n\n\\end\\\n", "", r"line 20: the file ends without \\end"),
        ("2=3", "2=4", "line 3: 4 2-grams are announced, but 3 follow"),
        ("ngram 2=3\n", "", "line 3: expected the count of the 2-grams"),
        ("ngram 3=2\n", "", r"line 17: expected \\end\\, but found \\3-grams"),
        ("2=3", "2=many", "line 3: expected a count"),
        ("-0.375", "-0,375", 'line 15: "-0,375" stands where'),
        ("-0.375", "nan", 'line 15: "nan" stands where'),
        ("猫 a a", "猫 a", "line 20: expected a probability, 3 word"),
        ("猫 a a", "猫 a a a", 'line 20: "a" stands where'),
        ("猫 a a", "猫 b a", 'line 20: "b" is not among the 1-grams'),
        ("猫 a a", "<s> a 猫", "line 20: this n-gram is already on line 19"),
        ("-1.5\t猫", "-1.5\ta", 'line 11: "a" is listed twice'),
        ("-1\t</s>", "-1\tend", "line 2: the 1-grams lack </s>"),
        ("\\data", "iARPA\n\\data", "compile-lm"),
    ],
)
def test_a_damaged_file_is_refused_with_its_line(save, old, new, message, block, monkeypatch):
    monkeypatch.setattr(reading, "BLOCK", block)
    with pytest.raises(LmlabError, match=message):
        read_arpa(save(ARPA.replace(old, new)))


def test_a_file_cut_anywhere_is_refused(save):
    raw = ARPA.encode()
    for length in range(len(raw) - 1):
        with pytest.raises(LmlabError, match=r"line \d+"):
            read_arpa(save(raw[:length]))


@pytest.mark.parametrize(
    "settings",
    [{"order": 1}, {"order": 4}, {"order": 20}, {"order": 4, "prune": [1, 2]}, {"order": 3, "smoothing": "add_k"}],
    ids=str,
)
def test_a_written_file_gives_the_scores_of_the_model_by_the_back_off_rule(save, settings):
    model, lines, entries = fit(SENTENCES, **settings), SENTENCES[:20] + sentences(20, seed=1, words=150), {}
    for fields in (line.split("\t") for line in written(model).splitlines() if "\t" in line):
        entries[tuple(fields[1].split())] = float(fields[0]), float([*fields, 0][2])
    expected = []
    for ids in model.tokenizer.encode_batch(lines):
        words = ("<s>", *map(model.tokenizer.piece, ids), "</s>")
        expected += [backed_off(entries, words[:end][-settings["order"] :]) for end in range(2, len(words) + 1)]
    assert model.score([stream(model.tokenizer, lines)])[0] / math.log(10) == pytest.approx(expected, abs=1e-5)
    assert log10s(save(written(model)), "\n".join([*lines, ""])) == pytest.approx(expected, abs=1e-5)


def test_pieces_are_written_only_when_asked_for_and_stay_apart(save):
    text = "a \n\t\r\u00a0\u2581\\\0"
    model = fit([text], CharTokenizer.train([text], None), order=3)
    with pytest.raises(LmlabError, match="--pieces"):
        written(model)
    spelt = r"a ▁ \u000a \u0009 \u000d \u00a0 \u2581 \u005c \u0000"
    [expected] = model.score([stream(model.tokenizer, [text])])
    assert log10s(save(written(model, pieces=True)), spelt) == pytest.approx(expected / math.log(10), abs=1e-5)


def test_what_arpa_cannot_hold_is_refused_by_name():
    with pytest.raises(LmlabError, match="smoothing mle"):
        written(fit(TOY, order=2, smoothing="mle"))
    with pytest.raises(LmlabError, match="holds </s> as a word"):
        written(fit(["<s> a </s>"], order=2))
