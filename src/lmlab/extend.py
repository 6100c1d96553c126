"""All that a model of your own imports from lmlab. See docs/extending.md."""

from lmlab.errors import LmlabError
from lmlab.models import networks  # noqa: F401  # lmlab's own kinds come first, so that a clash is told of yours.
from lmlab.models.backbone import ARCHITECTURES, Architecture, Backbone, EncoderDecoder, Memory, Output, Sources
from lmlab.models.simple import SimpleBackbone
from lmlab.models.streaming import Carry
from lmlab.nn.attention import HeadShape, View
from lmlab.nn.layout import Layout
from lmlab.nn.positions import POSITIONS, Geometry, Positions, Rotation
from lmlab.nn.variants import ATTENTIONS, AttentionVariant
from lmlab.specs import Count, Fraction, Positive, Spec

__all__ = [
    "ARCHITECTURES",
    "ATTENTIONS",
    "POSITIONS",
    "Architecture",
    "AttentionVariant",
    "Backbone",
    "Carry",
    "Count",
    "EncoderDecoder",
    "Fraction",
    "Geometry",
    "HeadShape",
    "Layout",
    "LmlabError",
    "Memory",
    "Output",
    "Positions",
    "Positive",
    "Rotation",
    "SimpleBackbone",
    "Sources",
    "Spec",
    "View",
]
