"""The CSV that napari writes for a Shapes layer. It holds neither the layer's scale nor any name."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from napari_alssm.errors import InputError
from napari_alssm.geometry.outline import Outline
from napari_alssm.io.guards import check_vertex_count
from napari_alssm.io.tables import read_rows
from napari_alssm.io.vertices import check_points, drop_repeats

_CLOSED = {"polygon": True, "rectangle": True, "ellipse": True, "path": False, "line": False}


def shape_to_outline(vertices: np.ndarray, shape_type: str) -> tuple[np.ndarray, bool]:
    """The points of a napari shape, and whether they are closed. An ellipse is stored as its box."""
    if shape_type == "ellipse" and len(vertices) == 4:
        angles = np.linspace(0, 2 * np.pi, 360, endpoint=False)
        half_axes = np.array([vertices[1] - vertices[0], vertices[3] - vertices[0]]) / 2
        vertices = vertices.mean(axis=0) + np.column_stack([np.cos(angles), np.sin(angles)]) @ half_axes
    return vertices, _CLOSED[shape_type]


def read_napari_csv(path: Path, name: str) -> list[Outline]:
    """Every shape, in the data units of the layer that was saved."""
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
    return outlines
