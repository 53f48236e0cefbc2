"""The peer benchmark's scores, and its tables and plot."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from experiment import save_plot
from matplotlib.figure import Figure
from scipy.stats import norm

from napari_alssm.evaluation.agreement import LEVELS
from napari_alssm.evaluation.outline_error import FAILURE, MARGIN, MISSING, compare_outlines
from napari_alssm.geometry.distance import find_nearest, inside_frame
from napari_alssm.geometry.outline import Outline, arc_lengths, resample

LEVEL = 0.9
REACH, PENALTY = norm.ppf((1 + LEVEL) / 2), 2 / (1 - LEVEL)
"""The band's half width in sd, and what a miss costs in the interval score (Gneiting and Raftery)."""


def measure_misses(fitted: Outline, label: Outline, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Each fitted point's distance to the label, and the length of scored outline that it stands for."""
    truth = resample(label.points, label.closed, 2000)
    lengths = np.gradient(arc_lengths(fitted.points, closed=False))
    distances = np.abs(find_nearest(fitted.points, truth, label.closed).distance)
    return distances, lengths * inside_frame(fitted.points, shape, MARGIN)


def add_best_band(
    fits: list[list[Outline]], labels: list[Sequence[Outline]], shapes: list[tuple[int, ...]]
) -> list[list[Outline]]:
    """Give outlines the one sd that has the best interval score on these very labels."""
    misses = [
        measure_misses(outline, label, shape)
        for outlines, own, shape in zip(fits, labels, shapes, strict=True)
        for outline in outlines
        for label in own
        if label.name == outline.name
    ]
    pooled = [(distances, lengths / lengths.sum()) for distances, lengths in misses if lengths.any()]
    if not pooled:
        return fits
    distances, shares = np.hstack(pooled)
    sd = np.quantile(distances, LEVEL, weights=shares, method="inverted_cdf") / REACH
    return [[replace(each, sd=np.full(len(each.points), sd)) for each in outlines] for outlines in fits]


def measure_gaps(upper: Outline, lower: Outline, columns: np.ndarray) -> np.ndarray:
    """The vertical gap at each column; NaN where a bone does not reach it."""
    verticals = shapely.linestrings([[(-1e5, column), (1e5, column)] for column in columns])
    curves = [
        (shapely.LinearRing if each.closed else shapely.LineString)(each.points) for each in (upper, lower)
    ]
    above, below = (shapely.bounds(shapely.intersection(verticals, curve)) for curve in curves)
    return below[:, 0] - above[:, 2]


def measure_gap_error(labels: Sequence[Outline], fitted: dict[str, Outline | None]) -> float:
    """The mean error of two bones' vertical gap, over the central 80% of the columns that they share."""
    labels = sorted(labels, key=lambda label: label.points[:, 0].mean())
    found = [fitted[label.name] for label in labels]
    if None in found:
        return MISSING
    extents = np.array([np.quantile(label.points[:, 1], [0, 1]) for label in labels])
    columns = np.interp(np.linspace(0.1, 0.9, 60), [0, 1], [extents[:, 0].max(), extents[:, 1].min()])
    return np.fmin(np.abs(measure_gaps(*found, columns) - measure_gaps(*labels, columns)), MISSING).mean()


def score_image(outlines: list[Outline], labels: Sequence[Outline], shape: tuple[int, ...]) -> dict:
    """One image's scores, each a mean over its bones."""
    rows, fitted = [], {}
    for label in labels:
        error, interval = compare_outlines(outlines, label, shape), PENALTY * MISSING
        fitted[label.name] = error.fitted
        if error.fitted is not None:
            (distances, lengths), half = measure_misses(error.fitted, label, shape), REACH * error.fitted.sd
            interval = np.average(2 * half + PENALTY * np.maximum(distances - half, 0), weights=lengths)
        rows.append([error.distance, error.distance > FAILURE, error.coverage[LEVELS.index(LEVEL)], interval])
    scores = dict(zip(("error", "failures", "coverage", "interval"), np.mean(rows, axis=0), strict=True))
    return scores | {"gap_error": measure_gap_error(labels, fitted) if len(labels) == 2 else np.nan}


def to_markdown(table: pd.DataFrame) -> str:
    lines = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines).replace("| nan", "| –")


def describe_dataset(cells: pd.DataFrame) -> str:
    """One dataset's table at its full size, our figures as shares of each peer's, and error against size."""
    full = cells[cells.outlines == cells.outlines.max()]
    columns = {
        "Method": "{label}",
        "Outline error, px": "{error:.2f} ± {error_se:.2f}",
        "From ours, px": "{apart:.2f}",
        "Gap error, px": "{gap_error:.2f}",
        "Failures": "{failures:.1%}",
        "Coverage": "{coverage:.2f}",
        "Interval score": "{interval:.2f}",
        "Training, s": "{training_seconds:.0f}",
        "An image, s": "{seconds:.3f}",
        "Memory, GB": "{memory:.2f}",
    }
    rows = [{name: form.format(**row) for name, form in columns.items()} for row in full.to_dict("records")]
    first, tables = full.iloc[0], [pd.DataFrame(rows)]
    if len(ours := full[full.method == "alssm"]) and len(peers := full[full.method != "alssm"]):
        shares = {"error": "Outline error", "gap_error": "Gap error", "seconds": "Time an image"}
        table = ours[list(shares)].iloc[0] / peers.set_index("label")[list(shares)]
        tables.append(table.map("{:.2f}".format).rename(columns=shares).reset_index(names="Ours ÷"))
    if cells.outlines.nunique() > 1:
        table = cells.pivot_table("error", "label", "outlines", sort=False).sort_index(axis=1)
        tables.append(table.map("{:.2f}".format).reset_index(names="Outline error, px, by training outlines"))
    heading = f"### `{first.dataset}`: {first.outlines} images to train on, {first.images} to test\n"
    return "\n".join([heading, *map(to_markdown, tables)])


def plot_error_by_size(cells: pd.DataFrame, path: Path) -> None:
    """One panel for each dataset that was run at several sizes; bars are standard errors."""
    datasets = [(name, own) for name, own in cells.groupby("dataset") if own.outlines.nunique() > 1]
    if not datasets:
        path.unlink(missing_ok=True)
        return
    figure = Figure((6.5 * len(datasets), 4), layout="constrained")
    for axes, (name, own) in zip(figure.subplots(1, len(datasets), squeeze=False)[0], datasets, strict=True):
        for label, line in own.groupby("label", sort=False):
            line = line.sort_values("outlines")
            axes.errorbar(line.outlines, line.error, line.error_se, marker="o", capsize=2, label=label)
        axes.set(title=name, xscale="log", xlabel="Training outlines", ylabel="Outline error, px", ylim=0)
        axes.set_xticks(sizes := own.outlines.unique(), map(str, sizes))
        axes.minorticks_off()
        axes.legend(fontsize="small", frameon=False)
    save_plot(figure, path)
