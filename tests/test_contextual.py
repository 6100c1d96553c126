import numpy as np
import pytest
import torch

import lmlab
from lmlab.nn.layout import Layout

TEXTS = ["the cat sat on a mat", "", "猫坐在垫子上", "a Cat's log, and a dog", "the cat " * 40]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """A small BERT with random weights: as a folder, and in transformers."""
    from transformers import BertConfig, BertModel, BertTokenizer

    folder = tmp_path_factory.mktemp("encoder")
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "c", "##at", "sat", "on", "a", "mat", "dog", "猫"]
    tokenizer = BertTokenizer({piece: number for number, piece in enumerate(pieces)}, model_max_length=16)
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    config = BertConfig(vocab_size=len(pieces), max_position_embeddings=16, initializer_range=0.3, **shape)
    network = BertModel(config).eval()
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)

    @torch.no_grad()
    def states(text, layer=-1):
        inputs = tokenizer(text, truncation=True, return_tensors="pt")
        return network(**inputs, output_hidden_states=True).hidden_states[layer][0].numpy()

    return lmlab.load(folder), states


@pytest.mark.parametrize("layer", [None, 0, 1, -1])
def test_a_text_is_the_mean_of_the_states_that_transformers_gives(encoder, layer):
    model, states = encoder
    for embedding in model.embed(TEXTS, layer=layer):
        expected = states(embedding.text, -1 if layer is None else layer).mean(0)
        np.testing.assert_allclose(embedding.vector, expected, atol=1e-5)


def test_a_word_is_the_mean_of_its_pieces(encoder):
    model, states = encoder
    short, empty, long = model.embed(["The cat猫", "", "the cat " * 40], tokens=True)
    _, the, c, at, han, _ = states("The cat猫")
    assert short.tokens == ["The", "cat", "猫"]
    np.testing.assert_allclose(short.vector, [the, (c + at) / 2, han], atol=1e-5)
    assert (empty.vector.shape, len(long.tokens), long.vector.shape) == ((0, 16), 9, (9, 16))


def test_a_word_is_compared_where_it_stands(encoder):
    model, states = encoder
    one, other = states("mat sat a", 1)[3], states("A dog", 1)[1]
    cosine = one @ other / np.linalg.norm(one) / np.linalg.norm(other)
    assert model.similarity("mat sat a", "A dog", word="a", layer=1) == pytest.approx(cosine, abs=1e-5)
    for texts, options, message in [
        (["a mat", "a dog"], {"word": "mat"}, 'not a word of "a dog"'),
        (["a " * 20 + "mat", "mat"], {"word": "mat"}, "than the model can read"),
        (["a", "a"], {"layer": 3}, "to 2"),
    ]:
        with pytest.raises(lmlab.LmlabError, match=message):
            model.similarity(*texts, **options)


@pytest.mark.parametrize("kind", ["gpt", "lstm"])
def test_a_language_models_vectors_depend_on_neither_batch_nor_order(kind, trained_run, small, tmp_path):
    if kind == "lstm":
        trained_run = lmlab.train([*small, "model=lstm", "budget.steps=2", f"run_dir={tmp_path}"]).path
    model = lmlab.load(trained_run)
    together = [each.vector for each in model.embed(TEXTS)]
    alone = [each.vector for each in lmlab.load(trained_run, batch_size=1).embed(TEXTS[::-1], layer=-1)]
    np.testing.assert_allclose(together, alone[::-1], atol=1e-5)
    specials = model.tokenizer.specials
    ids = torch.tensor([specials.bos, *model.tokenizer.encode(TEXTS[0]), specials.eos])
    hidden = model.parts.network.backbone(ids, Layout.of([len(ids)], ids.device)).hidden
    np.testing.assert_allclose(together[0], hidden.mean(0).numpy(force=True), atol=1e-5)
    assert model.similarity(TEXTS[:2], TEXTS[:2]) == pytest.approx([1, 1])
