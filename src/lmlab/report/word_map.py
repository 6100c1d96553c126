"""Words on a plane, with neighbours kept near each other by t-SNE (van der Maaten and Hinton, 2008).

For so few words the exact gradient is cheap. Each word's affinities fall with the rank of its neighbours, which needs
no search for a bandwidth.

Shapes: W words, D features.
"""

import numpy as np
from numpy.typing import NDArray

from lmlab.report.page import WordMap

_NEIGHBOURS = 4  # Affinity falls by a factor of e over so many ranks.
_STEPS, _EXAGGERATED = 300, 60
_CELL = (0.06, 0.022)  # the room of one word


def map_words(words: list[str], vectors: NDArray[np.float32]) -> WordMap:  # (W, D), of length one
    """A word that would cover an earlier one is left out."""
    centred = vectors - vectors.mean(0)
    ranks = (-vectors @ vectors.T).argsort(1).argsort(1)
    wanted = np.exp(-ranks / _NEIGHBOURS) * (1 - np.eye(len(words)))
    wanted = (wanted + wanted.T) / (2 * wanted.sum())
    places, velocity = 0.01 * np.linalg.svd(centred, full_matrices=False)[0][:, :2], 0.0
    for step in range(_STEPS):
        squares = (places**2).sum(1)
        near = 1 / (1 + squares + squares[:, None] - 2 * places @ places.T)
        pull = (wanted * (4 if step < _EXAGGERATED else 1) - near / (near.sum() - len(words))) * near
        velocity = 0.8 * velocity - len(words) / 2 * (pull.sum(1)[:, None] * places - pull @ places)
        places = places + velocity
    places = (places - places.min(0)) / (np.ptp(places, axis=0) + 1e-12)
    kept: list[int] = []
    for index, place in enumerate(places):
        if not (abs(places[kept] - place) < _CELL).all(1).any():
            kept.append(index)
    return WordMap({words[index]: tuple(places[index].tolist()) for index in kept})
