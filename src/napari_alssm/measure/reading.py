"""What the measures work on and what they give: curves as complex numbers, and readings."""

from dataclasses import dataclass, field

import numpy as np

from napari_alssm.geometry.outline import Spacing, pixel_aspect

OVERLAP = "overlap"


@dataclass(frozen=True, eq=False)
class Reading:
    """One measure on S samples, in isotropic pixels.

    Attributes
    ----------
    values : (S,) array
        NaN where the bones do not face each other.
    ends : (S, 2) complex array
        The segment that shows where it was measured.
    power
        1 for a length, 2 for an area, 0 for a ratio.
    doubts
        For the flag code of each reason to review the value, which samples it applies to.
    overlap : (S,) array
        How far the outlines cross, where that is read as a value of 0.
    """

    values: np.ndarray
    ends: np.ndarray
    power: int = 1
    doubts: dict[str, np.ndarray] = field(default_factory=dict)
    overlap: np.ndarray | float = 0.0

    @property
    def signed(self) -> np.ndarray:
        """The values that say how sure a measure is: bone on bone is no surer for being read as 0."""
        return self.values - self.overlap


def to_plane(points: np.ndarray, closed: bool, spacing: Spacing | None) -> np.ndarray:
    """(..., N, 2) pixels as isotropic numbers column − i row; a closed curve gains its start again."""
    count = points.shape[-2]
    curve = np.empty((*points.shape[:-2], count + closed), complex)
    curve.real[..., :count] = points[..., 1] * pixel_aspect(spacing)[1]
    curve.imag[..., :count] = -points[..., 0]
    if closed:
        curve[..., -1] = curve[..., 0]
    return curve


def to_pixels(points: np.ndarray, spacing: Spacing | None) -> np.ndarray:
    """Complex points (...) as (..., 2) pixels."""
    return np.stack([-points.imag, points.real], axis=-1) / pixel_aspect(spacing)
