import gzip
import json
import random
from pathlib import Path

import datasets
import pandas
import pytest
from tests.files import save

from lmlab.config import compose
from lmlab.data.pairs import read_pairs
from lmlab.data.parallel import may_be_read
from lmlab.data.records import Pair
from lmlab.errors import LmlabError

pytestmark = pytest.mark.usefixtures("in_empty_folder")

ENGLISH = [f'A man, aged {age}, says "hello", twice.' for age in range(40)]
GERMAN = [f'"Hallo", sagt ein Mann, {age} Jahre alt.' for age in range(40)]
PAIRS = list(map(Pair, ENGLISH, GERMAN))
SIDES = {"source": "en", "target": "de"}


@pytest.fixture
def pairs(examples):
    return lambda train, **keys: examples("translate", train=train, **{"val": "none", "test": "none"} | keys)


def write(name, lines):
    content = "".join(f"{line}\n" for line in lines).encode()
    save(name, gzip.compress(content) if name.endswith(".gz") else content)


def parallel(source="train.en", target="train.de", part=slice(None)):
    write(source, ENGLISH[part])
    write(target, GERMAN[part])


@pytest.mark.parametrize(
    "place", ["d/train", "d/train.", "d/train.en", "d/train.de.gz", "d/train.*", "d/*.en", "*/train", "d", "d/"]
)
@pytest.mark.parametrize("sides", [SIDES, {"source": ".en", "target": "de.gz"}, {"source": "en"}, {"target": "de"}])
def test_parallel_files_are_found_however_they_are_named(pairs, place, sides):
    parallel("d/train.en", "d/train.de.gz")
    made = pairs(place, **sides)
    assert sorted(made.train, key=repr) == sorted(PAIRS, key=repr) and made.columns == SIDES


@pytest.mark.parametrize(
    ("place", "files", "sides"),
    [
        ("train.de-en", "train.de-en.en train.de-en.de", "en de"),
        ("train", "train.en.txt train.de.txt", "en de"),
        ("train", "train_en.txt train_de.txt", "en de"),
        ("src-train.txt", "src-train.txt tgt-train.txt", "src tgt"),
        ("train", "train.zh train.zh-TW", "zh zh-TW"),
        ("train", "train.tok.en train.tok.de", "tok.en tok.de"),
        ("train", "train.EN train.DE", "en de"),
        ("a [1]", "a\t[1].0 a\t[1].1", "0 1"),
        ("english.txt", "english.txt german.txt", "english german"),
    ],
)
def test_the_side_may_stand_anywhere_in_a_files_name(place, files, sides):
    parallel(*(name.replace("\t", " ") for name in files.split(" ")))
    source, target = sides.split()
    assert read_pairs(Path(place), source=source, target=target) == PAIRS


def test_a_name_takes_only_its_own_files_and_a_folder_leaves_out_those_held_out(pairs, caplog):
    parallel("d/train.en", "d/train.de", slice(30))
    parallel("d/train.tok.en", "d/train.tok.de", slice(30, 35))
    parallel("d/val.en", "d/val.de", slice(35, 40))
    write("d/README", ["About these files"])
    assert set(pairs("d/train", **SIDES).train) == set(PAIRS[:30])
    made = pairs("d", val="d/val.en", **SIDES)
    assert set(made.train) == set(PAIRS[:35]) and made.val == PAIRS[35:]
    assert "neither source nor target skipped: 1" in caplog.text and "flatter" not in caplog.text


@pytest.mark.parametrize("place", ["train", "train.en", "train.*", "."])
def test_the_direction_of_parallel_files_is_never_guessed(pairs, place):
    parallel()
    with pytest.raises(LmlabError, match=r"data\.source=de data\.target=en, or the other way round"):
        pairs(place)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"source": "en", "target": "fr"}, r"train\.fr does not exist.*data\.source=de"),
        ({"source": "en", "target": "en"}, "are the same"),
        ({"train": "other", **SIDES}, '"other" does not exist'),
        ({"label": "de"}, r"does not read data\.label"),
        ({"text": "en"}, r"does not read data\.text"),
    ],
)
def test_wrong_keys_are_explained(pairs, keys, message):
    parallel()
    with pytest.raises(LmlabError, match=message):
        pairs(**{"train": "train"} | keys)


def test_other_tasks_refuse_a_source_and_a_target(examples, corpus):
    parallel()
    for prepare in (examples, corpus):
        with pytest.raises(LmlabError, match="are for task=translate"):
            prepare(train="train.en", source="en")


def test_suffixes_stay_as_typed():
    data = compose(["data=files", "data.train=t", "data.source=no", "data.target=01"])["data"]
    assert (data["source"], data["target"]) == ("no", "01")


def test_only_a_newline_ends_a_line_and_an_empty_side_shifts_nothing(caplog):
    Path("a.en").write_bytes("\ufeffone\rtwo\r\nthree\u2028four\x85\x0cfive\r\n\r\nsix\tseven\r\nlast".encode())
    Path("a.de").write_bytes("eins\ndrei\nleer\n \nletzte\n\n".encode("utf-16"))
    expected = [Pair("one\rtwo", "eins"), Pair("three\u2028four\x85\x0cfive", "drei"), Pair("last", "letzte")]
    assert read_pairs(Path("a"), **SIDES) == expected and "empty side skipped: 2" in caplog.text


@pytest.mark.parametrize(("sources", "targets"), [(40, 38), (37, 40), (0, 40)])
def test_unequal_files_are_an_error_with_both_counts(pairs, sources, targets):
    write("train.en", ENGLISH[:sources])
    write("train.de", GERMAN[:targets])
    with pytest.raises(LmlabError, match=rf"train\.en has {sources} lines, but train\.de has {targets}\."):
        pairs("train", limit=5, **SIDES)


@pytest.mark.parametrize("names", ["source target", "SRC TGT", "input output", "article highlights", "原文 译文"])
@pytest.mark.parametrize("format", ["csv", "tsv", "jsonl", "json", "parquet", "xlsx"])
def test_usual_names_are_found_in_every_format_and_order(format, names):
    source, target = names.split()
    table, path = pandas.DataFrame({"id": range(40), target: GERMAN, "note": GERMAN, source: ENGLISH}), f"t.{format}"
    {
        "csv": lambda: table.to_csv(path),
        "tsv": lambda: table.to_csv(path, sep="\t", index=False),
        "jsonl": lambda: table.to_json(path, orient="records", lines=True),
        "json": lambda: table.to_json(path),
        "parquet": lambda: table.to_parquet(path),
        "xlsx": lambda: table.to_excel(path),
    }[format]()
    assert read_pairs(Path(path)) == PAIRS


def test_two_columns_are_read_in_their_order_and_three_must_be_chosen_from(caplog):
    table = pandas.DataFrame({"id": range(40), "English": ENGLISH, "German": GERMAN})
    table.to_csv("train.en-de.csv", index=False)
    assert read_pairs(Path("train.en-de.csv")) == PAIRS and 'source from "English", target from "German"' in caplog.text
    assert read_pairs(Path("train.en-de.csv"), source="german") == list(map(Pair, GERMAN, ENGLISH))
    table.assign(French=GERMAN).to_csv("three.csv")
    with pytest.raises(LmlabError, match=r"3 columns that could hold the sources.*data\.source=English"):
        read_pairs(Path("three.csv"))
    assert read_pairs(Path("three.csv"), source=2, target="3") == PAIRS


def test_the_texts_of_an_object_are_columns_without_an_order():
    write("t.jsonl", (json.dumps({"id": "7", "translation": {"de": p.target, "en": p.source}}) for p in PAIRS))
    for sides in (SIDES, {"target": "de"}, {"source": "translation.en"}, {"columns": SIDES}):
        assert read_pairs(Path("t.jsonl"), **sides) == PAIRS
    with pytest.raises(LmlabError, match=r"which text is translated into which.*data\.source=de data\.target=en"):
        read_pairs(Path("t.jsonl"))


def test_tatoebas_layout_needs_no_settings_and_no_source_is_in_two_splits(examples, caplog):
    sources = ["Hi.", "Answer!", "Question?", '"Go," he said, "now."', *(f"I am {age}, Tom." for age in range(200))]
    expected = [Pair(source, f"第{way}种译法{at}。") for at, source in enumerate(sources) for way in range(1 + at % 3)]
    lines = [f"{p.source}\t{p.target}\tCC-BY 2.0 (France) Attribution: #{at} (CM)" for at, p in enumerate(expected)]
    write("cmn.txt.gz", lines)
    made = examples("translate", train="cmn.txt.gz")
    assert "source from column 0, target from column 1" in caplog.text
    assert sorted([*made.train, *made.val, *made.test], key=repr) == sorted(expected, key=repr)
    train, val, test = ({pair.source for pair in split} for split in (made.train, made.val, made.test))
    assert len(train) + len(val) + len(test) == len(sources) and 35 < len(made.val) < 45
    write("shuffled.txt", random.Random(0).sample(lines, len(lines)))
    assert examples("translate", train="shuffled.txt").fingerprint == made.fingerprint


@pytest.mark.parametrize("row", ["{0}\t{1}", "{2}\t{0}\t9{2}\t{1}", "eng\t{0}\tdeu\t{1}"])
def test_a_table_without_a_header_gives_its_first_two_texts(row):
    write("pairs.train", (row.format(pair.source, pair.target, at // 2) for at, pair in enumerate(PAIRS)))
    write("pairs.dev", ["a\tb"])
    assert read_pairs(Path("pairs.train"), columns=SIDES) == PAIRS


def test_the_commas_of_plain_text_are_not_taken_for_columns():
    write("text.txt", ENGLISH)
    with pytest.raises(LmlabError, match="one text on each line"):
        read_pairs(Path("text.txt"))


def test_numbers_and_classes_become_text():
    table = datasets.Dataset.from_dict({"sentence": ENGLISH[:3], "label": [1, 0, -1], "idx": [0, 1, 2]})
    table.to_json("numbers.jsonl")
    table.cast_column("label", datasets.ClassLabel(names=["bad", "good"])).to_parquet("classes.parquet")
    assert read_pairs(Path("numbers.jsonl"), target="label") == list(map(Pair, ENGLISH, ["1", "0", "-1"]))
    assert read_pairs(Path("classes.parquet")) == list(map(Pair, ENGLISH, ["good", "bad"]))


def test_a_list_is_not_a_text():
    write("t.jsonl", [json.dumps({"source": "a", "target": ["b", "c"]})])
    with pytest.raises(LmlabError, match=r'line 1: "target" holds a value of type list.*data\.target='):
        read_pairs(Path("t.jsonl"))


def test_a_limit_samples_the_whole_and_shared_sources_are_reported(pairs, caplog):
    parallel()
    write("val.en", [ENGLISH[0], "New."])
    write("val.de", ["Anders.", "Neu."])
    assert len(pairs("train", val="val", **SIDES).val) == 2 and "flatter the scores: 1" in caplog.text
    limited = set(pairs("train", limit=10, **SIDES).train)
    assert len(limited) == 10 and set(PAIRS[:10]) != limited < set(PAIRS)


def test_evaluation_falls_back_on_the_names_of_training(pairs):
    parallel("test.en", "test.de")
    pandas.DataFrame({"de": GERMAN, "en": ENGLISH}).to_csv("test.csv", index=False)
    write("test.tsv", map("\t".join, zip(GERMAN, ENGLISH, strict=True)))
    columns = pairs("test.csv", source="en").columns
    assert read_pairs(Path("test"), columns=columns) == read_pairs(Path("test.csv"), columns=columns) == PAIRS
    assert read_pairs(Path("test"), source="de", columns=columns) == list(map(Pair, GERMAN, ENGLISH))
    assert read_pairs(Path("test.tsv"), columns=pairs("test.tsv", source=1).columns) == PAIRS


@pytest.mark.parametrize(
    ("place", "source", "target"),
    [
        ("src-test.txt", "src-test.txt", "tgt-test.txt"),
        ("src-*", "src-test.txt", "tgt-test.txt"),
        ("test", "test_en.txt", "test_de.txt"),
        ("test.en", "test.en", "test.de"),
    ],
)
def test_a_partner_is_known_as_input_and_an_earlier_result_is_not(tmp_path, place, source, target):
    for name, text in {source: "a\nb\nc\n", target: "x\ny\nà\n\n", "scores-test.txt": "bleu 1\n"}.items():
        (tmp_path / name).write_text(text, encoding="cp1252")
    assert {path.name for path in tmp_path.glob("*.*") if may_be_read(path, tmp_path / place)} == {source, target}
