"""A run's config.yaml: what was trained on what, and so whether a job may go on in that folder."""

import platform
import secrets
from collections.abc import Iterator
from importlib import metadata
from typing import Any

import yaml

from lmlab.config import Values
from lmlab.errors import LmlabError
from lmlab.files import replace_file
from lmlab.training.folder import RunFolder

_LIBRARIES = ("lmlab", "torch", "lightning", "hydra-core", "sentencepiece", "numpy")
_FACTS = ("id", "fingerprint", "held_out", "hardware", "versions")
_PLACING = ("device", "devices", "nodes", "strategy")  # what trainer=NAME chooses
# These do not define a run. The fingerprint speaks for data and tokenizer, wherever the files now lie.
_FREE = ("run_dir", "resume", "page", "trainer", "logger", "size", "data", "tokenizer")


def to_yaml(values: Values) -> str:
    return yaml.safe_dump(values, allow_unicode=True, sort_keys=False)


def write(folder: RunFolder, values: Values, fingerprint: str, held_out: Values, hardware: str) -> None:
    """A run keeps its id when its budget changes."""
    run_id = read(folder)["id"] if folder.config.exists() else secrets.token_hex(8)
    installed = {
        distribution.name: distribution.version
        for name in _LIBRARIES
        for distribution in metadata.distributions(name=name)
    }
    versions = {"python": platform.python_version()} | installed
    facts = dict(zip(_FACTS, [run_id, fingerprint, held_out, hardware, versions], strict=True))
    with replace_file(folder.config) as draft:
        draft.write_bytes(to_yaml(values | {"resume": None} | facts).encode())


def resumed(folder: RunFolder, values: Values, overrides: list[str]) -> Values:
    """The stored settings of `resume=`, with the hardware, the logger and the budget that were given anew."""
    stored = {key: value for key, value in read(folder).items() if key not in _FACTS}
    for key in (override.partition("=")[0] for override in overrides):
        group, _, name = key.partition(".")
        if group == "trainer":
            stored["trainer"] |= {part: values["trainer"][part] for part in ([name] if name else _PLACING)}
        elif group == "logger":
            if name:
                stored["logger"][name] = values["logger"][name]
            elif stored["logger"]["kind"] != values["logger"]["kind"]:
                stored["logger"] = values["logger"]
        elif group == "budget" and name in values["budget"].keys() - {"default"}:
            stored["budget"] = values["budget"] | {"default": stored["budget"]["default"]}
        elif key != "resume":
            raise LmlabError(f"resume= goes on with the run's own settings, so {key} can't be given with it")
    return stored | dict.fromkeys(["run_dir", "resume"], str(folder.path))


def recipe(stored: Values) -> str:
    """Equal for runs that differ only by their seed."""
    apart = {*_FACTS, *_FREE, "seed"} - {"fingerprint", "trainer"}
    return repr({key: value for key, value in stored.items() if key not in apart})


def extends(folder: RunFolder, values: Values) -> bool:
    """Whether they give the folder's run another budget."""
    return bool(values["resume"]) and read(folder)["budget"] != values["budget"]


def check_settings(folder: RunFolder, values: Values) -> None:
    """Refuse a folder that holds anything but a run with these settings."""
    if folder.config.is_file():
        stored, free = read(folder), (*_FREE, "budget") if values["resume"] else _FREE
        defining = {key: value for key, value in values.items() if key not in free}
        # These decide which model is kept.
        defining["trainer"] = {key: values["trainer"][key] for key in ("validations", "val_tokens", "patience")}
        for key, value in defining.items():
            for name, old, new in _differences(key, stored.get(key), value):
                way = "Choose another run_dir" + ", or extend it with resume=" * (key == "budget")
                raise LmlabError(f"{folder.path} holds a run with {name}={old}, not {new}. {way}")
    elif folder.path.exists() and not folder.is_vacant():
        raise LmlabError(f"{folder.path} is neither an empty folder nor a run. Choose another run_dir")


def check_data(folder: RunFolder, fingerprint: str) -> None:
    if folder.config.is_file() and read(folder)["fingerprint"] != fingerprint:
        raise LmlabError(
            f"{folder.path} holds a run on other data, or with another tokenizer or source. Choose another run_dir"
        )


def read(folder: RunFolder) -> Values:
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
