import gc
import logging
import random
import signal

import pytest
from hypothesis import settings

import lmlab
from lmlab.messages import warn_once
from lmlab.resources import collect_seldom

WORDS = ["the", "cat", "dog", "sat", "on", "a", "mat", "log", "and", "saw", "bird", "猫", "坐在", "垫子上"]

settings.register_profile("repeatable", derandomize=True, deadline=None)
settings.load_profile("repeatable")

# A file stays in one process, so the long ones start first and the short ones even out the end.
LONGEST = ["ranks", "docs", "sweeps", "assistants", "notebooks", "translation", "finetuning", "benchmarks", "run"]
LONGEST += ["resume", "pairings", "pretraining", "hardware", "comparison", "signals"]

collect_seldom()


def pytest_collection_modifyitems(items):
    places = {f"test_{name}": place for place, name in enumerate(LONGEST)}
    items.sort(key=lambda item: (places.get(item.path.stem, len(places)), item.path))
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LMLAB_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell's background jobs start with Ctrl-C ignored, and the tests that send it would never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def audible(caplog):
    """What a test hears must not depend on whether an earlier one has run a command, which sets the level."""
    caplog.set_level(logging.INFO, "lmlab")
    warn_once.cache_clear()


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def text_file(tmp_path_factory):
    """Sentences in which each word is followed by one of two others, so that there is something to learn."""
    draw, lines = random.Random(0), []
    for _ in range(1500):
        places = [draw.randrange(len(WORDS))]
        places += [0] * 7
        for index in range(1, len(places)):
            places[index] = (places[index - 1] + draw.choice([1, 3])) % len(WORDS)
        lines.append(" ".join(WORDS[place] for place in places).capitalize() + ".\n")
    path = tmp_path_factory.mktemp("text") / "text.txt"
    path.write_text("".join(lines), encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def small(text_file):
    """Overrides for a run that takes a moment."""
    shape = ["model.width=32", "model.context=32", "batch_size=8", "tokenizer.size=300"]
    return ["data=files", f"data.train={text_file}", *shape, "trainer=cpu", "trainer.precision=float32"]


@pytest.fixture(scope="session")
def trained_run(small, cache, tmp_path_factory):
    return lmlab.train([*small, "budget.steps=80", f"run_dir={tmp_path_factory.mktemp('runs') / 'small'}"]).path
