import json

import lmlab
from lmlab.extend import ATTENTIONS

PLUGIN = """
from __future__ import annotations

from lmlab.extend import ATTENTIONS, AttentionVariant, Positive, Spec


@ATTENTIONS.register("capped")
class Capped(AttentionVariant):
    class Settings(Spec):
        cap: Positive = 5.0

    def weigh(self, scores, view):
        return super().weigh(self.settings.cap * (scores / self.settings.cap).tanh(), view)
"""


def test_a_job_in_its_own_process_finds_the_plugin_and_stores_its_defaults(small, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(PLUGIN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LMLAB_PLUGINS", "mine.py")
    monkeypatch.setattr(ATTENTIONS, "kinds", dict(ATTENTIONS.kinds))
    swept = lmlab.sweep([*small, "model.attention=capped", "budget.steps=2", "run_dir=all"], None, 2)
    [manifest] = swept.path.glob("*/model/model.json")
    assert json.loads(manifest.read_text())["architecture"]["attention"] == {"kind": "capped", "cap": 5.0}
