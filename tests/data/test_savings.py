"""How a file was saved does not matter to any reader."""

import bz2
import csv
import gzip
import io
import json
import lzma
from functools import partial

import pandas
import pytest
from tests.data.corpora import WHOLE
from tests.files import save

from lmlab import LmlabError
from lmlab.data import read_items, read_texts
from lmlab.data.dialogues import read_dialogues
from lmlab.data.exams import read_exam
from lmlab.data.inputs import read_inputs
from lmlab.data.labelled import read_examples
from lmlab.data.pairs import read_pairs

# Of three words each. There is enough Chinese for GB18030 to be recognised.
WESTERN = ["It’s a café", "Two\nshort, lines"]
CHINESE = [f"送餐速度很快，味道也不错 下次还会再来这一家。 {number}" for number in range(30)]


def documents(path, encoding=None):
    return list(read_texts(path, unit="document", encoding=encoding))


def items(path, encoding=None):
    return list(read_items(path, text=None, encoding=encoding, format=None))


def inputs(path, **options):
    """Without those that stand for blank rows."""
    return [item for item in read_inputs(path, "classify", pair=False, **options).items if item.text]


def exam(path, **options):
    return read_exam(path, **options).items


# The reader, the header, and a row. None stands for the text.
TABLES = {
    "corpus": (documents, "text label", [None, "NA"]),
    "prompts": (items, "text label", [None, "NA"]),
    "inputs": (inputs, "text label", [None, "NA"]),
    "classes": (partial(read_examples, task="classify"), "sentence label", [None, "NA"]),
    "scores": (partial(read_examples, task="similarity"), "sentence1 sentence2 score", [None, None, "4.5"]),
    "tags": (partial(read_examples, task="tag"), "tokens tags", [None, "O B-X O"]),
    "spans": (partial(read_examples, task="qa"), "question context answer", [None, "It is 01", "01"]),
    "pairs": (read_pairs, "source target", [None, "01"]),
    "dialogues": (partial(read_dialogues, task="sft"), "prompt completion", [None, "NA"]),
    "preferences": (partial(read_dialogues, task="dpo"), "prompt chosen rejected", [None, "NA", "01"]),
    "exam": (exam, "question answer", [None, "NA"]),
}
SAVINGS = {
    **{codec: partial(str.encode, encoding=codec) for codec in ("utf-8-sig", "utf-16")},
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
}


def table(name, texts):
    _, header, row = TABLES[name]
    return [header.split(), *([text if cell is None else cell for cell in row] for text in texts)]


def as_csv(rows, separator=","):
    csv.writer(buffer := io.StringIO(), delimiter=separator, lineterminator="\n").writerows(rows)
    return buffer.getvalue()


def as_json(rows, lines):
    objects = [json.dumps(dict(zip(rows[0], row, strict=True)), ensure_ascii=False) for row in rows[1:]]
    return "\n".join(objects) if lines else "[\n{}\n]".format(",\n".join(objects))


FORMATS = {"csv": as_csv, "json": partial(as_json, lines=False), "jsonl": partial(as_json, lines=True)}
each_table = pytest.mark.parametrize("name", TABLES)


def assert_every_saving_reads_alike(read, path, content_of):
    for texts, code_page in ((WESTERN, "cp1252"), (CHINESE, "gb18030")):
        clean = read(save(path, content := content_of(texts)))
        assert all(word in repr(clean) for word in texts[0].split())
        for name, saving in (SAVINGS | {code_page: partial(str.encode, encoding=code_page)}).items():
            assert read(save(path, saving(content))) == clean, name


@each_table
@pytest.mark.parametrize("format", FORMATS)
def test_a_table_reads_alike_in_every_encoding_and_compression(tmp_path, name, format):
    path = tmp_path / "我的 文件" / f"数据 1.{format}"
    assert_every_saving_reads_alike(TABLES[name][0], path, lambda texts: FORMATS[format](table(name, texts)))


@pytest.mark.parametrize(
    ("name", "read", "entry"),
    [
        ("a.conll", partial(read_examples, task="tag"), lambda text: "".join(f"{w} O\n" for w in text.split()) + "\n"),
        ("wiki_00", documents, '<doc id="1" title="A">\nA\n\n{}\n</doc>\n'.format),
        ("a.txt", partial(read_dialogues, task="ppo"), "{}\n".format),
        ("a.en", partial(read_pairs, source="en", target="de"), lambda text: text.replace("\n", " ") + "\n"),
    ],
    ids=["conll", "wikiextractor", "lines", "parallel"],
)
def test_other_files_read_alike_in_every_encoding_and_compression(tmp_path, name, read, entry):
    def content_of(texts):
        save(path.with_suffix(".de"), "ja\n" * len(texts))
        return "".join(map(entry, texts))

    assert_every_saving_reads_alike(read, path := tmp_path / "我的 文件" / name, content_of)


def test_a_word_list_reads_alike_in_every_encoding_and_compression(tmp_path, corpus):
    def read(path):
        return corpus(tokenizer="word", pieces={"vocab": str(path)}, train=text, **WHOLE).tokenizer.words()

    def content_of(texts):
        return "".join(f"{word}\n" for word in " ".join(texts).split())

    text = save(tmp_path / "a.txt", "a café\n")
    assert_every_saving_reads_alike(read, tmp_path / "词 表.txt", content_of)


@each_table
def test_a_code_page_that_cannot_be_told_is_read_only_when_named(tmp_path, name):
    read, content = TABLES[name][0], as_csv(table(name, ["Une crème brûlée", "Très très bien"]))
    clean = read(save(tmp_path / "a.csv", content))
    path = save(tmp_path / "a.csv", content.encode("cp1252"))
    assert read(path, encoding="cp1252") == clean
    with pytest.raises(LmlabError, match="line 2: not UTF-8"):
        read(path)


@each_table
def test_a_table_reads_alike_however_it_is_laid_out(tmp_path, name):
    read, (header, *rows) = TABLES[name][0], table(name, WESTERN)
    clean = read(save(tmp_path / "a.csv", as_csv([header, *rows])))
    assert len(clean) == 2 and (name == "tags" or "Two\\nshort, lines" in repr(clean))
    layouts = {
        "semicolons": as_csv([header, *rows], ";").replace("4.5", "4,5"),
        "tabs": as_csv([header, *rows], "\t"),
        "title": as_csv([["Our data"], [], header, *rows]),
        "header": as_csv([[f" {cell.upper()} " for cell in header], *rows]),
        "blank rows": as_csv([header, rows[0], [], [""] * len(header), ["  "], rows[1]]),
    }
    for layout, content in layouts.items():
        assert read(save(tmp_path / "a.csv", content)) == clean, layout
    frame = pandas.DataFrame(rows, columns=header)
    for suffix, write in {"xlsx": frame.to_excel, "parquet": frame.to_parquet}.items():
        write(path := tmp_path / f"a.{suffix}", index=False)
        assert read(path) == clean, suffix


@each_table
def test_without_a_header_no_row_is_lost(tmp_path, name):
    """Where nothing but their names tells the columns apart, the file is refused."""
    read, rows = TABLES[name][0], table(name, [f"Sentence number {word}" for word in ("one", "two", "three")])
    clean = read(save(tmp_path / "a.csv", as_csv(rows)))
    path = save(tmp_path / "a.csv", as_csv(rows[1:]))
    try:
        assert read(path) == clean
    except LmlabError as error:
        assert name in ("scores", "tags", "spans", "preferences", "exam") and str(path) in str(error)


@pytest.mark.parametrize("name", [name for name in TABLES if name != "inputs"])
def test_rows_with_an_empty_text_are_skipped_and_counted(tmp_path, caplog, name):
    read, rows = TABLES[name][0], table(name, [WESTERN[0], "", " ", WESTERN[1]])
    if name == "tags":
        rows[2][1] = rows[3][1] = ""
    assert read(save(tmp_path / "a.csv", as_csv(rows))) == read(save(tmp_path / "b.csv", as_csv(table(name, WESTERN))))
    assert "skipped: 2" in caplog.text


@pytest.mark.parametrize("format", ["csv", "jsonl", "xlsx", "parquet"])
def test_labels_that_look_like_numbers_or_gaps_stay_and_other_cases_of_one_are_merged(tmp_path, examples, format):
    labels = ["NA", "null", "nan", "01", "1e3", "good", "good", " GOOD "]
    rows = [["text", "label"], *([f"text {number}", label] for number, label in enumerate(labels))]
    if format in FORMATS:
        save(tmp_path / f"a.{format}", FORMATS[format](rows))
    else:
        frame = pandas.DataFrame(rows[1:], columns=rows[0])
        (frame.to_excel if format == "xlsx" else frame.to_parquet)(tmp_path / f"a.{format}")
    made = examples(train=tmp_path / f"a.{format}", **WHOLE)
    assert set(made.labels) == set(labels[:6]) and len(made.train) == len(labels)
