import dataclasses
import os
import subprocess
import sys

import pytest
import torch
from tests.training.runs import checkpoint, metrics

import lmlab
from lmlab import hardware

AUTO = {
    "device": "cpu",
    "precision": "auto",
    "attention": "auto",
    "compile": "auto",
    "threads": "auto",
    "micro_batch": "auto",
}
WORK = hardware.Workload(
    width=128,
    context=256,
    batch_size=20,
    parameters=10**6,
    activations=10**4,
    kernels=("fused", "blocked"),
    flops=1e12,
    seconds=None,
)


def choose(work=None, **asked):
    return hardware.choose(hardware.HardwareSpec(**AUTO | asked), dataclasses.replace(WORK, **work or {}))


def run_training(overrides, **environment):
    command = [sys.executable, "-m", "lmlab", "train", *overrides]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, encoding="utf-8", check=True)


@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_a_cpu_gets_bfloat16_only_if_it_is_native(monkeypatch, native, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: True, raising=False)
    assert choose().dtype == dtype


@pytest.mark.parametrize(("avx2", "avx512"), [(True, False), (True, True), (False, False)])
def test_int16_is_chosen_for_wide_networks_where_avx2_is_the_best_there_is(monkeypatch, avx2, avx512):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": avx2, "avx512_f": avx512})
    possible, wide = avx2 and sys.platform == "linux", {"width": 768}
    assert choose(wide).precision == ("int16" if possible and not avx512 else "float32")
    plain = [choose(), choose(wide, precision="float32"), choose(wide | {"kernels": ()})]
    assert {chosen.precision for chosen in plain} == {"float32"}
    if possible:
        assert ", int16, " in str(choose(precision="int16"))
    else:
        with pytest.raises(lmlab.LmlabError, match="AVX2"):
            choose(precision="int16")


def test_auto_never_gives_t5_float16(monkeypatch):
    monkeypatch.setattr(hardware, "choose_device", torch.device)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 5))
    cases = [("cuda", "auto", "t5"), ("cuda", "float16", "t5"), ("cuda", "auto", "bart"), ("cpu", "auto", "t5")]
    assert [hardware.safe_precision(*case) for case in cases] == ["float32", "float16", "auto", "auto"]


def test_only_long_runs_are_compiled_and_every_choice_can_be_overridden():
    assert not choose().compile
    assert choose({"flops": 1e17}).compile
    assert not choose({"flops": 1e17, "seconds": 10}).compile
    assert (choose().attention, choose({"context": 4096}).attention) == ("blocked", "fused")
    assert choose({"kernels": ("fused",)}).attention == "fused"
    asked = choose(precision="bf16", attention="fused", compile=True, threads=3, micro_batch=5)
    assert str(asked) == "CPU, 3 threads, bfloat16, fused attention, compiled, micro-batch 5"


def test_a_default_run_on_an_avx2_cpu_is_float32_and_says_only_its_own_lines(small, tmp_path):
    job = [*small, "trainer.precision=auto", "budget.steps=5", f"run_dir={tmp_path}"]
    result = run_training(job, ONEDNN_MAX_CPU_ISA="AVX2", ATEN_CPU_CAPABILITY="avx2")
    before, after = result.stderr.split("\n\nTrained on")
    assert [line.split()[0] for line in before.splitlines()] == [
        "Data:",
        "Tokens:",
        "Model:",
        "Budget:",
        "Hardware:",
        *["Step"] * 5,
    ]
    assert "float32" in before and "bits_per_byte" in after and "generate" in after.splitlines()[-1]
    assert not result.stdout


def test_without_a_compiler_training_goes_on_eagerly_and_says_so(small, tmp_path):
    job = [*small, "budget.steps=5", "optim=sgd"]
    result = run_training(
        [*job, "trainer.compile=true", f"run_dir={tmp_path / 'run'}"],
        CXX=str(tmp_path / "no-compiler"),
        TORCHINDUCTOR_CACHE_DIR=str(tmp_path / "compiled"),
    )
    assert "Training without compilation" in result.stderr and "Traceback" not in result.stderr
    eager = lmlab.train([*job, f"run_dir={tmp_path / 'eager'}"])
    assert metrics(tmp_path / "run")["val/loss"] == pytest.approx(eager.metrics["val/loss"])


@pytest.mark.parametrize("model", ["gpt", pytest.param("gpt2", marks=pytest.mark.slow)])
def test_compiled_and_eager_runs_agree_and_name_their_weights_alike(small, tmp_path, model):
    job = [*small, f"model={model}", "budget.steps=5", "optim=sgd"]
    runs = [lmlab.train([*job, f"trainer.compile={on}", f"run_dir={tmp_path / on}"]) for on in ("true", "false")]
    saved = [checkpoint(run)["state_dict"] for run in runs]
    torch.testing.assert_close(*saved, atol=1e-4, rtol=0)
