"""From counts to probabilities: interpolated modified Kneser-Ney (Chen and Goodman, 1998), add-k and plain MLE.

With h a context, h' the same without its first word, and w the next word, all three are one formula:

    P(w | h) = (a(hw) - D(a(hw))) / Z(h)  +  gamma(h) P(w | h')

Each n-gram gives up a discount D from its count a. The mass so freed, gamma(h), is shared out as the shorter context
would, down to the uniform distribution. Z(h) is the sum of a(hv) over all words v. A context that was never seen has
gamma = 1. So a model need store only P for the n-grams that occurred, and gamma for their contexts.

Kneser-Ney's insight is in a. A shorter context matters only where the longer one knows little, so it should say how
likely a word is to turn up after something new. "Francisco" is frequent, but nearly always follows "San". Below the
highest order, a(hw) is therefore not how often hw occurs, but how many different words precede it.

MLE takes the raw counts and no discount, so gamma = 0. Add-k adds kV to Z and leaves the shorter contexts uniform,
which hands each of the V words k / Z.
"""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lmlab.models.ngram.counting import Counts, Indices, whole_contexts
from lmlab.models.ngram.tables import Floats
from lmlab.text.parallel import for_each

log = logging.getLogger("lmlab")

FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)


class Smoothed(NamedTuple):
    """What a smoothing makes of the counts of one order."""

    a: Indices
    discounts: Sequence[float] = (0, 0, 0)  # D for a count of 1, of 2, and of 3 or more
    added: float = 0  # to each Z


def kneser_ney(ngrams: Counts, longer: Counts | None, n: int) -> Smoothed:
    a = ngrams.occurrences
    if longer is not None:
        # Each distinct (n+1)-gram is one word that precedes its suffix. Nothing precedes <s>, so there the count stays.
        a = np.bincount(longer.suffix, minlength=len(a)).astype(np.int32)
        a[ngrams.opens] = ngrams.occurrences[ngrams.opens]
    if (discounts := estimate_discounts(a)) is None:
        log.info(f"The {n}-grams are too few or too regular to estimate discounts from: using {FALLBACK_DISCOUNTS}")
    return Smoothed(a, discounts or FALLBACK_DISCOUNTS)


def estimate_discounts(a: Indices) -> list[float] | None:
    """Equation 26: D(c) = c - (c + 1) Y t[c+1] / t[c], where t[c] n-grams have the count c. None if that fails."""
    t = {c: int(np.count_nonzero(a == c)) for c in (1, 2, 3, 4)}
    if not (t[1] and t[2] and t[3]):
        return None
    y = t[1] / (t[1] + 2 * t[2])
    discounts = [c - (c + 1) * y * t[c + 1] / t[c] for c in (1, 2, 3)]
    return discounts if min(discounts) > 0 else None


def add_k(ngrams: Counts, longer: Counts | None, added: float) -> Smoothed:
    """Only a whole history counts: that of the highest order, or one that begins with <s>."""
    return Smoothed(ngrams.occurrences if longer is None else ngrams.occurrences * ngrams.opens, added=added)


def interpolate(
    ngrams: Counts, smoothed: Smoothed, kept: NDArray[np.bool_], shorter: Floats, threads: int
) -> tuple[Floats, Floats]:
    """P(w | h) for each n-gram and gamma for each (n-1)-gram, given P for the (n-1)-grams.

    An n-gram that is not `kept` gives up its whole count, so a pruned model still sums to 1.
    """
    discount = np.array([0, *smoothed.discounts], np.float64)
    p, gamma = np.empty(len(ngrams.word), np.float32), np.ones(len(shorter), np.float32)

    def fill(block: slice) -> None:
        first = ngrams.context[block.start]
        h, a = (ngrams.context[block] - first).astype(np.intp), smoothed.a[block]
        retained = (a - discount.take(a, mode="clip")) * kept[block]
        total = np.bincount(h, a)
        freed = total - np.bincount(h, retained) + smoothed.added
        z = total + smoothed.added
        unseen = z == 0
        z[unseen] = freed[unseen] = 1
        gamma[first : first + len(z)] = freed / z
        p[block] = (retained + freed.take(h) * shorter.take(ngrams.suffix[block])) / z.take(h)

    for_each(fill, whole_contexts(ngrams.context), threads)
    return p, gamma
