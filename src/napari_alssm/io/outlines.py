"""Reading and writing outlines in any supported format."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_alssm.errors import InputError
from napari_alssm.geometry.outline import Outline, Spacing
from napari_alssm.io.formats.annotations import CocoFile, is_coco, is_labelme, parse_labelme, write_coco
from napari_alssm.io.formats.imagej import read_rois, write_rois
from napari_alssm.io.formats.masks import read_mask, write_mask
from napari_alssm.io.formats.napari_csv import read_napari_csv
from napari_alssm.io.formats.pts import PtsSettings, read_pts, write_pts
from napari_alssm.io.names import MASK_SUFFIXES, image_stem
from napari_alssm.io.outline_json import (
    FORMAT,
    OutlineFile,
    is_outline_file,
    load_json,
    parse_outline_file,
    write_outline_file,
)
from napari_alssm.io.tables import read_rows

LABEL_NAMES_FILE = "labels.csv"
OUTLINE_SUFFIXES = (".json", ".pts", ".roi", ".zip", ".csv", *MASK_SUFFIXES)


def read_outlines(
    path: str | Path,
    *,
    name: str = "",
    image: str = "",
    shape: tuple[int, ...] | None = None,
    spacing: Spacing | None = None,
    pts: PtsSettings | None = None,
) -> list[Outline]:
    """Read our JSON, a mask, a label image, .pts, ImageJ .roi or .zip, COCO, LabelMe or napari's CSV.

    Parameters
    ----------
    name
        For outlines that the file does not name. Default: the folder's name under `masks/` or `outlines/`,
        else the file's.
    image
        The image wanted from a COCO file that annotates several.
    shape
        The image's (rows, columns). If given, a label made for another size is refused.
    spacing
        The image's (row, column) millimetres a pixel, for files that are, or may be, in millimetres.
    pts
        The dialect and point order of a .pts file. Default: the `pts.toml` beside it, else menpo's.

    Returns
    -------
    list of Outline
        In (row, column) pixels from 0, with integers at pixel centres.
    """
    path = Path(path)
    folder = path.absolute().parent
    name = name or (folder.name if folder.parent.name.lower() in ("masks", "outlines") else image_stem(path))
    suffix = path.suffix.lower()
    if suffix == ".json":
        return _read_json(path, image, shape)
    if suffix in (".pts", ".txt"):
        return [read_pts(path, name, shape, spacing, pts)]
    if suffix in (".roi", ".zip"):
        return read_rois(path, name)
    if suffix == ".csv":
        return read_napari_csv(path, name, shape, spacing)
    if path.name.lower().endswith(MASK_SUFFIXES):
        return read_mask(path, name, shape, _read_label_names(path.with_name(LABEL_NAMES_FILE)))
    raise InputError(f"{path} is not an outline file: use .json, .pts, .roi, .zip, .csv or a mask image.")


def write_outlines(
    path: str | Path,
    outlines: Iterable[Outline],
    *,
    image: str = "",
    shape: tuple[int, ...] | None = None,
    spacing: Spacing | None = None,
    spacing_source: str = "none",
    extra: Mapping[str, Any] | None = None,
) -> None:
    """Write outlines atomically, in the format that the file's name asks for.

    `*.coco.json` is COCO, any other `*.json` ours, `*.pts` menpo's, `*.roi` and `*.zip` ImageJ's, and
    `*.png` or `*.tif` a mask. COCO and masks need the image's `shape`. Only our JSON keeps the spacing, the
    uncertainty and the `extra` fields.
    """
    path, outlines = Path(path), list(outlines)
    suffix = ".coco.json" if path.name.lower().endswith(".coco.json") else path.suffix.lower()
    if suffix in (".pts", ".roi") and len(outlines) != 1:
        raise InputError(f"{path} can hold one outline, not {len(outlines)}: write a file for each.")
    if suffix == ".json":
        file = OutlineFile(outlines, image, spacing, spacing_source, extra=extra or {})
        if spacing is not None and spacing_source == "none":
            file = replace(file, spacing_source="user")
        write_outline_file(path, file)
    elif suffix == ".pts":
        write_pts(path, outlines[0])
    elif suffix in (".roi", ".zip"):
        write_rois(path, outlines)
    elif suffix not in (".coco.json", ".png", ".tif", ".tiff"):
        raise InputError(f"{path} names no outline format: use .json, .coco.json, .pts, .roi, .zip or .png.")
    elif shape is None:
        raise InputError(f"{path} cannot be written without the shape of its image.")
    elif suffix == ".coco.json":
        write_coco(path, outlines, image, shape)
    else:
        write_mask(path, outlines, shape)


def _read_json(path: Path, image: str, shape: tuple[int, ...] | None) -> list[Outline]:
    content = load_json(path)
    if is_outline_file(content):
        return list(parse_outline_file(content, path).outlines)
    if is_coco(content):
        return CocoFile(content, path).outlines(image, shape)
    if is_labelme(content):
        return parse_labelme(content, path, shape)
    raise InputError(f"{path} is not an outline file: its JSON is neither {FORMAT}, COCO nor LabelMe.")


def _read_label_names(path: Path) -> dict[int, str]:
    names = {}
    for line, row in read_rows(path, "value", "name") if path.is_file() else ():
        if not row["value"].isdecimal() or not row["name"]:
            raise InputError(f"{path} needs a whole number and a name on line {line}.")
        names[int(row["value"])] = row["name"]
    return names
