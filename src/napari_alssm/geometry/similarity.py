"""Similarity transforms of the plane, as complex multiplication."""

from typing import NamedTuple

import numpy as np


def to_complex(points: np.ndarray) -> np.ndarray:
    """(..., 2) points as row + i·column."""
    return np.asarray(points, dtype=float, order="C").view(complex)[..., 0]


def to_points(numbers: np.ndarray) -> np.ndarray:
    """The inverse of `to_complex`."""
    return np.asarray(numbers, dtype=complex, order="C")[..., None].view(float)


def mirror(curves: np.ndarray) -> np.ndarray:
    """(..., N, 2) curves reflected left to right about column 0, and still oriented."""
    return curves[..., ::-1, :] * [1.0, -1.0]


class Similarity(NamedTuple):
    """z → factor · z + shift. The factor's modulus scales; its argument turns anticlockwise on the screen."""

    factor: complex = 1.0
    shift: complex = 0.0

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return to_points(self.factor * to_complex(points) + self.shift)

    def inverse(self) -> "Similarity":
        return Similarity(1 / self.factor, -self.shift / self.factor)

    def after(self, first: "Similarity") -> "Similarity":
        """The transform that applies `first`, then this one."""
        return Similarity(self.factor * first.factor, self.factor * first.shift + self.shift)


def fit_similarity(source: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None) -> Similarity:
    """The least-squares similarity from (N, 2) points to their partners."""
    start, end = to_complex(source).ravel(), to_complex(target).ravel()
    share = np.full(len(start), 1 / len(start)) if weights is None else weights.ravel() / weights.sum()
    centre = share @ start
    factor = share @ (np.conj(start - centre) * end) / (share @ np.abs(start - centre) ** 2)
    return Similarity(factor, share @ end - factor * centre)


def fit_unit_size(points: np.ndarray) -> Similarity:
    """The similarity that centres points and gives them a root-mean-square radius of 1."""
    numbers = to_complex(points)
    return Similarity(1 / numbers.std(), -numbers.mean() / numbers.std())
