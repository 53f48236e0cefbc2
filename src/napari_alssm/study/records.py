"""What an output folder says of one image, taking a person's review into account."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from napari_alssm.errors import InputError
from napari_alssm.geometry.outline import Status
from napari_alssm.io.dataset import Case
from napari_alssm.io.labels import is_training_label
from napari_alssm.io.outline_json import parse_outline_file
from napari_alssm.result import COLUMNS, BonePosterior, Instance, Result
from napari_alssm.study.fingerprints import describe_case
from napari_alssm.study.listing import Listing
from napari_alssm.study.stored import Stored, read_stored, thumbnail_path
from napari_alssm.study.thumbnails import draw_thumbnail

Row = dict[str, Any]
"""A row of the measurements, with `COLUMNS` and `review`. A missing number is None."""

NUMBERS = ("value", "sd", "lower", "upper")
_OUTDATED = {
    "image": "The image has changed since a person saved this result.",
    "case": "The side or spacing has changed since a person saved this result.",
}


@dataclass(frozen=True, eq=False)
class Record:
    """One image's rows. `sides` has the side of each instance for which a header or `cases.csv` gave one."""

    rows: list[Row]
    status: Status
    message: str = ""
    review: str = ""
    sides: dict[str, str] | None = None
    thumbnail: bytes | None = None

    @property
    def rank(self) -> int:
        """Doubtful outlines come first, then failures, then doubtful values under good outlines."""
        if self.review and self.message not in _OUTDATED.values():
            return 4
        if self.status != "ok":
            return 0 if self.status == "review" else 1
        return 2 if any(row["status"] != "ok" for row in self.rows) else 3

    @property
    def reasons(self) -> str:
        """Everything said of the image and its rows, once each."""
        messages = dict.fromkeys(row["message"].removeprefix(self.message).strip() for row in self.rows)
        return " ".join(filter(None, [self.message, *messages]))

    def read_thumbnail(self, path: Path) -> bytes:
        """The picture of the outline file at `path`; empty if it has none."""
        if self.thumbnail is not None:
            return self.thumbnail
        try:
            return thumbnail_path(path).read_bytes()
        except OSError:
            return b""


def read_record(listing: Listing, case: Case) -> Record:
    """An image's record. One that is missing or out of date is a failure, so that no stale number is given."""
    path = listing.folder / case.output
    stored = read_stored(path)
    content, review = stored.content, str(stored.content.get("review") or "")
    if not content:
        return _fail(case, stored.problem or f"{case.name} has not been measured yet.")
    if review == "rejected":
        return _fail(case, "A person rejected the outlines.", review)
    now = describe_case(case, stored.inputs, path) if "image" in stored.inputs else {}
    changed = [key for key in _OUTDATED if now.get(key) and now[key] != stored.inputs.get(key)]
    if changed and not stored.is_protected:
        return _fail(case, f"{case.name} has changed and has not been measured again yet.")
    if changed or not stored.is_as_measured or _is_recalibrated(stored):
        try:
            return _measure_as_drawn(listing, case, stored, _OUTDATED[changed[0]] if changed else "")
        except InputError as error:
            return _fail(case, str(error))
    doubts = {each["instance"]: each.get("message", "") for each in content["outlines"]}
    rows = [row | {"image": case.name, "review": review} for row in content["measurements"]]
    if review:
        for row in (row for row in rows if row["status"] == "review"):
            row["message"] = row["message"].removeprefix(doubts.get(row["instance"], "")).strip()
            row["status"] = "review" if row["message"] else "ok"
    if review and doubts:
        return Record(rows, "ok", "", review, _list_sides(content["outlines"]))
    message = content["message"] or " ".join(filter(None, doubts.values()))
    return Record(rows, content["status"], message, review, _list_sides(content["outlines"]))


def _is_recalibrated(stored: Stored) -> bool:
    return stored.content.get("calibration") not in (None, stored.content.get("spacing"))


def _list_sides(entries: Sequence[dict[str, Any]]) -> dict[str, str]:
    stated = (each for each in entries if each.get("side_source") not in (None, "none", "convention"))
    return {each.get("instance") or "": each["side"] for each in stated if each.get("side")}


def _fail(case: Case, message: str, review: str = "") -> Record:
    row: Row = dict.fromkeys(COLUMNS, "") | dict.fromkeys(NUMBERS) | {"image": case.name, "review": review}
    row |= {"spacing_source": "none", "side_source": "none", "status": "failed", "message": message}
    return Record([row], "failed", message, review, thumbnail=b"")


def _measure_as_drawn(listing: Listing, case: Case, stored: Stored, doubt: str) -> Record:
    """Measure a file's own points. They have no samples, so the values have no interval."""
    file = parse_outline_file(dict(stored.content), listing.folder / case.output)
    image = case.read(correct_magnification=listing.correct_magnification)
    image = image.with_spacing(file.calibration) if file.calibration else image
    anatomy, review = listing.anatomy, str(file.extra.get("review") or "corrected")
    outlines = [each for each in file.outlines if is_training_label(each) and each.name in anatomy.bone_names]
    grouped = defaultdict(list)
    for outline in outlines:
        grouped[outline.instance].append(outline)
    instances = []
    for name, members in grouped.items():
        about = members[0].extra  # type: ignore[attr-defined]
        bones = tuple(
            BonePosterior(o.name, o.closed, o.points, o.points, o.points[None][:0], np.zeros(len(o.points)))
            for o in members
        )
        side = {"side_source": image.side_source, "appears_as": about.get("appears_as") or image.side}
        name = name or anatomy.instance_name(image.side)
        instances.append(Instance(name, bones, "review" if doubt else "ok", doubt, **side))  # type: ignore[arg-type]
    if not instances:
        return _fail(case, f"{case.output.as_posix()} has no outline of the model's bones.", review)
    result = Result(case.name, anatomy, tuple(instances), image.spacing, image.spacing_source, "drawn")
    table = result.measurements.assign(review=review).astype(object)
    rows: list[Row] = table.where(table.notna(), None).to_dict("records")  # type: ignore[assignment]
    sides = {each.name: image.side for each in instances if image.side}
    return Record(rows, result.status, doubt, review, dict(sides), draw_thumbnail(image, outlines, anatomy))
