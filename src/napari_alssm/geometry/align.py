"""Similarity alignment of a curve on a template's distance transform (hand paper, §4.1)."""

import numpy as np

from napari_alssm.geometry.distance import find_nearest
from napari_alssm.geometry.fourier import LANDMARKS
from napari_alssm.geometry.outline import resample
from napari_alssm.geometry.similarity import Similarity, fit_similarity, fit_unit_size, to_complex


def match_arc_length(curve: np.ndarray, template: np.ndarray, closed: bool) -> np.ndarray:
    """`curve` at equal arc length with the template's point count, from the start that suits it best.

    Long bones look much alike upside down, so of two close matches the less rotated one wins.
    """
    points = resample(curve, closed, len(template))
    if not closed:
        return points
    spectra = [np.fft.fft(to_complex(fit_unit_size(each)(each))) for each in (points, template)]
    match = np.fft.ifft(spectra[0] * np.conj(spectra[1])) / len(points)
    cost = (1.001 - np.abs(match) ** 2) * (3 - np.cos(np.angle(match)))
    return np.roll(points, -cost.argmin(), axis=0)


def align(
    curve: np.ndarray, template: np.ndarray, closed: bool, start: Similarity
) -> tuple[Similarity, float]:
    """The similarity that lays `curve` on the zero level of the template's signed distance transform.

    The transform is evaluated exactly instead of on a raster. Parts of the curve beyond an open template's
    ends cost nothing. Also returns the root-mean-square distance left, in the template's units.
    """
    points = start(resample(curve, closed, LANDMARKS))
    moved, pose = points, Similarity()
    for _ in range(12):
        nearest = find_nearest(moved, template, closed)
        normal = np.conj(to_complex(nearest.normal))
        slopes = np.column_stack([normal * to_complex(moved), normal])
        jacobian = np.column_stack([slopes.real, -slopes.imag]) * nearest.beside[:, None]
        step = -np.linalg.solve(jacobian.T @ jacobian + np.eye(4), jacobian.T @ nearest.distance)
        pose = Similarity(1 + step[0] + 1j * step[2], step[1] + 1j * step[3]).after(pose)
        moved = pose(points)
        if np.abs(step).max() < 1e-3:
            break
    return pose.after(start), float(np.sqrt(np.mean(nearest.distance[nearest.beside] ** 2)))


def guess_alignment(curve: np.ndarray, template: np.ndarray, closed: bool) -> Similarity:
    """A start for `align`, from points at equal arc length."""
    return fit_similarity(match_arc_length(curve, template, closed), template)
