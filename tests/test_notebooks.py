"""The course in notebooks/: it runs, it draws, and at full size it shows what its prose says."""

import ast
import io
import json
import re
from itertools import pairwise
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from matplotlib.figure import Figure

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(path):
    return [cell for cell in json.loads(path.read_text("utf-8"))["cells"] if cell["cell_type"] == "code"]


def draws(cell):
    return bool(re.search(r"plt\.show\(|plot_\w+\(|figure\(\)", "".join(cell["source"])))


def execute(cell, names):
    """The figures that a kernel would show: pyplot's, and the value of the last expression."""
    body = ast.parse("".join(line for line in cell["source"] if not line.startswith("%"))).body
    last = body.pop().value if isinstance(body[-1], ast.Expr) else ast.parse("None", mode="eval").body
    exec(compile(ast.Module(body, []), cell["id"], "exec"), names)
    value = eval(compile(ast.Expression(last), cell["id"], "eval"), names)
    figures = [*map(plt.figure, plt.get_fignums()), *[value] * isinstance(value, Figure)]
    plt.close("all")
    return figures


@pytest.fixture
def without_kernel(tmp_path, monkeypatch):
    plt.switch_backend("Agg")
    monkeypatch.setattr(plt, "show", lambda: None)
    monkeypatch.setenv("LMLAB_COURSE_SCALE", "0.01")
    monkeypatch.chdir(tmp_path)


@each_notebook
def test_notebook_is_kept_without_outputs(path):
    assert all(not cell["outputs"] and cell["execution_count"] is None for cell in code_cells(path))


@each_notebook
def test_notebook_runs_and_draws_at_a_small_budget(path, without_kernel):
    names, pictures = {}, 0
    for cell in code_cells(path):
        figures = execute(cell, names)
        assert bool(figures) == draws(cell)
        for figure in figures:
            assert any(axes.has_data() for axes in figure.axes)
            figure.savefig(io.BytesIO(), dpi=30)
        pictures += len(figures)
    assert pictures >= 2


def test_a_run_is_found_again_and_a_changed_budget_starts_anew(without_kernel, text_file):
    execute(code_cells(NOTEBOOKS[1])[0], names := {})
    job = f"model=nnlm model.width=8 tokenizer=word data=files data.train={text_file}"
    first, again, longer = (names["train"]("job", f"{job} budget.steps={steps}") for steps in (2, 2, 3))
    assert again == first
    assert longer.metrics["train/steps"] == 3


def rises(values):
    return all(a < b for a, b in pairwise(values))


def counting(zeros, perplexity, best_add_k, kneser_ney, ratios):
    assert zeros[0] == 0 and rises(zeros) and 0.4 < zeros[2] < 0.5
    assert rises(perplexity["add-one"])
    _, second, third, _, fifth = perplexity["Kneser-Ney"]
    assert 0.95 * third < fifth < third < second
    assert best_add_k > kneser_ney + 1
    assert max(ratios[:3]) < min(ratios[3:])


def word_vectors(preference, spearman, analogies):
    assert preference["Kneser-Ney"] == pytest.approx(1, abs=0.1) and preference["NNLM"] > 10
    assert rises(spearman[:4]) and spearman[-1] > 0.4
    assert 0 < analogies[-1] < 0.1


def recurrence_and_attention(one_letter, many_letters, speed):
    window = one_letter["NNLM, window of 8"]
    assert min(window[:3]) > 0.5 and max(window[3:]) < 0.3
    assert max(one_letter["plain RNN"][3:]) < 0.3 and min(one_letter["LSTM"]) > 0.95
    assert many_letters["LSTM"][0] > 0.95 and many_letters["LSTM"][-1] < 0.6
    assert min(many_letters["Transformer"]) > 0.9
    slowing = {name: own[-1] / own[0] for name, own in speed.items()}
    assert slowing["Transformer"] < slowing["LSTM"] and speed["Transformer"][-1] < speed["LSTM"][-1]


def elmo_and_bert(accuracy, fillings):
    for shares in accuracy.values():
        assert shares["word2vec"] == 0.5 and min(shares["ELMo"], shares["BERT"]) > 0.95
        assert max(shares["ELMo, untrained"], shares["BERT, untrained"]) < 0.7
    assert accuracy["before"]["ELMo, forward half"] > 0.95 and accuracy["after"]["ELMo, forward half"] < 0.65
    assert set(fillings["canoe"]) == {"bank", "shore", "stream"}
    assert set(fillings["cheque"]) == {"bank", "office", "vault"}


def gpt_and_scaling(ranking, best_sizes, best_so_far, foreseen, measured, losses, solved):
    assert ranking == ["ngram", "gpt", "lstm", "nnlm"]
    assert rises(best_sizes)
    assert foreseen == pytest.approx(measured, rel=0.05) and abs(foreseen - measured) < (best_so_far - measured) / 2
    assert rises(losses[::-1]) and losses[2] < 0.7 * losses[0]
    assert max(solved[:3]) < 0.05 and solved[-1] > 0.9


def instruction_tuning_and_rlhf(known, imitation, scores, alignment, rewards):
    assert known > 0.9
    assert imitation["wrong or rambling"]["base"] > 0.9 > 0.3 > imitation["wrong or rambling"]["SFT"]
    assert imitation["right"]["SFT from random weights"] < 0.05 and 0.25 < imitation["dodges"]["SFT"] < 0.7
    *in_order, false = scores.values()
    assert rises(in_order) and false == pytest.approx(in_order[-1], abs=0.5)
    for model in ("SFT, then PPO", "SFT, then DPO"):
        assert rewards[model] > rewards["SFT"] and alignment["dodges"][model] < 0.2
        assert alignment["right"][model] > 0.6
        assert alignment["wrong or rambling"][model] > 0


# The claims of each notebook, and their arguments in terms of its variables.
CLAIMS = [
    (counting, "zeros, perplexity, best_add_k, kneser_ney, ratios.tolist()"),
    (word_vectors, "preference, spearman, analogies"),
    (recurrence_and_attention, "one_letter, many_letters, speed"),
    (elmo_and_bert, "accuracy, fillings"),
    (
        gpt_and_scaling,
        "[row['model'] for row in comparison.rows], [fitted.best(flops).parameters for flops in BUDGETS], "
        "best_so_far, foreseen, larger['val/loss'], losses, solved",
    ),
    (instruction_tuning_and_rlhf, "known, imitation, scores, alignment, rewards"),
]


@pytest.mark.slow
@each_notebook
def test_notebook_shows_what_it_claims(path, tmp_path, monkeypatch):
    import nbclient
    import nbformat

    monkeypatch.delenv("LMLAB_COURSE_SCALE", raising=False)
    check, arguments = CLAIMS[NOTEBOOKS.index(path)]
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    notebook.cells.append(nbformat.v4.new_code_cell(f"import json\nprint(json.dumps([{arguments}]))"))
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)

    for cell in notebook.cells:
        if cell.cell_type == "code" and draws(cell):
            assert any("image/png" in output.get("data", {}) for output in cell.outputs)
    print(measured := "".join(output.text for output in notebook.cells[-1].outputs))
    check(*json.loads(measured))
