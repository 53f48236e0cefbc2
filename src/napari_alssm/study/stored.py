"""One image's outline file in an output folder, which is also the record that the image is done.

Beside the outlines it holds `measurements` (its rows of the table), `image_paths` (relative to the file, and
absolute), `inputs` (fingerprints of what it was made from, and of its own points). The workbench adds a
person's work to it, as `image_record.py` describes.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from napari_alssm.errors import InputError
from napari_alssm.io.atomic import atomic_path
from napari_alssm.io.outline_json import (
    VERSION,
    OutlineFile,
    load_json,
    parse_outline_file,
    write_outline_file,
)
from napari_alssm.io.results import to_outline_file
from napari_alssm.result import Result
from napari_alssm.study.fingerprints import digest_points

WORKING_FOLDER = ".alssm"


@dataclass(frozen=True)
class Stored:
    """An outline file's JSON, unchecked so that thousands are read in a second or two."""

    content: Mapping[str, Any]
    problem: str = ""

    @property
    def inputs(self) -> Mapping[str, Any]:
        return self.content.get("inputs") or {}

    @cached_property
    def is_as_measured(self) -> bool:
        """Whether the points are those from which its measurements were taken."""
        try:
            points = digest_points((each["name"], each["points"]) for each in self.content["outlines"])
            return points == self.inputs["points"] and self.content["version"] <= VERSION
        except (KeyError, TypeError, AttributeError):
            return False

    @property
    def is_protected(self) -> bool:
        """Whether it may be a person's work: it is reviewed, edited, unreadable or not from a run."""
        if not self.content:
            return bool(self.problem)
        return "workbench" in self.content or bool(self.content.get("calibration")) or not self.is_as_measured


def read_stored(path: Path) -> Stored:
    """The file at `path`; with no content if it is absent, empty (as after a power cut) or unreadable."""
    try:
        content = load_json(path)
        if not isinstance(content, dict) or not isinstance(content.get("inputs"), dict):
            parse_outline_file(content, path)
            content.pop("inputs", None)
    except InputError as error:
        return Stored({}, str(error) if os.path.isfile(path) and path.stat().st_size else "")  # noqa: PTH113
    return Stored(content)


def describe_result(result: Result) -> OutlineFile:
    """A result's outline file, with its rows of the table."""
    file = to_outline_file(result)
    return replace(file, extra={**file.extra, "measurements": result.measurements.to_dict("records")})


def write_stored(path: Path, file: OutlineFile, thumbnail: bytes | None = None) -> None:
    """Write the thumbnail, if there is a new one, and then the file, with the fingerprint of its points."""
    outlines = [replace(each, points=np.round(each.points, 4)) for each in file.outlines]
    points = digest_points((each.name, each.points.tolist()) for each in outlines)
    if thumbnail:
        with atomic_path(thumbnail_path(path)) as temporary:
            temporary.write_bytes(thumbnail)
    elif thumbnail is not None:
        with suppress(OSError):
            thumbnail_path(path).unlink()
    inputs = {**file.extra.get("inputs", {}), "points": points}
    write_outline_file(path, replace(file, outlines=outlines, extra={**file.extra, "inputs": inputs}))


def thumbnail_path(path: Path) -> Path:
    """Where the picture that goes with an outline file is kept."""
    return path.parent / WORKING_FOLDER / f"{path.stem}.webp"


def point_to_image(path: Path, image: Path) -> Sequence[str]:
    """The `image_paths` of the outline file at `path`. One survives a move, with the image or without."""
    with suppress(ValueError):  # Windows has no relative path between drives
        return [Path(os.path.relpath(image, path.parent)).as_posix(), image.as_posix()]
    return [image.as_posix()]


def follow_paths(path: Path, image_paths: Sequence[str]) -> Path | None:
    """The first of the `image_paths` of the file at `path` that leads to a file."""
    candidates = (Path(os.path.normpath(path.absolute().parent / each)) for each in image_paths)
    return next((candidate for candidate in candidates if candidate.is_file()), None)
