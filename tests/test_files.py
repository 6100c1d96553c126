import pytest
from tests.files import save

from lmlab.files import publish


def test_a_folder_is_replaced_whole_or_not_at_all(tmp_path):
    with publish(tmp_path / "out") as draft:
        save(draft / "first", "1")
    with pytest.raises(KeyboardInterrupt), publish(tmp_path / "out") as draft:
        save(draft / "half", "2")
        raise KeyboardInterrupt
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "first"]
    with publish(tmp_path / "out") as draft:
        save(draft / "third", "3")
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "third"]
