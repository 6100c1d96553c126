"""Reading a Hugging Face tokenizer as transformers does.

Its files do not say everything. A tokenizer class takes only the vocabulary from them, and sets the steps around it
from its own defaults and tokenizer_config.json. Here each class is a recipe.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from lmlab.errors import LmlabError
from lmlab.interfaces import Frame, Specials
from lmlab.text.chat import TEMPLATE_FILE
from lmlab.text.frame import write_frame
from lmlab.text.hub import MODEL_CONFIG, ModelFiles
from lmlab.text.pretrained import MODEL_FILE, PretrainedTokenizer

CONFIG_FILE = "tokenizer_config.json"
GENERATION_FILE = "generation_config.json"

Options = dict[str, Any]

_ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")  # in the order in which new ones get their ids
_END = "<|endoftext|>"
_BERT = {"cls": "[CLS]", "sep": "[SEP]", "unk": "[UNK]", "pad": "[PAD]", "mask": "[MASK]"}
_LLAMA = {"bos": "<s>", "eos": "</s>", "unk": "<unk>"}
_ROBERTA = {**_LLAMA, "cls": "<s>", "sep": "</s>", "pad": "<pad>", "mask": "<mask>"}
_CLOSED_UP = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")
_QWEN_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def _bert(backend: Any, options: Options, ids: dict[str, int]) -> None:
    backend.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=options.get("tokenize_chinese_chars", True),
        strip_accents=options.get("strip_accents"),
        lowercase=options.get("do_lower_case", True),
    )
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
    backend.post_processor = write_frame(Frame((ids["cls"],), (ids["sep"],), (ids["sep"],)), backend.id_to_token)


def _gpt2(backend: Any, options: Options, ids: dict[str, int]) -> None:
    backend.normalizer, backend.decoder = None, decoders.ByteLevel()
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=bool(options.get("add_prefix_space")))


def _roberta(backend: Any, options: Options, ids: dict[str, int]) -> None:
    _gpt2(backend, options, ids)
    sep, cls = ((backend.id_to_token(ids[role]), ids[role]) for role in ("sep", "cls"))
    backend.post_processor = processors.RobertaProcessing(
        sep, cls, options.get("trim_offsets", True), bool(options.get("add_prefix_space"))
    )


def _qwen(backend: Any, options: Options, ids: dict[str, int]) -> None:
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=bool(options.get("add_prefix_space")), use_regex=False)
    backend.normalizer, backend.decoder = normalizers.NFC(), decoders.ByteLevel()
    backend.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(_QWEN_WORDS), "isolated"), as_bytes])


def _sentencepiece(backend: Any, scheme: str) -> None:
    backend.normalizer = next((s for s in _steps(backend.normalizer) if isinstance(s, normalizers.Precompiled)), None)
    spaces = pre_tokenizers.Metaspace(prepend_scheme=scheme)
    backend.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), spaces])
    backend.decoder = decoders.Metaspace(prepend_scheme=scheme)


def _xlm_roberta(backend: Any, options: Options, ids: dict[str, int]) -> None:
    _sentencepiece(backend, "always" if options.get("add_prefix_space", True) else "never")
    frame = Frame((ids["bos"],), (ids["eos"],) * 2, (ids["eos"],))
    backend.post_processor = write_frame(frame, backend.id_to_token, marks_pairs=False)


def _t5(backend: Any, options: Options, ids: dict[str, int]) -> None:
    _sentencepiece(backend, "always")
    if options.get("clean_up_tokenization_spaces"):
        closing = [decoders.Replace(spaced, spaced.strip()) for spaced in _CLOSED_UP]
        backend.decoder = decoders.Sequence([decoders.Metaspace(), decoders.Fuse(), *closing])
    frame = Frame((), (ids["eos"],), (ids["eos"],))
    backend.post_processor = write_frame(frame, backend.id_to_token, marks_pairs=False)


def _llama(backend: Any, options: Options, ids: dict[str, int]) -> None:
    if any(isinstance(step, pre_tokenizers.ByteLevel) for step in _steps(backend.pre_tokenizer)):
        return  # Some models with Llama 3's kind of tokenizer name Llama 2's class.
    prefix = options.get("add_prefix_space") is not False
    scheme = "never" if not prefix else "always" if options.get("legacy") else "first"
    backend.normalizer, backend.pre_tokenizer = None, pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
    steps = [decoders.Replace("\u2581", " "), decoders.ByteFallback(), decoders.Fuse()]
    backend.decoder = decoders.Sequence([*steps, decoders.Strip(" ", left=int(prefix))])


def _steps(part: Any) -> list[Any]:
    return list(part) if type(part) in (normalizers.Sequence, pre_tokenizers.Sequence) else [part]


@dataclass(frozen=True)
class _Recipe:
    prepare: Callable[[Any, Options, dict[str, int]], None] | None = None
    tokens: dict[str, str] = field(default_factory=dict)  # by role, where the files name none
    files: tuple[str, ...] = ()  # that hold the vocabulary where there is no tokenizer.json


_MERGES = ("vocab.json", "merges.txt")
_RECIPES = {
    "BertTokenizer": _Recipe(_bert, _BERT, ("vocab.txt",)),
    "DistilBertTokenizer": _Recipe(_bert, _BERT, ("vocab.txt",)),
    "GPT2Tokenizer": _Recipe(_gpt2, {"bos": _END, "eos": _END, "unk": _END}, _MERGES),
    "RobertaTokenizer": _Recipe(_roberta, _ROBERTA, _MERGES),
    "Qwen2Tokenizer": _Recipe(_qwen, {"eos": _END, "unk": _END, "pad": _END}, _MERGES),
    "XLMRobertaTokenizer": _Recipe(_xlm_roberta, _ROBERTA),
    "LlamaTokenizer": _Recipe(_llama, _LLAMA),
    "T5Tokenizer": _Recipe(_t5, {"eos": "</s>", "unk": "<unk>", "pad": "<pad>"}),
    "BartTokenizer": _Recipe(_roberta, _ROBERTA, _MERGES),
}
_CLASSES = {
    "bart": "BartTokenizer",
    "bert": "BertTokenizer",
    "distilbert": "BertTokenizer",
    "gpt2": "GPT2Tokenizer",
    "qwen3": "Qwen2Tokenizer",
    "roberta": "RobertaTokenizer",
    "t5": "T5Tokenizer",
    "xlm-roberta": "XLMRobertaTokenizer",
}
_PLAIN = ("", "PreTrainedTokenizer", "TokenizersBackend")  # tokenizer.json as it is


def read_tokenizer(files: ModelFiles, rows: int | None = None) -> PretrainedTokenizer:
    """For a model whose table has `rows`, its class must be known. Alone, any tokenizer.json is taken at its word."""
    config, options = files.json(MODEL_CONFIG), files.json(CONFIG_FILE)
    try:
        named = options.get("tokenizer_class") or config.get("tokenizer_class")
        name = (named or _CLASSES.get(config.get("model_type", ""), "")).removesuffix("Fast")
        if options.get("auto_map") or (rows and name not in (*_RECIPES, *_PLAIN)):
            what = "auto_map, which names code" if options.get("auto_map") else f"the class {named}"
            raise files.error(f"has a tokenizer with {what}. lmlab reads {', '.join(_RECIPES)} and plain {MODEL_FILE}")
        recipe = _RECIPES.get(name, _Recipe())
        backend = _vocabulary(files, recipe, options)
        ids = _add_tokens(files, backend, recipe, options)
        if recipe.prepare:
            recipe.prepare(backend, options, ids)
        if backend.post_processor is None and not files.find(MODEL_FILE):
            start, end = ((ids[role],) if options.get(f"add_{role}_token") else () for role in ("bos", "eos"))
            backend.post_processor = write_frame(Frame(start, end + start, end), backend.id_to_token)
        size, specials = max(backend.get_vocab().values()) + 1, _specials(files, backend, ids, config)
        if rows == specials.mask == size - 1:  # BART for summaries has no row for its mask.
            size, specials = size - 1, replace(specials, mask=None)
        if rows and size > rows:
            raise files.error(
                f"has a tokenizer of {size:,} entries, but vocab_size={rows}. Save the model with its own tokenizer"
            )
        return PretrainedTokenizer(backend, specials, rows or size)
    except LmlabError:
        raise
    except Exception as error:  # The library raises the base class.
        raise files.damaged("tokenizer", error) from None


def read_template(files: ModelFiles) -> str | None:
    """The model's chat template, if it has one."""
    if path := files.find(TEMPLATE_FILE):
        return path.read_text("utf-8", "replace")
    found = files.json(CONFIG_FILE).get("chat_template")
    if isinstance(found, list):
        found = next(
            (own.get("template") for own in found if isinstance(own, dict) and own.get("name") == "default"), None
        )
    return found if isinstance(found, str) else None


def _vocabulary(files: ModelFiles, recipe: _Recipe, options: Options) -> Any:
    if path := files.find(MODEL_FILE):
        return Tokenizer.from_file(str(path))
    match [files.find(name) for name in recipe.files]:
        case [words] if words:
            lines = words.read_text("utf-8").removesuffix("\n").split("\n")
            unknown = _content(options.get("unk_token")) or _BERT["unk"]
            return Tokenizer(models.WordPiece({word: token for token, word in enumerate(lines)}, unk_token=unknown))
        case [words, merges] if words and merges:
            return Tokenizer(models.BPE.from_file(str(words), str(merges)))
    raise files.error(
        "holds no tokenizer. Give a finished run, a bundle, or a Hugging Face model that has "
        f"{' and '.join(recipe.files) + ' or ' if recipe.files else ''}{MODEL_FILE}, which transformers' "
        "save_pretrained writes"
    )


def _add_tokens(files: ModelFiles, backend: Any, recipe: _Recipe, options: Options) -> dict[str, int]:
    """Add the tokens that only the configs list. Gives the id of each role's."""
    if (listed := options.get("added_tokens_decoder")) is None:  # The older layout has two more files.
        options = options | files.json("special_tokens_map.json")
        listed = {token: {"content": text} for text, token in files.json("added_tokens.json").items()}
    names = {role: _content(options.get(f"{role}_token", recipe.tokens.get(role))) for role in _ROLES}
    extra = options.get("extra_special_tokens") or options.get("additional_special_tokens") or []
    special = [*filter(None, names.values()), *map(_content, extra.values() if isinstance(extra, dict) else extra)]
    tokens = [listed[token] for token in sorted(listed, key=int)] + [{"content": text} for text in special]
    known = {token.content for token in backend.get_added_tokens_decoder().values() if token.special}
    for token in tokens:
        if (text := token["content"]) not in known:
            flags = {flag: token[flag] for flag in ("lstrip", "rstrip", "single_word", "normalized") if flag in token}
            backend.add_tokens([AddedToken(text, special=token.get("special") or text in special, **flags)])
            known.add(text)
    return {role: backend.token_to_id(name) for role, name in names.items() if name}


def _specials(files: ModelFiles, backend: Any, ids: dict[str, int], config: Options) -> Specials:
    added = {token.content: token_id for token_id, token in backend.get_added_tokens_decoder().items()}

    def find(*roles: str) -> int | None:
        """Without a class, the usual names stand in for its defaults."""
        usual = [added.get(names.get(role, "")) for role in roles for names in (_ROBERTA, _BERT, {"eos": _END})]
        return next((token for token in [*map(ids.get, roles), *usual] if token is not None), None)

    def listed(values: Options, key: str) -> list[int]:
        """A config that was never given these ids holds its class's defaults, which may be any word here."""
        tokens = values[key] if isinstance(values.get(key), list) else [values.get(key)]
        return [token for token in tokens if isinstance(token, int) and token in added.values()]

    ends = [find("eos", "sep")]
    if ends[0] is None:
        raise files.error(f"has a tokenizer with no end token. Name one as eos_token in {CONFIG_FILE}")
    if "sep" not in ids:
        ends += listed(files.json(GENERATION_FILE) or config, "eos_token_id")
    eos, *stops = (token for token in dict.fromkeys(ends) if token is not None)
    bos = next(token for token in [find("bos", "cls"), *listed(config, "bos_token_id"), eos] if token is not None)
    return Specials(bos, eos, find("unk"), find("pad"), find("mask"), tuple(stops))


def _content(token: Any) -> Any:
    return token["content"] if isinstance(token, dict) else token
