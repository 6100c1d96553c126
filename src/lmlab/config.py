"""From overrides, as typed, to plain values, through Hydra."""

import difflib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from lmlab.errors import LmlabError
from lmlab.files import conf_dir

Values = dict[str, Any]

_CONF = conf_dir()
# Their values are names, whatever they look like: Hydra would read 007 as 7, and a,b as a sweep.
_NAMES = re.compile(
    r"run_dir|resume|pairs\.prefix|model\.source|tokenizer\.(source|vocab)|data\.(train|val|test|dump|name|config|revision)"
    r"|data\.(text|text_pair|label|label_separator|source|target)"
)


def compose(overrides: Sequence[str], config_dir: Path | None = None) -> Values:
    if isinstance(overrides, str):
        raise LmlabError(f'Give the overrides as a list, such as ["model=gpt", "data=wiki"], not as "{overrides}"')
    arguments = [_for_hydra(override) for override in overrides]
    search = [] if config_dir is None else [f"hydra.searchpath=[{_quoted(f'file://{_own_folder(config_dir)}')}]"]
    try:
        return _compose(search + arguments)
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        if not error.options:
            raise LmlabError(str(error).splitlines()[0]) from None
        choices = ", ".join(option for option in error.options if not option.startswith("_"))
        raise LmlabError(f"{group}={name} is not known. Choose from {choices}") from None
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        if not (match := re.match(r"Could not override '([^']+)'", str(error))):
            cause = str(error) or str(error.__cause__)
            raise LmlabError(f"The settings can't be read: {' '.join(cause.split())}") from None
        choices_only = [argument for argument in arguments if (_CONF / argument.partition("=")[0]).is_dir()]
        known = [*_keys(_compose(search + choices_only)), "experiment"]
        close = difflib.get_close_matches(match[1], known, 1, 0.75)
        close = close or [key for key in known if key.rpartition(".")[2] == match[1].rpartition(".")[2]]
        hint = f"Did you mean {close[0]}?" if close else "`lmlab train --cfg job` lists them all"
        raise LmlabError(f"{match[1]} is not a setting. {hint}") from None


def _compose(arguments: list[str]) -> Values:
    outer = GlobalHydra.instance().hydra  # The caller may be a Hydra application itself.
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_dir(str(_CONF), version_base="1.3"):
            values: Any = OmegaConf.to_container(
                hydra.compose("config", arguments), resolve=True, throw_on_missing=True
            )
            return values
    finally:
        GlobalHydra.instance().hydra = outer


def _for_hydra(override: str) -> str:
    """Quote a value that Hydra's grammar would refuse or misread, such as a path with Chinese or brackets in it."""
    key, equals, value = override.partition("=")
    if not equals or not re.fullmatch(r"\+{0,2}[\w./@]+", key, re.ASCII):
        raise LmlabError(f'"{override}" is not a setting. Write KEY=VALUE with no spaces, such as model=gpt')
    try:
        parsed = OverridesParser.create().parse_override(override)
    except HydraException:
        if value.startswith("[") and value.endswith("]") and "," in value:
            return f"{key}=[{','.join(_quoted(item.strip()) for item in value[1:-1].split(','))}]"
        return f"{key}={_quoted(value)}"
    if (
        _NAMES.fullmatch(key)
        and value != "null"
        and not value.startswith(("'", '"'))
        and not (key.startswith("data.") and isinstance(parsed.value(), list))
    ):
        return f"{key}={_quoted(value)}"
    if parsed.is_sweep_override():
        raise LmlabError(f"{override} gives several values, but a run takes one")
    return override


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _own_folder(config_dir: Path) -> Path:
    folder = Path(config_dir).expanduser().resolve()
    if not folder.is_dir():
        raise LmlabError(f"--config-dir: {config_dir} is not a folder")
    for file in folder.glob("*/*.yaml"):
        if folder != _CONF.resolve() and (_CONF / file.relative_to(folder)).exists():
            raise LmlabError(f"{file} has the name of a built-in file, which Hydra would read instead. Rename it")
    return folder


def _keys(values: Values, prefix: str = "") -> Iterator[str]:
    for key, value in values.items():
        yield prefix + key
        if isinstance(value, dict) and key != "size":
            yield from _keys(value, f"{prefix}{key}.")
