"""Telling whether what a result was made from has changed."""

import hashlib
import json
from array import array
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from napari_alssm.errors import InputError
from napari_alssm.io.dataset import Case
from napari_alssm.io.names import image_stem, outline_file_beside
from napari_alssm.io.outline_json import SUFFIX, read_outline_file


def digest(value: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def digest_points(outlines: Iterable[tuple[str, Iterable[Sequence[float]]]]) -> str:
    """A short hash of named polylines."""
    total = hashlib.sha256()
    for name, points in outlines:
        total.update(name.encode())
        total.update(array("d", chain.from_iterable(points)))
    return total.hexdigest()[:24]


def describe_case(case: Case, known: Mapping[str, Any], own_file: Path) -> dict[str, str]:
    """The `image`'s content, its file's `stamp`, and the `case`'s side and calibration.

    The image is read only if its stamp is not the `known` one. `image` is empty if it cannot be read.
    """
    stamp = content = ""
    with suppress(OSError):
        state = case.path.stat()
        stamp = f"{state.st_size}:{state.st_mtime_ns}:{state.st_ctime_ns}"
        if stamp == known.get("stamp") and known.get("image"):
            content = known["image"]
        else:
            with case.path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()
    facts = [case.side, case.spacing_mm, _find_calibration(case.path, own_file)]
    return {"stamp": stamp, "image": content, "case": digest(facts)}


def _find_calibration(image: Path, own_file: Path) -> Any:
    """What `Case.read` takes from an outline file beside the image."""
    if not any((image.parent / (name + SUFFIX)).exists() for name in (image_stem(image), image.name)):
        return None
    beside = outline_file_beside(image)
    if beside == own_file or not beside.exists():
        return None
    try:
        saved = read_outline_file(beside)
    except InputError:
        return "unreadable"
    return saved.calibration or (saved.spacing if saved.spacing_source == "user" else None)
