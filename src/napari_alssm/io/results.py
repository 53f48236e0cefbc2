"""Results as outlines, and tables that are safe to open in a spreadsheet."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_alssm.io.atomic import write_text
from napari_alssm.io.outline_json import OutlineFile, StoredOutline
from napari_alssm.result import Result

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def to_outline_file(result: Result) -> OutlineFile:
    """A result's mean outlines, with each one's uncertainty, side and polarity, and how they were made."""
    instances = {instance.name: instance for instance in result.instances}
    outlines = []
    for outline in result.outlines:
        instance = instances[outline.instance]
        extra = {key: getattr(instance, key) for key in ("side", "side_source", "appears_as", "inverted")}
        if len(instance.anchors):
            extra["anchors"] = instance.anchors
        outlines.append(StoredOutline(**vars(outline), extra=extra))
    about = {key: getattr(result, key) for key in ("status", "message", "method", "model")}
    return OutlineFile(outlines, result.image, result.spacing, result.spacing_source, extra=about)


def write_table(frame: pd.DataFrame, path: str | Path) -> None:
    """Write a table as UTF-8 CSV, atomically, so that no spreadsheet takes a cell for a formula."""
    safe = frame.rename(columns=defuse_formula)
    for number, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "biuf":
            safe.isetitem(number, frame.iloc[:, number].astype(object).map(defuse_formula).to_numpy())
    write_text(path, safe.to_csv(index=False, lineterminator="\r\n"))


def defuse_formula(cell: Any) -> Any:
    """Put an apostrophe before text that starts as a formula does. Numbers, even as text, stay numbers."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
