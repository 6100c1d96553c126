"""A Hugging Face model as a stored network. All that can be refused from the small files is, before the weights."""

import torch
from msgspec.structs import replace

from lmlab.bundles.hf import two_stacks
from lmlab.bundles.hf.checkpoint import read_weights
from lmlab.bundles.hf.config import Unsupported, option, read_spec, setting
from lmlab.bundles.hf.families import FAMILIES, Family
from lmlab.bundles.hf.heads import read_head, read_task
from lmlab.bundles.hf.keys import links, plain_names, to_ours
from lmlab.bundles.hf.pairs import read_pairs
from lmlab.bundles.stored import Stored
from lmlab.models.transformer import TransformerSpec
from lmlab.text.hub import MODEL_CONFIG, ModelFiles
from lmlab.text.recipes import read_template, read_tokenizer


def read(files: ModelFiles) -> Stored:
    config = files.json(MODEL_CONFIG)
    try:
        if not (family := FAMILIES.get(name := option(config, "model_type", str | None, None))):
            raise files.error(f"has {setting('model_type', name)}. lmlab reads {', '.join(FAMILIES)}")
        spec, vocabulary = read_spec(family, config)
        task = read_task(family, config)
        tokenizer = read_tokenizer(files, vocabulary)
        head = pair_spec = None
        if family.second:
            pair_spec, tokenizer = read_pairs(family, files, spec, tokenizer)
        elif task and task != "clm":
            head = read_head(family, config, task, spec, tokenizer.frame)
    except Unsupported as error:
        raise files.error(
            f"has {error} in its {MODEL_CONFIG}, which lmlab does not support. "
            "Choose another model, or edit a copy if you know that this changes nothing"
        ) from None
    try:
        theirs = plain_names(family, read_weights(files))
        if family.second:
            two_stacks.gather(family, theirs, vocabulary)
        if task is None and tokenizer.specials.mask is not None and _has_masked_head(family, spec, theirs):
            task = "mlm"
            if family.decoder_bias and f"{family.decoder}.bias" in theirs:  # If the two differ, this one is used.
                theirs[family.decoder_bias] = theirs[f"{family.decoder}.bias"]
        if task and not head and spec.tied and (decoder := f"{family.decoder}.weight") in theirs:
            # A tied table may be saved under either name or both. If the two differ, transformers unties them.
            table = theirs.setdefault(f"{family.modules['embedding']}.weight", theirs[decoder])
            spec = replace(spec, tied=torch.equal(table, theirs[decoder]))
        known = family.heads.get("pairs", {})
        pairs = [name for name in known if f"{known[name].format('')}.weight" in theirs and (task or name == "pooler")]
        weights = to_ours(links(family, spec, vocabulary, task, head, pairs), theirs)
    except Unsupported as error:
        raise files.error(f"has {error}. Check that its {MODEL_CONFIG} and weights belong together") from None
    if spec.segments > 1 and not tokenizer.marks_pairs:  # Then the model has only ever read the first.
        spec = replace(spec, segments=1)
        weights["backbone.segments.weight"] = weights["backbone.segments.weight"][:1]
    if family.name == "t5":
        two_stacks.from_t5_scales(spec, weights)
    task, chat = head.task if head else task, read_template(files)
    return Stored(spec, tokenizer, weights, task, head, family=family.name, pairs=pair_spec, chat=chat)


def _has_masked_head(family: Family, spec: TransformerSpec, weights: dict[str, torch.Tensor]) -> bool:
    """Whatever class the config names. RoBERTa's has a GELU even if its blocks don't, which ours can't."""
    fits = spec.activation == "gelu" or family.prefix != "roberta"
    return fits and "mlm" in family.heads and f"{family.heads['mlm']['dense']}.weight" in weights
