import bz2
import gzip
import lzma
import random

import pyarrow
import pyarrow.parquet
import pytest
from tests.files import jsonl, save

from lmlab.data import decode_bytes, json_rows, read_texts, reading
from lmlab.errors import LmlabError

LINES = ["Café “déjà” vu", "", "  two  spaces ", "last"]
TEXT = "\n".join(LINES) + "\n"


def read(path, content, unit="document", **options):
    return list(read_texts(save(path, content), unit=unit, **options))


@pytest.mark.parametrize("block", [5, 1 << 20])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_files_read_alike_however_they_are_saved(tmp_path, monkeypatch, codec, newline, block):
    monkeypatch.setattr(reading, "BLOCK", block)
    raw = TEXT.replace("\n", newline).encode(codec)
    assert read(tmp_path / "我的 text.txt", raw) == [decode_bytes(raw, "input")] == [TEXT]
    assert read(tmp_path / "wiki_00", raw, "line") == LINES


@pytest.mark.parametrize(("codec", "text"), [("gb18030", "title\n语言模型"), ("cp1252", "title\nCrème “vu”")])
def test_an_old_code_page_is_read_when_named_and_not_guessed_from_a_little(tmp_path, codec, text):
    with pytest.raises(LmlabError, match=rf"a\.txt, line 2: not UTF-8.*{codec}"):
        read(tmp_path / "a.txt", text.encode(codec))
    assert read(tmp_path / "a.txt", text.encode(codec), encoding=codec) == [text]


@pytest.mark.parametrize(
    ("codec", "line"),
    [
        ("gb18030", "送餐速度很快，味道也不错，下次还会再来这一家。"),
        ("big5", "送餐速度很快，味道也不錯，下次還會再來這一家。"),
        ("cp932", "配達がとても早くて、味も良かったです。"),
        ("euc_jp", "配達がとても早くて、味も良かったです。"),
        ("cp949", "배달이 정말 빠르고 맛도 아주 좋았습니다."),
        ("cp1251", "Доставка была быстрой, и еда очень вкусная."),
        ("cp1254", "Teslimat çok hızlıydı ve yemek güzeldi."),
    ],
)
def test_of_the_old_code_pages_only_gb18030_is_recognised(tmp_path, caplog, codec, line):
    text = "".join(f"{number} {line}\n" for number in range(60))
    if codec == "gb18030":
        assert read(tmp_path / "a", text.encode(codec)) == [text] and "as GB18030" in caplog.text
    else:
        with pytest.raises(LmlabError, match=r"not UTF-8.*data\.encoding="):
            read(tmp_path / "a", text.encode(codec))


def test_windows_1252_is_read_where_its_neighbours_would_give_the_same(tmp_path, caplog):
    text = "It’s “größer” – a café for 5 €…\n"
    assert read(tmp_path / "a", text.encode("cp1252")) == [text] and "as Windows-1252" in caplog.text
    for codec, other in [
        ("cp1250", "český"),
        ("cp1250", "był"),
        ("cp850", "café"),
        ("mac_roman", "it’s"),
        ("mac_roman", "schön"),
        ("cp1251", "для"),
    ]:
        with pytest.raises(LmlabError, match="line 1: not UTF-8"):
            read(tmp_path / "a", other.encode(codec))


@pytest.mark.parametrize(("suffix", "library"), [("gz", gzip), ("BZ2", bz2), ("xz", lzma)])
def test_compressed_files_are_read_whole_or_refused(tmp_path, suffix, library):
    packed = library.compress(jsonl([{"text": TEXT}]).encode())
    assert read(tmp_path / f"a.jsonl.{suffix}", packed) == [TEXT]
    assert read(tmp_path / "no_extension", packed) == [TEXT]
    for damaged in (packed[:-9], TEXT.encode()):
        with pytest.raises(LmlabError, match="damaged"):
            read(tmp_path / f"a.txt.{suffix}", damaged)


def test_zstandard_is_read(tmp_path):
    assert read(tmp_path / "a.zst", pyarrow.compress(TEXT.encode(), "zstd", asbytes=True)) == [TEXT]


def test_a_file_whose_lines_all_end_in_cr_has_those_lines(tmp_path):
    assert read(tmp_path / "a", TEXT.replace("\n", "\r"), "line") == LINES


def test_otherwise_only_a_newline_ends_a_line(tmp_path):
    assert read(tmp_path / "a", "a\rb\u2028c\x85d\n\ne", "line") == ["a\rb\u2028c\x85d", "", "e"]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.bin", random.Random(0).randbytes(500), {}, "binary"),
        ("a.bin", b"\0" * 500, {}, "binary"),
        ("a.txt", "语言".encode()[:-1], {}, "not UTF-8"),
        ("a.txt", "text", {"encoding": "hex"}, "not an encoding"),
        ("a.txt", "text", {"format": "doc"}, "not a format"),
        ("a.csv", 'text,label\na,1\n"b,0\nc,1\n', {}, "line 3: a quote opens a cell"),
        ("a.csv", "text,label\na,1\nb, c,0\nd,1\n", {}, "line 3: 3 cells in a table of 2 columns"),
        ("a.json", '[{"text": "a"},\n]', {}, "line 2: not JSON"),
        ("a.json", "[" * 100_000, {}, "nested too deeply"),
        ("a.json", '[{"text": "a"}, 1]', {}, "row 2: not a JSON object"),
        ("a.xlsx", "text,label", {}, "no spreadsheet"),
        ("a.conll", "a O\nb O\n\nc\nd O\n", {}, "line 4: 1 fields where other lines have 2"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": \n', {}, "line 3: not a JSON object"),
        ("a.jsonl", '{"text": "a"}\n[1]\n', {}, "line 2: not a JSON object"),
        ("a.jsonl", "[" * 100_000, {}, "line 1: nested too deeply"),
        ("a.txt", "one\ntwo\n", {"text": "body"}, "without columns"),
        ("a.txt", "é\n".encode() + "é\n".encode("cp1252"), {}, "line 2: not UTF-8"),
        ("a.jsonl", jsonl([{"甲": "a", "乙": "b"}]), {}, 'Its columns are "甲", "乙": choose with data.text=甲'),
        ("a.jsonl", jsonl([{"text": "a"}]), {"text": "body"}, 'no column "body"'),
        ("a.jsonl", jsonl([{"text": "a"}, {"text": [1]}]), {}, "line 2.*list, not text"),
        ("a.parquet", "PAR1 and no more", {}, "damaged"),
        ("a.xml", "<mediawiki><page>", {}, "not a whole MediaWiki dump"),
        ("wiki_00", '<doc id="1" title="A">\nA\n\ntext\n', {}, 'middle of the article "A"'),
        ("wiki_00", '<doc id="1" title="A">\ntext\n</doc>\nmore\n', {}, "line 4: text outside"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, options, message):
    with pytest.raises(LmlabError, match=message):
        read(tmp_path / name, content, **options)


def test_json_that_is_held_whole_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(json_rows, "LARGEST", 100)
    with pytest.raises(LmlabError, match=r"a\.json is too large.*JSON Lines"):
        read(tmp_path / "a.json", "[" + '{"text": "a"}, ' * 10)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(LmlabError, match=r"gone\.txt can't be read"):
        list(read_texts(tmp_path / "gone.txt", unit="line"))


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
@pytest.mark.parametrize(
    ("row", "text"),
    [
        ({"title": "no", "text": "yes"}, None),
        ({"title": "no", " Text": "yes"}, None),
        ({"id": 7, "body": "yes"}, None),
        ({"text": "no", "body": "yes"}, "body"),
        ({"a": "yes", "text": "no"}, 0),
        ({"a": "no", "0": "yes"}, 0),
    ],
)
def test_the_text_column_is_found(tmp_path, format, row, text):
    path = tmp_path / f"a.{format}"
    if format == "parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), path)
    else:
        path.write_text(jsonl([row]))
    assert list(read_texts(path, unit="document", text=text)) == ["yes"]


def test_rows_without_text_are_skipped_and_counted(tmp_path, caplog):
    content = jsonl([*({"text": text} for text in [None, "a", " ", float("nan"), "b\ud83d"]), {"other": "c"}])
    assert read(tmp_path / "no_extension", content) == ["a", "b\ufffd"]
    assert "rows without text skipped: 4" in caplog.text and "broken characters replaced: 1" in caplog.text


def test_wikiextractor_output_loses_its_wrappers_and_empty_articles(tmp_path, caplog):
    content = (
        '<doc id="1" url="u" title="A &amp; B">\nA & B\n\nOne.\nTwo.\n\n</doc>\n<doc id="2" title="C">\nC\n\n</doc>\n'
    )
    assert read(tmp_path / "wiki_00", content) == ["A & B\n\nOne.\nTwo."]
    assert "articles without text skipped: 1" in caplog.text


def test_a_dump_gives_the_prose_of_its_articles(tmp_path):
    markup = """{{Infobox|a={{b|c}}}}'''Bern''' ({{IPA|x}}) is a [[city|town]] on the [[Aare]].<ref name=a/> It
is old.<ref>{{cite|p=1}}</ref><!-- no -->[[Datei:Bern|thumb|A [[view]]]]
== History ==
{| class="wikitable"
| cell
|}
See [[Rome: A History]] &amp; [https://example.org more].
[[Category:Cities]][[fr:Berne]]"""
    escaped = markup.replace("&", "&amp;").replace("<", "&lt;")
    content = f"""<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/">
    <siteinfo><namespaces><namespace key="6">Datei</namespace></namespaces></siteinfo>
    <page><title>Berne</title><ns>0</ns><redirect title="Bern"/><revision><text>#REDIRECT</text></revision></page>
    <page><title>Talk:Bern</title><ns>1</ns><revision><text>Talk.</text></revision></page>
    <page><title>Bern</title><ns>0</ns><revision><text>Old.</text></revision><revision><text>{escaped}</text></revision>
    </page></mediawiki>"""
    expected = "Bern\n\nBern is a town on the Aare. It\nis old.\nHistory\n\nSee Rome: A History & more."
    assert read(tmp_path / "dump.xml", content) == [expected]
