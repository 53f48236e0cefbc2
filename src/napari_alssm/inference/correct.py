"""Conditioning a fit on points that the user places on the true edge."""

from dataclasses import dataclass, replace

import numpy as np

from napari_alssm.evidence.edges import EdgeEvidence
from napari_alssm.geometry.distance import find_nearest
from napari_alssm.inference.fit import Fit
from napari_alssm.inference.layout import Layout
from napari_alssm.inference.posterior import Posterior

ANCHOR_SD = 0.1
"""In view pixels."""
DISTRUST_REACH = 4.0
"""An anchor d pixels off the outline shows the network wrong for about this many times d along it."""


@dataclass(frozen=True, eq=False)
class _Foot:
    bone: int
    point: int
    distance: float


def _find_foot(anchor: np.ndarray, fit: Fit, points: np.ndarray, layout: Layout) -> _Foot:
    """The outline point that an anchor corrects: the nearest, of the bone that is least sure to be right."""
    feet = []
    for bone, shown in enumerate(map(np.flatnonzero, fit.visible)):
        nearest = find_nearest(anchor[None], points[bone, shown], layout.closed[bone])
        feet.append(_Foot(bone, shown[round(nearest.position[0]) % len(shown)], abs(nearest.distance[0])))
    return min(feet, key=lambda foot: foot.distance)


def condition(fit: Fit, layout: Layout, anchors: np.ndarray) -> Fit:
    """The fit given that the outlines pass through (N, 2) `anchors`, in view pixels."""
    edges, *others = fit.posterior.evidence
    assert isinstance(edges, EdgeEvidence)
    prior, parameters, points = fit.posterior.prior, fit.parameters, fit.points
    feet = [_find_foot(anchor, fit, points, layout) for anchor in anchors]
    doubt = np.zeros_like(edges.weights)
    for foot in feet:
        apart = np.linalg.norm(points[foot.bone] - points[foot.bone, foot.point], axis=1)
        doubt[foot.bone] += foot.distance**2 * np.exp(-((apart / (2 + DISTRUST_REACH * foot.distance)) ** 2))
    edges = replace(edges, weights=edges.weights / np.sqrt(1 + 4 * doubt * edges.weights**2))
    for _ in range(3):
        targets, weights = points.copy(), np.zeros_like(doubt)
        for anchor, foot in zip(anchors, feet, strict=True):
            point = np.linalg.norm(points[foot.bone] - anchor, axis=1).argmin()
            targets[foot.bone, point], weights[foot.bone, point] = anchor, 1 / ANCHOR_SD
        pins = EdgeEvidence(targets, layout.normals(points), weights, np.zeros_like(doubt))
        posterior = Posterior(prior, (edges, *others, pins))
        parameters = posterior.improve(parameters)
        points = prior.points(parameters)
    return Fit(posterior, parameters, fit.visible)
