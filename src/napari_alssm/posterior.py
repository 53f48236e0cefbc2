"""The one posterior that the fit, the user's corrections and the samplers share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular

from napari_alssm.evidence.edges import along_normals
from napari_alssm.priors.skeleton import SkeletonPrior


class Evidence(Protocol):
    """A log-likelihood of outlines: (bones, points, 2), in the pixels of the view."""

    def __call__(self, points: np.ndarray) -> tuple[float, np.ndarray]:
        """The log-likelihood, and its gradient in the shape of `points`."""

    def whiten(self, points: np.ndarray, jacobian: np.ndarray) -> np.ndarray:
        """A matrix A for which AᵀA approximates the negative Hessian in the parameters (Gauss-Newton).

        `jacobian` is (bones, points, 2, parameters).
        """


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A posterior about `parameters`, with the outlines taken as linear in them (Gauss-Newton).

    `value` is the log-density there, up to a constant.
    """

    parameters: np.ndarray
    points: np.ndarray
    jacobian: np.ndarray
    value: float
    gradient: np.ndarray
    precision: np.ndarray

    @cached_property
    def _root(self) -> np.ndarray:
        return cholesky(self.precision, lower=True, check_finite=False)

    @cached_property
    def _step(self) -> np.ndarray:
        return cho_solve((self._root, True), self.gradient, check_finite=False)

    @property
    def peak(self) -> np.ndarray:
        """The parameters one step nearer to the posterior's mode."""
        return self.parameters + self._step

    @property
    def peak_points(self) -> np.ndarray:
        return self.points + (self.jacobian.reshape(self.points.size, -1) @ self._step).reshape(
            self.points.shape
        )

    def spread(self, normals: np.ndarray) -> np.ndarray:
        """(bones, points, parameters): standard normals times this are draws along the normals."""
        moves = along_normals(self.jacobian, normals)
        flat = moves.reshape(-1, len(self.parameters))
        return solve_triangular(self._root, flat.T, lower=True, check_finite=False).T.reshape(moves.shape)


@dataclass(frozen=True, eq=False)
class Posterior:
    """Evidence times a prior whose parameters are independent standard normals."""

    prior: SkeletonPrior
    evidence: tuple[Evidence, ...]

    def weigh(self, points: np.ndarray) -> tuple[float, np.ndarray]:
        """The log-likelihood of (bones, points, 2) outlines under all the evidence, and its gradient."""
        terms = [term(points) for term in self.evidence]
        return sum(value for value, _ in terms), sum((pulls for _, pulls in terms), np.zeros_like(points))

    def whiten(self, points: np.ndarray, jacobian: np.ndarray) -> np.ndarray:
        """`Evidence.whiten` for all the evidence."""
        roots = [term.whiten(points, jacobian) for term in self.evidence]
        return np.vstack([np.empty((0, jacobian.shape[-1])), *roots])

    def expand(self, parameters: np.ndarray) -> Quadratic:
        """The posterior near some parameters. At the mode this is Laplace's approximation."""
        return self.expand_from(parameters, *self.prior.linearise(parameters))

    def expand_from(self, parameters: np.ndarray, points: np.ndarray, jacobian: np.ndarray) -> Quadratic:
        """`expand`, for a caller that has linearised the prior already."""
        (value, pulls), root = self.weigh(points), self.whiten(points, jacobian)
        gradient = pulls.ravel() @ jacobian.reshape(pulls.size, -1) - parameters
        precision = np.eye(len(parameters)) + root.T @ root
        return Quadratic(
            parameters, points, jacobian, float(value - parameters @ parameters / 2), gradient, precision
        )
