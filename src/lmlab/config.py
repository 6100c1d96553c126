"""From overrides, as typed, to plain values, through Hydra."""

import difflib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, cast, get_args

import hydra
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from lmlab.errors import LmlabError
from lmlab.files import conf_dir

Values = dict[str, Any]
Page = Literal["compare", "scaling"]

_CONF = conf_dir()
# Their values are names, whatever they look like: Hydra would read 007 as 7, and a,b as a sweep.
_NAMES = re.compile(
    r"run_dir|resume|pairs\.prefix|chat\.template|ppo\.(reward|label)|model\.source|tokenizer\.(source|vocab)|data\.(train|val|test|dump|name|config|revision)"
    r"|data\.(text|text_pair|label|label_separator|source|target)"
)


def compose(overrides: Sequence[str], config_dir: Path | None = None) -> Values:
    arguments = _arguments(overrides, config_dir, sweeping=False)
    with _hydra(arguments):
        return _values(hydra.compose("config", arguments))


def names_sweep(overrides: Sequence[str], config_dir: Path | None) -> bool:
    """Whether they choose an experiment that is a sweep, as Hydra's `hydra.mode: MULTIRUN` says."""
    if not (chosen := [override for override in overrides if override.startswith("experiment=")]):
        return False
    with _hydra(arguments := _arguments(chosen, config_dir, sweeping=False)):
        return hydra.compose("config", arguments, return_hydra_config=True).hydra.mode == RunMode.MULTIRUN


@dataclass(frozen=True)
class SweepPlan:
    """Overrides of which some give several values."""

    arguments: list[str]
    hydra: DictConfig  # the settings of the sweeper and the launcher
    run_dir: str | None
    monitor: str  # of the first job
    page: str | None

    @classmethod
    def of(cls, overrides: Sequence[str], config_dir: Path | None) -> Self:
        arguments = _arguments(overrides, config_dir, sweeping=True)
        with _hydra(firsts := [_first(argument) for argument in arguments]):
            first = hydra.compose("config", firsts, return_hydra_config=True)
            for place, argument in enumerate(arguments):
                if _parse(argument).is_interval_sweep() and "n_trials" not in first.hydra.sweeper:
                    raise LmlabError(f"{argument} is no list of values. To search it add hydra/sweeper=optuna")
                # Another model or data set may lack a key. That should be told before a folder is made.
                for choice in _each(argument) if (_CONF / key_of(argument)).is_dir() else ():
                    hydra.compose("config", [*firsts[:place], choice, *firsts[place + 1 :]])
            if first.page not in (None, *get_args(Page)):
                raise LmlabError(f"page={first.page} is not known. Choose from {', '.join(get_args(Page))}")
            if first.resume:
                raise LmlabError(f"resume={first.resume} is not a sweep. Leave -m out")
            return cls(arguments, first.hydra, first.run_dir and str(first.run_dir), first.monitor, first.page)

    @property
    def keys(self) -> set[str]:
        return set(map(key_of, self.arguments))

    @property
    def fixed(self) -> dict[str, str]:
        """The settings that are the same in all jobs, by key."""
        given = [
            *(f"{key}={value}" for key, value in (self.hydra.sweeper.get("params") or {}).items()),
            *self.arguments,
        ]
        last = {key_of(argument): argument for argument in given}
        return as_settings(argument for argument in last.values() if not _parse(argument).is_sweep_override())

    def launch(self, job: Callable[[Values, list[str]], object], folder: Path, settings: Mapping[str, object]) -> None:
        """Have `job` called with the values and the overrides of each. Hydra's own folders and logging stay off."""

        def task(values: DictConfig) -> object:
            return job(_values(values), list(HydraConfig.get().overrides.task))

        own = ["hydra.output_subdir=null", "hydra.sweep.subdir=.", "hydra/job_logging=none", "hydra/hydra_logging=none"]
        own += [f"hydra.sweep.dir={_quoted(str(folder))}", *(f"{key}={value}" for key, value in settings.items())]
        with _hydra([_first(argument) for argument in self.arguments]):
            GlobalHydra.instance().hydra.multirun("config", task, [*self.arguments, *own], False)  # type: ignore[union-attr]


def as_settings(overrides: Iterable[str]) -> dict[str, str]:
    """Those that describe a job, by key, each spelt in one way."""
    own = (override for override in overrides if not override.startswith(("hydra", "run_dir=", "resume=")))
    return {key_of(one): f"{key_of(one)}={_parse(one).get_value_element_as_str()}" for one in own}


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+")


def _arguments(overrides: Sequence[str], config_dir: Path | None, sweeping: bool) -> list[str]:
    if isinstance(overrides, str):
        raise LmlabError(f'Give the overrides as a list, such as ["model=gpt", "data=wiki"], not as "{overrides}"')
    search = [] if config_dir is None else [f"hydra.searchpath=[{_quoted(f'file://{_own_folder(config_dir)}')}]"]
    return search + [_for_hydra(override, sweeping) for override in overrides]


def _values(composed: DictConfig) -> Values:
    return cast(Values, OmegaConf.to_container(composed, resolve=True, throw_on_missing=True))


@contextmanager
def _hydra(arguments: list[str]) -> Iterator[None]:
    """Within it Hydra knows lmlab's files, and its errors are explained."""
    outer = GlobalHydra.instance().hydra  # The caller may be a Hydra application itself.
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_dir(str(_CONF), "lmlab", "1.3"):
            try:
                yield
            except (HydraException, OmegaConfBaseException, YAMLError) as error:
                raise LmlabError(_explain(error, arguments)) from None
    finally:
        GlobalHydra.instance().hydra = outer


def _explain(error: Exception, arguments: list[str]) -> str:
    if isinstance(error, MissingConfigException):
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        if not error.options:
            return str(error).splitlines()[0]
        choices = ", ".join(option for option in error.options if not option.startswith("_"))
        extra = '. Optuna and submitit come with pip install ".[sweeps]" in a checkout' * group.startswith("hydra/")
        return f"{group}={name} is not known. Choose from {choices}{extra}"
    if not (match := re.match(r"Could not override '([^']+)'", str(error))):
        return f"The settings can't be read: {' '.join((str(error) or str(error.__cause__)).split())}"
    choices_only = [one for one in arguments if (_CONF / key_of(one)).is_dir() or key_of(one) == "hydra.searchpath"]
    known = [*_keys(_values(hydra.compose("config", choices_only))), "experiment"]
    if match[1] in known:
        return f"{match[1]} is not a setting of every job. Sweep the models that lack it apart, into the same run_dir"
    close = difflib.get_close_matches(match[1], known, 1, 0.75)
    close = close or [key for key in known if key.rpartition(".")[2] == match[1].rpartition(".")[2]]
    hint = f"Did you mean {close[0]}?" if close else "`lmlab train --cfg job` lists them all"
    return f"{match[1]} is not a setting. {hint}"


def _parse(argument: str) -> Override:
    return OverridesParser.create().parse_override(argument)


def _first(argument: str) -> str:
    return next(_each(argument), argument)


def _each(argument: str) -> Iterator[str]:
    """With one of its values at a time. An interval gives its start."""
    if not _parse(argument).is_sweep_override():
        return iter([argument])
    loader = ConfigLoaderImpl(create_config_search_path(str(_CONF)))  # for glob()
    parsed = OverridesParser.create(loader).parse_override(argument)
    values = [cast(Any, parsed.value()).start] if parsed.is_interval_sweep() else parsed.sweep_string_iterator()
    return (f"{parsed.get_key_element()}={value}" for value in values)


def _for_hydra(override: str, sweeping: bool) -> str:
    """Quote a value that Hydra's grammar would refuse or misread, such as a path with Chinese or brackets in it."""
    key, equals, value = override.partition("=")
    if not equals or not re.fullmatch(r"\+{0,2}[\w./@]+", key, re.ASCII):
        raise LmlabError(f'"{override}" is not a setting. Write KEY=VALUE with no spaces, such as model=gpt')
    several = sweeping and key != "run_dir" and value.strip(", ") and not os.path.lexists(value)
    as_text = f"{key}={','.join(map(_quoted, value.split(',') if several else [value]))}"
    try:
        parsed = _parse(override)
    except HydraException:
        if value.startswith("[") and value.endswith("]") and "," in value:
            return f"{key}=[{','.join(_quoted(item.strip()) for item in value[1:-1].split(','))}]"
        return as_text
    if (
        _NAMES.fullmatch(key)
        and value != "null"
        and not value.startswith(("'", '"', *(["choice(", "["] if several else [])))
        and not (key.startswith("data.") and isinstance(parsed.value(), list))
    ):
        return as_text
    if parsed.is_sweep_override() and not sweeping:
        raise LmlabError(f"{override} gives several values, but a run takes one. For a sweep add -m")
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
