import json

import numpy as np
import pytest
from tests.commands import imported_by, invoke

import lmlab


@pytest.fixture
def command(tmp_path):
    """Run a command on a small GloVe file, and give its output's lines or its error."""
    (tmp_path / "glove.txt").write_text("king 1 1\nman 1 0\nwoman -1 0\nqueen -1 1\n猫 0.1 -1\n", "utf-8")

    def run(verb, *args, lines=None):
        if lines is not None:
            (tmp_path / "in.txt").write_text(lines, "utf-8")
            args += ("--input", str(tmp_path / "in.txt"))
        ended = invoke(verb, tmp_path / "glove.txt", *args)
        return ended.code or (ended.rows if "--json" in args else ended.lines)

    return run


def test_neighbors_does_arithmetic_and_names_a_word_that_it_lacks(command):
    [best] = command("neighbors", "king - man + woman", "--top", "1", "--json")
    assert best == {"word": "queen", "similarity": pytest.approx(0.9597, abs=1e-4)}
    assert command("neighbors", "--top", "1", lines="Man\nzebra\nwoman\n") == [
        "Man\tking\t0.7071",
        "woman\tqueen\t0.7071",
    ]
    assert '"zebra"' in command("neighbors", "zebra")


def test_embed_gives_a_line_for_each_line(command):
    assert command("embed", lines="King, man\n\nzebra\n猫\n") == ["1 0.5", "0 0", "0 0", "0.1 -1"]
    assert command("embed", '"猫"', "--json") == [{"text": '"猫"', "vector": [0.1, -1]}]


def test_embed_gives_each_words_vector_on_request(command):
    assert command("embed", "--tokens", lines="king zebra\n\n") == ["king\t1 1", "zebra\t0 0", "", ""]
    assert command("embed", "", "--tokens", "--json") == [{"text": "", "tokens": [], "vector": []}]
    [row] = command("embed", "king man", "--tokens", "--json")
    assert row == {"text": "king man", "tokens": ["king", "man"], "vector": [[1, 1], [1, 0]]}


def test_similarity_is_the_cosine_of_two_arguments_or_of_each_lines_pair(command):
    assert command("similarity", "man", "woman") == ["-1.0000"]
    assert command("similarity", "--json", lines="man\tman\nman\tzebra\n") == [{"similarity": 1}, {"similarity": None}]
    assert "second text" in command("similarity", "man")
    assert "Line 2" in command("similarity", lines="man\tman\nman man\n")


@pytest.mark.parametrize("tokenizer", [[], ["tokenizer=bpe", "tokenizer.size=300"]])
def test_a_run_is_queried_without_heavy_libraries(text_file, tmp_path, tokenizer):
    settings = ["model=word2vec", "model.width=20", "data=files", f"data.train={text_file}", "budget.epochs=2"]
    run = lmlab.train([*settings, *tokenizer, f"run_dir={tmp_path / 'run'}"])
    assert json.loads((run.path / "metrics.json").read_bytes())["test/analogy_coverage"] == 0
    code = "import lmlab; m = lmlab.load(sys.argv[1]); m.embed('the cat'); assert len(m.neighbors('cat', top=3)) == 3"
    assert not imported_by(code, run.path) & {"torch", "numba", "gensim", "hydra"}


def test_a_networks_embedding_table_has_neighbors(trained_run):
    cosines = [neighbor.similarity for neighbor in lmlab.load(trained_run).neighbors("cat", top=5)]
    assert len(cosines) == 5
    assert (np.diff(cosines) <= 0).all()
