"""The one builder of an image's rows, for the command's tables, the workbench and its exports."""

import math
from collections.abc import Sequence
from typing import Any

from napari_alssm import result
from napari_alssm.geometry.outline import Status
from napari_alssm.quality.flags import Flag, fail_with, tabulate_flags
from napari_alssm.result import Measure
from napari_alssm.study.record.joints import JointState, list_joints
from napari_alssm.study.record.record import ImageRecord

Row = dict[str, Any]
"""`COLUMNS`, with None for a missing number; then the `flags`, and the `side` if one was stated."""

COLUMNS = (*result.COLUMNS, "review", "accepted", "corrections", "automatic_value", "automatic_sd")
NUMBERS: tuple[str, ...] = ("value", "sd", "lower", "upper")
_NUMERIC = (*NUMBERS, "automatic_value", "automatic_sd")
_BLANK = Measure("", "", "")


def build_rows(record: ImageRecord, joints: Sequence[JointState] | None = None) -> list[Row]:
    """A row for each measure of each joint; or one `failed` row that says why there is none."""
    rows = []
    for joint in list_joints(record) if joints is None else joints:
        before = (
            {(each.joint, each.measure): each for each in joint.automatic.measures} if joint.automatic else {}
        )
        instance = joint.instance
        shared = {"review": joint.review, "accepted": joint.is_accepted, "corrections": len(instance.anchors)}
        shared["side"] = instance.side if instance.side_source != "convention" else None
        for measure in joint.measures:
            automatic = before.get((measure.joint, measure.measure), _BLANK)
            row: Row = joint.result.tabulate(measure) | shared | {"flags": measure.flags}
            row |= {"automatic_value": automatic.value, "automatic_sd": automatic.sd}
            rows.append(row | {name: None for name in _NUMERIC if math.isnan(row[name])})
    if rows:
        return rows
    if record.latest is None:
        return [
            fail_row(record.image, fail_with("not_measured", f"{record.image} has not been measured yet."))
        ]
    failed = record.latest.result
    about = {name: getattr(failed, name) for name in ("spacing_source", "method", "model", "version")}
    return [fail_row(record.image, *failed.flags) | about]


def fail_row(image: str, *flags: Flag) -> Row:
    """The row of an image that has no result."""
    row: Row = dict.fromkeys(COLUMNS, "") | dict.fromkeys((*_NUMERIC, "side")) | tabulate_flags(flags)
    row |= {"image": image, "spacing_source": "none", "side_source": "none", "flags": flags}
    return row | {"accepted": False, "corrections": 0}


def list_doubts(rows: Sequence[Row]) -> list[Flag]:
    """The flags that call for a look. A joint that is out of frame, or was rejected, calls for none."""
    flags = (flag for row in rows for flag in row["flags"] if flag.severity != "note")
    return [
        flag for flag in flags if flag.severity != "failed" or flag.code not in ("out_of_frame", "rejected")
    ]


def judge_image(rows: Sequence[Row]) -> Status:
    """An image has failed if nothing was outlined, and is `ok` if it has a sound row and no doubt."""
    if not any(row["instance"] for row in rows):
        return "failed"
    return "ok" if any(row["status"] == "ok" for row in rows) and not list_doubts(rows) else "review"
