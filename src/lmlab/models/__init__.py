"""Architectures. Importing the package registers lmlab's own."""

from lmlab.models.backbone import ARCHITECTURES, Architecture, Backbone, parse_architecture
from lmlab.models.transformer import TransformerSpec

__all__ = ["ARCHITECTURES", "Architecture", "Backbone", "TransformerSpec", "parse_architecture"]
