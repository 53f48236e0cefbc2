"""The JSON of annotation tools: COCO polygons and LabelMe."""

import json
from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from napari_alssm.errors import InputError
from napari_alssm.geometry.outline import Outline, signed_area
from napari_alssm.io.atomic import write_text
from napari_alssm.io.formats.vertices import check_points, check_same_size, drop_repeats, looks_closed
from napari_alssm.io.guards import check_vertex_count, reading

_LABELME_OUTLINES = ("polygon", "linestrip", "points")
_LABELME_OTHERS = ("rectangle", "oriented_rectangle", "circle", "line", "point")


def is_coco(content: Any) -> bool:
    """Whether loaded JSON is laid out as COCO."""
    return isinstance(content, dict) and {"images", "annotations"} <= content.keys()


def is_labelme(content: Any) -> bool:
    """Whether loaded JSON is laid out as LabelMe."""
    return isinstance(content, dict) and "shapes" in content


class CocoFile:
    """The annotations of a COCO file, indexed by image."""

    def __init__(self, content: dict[str, Any], path: Path) -> None:
        self.path = path
        self._images: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._annotations = defaultdict(list)
        with reading(path, "COCO annotations"):
            self._names = {str(kind["id"]): _check_name(kind["name"], path) for kind in content["categories"]}
            for image in content["images"]:
                self._images[PureWindowsPath(image["file_name"]).name.lower()].append(image)
            for annotation in content["annotations"]:
                self._annotations[str(annotation["image_id"])].append(annotation)

    def __contains__(self, image: str) -> bool:
        return bool(self._find(image))

    def outlines(self, image: str = "", shape: tuple[int, ...] | None = None) -> list[Outline]:
        """The outlines on one image, given by the end of its path. A file of one image needs no name."""
        everything = [entry for entries in self._images.values() for entry in entries]
        found = everything if len(everything) == 1 and not image else self._find(image)
        if len(found) != 1:
            wanted = f"{len(found)} are named {image}" if image else "none was named"
            raise InputError(f"{self.path} annotates {len(everything)} images, and {wanted}.")
        with reading(self.path, "COCO annotations"):
            entry = found[0]
            if entry.get("height") and entry.get("width"):
                check_same_size(self.path, (int(entry["height"]), int(entry["width"])), shape)
            annotations = self._annotations[str(entry["id"])]
            return [self._to_outline(each) for each in annotations if each.get("segmentation")]

    def _find(self, image: str) -> list[dict[str, Any]]:
        """The entries whose path agrees with the most of the end of `image`, and contradicts none of it."""
        wanted = PureWindowsPath(image.lower()).parts[::-1]
        by_agreement = defaultdict(list)
        for entry in self._images.get(wanted[0], []) if wanted else []:
            pairs = list(zip(PureWindowsPath(entry["file_name"].lower()).parts[::-1], wanted, strict=False))
            if all(stored == asked for stored, asked in pairs):
                by_agreement[len(pairs)].append(entry)
        return by_agreement[max(by_agreement, default=0)]

    def _to_outline(self, annotation: dict[str, Any]) -> Outline:
        name = self._names[str(annotation["category_id"])]
        if isinstance(annotation["segmentation"], dict):
            raise InputError(f"{self.path} stores {name} as a run-length mask: export polygons or PNG masks.")
        parts = []
        for flat in annotation["segmentation"]:
            check_vertex_count(self.path, len(flat) // 2)
            parts.append(check_points(np.reshape(flat, (-1, 2)), self.path, name)[:, ::-1] - 0.5)
        points = max(parts, key=lambda part: abs(signed_area(part)))
        closed = bool(annotation.get("closed", True))
        return Outline(name, drop_repeats(points, closed), closed, str(annotation.get("instance", "")))


def parse_labelme(content: dict[str, Any], path: Path, shape: tuple[int, ...] | None) -> list[Outline]:
    """The polygons, line strips and point lists of a LabelMe file; a group is an instance."""
    outlines = []
    with reading(path, "LabelMe annotations"):
        if content.get("imageHeight") and content.get("imageWidth"):
            check_same_size(path, (int(content["imageHeight"]), int(content["imageWidth"])), shape)
        for item in content["shapes"]:
            kind = (item.get("shape_type") or "polygon").strip().lower()
            if kind not in _LABELME_OUTLINES + _LABELME_OTHERS:
                raise InputError(f"{path} has a shape of the type {kind!r}: draw polygons or line strips.")
            if kind in _LABELME_OUTLINES:
                name = _check_name(item["label"], path)
                points = check_points(item["points"], path, name)[:, ::-1]
                closed = looks_closed(points) if kind == "points" else kind == "polygon"
                instance = "" if item.get("group_id") is None else str(item["group_id"]).removesuffix(".0")
                outlines.append(Outline(name, drop_repeats(points, closed), closed, instance))
    return outlines


def _check_name(name: Any, path: Path) -> str:
    if name is None or not str(name).strip():
        raise InputError(f"{path} has a label without a name.")
    return str(name).strip()


def write_coco(path: Path, outlines: list[Outline], image: str, shape: tuple[int, ...]) -> None:
    """Write one image's outlines. COCO has only polygons, so `closed` and `instance` are added fields."""
    names = list(dict.fromkeys(outline.name for outline in outlines))
    annotations = []
    for number, outline in enumerate(outlines, start=1):
        xy = (outline.points[:, ::-1] + 0.5).round(4)
        annotations.append(
            {
                "id": number,
                "image_id": 1,
                "category_id": names.index(outline.name) + 1,
                "segmentation": [xy.ravel().tolist()],
                "area": round(abs(signed_area(xy)), 4),
                "bbox": np.r_[xy.min(axis=0), np.ptp(xy, axis=0)].round(4).tolist(),
                "iscrowd": 0,
                "closed": bool(outline.closed),
                "instance": outline.instance,
            }
        )
    content = {
        "images": [{"id": 1, "file_name": image, "height": int(shape[0]), "width": int(shape[1])}],
        "categories": [{"id": number, "name": name} for number, name in enumerate(names, start=1)],
        "annotations": annotations,
    }
    write_text(path, json.dumps(content) + "\n")
