import logging
import pickle
import random
import re
from collections import Counter

import pytest
import sentencepiece
from hypothesis import example, given
from hypothesis import strategies as st
from tests.commands import imported_by

from lmlab.errors import LmlabError
from lmlab.text import load_tokenizer
from lmlab.text.chunks import CHUNK
from lmlab.text.measures import scan
from lmlab.text.subword import MODEL_FILE, SubwordTokenizer, default_size
from lmlab.text.vocabulary import CharTokenizer, WordTokenizer

AWKWARD = [" ", "  ", "\n", "\r\n", "\t", "\0", "\u2581", "\u2585", "\ufeff", "\ufffd", "<unk>", "</s>", "<mask>"]
AWKWARD += ["<0x41>", "，", "语言", "龘", "👩‍👩‍👧", "e\u0301", "the", " cat"]
texts = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=5)).map("".join)


def prose(words, seed=0):
    draw = random.Random(seed)
    vocabulary = ["".join(draw.choices("etaoinshr", k=draw.randint(2, 7))) for _ in range(300)]
    vocabulary += ["the", "cat", "语言，", "\n", "\n\n    ", "</s>", "<unk>", "\u2581"] * 4
    return " ".join(draw.choices(vocabulary, k=words))


def learn(kind, text, size=None):
    chunks = [text[start : start + CHUNK] for start in range(0, len(text), CHUNK)]
    return SubwordTokenizer.train(kind, chunks, size, len(text.encode()), seed=0)


@pytest.fixture(scope="module", params=["bpe", "unigram"])
def pieces(request):
    return learn(request.param, prose(8000), 500)


@pytest.fixture(scope="module", params=["bpe", "unigram", "char", "word"])
def tokenizer(request):
    if request.param in ("bpe", "unigram"):
        return learn(request.param, prose(8000), 500)
    return {"char": CharTokenizer, "word": WordTokenizer}[request.param].train([prose(8000)], None)


@given(text=texts)
@example(text="")
@example(text="\u2581 a")
@example(text="a" * 5 * CHUNK)
def test_pieces_lose_nothing_and_never_spell_a_special_token(pieces, text):
    ids = pieces.encode(text)
    assert pieces.decode(ids) == text
    assert not {pieces.specials.eos, *pieces.unused} & set(ids)


@given(text=texts)
def test_offsets_give_each_piece_its_own_text(pieces, text):
    ids, spans = pieces.encode(text), pieces.offsets(text)
    assert {index for start, end in spans for index in range(start, end)} == set(range(len(text)))
    for token, (start, end) in zip(ids, spans, strict=True):
        if byte := re.fullmatch("<0x(..)>", pieces.piece(token)):
            assert end == start + 1 and int(byte[1], 16) in text[start].encode()
        else:
            assert pieces.piece(token) == text[start:end]


@pytest.mark.parametrize("spaced", [True, False])
def test_cutting_a_long_text_does_not_change_its_bpe_pieces(spaced):
    text = prose(8000).replace("\u2581", "").replace(" ", " " * spaced)
    ours = learn("bpe", text, 600)
    reference = sentencepiece.SentencePieceProcessor(model_proto=ours.files()[MODEL_FILE])
    assert ours.encode(text) == reference.encode(text)


def test_newlines_and_indentation_get_pieces(pieces):
    assert [pieces.piece(token) for token in pieces.encode("\n")] == ["\n"]
    assert len(pieces.encode("      ")) <= 2


def test_a_saved_or_pickled_tokenizer_is_the_same(tokenizer, tmp_path):
    tokenizer.save(tmp_path / "词 表")
    text = prose(3000, seed=1) + "".join(AWKWARD)
    for copy in (load_tokenizer(tmp_path / "词 表"), pickle.loads(pickle.dumps(tokenizer))):
        assert (copy.kind, copy.size, copy.encode(text)) == (tokenizer.kind, tokenizer.size, tokenizer.encode(text))


def test_a_batch_equals_its_texts_one_by_one(tokenizer):
    batch = ["", prose(4000), *AWKWARD]
    assert tokenizer.encode_batch(batch) == [tokenizer.encode(text) for text in batch]
    assert [len(tokenizer.offsets(text)) for text in batch] == [len(tokenizer.encode(text)) for text in batch]
    assert tokenizer.encode_batch([]) == []


def test_every_id_decodes_and_framing_tokens_leave_no_text(tokenizer):
    specials = tokenizer.specials
    silent = {token for token in range(tokenizer.size) if not tokenizer.decode([token])}
    assert {specials.eos, specials.pad} <= silent <= {specials.eos, specials.pad, specials.mask}


def test_half_a_character_decodes_as_the_replacement_character(pieces):
    assert set(pieces.decode(pieces.encode("🧬")[:2])) == {"\ufffd"}


def test_text_that_is_not_unicode_is_refused(tokenizer):
    with pytest.raises(LmlabError, match="character 4"):
        tokenizer.encode("caf\udce9")


@pytest.mark.parametrize("share", [0, 0.5])
def test_a_truncated_tokenizer_is_refused(tokenizer, tmp_path, share):
    tokenizer.save(tmp_path)
    largest = max(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[: int(share * largest.stat().st_size)])
    with pytest.raises(LmlabError, match="damaged"):
        load_tokenizer(tmp_path)


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
@pytest.mark.parametrize("text", ["the cat sat on the mat", "a", "语言模型", "\u2581 \u2585"])
def test_a_vocabulary_too_large_for_the_text_shrinks_and_says_so(kind, text, caplog, capfd):
    with caplog.at_level(logging.INFO, "lmlab"):
        small = learn(kind, text, 8000)
    assert small.size < 400 and f"shrank to {small.size}" in caplog.text
    assert small.decode(small.encode(text)) == text
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_an_alphabet_larger_than_the_vocabulary_falls_back_to_bytes(kind):
    text = "".join(random.Random(0).choices([chr(0x4E00 + n) for n in range(1500)], k=20000))
    small = learn(kind, text, 512)
    assert small.size <= 512 and small.decode(small.encode(text)) == text
    assert len(learn(kind, text).encode(text)) <= 1.01 * len(text)


@pytest.mark.parametrize(
    ("corpus", "alphabet", "size"),
    [(10, 5, 512), (2.6e6, 70, 2048), (60e6, 70, 8192), (1e12, 70, 32768), (7e6, 4000, 8192)],
)
def test_the_default_size_follows_the_corpus_and_its_alphabet(corpus, alphabet, size):
    assert default_size(corpus, alphabet) == size


def test_sizes_without_room_for_text_are_refused():
    with pytest.raises(LmlabError, match=r"tokenizer\.size=100"):
        learn("bpe", "some text", 100)
    with pytest.raises(LmlabError, match=r"tokenizer\.size=4"):
        CharTokenizer.train(["some text"], 4)


def test_char_knows_the_corpus_and_nothing_else():
    chars = CharTokenizer.train(["ab\n", "语a"], None)
    assert chars.size == 4 + 4 and not chars.lossless
    assert chars.decode(chars.encode("语\nbz")) == "语\nb<unk>"


def test_word_follows_the_wikitext_conventions():
    words = WordTokenizer.train(["The the the <unk> </s> cat,"], None)
    assert words.size == 4 + 4 and words.unit == "line"
    assert words.encode("<unk> dog") == [words.specials.unk] * 2
    assert words.specials.eos not in words.encode("</s>")
    assert words.decode(words.encode(" The\tcat,  </s>")) == "The cat, </s>"


def test_words_are_ranked_by_count_and_then_by_spelling_however_they_are_batched(monkeypatch):
    monkeypatch.setattr("lmlab.text.chunks.BATCH", 300)
    monkeypatch.setattr("lmlab.text.fields.BLOCK", 50)
    lines = prose(5000).replace("<unk>", "").split("\n")
    words, counts = WordTokenizer.train(lines, None), Counter(" ".join(lines).split())
    assert list(map(words.piece, range(4, words.size))) == sorted(counts, key=lambda word: (-counts[word], word))


def test_a_capped_word_list_keeps_the_most_frequent():
    words = WordTokenizer.train(["b a a c c c"], 6)
    assert words.decode(words.encode("a b c")) == "a <unk> c"


def test_word_says_what_to_choose_for_text_without_spaces():
    with pytest.raises(LmlabError, match="tokenizer=segmented"):
        WordTokenizer.train(["语言模型给句子打分。\n它也能续写。"], None)
    assert WordTokenizer.train(["语言 模型 给 句子 打分 。"], None).size == 4 + 6


@given(st.lists(st.text("ab é，\n\0\x1c\x85\u00a0\u2028\u3000语言か\U00020000🧬"), max_size=4))
def test_words_are_whitespace_words_or_cjk_characters(batch):
    scanned, cjk = scan(batch), "语言か\U00020000"
    assert scanned.words.tolist() == [len(re.findall(rf"[{cjk}]|[^\s{cjk}]+", text)) for text in batch]
    assert scanned.bytes.tolist() == [len(text.encode()) for text in batch]
    assert scanned.fields.strings() == " ".join(batch).split()


def test_words_are_told_apart_by_every_byte_at_every_length():
    stems = ["x" * length for length in range(1, 42)]
    known = [*stems, *(stem[:at] + odd + stem[at + 1 :] for stem in stems for at in range(len(stem)) for odd in "\0é")]
    words = WordTokenizer(known)
    assert words.encode_batch(known) == [[token] for token in range(4, words.size)]
    assert words.encode_batch([word + "y" for word in known]) == [[words.specials.unk]] * len(known)


def test_texts_as_arrays_have_the_ids_and_sizes_of_each_alone(tokenizer):
    batch = ["", prose(4000), "x" * 3 * CHUNK, *AWKWARD]
    encoded, alone = tokenizer.encode_texts(batch), tokenizer.encode_batch(batch)
    assert encoded.ids.tolist() == [token for ids in alone for token in ids]
    assert encoded.tokens.tolist() == list(map(len, alone))
    assert encoded.words.tolist() == [scan([text]).words[0] for text in batch]
    for lines in ("\n".join(batch), "\n".join([prose(4000), *AWKWARD, ""])):
        together, apart = tokenizer.encode_lines(lines), tokenizer.encode_texts(lines.split("\n"))
        assert [column.tolist() for column in together] == [column.tolist() for column in apart]


def test_loading_imports_nothing_heavy(tmp_path):
    learn("bpe", prose(100)).save(tmp_path)
    code = "import pathlib, lmlab.data, lmlab.text; lmlab.text.load_tokenizer(pathlib.Path(sys.argv[1]))"
    heavy = {"torch", "gensim", "datasets", "pyarrow", "mwparserfromhell", "huggingface_hub"}
    assert not imported_by(code, tmp_path) & heavy
