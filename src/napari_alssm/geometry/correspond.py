"""Correspondence by curvature energy, with elastic and monotonic terms (hand paper, §4.1).

Every function takes aligned curves as (N, M, 2), each at equal arc length. A *position* is a fraction of a
curve's length. It wraps on a closed curve; on an open one, a position outside 0 to 1 was not drawn.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from napari_alssm.geometry.distance import find_nearest
from napari_alssm.geometry.fourier import interpolate_fourier
from napari_alssm.geometry.outline import arc_lengths, normals

# Weights of the energy's residuals, for shapes of unit radius.
CURVATURE, DIRECTION, PLACE, ELASTIC, MONOTONIC = 0.1, 1.0, 4.8, 0.1, 10.0
SHORTEST_STEP = 0.3
"""The monotonic term acts on steps shorter than this share of the template's."""


def sample_at(values: np.ndarray, positions: np.ndarray, closed: bool) -> np.ndarray:
    """(N, M, K) values along the curves, interpolated at (N, D) positions."""
    count = values.shape[1]
    index = positions % 1 * count if closed else np.clip(positions, 0, 1) * (count - 1)
    low = np.minimum(index.astype(int), count - 1)
    rows, share = np.arange(len(values))[:, None], (index - low)[..., None]
    return values[rows, low] * (1 - share) + values[rows, (low + 1) % count] * share


def is_drawn(positions: np.ndarray, closed: bool) -> np.ndarray:
    """Which positions lie on their curve."""
    return closed | ((positions >= 0) & (positions <= 1))


def differentiate(values: np.ndarray, closed: bool) -> np.ndarray:
    """The derivative of (N, M, K) values by position."""
    count = values.shape[1]
    if closed:
        return (np.roll(values, -1, axis=1) - np.roll(values, 1, axis=1)) * count / 2
    return np.gradient(values, axis=1) * (count - 1)


def measure_curvature(curves: np.ndarray, closed: bool, harmonics: int = 16) -> np.ndarray:
    """(N, M) signed curvature, of the low harmonics only: a pen's corners are not anatomy."""
    smooth = np.array([interpolate_fourier(curve, closed, len(curve), harmonics) for curve in curves])
    first = differentiate(smooth, closed)
    second = differentiate(first, closed)
    turn = first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]
    return turn / np.linalg.norm(first, axis=-1) ** 3


def _project(curve: np.ndarray, template: np.ndarray, closed: bool) -> np.ndarray:
    """Positions at the template's own pace, placed where the curve lies on it."""
    count = len(template)
    nearest = find_nearest(curve, template, closed)
    along = np.linspace(0, 1, len(curve), endpoint=not closed)
    if closed:
        lag = np.angle(np.exp(2j * np.pi * (along - nearest.position / count)).sum()) / (2 * np.pi)
        return lag + np.arange(count) / count
    return np.polyval(
        np.polyfit(nearest.position[nearest.beside], along[nearest.beside], 1), np.arange(count)
    )


def correspond(curves: np.ndarray, template: np.ndarray, closed: bool) -> np.ndarray:
    """(N, D) positions at which all curves have the same geometry, D being the template's point count.

    Gauss-Newton on the departure of curvature, direction and place from their means over the curves. The
    elastic term keeps steps near the template's, and the monotonic term keeps the points in order.
    """
    cases, count = len(curves), len(template)
    curvature = np.clip(measure_curvature(curves, closed), -10, 10)[..., None]
    features = np.concatenate(
        [CURVATURE * curvature, DIRECTION * normals(curves, closed), PLACE * curves], -1
    )
    slopes = differentiate(features, closed)
    positions = np.array([_project(curve, template, closed) for curve in curves])

    pace = positions[:, 1] - positions[:, 0]
    forward = sparse.eye(count, k=1) + sparse.eye(count, k=1 - count) - sparse.eye(count)
    differences = sparse.kron(
        sparse.diags(1 / pace), forward.tocsr()[: count if closed else -1], format="csr"
    )
    even = differences @ positions.ravel()
    for _ in range(20):
        drawn = is_drawn(positions, closed)[..., None]
        values, slope = sample_at(features, positions, closed), sample_at(slopes, positions, closed) * drawn
        mean = np.sum(values * drawn, axis=0) / np.maximum(drawn.sum(axis=0), 1)
        stretch = differences @ positions.ravel() - even
        squeeze = np.minimum(stretch + 1 - SHORTEST_STEP, 0)
        gradient = np.sum(slope * (values - mean), axis=-1).ravel()
        gradient += differences.T @ (ELASTIC**2 * stretch + MONOTONIC**2 * squeeze)
        stiffness = sparse.diags(ELASTIC**2 + MONOTONIC**2 * (squeeze < 0))
        hessian = (
            sparse.diags(np.sum(slope**2, axis=-1).ravel() + 1e-6) + differences.T @ stiffness @ differences
        )
        positions = positions - 0.7 * spsolve(hessian.tocsc(), gradient).reshape(cases, count)
    return positions


def extend(curve: np.ndarray, share: float) -> np.ndarray:
    """An open curve carried straight on at both ends, each by `share` of its length."""
    back = max(len(curve) // 20, 1)
    headings = curve[[0, -1]] - curve[[back, -1 - back]]
    reach = headings * share * arc_lengths(curve, False)[-1] / np.linalg.norm(headings, axis=1, keepdims=True)
    return np.vstack([curve[0] + reach[0], curve, curve[-1] + reach[1]])


def fill_missing(shape: np.ndarray, drawn: np.ndarray, template: np.ndarray) -> np.ndarray:
    """A (D, 2) shape whose undrawn ends follow the template, leaving the drawn part without a step."""
    offsets = shape - template
    first, last = np.flatnonzero(drawn)[[0, -1]]
    back = min(3, last - first)
    for end, direction, missing in ((first, -1, first), (last, 1, len(shape) - 1 - last)):
        steps = np.arange(1, missing + 1)
        slope = (offsets[end] - offsets[end - direction * back]) / max(back, 1)
        offsets[end + direction * steps] = offsets[end] + (1 - np.exp(-steps))[:, None] * slope
    return template + offsets
