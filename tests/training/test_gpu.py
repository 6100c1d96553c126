import pytest
import torch
from safetensors.torch import load_file
from tests.training.runs import GPU, crash_after

import lmlab

pytestmark = GPU

MODELS = [
    ["model=gpt", "model.heads=2", "model.kv_heads=1"],
    ["model=gpt2"],
    ["model=gpt", "model.positions=relative"],
    ["model=nnlm"],
    ["model=rnn"],
    ["model=gru", "model.layers=2"],
    ["model=lstm", "model.tied=true", "model.samples=70"],
]
FAST = [["trainer.precision=auto"], ["trainer.precision=float16"], ["trainer.precision=auto", "trainer.compile=true"]]


@pytest.fixture
def train(small, tmp_path):
    job = [*small, "trainer=gpu", "budget.steps=60"]
    return lambda name, *overrides: lmlab.train([*job, f"run_dir={tmp_path / name}", *overrides])


@pytest.mark.parametrize("model", MODELS, ids=" ".join)
def test_the_fast_paths_learn_what_float32_on_a_cpu_does(train, model):
    expected = train("cpu", *model, "trainer=cpu").metrics["val/loss"]
    for index, fast in enumerate([[], *FAST]):
        assert train(str(index), *model, *fast).metrics["val/loss"] == pytest.approx(expected, rel=0.03), fast


@pytest.mark.parametrize("model", MODELS, ids=" ".join)
def test_decoding_and_scores_agree_with_the_cpu(train, model):
    run = train("run", *model)
    cpu, gpu, half = run.load(device="cpu"), run.load(device="cuda"), run.load(device="cuda", precision="bf16")
    prompts = ["The cat", "A dog saw a bird and " * 20]
    for settings in ({"temperature": 0}, {"beams": 3}):
        assert gpu.generate(prompts, max_tokens=40, **settings) == cpu.generate(prompts, max_tokens=40, **settings)
    for sampler in (gpu, half):
        settings = {"seed": 1, "top_k": 20, "top_p": 0.9, "repetition_penalty": 1.1, "max_tokens": 40}
        assert sampler.generate(prompts, **settings) == sampler.generate(prompts, **settings)
    assert half.score(prompts[1]).logprob == pytest.approx(cpu.score(prompts[1]).logprob, rel=0.01)
    assert gpu.next("The")[0].token == cpu.next("The")[0].token


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize("model", ["model=gpt", "model=lstm"])
def test_a_run_resumes_on_the_gpu(train, model, precision):
    job = [f"trainer.precision={precision}", "model.dropout=0.1", "trainer.checkpoint_seconds=1e-9", "budget.steps=12"]
    job.append(model)
    unbroken = train("unbroken", *job)
    with crash_after(7):
        train("broken", *job)
    weights = [load_file(run.path / "model" / "weights.safetensors") for run in (unbroken, train("broken", *job))]
    torch.testing.assert_close(*weights, atol=2e-3, rtol=0)


def test_running_out_of_memory_names_the_way_out(train):
    with pytest.raises(lmlab.LmlabError, match=r"trainer\.micro_batch"):
        train("run", "model.width=4096", "batch_size=200000", "trainer.micro_batch=200000")
