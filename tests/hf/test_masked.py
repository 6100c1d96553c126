"""Masked models beside transformers: the losses, `fill` and pseudo-likelihood."""

import math

import numpy as np
import pytest
import torch
import transformers
from tests.hf.references import save_model, tokenizer_of

import lmlab
from lmlab import config
from lmlab.bundles.hf import read_model, write_model
from lmlab.bundles.neural import assemble
from lmlab.data.masking import Masked
from lmlab.models.networks import parse_architecture
from lmlab.objectives.masked import MaskedBatch, MaskedModel

ENCODERS = ["bert", "distilbert", "roberta", "xlm-roberta"]


@pytest.mark.parametrize(("size", "shape"), [("base", (768, 12, 12, 3072)), ("large", (1024, 24, 16, 4096))])
def test_the_papers_sizes_have_its_parameters(size, shape):
    with torch.device("meta"):
        ours = MaskedModel(parse_architecture(config.compose(["model=bert", f"size={size}"])["model"]), 30522)
        ours.add_pairs()
        keys = ("hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size")
        theirs = transformers.BertForPreTraining(transformers.BertConfig(**dict(zip(keys, shape, strict=True))))
    assert ours.count_parameters() == theirs.num_parameters() == {"base": 110_106_428, "large": 336_226_108}[size]


@pytest.mark.parametrize("rows", [4, 3])
def test_both_losses_and_their_gradients_are_those_of_transformers_however_the_batch_is_split(tmp_path, rows):
    reference = transformers.BertForPreTraining(save_model(tmp_path, "bert", "mlm").config).eval()
    for weight in reference.parameters():
        weight.data.add_(torch.randn_like(weight), alpha=0.2)
    reference.save_pretrained(tmp_path)
    network = assemble(stored := read_model(str(tmp_path), "model"))
    network.add_pairs()
    network.load_state_dict(stored.part(("pooler.", "follows.")), strict=False)
    draw = np.random.default_rng(0)
    inputs, targets = draw.integers(5, stored.vocabulary, (2, 4, 9))
    hidden, segments = draw.random((4, 9)) < 0.3, (np.arange(9) > np.arange(2, 6)[:, None]).astype(np.int64)
    batch = MaskedBatch.of(Masked(inputs, targets, hidden, segments, np.array([0, 1, 1, 0])), inputs.size)
    labels = {"labels": batch.targets.where(batch.hidden, -100), "next_sentence_label": batch.foreign}
    expected = reference(batch.inputs, token_type_ids=batch.segments, **labels).loss
    loss = sum(map(network, batch.split(-(-4 // rows)))) / batch.count
    (loss + expected).backward()
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(network.head.weight.grad, reference.get_input_embeddings().weight.grad)
    write_model(stored, tmp_path / "out")
    again = transformers.BertForPreTraining.from_pretrained(tmp_path / "out")
    torch.testing.assert_close(again.state_dict(), reference.state_dict())


@pytest.mark.parametrize("family", ENCODERS)
def test_fill_gives_the_tokens_of_the_pipeline(tmp_path, family):
    save_model(tmp_path, family, "mlm")
    tokenizer, model = tokenizer_of(family), lmlab.load(tmp_path)
    # The published RoBERTa's mask takes the space before it. This made-up one does not.
    mask = " " * family.endswith("bert") + tokenizer.mask_token
    theirs = transformers.pipeline("fill-mask", str(tmp_path), top_k=20)(f"The{mask} sat on a{mask} and saw")
    for ours in model.fill(["The [MASK] sat on a [MASK] and saw", "The <mask> sat on a [mask] and saw"], top=3):
        assert [found.mask for found in ours] == [0, 0, 0, 1, 1, 1]
        best = [[one["score"] for one in each if one["token"] not in tokenizer.all_special_ids][:3] for each in theirs]
        assert [found.probability for found in ours] == pytest.approx([*best[0], *best[1]], rel=1e-4)


@pytest.mark.parametrize("family", ENCODERS)
def test_pseudo_likelihood_hides_each_token_in_turn_and_is_never_called_a_probability(tmp_path, family):
    reference, lines = save_model(tmp_path, family, "mlm").eval(), ["The cat sat on the mat", "a dog"]
    tokenizer, total, count = tokenizer_of(family), 0.0, 0
    for ids in tokenizer(lines).input_ids:
        for place in range(1, len(ids) - 1):
            masked = torch.tensor([[*ids[:place], tokenizer.mask_token_id, *ids[place + 1 :]]])
            total, count = total + reference(masked).logits[0, place].log_softmax(0)[ids[place]].item(), count + 1
    score, empty = lmlab.load(tmp_path).score(["\n\n".join(lines), ""])
    assert (score.pseudo_logprob, score.tokens) == (pytest.approx(total, rel=1e-5), count)
    assert score.pseudo_perplexity == pytest.approx(math.exp(-total / count), rel=1e-4)
    assert empty.tokens == 0 and not {"logprob", "perplexity", "bits_per_byte"} & set(dir(score))


def test_a_mask_far_into_a_long_text_is_read_in_the_stretch_around_it(tmp_path):
    save_model(tmp_path, "bert", "mlm")
    model = lmlab.load(tmp_path)
    far, near = model.fill(["cat " * 500 + "a " * 125 + "[MASK]", "a " * 125 + "[MASK]"])
    assert [one.probability for one in far] == pytest.approx([one.probability for one in near])


@pytest.mark.hub
def test_distilbert_knows_the_capital_of_france():
    [best, *_] = lmlab.load("distilbert/distilbert-base-uncased").fill("Paris is the [MASK] of France.")
    assert best.token == "capital" and best.probability > 0.9
