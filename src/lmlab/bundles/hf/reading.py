"""A Hugging Face model as a stored network. All that can be refused from the small files is, before the weights."""

import torch
from msgspec.structs import replace

from lmlab.bundles.hf.checkpoint import read_weights
from lmlab.bundles.hf.config import Unsupported, option, read_spec, setting
from lmlab.bundles.hf.families import FAMILIES
from lmlab.bundles.hf.heads import read_head, read_task
from lmlab.bundles.hf.keys import LM_HEAD, links, plain_names, to_ours
from lmlab.bundles.stored import Stored
from lmlab.text.hub import MODEL_CONFIG, ModelFiles
from lmlab.text.recipes import read_tokenizer


def read(files: ModelFiles) -> Stored:
    config = files.json(MODEL_CONFIG)
    try:
        if not (family := FAMILIES.get(name := option(config, "model_type", str | None, None))):
            raise files.error(f"has {setting('model_type', name)}. lmlab reads {', '.join(FAMILIES)}")
        spec, vocabulary = read_spec(family, config)
        task = read_task(family, config)
        tokenizer = read_tokenizer(files, vocabulary)
        head = None if task is None or task == "clm" else read_head(family, config, task, spec, tokenizer.frame)
    except Unsupported as error:
        raise files.error(
            f"has {error} in its {MODEL_CONFIG}, which lmlab does not support. "
            "Choose another model, or edit a copy if you know that this changes nothing"
        ) from None
    try:
        theirs = plain_names(family, read_weights(files))
        if task == "clm" and spec.tied and LM_HEAD in theirs:
            # A tied table may be saved under either name or both. If the two differ, transformers unties them.
            table = theirs.setdefault(f"{family.modules['embedding']}.weight", theirs[LM_HEAD])
            spec = replace(spec, tied=torch.equal(table, theirs[LM_HEAD]))
        pooler = family.name == "bert" and "pooler.dense.weight" in theirs  # RoBERTa's was never trained.
        weights = to_ours(links(family, spec, vocabulary, task, head, pooler), theirs)
    except Unsupported as error:
        raise files.error(f"has {error}. Check that its {MODEL_CONFIG} and weights belong together") from None
    if spec.segments > 1 and not tokenizer.marks_pairs:  # Then the model has only ever read the first.
        spec = replace(spec, segments=1)
        weights["backbone.segments.weight"] = weights["backbone.segments.weight"][:1]
    return Stored(spec, tokenizer, weights, head.task if head else task, head, family=family.name)
