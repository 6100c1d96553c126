"""How well two lists of scores agree. If one of them is constant, that is undefined: NaN."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray


def pearson(one: ArrayLike, other: ArrayLike) -> float:
    both = np.array([one, other], np.float64)
    return float(np.corrcoef(both).flat[1]) if np.isfinite(both).all() and np.ptp(both, axis=1).all() else math.nan


def spearman(one: ArrayLike, other: ArrayLike) -> float:
    return pearson(_ranks(one), _ranks(other))


def _ranks(values: ArrayLike) -> NDArray[np.floating]:
    """Ties share the mean of their ranks."""
    distinct, group, sizes = np.unique(np.asarray(values), return_inverse=True, return_counts=True)
    return np.where(np.isnan(distinct), np.nan, np.cumsum(sizes) - (sizes - 1) / 2)[group]
