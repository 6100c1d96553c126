"""Writing a model in the formats of other programs, and a model that was read from one as a bundle."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from lmlab.bundles.loading import Parts, save_estimate
from lmlab.data.reading import by_suffix, plain_suffix
from lmlab.errors import LmlabError
from lmlab.files import replace_file, require_new

log = logging.getLogger("lmlab")


def export(model: Parts, path: Path, format: str, pieces: bool) -> None:
    require_new(path)
    if not path.absolute().parent.is_dir():
        raise LmlabError(f"{path}: there is no folder {path.parent}")
    match format:
        case "hf":
            from lmlab.bundles.hf import write_model

            if model.stored is None:
                raise LmlabError(
                    "transformers has no n-gram models or word vectors. Choose the format arpa or word2vec"
                )
            write_model(model.stored(), path)
        case "arpa":
            from lmlab.models.ngram.arpa import write_arpa
            from lmlab.models.ngram.model import NgramModel

            if not isinstance(model.estimate, NgramModel):
                raise LmlabError("Only an n-gram model can be written as ARPA. Train one with model=ngram")
            with _create(path) as file:
                write_arpa(model.estimate, file, pieces)
            if (kind := model.tokenizer.kind) != "word" or model.unit == "document":
                log.info(
                    f"ARPA keeps no tokenizer. For the model's own scores, give {path} a {model.unit} on each line, "
                    f"with spaces between its tokens as tokenizer={kind} makes them"
                )
        case "word2vec":
            from lmlab.models.word2vec.formats import write_vectors

            if model.vectors is None:
                raise LmlabError("An n-gram model has no vectors. Choose the format arpa")
            with _create(path) as file:
                write_vectors(model.vectors(), file, plain_suffix(path) == ".bin")
        case "bundle":
            if model.estimate is None:
                raise LmlabError(
                    "This model is a bundle already, or a Hugging Face model. Copy its folder, or choose hf"
                )
            save_estimate(path, model.estimate, model.unit or model.tokenizer.unit)
        case _:
            raise LmlabError(f'format: "{format}" is not known. Choose from hf, arpa, word2vec, bundle')


@contextmanager
def _create(path: Path) -> Iterator[IO[bytes]]:
    with (
        replace_file(path) as draft,
        draft.open("wb") as raw,
        by_suffix(raw, "wb", path) as file,
    ):
        yield file
