"""Tables that lmlab writes, read by other libraries."""

import csv
import gzip
import io
from datetime import datetime

import openpyxl
import pandas
import pytest
from tests.files import save

from lmlab.data import read_texts
from lmlab.data.inputs import read_inputs
from lmlab.data.tables import FORMATS, Table, write_table
from lmlab.errors import LmlabError

FRAME = pandas.DataFrame(
    {"text": ['"Dull", it is; dull', "It goes on\nand on", "很好吃，送得也快", "NA"], "label": "bad"}
)
READERS = {
    "csv": lambda path: pandas.read_csv(path, dtype={"code": str}, keep_default_na=False),
    "tsv": lambda path: pandas.read_csv(path, sep="\t", dtype={"code": str}, keep_default_na=False),
    "xlsx": lambda path: pandas.read_excel(path, engine="openpyxl", dtype={"code": str}, keep_default_na=False),
    "json": lambda path: pandas.read_json(path, dtype=False),
    "jsonl": lambda path: pandas.read_json(path, lines=True, dtype=False),
    "parquet": pandas.read_parquet,
}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("text;id\na, b;1.5\n", "text;id;p\na, b;1.5;0.25\n"),
        ("text;id\na, b;1,5\n", "text;id;p\na, b;1,5;0,25\n"),
        ('text,id\na; b,"1,5"\n', 'text,id,p\na; b,"1,5",0.25\n'),
    ],
)
def test_csv_comes_back_with_its_separator_and_decimal_mark(tmp_path, given, expected):
    table = read_inputs(save(tmp_path / "a.csv", given), "classify", pair=False).table
    write_table(table.with_columns({"p": [0.25]}), stream := io.StringIO(), "csv")
    assert stream.getvalue() == expected


@pytest.mark.parametrize("format", FORMATS)
def test_a_written_table_has_the_users_columns_and_the_new_ones(tmp_path, format):
    source = save(tmp_path / "in.csv", FRAME.assign(code="007").to_csv(index=False))
    table = read_inputs(source, "classify", pair=False).table.with_columns({"label": ["甲"] * 4, "p": [0.25] * 4})
    write_table(table, tmp_path / f"out.{format}")
    expected = FRAME.assign(code="007", predicted_label="甲", p=0.25)
    assert READERS[format](tmp_path / f"out.{format}").to_dict("split") == expected.to_dict("split")


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    texts = ["=1+1", "@me", "-2+3", " +SUM(A1)", "#N/A", "-5", "a\x01b\rc _x0041_"]
    table = Table(["text"], [[text] for text in texts])
    write_table(table, tmp_path / "a.xlsx")
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "a.xlsx").active["A"]} == {"s"}
    assert list(read_texts(tmp_path / "a.xlsx", unit="document")) == texts
    write_table(table, tmp_path / "a.csv.gz")
    content = gzip.decompress((tmp_path / "a.csv.gz").read_bytes()).decode()
    cells = [cell for (cell,) in csv.reader(io.StringIO(content, newline=""))]
    assert cells == ["\ufefftext", *(f"'{text}" for text in texts[:4]), *texts[4:]]


@pytest.mark.parametrize("format", FORMATS)
def test_cells_of_any_type_can_be_written(tmp_path, format):
    cells = [None, float("nan"), 2**63, True, datetime(2024, 1, 2), [{"a": "好"}], {}, b"\xff", "text"]
    write_table(Table(["text", "", "x", "x"], [["t", cell, cell, {}] for cell in cells]), tmp_path / f"a.{format}")
    assert READERS[format](tmp_path / f"a.{format}").shape == (len(cells), 4)


def test_a_table_that_a_sheet_would_cut_leaves_the_old_file(tmp_path):
    with pytest.raises(LmlabError, match="32,767"):
        write_table(Table(["text"], [["a" * 40_000]]), save(tmp_path / "a.xlsx", "old"))
    assert (tmp_path / "a.xlsx").read_text() == "old"


def test_a_text_stream_gets_no_byte_order_mark():
    write_table(Table(["a", "b"], [["好", [1]]]), stream := io.StringIO(), "tsv")
    assert stream.getvalue() == "a\tb\n好\t[1]\n"
