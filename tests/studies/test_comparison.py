import csv
import json
import math
import shutil
import statistics

import pytest
from tests.commands import imported_by, invoke
from tests.training.runs import metrics

import lmlab
from lmlab import LmlabError


@pytest.fixture(scope="module")
def runs(small, text_file, trained_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("比较")
    moved = shutil.copy(text_file, folder / "moved.txt")
    (other := folder / "other.txt").write_text(text_file.read_text("utf-8").replace("cat", "cow"), "utf-8")
    jobs = {
        "=bigram": ["model=ngram", "model.order=2", "tokenizer=char", f"data.train={moved}"],
        "fourgram": ["model=ngram", "model.order=4", "tokenizer.size=280", f"data.train={text_file}"],
        "words": ["model=ngram", "tokenizer=word", f"data.train={text_file}"],
        "cows": ["model=ngram", "tokenizer.size=280", f"data.train={other}"],
        "again": [*small, "budget.steps=80", "seed=1"],
    }
    made = {name: lmlab.train(["data=files", *job, f"run_dir={folder / name}"]).path for name, job in jobs.items()}
    return made | {"gpt": trained_run}


def figure(run, name="val/bits_per_byte"):
    return metrics(run)[name]


def test_generations_are_ranked_by_bits_per_byte_and_seeds_are_grouped(runs):
    rows = lmlab.compare([runs[name] for name in ("gpt", "fourgram", "again")]).rows
    seeds = [figure(runs[name]) for name in ("gpt", "again")]
    expected = [(statistics.mean(seeds), statistics.stdev(seeds), 2), (figure(runs["fourgram"]), None, 1)]
    assert [(row["val/bits_per_byte"], row["spread"], row["seeds"]) for row in rows] == sorted(expected)


def test_other_text_is_refused_until_all_are_scored_on_one_file(runs, text_file):
    pair = [runs["cows"], runs["fourgram"]]
    with pytest.raises(LmlabError, match="different text"):
        lmlab.compare(pair)
    best, _ = lmlab.compare(pair, file=text_file).rows
    assert best["model"] == "fourgram"
    assert best["input/bits_per_byte"] == lmlab.load(pair[1]).score_file(text_file).bits_per_byte


@pytest.mark.parametrize("on_file", [False, True])
def test_a_tokenizer_that_loses_text_is_never_ranked_beside_another(runs, text_file, on_file):
    with pytest.raises(LmlabError, match="different ways"):
        lmlab.compare([runs["words"], runs["gpt"]], file=text_file if on_file else None)


def test_runs_that_hid_other_shares_compare_since_their_figures_are_under_one(small, tmp_path):
    job = [*small, "model=bert", "budget.steps=1"]
    runs = [lmlab.train([*job, f"masking.share={share}", f"run_dir={tmp_path}/{share}"]) for share in (0.1, 0.4)]
    assert len(lmlab.compare(runs).rows) == 2


def test_a_continued_denoiser_is_ranked_by_the_noise_that_it_keeps(small, tmp_path):
    def train(name, *job):
        return lmlab.train([*job, "budget.steps=1", f"run_dir={tmp_path / name}"])

    t5, bart = (train(name, *small, f"model={name}") for name in ("t5", "bart"))
    data = [own for own in small if own.startswith(("data", "trainer"))]
    more = [
        train(f"{run.path.name}2", *data, "model=pretrained", f"model.source={run.path}", "task=denoise")
        for run in (t5, bart)
    ]
    assert len(lmlab.compare([t5, more[0]]).rows) == 2
    with pytest.raises(LmlabError, match="kind of noise"):
        lmlab.compare(more)


def test_an_n_gram_gains_from_just_the_context_that_it_reads(runs):
    curves = lmlab.compare([runs["fourgram"], runs["gpt"]]).context
    counts = curves["fourgram"]
    assert counts[1] > counts[2] > counts[4] == counts[256] and max(curves[runs["gpt"].name]) == 32
    assert counts[4] == pytest.approx(figure(runs["fourgram"]), rel=0.1)


def test_without_the_cache_there_is_all_but_the_chart_of_context(runs, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("LMLAB_CACHE", str(tmp_path))
    page = lmlab.compare([runs["fourgram"], runs["gpt"]], "The").save(tmp_path / "a.html").read_text("utf-8")
    assert "One prompt" in page and "How far back" not in page and "not in this cache" in caplog.text


def test_the_command_gives_a_table_a_csv_file_and_a_page(runs, tmp_path, in_empty_folder):
    named = shutil.copytree(runs["fourgram"], "=1+1")
    out = "\n".join(invoke("compare", named, runs["gpt"], "--prompt", "<i>The").lines)
    (folder,) = tmp_path.glob("reports/*")
    text = lmlab.load(runs["gpt"]).generate("<i>The", max_tokens=60, temperature=0.8, seed=0).text
    assert f"{figure(runs['gpt']):.4g}" in out and json.dumps(text, ensure_ascii=False) in out
    rows = csv.DictReader((folder / "comparison.csv").read_text("utf-8-sig").splitlines())
    assert {row["model"]: float(row["val/bits_per_byte"]) for row in rows}["'=1+1"] == figure(runs["fourgram"])
    page = (folder / "report.html").read_text("utf-8")
    assert page.count("<img") == 2 and "&lt;i&gt;The" in page and "<i>" not in page


def test_no_run_is_overwritten_and_what_is_no_run_is_named(runs, tmp_path):
    for place in (runs["gpt"], runs["gpt"] / "history.csv", runs["gpt"] / "model/model.json"):
        with pytest.raises(LmlabError, match="overwrite a file of a run"):
            lmlab.compare(runs["gpt"]).save(place)
    with pytest.raises(LmlabError, match="neither a run nor a sweep"):
        lmlab.compare([runs["gpt"], tmp_path])


def test_the_table_needs_no_torch(runs):
    assert "torch" not in imported_by("import lmlab; print(lmlab.compare(sys.argv[1:]))", runs["gpt"], runs["fourgram"])


def test_compute_is_six_times_the_weights_that_a_token_meets_and_its_attention(runs):
    network = lmlab.load(runs["gpt"]).parts.network
    weights = sum(weight.numel() for name, weight in network.named_parameters() if "embedding" not in name)
    each = figure(runs["gpt"], "train/flops") / figure(runs["gpt"], "train/tokens")
    assert math.isclose(each, 6 * weights + 2 * 12 * 32 * 32, rel_tol=0.02)


def test_an_experiment_that_is_a_sweep_needs_no_flag_and_ends_with_the_page(text_file, tmp_path):
    job = ["experiment=classroom", "data=files", f"data.train={text_file}", "model=ngram,nnlm", "budget.steps=2"]
    run = lmlab.train([*job, f"run_dir={tmp_path}"])
    assert run.metrics["val/bits_per_byte"] == figure(tmp_path / "model-ngram") < figure(tmp_path / "model-nnlm")
    assert "How far back each looks" in (tmp_path / "report.html").read_text("utf-8")
