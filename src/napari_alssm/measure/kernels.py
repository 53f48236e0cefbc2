"""Compiled loops that find a joint's frame and trace its two surfaces, for each of many samples.

Points are complex here (column − i row, isotropic), and a closed curve repeats its start. A frame is a unit
number `across`: dividing by it turns the joint so that x runs across it and y towards the upper bone.
Everything is computed on segments, so adding vertices along a polyline changes nothing.
"""

import numpy as np
from numba import njit

compiled = njit(nogil=True, cache=True, error_model="numpy")

END_DEPTH = 0.5
"""A bone's end reaches this many joint widths from its tip."""

EPICONDYLE_HEIGHT = 0.6
"""Epicondyles are sought up to this many joint widths above the condyles."""

ROUNDS = 7


@compiled
def _centroid(curve: np.ndarray) -> complex:
    total, length = 0j, 0.0
    for i in range(len(curve) - 1):
        step = curve[i + 1] - curve[i]
        weight = np.sqrt(step.real**2 + step.imag**2)
        total += weight * (curve[i] + curve[i + 1])
        length += 2 * weight
    return total * (1 / length)


@compiled
def _turn(curve: np.ndarray, across: complex, turned: np.ndarray) -> float:
    """Write the curve in a frame, and return its lowest y."""
    lowest, back = np.inf, across.conjugate()
    for i in range(len(curve)):
        point = curve[i] * back
        turned[i] = point
        if point.imag < lowest:
            lowest = point.imag
    return lowest


@compiled
def _extremes(curve: np.ndarray, ceiling: float) -> tuple[complex, complex]:
    """The leftmost and rightmost points of the part of a curve below `ceiling`."""
    left, right = complex(np.inf, 0), complex(-np.inf, 0)
    for i in range(len(curve)):
        point = curve[i]
        if point.imag > ceiling:
            continue
        left = point if point.real < left.real else left
        right = point if point.real > right.real else right
        for j in (max(i - 1, 0), min(i + 1, len(curve) - 1)):
            if curve[j].imag > ceiling:
                cut = point + (curve[j] - point) * ((ceiling - point.imag) / (curve[j].imag - point.imag))
                left = cut if cut.real < left.real else left
                right = cut if cut.real > right.real else right
    return left, right


@compiled
def _underside(curve: np.ndarray, first: float, step: float, heights: np.ndarray) -> None:
    """Write the curve's lowest y at x = first + k step; NaN where it does not pass."""
    heights[:] = np.nan
    last, rate = len(heights) - 1, 1 / step
    for i in range(len(curve) - 1):
        a, b = (curve[i].real - first) * rate, (curve[i + 1].real - first) * rate
        low, high = (a, b) if a < b else (b, a)
        if not (high >= 0 and low <= last and high > low):
            continue
        for k in range(int(np.ceil(max(low, 0.0))), int(min(high, last)) + 1):
            y = curve[i].imag + (k - a) / (b - a) * (curve[i + 1].imag - curve[i].imag)
            if not heights[k] <= y:
                heights[k] = y


@compiled
def _surfaces(
    above: np.ndarray, below: np.ndarray, first: float, step: float, roof: np.ndarray, floor: np.ndarray
) -> None:
    """Write both facing surfaces. `below` is turned half a circle further, to face down as `above` does."""
    _underside(above, first, step, roof)
    _underside(below, -first, -step, floor)
    for k in range(len(floor)):
        floor[k] = -floor[k]


@compiled
def _find_frame(
    upper: np.ndarray, lower: np.ndarray, above: np.ndarray, below: np.ndarray
) -> tuple[complex, float, float]:
    """The frame, and the x range that both bone ends cover. Leaves the turned bones in `above` and `below`.

    The frame is turned until two pulls balance: one levels the joint line, and one centres the ends on each
    other. The first is blind to a ball in a socket, the second to a small bone on a broad one.
    """
    axis = _centroid(upper) - _centroid(lower)
    across = -1j * axis * (1 / abs(axis))
    roof, floor = np.empty(6), np.empty(6)
    depth, left, right = np.inf, 0.0, 0.0
    for turn in range(ROUNDS + 1):
        upper_tip, lower_tip = _turn(upper, across, above), _turn(lower, -across, below)
        for _ in range(3 if turn == 0 else 1):
            a, b = _extremes(above, max(upper_tip, -lower_tip) + depth)
            d, c = _extremes(below, max(lower_tip, -upper_tip) + depth)
            depth = END_DEPTH * min(b.real - a.real, c.real - d.real)
        left, right = max(a.real, -c.real), min(b.real, -d.real)
        width = right - left
        if turn == ROUNDS or not width > 0:
            break
        _surfaces(above, below, left + 0.25 * width, 0.1 * width, roof, floor)
        slope = 0.0
        for k in range(6):
            slope += (k - 2.5) * (roof[k] + floor[k]) / (3.5 * width)
        # An end that overhangs by more than a third of the joint counts as overhanging by a third.
        limit = width / 3
        overhang = min(max(a.real + c.real, -limit), limit) + min(max(b.real + d.real, -limit), limit)
        angle = 0.7 * (np.arctan(slope) if np.isfinite(slope) else 0.0) - 0.25 * overhang / depth / 2
        across *= complex(np.cos(angle), np.sin(angle))
    return across, left, right


@compiled
def _nearest(curve: np.ndarray, near: np.ndarray, point: complex, start: complex) -> complex:
    """The point nearest to `point` on the segments `near`, given one point `start` of the curve."""
    best, reach = start, abs(start.imag - point.imag)
    for i in near:
        a, b = curve[i] - point, curve[i + 1] - point
        if (a.real > reach and b.real > reach) or (a.real < -reach and b.real < -reach):
            continue
        edge = b - a
        share = -(a.real * edge.real + a.imag * edge.imag) / (edge.real**2 + edge.imag**2 + 1e-300)
        foot = a + edge * min(max(share, 0.0), 1.0)
        squared = foot.real**2 + foot.imag**2
        if squared < reach**2:
            best, reach = foot + point, np.sqrt(squared)
    return best


@compiled
def trace_gap(
    uppers: np.ndarray, lowers: np.ndarray, first: float, step: float, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Signed widths (S, count) at shares first + k step of the joint's width, and their (S, count, 2) ends.

    A width runs from the lower surface to the nearest point of the upper bone.
    """
    widths = np.full((len(uppers), count), np.nan)
    ends = np.full((len(uppers), count, 2), complex(np.nan, np.nan))
    above, below = np.empty_like(uppers[0]), np.empty_like(lowers[0])
    roof, floor, near = np.empty(count), np.empty(count), np.empty(len(above), np.int64)
    for s in range(len(uppers)):
        across, left, right = _find_frame(uppers[s], lowers[s], above, below)
        if not right > left:
            continue
        _surfaces(above, below, left + first * (right - left), step * (right - left), roof, floor)
        ceiling, kept = np.nanmax(floor + np.abs(roof - floor)), 0
        for i in range(len(above) - 1):
            if above[i].imag <= ceiling or above[i + 1].imag <= ceiling:
                near[kept] = i
                kept += 1
        for k in range(count):
            x = left + (first + k * step) * (right - left)
            start = complex(x, floor[k])
            end = _nearest(above, near[:kept], start, complex(x, roof[k]))
            span = end - start
            widths[s, k] = np.copysign(np.sqrt(span.real**2 + span.imag**2), roof[k] - floor[k])
            ends[s, k, 0], ends[s, k, 1] = start * across, end * across
    return widths, ends


@compiled
def trace_condyles(
    uppers: np.ndarray, lowers: np.ndarray, first: float, step: float, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Both surfaces in the frame of the line that touches both condyles.

    Returns the frames (S,), the left and right epicondyles in them (S, 2), and the y of the upper and lower
    surfaces (S, count) at shares first + k step of the way from the left epicondyle to the right.
    """
    frames, epicondyles = np.empty(len(uppers), np.complex128), np.empty((len(uppers), 2), np.complex128)
    roofs, floors = np.empty((len(uppers), count)), np.empty((len(uppers), count))
    above, below = np.empty_like(uppers[0]), np.empty_like(lowers[0])
    for s in range(len(uppers)):
        across, start, stop = _find_frame(uppers[s], lowers[s], above, below)
        width = stop - start
        for turn in range(ROUNDS + 1):
            left, right = _extremes(above, _turn(uppers[s], across, above) + EPICONDYLE_HEIGHT * width)
            width = right.real - left.real
            a = b = complex(np.nan, np.inf)
            for point in above:
                if point.real < left.real + 0.42 * width and point.imag < a.imag:
                    a = point
                elif point.real > right.real - 0.42 * width and point.imag < b.imag:
                    b = point
            if turn == ROUNDS or (turn > 0 and abs(b.imag - a.imag) < 1e-9 * width):
                break
            across *= (b - a) * (1 / abs(b - a))
        _turn(lowers[s], -across, below)
        _surfaces(above, below, left.real + first * width, step * width, roofs[s], floors[s])
        frames[s], epicondyles[s, 0], epicondyles[s, 1] = across, left, right
    return frames, epicondyles, roofs, floors


@compiled
def trace_top(curves: np.ndarray, xs: np.ndarray) -> np.ndarray:
    """The highest y of each of (S, N) curves at its x; NaN where it does not pass."""
    heights = np.empty(len(curves))
    for s in range(len(curves)):
        _underside(-curves[s], -xs[s], 1.0, heights[s : s + 1])
    return -heights


@compiled
def find_narrowest(
    roofs: np.ndarray, floors: np.ndarray, steps: np.ndarray, within: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The columns of (S, K) floors and of roofs that lie closest, among those `within` a span.

    Columns are `steps` (S,) apart. Where the surfaces cross, it is the column of the deepest overlap.
    """
    on_floor, on_roof = np.zeros(len(roofs), np.int64), np.zeros(len(roofs), np.int64)
    for s in range(len(roofs)):
        columns, least = np.flatnonzero(within[s]), np.inf
        for k in columns:
            if roofs[s, k] - floors[s, k] < least:
                least, on_floor[s], on_roof[s] = roofs[s, k] - floors[s, k], k, k
        for k in columns:
            for j in columns:
                if abs(j - k) * steps[s] < least:
                    distance = np.sqrt(((j - k) * steps[s]) ** 2 + (roofs[s, j] - floors[s, k]) ** 2)
                    if distance < least:
                        least, on_floor[s], on_roof[s] = distance, k, j
    return on_floor, on_roof
