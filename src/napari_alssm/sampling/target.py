"""The posterior as the samplers take it: compiled, with its outlines on normal profiles."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from napari_alssm.evidence.bands import BandEvidence, measure_information
from napari_alssm.evidence.edges import along_normals
from napari_alssm.geometry.outline import normals
from napari_alssm.geometry.similarity import to_complex, to_points
from napari_alssm.posterior import Evidence
from napari_alssm.priors.skeleton import SkeletonPrior
from napari_alssm.sampling.expansion import Expansion, expand
from napari_alssm.sampling.fused import NormalProfiles, evaluate, trace_outlines

NO_NORMAL_PROFILES = NormalProfiles(
    *np.empty((2, 0, 0), complex), *np.empty((2, 0)), *np.empty((2, 0), np.int32)
)


def lay_normal_profiles(
    points: np.ndarray, directions: np.ndarray, evidence: Sequence[Evidence]
) -> NormalProfiles:
    """A `Fit`'s normal profiles through (bones, points, 2) outlines, with Gaussian `evidence` along them."""
    size = points[..., 0].size
    jacobian = directions[..., None] * np.eye(size).reshape(*points.shape[:2], 1, size)
    slope, precision = np.zeros(size), sparse.csr_array((size, size))
    for term in evidence:
        root = sparse.csr_array(term.whiten(points, jacobian))
        slope += np.sum(term(points)[1] * directions, axis=-1).ravel()
        precision = precision + root.T @ root
    template = (indices.astype(np.int32) for indices in (precision.indices, precision.indptr))
    return NormalProfiles(
        to_complex(points).copy(), to_complex(directions).copy(), slope, precision.data, *template
    )


@dataclass(frozen=True, eq=False)
class Target:
    """A log-density of the prior's parameters and then, with bands, of brightness and contrast.

    Each is standard normal under the prior, but for a `uniform_position`, which runs from −1 to 1.
    """

    prior: SkeletonPrior
    normal_profiles: NormalProfiles = NO_NORMAL_PROFILES
    bands: BandEvidence = field(default_factory=BandEvidence)
    uniform_position: bool = False

    @cached_property
    def expansion(self) -> Expansion:
        return expand(self.prior, self.uniform_position)

    @property
    def size(self) -> int:
        return self.prior.size + len(self.bands.levels)

    def __call__(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """The log-density, up to a constant, and its gradient."""
        return evaluate(parameters, self.expansion, self.normal_profiles, self.bands)

    def outlines(self, parameters: np.ndarray) -> np.ndarray:
        """The (..., bones, points, 2) outlines of (..., size) parameters."""
        flat = np.array(parameters.reshape(-1, self.size), order="C")
        points = to_points(trace_outlines(flat, self.expansion, self.normal_profiles))
        return points.reshape(*parameters.shape[:-1], *points.shape[1:])

    def expand(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The Gauss-Newton precision, and its (bones, points, 2, size) part between points and parameters.

        The bands count with their expected information.
        """
        normal_profiles, geometric = self.normal_profiles, parameters[: self.prior.size]
        along_profiles = len(normal_profiles.origins) > 0
        points, jacobian = self.prior.linearise(geometric)
        directions = to_points(normal_profiles.directions) if along_profiles else normals(points, False)
        moves = along_normals(jacobian, directions).reshape(-1, len(geometric))
        moves = np.pad(moves, [(0, 0), (0, self.size - len(geometric))])
        of_points, of_levels = measure_information(self.bands, directions.shape[:2])
        pulls = of_points.reshape(-1, 1) * moves
        if along_profiles:
            pulls += (
                sparse.csr_array(
                    (normal_profiles.values, normal_profiles.columns, normal_profiles.starts),
                    (len(moves),) * 2,
                )
                @ moves
            )
        precision = np.diag(1 + np.r_[np.zeros(len(geometric)), of_levels]) + moves.T @ pulls
        return precision, directions[..., None] * pulls.reshape(*points.shape[:2], 1, -1)
