"""The default fit: the posterior of the image's curve M, all bones together, by Laplace's method."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from napari_alssm.evidence.edges import EdgeEvidence, along_normals, find_crossings, link_neighbours
from napari_alssm.geometry.distance import inside_frame
from napari_alssm.inference.layout import Layout
from napari_alssm.inference.locate import Sighting
from napari_alssm.inference.posterior import Posterior
from napari_alssm.priors.skeleton import SkeletonPrior


@dataclass(frozen=True)
class EdgeNoise:
    """The network's error: its sd for each unit of an edge's width, and how far along the outline it persists."""

    scale: float = 1.0
    length: float = 8.0


@dataclass(frozen=True, eq=False)
class Fit:
    """A posterior with its mode. `visible` (bones, points) is where a bone is seen and a result reports it."""

    posterior: Posterior
    parameters: np.ndarray
    visible: np.ndarray

    @property
    def points(self) -> np.ndarray:
        return self.posterior.prior.points(self.parameters)

    def spread(self, normals: np.ndarray) -> np.ndarray:
        """(bones, points, parameters): standard normals times this are Laplace draws along the normals."""
        moves = along_normals(self.posterior.prior.jacobian(self.parameters), normals)
        root = cholesky(self.posterior.precision(self.parameters), lower=True)
        return solve_triangular(root, moves.reshape(-1, len(root)).T, lower=True).T.reshape(moves.shape)


def read_edges(
    sighting: Sighting, layout: Layout, points: np.ndarray, noise: EdgeNoise, reach: float = 8.0
) -> EdgeEvidence:
    """The network's edges within `reach` of (bones, points, 2) outlines.

    An edge counts for less where it is faint, where the view and its mirror image disagree, and where it
    lies far from the outline.
    """
    normals, passes = layout.normals(points), sighting.logits[:, :-1]
    offset, width, found = find_crossings(passes.mean(axis=0), points, normals, reach)
    targets = points + offset[..., None] * normals
    one = find_crossings(passes[0], targets, normals, reach)
    discord = np.where(one.found, one.offset, reach)
    used = found & sighting.view.sees(targets) & inside_frame(targets, sighting.view.shape)
    sd = np.sqrt((noise.scale * width) ** 2 + discord**2 + offset**2 / 4)
    return EdgeEvidence(targets, normals, used / sd, link_neighbours(points, used, noise.length))


def find_visible(sighting: Sighting, layout: Layout, points: np.ndarray, supported: np.ndarray) -> np.ndarray:
    """A closed outline whole; an open one from the first to the last point at which the bone is seen."""
    seen = sighting.view.sees(points, margin=-0.5)
    at_frame = ~sighting.view.sees(points, margin=3 * sighting.view.scale)
    marks = layout.reported & seen & (supported | layout.usual | at_frame)
    between = np.maximum.accumulate(marks, axis=1) & np.maximum.accumulate(marks[:, ::-1], axis=1)[:, ::-1]
    return between | np.array(layout.closed)[:, None]


def fit_image_curve(sighting: Sighting, layout: Layout, prior: SkeletonPrior, noise: EdgeNoise) -> Fit:
    """Carry on from a sighting with `prior`, whose shapes each begin with the sighting's latent point."""
    parameters = np.zeros(prior.size)
    parameters[: prior.pose.size] = sighting.parameters[: prior.pose.size]
    for block, rough in zip(prior.blocks, sighting.prior.blocks, strict=True):
        parameters[block][: rough.stop - rough.start] = sighting.parameters[rough]
    for reach in (12, 12, 8, 8, 8):
        edges = read_edges(sighting, layout, prior.points(parameters), noise, reach)
        posterior = Posterior(prior, (edges,))
        parameters = posterior.improve(parameters)
    return Fit(
        posterior, parameters, find_visible(sighting, layout, prior.points(parameters), edges.weights > 0)
    )
