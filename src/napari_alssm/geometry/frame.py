"""Opening an outline where the image's frame, not the anatomy, ends the bone."""

import numpy as np

from napari_alssm.geometry.outline import arc_lengths

_SHORTEST_CUT = 6.0  # pixels
_STRAIGHT_SHARE = 0.78  # a run's length over its length at twice the reach: at most 0.71 for a round end


def frame_depth(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Distance in pixels from (..., 2) points to the image's outer edge; negative outside the image."""
    return np.minimum(points + 0.5, np.array(shape[:2]) - 0.5 - points).min(axis=-1)


def open_at_frame(points: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, bool]:
    """Remove a closed polygon's longest run along the frame.

    A run may stop a few pixels short of the frame, as labels do, if it is level with it. A whole bone that
    only comes near the frame stays closed.

    Returns
    -------
    points : (M, 2) array
        The remaining vertices in their own direction, and one new vertex at each end.
    closed : bool
        True if the frame does not cut the polygon, which is then returned as it came.
    """
    reach = max(3.5, 0.01 * min(shape[:2]))
    if frame_depth(points, shape).min() > reach:
        return points, True
    along = arc_lengths(points, closed=True)
    step = max(0.25, along[-1] / 50_000)
    at = np.arange(0, along[-1], step)
    depth = frame_depth(_points_at(points, along, at), shape)
    cuts = [_find_cut(run, depth, reach, step) for run in _circular_runs(depth <= reach)]
    cut = max(cuts, key=len, default=np.empty(0, int))
    if len(cut) * step < _SHORTEST_CUT or len(cut) >= len(at):
        return points, True
    start = at[cut[-1]]
    length = (at[cut[0]] - start) % along[-1]
    offsets = np.sort((along[:-1] - start) % along[-1])
    kept = np.r_[0.0, offsets[(offsets > step / 2) & (offsets < length - step / 2)], length]
    return _points_at(points, along, (start + kept) % along[-1]), False


def _points_at(points: np.ndarray, along: np.ndarray, at: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(at, along, np.r_[column, column[0]]) for column in points.T])


def _circular_runs(flags: np.ndarray) -> list[np.ndarray]:
    """Indices of each run of True in a cyclic sequence; none if all are True."""
    if flags.all() or not flags.any():
        return []
    order = np.roll(np.arange(len(flags)), -int(np.argmin(flags)))
    pieces = np.split(order, np.flatnonzero(np.diff(flags[order])) + 1)
    return [piece for piece in pieces if flags[piece[0]]]


def _find_cut(run: np.ndarray, depth: np.ndarray, reach: float, step: float) -> np.ndarray:
    """The part of a run near the frame that the frame made; empty if the bone only passes by."""
    touching = depth[run] <= 0.5
    wider = next((other for other in _circular_runs(depth <= 2 * reach) if run[0] in other), run)
    if touching.mean() < 0.5 and len(run) < _STRAIGHT_SHARE * len(wider):
        return run[:0]
    span = int(np.ceil(1.5 / step))  # longer than a mask's pixel steps
    slope = np.abs(np.roll(depth, -span) - np.roll(depth, span))[run] / (2 * span * step)
    level = np.flatnonzero(touching | (slope < 0.25))
    if not len(level):
        return run[:0]
    return np.arange(run[0] + level[0] - span, run[0] + level[-1] + span + 1) % len(depth)
