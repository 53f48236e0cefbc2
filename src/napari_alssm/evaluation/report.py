"""An evaluation's tables, plots and page."""

import io
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from napari_alssm.evaluation.comparison import Comparison
from napari_alssm.evaluation.outline_error import FAILURE, MARGIN, MISSING
from napari_alssm.io.outline_json import read_outline_file
from napari_alssm.io.results import write_table
from napari_alssm.study.listing import Listing
from napari_alssm.study.record.store import Store
from napari_alssm.study.report.page import write_page
from napari_alssm.study.report.publishing import publish
from napari_alssm.study.report.thumbnails import LABEL_COLOUR, draw_thumbnail

PAGE = "evaluation.html"
WORST_CASES = 12
_BLUE, _ORANGE, _GREY = "#2a6fb0", "#f0a030", "#5c6670"


def write_evaluation(
    listing: Listing, store: Store, comparison: Comparison, about: Mapping[str, Any]
) -> None:
    """Write the CSV files and `evaluation.html`, which lists `about` as the run's settings."""
    outlines, measures = comparison.summarise_outlines(), comparison.summarise_measures()
    coverage = comparison.tabulate_coverage()
    tables = {"outline_errors": comparison.outlines, "measurement_errors": comparison.measures}
    tables |= {"outline_summary": outlines, "measurement_summary": measures, "coverage": coverage}
    for name, table in tables.items():
        with publish(store, f"{name}.csv") as path:
            write_table(table, path)
    agreements = measures.to_dict("records")
    groups = (rows for _, rows in comparison.group_measures())
    with publish(store, PAGE) as path:
        write_page(
            path,
            "evaluation.html",
            anatomy=listing.anatomy.name,
            about=about,
            limits={"margin": MARGIN, "failure": FAILURE, "missing": MISSING},
            outlines=outlines.to_dict("records"),
            measures=agreements,
            plots=[_plot_bland_altman(*pair) for pair in zip(groups, agreements, strict=True)],
            coverage=_plot_coverage(coverage),
            worst=_draw_worst(listing, comparison),
            label_colour=LABEL_COLOUR,
        )


def _start_plot() -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.2, 3.1))
    axes = figure.add_axes((0.19, 0.16, 0.78, 0.8))
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _to_svg(figure: Figure) -> bytes:
    encoded = io.BytesIO()
    figure.savefig(encoded, format="svg", metadata={"Date": None})
    return encoded.getvalue()


def _plot_bland_altman(rows: pd.DataFrame, agreement: Mapping[Any, Any]) -> bytes:
    figure, axes = _start_plot()
    colours = [_BLUE if status == "ok" else _ORANGE for status in rows.status]
    axes.scatter((rows.value + rows.truth) / 2, rows.error, 14, colours, alpha=0.8, linewidths=0)
    for name, style in (("bias", "-"), ("lower_limit", "--"), ("upper_limit", "--")):
        axes.axhline(agreement[name], color=_GREY, linestyle=style, linewidth=1)
    unit = "" if agreement["unit"] == "1" else f" ({agreement['unit']})"
    axes.set(xlabel=f"mean of model and label{unit}", ylabel=f"model − label{unit}")
    return _to_svg(figure)


def _plot_coverage(coverage: pd.DataFrame) -> bytes:
    figure, axes = _start_plot()
    axes.plot([0.5, 1], [0.5, 1], color=_GREY, linestyle="--", linewidth=1)
    for number, (_, rows) in enumerate(coverage.groupby(["of", "unit", "spacing_source"], sort=False)):
        style: dict[str, Any] = {"color": _BLUE, "marker": "o", "zorder": 3, "label": "outlines"}
        if number:
            style = {"color": _ORANGE, "linewidth": 1, "label": "each measure" if number == 1 else None}
        axes.plot(rows.nominal, rows.coverage, **style)
    axes.set(xlabel="nominal level", ylabel="share of the truth held")
    axes.legend(frameon=False)
    return _to_svg(figure)


def _draw_worst(listing: Listing, comparison: Comparison) -> Iterator[dict[str, Any]]:
    cases = {case.name: case for case in listing.cases}
    worst = comparison.outlines.sort_values("error", ascending=False, kind="stable").drop_duplicates("image")
    for row in worst.head(WORST_CASES).to_dict("records"):
        case = cases[row["image"]]
        fitted = read_outline_file(listing.folder / case.output).outlines
        labels = [each for each in case.outlines if each.instance == row["instance"]]
        yield {**row, "picture": draw_thumbnail(case.read(), fitted, listing.anatomy, labels, tile=360)}  # type: ignore[dict-item]
