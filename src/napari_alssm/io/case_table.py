"""`cases.csv`: the side, subject, calibration and any other facts about each image."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from napari_alssm.errors import InputError
from napari_alssm.geometry.outline import Side
from napari_alssm.io.names import image_stem
from napari_alssm.io.spacing import parse_spacing
from napari_alssm.io.tables import read_rows

FILE_NAME = "cases.csv"
_SIDES: dict[str, Side] = {"l": "left", "lt": "left", "left": "left"}
_SIDES |= {"r": "right", "rt": "right", "right": "right"}
_MISSING = {"", "-", "–", "—", "?", ".", "na", "n/a", "#n/a", "nan", "none", "null", "unknown"}
_NO_ONE_SIDE = {"b", "both", "bilateral", "u"}


@dataclass(frozen=True)
class CaseRow:
    """One row. `columns` holds every cell but the image's, as text, with the side and spacing tidied."""

    side: Side | None = None
    subject: str = ""
    spacing_mm: float | None = None
    columns: dict[str, str] = field(default_factory=dict)


class CaseTable:
    """A `cases.csv`, whose `image` column holds a path, a file name or a stem, in any letter case."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._rows: dict[str, tuple[int, CaseRow]] = {}
        self._ending_in: dict[str, list[str]] = defaultdict(list)
        self._claimed: dict[str, Path] = {}
        for line, cells in read_rows(path, "image"):
            image = cells.pop("image")
            row = _parse_row(cells, f"{path} has, on line {line},")
            if not image:
                raise InputError(f"{path} has a row without an image on line {line}.")
            key = _normalise(image)
            first_line, first = self._rows.setdefault(key, (line, row))
            if first != row:
                raise InputError(f"{path} has different rows for {image} on lines {first_line} and {line}.")
            self._ending_in[PurePosixPath(key).name].append(key)

    def find(self, image: Path) -> CaseRow | None:
        """The row of an image in or below the table's folder."""
        relative = PurePosixPath(_normalise(image.relative_to(self.path.parent).as_posix()))
        stem = image_stem(relative)
        # A spreadsheet drops the leading zeros of a stem that is a number.
        names = [relative.name, stem, *([stem.lstrip("0") or "0"] if stem.isdecimal() else [])]
        folders = relative.parts[:-1]
        keys = ["/".join([*folders[skip:], name]) for skip in range(len(folders) + 1) for name in names]
        # A longer path, as written on another computer, matches by its end.
        keys += [key for key in self._ending_in.get(relative.name, ()) if key.endswith(f"/{relative}")]
        key = next((key for key in keys if key in self._rows), None)
        if key is None:
            return None
        line, row = self._rows[key]
        other = self._claimed.setdefault(key, image)
        if other.parent != image.parent:
            raise InputError(f"{self.path} line {line} fits both {other} and {image}: give its folder too.")
        return row


def find_table_file(folder: Path) -> Path | None:
    """The folder's `cases.csv`, in the letter cases that people give it."""
    names = (FILE_NAME, FILE_NAME.capitalize(), FILE_NAME.upper(), "cases.CSV")
    return next((folder / name for name in names if (folder / name).is_file()), None)


def _normalise(image: str) -> str:
    return PurePosixPath(unicodedata.normalize("NFC", image).replace("\\", "/").lower()).as_posix()


def _parse_row(cells: dict[str, str], where: str) -> CaseRow:
    side, subject, spacing = (
        "" if cells.get(column, "").lower() in _MISSING else cells[column]
        for column in ("side", "subject", "spacing_mm")
    )
    if side and side.lower() not in _SIDES.keys() | _NO_ONE_SIDE:
        raise InputError(f"{where} the side {side!r}: write left or right, or leave it empty.")
    pair = parse_spacing(re.sub(r"\s*mm$", "", spacing.lower()).replace(",", ".")) if spacing else None
    if spacing and pair is None:
        raise InputError(f"{where} the spacing_mm {spacing!r}: write a positive number or leave it empty.")
    known_side, spacing_mm = _SIDES.get(side.lower()), pair[0] if pair else None
    tidied = {"side": known_side or "", "subject": subject, "spacing_mm": str(spacing_mm or "")}
    return CaseRow(known_side, subject, spacing_mm, {key: tidied.get(key, cells[key]) for key in cells})
