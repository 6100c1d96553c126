from pathlib import Path

import lmlab.conf
import pytest
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from lmlab.data import DataSpec, prepare
from lmlab.data.examples import prepare_examples
from lmlab.specs import parse
from lmlab.text import TokenizerSpec


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    """These tests look into the cache, so each has one to itself."""
    monkeypatch.setenv("LMLAB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def preset():
    """The values of one file in conf/, with those that it inherits."""
    known = {}

    def values(group, name):
        if (group, name) not in known:
            with initialize_config_dir(str(Path(lmlab.conf.__file__).parent), version_base=None):
                known[group, name] = OmegaConf.to_container(compose(overrides=[f"+{group}={name}"])[group])
        return known[group, name]

    return values


@pytest.fixture
def corpus(preset):
    """`prepare`, with the data's keys as keywords and the tokenizer's in `pieces`."""

    def make(data="files", tokenizer="char", pieces=None, **keys):
        keys = {key: str(value) if isinstance(value, Path) else value for key, value in keys.items()}
        return prepare(
            parse(DataSpec, preset("data", data) | keys, "data"),
            parse(TokenizerSpec, preset("tokenizer", tokenizer) | (pieces or {}), "tokenizer"),
        )

    return make


@pytest.fixture
def examples(preset):
    """`prepare_examples`, with the data's keys as keywords."""

    def make(task="classify", data="files", **keys):
        keys = {key: str(value) if isinstance(value, Path) else value for key, value in keys.items()}
        return prepare_examples(parse(DataSpec, preset("data", data) | {"holdout": 0.1} | keys, "data"), task)

    return make


@pytest.fixture
def records():
    """The texts of a corpus's training, validation and test splits, decoded from their tokens."""

    def decode(corpus):
        splits = []
        for store in (corpus.train, corpus.val, corpus.test):
            ids = [] if store is None else store.tokens.tolist()
            ends = [0] + [index for index, token in enumerate(ids) if index and token == corpus.tokenizer.specials.eos]
            splits.append([corpus.tokenizer.decode(ids[ends[n] : ends[n + 1]]) for n in range(len(ends) - 1)])
        return splits

    return decode
