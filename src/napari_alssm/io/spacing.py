"""Which millimetres a DICOM header states, by the meanings in PS3.3 §10.7.1."""

from typing import Any

import numpy as np
from pydicom import Dataset

from napari_alssm.geometry.outline import Spacing


def parse_spacing(value: Any) -> Spacing | None:
    """One number or a pair as (row, column) millimetres; None if absent, zero, negative or malformed."""
    try:
        row, column = np.broadcast_to(np.array(value, dtype=float), 2)
    except (TypeError, ValueError):
        return None
    return (float(row), float(column)) if 0 < row < np.inf and 0 < column < np.inf else None


def header_numbers(header: Dataset, keyword: str) -> list[float]:
    """An element's values; none if it is absent or malformed."""
    try:
        values = np.atleast_1d(np.array(header.get(keyword), dtype=float))
    except (TypeError, ValueError, OverflowError):
        return []
    return values.tolist() if np.isfinite(values).all() else []


def choose_spacing(header: Dataset, correct_magnification: bool = False) -> tuple[Spacing | None, str]:
    """The best spacing in a header, and its label."""
    pixel, imager, scanner = (
        _spacing_pair(header, keyword)
        for keyword in ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing")
    )
    device = imager or scanner
    if pixel is not None:
        # The tolerance lets through one value that was rounded in two ways.
        differs = device is not None and not np.allclose(pixel, device, rtol=1e-3, atol=0)
        if differs or header.get("PixelSpacingCalibrationType"):
            return pixel, "calibrated"
    if imager is not None:
        factor = header_numbers(header, "EstimatedRadiographicMagnificationFactor")
        if correct_magnification and factor and factor[0] > 1:
            return (imager[0] / factor[0], imager[1] / factor[0]), "calibrated"
        return imager, "detector"
    if scanner is not None:
        return scanner, "film"
    return pixel, "none" if pixel is None else "unknown-calibration"


def _spacing_pair(header: Dataset, keyword: str) -> Spacing | None:
    values = header_numbers(header, keyword)
    return parse_spacing(values) if len(values) == 2 else None
