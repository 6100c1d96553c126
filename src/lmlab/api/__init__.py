"""Use a trained model from Python. The commands are thin calls of these verbs.

Each verb takes one text and gives one result, or takes a list and gives a list in the same order.
The command line reads its defaults from this package, so numpy and torch wait for the verb that needs them.
"""

from pathlib import Path
from typing import Literal

from lmlab.api.attention import AttentionVerbs
from lmlab.api.base import positive
from lmlab.api.chat import ChatVerbs
from lmlab.api.vectors import VectorVerbs
from lmlab.bundles.loading import open_model

ExportFormat = Literal["hf", "arpa", "word2vec", "bundle"]

AUTO = "auto"


class Model(ChatVerbs, VectorVerbs, AttentionVerbs):
    """Every verb. `verbs` lists those that this model has; the others are refused."""

    def export(self, path: str | Path, format: ExportFormat, *, pieces: bool = False) -> None:
        """Write the model for other programs, or as a bundle, which opens at once. Nothing is overwritten.

        A name that ends in .gz or the like is compressed, and word vectors whose name has .bin are binary. `pieces`
        allows an ARPA file whose "words" are subword pieces or characters.
        """
        from lmlab.bundles.export import export

        export(self.parts, Path(path).expanduser(), format, pieces)


def load(source: str | Path, *, device: str = AUTO, precision: str = AUTO, batch_size: int | None = None) -> Model:
    """Open a run folder, a bundle, a Hugging Face id or folder, an ARPA file, or a word2vec or GloVe file."""
    if batch_size is not None:
        positive("batch-size", batch_size)
    return Model(**vars(open_model(str(source), device, precision, batch_size)), batch_size=batch_size)
