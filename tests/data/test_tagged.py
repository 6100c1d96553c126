"""Tagged sentences, in CoNLL files and in tables."""

import gzip
import json

import pandas
import pytest
from tests.data.corpora import table

from lmlab.data.inputs import read_inputs
from lmlab.data.labelled import read_examples
from lmlab.data.records import Tagged
from lmlab.errors import LmlabError

SENTENCES = [Tagged(("#", "Ann", "Lee"), ("O", "B-PER", "I-PER")), Tagged(('"', "北京"), ("O", "B-LOC"))]


def conll(line, between="\n"):
    return between.join(
        "".join(
            line.format(n=n, word=word, tag=tag) + "\n"
            for n, (word, tag) in enumerate(zip(s.words, s.tags, strict=True), 1)
        )
        for s in SENTENCES
    )


TAGGED = {
    "tabs.conll": conll("{word}\t{tag}"),
    "test.annotated": conll("{word}\t{tag}", "\t\n"),
    "train.tsv": "word\ttag\n" + conll("{word}\t{tag}", "\n\n"),
    "eng.train": "-DOCSTART- -X- -X- O\n\n" + conll("{word} NN B-NP {tag}").replace("\n", "\r\n"),
    "numbered.txt": conll("{n}\t{word}\t{tag}", "\n# id = 2\n# a remark on it\n"),
    "universal": "# text = x\n"
    + conll("{n}\t{word}\t_\t{tag}\tX\t_\t0\t_\t_\t_", "3.1\tgone" + "\t_" * 8 + "\n\n1-2\tboth" + "\t_" * 8 + "\n"),
    "lists.jsonl": "".join(json.dumps({"id": 1, "tokens": s.words, "ner_tags": s.tags}) + "\n" for s in SENTENCES),
    "lists.csv": pandas.DataFrame(
        [(list(s.words), list(s.tags)) for s in SENTENCES], columns=["words", "tags"]
    ).to_csv(),
    "spaces.tsv": "text\tlabels\n" + "".join(f"{' '.join(s.words)}\t{' '.join(s.tags)}\n" for s in SENTENCES),
}


@pytest.mark.parametrize("name", TAGGED)
def test_tagged_sentences_read_alike_in_each_layout(tmp_path, name):
    path = tmp_path / f"{name}.gz"
    path.write_bytes(gzip.compress(TAGGED[name].encode()))
    assert read_examples(path, "tag") == SENTENCES
    words = [
        item.words if isinstance(item, Tagged) else tuple(item.split())
        for item in read_inputs(path, "tag", pair=False).items
    ]
    assert words == [sentence.words for sentence in SENTENCES]


@pytest.mark.parametrize(("name", "label", "tag"), [("eng.train", 1, "NN"), ("universal", "xpos", "X")])
def test_another_column_of_tags_can_be_chosen(tmp_path, name, label, tag):
    (tmp_path / name).write_bytes(TAGGED[name].encode())
    assert read_examples(tmp_path / name, "tag", label=label)[1] == Tagged(SENTENCES[1].words, (tag, tag))


def test_chinese_is_tagged_by_character_and_a_space_is_no_word(tmp_path, caplog):
    (tmp_path / "a.bio").write_bytes("在 O\n\u3000 O\n京 S-LOC\n".encode())
    table(tmp_path / "a.csv", [("在 京", "O O S-LOC")])
    for name in ("a.bio", "a.csv"):
        assert read_examples(tmp_path / name, "tag") == [Tagged(("在", "京"), ("O", "S-LOC"))]
    assert caplog.text.count("only a space skipped: 1") == 2


@pytest.mark.parametrize(
    ("rows", "message"),
    [([("ab cd e", "O O")], "line 2.*2 tags for 3 words"), ([("a", "O"), ("b", "X")], "one word in each")],
)
def test_tags_that_do_not_fit_their_words_are_refused(tmp_path, rows, message):
    with pytest.raises(LmlabError, match=message):
        read_examples(table(tmp_path / "a.csv", rows), "tag")


def test_raw_text_to_be_tagged_is_left_as_it_is(tmp_path):
    (tmp_path / "a.txt").write_text(" Ann lives here\n\nBob works there\n")
    assert read_inputs(tmp_path / "a.txt", "tag", pair=False).items == [" Ann lives here", "", "Bob works there"]
