import pytest
from tests.hf.own_models import learn


@pytest.fixture(scope="session")
def pieces():
    return learn("bpe")
