"""Checks that the vertices of every outline format go through."""

from pathlib import Path
from typing import Any

import numpy as np

from napari_alssm.errors import InputError
from napari_alssm.io.guards import check_vertex_count


def check_points(values: Any, path: Path, name: str) -> np.ndarray:
    """Pairs of numbers as an (N, 2) array of floats, or an `InputError`."""
    try:
        check_vertex_count(path, len(values))
        points = np.array(values, dtype=float)
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError):
        points = np.full((1, 1), np.nan)
    if len(points) and (points.ndim != 2 or points.shape[1] != 2 or not np.isfinite(points).all()):
        raise InputError(f"{path} has a point of {name} that is not a pair of finite numbers.")
    if not len(points):
        raise InputError(f"{path} has no points for {name}.")
    return points


def drop_repeats(points: np.ndarray, closed: bool) -> np.ndarray:
    """Remove each vertex that repeats the one before, and a closed outline's repeated start."""
    points = points[np.r_[True, np.diff(points, axis=0).any(axis=1)]]
    return points[:-1] if closed and len(points) > 1 and (points[0] == points[-1]).all() else points


def looks_closed(points: np.ndarray) -> bool:
    """Whether a list of points that does not say so returns to its start.

    It does if the way back is about as short as its other steps, or a twentieth of its length.
    """
    steps = np.linalg.norm(np.diff(points, axis=0), axis=1)
    gap = np.linalg.norm(points[-1] - points[0])
    return len(points) > 2 and bool(gap <= max(1.5 * steps.max(), 0.05 * steps.sum()))


def check_same_size(path: Path, stated: tuple[int, ...], shape: tuple[int, ...] | None) -> None:
    """Refuse a label that was made on an image of another size."""
    if shape is not None and tuple(stated[:2]) != tuple(shape[:2]):
        raise InputError(
            f"{path} is for an image of {stated[1]} x {stated[0]} pixels, "
            f"but its image has {shape[1]} x {shape[0]}."
        )
