"""Train, evaluate and run language models.

Its functions are imported on first use, so that `import lmlab` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lmlab.errors import LmlabError

if TYPE_CHECKING:
    from lmlab.api import load
    from lmlab.checks import check
    from lmlab.studies.comparison import compare
    from lmlab.studies.scaling import scaling
    from lmlab.sweeps import sweep, train

__all__ = ["LmlabError", "check", "compare", "load", "scaling", "sweep", "train"]

_HOMES = {"load": "lmlab.api", "train": "lmlab.sweeps", "sweep": "lmlab.sweeps", "check": "lmlab.checks"}
_HOMES |= {"compare": "lmlab.studies.comparison", "scaling": "lmlab.studies.scaling"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lmlab' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
