"""The CSV that napari writes for a Shapes layer. It holds neither the layer's scale nor any name."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from napari_alssm.errors import InputError
from napari_alssm.geometry.frame import frame_depth
from napari_alssm.geometry.outline import Outline, Spacing
from napari_alssm.io.formats.vertices import check_points, drop_repeats
from napari_alssm.io.guards import check_vertex_count
from napari_alssm.io.tables import read_rows

_CLOSED = {"polygon": True, "rectangle": True, "ellipse": True, "path": False, "line": False}


def shape_to_outline(vertices: np.ndarray, shape_type: str) -> tuple[np.ndarray, bool]:
    """The points of a napari shape, and whether they are closed. An ellipse is stored as its box."""
    if shape_type == "ellipse" and len(vertices) == 4:
        angles = np.linspace(0, 2 * np.pi, 360, endpoint=False)
        half_axes = np.array([vertices[1] - vertices[0], vertices[3] - vertices[0]]) / 2
        vertices = vertices.mean(axis=0) + np.column_stack([np.cos(angles), np.sin(angles)]) @ half_axes
    return vertices, _CLOSED[shape_type]


def read_napari_csv(
    path: Path, name: str, shape: tuple[int, ...] | None = None, spacing: Spacing | None = None
) -> list[Outline]:
    """Every shape, taken to be in pixels. Shapes that fit their image as millimetres too are refused."""
    shapes: dict[tuple[str, str], list[list[str]]] = defaultdict(list)
    for line, row in read_rows(path, "index", "shape_type", "axis_0", "axis_1"):
        if row["shape_type"].lower() not in _CLOSED:
            raise InputError(f"{path} has the unknown shape type {row['shape_type']!r} on line {line}.")
        axes = sorted(column for column in row if column.startswith("axis_"))[-2:]
        vertices = shapes[row["index"], row["shape_type"].lower()]
        vertices.append([row.get("vertex_index") or str(len(vertices)), *(row[axis] for axis in axes)])
        check_vertex_count(path, len(vertices))
    outlines = []
    for (_, shape_type), rows in sorted(shapes.items(), key=lambda item: item[0][0].zfill(12)):
        rows.sort(key=lambda row: row[0].zfill(12))
        points, closed = shape_to_outline(check_points([row[1:] for row in rows], path, name), shape_type)
        outlines.append(Outline(name, drop_repeats(points, closed), closed))
    if not outlines:
        raise InputError(f"{path} holds no shape.")
    # As pixels, such shapes would huddle in the top left corner. Near 1 mm a pixel nothing can be told.
    can_tell = shape is not None and spacing is not None and max(spacing) < 0.6
    if can_tell and all(frame_depth(each.points / spacing, shape or ()).min() > -1 for each in outlines):
        raise InputError(
            f"{path} seems to be in millimetres, which napari's CSV does not record: "
            "open it over its image and save it as .outlines.json."
        )
    return outlines
