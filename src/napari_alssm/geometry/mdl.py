"""Correspondence by minimum description length, with curvature (knee paper, §3).

Each shape's landmarks slide along it, between evenly spaced nodes, until the set is cheapest to describe.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize

from napari_alssm.geometry.correspond import measure_curvature, sample_at
from napari_alssm.geometry.fourier import interpolate_fourier
from napari_alssm.geometry.similarity import to_complex, to_points

INTERVALS = 12
REACH = 0.4
"""A node moves at most this share of an interval, so landmarks keep their order."""
CUT = 0.003
"""Modes with a smaller sd a landmark, in radii, are noise: they cost their variance, not its logarithm."""
CURVATURE = 0.005
"""The weight of a landmark's curvature beside its coordinates."""
STEADYING = 30.0
"""Holds each node's mean in place; otherwise all landmarks would gather where shapes vary least."""


def describe(features: np.ndarray) -> tuple[float, np.ndarray]:
    """The description length of (N, D, K) features, and its gradient.

    A mode of variance λ costs 1 + log(λ / cut) above the cut, and λ / cut below it.
    """
    scale = CUT * np.sqrt(features.shape[0] * features.shape[1])
    centred = (features - features.mean(axis=0)).reshape(len(features), -1) / scale
    ratios, vectors = np.linalg.eigh(centred @ centred.T)
    large = np.maximum(ratios, 1)
    gradient = 2 * (vectors / large) @ vectors.T @ centred / scale
    return float(np.sum(np.log(large) + np.minimum(ratios, 1))), gradient.reshape(features.shape)


@dataclass(frozen=True, eq=False)
class DescriptionCost:
    """The cost of sliding the landmarks of (N, D, 2) aligned shapes. Each node's shift is in intervals."""

    shapes: np.ndarray
    closed: bool

    @cached_property
    def _along(self) -> np.ndarray:
        return np.linspace(0, 1, self.shapes.shape[1], endpoint=not self.closed)

    @cached_property
    def hats(self) -> np.ndarray:
        """(nodes, D): how far each node's shift moves each landmark. An open outline's ends stay."""
        apart = np.abs(self._along * INTERVALS - np.arange(0 if self.closed else 1, INTERVALS)[:, None])
        return np.maximum(1 - np.minimum(apart, INTERVALS - apart), 0) / INTERVALS

    @cached_property
    def _features(self) -> np.ndarray:
        curves = np.array([interpolate_fourier(each, self.closed, 8 * len(each)) for each in self.shapes])
        curvature = np.clip(measure_curvature(curves, self.closed), -10, 10)
        return np.dstack([curves, CURVATURE * curvature])

    @cached_property
    def _similarities(self) -> np.ndarray:
        """(D, 2) complex: an orthonormal basis of the mean's shifts, scalings and rotations."""
        mean = to_complex(self.shapes.mean(axis=0))
        return np.linalg.qr(np.column_stack([np.ones(len(mean)), mean]))[0]

    def _align(self, features: np.ndarray) -> np.ndarray:
        """Procrustes alignment to first order. It is a projection, so it also serves the gradient."""
        points = to_complex(features[..., :2])
        points = points - points @ self._similarities.conj() @ self._similarities.T
        return np.dstack([to_points(points), features[..., 2]])

    def slide(self, shifts: np.ndarray, further: float = 0.0) -> np.ndarray:
        """(N, D, 3): the coordinates and weighted curvature of the shifted landmarks."""
        positions = self._along + shifts.reshape(len(self.shapes), -1) @ self.hats + further
        return sample_at(self._features, positions, self.closed)

    def __call__(self, shifts: np.ndarray) -> tuple[float, np.ndarray]:
        features = self.slide(shifts)
        length, gradient = describe(self._align(features))
        slopes = (self.slide(shifts, 1e-8) - features) / 1e-8
        drift = shifts.reshape(len(features), -1).mean(axis=0)
        by_shift = np.sum(self._align(gradient) * slopes, axis=-1) @ self.hats.T
        by_shift += 2 * STEADYING**2 * drift / len(features)
        return length + STEADYING**2 * float(drift @ drift), by_shift.ravel()


def minimise_description(shapes: np.ndarray, closed: bool) -> np.ndarray:
    """The (N, D, 2) aligned shapes with their landmarks slid. On average each landmark stays where it was."""
    cost = DescriptionCost(shapes, closed)
    start = np.zeros(len(shapes) * len(cost.hats))
    bounds = [(-REACH, REACH)] * len(start)
    best = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxfun": 60})
    return cost.slide(best.x)[..., :2]
