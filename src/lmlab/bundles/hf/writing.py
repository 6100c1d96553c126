"""A stored network as a folder that transformers' Auto classes load with no code of ours."""

import json
import logging
from pathlib import Path
from typing import Any

import msgspec
import torch
from msgspec.structs import asdict, replace
from safetensors import SafetensorError
from safetensors.torch import save_file

from lmlab.bundles.hf import two_stacks
from lmlab.bundles.hf.checkpoint import WEIGHTS_FILE
from lmlab.bundles.hf.config import Config, Unsupported, read_spec, setting, write_spec
from lmlab.bundles.hf.families import FAMILIES, Family
from lmlab.bundles.hf.heads import kind_of, structure, write_head
from lmlab.bundles.hf.keys import links, to_theirs
from lmlab.bundles.hf.pairs import name_rows, write_generation
from lmlab.bundles.hf.tokenizer import convert
from lmlab.bundles.stored import TABLE, Stored
from lmlab.errors import LmlabError
from lmlab.files import publish
from lmlab.interfaces import Frame
from lmlab.models.encoder_decoder import EncoderDecoderSpec
from lmlab.models.transformer import TransformerSpec
from lmlab.text.chat import TEMPLATE_FILE, Chat
from lmlab.text.frame import read_frame, write_frame
from lmlab.text.hub import MODEL_CONFIG
from lmlab.text.pretrained import MODEL_FILE
from lmlab.text.recipes import CONFIG_FILE, GENERATION_FILE

log = logging.getLogger("lmlab")

_OUR_OWN = (
    "gpt2",
    "qwen3",
    "llama",
    "bert",
    "distilbert",
    "t5",
    "bart",
)  # that a model trained here may fit
_TRAINING_ONLY = ("init", "dropout", "attention_dropout", "pooler")
_MASKED = ("mlm", "denoise")  # the tasks whose input has special tokens within it
_NEW_PAD = "<|pad|>"


def write(stored: Stored, folder: Path) -> None:
    try:
        spec = stored.architecture
        if not isinstance(spec, TransformerSpec) or type(spec) not in (TransformerSpec, EncoderDecoderSpec):
            raise Unsupported(f"model.kind={spec.kind}")  # A user's subclass may build anything.
        if spec.variant:
            raise Unsupported(f"model.attention={spec.variant['kind']}")
        if stored.head and isinstance(spec, EncoderDecoderSpec):
            raise Unsupported(f"a head for task={stored.task} on the encoder of an encoder-decoder")
        family = _choose_family(stored, spec)
        backend, weights, vocabulary = (
            convert(stored.tokenizer, stored.task in _MASKED or bool(stored.chat)),
            dict(stored.weights),
            stored.vocabulary,
        )
        tokens = _special_tokens(stored, family, backend)
        if tokens["pad"] == vocabulary:
            weights[TABLE], vocabulary = torch.cat([weights[TABLE], torch.zeros(1, spec.width)]), vocabulary + 1
        if (fitted := _fitted(family, spec)).segments != spec.segments:
            weights["backbone.segments.weight"] = torch.zeros(1, spec.width)
        if family.name == "t5":
            two_stacks.to_t5_scales(spec, weights)
        table = links(
            family, fitted, vocabulary, stored.task, stored.head, {name.partition(".")[0] for name in weights}
        )
        prefix = family.qa_prefix if stored.task == "qa" and family.qa_prefix else family.prefix
        theirs = to_theirs(table, weights, f"{prefix}." if stored.task and prefix else "")
        if family.name == "bart":
            two_stacks.spread_for_bart(family, theirs, spec.tied)
        if stored.task == "mlm" and family.decoder_bias and not spec.tied:  # Only tying gives the decoder its bias.
            theirs[f"{family.decoder}.bias"] = theirs[family.decoder_bias].clone()
    except Unsupported as error:
        raise LmlabError(
            f"This model has {error}, which transformers can't express. "
            "Use it through lmlab, or train model=gpt, gpt2, bert, t5, bart, ul2 or pretrained at their defaults"
        ) from None
    _add_frame(stored, spec, backend)
    chat, stops = None if stored.pairs else stored.chat, list(stored.tokenizer.specials.stops)
    if chat and (end := Chat(chat, stored.tokenizer).end) not in (tokens["eos"], *stops):
        stops.append(end)
    ids = {f"{role}_token_id": tokens[role] for role in ("bos", "eos", "pad")}
    config: Config = {"architectures": [family.architecture(stored.task)], "dtype": "float32", **ids}
    config |= write_spec(family, fitted, vocabulary) | (write_head(family, stored.head) if stored.head else {})
    files = {MODEL_CONFIG: config, CONFIG_FILE: _tokenizer_config(stored, spec, backend, tokens)}
    if stored.task == "clm" or stored.pairs:
        ends = {"eos_token_id": [tokens["eos"], *stops]} if stops else {}
        banned = [
            token
            for token in (*stored.tokenizer.unused, *range(stored.tokenizer.size, vocabulary))
            if token not in stops
        ]
        files[GENERATION_FILE] = ids | ends | {"suppress_tokens": banned or None}
    if pairs := stored.pairs:
        name_rows(backend, pairs)
        files[GENERATION_FILE] |= write_generation(pairs, spec)
        config |= {"decoder_start_token_id": pairs.opening[0], "lmlab": msgspec.to_builtins(pairs)}
    with publish(folder) as draft:
        for name, values in files.items():
            (draft / name).write_text(json.dumps(values, indent=2, ensure_ascii=False) + "\n", "utf-8")
        if chat:
            (draft / TEMPLATE_FILE).write_bytes(chat.encode())
        (draft / MODEL_FILE).write_bytes(backend.to_str().encode())
        try:
            save_file(theirs, draft / WEIGHTS_FILE, {"format": "pt"})
        except SafetensorError as error:
            raise LmlabError(f"{folder} can't be written ({error}). Make room, or choose another place") from None
        (draft / WEIGHTS_FILE).chmod((draft / MODEL_CONFIG).stat().st_mode)  # The library makes its files private.
    if stored.head and stored.head.task == "tag" and stored.head.pooling == "last":
        log.info("This model tags a word at its last piece. transformers' pipeline reads the first: use the logits")
    if pairs and pairs.prefix:
        log.info(f'This model reads "{pairs.prefix}" before every text. In transformers, put it there yourself')


def _choose_family(stored: Stored, spec: TransformerSpec) -> Family:
    """The first that fits. If none does, the error names what the nearest lacks."""
    own = [name for name in _OUR_OWN if bool(FAMILIES[name].second) == isinstance(spec, EncoderDecoderSpec)]
    names = [stored.family] if stored.family in FAMILIES else own
    misfits = {name: _misfits(FAMILIES[name], stored, spec) for name in names}
    nearest = min(misfits, key=lambda name: len(misfits[name]))
    if misfits[nearest]:
        raise Unsupported(f"{', '.join(misfits[nearest])} (as a {nearest} model)")
    return FAMILIES[nearest]


def _misfits(family: Family, stored: Stored, spec: TransformerSpec) -> list[str]:
    """The settings that would not survive being written and read again."""
    ours = asdict(spec := _fitted(family, spec))
    try:
        theirs = asdict(read_spec(family, write_spec(family, spec, stored.vocabulary))[0])
    except Unsupported:  # The family insists that heads divide the width.
        theirs = ours | family.fixed | {"heads": None}
    free = {*_TRAINING_ONLY, "expansion", *(["position_base"] if spec.positions != "rope" else [])}
    misfits = [setting(f"model.{name}", ours[name]) for name in ours if name not in free and ours[name] != theirs[name]]
    if stored.head:
        head, built_in = asdict(stored.head), structure(family, stored.head.task)
        misfits += [setting(f"head.{name}", head[name]) for name in built_in if head[name] != built_in[name]]
    return [misfit.replace('"', "") for misfit in misfits]


def _fitted(family: Family, spec: TransformerSpec) -> TransformerSpec:
    """With what the weights can make up for. Where the family must have segments, one row of zeros stands for none."""
    if family.name == "t5":
        return two_stacks.as_t5(spec)
    return replace(spec, segments=1) if "segments" in family.modules and not spec.segments else spec


def _special_tokens(stored: Stored, family: Family, backend: Any) -> dict[str, int]:
    specials, head = stored.tokenizer.specials, stored.head
    pad = specials.eos if specials.pad is None else specials.pad
    if head and family.causal and kind_of(head.task) == "classify" and head.frame.end[-1:] == (pad,):
        # transformers pools the last token that is not padding, so padding needs a token of its own.
        backend.add_special_tokens([_NEW_PAD])
        pad = backend.token_to_id(_NEW_PAD)
    roles = {"bos": specials.bos, "eos": specials.eos, "unk": specials.unk, "pad": pad, "mask": specials.mask}
    roles |= {} if family.causal or family.second else {"cls": specials.bos, "sep": specials.eos}
    return {role: token for role, token in roles.items() if token is not None}


def _add_frame(stored: Stored, spec: TransformerSpec, backend: Any) -> None:
    frame = stored.head.frame if stored.head else stored.tokenizer.frame
    if stored.task == "clm":
        frame = Frame((stored.tokenizer.specials.bos,), (), ())
    # One that is right stays, since RoBERTa's also trims the offsets.
    present, marks_pairs = read_frame(backend.post_processor)
    if present != frame or (spec.segments > 1 and not marks_pairs):
        backend.post_processor = write_frame(frame, backend.id_to_token)


def _tokenizer_config(stored: Stored, spec: TransformerSpec, backend: Any, tokens: dict[str, int]) -> Config:
    return {
        "tokenizer_class": "PreTrainedTokenizerFast",  # the class that takes tokenizer.json as it is
        "model_max_length": spec.context,
        "model_input_names": ["input_ids", *(["token_type_ids"] if spec.segments > 1 else []), "attention_mask"],
        "padding_side": "left" if stored.task == "clm" else "right",  # Generation goes on from the last column.
        # Text that spells a special token stays text, but transformers has no other way to be given a mask or a turn.
        "split_special_tokens": stored.task not in _MASKED and not stored.chat,
        "clean_up_tokenization_spaces": False,
        **{f"{role}_token": backend.id_to_token(token) for role, token in tokens.items()},
    }
