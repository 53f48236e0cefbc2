"""Landmark files (.pts), in menpo's dialect and BoneFinder's."""

import re
import tomllib
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from napari_alssm.errors import InputError
from napari_alssm.geometry.frame import frame_depth
from napari_alssm.geometry.outline import Outline, Spacing
from napari_alssm.io.atomic import write_text
from napari_alssm.io.formats.vertices import check_points, drop_repeats, looks_closed
from napari_alssm.io.guards import check_vertex_count, read_text

SETTINGS_FILE = "pts.toml"
_LAYOUT = re.compile(r"n_points\s*:\s*(\d{1,12})[^{]{0,1000}\{", re.IGNORECASE)
_CLOSED = re.compile(r"closed: ([01])")


class PtsSettings(BaseModel):
    """What a .pts file does not say about itself. A `pts.toml` beside the files holds the same fields.

    Attributes
    ----------
    dialect
        `menpo` counts pixels from 1, `bonefinder` from 0.
    order
        The points that make the outline, numbered from 0, in contour order. Default: all, as stored.
    closed
        Default: closed if the last point is about one step from the first.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")
    dialect: Literal["menpo", "bonefinder"] = "menpo"
    unit: Literal["px", "mm"] = "px"
    order: tuple[NonNegativeInt, ...] | None = None
    closed: bool | None = None


def read_pts(
    path: Path,
    name: str,
    shape: tuple[int, ...] | None = None,
    spacing: Spacing | None = None,
    settings: PtsSettings | None = None,
) -> Outline:
    """The one outline in a .pts file."""
    settings = settings or _read_settings(path.with_name(SETTINGS_FILE))
    text = read_text(path)
    points = _parse(text, path, name)[:, ::-1]
    if settings.order is not None:
        if max(settings.order, default=0) >= len(points):
            raise InputError(f"{path} has points 0 to {len(points) - 1}, but the order asks for more.")
        points = check_points(points[list(settings.order)], path, name)
    if settings.unit == "mm":
        if spacing is None:
            raise InputError(f"{path} is in millimetres, but its image has no pixel spacing.")
        points = points / spacing
    points = points - (1.0 if settings.dialect == "menpo" else 0.0)
    if shape is not None and frame_depth(points, shape).min() < -1.5:
        raise InputError(
            f"{path} has points outside its image when read as {settings.dialect} in {settings.unit}: "
            f"name its dialect (menpo or bonefinder) and unit (px or mm) in a {SETTINGS_FILE} beside it."
        )
    closed = settings.closed
    if closed is None:
        stated = _CLOSED.search(text, endpos=200)
        closed = stated[1] == "1" if stated else looks_closed(points)
    return Outline(name, drop_repeats(points, closed), closed)


def write_pts(path: Path, outline: Outline) -> None:
    """Write menpo's dialect. A `closed` line is added only where the points alone would mislead."""
    points = outline.points
    hint = "" if looks_closed(points) == outline.closed else f"closed: {int(outline.closed)}\n"
    lines = "".join(f"{column + 1:.4f} {row + 1:.4f}\n" for row, column in points)
    write_text(path, f"version: 1\nn_points: {len(points)}\n{hint}{{\n{lines}}}\n")


def _read_settings(path: Path) -> PtsSettings:
    if not path.is_file():
        return PtsSettings()
    try:
        return PtsSettings.model_validate(tomllib.loads(read_text(path)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path} has a bad setting, {first['loc'][0]}: {first['msg'].lower()}.") from None


def _parse(text: str, path: Path, name: str) -> np.ndarray:
    layout, end = _LAYOUT.search(text), text.rfind("}")
    if layout is None or end < layout.end():
        raise InputError(f"{path} is not a whole .pts file: it needs n_points, then points between braces.")
    count = int(layout[1])
    check_vertex_count(path, max(count, text.count("\n") // 4))
    rows = [line.split() for line in text[layout.end() : end].splitlines() if line.strip()]
    if len(rows) != count:
        raise InputError(f"{path} states {count} points but holds {len(rows)}.")
    return check_points([[cell.rstrip(",;").replace(",", ".") for cell in row] for row in rows], path, name)
