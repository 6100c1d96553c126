import json
import pickle

import pytest
import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, trainers

from lmlab.errors import LmlabError
from lmlab.text import find_tokenizer, load_tokenizer

TEXT = "".join(f"It's line {n},  with 语言，and emoji 🧬.\n" + "\n" * (n % 3) for n in range(600))


def write_folder(folder, style):
    """A tokenizer made like GPT-2's, or like Llama 2's, which puts a space before every text."""
    backend = tokenizers.Tokenizer(models.BPE())
    alphabet = []
    if style == "gpt2":
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        backend.decoder = decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
    else:
        backend.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=["<|end|>"], initial_alphabet=alphabet)
    backend.train_from_iterator(TEXT.splitlines(keepends=True), trainer)
    backend.enable_truncation(16)
    backend.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": {"content": "<|end|>"}}))
    backend.no_truncation()
    return backend


@pytest.mark.parametrize("style", ["gpt2", "llama"])
def test_a_long_text_gets_the_ids_and_offsets_of_the_library(tmp_path, style):
    reference = write_folder(tmp_path, style).encode(TEXT)
    ours = find_tokenizer(str(tmp_path))
    assert (ours.encode(TEXT), ours.offsets(TEXT)) == (reference.ids, reference.offsets)
    assert ours.lossless == (style == "gpt2")


def test_text_that_spells_the_end_token_stays_text_in_every_copy(tmp_path):
    write_folder(tmp_path, "gpt2")
    ours = find_tokenizer(str(tmp_path))
    ours.save(tmp_path / "saved")
    for copy in (ours, load_tokenizer(tmp_path / "saved"), pickle.loads(pickle.dumps(ours))):
        assert copy.specials.eos == copy.specials.bos == 0
        assert copy.decode([*copy.encode("a<|end|>b"), 0]) == "a<|end|>b"


def test_folders_without_a_usable_tokenizer_are_refused(tmp_path):
    with pytest.raises(LmlabError, match="holds no tokenizer"):
        find_tokenizer(str(tmp_path))
    write_folder(tmp_path, "gpt2")
    (tmp_path / "tokenizer_config.json").unlink()
    with pytest.raises(LmlabError, match="no end token"):
        find_tokenizer(str(tmp_path))


@pytest.mark.hub
@pytest.mark.parametrize("name", ["openai-community/gpt2", "google-bert/bert-base-cased"])
def test_hub_tokenizers_give_the_ids_of_transformers(name):
    from transformers import AutoTokenizer

    ours, reference = find_tokenizer(name), AutoTokenizer.from_pretrained(name)
    assert ours.encode(TEXT) == reference.encode(TEXT, add_special_tokens=False)
    assert ours.specials.eos == (reference.eos_token_id or reference.sep_token_id)
    assert ours.lossless == name.endswith("gpt2")
