"""How far a fitted outline lies from its label."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from napari_alssm.evaluation.agreement import LEVELS, find_coverage
from napari_alssm.geometry.distance import find_nearest, inside_frame
from napari_alssm.geometry.outline import Outline, Spacing, arc_lengths, pixel_aspect, resample

MARGIN = 4.0
"""Within this many pixels of the border the frame ends a bone, not the anatomy, so nothing is scored."""
FAILURE, MISSING = 3.0, 20.0
"""In pixels: an outline further off than the first has failed; the second is the most that one can cost."""
_STEP = 0.5


@dataclass(frozen=True, eq=False)
class OutlineError:
    """One label's comparison. The default is that of a bone that was not found.

    Attributes
    ----------
    distance
        The mean distance from each curve to the other, in pixels of the row spacing.
    coverage
        The share of the fitted outline whose band holds the label, at each of `LEVELS`.
    """

    distance: float = MISSING
    coverage: np.ndarray = field(default_factory=lambda: np.zeros(len(LEVELS)))
    fitted: Outline | None = None


def compare_outlines(
    candidates: Iterable[Outline], label: Outline, shape: tuple[int, ...], spacing: Spacing | None = None
) -> OutlineError:
    """The error of the nearest candidate that has the label's name, on an image of `shape`."""
    aspect = pixel_aspect(spacing)
    true, _ = _densify(label, aspect)
    true_scored = true[inside_frame(true / aspect, shape, MARGIN)]
    errors = []
    for fitted in (each for each in candidates if each.name == label.name and len(each.points) > 2):
        curve, sd = _densify(fitted, aspect)
        scored = inside_frame(curve / aspect, shape, MARGIN)
        if scored.any() and len(true_scored):
            there = np.abs(find_nearest(curve[scored], true, label.closed).distance)
            back = np.abs(find_nearest(true_scored, curve, fitted.closed).distance)
            distance = min((there.mean() + back.mean()) / 2, MISSING)
            errors.append(OutlineError(float(distance), find_coverage(there, sd[scored]), fitted))
    return min(errors, key=lambda error: error.distance, default=OutlineError())


def _densify(outline: Outline, aspect: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Isotropic points at equal, short steps, and the sd at each."""
    points = outline.points * aspect
    along = arc_lengths(points, outline.closed)
    count = int(along[-1] / _STEP) + 3
    sd = np.zeros(len(points)) if outline.sd is None else outline.sd
    at = np.linspace(0, along[-1], count, endpoint=not outline.closed)
    return resample(points, outline.closed, count), np.interp(at, along, np.resize(sd, len(along)))
