import msgspec
import pytest
import torch

import lmlab
from lmlab import LmlabError, config
from lmlab.files import conf_dir
from lmlab.models.elmo import Elmo
from lmlab.models.networks import parse_architecture
from lmlab.nn.attention import View
from lmlab.nn.cache import Cache
from lmlab.nn.layout import Layout

REFUSED = ["ngram", "word2vec", "pretrained"]
NETWORKS = sorted({file.stem for file in (conf_dir() / "model").glob("[!_]*.yaml")} - {*REFUSED})
TINY = ["model.width=32", "model.context=80"]


@pytest.mark.parametrize("model", [*NETWORKS, "seq2seq model.attention=none", "gpt model.positions=relative"])
def test_every_built_in_network_passes(model, capsys):
    before = torch.get_rng_state()
    findings = lmlab.check([*f"model={model}".split(), *TINY])
    skipped = [finding.name for finding in findings if finding.verdict != "passed"]
    assert skipped == ["no look ahead", "cached equals uncached"] * (model == "bert")
    assert capsys.readouterr().out.splitlines() == list(map(str, findings))
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("model", REFUSED)
def test_what_names_no_network_is_refused(model):
    with pytest.raises(LmlabError, match=f"model={model} "):
        lmlab.check([f"model={model}"])


def unmasked(layout, positions, causal, weights, explicit):
    return View(layout, positions.rotation(layout), None, False, weights)


@pytest.mark.parametrize(
    ("model", "owner", "name", "fault", "first"),
    [
        ("transformer", View, "of", staticmethod(unmasked), "no look ahead"),
        ("elmo", Layout, "mirror", lambda self: torch.arange(sum(self.sizes)), "no look ahead"),
        ("elmo", Elmo, "_lengths", lambda *_: None, "cached equals uncached"),
        ("gpt", Cache, "overwrite", lambda *_: None, "cached equals uncached"),
        ("t5", Cache, "select", lambda self, rows: self, "cached equals uncached"),
    ],
)
def test_a_fault_is_found_in_every_direction(model, owner, name, fault, first, monkeypatch):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(LmlabError, match=f'fails "{first}"'):
        lmlab.check([f"model={model}", *TINY])


@pytest.mark.parametrize("attention", ["null", "softmax"])
def test_standard_attention_is_stored_as_before_there_were_variants(attention):
    """These bytes go into a run's fingerprint, without which it can't be resumed."""
    values = config.compose([f"model.attention={attention}"])["model"]
    assert b'"attention"' not in msgspec.json.encode(parse_architecture(values))
