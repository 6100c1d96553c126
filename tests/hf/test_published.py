"""Real weights: into lmlab, and out again."""

import pytest
from tests.hf.references import exported_difference, largest_difference

from lmlab.bundles.hf import read_model

SMALL = [
    "distilbert/distilgpt2",
    "HuggingFaceTB/SmolLM2-135M",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "distilbert/distilbert-base-cased-distilled-squad",
]
LARGE = [
    "openai-community/gpt2",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-chinese",
    "dslim/bert-base-NER",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
]


@pytest.mark.hub
@pytest.mark.parametrize("name", [*SMALL, *(pytest.param(name, marks=pytest.mark.slow) for name in LARGE)])
def test_a_published_model_and_its_export_give_the_logits_of_transformers(tmp_path, name):
    stored = read_model(name, "model")
    imported = largest_difference(stored, name, split_special_tokens=True)
    exported = exported_difference(stored, tmp_path / "out")
    (tmp_path / "out" / "model.safetensors").unlink()
    print(f"{name}: {imported:.1e} imported, {exported:.1e} exported")
    assert max(imported, exported) < 1e-4
