"""Coordinates in which a posterior is nearly standard normal: easy for a sampler or an optimiser."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize

from napari_alssm.sampling.fused import evaluate_whitened, unwhiten
from napari_alssm.sampling.pose_ridge import PoseRidge, find_pose_ridge, follow_ridge
from napari_alssm.sampling.target import Target


@dataclass(frozen=True, eq=False)
class Whitened:
    """A target in other coordinates: `origin` + position @ `axes` + the radial features @ `bends`.

    The bends leave the latent points alone, so volumes all change alike and the posterior stays as it is.
    The parameters then follow the pose's `ridge`, whose Jacobian is part of the density.
    """

    target: Target
    origin: np.ndarray
    axes: np.ndarray
    bends: np.ndarray
    ridge: PoseRidge

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        target = self.target
        frame = self.origin, self.axes, self.bends, self.ridge
        return evaluate_whitened(position, *frame, target.expansion, target.edges, target.bands)

    def parameters(self, positions: np.ndarray) -> np.ndarray:
        """The target's own (..., size) parameters."""
        frame = self.origin, self.axes, self.bends, self.target.expansion
        flat = np.array(positions.reshape(-1, len(self.origin)), order="C")
        return np.reshape(
            [follow_ridge(unwhiten(each, *frame), self.ridge)[0] for each in flat], positions.shape
        )


def _whiten_at(target: Target, parameters: np.ndarray, held: np.ndarray) -> Whitened:
    """Axes from the Gauss-Newton precision, bent along the posterior's ridge.

    The GPLVM's mean is curved in its latent point, and the edges hold the outline fast. So the pose and the
    residual must undo that curvature as the latent point moves, which is what the bends do.
    """
    (posterior, precision), prior = target.approximate(parameters), target.expansion
    points, jacobian = target.prior.linearise(parameters[: target.prior.size])
    root = np.pad(posterior.whiten(points, jacobian), [(0, 0), (0, target.size - target.prior.size)])
    axes = solve_triangular(cholesky(precision, lower=True), np.eye(target.size), lower=True)
    origin, bends = parameters.copy(), np.zeros((*prior.centres.shape[:2], target.size))
    latents = [slice(start, start + count) for start, count in prior.counts[:, :2]]
    free = np.delete(np.arange(target.size), np.r_[*latents])
    factors = target.prior.pose.place(parameters[: len(prior.pose_mean)])[0]
    for bone in np.flatnonzero(prior.counts[:, 3]):
        latent, (_, size, _, count) = latents[bone], prior.counts[bone]
        by_feature = np.zeros((*points.shape, count))
        moves = (factors[bone] * prior.bases[bone, :count].view(complex)).view(float)
        by_feature[bone] = moves.T.reshape(-1, 2, count)
        coupling = root[:, free].T @ posterior.whiten(points, by_feature)
        bends[bone, :count][:, free] = -np.linalg.solve(precision[np.ix_(free, free)], coupling).T
        # The axes already follow the features' value and slope here.
        apart = prior.centres[bone, :count, :size] - parameters[latent]
        relevance = prior.relevance[bone, :size]
        weighted = np.exp(-(apart**2) @ relevance / 2)[:, None] * bends[bone, :count]
        origin -= weighted.sum(axis=0)
        axes = axes - axes[:, latent] @ (apart * relevance).T @ weighted
    ridge = find_pose_ridge(target.prior, parameters, held)
    return Whitened(target, origin, np.ascontiguousarray(axes), bends, ridge)


def find_mode(target: Target, start: np.ndarray, evaluations: int = 60) -> np.ndarray:
    """The mode uphill of `start`. Parameters that `start` lacks, such as brightness, begin at their mean."""
    all_held = np.ones_like(target.held)  # the ridge's Jacobian would move the mode
    whitened = _whiten_at(target, np.pad(start, (0, target.size - len(start))), all_held)

    def cost(position: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = whitened(position)
        return min(-value, 1e12), -gradient

    options = {"maxfun": evaluations, "gtol": 1e-2}
    best = minimize(cost, np.zeros(target.size), jac=True, method="L-BFGS-B", options=options)
    return whitened.parameters(best.x)


def whiten(target: Target, mode: np.ndarray) -> Whitened:
    """The target in coordinates in which its Laplace approximation is standard normal.

    An image's edges are sharper or fainter than the patches expect. With bands, the curvature is therefore
    measured, from the gradients one standard deviation to each side of the mode.
    """
    first = _whiten_at(target, mode, target.held)
    if not len(target.bands.profiles):
        return first
    curvature = np.array([first(-step)[1] - first(step)[1] for step in np.eye(target.size)]) / 2
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    return replace(first, axes=(vectors / np.sqrt(np.maximum(values, 0.5))).T @ first.axes)
