"""The generation settings of a Hugging Face encoder-decoder as a PairSpec, and back.

Their lengths count the whole opening, and their "new tokens" all of it but the start token.
"""

import logging
import math
from typing import Annotated, Any, Literal

import msgspec

from lmlab.bundles.hf.config import Config, Unsupported, option, setting
from lmlab.bundles.hf.families import Family
from lmlab.data.noise import MODES
from lmlab.errors import LmlabError
from lmlab.models.transformer import TransformerSpec
from lmlab.objectives.pair_spec import PairSpec
from lmlab.specs import Count, parse
from lmlab.text.hub import MODEL_CONFIG, ModelFiles
from lmlab.text.pretrained import SENTINEL, PretrainedTokenizer
from lmlab.text.recipes import GENERATION_FILE

log = logging.getLogger("lmlab")

_Whole = Annotated[int, msgspec.Meta(ge=0)]
_SEARCH: dict[str, tuple[str, Any]] = {
    "beams": ("num_beams", Count),
    "length_penalty": ("length_penalty", float),
    "no_repeat": ("no_repeat_ngram_size", _Whole),
    "hasty": ("early_stopping", bool | Literal["never"]),
}
# Settings that change their search and that ours lacks, with the value at which they do nothing.
_LACKING = {
    **dict.fromkeys(("do_sample", "encoder_no_repeat_ngram_size", "renormalize_logits"), False),
    **dict.fromkeys(("repetition_penalty", "encoder_repetition_penalty", "num_beam_groups"), 1),
    **dict.fromkeys(("bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "sequence_bias"), None),
    **dict.fromkeys(("exponential_decay_length_penalty", "forced_decoder_ids", "force_words_ids"), None),
}


def read_pairs(
    family: Family, files: ModelFiles, spec: TransformerSpec, tokenizer: PretrainedTokenizer
) -> tuple[PairSpec, PretrainedTokenizer]:
    """With the tokenizer less the rows that `name_rows` added to it."""
    config, rows = files.json(MODEL_CONFIG), tokenizer.size
    settings = files.json(GENERATION_FILE) or config
    try:
        opening = _read_opening(family, settings, config, tokenizer)
        values: Config = {"opening": opening, "search": _read_search(settings, len(opening))}
        banned = set(option(settings, "suppress_tokens", list[int] | None, None) or ())
    except Unsupported as error:
        if settings is config:
            raise
        raise files.damaged(GENERATION_FILE, error) from None
    values |= {"usual": spec.context, "longest": spec.context}
    if family.name == "t5" and tokenizer.sentinels:
        values |= {"noise": "spans", "sentinels": tokenizer.sentinels}
    elif family.name == "bart" and tokenizer.specials.mask is not None:
        values |= {"noise": "infilling"}
    try:
        pairs = parse(PairSpec, values | option(config, "lmlab", dict[str, Any], {}), "generation")
    except LmlabError as error:
        raise Unsupported(f"settings that are not valid ({error})") from None
    if pairs.rows > rows:
        raise Unsupported(f"the start token or sentinel {pairs.rows - 1}, beyond vocab_size={rows}")
    if pairs.sentinels and banned.issuperset(range(size := min(pairs.sentinels), rows)):
        tokenizer = PretrainedTokenizer(tokenizer.model, tokenizer.specials, size)
    settings = settings | {"suppress_tokens": sorted(banned.difference(tokenizer.unused, range(tokenizer.size, rows)))}
    lacking = [
        setting(key, settings[key]) for key, idle in _LACKING.items() if settings.get(key) not in (None, [], idle)
    ]
    lacking += ['early_stopping="never"'] * (settings.get("early_stopping") == "never")
    if lacking:
        log.info(f"{files.source} asks for {', '.join(lacking)}, which lmlab's search lacks. Its texts may differ")
    return pairs, tokenizer


def _read_opening(family: Family, settings: Config, config: Config, tokenizer: PretrainedTokenizer) -> list[int]:
    usual = tokenizer.specials.pad if family.name == "t5" else tokenizer.specials.eos
    starts = [option(source, "decoder_start_token_id", _Whole | None, None) for source in (settings, config)]
    start = next((token for token in (*starts, usual) if token is not None), 0)
    forced = option(settings, "forced_bos_token_id", _Whole | None, None)
    return [start] if forced is None else [start, forced]


def _read_search(settings: Config, opening: int) -> dict[str, Any]:
    search = {name: option(settings, key, kind | None, None) for name, (key, kind) in _SEARCH.items()}
    search["hasty"] = search["hasty"] is True
    for end, least in (("min", 0), ("max", 1)):
        for key, given in ((f"{end}_length", opening), (f"{end}_new_tokens", opening - 1)):
            if (length := option(settings, key, _Whole | None, None)) is not None:
                search[f"{end}_tokens"] = max(least, length - given)
    return {name: value for name, value in search.items() if value is not None}


def write_generation(pairs: PairSpec, spec: TransformerSpec) -> Config:
    """Their limit can't depend on the source, so it is ours for the longest."""
    search, (start, *forced) = pairs.search, pairs.opening
    most = search.max_tokens or search.min_tokens + round(pairs.stretch * pairs.longest) + pairs.slack
    followed = _SEARCH if search.beams > 1 else ("beams", "no_repeat")  # transformers objects to the others.
    return {
        "decoder_start_token_id": start,
        "forced_bos_token_id": forced[0] if forced else None,
        **{_SEARCH[name][0]: getattr(search, name) for name in followed},
        "min_length": len(pairs.opening) + search.min_tokens,
        "max_length": min(len(pairs.opening) + most, (spec.limit or math.inf) + 1),
    }


def name_rows(backend: Any, pairs: PairSpec) -> None:
    """Give a tokenizers.Tokenizer the sentinels and modes that lie past its entries."""
    names = {token: SENTINEL.format(number) for number, token in enumerate(pairs.sentinels)}
    names |= {token: f"[{mode}]" for token, mode in zip(pairs.modes, MODES, strict=False)}
    for token in range(backend.get_vocab_size(), pairs.rows):
        free = token in names and backend.token_to_id(names[token]) is None
        backend.add_special_tokens([names[token] if free else f"<row_{token}>"])
