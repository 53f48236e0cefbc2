"""The one posterior that the fit, the user's corrections and the samplers share."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from napari_alssm.priors.skeleton import SkeletonPrior

RETURN_DAMPING = 20.0


class Evidence(Protocol):
    """A log-likelihood of outlines: (bones, points, 2), in the pixels of the view."""

    def __call__(self, points: np.ndarray) -> tuple[float, np.ndarray]:
        """The log-likelihood, and its gradient in the shape of `points`."""

    def whiten(self, points: np.ndarray, jacobian: np.ndarray) -> np.ndarray:
        """A matrix A for which AᵀA approximates the negative Hessian in the parameters (Gauss-Newton).

        `jacobian` is (bones, points, 2, parameters).
        """


@dataclass(frozen=True, eq=False)
class Posterior:
    """Evidence times a prior whose parameters are independent standard normals."""

    prior: SkeletonPrior
    evidence: tuple[Evidence, ...]

    def __call__(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """The log-density, up to a constant, and its gradient."""
        points, pull_back = self.prior.points_and_pullback(parameters)
        value, gradient = -0.5 * float(parameters @ parameters), np.zeros_like(points)
        for term in self.evidence:
            term_value, term_gradient = term(points)
            value += term_value
            gradient += term_gradient
        return value, pull_back(gradient) - parameters

    def precision(self, parameters: np.ndarray) -> np.ndarray:
        """The Gauss-Newton precision: at the mode, the inverse of the Laplace covariance."""
        points, jacobian = self.prior.points(parameters), self.prior.jacobian(parameters)
        roots = [term.whiten(points, jacobian) for term in self.evidence]
        return sum((root.T @ root for root in roots), np.eye(len(parameters)))

    def improve(self, parameters: np.ndarray) -> np.ndarray:
        """One Gauss-Newton step towards the mode, never downhill.

        Latent point and residual can trade off along a curved ridge, which a straight step leaves. So a
        damped second step returns to the ridge, and the first is shortened until both together gain.
        """
        (value, gradient), precision = self(parameters), self.precision(parameters)
        step = cho_solve(cho_factor(precision), gradient)
        damped = cho_factor(precision + RETURN_DAMPING * np.eye(len(parameters)))
        for share in (1, 0.5, 0.2, 0.05, 0):
            trial = parameters + share * step
            trial += cho_solve(damped, self(trial)[1])
            if self(trial)[0] > value:
                return trial
        return parameters
