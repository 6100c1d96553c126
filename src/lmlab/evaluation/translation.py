"""BLEU (Papineni et al., 2002) and chrF (Popović, 2015) of whole, cased text, through sacreBLEU (Post, 2018)."""

import re
from collections.abc import Sequence
from itertools import groupby
from statistics import fmean

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from lmlab.data.records import Pair
from lmlab.decoding.settings import Search
from lmlab.evaluation.tasks import Report
from lmlab.objectives.rows import Tally
from lmlab.objectives.translator import Translator
from lmlab.text.words import HAN

_WORD = re.compile(f"([{HAN}])|[^\\s{HAN}]+")  # A Chinese character counts as one.
_CHINESE = 0.25  # of the references' words
_QUANTILES = (0.25, 0.5, 0.75, 0.9)  # of the sources' lengths, at which they are grouped


def evaluate_translation(translator: Translator, pairs: Sequence[Pair], search: Search, prefix: str) -> Report:
    tally, sources = Tally(), [pair.source for pair in pairs]
    texts = [found[0].text for found in translator.translate(sources, search, 1, prefix, tally)]
    report = score_translations(pairs, texts)
    metrics = {
        "loss": translator.loss(pairs, prefix),
        **report.metrics,
        "oov_rate": tally.oov_rate,
    }
    return Report(metrics, notes=+tally.notes, signatures=report.signatures, lengths=report.lengths)


def score_translations(pairs: Sequence[Pair], texts: Sequence[str]) -> Report:
    references = [pair.target.strip() for pair in pairs]
    words = [word for reference in references for word in _WORD.findall(reference)]
    chinese = sum(map(bool, words)) > _CHINESE * len(words)
    bleu, chrf = BLEU(tokenize="zh" if chinese else "13a", force=True), CHRF()  # force: text may come tokenized

    def bleu_of(rows: Sequence[int]) -> float:
        return bleu.corpus_score([texts[row] for row in rows], [[references[row] for row in rows]]).score

    sizes = [len(_WORD.findall(pair.source)) for pair in pairs]
    groups, lengths = np.searchsorted(np.quantile(sizes, _QUANTILES), sizes), {}
    for _, members in groupby(sorted(range(len(pairs)), key=sizes.__getitem__), groups.__getitem__):
        rows = list(members)
        lengths[f"{sizes[rows[0]]}-{sizes[rows[-1]]}"] = {"bleu": bleu_of(rows), "pairs": len(rows)}
    metrics = {
        "bleu": bleu_of(range(len(pairs))),
        "chrf": chrf.corpus_score(texts, [references]).score,
        "exact_match": fmean(map(str.__eq__, texts, references)),
    }
    signatures = {"bleu": str(bleu.get_signature()), "chrf": str(chrf.get_signature())}
    return Report(metrics, signatures=signatures, lengths=lengths)
