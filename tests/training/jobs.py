"""Small jobs of every kind, and running them in processes of their own."""

import json
import os
import random
import socket
import subprocess
import sys
import time

WORDS = ["red", "blue", "cat", "dog", "runs", "sits", "here", "now"]
EXACT = ["data=files", "trainer.device=cpu", "trainer.precision=float32", "trainer.threads=1", "model.width=32"]
LMLAB = [sys.executable, "-m", "lmlab", "train"]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", "--local-addr=127.0.0.1"]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
_IN_TURN = """
import gc, json, sys, lmlab
gc.set_threshold(50_000)
for job in json.loads(sys.argv[1]):
    lmlab.train(job)
gc.freeze()
"""


def make_jobs(folder, text_file):
    """No dropout. Seven rows a step, so that neither two nor three ranks get equal shares."""
    draw = random.Random(0)
    texts = [draw.choices(WORDS, k=draw.randint(2, 9)) for _ in range(300)]
    (folder / "pairs.tsv").write_text(
        "source\ttarget\n" + "".join(f"{' '.join(text)}\t{' '.join(text[::-1])}\n" for text in texts)
    )
    (folder / "labels.tsv").write_text("text\tlabel\n" + "".join(f"{' '.join(t)}\t{'cat' in t}\n" for t in texts))
    text = [f"data.train={text_file}", "model.context=32", "tokenizer.size=300"]
    pairs, labels = ([f"data.train={folder / name}.tsv", "tokenizer=word"] for name in ("pairs", "labels"))
    jobs = {
        "causal": ["model=gpt2", *text],
        "masked": ["model=bert", *text],
        "translation": ["model=transformer", *pairs],
        "classification": ["model=bert", "task=classify", "head.dropout=0", *labels],
        "recurrent": ["model=lstm", "model.weight_drop=0", "model.input_dropout=0", *text],
        "denoising": ["model=t5", *text],
        "alignment": ["model=seq2seq", *pairs],
        "two-way": ["model=elmo", *text],
        "mixed": ["model=elmo", "task=classify", "head.dropout=0", *labels],
    }
    shared = [*EXACT, "model.dropout=0", "optim=adamw", "batch_size=7", "budget.steps=12", "trainer.validations=2"]
    shared.append("optim.lr=3e-4")  # Where a gradient is near zero, AdamW turns its rounding into a share of the rate.
    return {name: [*job, *shared] for name, job in jobs.items()}


def start(command, cwd=None, **environment):
    return subprocess.Popen(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )


def finish(process, code=0):
    """The pipe closes only when no process of the job is left."""
    output, _ = process.communicate(timeout=240)
    assert process.returncode == code, output[-6000:]
    return output


def wait_until(condition, process, pause=0.002):
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        time.sleep(pause)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def train_on_ranks(count, jobs):
    """One launch for all, since starting takes far longer than such jobs do."""
    ranks = [f"--nproc-per-node={count}", f"--master-port={free_port()}", "--no-python"]
    finish(start([*TORCHRUN, *ranks, sys.executable, "-c", _IN_TURN, json.dumps(jobs)], **LOOPBACK))
