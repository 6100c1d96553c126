import pytest

from lmlab import LmlabError
from lmlab.data.addition import sums
from lmlab.data.records import final_answer
from lmlab.run import prepare


@pytest.mark.parametrize("steps", [True, False])
def test_the_sums_are_right_and_different(steps):
    records = sums(3, 2, steps, 500, 0)
    assert len(set(records)) == len(records) > 400
    for (_, problem), (_, answer) in (record.messages for record in records):
        assert int(final_answer(answer)) == sum(map(int, problem[:-1].split("+"))) and answer.count("=") == 6 * steps


@pytest.mark.parametrize("setting", ["data.train=a.csv", "data.val=a.csv", "data.source=a"])
def test_files_are_refused_and_not_ignored(setting):
    with pytest.raises(LmlabError, match="reads no files"):
        prepare(["experiment=addition", setting])
