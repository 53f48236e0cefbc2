"""The default fit: the posterior of the image's curve M, all bones together, by Laplace's method."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d, label, maximum_filter1d, minimum_filter1d

from napari_alssm.detection.detection import Detection
from napari_alssm.evidence.edges import EdgeEvidence, EdgeNoise, find_crossings, link_neighbours
from napari_alssm.evidence.interpolation import sample_normals
from napari_alssm.geometry.distance import inside_frame
from napari_alssm.geometry.fourier import blur_curve
from napari_alssm.posterior import Posterior, Quadratic
from napari_alssm.priors.skeleton import SkeletonPrior
from napari_alssm.priors.template import Template

BRIDGED = 11
"""A closed outline stays closed if fewer points than this in a row are out of the image."""


@dataclass(frozen=True, eq=False)
class Fit:
    """Outlines whose (bones, points, 2) `points` move only along `normal_profiles`, and their posterior.

    An edge is a tangent line, which holds only where it touches. A point that was free to slide along it
    would leave a curved edge at no cost, and the outline could fold. `visible` (bones, points) is the part
    that a result reports.
    """

    posterior: Posterior
    laplace: Quadratic
    points: np.ndarray
    normal_profiles: np.ndarray
    visible: np.ndarray

    @property
    def parameters(self) -> np.ndarray:
        return self.laplace.peak


def fit_along_normals(
    posterior: Posterior,
    start: np.ndarray,
    points: np.ndarray,
    normal_profiles: np.ndarray,
    visible: np.ndarray,
) -> Fit:
    """One Gauss-Newton step from the parameters `start`, for evidence that lies across the profiles."""
    laplace = posterior.expand(start)
    moves = np.sum((laplace.peak_points - points) * normal_profiles, axis=-1, keepdims=True)
    return Fit(posterior, laplace, points + moves * normal_profiles, normal_profiles, visible)


def _measure_crowding(logits: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(bones, points): near 1 where another bone's edge is within about three pixels, else near 0."""
    at_points = np.array([sample_normals(field, points, points, np.zeros(1))[..., 0] for field in logits])
    others = ~np.eye(len(logits), dtype=bool)[..., None]
    return np.max(others * np.exp(-((at_points / 4) ** 2)), axis=0)


def smooth_where(values: np.ndarray, known: np.ndarray, sigma: float) -> np.ndarray:
    """(..., points) values, smoothed along the outline over those that are `known`."""
    return gaussian_filter1d(values * known, sigma) / (gaussian_filter1d(1.0 * known, sigma) + 1e-9)


def read_edges(
    detection: Detection, points: np.ndarray, normals: np.ndarray, noise: EdgeNoise, reach: float
) -> EdgeEvidence:
    """The network's edges within `reach` of (bones, points, 2) outlines, along their normals.

    An edge counts for less where it is faint, where the network's passes disagree, and beside another.
    """
    logits = detection.bone_logits
    offset, width, found = both = find_crossings(logits, points, normals, reach)
    one = find_crossings(detection.logits[0, :-1], points + offset[..., None] * normals, normals, reach)
    targets = points + (noise.shift_faint(both) + noise.bias)[..., None] * normals
    used = found & detection.view.sees(targets) & inside_frame(targets, detection.view.shape)
    used &= detection.present[:, None]
    discord, crowding = np.where(one.found, one.offset, reach), _measure_crowding(logits, targets)
    log_sd = np.log(
        np.linalg.norm(
            [noise.own_share * noise.scale * width**2, discord, noise.contact_sd * crowding], axis=0
        )
    )
    log_sd = smooth_where(log_sd, used, 3)
    links = link_neighbours(points, used, noise.error_length)
    return EdgeEvidence(targets, normals, used * np.exp(-log_sd), links)


def find_visible(
    detection: Detection, template: Template, points: np.ndarray, supported: np.ndarray
) -> np.ndarray:
    """An open outline from the first to the last point at which it is seen; a closed one unless it is cut."""
    seen = detection.view.sees(points, margin=-0.5)
    at_frame = ~detection.view.sees(points, margin=3 * detection.view.scale)
    marks = template.reported & seen & (supported | template.usual | at_frame)
    between = np.maximum.accumulate(marks, axis=1) & np.maximum.accumulate(marks[:, ::-1], axis=1)[:, ::-1]
    visible = [
        _find_longest_run(own) if closed else span
        for own, span, closed in zip(seen, between, template.closed, strict=True)
    ]
    return visible & detection.present[:, None]


def _find_longest_run(seen: np.ndarray) -> np.ndarray:
    """The longest stretch of a closed outline that is seen, bridging gaps of a few points."""
    seen = minimum_filter1d(maximum_filter1d(seen, BRIDGED, mode="wrap"), BRIDGED, mode="wrap")
    if seen.all() or not seen.any():
        return seen
    start = int(seen.argmin())
    runs = label(np.roll(seen, -start))[0]
    return np.roll(runs == 1 + np.bincount(runs)[1:].argmax(), start)


def smooth_profiles(points: np.ndarray, template: Template, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """The origins and directions of the normal profiles of (bones, points, 2) outlines."""
    origins = np.array([blur_curve(*each, sigma) for each in zip(points, template.closed, strict=True)])
    return origins, template.normals(origins)


def fit_image_curve(detection: Detection, template: Template, prior: SkeletonPrior, noise: EdgeNoise) -> Fit:
    """Carry on from a detection with `prior`, whose shapes each begin with the detection's latent point."""
    parameters = np.zeros(prior.size)
    parameters[: prior.pose.size] = detection.parameters[: prior.pose.size]
    for block, rough in zip(prior.blocks, detection.prior.blocks, strict=True):
        parameters[block][: rough.stop - rough.start] = detection.parameters[rough]
    points, normal_profiles = smooth_profiles(detection.points, template, noise.profile_smoothing)
    for reach in (16, *[8] * 5):
        edges = read_edges(detection, points, normal_profiles, noise, reach)
        fit = fit_along_normals(
            Posterior(prior, (edges,)), parameters, points, normal_profiles, edges.weights > 0
        )
        before, points, parameters = points, fit.points, fit.parameters
        if reach == 8 and np.abs(points - before)[fit.visible].max(initial=0) < 1:
            break
    return replace(fit, visible=find_visible(detection, template, points, fit.visible))
