"""The hand paper's objectives 17, 18 and 19 for one bone, as costs with their gradients."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import ndimage

Objective = Literal[17, 18, 19]

_LADDER = 0.25 * 2.0 ** np.arange(0, 10.1, 0.5)
"""The variances, in pixels², at which f is blurred."""


def interpolate(field: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bilinear values (N,) and gradients (N, 2) of a field, which is constant beyond its border."""
    inside = np.clip(points, 0, np.array(field.shape) - 1 - 1e-9)
    (row, column), (down, right) = inside.astype(int).T, (inside % 1).T
    left_top, right_top = field[row, column], field[row, column + 1]
    top_slope, bottom_slope = right_top - left_top, field[row + 1, column + 1] - field[row + 1, column]
    top, bottom = left_top + right * top_slope, field[row + 1, column] + right * bottom_slope
    gradient = np.column_stack([bottom - top, top_slope + down * (bottom_slope - top_slope)])
    return top + down * (bottom - top), gradient * (inside == points)


@dataclass(frozen=True, eq=False)
class PotentialCost:
    """A potential V under one objective.

    `weights` (N,) is what each point counts for in the sum over landmarks, and `gamma_squared` is γ².
    """

    potential: np.ndarray
    objective: Objective
    weights: np.ndarray
    gamma_squared: float

    @cached_property
    def _rungs(self) -> dict[int, np.ndarray]:
        return {}

    def _blurred(self, rung: int) -> np.ndarray:
        """−log(f ⋆ N) at one variance of the ladder, f being exp(−V)."""
        if rung not in self._rungs:
            blurred = ndimage.gaussian_filter(np.exp(-self.potential), np.sqrt(_LADDER[rung]), mode="nearest")
            self._rungs[rung] = -np.log(blurred + 1e-300)
        return self._rungs[rung]

    def __call__(self, points: np.ndarray, variance: float) -> tuple[float, np.ndarray, float]:
        """The cost of (N, 2) points, and its derivatives by them and by `variance`, which is s²σ²(t)."""
        if self.objective == 17:
            return self._marginalise(points, variance + self.gamma_squared)
        values, gradient = interpolate(self.potential, points)
        total, gradient = float(self.weights @ values), self.weights[:, None] * gradient
        if self.objective == 19:
            return total + variance, gradient, 1.0
        spread = 1 + variance + self.gamma_squared
        return total / spread, gradient / spread, -total / spread**2

    def _marginalise(self, points: np.ndarray, variance: float) -> tuple[float, np.ndarray, float]:
        """Eq. 17, interpolated between the two nearest rungs."""
        within = float(np.clip(variance, _LADDER[0], _LADDER[-1]))
        rung = min(int(np.searchsorted(_LADDER, within, side="right")) - 1, len(_LADDER) - 2)
        (low, low_gradient), (high, high_gradient) = (
            interpolate(self._blurred(rung + up), points) for up in (0, 1)
        )
        gap = _LADDER[rung + 1] - _LADDER[rung]
        share = (within - _LADDER[rung]) / gap
        gradient = self.weights[:, None] * (low_gradient + share * (high_gradient - low_gradient))
        rise = float(self.weights @ (high - low))
        return float(self.weights @ low) + share * rise, gradient, rise / gap * (within == variance)
