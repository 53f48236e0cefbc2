"""A cohort's report: one HTML page that needs no other file and no network."""

import base64
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from napari_alssm import __version__
from napari_alssm.io.dataset import Case
from napari_alssm.longitudinal.changes import COMPARABLE
from napari_alssm.quality.flags import word_flags
from napari_alssm.study.listing import Listing
from napari_alssm.study.record.rows import Row, judge_image

THUMBNAIL_BYTES = 45_000_000
"""The page holds this much of thumbnails, the doubtful first: about 10,000 joints."""
MOST_VISITS = 8
"""With more names of visits than this, such as dates, changes are not plotted by visit."""
BINS = 24


@dataclass(frozen=True)
class Histogram:
    """One measure's values; `bars` has each bin's count of `ok` and of `review` values."""

    title: str
    unit: str
    bars: list[tuple[int, int]]
    low: float
    high: float
    quartiles: list[float]


class Distributions:
    """The values of each measure, kept apart by model, method, release, unit and spacing source."""

    def __init__(self) -> None:
        self._values: dict[tuple[str, ...], tuple[array, array]] = defaultdict(
            lambda: (array("f"), array("f"))
        )
        self._visits: set[str] = set()

    def add(self, row: Row, change_at: str = "") -> None:
        """Take in a row of the measurements or, with the name of its visit, of the changes."""
        value = row.get("change" if change_at else "value")
        if change_at and len(self._visits) <= MOST_VISITS:
            self._visits.add(change_at)
        if value is not None and (not change_at or len(self._visits) <= MOST_VISITS):
            key = (change_at, row["joint"], row["measure"], *(row[name] for name in COMPARABLE))
            self._values[key][row["status"] != "ok"].append(value)

    def count(self) -> dict[tuple[str, ...], list[Histogram]]:
        """The histograms of each (visit, spacing source, model, method, release); changes have a visit."""
        groups = defaultdict(list)
        for (visit, joint, measure, unit, *origin), parts in self._values.items():
            if visit and len(self._visits) > MOST_VISITS:
                continue
            values = np.concatenate(parts, dtype=float)
            edges = np.histogram_bin_edges(values, BINS)
            ok, review = (np.histogram(part, edges)[0].tolist() for part in parts)
            quartiles = np.quantile(values, [0.25, 0.5, 0.75]).tolist()
            bars = list(zip(ok, review, strict=True))
            groups[visit, *origin].append(
                Histogram(f"{joint} {measure}", unit, bars, edges[0], edges[-1], quartiles)
            )
        return dict(sorted(groups.items()))


def _format_figure(value: float) -> str:
    return "–" if np.isnan(value) else f"{value:#.3g}" if 0 < abs(value) < 1 else f"{value:.2f}"


def write_page(path: Path, template: str, **content: Any) -> None:
    """Fill a template and write it piece by piece. All text is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("napari_alssm.study.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    environment.filters["figure"] = _format_figure
    with path.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(environment.get_template(template).generate(version=__version__, **content))


def write_report(
    path: Path,
    listing: Listing,
    counts: Counter[str],
    distributions: Distributions,
    images: Iterable[tuple[Case, list[Row]]],
) -> None:
    """Write the page from images in the order to show them."""
    write_page(
        path,
        "cohort.html",
        anatomy=listing.anatomy.name,
        total=len(listing.cases),
        counts=counts,
        groups=distributions.count(),
        images=_describe_images(listing, images),
    )


def _describe_images(
    listing: Listing, images: Iterable[tuple[Case, list[Row]]]
) -> Iterator[tuple[Mapping[str, Any], bytes]]:
    room, store = THUMBNAIL_BYTES, listing.open_store()
    for case, rows in images:
        thumbnail, verdict = b"", judge_image(rows)
        with suppress(OSError):
            thumbnail = store.locate_thumbnail(case).read_bytes() if room > 0 and verdict != "failed" else b""
        room -= len(thumbnail)
        values = [
            [row["instance"], f"{row['joint']} {row['measure']}", row["unit"], row["status"] != "ok"]
            + [None if row[name] is None else round(row[name], 5) for name in ("value", "lower", "upper")]
            for row in rows
            if row["measure"]
        ]
        about = {
            "name": case.name,
            "status": verdict,
            "review": ", ".join(dict.fromkeys(row["review"] for row in rows if row["review"])),
            "message": word_flags(flag for row in rows for flag in row["flags"]),
        }
        origin = [rows[0][name] for name in COMPARABLE[1:]]
        yield about | {"values": values, "origin": origin}, thumbnail
