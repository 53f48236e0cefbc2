"""The widths of any joint: the hand paper's windowed minimum, and the mean over its centre."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from napari_alssm.measure.kernels import trace_gap
from napari_alssm.measure.reading import OVERLAP, Reading

STEP = 0.025
"""Widths are taken this share of the joint's width apart."""

SEARCHED, WINDOW, CENTRE = 0.9, 0.6, 0.6
"""Shares of the joint's width: where `jsw` is sought, its window, and the span of `jsw_mean`."""


def trace_widths(uppers: np.ndarray, lowers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Signed widths (S, K) across the joint between two stacks of curves, and their ends (S, K, 2)."""
    return trace_gap(uppers, lowers, (1 - SEARCHED + STEP) / 2, STEP, round(SEARCHED / STEP))


def read_widths(uppers: np.ndarray, lowers: np.ndarray) -> dict[str, Reading]:
    """`jsw` (Rambojun et al., §4, signed) and `jsw_mean`."""
    widths, ends = trace_widths(uppers, lowers)
    samples = np.arange(len(widths))

    def read_span(starts: np.ndarray, count: int) -> Reading:
        span = np.take_along_axis(widths, starts[:, None] + np.arange(count), axis=1)
        values = span.mean(axis=1)
        typical = starts + np.abs(span - values[:, None]).argmin(axis=1)
        return Reading(values, ends[samples, typical], doubts={OVERLAP: span.min(axis=1) < 0})

    window, centre = round(WINDOW / STEP), round(CENTRE / STEP)
    means = sliding_window_view(widths, window, axis=1).mean(axis=-1)
    return {
        "jsw": read_span(np.nan_to_num(means, nan=np.inf).argmin(axis=1), window),
        "jsw_mean": read_span(np.full(len(widths), (widths.shape[1] - centre) // 2), centre),
    }
