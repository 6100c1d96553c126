"""A run's config.yaml: what was trained on what, and so whether a job may go on in that folder."""

import platform
from collections.abc import Iterator
from importlib import metadata
from typing import Any

import yaml

from lmlab.config import Values
from lmlab.errors import LmlabError
from lmlab.files import replace_file
from lmlab.training.folder import RunFolder

_LIBRARIES = ("lmlab", "torch", "lightning", "hydra-core", "sentencepiece", "numpy")
_FACTS = ("fingerprint", "hardware", "versions")
# These do not define a run. The fingerprint speaks for data and tokenizer, wherever the files now lie.
_FREE = ("run_dir", "resume", "trainer", "logger", "size", "data", "tokenizer")


def to_yaml(values: Values) -> str:
    return yaml.safe_dump(values, allow_unicode=True, sort_keys=False)


def write(folder: RunFolder, values: Values, fingerprint: str, hardware: str) -> None:
    installed = {
        distribution.name: distribution.version
        for name in _LIBRARIES
        for distribution in metadata.distributions(name=name)
    }
    facts = dict(zip(_FACTS, [fingerprint, hardware, {"python": platform.python_version()} | installed], strict=True))
    with replace_file(folder.config) as draft:
        draft.write_bytes(to_yaml(values | facts).encode())


def resumed(folder: RunFolder, values: Values, overrides: list[str]) -> Values:
    """The stored settings of `resume=`, with the `trainer` keys that were given anew."""
    stored = {key: value for key, value in _read(folder).items() if key not in _FACTS}
    for key in (override.partition("=")[0] for override in overrides):
        group, _, name = key.partition(".")
        if group == "trainer":
            name = name or "device"
            stored["trainer"][name] = values["trainer"][name]
        elif key != "resume":
            raise LmlabError(f"resume= goes on with the run's own settings, so {key} can't be given with it")
    return stored | {"run_dir": str(folder.path)}


def check_settings(folder: RunFolder, values: Values) -> None:
    """Refuse a folder that holds anything but a run with these settings."""
    if folder.config.is_file():
        stored = _read(folder)
        defining = {key: value for key, value in values.items() if key not in _FREE}
        # These decide which model is kept.
        defining["trainer"] = {key: values["trainer"][key] for key in ("validations", "val_tokens", "patience")}
        for key, value in defining.items():
            for name, old, new in _differences(key, stored.get(key), value):
                raise LmlabError(f"{folder.path} holds a run with {name}={old}, not {new}. Choose another run_dir")
    elif folder.path.exists() and not folder.is_vacant():
        raise LmlabError(f"{folder.path} is neither an empty folder nor a run. Choose another run_dir")


def check_data(folder: RunFolder, fingerprint: str) -> None:
    if folder.config.is_file() and _read(folder)["fingerprint"] != fingerprint:
        raise LmlabError(
            f"{folder.path} holds a run on other data, or with another tokenizer or source. Choose another run_dir"
        )


def _read(folder: RunFolder) -> Values:
    try:
        stored = yaml.safe_load(folder.config.read_bytes())
    except (OSError, yaml.YAMLError):
        stored = None
    if not isinstance(stored, dict) or "fingerprint" not in stored:
        raise LmlabError(f"{folder.path} is not a run: it has no config.yaml that lmlab wrote. Give another folder")
    return stored


def _differences(key: str, old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in new:
            yield from _differences(f"{key}.{name}", old.get(name), new[name])
    elif old != new:
        yield key, old, new
