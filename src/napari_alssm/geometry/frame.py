"""Opening an outline where the image's frame, not the anatomy, ends the bone."""

import numpy as np

from napari_alssm.geometry.outline import arc_lengths

_SHORTEST_CUT = 3.0  # pixels
_STRAIGHT_SHARE = 0.65  # of a run near the frame, the part that is level with it: 0.5 for a round end


def frame_depth(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Distance in pixels from (N, 2) points to the image's outer edge; negative outside the image."""
    return np.minimum(points + 0.5, np.array(shape[:2]) - 0.5 - points).min(axis=1)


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
    cuts = [_find_cut(run, depth, reach) for run in _circular_runs(depth <= reach)]
    cut = max(cuts, key=len, default=np.empty(0, int))
    if len(cut) * step < _SHORTEST_CUT:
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


def _find_cut(run: np.ndarray, depth: np.ndarray, reach: float) -> np.ndarray:
    """The part of a run near the frame that the frame made; empty if the bone only passes by."""
    depths = depth[run]
    level = np.flatnonzero(depths <= max(float(np.median(depths)), 0.0) + 0.5)
    cut = run[level[0] : level[-1] + 1]
    if np.count_nonzero(depths <= 0.5) >= len(run) / 3:
        return cut
    # The run counts with its approaches, so that the test means the same however short it stops.
    ceiling = depths.min() + 1.5 * reach
    wider = next((other for other in _circular_runs(depth <= ceiling) if run[0] in other), run)
    straight = np.count_nonzero(depth[wider] <= depths.min() + 0.375 * reach)
    return cut if straight >= _STRAIGHT_SHARE * len(wider) else run[:0]
