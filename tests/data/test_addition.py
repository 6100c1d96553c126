import pytest

from lmlab.data.addition import sums
from lmlab.data.records import final_answer


@pytest.mark.parametrize("steps", [True, False])
def test_the_sums_are_right_and_different(steps):
    records = sums(3, 2, steps, 500, 0)
    assert len(set(records)) == len(records) > 400
    for (_, problem), (_, answer) in (record.messages for record in records):
        assert int(final_answer(answer)) == sum(map(int, problem[:-1].split("+"))) and answer.count("=") == 6 * steps
