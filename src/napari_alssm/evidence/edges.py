"""The default evidence: where the U-net's logits cross zero along each normal.

The running sum of the logits along a normal is the log-likelihood of the edge's position, so its peaks are
the zero crossings, and their steepness says how sure the network is.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from napari_alssm.compiling import compiled
from napari_alssm.evidence.interpolation import sample_normals

_ALONG = np.linspace(-1, 1, 33)


class Crossings(NamedTuple):
    """For each point, the edge's offset along the normal and its width (1 / the logit's slope), in pixels."""

    offset: np.ndarray
    width: np.ndarray
    found: np.ndarray


@dataclass(frozen=True, eq=False)
class EdgeNoise:
    """How the network's edges err, in view pixels. Training learns the first two, given the others.

    Attributes
    ----------
    scale
        The sd against labels at an edge width of one pixel. It grows with the square of the width.
    bias : (bones, points) array
        How far outside the network's edge the labels usually lie.
    error_length
        How far along an outline an error persists.
    own_share
        The network's part of its error against labels. The rest is the labels' own, which no prior can mend.
    contact_sd
        Two edges that nearly touch blur into one, however sharply the network draws them.
    sharp_width, faint_width, faint_shift
        An unsure network draws too little bone: an edge lies further out by `faint_shift` times the excess
        of its width, taken as at most `faint_width`, over `sharp_width`.
    profile_smoothing
        In points. Edges are read along the normals of a smoothed outline, which do not cross at a corner.
    """

    scale: float = 1.0
    bias: np.ndarray = field(default_factory=lambda: np.zeros((1, 1)), repr=False)
    error_length: float = 12.0
    own_share: float = 0.6
    contact_sd: float = 0.2
    sharp_width: float = 0.75
    faint_width: float = 2.5
    faint_shift: float = 1.0
    profile_smoothing: float = 3.0

    def shift_faint(self, crossings: Crossings) -> np.ndarray:
        """The crossings' offsets, moved outwards where the edge is faint."""
        excess = np.clip(crossings.width, self.sharp_width, self.faint_width) - self.sharp_width
        return crossings.offset + self.faint_shift * excess * crossings.found


def find_crossings(logits: np.ndarray, points: np.ndarray, normals: np.ndarray, reach: float) -> Crossings:
    """The likeliest edge within `reach` of each of (bones, points, 2), in (bones, H, W) logits."""
    profiles = sample_normals(logits, points, normals, reach * _ALONG)
    return Crossings(*_choose_crossings(profiles, float(reach)))


@compiled
def _choose_crossings(profiles: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    shape, last = profiles.shape[:2], profiles.shape[2] - 1
    offset, width, found = np.zeros(shape), np.empty(shape), np.zeros(shape, np.bool_)
    step = 2 * reach / last
    apart = round(1 / step)
    for at in np.ndindex(shape):
        profile, total, most, best = profiles[at], 0.0, -np.inf, 0
        for k in range(last):
            total += step * min(max(profile[k], -3), 3)
            likelihood = total - 2 * (2 * k / last - 1) ** 2
            if profile[k] > 0 >= profile[k + 1] and likelihood > most:
                most, best, found[at] = likelihood, k, True
                offset[at] = step * (k + profile[k] / (profile[k] - profile[k + 1])) - reach
        drop = profile[max(best - apart, 0)] - profile[min(best + 1 + apart, last)]
        width[at] = (2 * apart + 1) * step / max(drop, 0.1)
    return offset, width, found


@dataclass(frozen=True, eq=False)
class EdgeEvidence:
    """Gaussian evidence that each point lies on a line through its target, across its normal.

    A network errs along whole stretches of an edge, so the errors of neighbouring points are correlated
    (first-order autoregressive). Treating them as independent would make the posterior far too narrow.

    Attributes
    ----------
    targets, normals : (bones, points, 2) arrays
    weights : (bones, points) array
        1 / sd, and 0 where there is no evidence.
    links : (bones, points) array
        The correlation of each point's error with that of the point before it.
    """

    targets: np.ndarray
    normals: np.ndarray
    weights: np.ndarray
    links: np.ndarray

    def _decorrelate(self, moves: np.ndarray) -> np.ndarray:
        return _decorrelate(moves, *map(np.ascontiguousarray, (self.normals, self.weights, self.links)))

    def __call__(self, points: np.ndarray) -> tuple[float, np.ndarray]:
        errors = np.zeros(self.weights.shape)
        errors[self.weights > 0] = self._decorrelate((points - self.targets)[..., None])[:, 0]
        pulls = errors / np.sqrt(1 - self.links**2)
        pulls = (np.roll(self.links * pulls, -1, axis=1) - pulls) * self.weights
        return -0.5 * float(np.sum(errors**2)), pulls[..., None] * self.normals

    def whiten(self, points: np.ndarray, jacobian: np.ndarray) -> np.ndarray:
        return self._decorrelate(jacobian)


@compiled
def _decorrelate(
    moves: np.ndarray, normals: np.ndarray, weights: np.ndarray, links: np.ndarray
) -> np.ndarray:
    """The normal parts of (bones, points, 2, K) moves as independent standard normals, where weights are."""
    bones, points = np.nonzero(weights > 0)
    errors = np.empty((len(bones), moves.shape[3]))
    for row, (bone, point) in enumerate(zip(bones, points)):  # noqa: B905 (numba has no `strict`)
        here, before, link = moves[bone, point], moves[bone, point - 1], links[bone, point]
        own, carried = weights[bone, point], link * weights[bone, point - 1]
        a, b = own * normals[bone, point, 0], own * normals[bone, point, 1]
        c, d = carried * normals[bone, point - 1, 0], carried * normals[bone, point - 1, 1]
        rest = np.sqrt(1 - link**2)
        for k in range(errors.shape[1]):
            errors[row, k] = (a * here[0, k] + b * here[1, k] - c * before[0, k] - d * before[1, k]) / rest
    return errors


def along_normals(jacobian: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """The (bones, points, parameters) part of a Jacobian that moves the curve, not points along it."""
    return (normals[..., None, :] @ jacobian)[..., 0, :]


def link_neighbours(points: np.ndarray, used: np.ndarray, length: float) -> np.ndarray:
    """Correlations that fall off over `length` pixels of outline, and are 0 across a gap in the evidence."""
    steps = np.linalg.norm(points - np.roll(points, 1, axis=1), axis=-1)
    return np.exp(-np.maximum(steps, 0.1) / length) * (used & np.roll(used, 1, axis=1))
