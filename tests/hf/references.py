"""Tiny models made and run by transformers, and the comparison of ours with them."""

import json
from functools import cache

import tokenizers
import torch
import transformers
from tokenizers import models, pre_tokenizers, trainers

from lmlab.bundles.hf import write_model
from lmlab.bundles.neural import assemble
from lmlab.interfaces import Frame
from lmlab.nn.layout import Layout
from lmlab.objectives.rows import Row

TEXTS = [
    "The cat sat on the mat, and it's 12  o'clock.",
    "Naïve 语言，猫 🧬",
    " A dog\n\n saw \u2581 <s> [SEP] a bird",
    "a",
]
PAIRS = ["on a log", "The   dog sat", "猫", "and saw the Cat on the mat"]
CORPUS = [*TEXTS, *PAIRS, "the cat and the dog sat on a log and saw a bird"] * 3

_SIZE = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 128}
_ROTARY = {"num_key_value_heads": 2, "intermediate_size": 40, "rope_theta": 500.0}
SHAPES = {
    "gpt2": {**_SIZE, "n_inner": 40},
    "llama": {**_SIZE, **_ROTARY},
    "qwen3": {**_SIZE, **_ROTARY, "head_dim": 10, "tie_word_embeddings": True},
    "bert": {**_SIZE, "intermediate_size": 40},
    "distilbert": {**_SIZE, "hidden_dim": 40},
    "roberta": {**_SIZE, "intermediate_size": 40},
    "xlm-roberta": {**_SIZE, "intermediate_size": 40, "type_vocab_size": 1},
}
CAUSAL = ("gpt2", "llama", "qwen3")
CLASSES = {
    None: "AutoModel",
    "mlm": "AutoModelForMaskedLM",
    "clm": "AutoModelForCausalLM",
    "classify": "AutoModelForSequenceClassification",
    "similarity": "AutoModelForSequenceClassification",
    "tag": "AutoModelForTokenClassification",
    "qa": "AutoModelForQuestionAnswering",
}
LABELS = {"classify": ["好", "bad", "so-so"], "similarity": ["LABEL_0"], "tag": ["O", "B-PER", "I-PER"]}
_ROBERTA = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]


def _learn(model, splitter, trainer):
    backend = tokenizers.Tokenizer(model)
    backend.pre_tokenizer = splitter
    backend.train_from_iterator(CORPUS, trainer)
    return json.loads(backend.to_str())["model"]


@cache
def tokenizer_of(family):
    if family in ("bert", "distilbert"):
        trainer = trainers.WordPieceTrainer(special_tokens=["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"])
        vocab = _learn(models.WordPiece(), pre_tokenizers.BertPreTokenizer(), trainer)["vocab"]
        return (transformers.BertTokenizer if family == "bert" else transformers.DistilBertTokenizer)(vocab=vocab)
    if family == "xlm-roberta":
        trainer = trainers.UnigramTrainer(special_tokens=_ROBERTA, unk_token="<unk>")
        vocab = _learn(models.Unigram(), pre_tokenizers.Metaspace(), trainer)["vocab"]
        return transformers.XLMRobertaTokenizer(vocab=list(map(tuple, vocab)))
    if family == "t5":
        trainer = trainers.UnigramTrainer(special_tokens=["<pad>", "</s>", "<unk>"], unk_token="<unk>")
        vocab = _learn(models.Unigram(), pre_tokenizers.Metaspace(), trainer)["vocab"]
        vocab = [*sorted(map(tuple, vocab[3:])), *((f"<extra_id_{n}>", 0.0) for n in reversed(range(8)))]
        return transformers.T5Tokenizer([("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0), *vocab], extra_ids=8)
    if family == "llama":
        fixed = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
        learnt = _learn(models.BPE(), pre_tokenizers.Metaspace(), trainers.BpeTrainer(special_tokens=fixed))
        return transformers.LlamaTokenizer(learnt["vocab"], list(map(tuple, learnt["merges"])), add_bos_token=True)
    special = _ROBERTA if family == "roberta" else ["<|endoftext|>"]
    trainer = trainers.BpeTrainer(special_tokens=special, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    learnt = _learn(models.BPE(), pre_tokenizers.ByteLevel(add_prefix_space=False), trainer)
    name = {"gpt2": "GPT2Tokenizer", "qwen3": "Qwen2Tokenizer", "roberta": "RobertaTokenizer"}[family]
    return getattr(transformers, name)(vocab=learnt["vocab"], merges=list(map(tuple, learnt["merges"])))


def draw_weights(weights):
    """Also norms and biases, which would otherwise hide a mix-up behind ones and zeros."""
    draw = torch.Generator().manual_seed(0)
    for name, weight in weights:
        weight.data.normal_(float(weight.ndim == 1 and name.endswith("weight")), 0.2, generator=draw)


def save_model(folder, family, task, spare_rows=0, **options):
    tokenizer = tokenizer_of(family)
    pad = tokenizer.eos_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id
    ids = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id, "pad_token_id": pad}
    labels = {"id2label": dict(enumerate(LABELS[task]))} if task in LABELS else {}
    values = SHAPES[family] | ids | labels | {"vocab_size": len(tokenizer) + spare_rows} | options
    model = getattr(transformers, CLASSES[task]).from_config(transformers.AutoConfig.for_model(family, **values))
    draw_weights(model.named_parameters())
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def exported_difference(stored, folder):
    """The export is read with its own settings, but for the mask token, which a masked model looks for in text."""
    write_model(stored, folder)
    frame = Frame((stored.tokenizer.specials.bos,), (), ()) if stored.task == "clm" else None
    return largest_difference(stored, folder, frame, **{"split_special_tokens": True} if stored.task == "mlm" else {})


@torch.no_grad()
def largest_difference(stored, source, frame=None, texts=TEXTS, **loading):
    """Between our outputs and transformers', on a padded batch of texts and one of pairs. The ids must be equal."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, padding_side="right", **loading)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    reference, report = getattr(transformers, CLASSES[stored.task]).from_pretrained(
        source, dtype=torch.float32, output_loading_info=True
    )
    assert all("pooler" in key for key in report["missing_keys"] if stored.task is None), report
    assert stored.task is None or not report["missing_keys"], report
    network, largest = assemble(stored), 0.0
    frame = frame or (stored.head.frame if stored.head else stored.tokenizer.frame)
    for others in (None, PAIRS[: len(texts)]):
        batch = tokenizer(texts, others, padding=True, return_tensors="pt")
        if not getattr(reference.config, "type_vocab_size", 0):
            batch.pop("token_type_ids", None)
        real, rows = batch.attention_mask.bool(), []
        for index, text in enumerate(texts):
            first = [*frame.start, *stored.tokenizer.encode(text), *(frame.between if others else frame.end)]
            ids = first + ([*stored.tokenizer.encode(others[index]), *frame.end] if others else [])
            assert ids == batch.input_ids[index][real[index]].tolist()
            whole = stored.task in ("classify", "similarity")
            places = [0 if stored.head.pooling == "first" else len(ids) - 1] if whole else range(len(ids))
            rows.append(Row(index, ids, len(first), places))
        output = reference(**batch)
        theirs = torch.stack([output.start_logits, output.end_logits], -1) if stored.task == "qa" else output[0]
        theirs = theirs[real] if theirs.ndim == 3 else theirs
        largest = max(largest, (_outputs(network, stored, rows) - theirs).abs().max().item())
    return largest


def _outputs(network, stored, rows):
    if stored.head:
        return network.logits(rows)
    tokens = torch.tensor([token for row in rows for token in row.ids])
    segments = torch.tensor([int(place >= row.second) for row in rows for place in range(len(row.ids))])
    layout = Layout.of([len(row.ids) for row in rows], tokens.device, segments=segments)
    hidden = network.backbone(tokens, layout).hidden
    hidden = network.transform(hidden) if stored.task == "mlm" else hidden
    return network.head(hidden) if stored.task else hidden
