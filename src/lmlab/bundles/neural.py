"""Saving and loading the bundle of a neural model, and building a network around stored weights."""

import errno
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from lmlab.bundles.checksums import check_files
from lmlab.bundles.manifest import damaged, find_bundle, new_bundle
from lmlab.bundles.stored import PAIR_WEIGHTS, TABLE, Stored
from lmlab.errors import LmlabError
from lmlab.files import TOKENIZER_FOLDER
from lmlab.interfaces import Tokenizer
from lmlab.models.backbone import Architecture
from lmlab.models.networks import parse_architecture
from lmlab.objectives.causal import CausalModel
from lmlab.objectives.head import HeadSpec
from lmlab.objectives.masked import MaskedModel
from lmlab.objectives.network import Network
from lmlab.objectives.pair_spec import PairSpec
from lmlab.objectives.pairs import PairModel
from lmlab.objectives.task_model import TaskModel
from lmlab.objectives.two_way import TwoWayModel
from lmlab.plugins import VARIABLE, load_plugins, named
from lmlab.specs import UnknownKind, parse
from lmlab.text import load_tokenizer
from lmlab.text.spelling import opened

_WEIGHTS = "weights.safetensors"
_NETWORKS: dict[str | None, type[Network]] = {
    "clm": CausalModel,
    "mlm": MaskedModel,
    "bilm": TwoWayModel,
    "translate": PairModel,
    "denoise": PairModel,
    None: Network,
}


class NoRandomWeights(TorchFunctionMode):
    """Skips draws that loading would replace. The meta device would too, but importing its kernels takes a second."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__ in ("normal_", "uniform_", "kaiming_uniform_"):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs or {})


def write_bundle(folder: Path, stored: Stored) -> None:
    assert stored.task is not None
    facts = (stored.unit, stored.head, stored.family, stored.parent, stored.pairs, stored.chat)
    with new_bundle(folder, stored.task, stored.architecture, stored.tokenizer, *facts) as draft:
        # On a GPU, a recurrent layer's weights share their memory.
        weights = {name: weight.detach().cpu().contiguous() for name, weight in stored.weights.items()}
        try:
            save_file(weights, draft / _WEIGHTS)
        except SafetensorError as error:
            raise OSError(errno.EIO, str(error), str(folder)) from None


def read_bundle(source: Path) -> Stored:
    folder, manifest = find_bundle(source)
    tokenizer: Tokenizer = load_tokenizer(folder / TOKENIZER_FOLDER)
    architecture = _architecture(folder, manifest.architecture)
    try:
        head = None if manifest.head is None else parse(HeadSpec, manifest.head, "head")
        pairs = None if manifest.pairs is None else parse(PairSpec, manifest.pairs, "pairs")
        if manifest.task not in ([head.task] if head else _NETWORKS) or (
            _NETWORKS.get(manifest.task) is PairModel and not pairs
        ):
            raise LmlabError(f"its head is not that of task={manifest.task}")
        weights = load_file(folder / _WEIGHTS)
    except (LmlabError, OSError, SafetensorError) as error:
        raise damaged(folder, error) from None
    check_files(folder)
    rows, needed = len(weights.get(TABLE, ())), max(tokenizer.size, pairs.rows if pairs else 0)
    if architecture.spells:
        tokenizer = opened(tokenizer)
    elif rows < needed or (rows > needed and tokenizer.kind != "pretrained"):
        raise LmlabError(f"The weights in {folder} do not fit its model and tokenizer ({TABLE}). Copy it again")
    return Stored(
        architecture,
        tokenizer,
        weights,
        manifest.task,
        head,
        manifest.unit,
        manifest.family,
        manifest.parent,
        pairs,
        manifest.chat,
    )


def _architecture(folder: Path, values: Mapping[str, Any]) -> Architecture:
    load_plugins()  # apart, since their errors are not the bundle's
    try:
        return parse_architecture(values)
    except UnknownKind as error:
        raise LmlabError(
            f"The model in {folder} has {error.setting}, which is not known. "
            f"Set {VARIABLE} to the Python file that it was trained with"
        ) from None
    except LmlabError as error:
        if named():
            raise LmlabError(f"The settings in {folder} are refused ({error}). {_way_out()}") from None
        raise damaged(folder, error) from None


def _way_out() -> str:
    return f"Give {VARIABLE} the files as they were in training, or copy it again" if named() else "Copy it again"


def assemble(
    stored: Stored, source: object = "the model", training: bool = False, kind: type[Network] | None = None
) -> Network:
    """The network, in float32 on the CPU. It shares the memory of weights that are so already.

    For `training` it has its own, which are random if none are stored.
    """
    random = training and not stored.weights
    with nullcontext() if random else NoRandomWeights():
        if stored.head:
            network: Network = TaskModel(stored.architecture, stored.vocabulary, stored.head)
        else:
            network = (kind or _NETWORKS[stored.task])(stored.architecture, stored.vocabulary)
    if not random:
        added = {name: weight for name, weight in network.named_parameters() if name.startswith(network.unsaved)}
        load_weights(network, stored.without(PAIR_WEIGHTS).weights | added, source, copy=training)
    network.backbone.bind(stored.tokenizer)
    return network.train(training)


def load_weights(
    module: nn.Module, weights: Mapping[str, Tensor], source: object, prefix: str = "", copy: bool = False
) -> None:
    """A missing or leftover weight is an error.

    Training needs a `copy`: a file's weights are mapped into memory, and would fault in page by page when written.
    """
    expected = dict(module.named_parameters(prefix))
    for name in sorted(expected.keys() | weights.keys()):
        if name not in expected or name not in weights or expected[name].shape != weights[name].shape:
            raise LmlabError(f"The weights in {source} do not fit its model and tokenizer ({name}). {_way_out()}")
        expected[name].data = weights[name].to(torch.float32, copy=copy)
