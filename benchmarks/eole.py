"""Seconds of training to BLEU 25 on Multi30k's validation set, English to German: `model=transformer` against eole.

eole gets the shape and the pieces of lmlab's run, and the recipe of its recipes/wmt17 with smaller batches and a
shorter warm-up, which would otherwise last hundreds of epochs. Both search greedily, and validation is not timed.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import lmlab
from benchmarks.harness import ROOT, Result, alternate, arguments, best_precision, ratio, run_lmlab, verdict
from benchmarks.multi30k import bleu, read_pairs
from lmlab.bundles.neural import read_bundle
from lmlab.bundles.stored import Stored

TARGET = 25
RECIPE = {
    "optim": "adamw",
    "adam_beta2": 0.998,
    "decay_method": "noam",
    "batch_type": "tokens",
    "batch_size_multiple": 8,
    "normalization": "tokens",
    "max_grad_norm": 0,
    "dropout": [0.1],
    "attention_dropout": [0.1],
    "label_smoothing": 0.1,
    "param_init_method": "xavier_uniform",
}


def configure(folder: Path, ours: Stored, args: argparse.Namespace, seed: int) -> dict[str, Any]:
    """eole reads our pieces as words, each spelt as its id."""
    spec: Any = ours.architecture
    half = best_precision() == "bfloat16"
    data: dict[str, dict[str, str]] = {"train": {}, "valid": {}}
    for name, split in (("train", "train"), ("valid", "val")):
        pairs = read_pairs(args.data, split)
        for side, texts in (("src", [pair.source for pair in pairs]), ("tgt", [pair.target for pair in pairs])):
            data[name][f"path_{side}"] = path = f"{folder}/{name}.{side}"
            Path(path).write_text("".join(f"{' '.join(map(str, ids))}\n" for ids in ours.tokenizer.encode_batch(texts)))
    (folder / "vocabulary").write_text("".join(f"{token}\t1\n" for token in range(4, ours.tokenizer.size)))
    return {
        "seed": seed + 1,
        "data": data,
        "src_vocab": f"{folder}/vocabulary",
        "share_vocab": True,
        "src_vocab_size": ours.tokenizer.size,
        "inference": {"beam_size": 1, "max_length": 100},
        "model": {
            "architecture": "transformer",
            "hidden_size": spec.width,
            "heads": spec.heads,
            "transformer_ff": spec.hidden,
            "encoder": {"layers": spec.layers},
            "decoder": {"layers": spec.decoder_layers},
            "share_embeddings": True,
            "share_decoder_embeddings": spec.tied,
            "embeddings": {"word_vec_size": spec.width, "position_encoding_type": "SinusoidalInterleaved"},
        },
        "training": RECIPE
        | {"learning_rate": args.peer_lr, "warmup_steps": args.peer_warmup, "batch_size": args.peer_batch}
        | {"model_path": f"{folder}/model", "train_steps": 10**9, "valid_steps": args.peer_validation}
        | {"compute_dtype": "bf16" if half else "fp32", "use_amp": half}
        | {"gpu_ranks": [], "num_workers": 0, "bucket_size": 29000},
    }


def run_eole(ours: Stored, args: argparse.Namespace, seed: int) -> Result:
    pairs, result = read_pairs(args.data, "val"), {}
    with TemporaryDirectory() as folder:
        config = Path(folder, "config.json")
        config.write_text(json.dumps(configure(Path(folder), ours, args, seed)))
        command = [args.eole / "bin/python", "-m", "benchmarks.eole_loop", config]
        with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
            assert peer.stdin and peer.stdout
            for line in (line for line in peer.stdout if line.startswith("[{")):
                result, found = json.loads(line)
                texts = [
                    ours.tokenizer.decode([int(word) for word in text.split() if word.isdigit()]) for text in found
                ]
                result["bleu"] = bleu(pairs, texts)
                print("eole", result, file=sys.stderr, flush=True)
                if result["bleu"] >= TARGET or result["train/seconds"] >= args.peer_seconds:
                    return result
                print(file=peer.stdin, flush=True)
    raise SystemExit(f"eole ended early, with code {peer.returncode}")


def main() -> None:
    parser = arguments(__doc__, "data", "eole", rounds=1)
    parser.add_argument("overrides", nargs="*", default=["budget.epochs=1.5"], help="lmlab's, with a budget")
    parser.add_argument("--peer-seconds", type=float, default=190, help="of training, at which eole is stopped")
    parser.add_argument("--peer-validation", type=int, default=200, help="steps between eole's validations")
    parser.add_argument("--peer-batch", type=int, default=2500, help="tokens")
    parser.add_argument("--peer-warmup", type=int, default=500, help="steps")
    parser.add_argument("--peer-lr", type=float, default=1, help="the factor of its schedule")
    args = parser.parse_args()
    pairs, files = read_pairs(args.data, "val"), args.data / "multi30k"
    data = ["data=files", f"data.train={files}/train", f"data.val={files}/val", "data.test=none"]
    data += ["data.source=en", "data.target=de"]
    bundle = args.results / "eole-bundle"  # kept, so that a stopped series can go on with eole

    def scored(run: Path) -> Result:
        shutil.rmtree(bundle, ignore_errors=True)
        shutil.copytree(run / "model", bundle)
        found = lmlab.load(run, device="cpu").translate([pair.source for pair in pairs], beams=1)
        return {"bleu": bleu(pairs, [one.text for one in found])}

    def ours(seed: int) -> Result:
        settings = ["model=transformer", "trainer=cpu", "trainer.validations=1", f"seed={seed}"]
        result = run_lmlab([*settings, *data, *args.overrides], scored)
        if result["bleu"] < TARGET:
            print(f"lmlab reached only BLEU {result['bleu']:.1f}. Give it a larger budget", file=sys.stderr)
        return result

    results = alternate({"lmlab": ours, "eole": lambda seed: run_eole(read_bundle(bundle), args, seed)}, args)
    verdict("lmlab's BLEU", results["lmlab"]["bleu"], at_least=TARGET)
    if results["lmlab"]["bleu"] >= TARGET:
        bound = (
            ""
            if results["eole"]["bleu"] >= TARGET
            else f", a lower bound as it was stopped at {results['eole']['bleu']:.1f}"
        )
        seconds = (results[name]["train/seconds"] for name in ("eole", "lmlab"))
        ratio(f"sooner than eole{bound}", *seconds, "s", at_least=3)


if __name__ == "__main__":
    main()
