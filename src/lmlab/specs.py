"""Frozen, checked settings, and the registries that turn a kind's name into one.

Hydra configs and bundles both hold plain data. `parse` is the one way from there to objects, so a stored file can
name a kind but never code.
"""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Generic, TypeVar

import msgspec

from lmlab.errors import LmlabError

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


class Registry(Generic[T]):
    """The classes of one sort (architectures, position schemes), by kind. Users choose one with `key`."""

    def __init__(self, key: str) -> None:
        self.key = key
        self.kinds: dict[str, type[T]] = {}

    def register(self, kind: str) -> Callable[[C], C]:
        def add(cls: C) -> C:
            self.kinds[kind] = cls
            return cls

        return add

    def __getitem__(self, kind: str) -> type[T]:
        if kind not in self.kinds:
            raise LmlabError(f'{self.key}: "{kind}" is not known. Choose from {", ".join(self.kinds)}')
        return self.kinds[kind]
