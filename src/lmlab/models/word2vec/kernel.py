"""Skip-gram and CBOW with negative sampling (Mikolov et al., 2013a and 2013b): the model and its gradient steps.

Every word has an input vector v, which is the one that is kept, and an output vector u. A logistic regression must tell
the word at the centre of a window from K noise words, given a vector h that stands for the context:

    loss = -log sigmoid(h . u_centre) - sum over the noise words of log sigmoid(-h . u_noise)

Skip-gram makes one such prediction from each context word, with h = v. CBOW makes one in all, with h the mean of the
context's v. As in the original program, CBOW moves each v by the whole step of h, not by its share of it.

Skip-gram's predictions in one window share their noise words (Ji et al., 2016), whose rows so stay in the cache.
Each prediction still sees the steps of those before it, which keeps wide windows as stable as narrow ones.
"""

import numpy as np
from numba import njit
from numpy import float32
from numpy.typing import NDArray

from lmlab.models.word2vec.sampling import END, Words
from lmlab.models.word2vec.simd import Table, add_to, dot, load, prefetch, zero

SHARED = 10  # the most predictions that use one draw of noise words
_AHEAD = 8  # words: how early an input vector is asked for

# Two functions of a score, tabulated at the middles of equal cells. Beyond the limit they are all but flat.
_LIMIT, _CELLS = 8, 1024
_SCORES = np.r_[-np.inf, (np.arange(1, _CELLS - 1) + 0.5) * (2 * _LIMIT / _CELLS) - _LIMIT, np.inf]
_SIGMOID = (1 / (1 + np.exp(-_SCORES))).astype(float32)
_SOFTPLUS_OVER_RELU = np.log1p(np.exp(-np.abs(_SCORES))).astype(float32)

_inlined = njit(forceinline=True, error_model="numpy")


@njit(nogil=True, cache=True, error_model="numpy")
def descend(
    inputs: Table,
    outputs: Table,
    words: Words,
    reaches: NDArray[np.int32],
    noise: Words,
    drawn: int,
    negatives: int,
    cbow: bool,
    rate: float32,
) -> tuple[float, int]:
    """Take the steps of every window in `words`, which begin and end with END. Gives the loss's sum and count.

    The window around `words[i]` takes in `reaches[i]` words on each side. Noise words are dealt from `noise[drawn:]`.
    """
    context = np.empty(len(words), np.int32)
    targets = np.empty(1 + negatives, np.int32)
    scratch = np.empty(1 + negatives, float32)
    loss, predictions = 0.0, 0
    for centre in range(1, len(words) - 1):
        if words[centre] == END:
            continue
        prefetch(inputs, words[min(centre + _AHEAD, len(words) - 1)])
        prefetch(outputs, words[centre + 1])
        size = _gather(words, centre, reaches[centre], context)
        group = size if cbow else 1  # context words behind one prediction
        targets[0] = words[centre]
        for index in range(min(size, 1) if cbow else size):
            if index % SHARED == 0:
                drawn = _deal(noise, drawn, targets, outputs)
            loss += float(_predict(inputs, outputs, context, index, index + group, targets, rate, scratch))
            predictions += 1
    return loss, predictions


@_inlined
def _predict(
    inputs: Table,
    outputs: Table,
    context: Words,
    start: int,
    stop: int,
    targets: Words,
    rate: float32,
    slopes: NDArray[float32],
) -> float32:
    """One step towards telling `targets[0]` from the other targets, given `context[start:stop]`. Gives the loss."""
    h = load(inputs, context[start])
    if stop - start > 1:
        for i in range(start + 1, stop):
            h = h + load(inputs, context[i])
        h = float32(1) / float32(stop - start) * h

    loss = float32(0)
    for k in range(len(targets)):
        sign = float32(1 if k == 0 else -1)
        if k > 0 and targets[k] == targets[0]:  # The centre was drawn as noise.
            slopes[k] = 0
            continue
        doubt, surprise = _sigmoid_and_softplus(-sign * dot(h, load(outputs, targets[k])))
        slopes[k] = rate * sign * doubt  # -rate * d loss / d (h . u)
        loss += surprise  # -log sigmoid(x) = softplus(-x)

    step = zero(inputs)
    for k in range(len(targets)):
        step = step + slopes[k] * load(outputs, targets[k])
    for i in range(start, stop):
        add_to(inputs, context[i], step)
    for k in range(len(targets)):
        add_to(outputs, targets[k], slopes[k] * h)
    return loss


@_inlined
def _gather(words: Words, centre: int, reach: int, context: Words) -> int:
    """Put the words around the centre into `context`, and give their number."""
    size = 0
    for direction in (-1, 1):
        for distance in range(1, reach + 1):
            word = words[centre + direction * distance]
            if word == END:
                break
            context[size] = word
            size += 1
    return size


@_inlined
def _deal(noise: Words, drawn: int, targets: Words, outputs: Table) -> int:
    """Put the next noise words into `targets[1:]`, and ask for the rows of those that follow. Gives the new place."""
    negatives = len(targets) - 1
    if drawn + 2 * negatives > len(noise):
        drawn = 0
    for k in range(negatives):
        targets[1 + k] = noise[drawn + k]
        prefetch(outputs, noise[drawn + negatives + k])
    return drawn + negatives


@_inlined
def _sigmoid_and_softplus(x: float32) -> tuple[float32, float32]:
    place = (x + float32(_LIMIT)) * float32(_CELLS / (2 * _LIMIT))
    place = place if place > 0 else float32(0)  # in this order, so that NaN too finds a cell
    cell = np.uint32(place if place < float32(_CELLS - 1) else float32(_CELLS - 1))
    return _SIGMOID[cell], _SOFTPLUS_OVER_RELU[cell] + float32(0.5) * (x + abs(x))
