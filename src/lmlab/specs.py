"""Frozen, checked settings, and the registries that turn a kind's name into one.

Hydra configs and bundles both hold plain data. `parse` is the one way from there to objects, so a stored file can
name a kind but never code.
"""

import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar, cast

import msgspec

from lmlab.errors import LmlabError
from lmlab.plugins import VARIABLE

Count = Annotated[int, msgspec.Meta(gt=0)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e30)]  # not infinity
NonNegative = Annotated[float, msgspec.Meta(ge=0, le=1e30)]
Fraction = Annotated[float, msgspec.Meta(ge=0, lt=1)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Spec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Settings whose types and ranges are checked by `parse`. Raise LmlabError in `__post_init__` for the rest."""


S = TypeVar("S", bound=Spec)
T = TypeVar("T")
C = TypeVar("C", bound=type)


def parse(cls: type[S], values: Mapping[str, Any], key: str) -> S:
    """Check `values`, which the user knows under `key` (such as "optim"; empty at the top), against `cls`."""
    try:
        return msgspec.convert(values, cls, strict=False)  # so that 1e4 is a count
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        path = path.rstrip("`")
        field = msgspec.inspect.type_info(cls)
        for name in re.findall(r"\.(\w+)", path):
            field = next((f.type for f in getattr(field, "fields", ()) if f.name == name), field)
        choices = [str(value) for option in getattr(field, "types", [field]) for value in getattr(option, "values", ())]
        hint = f". Choose from {', '.join(choices)}" if choices else ""
        cause = (
            cause.replace("`", "")
            .replace("enum value", "value")
            .replace("Object contains unknown field", "There is no key")
        )
        cause = re.sub(r"Expected (int|float)( \| null)?, got \w+", _expected_number, cause)
        raise LmlabError(f"{(key + path).strip('.') or 'config'}: {cause[0].lower()}{cause[1:]}{hint}") from None


def _expected_number(match: re.Match[str]) -> str:
    return (
        "Expected a whole number, such as 2000 or 2e3" if match[1] == "int" else "Expected a number, such as 0.5 or 1e6"
    )


class UnknownKind(LmlabError):
    """A kind that neither lmlab nor a plugin has registered."""

    def __init__(self, message: str, setting: str = "") -> None:
        super().__init__(message)
        self.setting = setting


class Registry(Generic[T]):
    """The subclasses of `base`, by kind. Users choose one with `key`, where the `reserved` names mean other things."""

    def __init__(self, key: str, base: type, reserved: tuple[str, ...] = ()) -> None:
        self.key, self.base, self.reserved = key, base, reserved
        self.kinds: dict[str, type[T]] = {}

    def register(self, kind: str) -> Callable[[C], C]:
        """A class may take its own place again, as when a notebook's cell runs twice."""
        if not isinstance(kind, str):
            raise LmlabError(f'{self.key}: register needs the name of the kind, as in register("mine")')

        def add(cls: C) -> C:
            if not issubclass(cls, self.base):
                raise LmlabError(f"{self.key}={kind} is given {cls.__name__}. Give a subclass of {self.base.__name__}")
            owner = "lmlab" if kind in self.reserved else _origin(self.kinds.get(kind, cls))
            if owner != _origin(cls):
                raise LmlabError(f"{self.key}={kind} is already registered by {owner}. Choose another name")
            self.kinds[kind] = cast(type[T], cls)
            return cls

        return add

    def __getitem__(self, kind: str) -> type[T]:
        if kind not in self.kinds:
            raise UnknownKind(
                f'{self.key}: "{kind}" is not known. Choose from {", ".join(self.kinds)}, '
                f"or set {VARIABLE} to the Python file that registers it",
                f"{self.key}={kind}",
            )
        return self.kinds[kind]


def _origin(cls: type) -> str:
    if cls.__module__.startswith("lmlab."):
        return f"lmlab's {cls.__qualname__}"
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return f"{cls.__qualname__} in {Path(file).resolve() if file else cls.__module__}"
