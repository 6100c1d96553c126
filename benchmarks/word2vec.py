"""Skip-gram and CBOW beside gensim's corpus_file mode: the same tokens, threads and settings, which are gensim's own.

lmlab's seconds include counting the words and compiling; gensim's leave out building its vocabulary. lmlab's process
starts from the dump and ends by scoring the vectors; gensim's starts from text that is already cut into words.
"""

import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import lmlab
from benchmarks import harness
from benchmarks.harness import Result
from lmlab import run
from lmlab.data import Corpus
from lmlab.evaluation.word_vectors import evaluate_vectors
from lmlab.resources import cores

SPEEDUPS = {"skipgram": 4, "cbow": 2}
TOLERANCE = 0.01
EPOCHS = 5
SETTINGS = [  # lmlab's key, gensim's, and the value
    ("model.width", "vector_size", 100),
    ("model.window", "window", 5),
    ("model.negatives", "negative", 5),
    ("model.sample", "sample", 1e-3),
    ("model.noise_power", "ns_exponent", 0.75),
    ("model.min_count", "min_count", 5),
    ("optim.lr", "alpha", 0.025),
    ("budget.epochs", "epochs", EPOCHS),
    ("trainer.threads", "workers", cores()),
]
GENSIM = """
import json, sys, time
from gensim.models import word2vec
assert word2vec.FAST_VERSION >= 0 and word2vec.CORPUSFILE_VERSION >= 0, "gensim's compiled code is missing"
text, vectors, settings = sys.argv[1:]
model = word2vec.Word2Vec(**json.loads(settings))
model.build_vocab(corpus_file=text)
start = time.perf_counter()
model.train(corpus_file=text, total_words=model.corpus_total_words, epochs=model.epochs)
print(time.perf_counter() - start)
model.wv.save_word2vec_format(vectors, binary=True)
"""


def write_lines(corpus: Corpus, path: Path) -> None:
    tokens, tokenizer = corpus.train.tokens, corpus.tokenizer
    pieces = np.array([f"{tokenizer.piece(token)} " for token in range(tokenizer.size)], object)
    pieces[tokenizer.specials.eos] = "\n"
    with path.open("w", encoding="utf-8") as file:
        file.writelines(pieces[tokens[1:]])


def main() -> None:
    parser = harness.arguments(__doc__, "dump")
    parser.add_argument("--methods", nargs="+", choices=SPEEDUPS, default=list(SPEEDUPS))
    args = parser.parse_args()
    job = ["model=word2vec", "data=wiki", f"data.dump={args.dump}"]
    corpus = run.prepare(job)
    words = EPOCHS * (len(corpus.train.tokens) - 1 - corpus.train.documents)

    def ours(method: str, seed: int) -> Result:
        settings = [f"{key}={value}" for key, _, value in SETTINGS]
        return harness.run_lmlab([*job, *settings, f"model.method={method}", f"seed={seed}"])

    def gensim(method: str, seed: int) -> Result:
        settings = {key: value for _, key, value in SETTINGS} | {"sg": int(method == "skipgram"), "seed": seed}
        with TemporaryDirectory() as folder:
            text, vectors = Path(folder, "text.txt"), Path(folder, "vectors.bin")
            write_lines(corpus, text)
            process = harness.run_cold(["-c", GENSIM, text, vectors, json.dumps(settings)])
            scores = evaluate_vectors(lmlab.load(vectors).vectors)
        return {"train/seconds": float(process.output.splitlines()[-1])} | scores | process.cost

    sides = {"gensim": gensim, "lmlab": ours}
    contenders = {f"{name}_{method}": partial(side, method) for method in args.methods for name, side in sides.items()}
    results = harness.alternate(contenders, args)
    for method in args.methods:
        peer, own = (results[f"{name}_{method}"] for name in sides)
        peer_speed, speed = (words / result["train/seconds"] for result in (peer, own))
        harness.ratio(f"{method} over gensim", speed / 1e6, peer_speed / 1e6, "M words/s", at_least=SPEEDUPS[method])
        for score in ("test/analogy_accuracy", "test/spearman"):
            harness.verdict(f"{method}, {score}", own[score], at_least=peer[score] - TOLERANCE)


if __name__ == "__main__":
    main()
