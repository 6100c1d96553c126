"""Tables as people save them, written by other libraries and read by ours."""

import csv
import gzip
import io
import json

import openpyxl
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.files import save

from lmlab.data import read_items, read_texts
from lmlab.data.inputs import read_inputs
from lmlab.data.labelled import read_examples
from lmlab.data.records import Labelled, Rated
from lmlab.errors import LmlabError

ROWS = [
    ("A warm, funny film; go and see it", "good"),
    ('"Dull" is too kind a word for it', "bad"),
    ("It goes on\nand on and on", "bad"),
    ("很好吃，送得也快，下次还来", "good"),
    ("NA", "bad"),
    ("Très bien, à voir absolument", "good"),
]
EXPECTED = [Labelled(text, None, (label,)) for text, label in ROWS]
FRAME = pandas.DataFrame(ROWS, columns=["text", "label"])
CSV = FRAME.to_csv(index=False, lineterminator="\n")


def written(method, **options):
    buffer = io.BytesIO()
    method(buffer, **options)
    return buffer.getvalue()


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    return written(book.save)


FORMS = {
    "plain.csv": CSV,
    "bom.csv": CSV.encode("utf-8-sig"),
    "utf16.txt": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "crlf.csv": CSV.replace("\n", "\r\n"),
    "semicolons.csv": FRAME.to_csv(index=False, sep=";"),
    "hint.csv": "sep=|\n" + FRAME.to_csv(index=False, sep="|"),
    "all quoted.tsv": FRAME.to_csv(index=False, sep="\t", quoting=csv.QUOTE_ALL),
    "spaced.csv": "text, label\n" + "".join('"{}", {}\n'.format(text.replace('"', '""'), tag) for text, tag in ROWS),
    "index.csv": FRAME.to_csv(),
    "header case.csv": CSV.replace("text,label", " Review Text ,LABEL"),
    "中文 表头.csv": CSV.replace("text,label", "评论,标签"),
    "other names.csv": CSV.replace("text,label", "Meinung,Urteil"),
    "numbered.csv": CSV.replace("text,label", "0,1"),
    "no header.csv": FRAME.to_csv(index=False, header=False),
    "no header but ids.csv": FRAME.to_csv(header=False),
    "title.csv": "Review\nMade on Monday, by me\n\n" + CSV,
    "blank rows.csv": CSV.replace("good\n", "good\n\n,\n"),
    "two joined.csv": FRAME[:3].to_csv(index=False) + FRAME[3:].to_csv(index=False),
    "trailing commas.csv": CSV.replace("good\n", "good,,\n"),
    "label case.csv": CSV.replace('kind a word for it",bad', 'kind a word for it", BAD '),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "packed": gzip.compress(CSV.encode()),
    **{f"{o}.json": FRAME.to_json(orient=o) for o in ("records", "columns", "index", "split", "table", "values")},
    "lists.json": json.dumps(FRAME.to_dict("list")),
    "wrapped.json": '{"version": 1, "data": [\n' + ",\n".join(map(json.dumps, FRAME.to_dict("records"))) + "]}",
    "array": FRAME.to_json(orient="records", indent=2),
    "lines.json": FRAME.to_json(orient="records", lines=True),
    "lines": FRAME.to_json(orient="records", lines=True),
    "a.parquet": written(FRAME.to_parquet),
    "a.parquet.gz": gzip.compress(written(FRAME.to_parquet)),
    "parquet": written(FRAME.to_parquet),
    "a.xlsx": written(FRAME.to_excel),
    "xlsx": written(FRAME.to_excel, index=False),
    "sheets.xlsx": workbook(
        [["Read me first"]], [["Our survey"], [], [None, "Text", "Label"], *((None, *r) for r in ROWS)]
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_table_reads_alike_however_it_is_saved(tmp_path, name):
    assert read_examples(save(tmp_path / name, FORMS[name]), "classify") == EXPECTED


@pytest.mark.parametrize("name", ["plain.csv", "no header.csv", "title.csv", "split.json", "a.parquet", "a.xlsx"])
def test_a_table_is_also_a_corpus(tmp_path, name):
    path, texts = save(tmp_path / name, FORMS[name]), [text for text, _ in ROWS]
    assert list(read_texts(path, unit="document")) == texts
    assert list(read_items(path, text=None, encoding=None, format=None)) == texts


@pytest.mark.parametrize("sheet", ["sheet2", 2])
def test_a_sheet_can_be_chosen(tmp_path, examples, corpus, records, sheet):
    path = save(tmp_path / "a.xlsx", workbook([("text", "label"), ("a", "x")], [("text", "label"), *ROWS]))
    keys = {"train": path, "val": "none", "test": "none"}
    assert examples(sheet=sheet, **keys).train == examples(**keys | {"train": save(tmp_path / "a.csv", CSV)}).train
    assert [records(corpus(sheet=own, **keys))[0] for own in (None, sheet)] == [["a"], [text for text, _ in ROWS]]
    with pytest.raises(LmlabError, match=r'no sheet "Data". Its sheets are "Sheet", "Sheet1", "Sheet2"'):
        examples(sheet="Data", **keys)


def test_a_column_can_be_taken_from_a_table_saved_as_text(tmp_path):
    assert list(read_texts(save(tmp_path / "a.txt", "nr,said\n1,a b\n"), unit="document", text="said")) == ["a b"]


def test_a_label_merged_over_rows_is_that_of_each(tmp_path):
    book = openpyxl.load_workbook(io.BytesIO(written(FRAME.to_excel, index=False, startrow=2, startcol=1)))
    book.active.merge_cells("C5:C6")
    assert read_examples(save(tmp_path / "a.xlsx", written(book.save)), "classify") == EXPECTED


def test_a_column_can_be_taken_from_plain_text_with_tabs(tmp_path):
    path = save(tmp_path / "cmn.txt", "Hi.\t嗨。\tby A\nRun.\t跑。\tby B\n")
    assert list(read_texts(path, unit="document", text=1)) == ["嗨。", "跑。"]


@pytest.mark.parametrize(
    "texts",
    [['" no " he said', "fine"], ['"opens', "between", 'closes"'], ['"whole"', 'a 5" disk'], ["fine", '"never closed']],
)
def test_quotes_are_text_in_a_tsv_file_that_does_not_escape_them(tmp_path, texts):
    path = save(tmp_path / "a.tsv", "sentence\tlabel\n" + "".join(f"{text}\t1\n" for text in texts))
    assert [record.text for record in read_examples(path, "classify")] == texts


@settings(max_examples=80)
@given(
    st.lists(st.text("ab ,;|\t\"\n'好", min_size=1).filter(str.strip), min_size=1, max_size=8), st.sampled_from(",;\t")
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, texts, separator):
    texts = [*texts, "two\nlines"]  # Alone, a cell with a tab and a newline can look like two rows of TSV.
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator).writerows([("text", "label"), *((text, "x") for text in texts)])
    path = save(tmp_path_factory.getbasetemp() / "written.csv", buffer.getvalue())
    assert [record.text for record in read_examples(path, "classify")] == [text.strip() for text in texts]


@settings(max_examples=200)
@given(
    st.lists(
        st.sampled_from([*'a1 ,;\t"\n\n\r#[]{}:', "text", "label", "B-X", '"text":', "['a']", "1.5"]), max_size=30
    ),
    st.sampled_from(["a.csv", "a.tsv", "a.json", "a.jsonl", "a.conll", "a"]),
    st.sampled_from(["classify", "similarity", "tag", "qa"]),
)
def test_any_file_gives_records_or_a_message(tmp_path_factory, parts, name, task):
    path = save(tmp_path_factory.getbasetemp() / name, "".join(parts))
    try:
        inputs = read_inputs(path, task, pair=None)
        assert inputs.table is None or len(inputs.table.rows) == len(inputs.items)
        assert read_examples(path, task)
    except LmlabError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize(
    ("content", "keys", "expected"),
    [
        ("id,premise,hypothesis,label\n7,a,b,x", {}, ("a", "b", "x")),
        ("序号,句子1,句子2,类别\n7,a,b,x", {}, ("a", "b", "x")),
        ("text,category,label\na,y,x", {}, ("a", None, "x")),
        ("sentence1,sentence2,label\na,b,x", {"text": "sentence2"}, ("b", None, "x")),
        ("x,a,b", {"text": 2, "text_pair": "1", "label": 0}, ("b", "a", "x")),
        ("foo,bar\na,x", {"text": "FOO", "label": "bar"}, ("a", None, "x")),
        ("text,foo,label,bar\nb,a,y,x", {"columns": {"text": "foo", "label": "bar"}}, ("a", None, "x")),
        ("text,label\na,x", {"columns": {"text": "foo", "label": "bar"}}, ("a", None, "x")),
        ("what time is it now,question\nis it raining,question", {}, ("what time is it now", None, "question")),
        ("user_id,day,said,mood\n1,2024-01-02,quite a long text,x", {}, ("quite a long text", None, "x")),
    ],
)
def test_columns_get_their_roles(tmp_path, content, keys, expected):
    first = read_examples(save(tmp_path / "a.csv", content), "classify", **keys)[0]
    assert (first.text, first.pair, *first.labels) == expected


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        ("id,text\n1,a\n1,b", {}, 'no column for the labels. Its columns are "id", "text"'),
        ("1,first text\n2,second text\n3,third text", {}, r"Its columns are 0 \(1\), 1 \(first text\)"),
        ("ref,label\na-17,x\nb-18,y\nc-19,x", {}, "no column for the text"),
        ("text,topic,sentiment\na,x,y", {}, "2 columns that could hold the labels.*data.label=topic"),
        ("text,label,label\na,x,y", {}, "data.label=1"),
        ("评论,标签\na,x", {"text": "text"}, 'no column "text". Its columns are "评论", "标签"'),
        ("text,label\na,x", {"text": "text", "label": 0}, "chosen twice"),
        ("text,label\na,x", {"pair": True}, "data.text_pair="),
        ("text,a,b\nt,1,2", {"label": ["a", "b"]}, 'line 2: "b" holds "2"'),
        ("text,label\n", {}, "no labelled examples"),
    ],
)
def test_doubt_about_a_column_is_an_error(tmp_path, content, keys, message):
    with pytest.raises(LmlabError, match=message):
        read_examples(save(tmp_path / "a.csv", content), "classify", **keys)


@pytest.mark.parametrize(
    "content", ["a b,c d,4.5\ne f,g h,1\n", "a b;c d;4,5\ne f;g h;1\n", "a b,c d,４.５\ne f,g h,1\n"]
)
def test_scores_are_read_without_a_header_and_with_a_decimal_comma(tmp_path, content):
    expected = [Rated("a b", "c d", 4.5), Rated("e f", "g h", 1)]
    assert read_examples(save(tmp_path / "a.csv", content), "similarity") == expected


@pytest.mark.parametrize(
    ("score", "message"), [("high", "not a number"), ("1e999", "not a number"), ("1,250", "thousands")]
)
def test_a_score_is_never_guessed(tmp_path, score, message):
    with pytest.raises(LmlabError, match=f"line 1.*{message}"):  # nor its row taken for a header
        read_examples(save(tmp_path / "a.csv", f"It is a whole long sentence;{score}\nb;1\n"), "similarity", label=1)
    with pytest.raises(LmlabError, match=f"line 3.*{message}"):
        read_examples(save(tmp_path / "a.csv", f"text;score\na;1\nb;{score}\n"), "similarity")


@pytest.mark.parametrize(
    ("name", "content", "pair", "items"),
    [
        ("a.csv", "id,text\n1,a\n2,\n,\n3,b\n\n", False, [("a",), ("",), ("",), ("b",)]),
        ("a.csv", "text\na, b\n\nc, d\n", False, [("a, b",), ("",), ("c, d",)]),
        ("a.txt", 'a,b\n\n"c\n', False, [("a,b",), ("",), ('"c',)]),
        ("a.txt", "a\tb\n\n", True, [("a", "b"), ("", "")]),
        ("a.txt", "id\ttext\n1\ta\n", None, [("a",)]),
        ("a.jsonl", '{"text": 7}\n{"Text": "a"}\n{"more": 1}\n', None, [("7",), ("a",), ("",)]),
    ],
)
def test_every_row_or_line_is_one_input(tmp_path, name, content, pair, items):
    inputs = read_inputs(save(tmp_path / name, content), "classify", pair=pair)
    assert inputs.items == [Labelled(*texts) for texts in items]
    assert inputs.table is None or {len(row) for row in inputs.table.rows} == {len(inputs.table.header)}


def test_a_line_without_its_second_text_is_an_error(tmp_path):
    with pytest.raises(LmlabError, match="line 2: 0 tabs"):
        read_inputs(save(tmp_path / "a.txt", "a\tb\nc\n"), "similarity", pair=True)
