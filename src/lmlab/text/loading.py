"""Opening a tokenizer that exists: ours, from a folder, a bundle or a run, or a Hugging Face model's."""

import json
from pathlib import Path

import msgspec

from lmlab.errors import LmlabError
from lmlab.files import RUN_BUNDLE, TOKENIZER_FOLDER, winner_or_self
from lmlab.interfaces import Specials
from lmlab.text import hub, pretrained, subword
from lmlab.text.base import SETTINGS_FILE, ChunkedTokenizer
from lmlab.text.segmented import CasedTokenizer, SegmentedTokenizer
from lmlab.text.vocabulary import CharTokenizer, WordTokenizer

WORD_TOKENIZERS = {"word": WordTokenizer, "segmented": SegmentedTokenizer, "cased": CasedTokenizer}


def load_tokenizer(folder: Path) -> ChunkedTokenizer:
    """The tokenizer that `save` wrote to `folder`."""
    try:
        settings = json.loads((folder / SETTINGS_FILE).read_bytes())
        match settings["kind"]:
            case "char":
                return CharTokenizer(settings["entries"])
            case "word" | "segmented" | "cased" as kind:
                return WORD_TOKENIZERS[kind].load(settings, folder)
            case "pretrained":
                model = (folder / pretrained.MODEL_FILE).read_bytes()
                return pretrained.PretrainedTokenizer(
                    model, msgspec.convert(settings["specials"], Specials), settings["size"]
                )
            case "bpe" | "unigram" as kind:
                tokenizer = subword.SubwordTokenizer(kind, (folder / subword.MODEL_FILE).read_bytes())
                if tokenizer.size != settings["size"]:
                    raise ValueError("pieces are missing")
                return tokenizer
            case kind:
                raise LmlabError(f'The tokenizer in {folder} is of an unknown kind, "{kind}". Upgrade lmlab')
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise LmlabError(f"The tokenizer in {folder} is missing or damaged ({error}). Copy it again") from None


def find_tokenizer(source: str) -> ChunkedTokenizer:
    """The tokenizer of a run, a bundle, a Hugging Face folder or a hub id."""
    path = winner_or_self(Path(source).expanduser())
    for folder in (path / RUN_BUNDLE / TOKENIZER_FOLDER, path / TOKENIZER_FOLDER, path):
        if (folder / SETTINGS_FILE).is_file():
            return load_tokenizer(folder)
    from lmlab.text.recipes import read_tokenizer

    return read_tokenizer(hub.ModelFiles(source, "tokenizer.source"))
