import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lmlab.data import TokenStore
from lmlab.data.windows import Lanes, LikeLengths, Windows, spread_windows


def counting_store(folder, targets):
    """Each token is its own place in the stream."""
    np.arange(targets + 1, dtype="<u2").tofile(folder / "tokens")
    return TokenStore(folder / "tokens", "<u2", 1, 1, 1, "")


@settings(max_examples=60)
@given(st.integers(1, 1003), st.integers(1, 70), st.integers(0, 99))
def test_an_epoch_has_every_token_as_a_target_of_the_one_before(tmp_path_factory, targets, context, seed):
    store = counting_store(tmp_path_factory.mktemp("store"), targets)
    windows = Windows(store, context, batch_size=-(-targets // context), seed=seed)
    for epoch in range(3):
        inputs, wanted = windows.batch(epoch)
        assert np.array_equal(inputs + 1, wanted)
        assert set(wanted.flat) == set(range(1, targets + 1))


def test_the_order_depends_on_the_seed_and_not_on_the_batch_size_or_on_earlier_calls(tmp_path):
    store = counting_store(tmp_path, 1000)
    small, large = Windows(store, 8, 50, seed=1), Windows(store, 8, 150, seed=1)
    backwards = [small.batch(step)[0] for step in (2, 1, 0)]
    assert np.array_equal(np.concatenate(backwards[::-1]), large.batch(0)[0])
    assert not np.array_equal(Windows(store, 8, 150, seed=2).batch(0)[0], large.batch(0)[0])


def test_epochs_are_shuffled_and_unlike_each_other(tmp_path):
    windows = Windows(counting_store(tmp_path, 8000), context=8, batch_size=1000, seed=0)
    orders = [np.arange(1000), *(windows.batch(epoch)[0][:, 0] for epoch in range(3))]
    assert np.abs(np.corrcoef(orders) - np.eye(4)).max() < 0.15


@pytest.mark.parametrize("targets", [3, 96, 1003])
def test_each_lane_goes_on_where_it_stopped_and_together_they_cover_the_text(tmp_path, targets):
    lanes = Lanes(counting_store(tmp_path, targets), context=8, batch_size=4, seed=0)
    read = np.concatenate([lanes.batch(step)[1] for step in range(-(-targets // 32))], 1)
    assert np.array_equal(read[:, :-1] % targets + 1, read[:, 1:])
    assert set(read.flat) == set(range(1, targets + 1))


@pytest.mark.parametrize(("limit", "count"), [(80, 80), (10**6, 1003)])
def test_validation_windows_span_the_split_without_repeats(tmp_path, limit, count):
    targets = np.concatenate([window[1:] for window in spread_windows(counting_store(tmp_path, 1003), 8, limit)])
    assert len(set(targets)) == len(targets) == count
    assert targets.max() > 880


@given(st.lists(st.integers(1, 300), min_size=1, max_size=80), st.integers(1, 900))
def test_an_epoch_of_batches_by_tokens_visits_each_example_once(lengths, tokens):
    order = LikeLengths(np.array(lengths), tokens, 0)
    batches = [order.batch(step) for step in range(order.count, 2 * order.count)]
    assert all(map(len, batches)) and sorted(np.concatenate(batches)) == list(range(len(lengths)))


def test_batches_have_their_tokens_and_like_lengths_and_differ_between_epochs():
    lengths = np.random.default_rng(0).integers(5, 80, 4000)
    order = LikeLengths(lengths, 2000, 0)
    batches = [order.batch(step) for step in range(2 * order.count)]
    assert all(abs(lengths[batch].sum() - 2000) < 100 for batch in batches)
    assert np.median([lengths[batch].max() / lengths[batch].min() for batch in batches]) < 1.6
    assert len(set(map(frozenset, batches))) == len(batches)
    assert (LikeLengths(lengths, 2000, 0).batch(100) == batches[100]).all()
