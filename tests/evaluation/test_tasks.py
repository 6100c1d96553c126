import math
import random
from collections import Counter
from dataclasses import astuple
from types import SimpleNamespace

import pytest
from scipy import stats
from sklearn import metrics

from lmlab.data.records import Labelled, Question, Rated, Span, Tagged
from lmlab.errors import LmlabError
from lmlab.evaluation.answers import score_answer
from lmlab.evaluation.entities import chunks, marks_entities
from lmlab.evaluation.tasks import METRICS, UNSEEN, evaluate
from lmlab.interfaces import Frame
from lmlab.objectives.head import HeadSpec
from lmlab.objectives.outcomes import Answer, Classes, Outcomes, Tags


def report(task, records, each, loss=0.5, **head):
    spec = HeadSpec(task, Frame((), (), ()), 8, **head)
    outcomes = Outcomes(each, loss, Counter({"cut short": 2}), oov_rate=0.1)
    result = evaluate(SimpleNamespace(spec=spec, predict=lambda _: outcomes), records)
    assert list(result.metrics) == [*METRICS[task][loss is None :], "oov_rate"]
    assert (result.metrics["oov_rate"], result.notes["cut short"]) == (0.1, 2)
    return result


def tagging(right, predicted, labels):
    records = [Tagged(tuple(tags.split()), tuple(tags.split())) for tags in right]
    return report("tag", records, [Tags(tuple(tags.split()), ()) for tags in predicted], labels=tuple(labels.split()))


@pytest.mark.parametrize("task", ["classify", "tag"])
def test_classes_and_plain_tags_are_scored_as_by_scikit_learn(task):
    draw = random.Random(0)
    right, predicted = draw.choices(["好", "b", "new"], k=200), draw.choices(["好", "b", "never right"], k=200)
    labels, names = ("好", "b", "absent", "never right"), ["好", "b", "never right", "new"]
    if task == "classify":
        records, each = [Labelled("", None, (x,)) for x in right], [Classes((x,), {}) for x in predicted]
    else:
        records, each = [Tagged(tuple(right), tuple(right))], [Tags(tuple(predicted), ())]
    result = report(task, records, each, labels=labels)
    assert result.metrics["accuracy"] == metrics.accuracy_score(right, predicted)
    assert result.metrics["f1"] == pytest.approx(metrics.f1_score(right, predicted, average="macro"))
    expected = metrics.precision_recall_fscore_support(right, predicted, labels=names, zero_division=0)
    assert list(result.classes) == list(result.confusion) == names
    assert [astuple(x) for x in result.classes.values()] == list(map(pytest.approx, zip(*expected, strict=True)))
    matrix = [[result.confusion[one].get(other, 0) for other in names] for one in names]
    assert matrix == metrics.confusion_matrix(right, predicted, labels=names).tolist()
    assert result.notes[UNSEEN] == right.count("new")


def test_multiple_labels_are_scored_as_by_scikit_learn():
    draw = random.Random(0)
    right, predicted = ([[draw.random() < 0.3 for _ in "abc"] for _ in range(200)] for _ in range(2))

    def named(row):
        return tuple(name for name, has in zip("abc", row, strict=True) if has)

    records, each = [Labelled("", None, named(row)) for row in right], [Classes(named(row), {}) for row in predicted]
    result = report("classify", records, each, labels=tuple("abc"), multiple=True)
    assert result.metrics["accuracy"] == metrics.accuracy_score(right, predicted)
    assert result.metrics["f1"] == pytest.approx(metrics.f1_score(right, predicted, average="macro"))


def test_correlations_with_ties_are_scipys():
    draw = random.Random(0)
    right = [float(draw.randrange(5)) for _ in range(100)]
    scores, records = [round(score + draw.gauss(0, 2)) for score in right], [Rated("", "", score) for score in right]
    result = report("similarity", records, scores, loss=None).metrics
    assert result["spearman"] == pytest.approx(stats.spearmanr(right, scores)[0])
    assert result["pearson"] == pytest.approx(stats.pearsonr(right, scores)[0])
    for undefined in ([1.0] * 100, [math.nan, *scores[1:]]):
        assert math.isnan(report("similarity", records, undefined).metrics["spearman"])


@pytest.mark.parametrize(
    "tags",
    [
        "B-PER I-PER I-PER B-PER O B-my-type B-LOC I-LOC",
        "I-PER I-PER I-PER B-PER O I-my-type I-LOC I-LOC",
        "B-PER I-PER E-PER S-PER O S-my-type B-LOC E-LOC",
        "B-PER I-PER L-PER U-PER O U-my-type B-LOC L-LOC",
        "B_PER M_PER E_PER S_PER O S_my-type B_LOC E_LOC",
        "I-PER I-PER E-PER I-PER O I-my-type I-LOC I-LOC",
    ],
    ids=["BIO", "IOB1", "BIOES", "BILOU", "BMES", "IOE"],
)
def test_every_scheme_spells_the_same_entities(tags):
    assert marks_entities(tags.split())
    assert chunks(tags.split()) == [("PER", 0, 3), ("PER", 3, 4), ("my-type", 5, 6), ("LOC", 6, 8)]


def test_plain_tags_are_told_from_schemes():
    assert marks_entities("BMES")
    assert not any(map(marks_entities, [["NOUN", "X", "SYM"], ["NN-TL", "IN", "-LRB-"], list("NVOSL"), ["L", "U"]]))


def test_an_entity_counts_only_if_its_type_and_both_ends_are_right():
    right = ["B-PER I-PER O B-LOC", "I-LOC O B-PER", "B-NEW"]
    predicted = ["B-PER O O B-LOC", "B-LOC B-LOC B-LOC", "O"]
    result = tagging(right, predicted, "O B-PER I-PER B-LOC I-LOC")
    assert result.metrics["f1"] == pytest.approx(2 * 2 / (5 + 5))
    assert result.metrics["accuracy"] == 3 / 8
    assert {name: astuple(figures) for name, figures in result.classes.items()} == {
        "PER": (0, 0, 0, 2),
        "LOC": (0.5, 1, pytest.approx(2 / 3), 2),
        "NEW": (0, 0, 0, 1),
    }
    assert result.confusion["PER"] == {"PER": 1, "O": 1, "LOC": 1}
    assert tagging(["O"], ["O"], "O B-PER").metrics["f1"] == 0


@pytest.mark.parametrize(
    ("question", "answer", "right", "expected"),
    [
        ("Who?", "the  Denver Broncos!", ["Broncos", "Denver Broncos"], (1, 1)),
        ("Who?", "an old, old theatre", ["old theatre house"], (0, 2 / 3)),
        ("When?", "1914–18", ["1914-18"], (0, 0)),  # The official script knows only ASCII's punctuation.
        ("Who?", "", ["Denver"], (0, 0)),
        ("Who?", "", [], (1, 1)),
        ("Who?", "Denver", [], (0, 0)),
        ("谁？", "《红楼梦》。", ["红楼梦"], (1, 1)),
        ("哪里？", "北京大学", ["北京"], (0, 2 / 3)),
        ("多少？", "３０８分", ["308 分"], (1, 1)),
        ("什么？", "维生素A", ["维生素 B12"], (0, 3 / 4)),
        ("谁？", "“Kurt Coleman”", ["kurt coleman"], (1, 1)),
    ],
)
def test_answers_are_scored_as_worked_out(question, answer, right, expected):
    asked = Question(question, "", tuple(Span(text, 0) for text in right))
    assert score_answer(answer, asked) == pytest.approx(expected)


def test_questions_are_averaged_and_unanswerable_ones_noted():
    records = [Question("?", "", (Span("x y", 0),)), Question("?", "", (Span("x", 0),)), Question("?", "")]
    result = report("qa", records, [Answer("x", 0, 1, 1.0)] * 3)
    assert (result.metrics["exact_match"], result.metrics["f1"]) == pytest.approx((1 / 3, 5 / 9))
    assert result.notes.total() == 3
    with pytest.raises(LmlabError, match="no examples"):
        report("qa", [], [])
