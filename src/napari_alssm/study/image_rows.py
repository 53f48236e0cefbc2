"""What an output folder says of one image, taking a person's work into account."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_alssm.errors import InputError
from napari_alssm.geometry.outline import Outline, Status
from napari_alssm.io.dataset import Case
from napari_alssm.io.labels import is_training_label
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.result import COLUMNS, Result
from napari_alssm.study.fingerprints import describe_case
from napari_alssm.study.image_record import KEY, read_record
from napari_alssm.study.listing import Listing
from napari_alssm.study.report.thumbnails import draw_thumbnail
from napari_alssm.study.saved_result import apply_review, gather_instances, rescale
from napari_alssm.study.stored import Stored, read_stored, thumbnail_path

Row = dict[str, Any]
"""A row of the measurements, with `COLUMNS` and `review`. A missing number is None."""

NUMBERS: tuple[str, ...] = ("value", "sd", "lower", "upper")


@dataclass(frozen=True, eq=False)
class ImageRows:
    """One image's rows.

    Attributes
    ----------
    status, message
        Of its outlines.
    review
        What a person did: `accepted`, `corrected`, `drawn`, `rejected`, or nothing.
    sides
        The side of each instance for which a header or `cases.csv` gave one.
    """

    rows: list[Row]
    status: Status
    message: str = ""
    review: str = ""
    sides: dict[str, str] = field(default_factory=dict)
    thumbnail: bytes | None = None

    @property
    def verdict(self) -> Status:
        """The image's status: it needs review if any of its rows is not `ok`."""
        doubtful = self.status == "ok" and any(row["status"] != "ok" for row in self.rows)
        return "review" if doubtful else self.status

    @property
    def rank(self) -> int:
        """Doubtful outlines come first, then failures, then doubtful values under good outlines."""
        if self.status != "ok":
            return 0 if self.status == "review" else 1
        return 4 if self.review else 2 if self.verdict == "review" else 3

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


def read_image_rows(listing: Listing, case: Case) -> ImageRows:
    """An image's rows. A result that is missing or out of date is a failure, so no stale number is given."""
    path = listing.folder / case.output
    stored = read_stored(path)
    if not stored.content:
        return _fail(case, stored.problem or f"{case.name} has not been measured yet.")
    now = describe_case(case, stored.inputs, path) if "image" in stored.inputs else {}
    changed = {key for key in ("image", "case") if now.get(key) and now[key] != stored.inputs.get(key)}
    if stored.is_protected:
        try:
            return _read_reviewed(listing, case, stored, "image" in changed)
        except InputError as error:
            return _fail(case, str(error))
    if changed:
        return _fail(case, f"{case.name} has changed and has not been measured again yet.")
    return _read_as_measured(case, stored)


def _read_as_measured(case: Case, stored: Stored) -> ImageRows:
    content = stored.content
    rows = [row | {"image": case.name, "review": ""} for row in content["measurements"]]
    doubts = dict.fromkeys(filter(None, (each.get("message") for each in content["outlines"])))
    sides = _list_sides(content["outlines"], "instance")
    return ImageRows(rows, content["status"], content["message"] or " ".join(doubts), sides=sides)


def _read_reviewed(listing: Listing, case: Case, stored: Stored, image_changed: bool) -> ImageRows:
    """The fit that the workbench saved; else the file's own points, which give no interval."""
    record = read_record(listing.folder / case.output)
    image = case.read(correct_magnification=listing.correct_magnification)
    image = image.with_spacing(record.file.calibration) if record.file.calibration else image
    fit = record.accepted or record.latest
    if fit is not None and (KEY in stored.content or stored.is_as_measured):
        result = rescale(fit.result, image.spacing, image.spacing_source)
        review = "corrected" if len(fit.anchors) else "accepted" if record.accepted else ""
    else:
        result, review = _measure_points(listing, case, record.file.outlines, image), "drawn"

    doubts = ["The image has changed since a person saved this result."] * image_changed
    if (result.spacing, result.spacing_source) != (image.spacing, image.spacing_source):
        doubts.append("The spacing has changed since a person saved this result.")
    if len(result.instances) == 1 and image.side not in (None, result.instances[0].side or image.side):
        doubts.append("The side has changed since a person saved this result.")
    result = apply_review(result, record.rejected, record.accepted is not None)
    table = result.measurements.assign(image=case.name).astype(object)
    rows: list[Row] = table.where(table.notna(), None).to_dict("records")  # type: ignore[assignment]
    for row in rows:
        row["review"] = "rejected" if (row["instance"], row["joint"]) in record.rejected else review
        if doubts and row["status"] != "failed":
            row |= {"status": "review", "message": " ".join([*doubts, row["message"]]).strip()}
    open_doubts = [
        *doubts,
        *(each.message for each in result.instances if each.message and not record.accepted),
    ]
    return ImageRows(
        rows,
        "failed" if not result.instances else "review" if open_doubts else "ok",
        result.message or " ".join(open_doubts),
        review or ("rejected" if record.rejected else ""),
        _list_sides(map(vars, result.instances), "name"),
        b"" if image_changed else draw_thumbnail(image, result.outlines, listing.anatomy),
    )


def _measure_points(listing: Listing, case: Case, outlines: Iterable[Outline], image: Radiograph) -> Result:
    usable = [
        replace(each, sd=np.zeros(len(each.points)), status="ok", message="")
        for each in outlines
        if is_training_label(each) and each.name in listing.anatomy.bone_names
    ]
    if not usable:
        raise InputError(
            f"{case.output.as_posix()} has no outline of the model's bones, and was left as it is."
        )
    seen = {each.instance: getattr(each, "extra", {}).get("appears_as") for each in usable}
    instances = tuple(
        replace(
            each,
            name=each.name or listing.anatomy.instance_name(image.side),
            side=image.side,
            side_source=image.side_source,
            appears_as=seen[each.name] or image.side,
        )
        for each in gather_instances(usable)
    )
    return Result(case.name, listing.anatomy, instances, image.spacing, image.spacing_source, "drawn")


def _list_sides(entries: Iterable[Mapping[str, Any]], key: str) -> dict[str, str]:
    stated = (each for each in entries if each.get("side_source") not in (None, "none", "convention"))
    return {each[key]: each["side"] for each in stated if each.get("side")}


def _fail(case: Case, message: str) -> ImageRows:
    row: Row = dict.fromkeys((*COLUMNS, "review"), "") | dict.fromkeys(NUMBERS) | {"image": case.name}
    row |= {"spacing_source": "none", "side_source": "none", "status": "failed", "message": message}
    return ImageRows([row], "failed", message, thumbnail=b"")
