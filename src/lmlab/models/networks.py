"""lmlab's own architectures, which importing this module registers, and after them the user's."""

from collections.abc import Mapping
from typing import Any

from lmlab.models import elmo, encoder_decoder, nnlm, recurrent, seq2seq, static, transformer  # noqa: F401
from lmlab.models.backbone import ARCHITECTURES, Architecture
from lmlab.plugins import load_plugins
from lmlab.specs import parse


def parse_architecture(values: Mapping[str, Any]) -> Architecture:
    load_plugins()
    return parse(ARCHITECTURES[str(values.get("kind"))], values, "model")
