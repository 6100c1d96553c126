"""Word vectors as a model of their own, kept in a bundle."""

from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from lmlab.errors import LmlabError
from lmlab.interfaces import Tokenizer
from lmlab.models.estimator import Estimator
from lmlab.models.word2vec.spec import Word2VecSpec
from lmlab.models.word2vec.vectors import WordVectors

VECTORS_FILE = "vectors.safetensors"


class Word2Vec(WordVectors):
    def __init__(self, spec: Estimator, table: NDArray[np.float32], tokenizer: Tokenizer) -> None:
        super().__init__(table, tokenizer)
        self.spec = spec
        self.parameters = table.size

    def save(self, folder: Path) -> None:
        safetensors.numpy.save_file({"vectors": np.ascontiguousarray(self.table)}, folder / VECTORS_FILE)

    @classmethod
    def open(cls, spec: Word2VecSpec, folder: Path, tokenizer: Tokenizer) -> Self:
        path, shape = folder / VECTORS_FILE, (tokenizer.size, spec.width)
        try:
            with safetensors.safe_open(path, "numpy") as file:  # It checks that the file is whole, but would copy it.
                stored = file.get_slice("vectors")
                if (len(file.keys()), stored.get_dtype(), tuple(stored.get_shape())) != (1, "F32", shape):
                    raise ValueError(f"it should hold {shape[0]:,} vectors of width {shape[1]}")
            table = np.memmap(path, "<f4", "r", path.stat().st_size - 4 * shape[0] * shape[1], shape)
        except (OSError, ValueError, safetensors.SafetensorError) as error:
            raise LmlabError(f"{path} is missing or damaged ({error}). Copy the model again") from None
        return cls(spec, np.asarray(table), tokenizer)
