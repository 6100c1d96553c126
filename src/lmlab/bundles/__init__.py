"""A trained model on disk: model.json (format version, task, architecture), tokenizer/ and weights.safetensors."""

from pathlib import Path

from lmlab.bundles.manifest import find_bundle
from lmlab.interfaces import LanguageModel, Tokenizer


def open_model(
    source: str | Path, device: str = "auto", precision: str = "auto", batch_size: int | None = None
) -> tuple[LanguageModel, Tokenizer]:
    """The model in a run folder or a bundle."""
    folder, manifest = find_bundle(Path(source).expanduser())
    from lmlab.bundles.neural import load_language_model  # A wrong path is reported without waiting for torch.

    return load_language_model(folder, manifest, device, precision, batch_size)
