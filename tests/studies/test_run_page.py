import csv
import html
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from matplotlib.image import imread
from tests.files import write_csv

import lmlab
from lmlab.report.word_map import map_words

MARKUP = "<script>document.title='ran'</script><img src=x onerror=alert(1)>&amp;"
TINY = ["model.width=32", "model.context=64", "tokenizer=char", "trainer=cpu", "budget.steps=20", "data=files"]


def cells(page, section):
    body = page.partition(f"<h2>{section}</h2>")[2].partition("<h2>")[0]
    rows = (re.findall(r"<td[^>]*>(.*?)</td>", row, re.DOTALL) for row in body.split("<tr>"))
    return [list(map(html.unescape, row)) for row in rows if row]


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    rows = [[f"{word} {n}", label] for n in range(20) for word, label in (("好 good", "<b>好"), ("bad", "坏"))]
    train = write_csv(folder / "train.csv", [["text", "label"], *rows])
    val = write_csv(folder / "val.csv", [["text", "label"], ["好 good", "<b>好"], [MARKUP, "<b>好"], [MARKUP, "坏"]])
    job = ["model=gpt", "task=classify", *TINY, f"data.train={train}", f"data.val={val}", "data.test=none"]
    return lmlab.train([*job, f"run_dir={folder / 'run'}"]).path, val


def test_a_classifiers_page_has_its_confusions_and_just_its_errors(classifier):
    run, val = classifier
    page, model = (run / "report.html").read_text("utf-8"), lmlab.load(run)
    confusion = model.evaluate(val).confusion
    assert cells(page, "Classes, on validation")[2:] == [
        [str(row.get(name, "")) for name in confusion] for row in confusion.values()
    ]
    with val.open(encoding="utf-8") as file:
        wrong = [
            [row["text"], row["label"]]
            for row in csv.DictReader(file)
            if model.predict(row["text"]).label != row["label"]
        ]
    assert sorted(row[::2] for row in cells(page, "Worst errors, on validation")) == sorted(wrong)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_shows_users_text_as_text_and_draws_the_curves(classifier, tmp_path):
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync", "extensions"]
    flags = ["--headless", "--no-first-run", f"--user-data-dir={tmp_path}", *(f"--disable-{name}" for name in quiet)]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", "--window-size=1200,900", f"--screenshot={tmp_path / 'a.png'}"]
    command = ["chromium", *flags, "--dump-dom", (classifier[0] / "report.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    assert html.escape(MARKUP, quote=False) in dom and "<script" not in dom and "<b>" not in dom
    assert all(address.startswith("data:") for address in re.findall(r'<[^>]*(?:src|href)="([^"]*)"', dom))
    orange = np.array([0xD5, 0x5E, 0]) / 255  # the validation curve's
    assert (abs(imread(tmp_path / "a.png")[..., :3] - orange).max(2) < 0.02).sum() > 50


def test_a_translators_page_has_alignments_that_add_up(tmp_path):
    pairs = write_csv(tmp_path / "a.csv", [["source", "target"], *([f"a{n}", f"{n}b"] for n in range(100))])
    run = lmlab.train(["model=transformer", *TINY, f"data.train={pairs}", f"run_dir={tmp_path / 'run'}"])
    body = (run.path / "report.html").read_text("utf-8").partition("<h2>Alignments")[2]
    totals = [sum(map(int, shares)) for row in body.split("<tr>") if (shares := re.findall(r'title="(\d+)%', row))]
    assert len(totals) >= 6 and all(abs(total - 100) <= 3 for total in totals)


def test_the_map_keeps_clusters_together():
    draw = np.random.default_rng(0)
    vectors = draw.normal(size=(4, 30)).repeat(25, 0) + 0.5 * draw.normal(size=(100, 30))
    places = map_words(list(range(100)), vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).places
    words, points = np.array(list(places)), np.array(list(places.values()))
    nearest = np.linalg.norm(points - points[:, None], axis=2).argsort(1)[:, 1]
    assert len(set(words // 25)) == 4 and len(words) > 20 and (words[nearest] // 25 == words // 25).all()
