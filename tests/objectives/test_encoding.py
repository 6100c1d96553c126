"""The objectives alone, with a character tokenizer, and an oracle in place of a network."""

import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lmlab import LmlabError
from lmlab.data.records import Labelled, Question, Span, Tagged
from lmlab.interfaces import Frame
from lmlab.objectives.head import HeadSpec
from lmlab.objectives.objective import windows
from lmlab.objectives.rows import Tally
from lmlab.objectives.task_model import OBJECTIVES
from lmlab.text.vocabulary import CharTokenizer

TOKENIZER = CharTokenizer.train(["abcdefghijklmnopqrstuvwxyz 猫在垫子上？"], None)
FRAME = Frame((1,), (1, 1), (1,))


def encoded(task, record, length, **options):
    objective, tally = OBJECTIVES[task](HeadSpec(task, FRAME, length, **options)), Tally()
    rows = objective.encode([record], TOKENIZER, tally)
    assert all(len(row.ids) <= length for row in rows)
    return objective, rows, tally


@given(st.integers(0, 200), st.integers(2, 40))
def test_windows_cover_everything_and_hold_any_span_of_a_third_of_their_size(count, room):
    found = windows(count, room)
    assert all(len(window) == min(room, count) for window in found)
    for start in range(count):
        assert any(start in window and min(count - 1, start + room // 3) in window for window in found)


@pytest.mark.parametrize(
    ("one", "other", "kept"), [(3, 30, (3, 9)), (30, 2, (10, 2)), (30, 20, (6, 6)), (5, 7, (5, 7))]
)
def test_of_a_pair_that_is_too_long_the_longer_text_is_cut_and_that_is_counted(one, other, kept):
    _, [row], tally = encoded("classify", Labelled("a" * one, "b" * other, ("x",)), 16, labels=("x", "y"))
    a, b = TOKENIZER.encode("ab")
    assert row.ids == [1, *[a] * kept[0], 1, 1, *[b] * kept[1], 1]
    assert row.ids[row.second - 1 : row.second + 1] == [1, b]
    assert tally.notes.total() == (kept != (one, other))


@given(st.lists(st.text("abc", min_size=1, max_size=25), max_size=30), st.sampled_from(["first", "last"]))
def test_every_word_is_tagged_once_at_its_own_piece_however_long_the_text(words, pooling):
    words = [word + "xy"[index % 2] for index, word in enumerate(words)]
    record = Tagged(tuple(words), tuple(word[-1] for word in words))
    objective, rows, _ = encoded("tag", record, 12, labels=("x", "y"), pooling=pooling)
    read = [TOKENIZER.decode([row.ids[place]]) for row in rows for place in row.places]
    assert read == [word[-1] if pooling == "last" else " " if index else word[0] for index, word in enumerate(words)]
    oracle = [torch.eye(2)[row.target] for row in rows]
    assert objective.read(record, rows, oracle).tags == record.tags


@given(
    st.integers(0, 80), st.integers(0, 80), st.sampled_from(["cat", "猫", "a b"]), st.sampled_from(["first", "last"])
)
def test_an_answer_is_found_wherever_it_lies_in_a_long_context(before, after, answer, pooling):
    record = Question("why？", "z" * before + answer + "z" * after, (Span(answer, before),))
    objective, rows, tally = encoded("qa", record, 24, pooling=pooling)
    oracle = [30.0 * torch.eye(len(row.places))[list(row.target)].T for row in rows]
    found = objective.read(record, rows, oracle)
    assert (found.answer, found.start, found.end) == (answer, before, before + len(answer))
    assert found.probability == pytest.approx(1)
    assert objective.loss(torch.cat(oracle), rows) < 1e-6
    assert not tally.notes


@pytest.mark.parametrize("pooling", ["first", "last"])
@pytest.mark.parametrize("answers", [(Span("xy", 6),), ()])
def test_a_crop_is_the_row_of_a_shorter_context_with_the_same_answer(answers, pooling):
    context, found = "abcabcxyabca", set()
    objective, [row], _ = encoded("qa", Question("why", context, answers), 24, pooling=pooling)
    for seed in range(300):
        crop = objective.cropped(row, random.Random(seed))
        found.add(edges := (crop.origin[0][0], crop.origin[-1][1]))
        moved = tuple(Span(span.text, span.start - edges[0]) for span in answers)
        _, [expected], _ = encoded("qa", Question("why", context[slice(*edges)], moved), 24, pooling=pooling)
        assert (crop.ids, crop.places, crop.target) == (expected.ids, expected.places, expected.target)
    assert not answers or found == {(first, last) for first in range(7) for last in range(8, 13)}


@pytest.mark.parametrize("abstains", [False, True])
def test_only_a_model_that_saw_unanswerable_questions_abstains(abstains):
    record = Question("why", "abc def")
    objective, [row], _ = encoded("qa", record, 24, abstains=abstains)
    assert row.target == (0, 0)
    assert bool(objective.read(record, [row], [torch.eye(len(row.places))[[0, 0]].T]).answer) != abstains


def test_an_answer_longer_than_a_window_is_counted_and_not_trained_on():
    _, rows, tally = encoded("qa", Question("why", "a" * 60, (Span("a" * 40, 5),)), 24)
    assert tally.notes == {"answers that no window holds": 1}
    assert not any(row.terms for row in rows)


def test_a_length_that_leaves_no_room_is_refused():
    with pytest.raises(LmlabError, match="no room for text"):
        encoded("classify", Labelled("a", "b"), 5, labels=("x", "y"))
