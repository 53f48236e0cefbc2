"""Calibrating an image from an object of known size in it."""

import numpy as np
from skimage.measure import CircleModel

from napari_alssm.errors import InputError
from napari_alssm.geometry.outline import Spacing, pixel_aspect


def spacing_from_line(ends: np.ndarray, length_mm: float, spacing: Spacing | None = None) -> Spacing:
    """The (row, column) spacing at which the line between (2, 2) pixels has a known length.

    The pixels keep the shape that the image's present `spacing` gives them.
    """
    aspect = pixel_aspect(spacing)
    return _scale(aspect, length_mm, float(np.linalg.norm((np.asarray(ends[-1]) - ends[0]) * aspect)))


def spacing_from_circle(rim: np.ndarray, diameter_mm: float, spacing: Spacing | None = None) -> Spacing:
    """The spacing at which the circle through (N, 2) pixels on a marker's rim has a known diameter."""
    aspect = pixel_aspect(spacing)
    circle = len(rim) >= 3 and CircleModel.from_estimate(np.asarray(rim, float) * aspect)
    if not circle:
        raise InputError("A round marker needs three points on its rim that are not in a line.")
    return _scale(aspect, diameter_mm, 2 * float(circle.radius))


def _scale(aspect: np.ndarray, millimetres: float, pixels: float) -> Spacing:
    if not 0 < millimetres < np.inf:
        raise InputError(f"A marker's size must be a positive number of millimetres, not {millimetres}.")
    if not pixels >= 2:
        raise InputError(
            "The marker is drawn less than two pixels across, which is too small to calibrate from."
        )
    return millimetres / pixels, float(aspect[1]) * millimetres / pixels
