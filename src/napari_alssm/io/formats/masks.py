"""Masks and label images to outlines, and back."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import shapely
from PIL import Image
from scipy import ndimage
from skimage.measure import find_contours

from napari_alssm.errors import InputError
from napari_alssm.geometry.fourier import blur_curve
from napari_alssm.geometry.frame import open_at_frame
from napari_alssm.geometry.outline import Outline, signed_area
from napari_alssm.geometry.similarity import to_complex
from napari_alssm.io.atomic import atomic_path
from napari_alssm.io.formats.vertices import check_same_size
from napari_alssm.io.guards import check_vertex_count, reading
from napari_alssm.io.images.pictures import is_nifti, read_nifti, read_picture, to_grey

_SMALLEST_PART = 1 / 3  # of the largest part's area; anything smaller is a stray island
_SMALLEST_BONE = 9  # pixels
_MOST_LABELS = 64
_STAIRCASE_SIGMA = 1.2  # vertices


def read_mask(
    path: Path, name: str, shape: tuple[int, ...] | None = None, labels: Mapping[int, str] | None = None
) -> list[Outline]:
    """The outline of a mask, or one for each value of a label image, named by `labels` or `<name>_<value>`.

    Parts of like size, such as two knees in one mask, are instances `1`, `2`, ... from left to right.
    """
    values = read_mask_values(path)
    check_same_size(path, values.shape, shape)
    if values.min() == values.max():
        raise InputError(f"{path} is an empty mask: every pixel has the same value.")
    present = _find_labels(values)
    if present and (labels or len(present) > 1):
        names = {value: (labels or {}).get(value, f"{name}_{value}") for value in present}
        return [outline for value in present for outline in _trace(values == value, names[value], path)]
    return _trace(_put_bone_up(values == present[0] if present else _to_heights(values, path)), name, path)


def read_mask_values(path: Path) -> np.ndarray:
    """One number a pixel: the grey level, the palette index or, where that varies, the opacity."""
    with reading(path, "a mask"):
        pixels = read_nifti(path)[0] if is_nifti(path) else read_picture(path, palette_indices=True)
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise InputError(f"{path} has pixels that are NaN or infinite.")
    if pixels.ndim == 3 and pixels.shape[2] in (2, 4) and np.ptp(pixels[..., -1]):
        alpha, grey = pixels[..., -1], np.rint(to_grey(pixels)).astype(np.int32)
        painted = np.where(alpha > 0, np.maximum(grey, 1), 0)
        return painted if len(_find_labels(painted)) > 1 else alpha
    grey = to_grey(pixels)
    return np.ceil(grey) if pixels.ndim == 3 and grey.dtype.kind == "f" else grey


def fill_outline(outline: Outline, shape: tuple[int, ...]) -> np.ndarray:
    """A mask of the pixels whose centres lie inside an outline; an open one is closed by its chord."""
    points = outline.points if outline.closed else _reach_frame(outline.points, shape)
    mask = np.zeros(shape[:2], bool)
    if len(points) < 3:
        return mask
    low = np.clip(np.floor(points.min(axis=0)), 0, shape[:2]).astype(int)
    high = np.clip(np.ceil(points.max(axis=0)) + 1, 0, shape[:2]).astype(int)
    polygon = shapely.Polygon(points)
    shapely.prepare(polygon)
    rows, columns = np.ogrid[low[0] : high[0], low[1] : high[1]]
    mask[low[0] : high[0], low[1] : high[1]] = shapely.contains_xy(polygon, rows, columns)
    return mask


def write_mask(path: Path, outlines: list[Outline], shape: tuple[int, ...]) -> None:
    """Write one bone as a 0/255 mask, or several as a label image, 1, 2, ... in the order of their names."""
    names = list(dict.fromkeys(outline.name for outline in outlines))
    values = np.zeros(shape[:2], np.uint8)
    for outline in outlines:
        value = names.index(outline.name) + 1 if len(names) > 1 else 255
        inside = fill_outline(outline, shape)
        if not np.isin(values[inside], (0, value)).all():
            raise InputError(f"{path} cannot hold bones that overlap: write one mask for each bone.")
        values[inside] = value
    with atomic_path(path) as temporary:
        Image.fromarray(values).save(temporary)


def _reach_frame(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Carry ends that are at the frame just past it, and round any corners that lie between them."""
    size = np.array(shape[:2])
    ends = points[[-1, 0]]
    outside = np.where(ends < 3, -1.0, np.where(ends > size - 4, size, ends))
    moved = outside != ends
    if not moved.any(axis=1).all():
        return points
    centre, corners = (size - 1) / 2, np.array([[-1, -1], [size[0], -1], size, [-1, size[1]]])
    way = np.sign(signed_area(points))  # the frame is followed the same way round as the outline runs
    start, end, *turns = way * np.angle(to_complex(np.vstack([outside, corners]) - centre))
    along = np.subtract(turns, start) % (2 * np.pi)
    passed = [corners[each] for each in np.argsort(along) if along[each] < (end - start) % (2 * np.pi)]
    return np.vstack([points, outside[0], *passed, outside[1]])


def _find_labels(values: np.ndarray) -> list[int]:
    """The non-zero values that cover an area; none if some are the fringe of a soft or lossy edge."""
    inner = values[:-1, :-1]
    present, areas = np.unique(inner[inner != 0], return_counts=True)
    if not 0 < len(present) <= _MOST_LABELS or (present % 1).any() or values.all():
        return []
    solid = inner[(inner == values[1:, :-1]) & (inner == values[:-1, 1:]) & (inner != 0)]
    solid_areas = np.bincount(np.searchsorted(present, solid), minlength=len(present))
    is_label = (solid_areas >= areas / 2) & (areas >= _SMALLEST_BONE)
    edges = (areas - solid_areas)[is_label].sum()
    # A fringe runs all along the edges; a few stray pixels of another value do not.
    return [int(value) for value in present[is_label]] if areas[~is_label].sum() <= edges / 5 else []


def _to_heights(values: np.ndarray, path: Path) -> np.ndarray:
    """The levels of a soft-edged or lossy mask, from 0 to 1."""
    heights = values.astype(np.float32)
    heights -= heights.min()
    heights /= heights.max()
    if np.mean((heights > 0.2) & (heights < 0.8)) > 0.25:
        raise InputError(f"{path} is not a mask: it has continuous grey levels.")
    return heights


def _put_bone_up(heights: np.ndarray) -> np.ndarray:
    """Invert a mask that is drawn dark on white."""
    border = np.r_[heights[0], heights[-1], heights[:, 0], heights[:, -1]]
    if np.mean(border > 0.5) <= 0.7:
        return heights
    return ~heights if heights.dtype == bool else 1 - heights


def _trace(heights: np.ndarray, name: str, path: Path) -> list[Outline]:
    parts, _ = ndimage.label(heights > 0.5)
    areas = np.bincount(parts[parts > 0])
    large = np.flatnonzero(areas >= _SMALLEST_PART * areas.max())
    if len(large) > _MOST_LABELS or areas.max() < _SMALLEST_BONE:
        raise InputError(f"{path} is not a mask of a bone: it holds only specks.")
    boxes = ndimage.find_objects(parts)
    outlines = []
    for number, part in enumerate(sorted(large, key=lambda part: boxes[part - 1][1].start), start=1):
        corner = [max(side.start - 1, 0) for side in boxes[part - 1]]
        box = tuple(slice(start, side.stop + 1) for start, side in zip(corner, boxes[part - 1], strict=True))
        own = np.where((parts[box] == part) | (parts[box] == 0), heights[box], False)
        contours = find_contours(np.pad(own, 1), 0.5)
        contour = max(contours, key=lambda each: abs(signed_area(each)))[:-1] + corner - 1  # not a hole's
        check_vertex_count(path, len(contour))
        points, closed = open_at_frame(contour, heights.shape)
        if own.dtype == bool or np.isin(own, (0, 1)).all():
            points = blur_curve(points, closed, _STAIRCASE_SIGMA)  # the pixel steps of a two-level mask
        outlines.append(Outline(name, points, closed, str(number) if len(large) > 1 else ""))
    return outlines
