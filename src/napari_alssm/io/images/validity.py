"""Finding the pixels that are no part of the X-ray image: padding, collimation borders and markers.

Brightness alone cannot tell them from washed-out bone. A border has a long straight edge and a marker an
abrupt edge all round, and anatomy has neither.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

_WORKING_SIZE = 640  # pixels along the longer side
_WHITE = 0.8  # grey levels are shares of the image's range
_WHITE_TEXTURE, _FLAT_TOLERANCE = 0.02, 0.004
_WHITE_STEP, _FLAT_STEP = 0.4, 0.04
_EXACT_STEP = 0.25  # a flat band that ends this abruptly has no penumbra to look for
_MARKER_PIXELS, _MARKER_EXTENT = 8, 0.25  # the least area; the greatest share of the longer side


class _Marker(NamedTuple):
    """A patch at least as bright as `level`, with nearly nothing above `surround` within `reach` pixels."""

    level: float
    surround: float
    reach: int
    blur: int  # pixels next to anything bright that are not held against it


_MARKERS = (
    _Marker(level=1.0, surround=0.85, reach=1, blur=0),  # burned-in text with hard edges
    _Marker(level=0.995, surround=0.72, reach=3, blur=1),  # with smoothed edges
    _Marker(level=0.7, surround=0.33, reach=7, blur=1),  # a lead letter in the air
)


def find_valid_pixels(pixels: np.ndarray, padding: tuple[float, float] | None = None) -> np.ndarray | None:
    """A mask that is False on padding, borders and markers; None if there are none.

    `padding` is the range of values that the file declares to be padding.
    """
    declared = None if padding is None else (pixels >= padding[0]) & (pixels <= padding[1])
    stride = -(-max(pixels.shape) // _WORKING_SIZE)
    small = pixels[::stride, ::stride].astype(np.float32)
    padded = np.zeros(small.shape, bool) if declared is None else declared[::stride, ::stride]
    found = _find_overlays(small, padded)
    if not found.any():
        return ~declared if declared is not None and 0 < declared.mean() < 1 else None
    if stride > 1:  # each sample stands for the block after it, and the edge may lie in the block before
        found = ndimage.maximum_filter(found, 2, origin=-1)
    valid = (~found).repeat(stride, axis=1)[:, : pixels.shape[1]].repeat(stride, axis=0)[: pixels.shape[0]]
    return valid if declared is None else valid & ~declared


def _find_overlays(small: np.ndarray, padded: np.ndarray) -> np.ndarray:
    found = np.zeros(small.shape, bool)
    if min(small.shape) < 32 or (grey := _normalise(small, padded)) is None:
        return found
    for turns in range(4):
        turned = np.rot90(grey, turns)
        np.rot90(found, turns)[:] |= np.arange(len(turned))[:, None] < _find_top_border(turned)
    # A border and its fringe can be far brighter than the markers.
    if found.any() and (grey := _normalise(small, padded | ndimage.maximum_filter(found, 7))) is None:
        return np.zeros_like(found)
    return np.any([found, *(_find_markers(grey, kind) for kind in _MARKERS)], axis=0)


def _normalise(small: np.ndarray, ignored: np.ndarray) -> np.ndarray | None:
    """0 to 1 over the pixels that count and 0 elsewhere; None if those are constant."""
    values = small[~ignored]
    if not values.size or not (span := np.ptp(values)):
        return None
    return np.where(ignored, 0, (small - values.min()) / span)


def _find_top_border(grey: np.ndarray) -> np.ndarray:
    """How many pixels of each column are in a border along the top: a flat one, or a nearly white one."""
    flat, flat_step, _ = _fit_band(grey, np.abs(grey - np.median(grey[1])) < _FLAT_TOLERANCE, 0.004, 0)
    level = np.quantile(grey[:3].max(axis=0), 0.7)
    if flat_step < _EXACT_STEP and level > _WHITE:
        bright = grey > 0.65 * level
        bright[1] |= bright[2]
        white, step, texture = _fit_band(grey, bright, 0.01, 0.03)
        if step >= _WHITE_STEP and texture <= _WHITE_TEXTURE:
            return white
    return flat if flat_step >= _FLAT_STEP else np.zeros_like(flat)


def _fit_band(
    grey: np.ndarray, like: np.ndarray, tolerance: float, penumbra: float
) -> tuple[np.ndarray, float, float]:
    """Fit a straight, perhaps slanted, lower edge to the `like` pixels that hang from the top.

    `tolerance` (for straightness) and `penumbra` (the edge's width) are shares of the height. Returns the
    band's depth in each column, the step across its edge (0 if that is not straight) and its texture.
    """
    rows, columns = grey.shape
    like[0] |= like[1]  # the outermost pixels are often an artefact of resampling
    depth = np.where(like.all(axis=0), rows, like.argmin(axis=0))
    across = np.flatnonzero((depth > 0) & (depth < 0.6 * rows))
    if len(across) < 0.3 * columns:
        return depth, 0.0, 0.0
    first, second = across[: len(across) // 2], across[-(len(across) // 2) :]
    slope = np.median((depth[second] - depth[first]) / (second - first))
    line = slope * np.arange(columns) + np.median(depth[across] - slope * across)
    on_line = across[np.abs(depth[across] - line[across]) <= max(1.0, tolerance * rows)]
    # Columns that are border from top to bottom belong to another side, and say nothing about this one.
    expected = np.count_nonzero((line >= 1) & (depth < 0.9 * rows))
    if len(on_line) < max(0.3 * columns, 0.7 * expected):
        return depth, 0.0, 0.0
    band = grey[depth[on_line] // 2, on_line]
    beyond = grey[depth[on_line] + 1 + round(penumbra * rows), on_line]
    step, texture = np.median(np.abs(band - beyond)), np.median(np.abs(band - np.median(band)))
    return np.minimum(depth, np.ceil(line)), float(step), float(texture)


def _find_markers(grey: np.ndarray, kind: _Marker) -> np.ndarray:
    labels, _ = ndimage.label(grey >= kind.level, np.ones((3, 3)))
    bright = labels > 0
    areas = np.bincount(labels[bright])
    found = np.zeros(grey.shape, bool)
    for label, box in enumerate(ndimage.find_objects(labels), start=1):
        if areas[label] < _MARKER_PIXELS or max(labels[box].shape) > _MARKER_EXTENT * max(grey.shape):
            continue
        box = tuple(slice(max(side.start - kind.reach, 0), side.stop + kind.reach) for side in box)
        patch = labels[box] == label
        ring = ndimage.maximum_filter(patch, 2 * kind.reach + 1)
        ring &= ~ndimage.maximum_filter(bright[box], 2 * kind.blur + 1)
        if ring.any() and np.mean(grey[box][ring] < kind.surround) >= 0.9:
            found[box] |= ndimage.maximum_filter(patch, 3)
    return found
