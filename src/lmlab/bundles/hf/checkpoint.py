"""The weights of a Hugging Face model: one file or shards, safetensors or PyTorch's, mapped and not copied."""

import pickle
import re
import zipfile
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from lmlab.text.hub import ModelFiles

WEIGHTS_FILE = "model.safetensors"

_FILES = (WEIGHTS_FILE, "pytorch_model.bin")
_SHARD = re.compile(r"\w[\w .-]*")  # a bare name, so that an index can't point out of its folder


def read_weights(files: ModelFiles) -> dict[str, Tensor]:
    for name in _FILES:
        if path := files.find(name):
            return _read_file(files, path)
        if files.find(index := f"{name}.index.json"):
            return _read_shards(files, index)
    raise files.error(f"has neither {' nor '.join(_FILES)}, whole or in shards. Give a model with PyTorch weights")


def _read_shards(files: ModelFiles, index: str) -> dict[str, Tensor]:
    places = files.json(index).get("weight_map")
    if not isinstance(places, dict):
        raise files.damaged(index, "no weight_map")
    if odd := [name for name in places.values() if not (isinstance(name, str) and _SHARD.fullmatch(name))]:
        raise files.damaged(index, f"{odd[0]} is not a file beside it")
    weights: dict[str, Tensor] = {}
    for name in dict.fromkeys(places.values()):
        if not (path := files.find(name)):
            raise files.error(f"lacks {name}, which {index} lists. Copy or download it again")
        shard = _read_file(files, path)
        if twice := shard.keys() & weights.keys():
            raise files.damaged(name, f"another shard has {min(twice)} too")
        weights |= shard
    return weights


def _read_file(files: ModelFiles, path: Path) -> dict[str, Tensor]:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        # The format before PyTorch 1.6 can't be mapped.
        weights = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError:
        weights = None
    except (OSError, EOFError, RuntimeError, ValueError, LookupError, SafetensorError) as error:
        raise files.damaged(path.name, str(error).partition("\n")[0] or "it ends early") from None
    if not isinstance(weights, dict) or not all(type(k) is str and isinstance(w, Tensor) for k, w in weights.items()):
        raise files.error(
            f"has a {path.name} that is not plain tensors, and lmlab runs no code from a model. "
            f"Download it again, or give a copy with {WEIGHTS_FILE}"
        )
    return {key: weight.detach() for key, weight in weights.items()}
