"""L(N, D) = E + A / N^a + B / D^b: the loss of N parameters after D tokens (Hoffmann et al., 2022, section 3.3).

As there, the fit is of the logarithms under Huber's loss, from several starts, and its intervals are by the bootstrap.

Shapes: R runs.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

Values = NDArray[np.float64]

RESAMPLES = 200
_HUBER = 0.01  # An error of more than about this share of the loss counts only in proportion.
_EXPONENTS = (0.01, 3.0)
_LARGEST = 1e15  # parameters. A law that has lost one of its terms would advise any number.


@dataclass(frozen=True)
class Law:
    E: float  # what no size and no data would remove
    A: float
    B: float
    a: float
    b: float

    def loss(self, parameters: Any, tokens: Any) -> Any:
        return self.E + self.A / parameters**self.a + self.B / tokens**self.b

    def best_size(self, flops: float, cost: "Cost") -> float:
        """Where the derivative by N is zero, with D = flops / cost(N)."""
        gain = self.a * self.A / (cost.power * self.b * self.B) * (flops / cost.factor) ** self.b
        return float(np.exp(np.clip(np.log(gain) / (self.a + cost.power * self.b), 0, np.log(_LARGEST))))


@dataclass(frozen=True)
class Cost:
    """The FLOP of a token, by the size. In large networks it is 6 N; in small ones tables and attention count too."""

    factor: float
    power: float

    @classmethod
    def fit(cls, parameters: Values, flops_per_token: Values) -> "Cost":
        power, offset = np.polyfit(np.log(parameters), np.log(flops_per_token), 1)
        return cls(float(np.exp(offset)), float(power))

    def __call__(self, parameters: Any) -> Any:
        return self.factor * parameters**self.power


def fit_law(parameters: Values, tokens: Values, losses: Values) -> tuple[Law, list[Law]]:  # all (R,)
    """The law, and those of runs drawn with replacement."""
    logs = np.log([parameters, tokens])
    centre, wanted, level = logs.mean(1), np.log(losses), float(np.median(losses))
    n, d = logs - centre[:, None]  # Centred, a factor and its exponent are nearly independent.

    def solve(start: Any, rows: Any) -> Any:
        def terms(x: Values) -> Values:
            return np.array([np.ones(len(n)), np.exp(-x[3] * n), np.exp(-x[4] * d)])[:, rows]

        def slopes(x: Values) -> Values:
            each = terms(x)
            return (np.array([*each, -x[1] * n[rows] * each[1], -x[2] * d[rows] * each[2]]) / (x[:3] @ each)).T

        bounds = ([0, *[1e-6 * level] * 2, *[_EXPONENTS[0]] * 2], [*[np.inf] * 3, *[_EXPONENTS[1]] * 2])
        return least_squares(
            lambda x: np.log(x[:3] @ terms(x)) - wanted[rows], start, slopes, bounds, loss="huber", f_scale=_HUBER
        )

    def law(x: Values) -> Law:
        return Law(*map(float, [x[0], *(x[1:3] * np.exp(x[3:] * centre)), *x[3:]]))

    starts = ([e * level, *[(1 - e) * level / 2] * 2, a, b] for e, a, b in product((0.2, 0.7), *[(0.2, 0.7)] * 2))
    best = min((solve(start, slice(None)) for start in starts), key=lambda found: found.cost).x
    draws = np.random.default_rng(0).integers(len(n), size=(RESAMPLES, len(n)))
    return law(best), [law(solve(best, rows).x) for rows in draws]
