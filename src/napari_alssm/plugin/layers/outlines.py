"""Outlines as Shapes layers, in both directions."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from napari.layers import Image, Layer, Shapes
from napari.types import FullLayerData

from napari_alssm.geometry.outline import Outline
from napari_alssm.io.formats.napari_csv import shape_to_outline
from napari_alssm.io.formats.vertices import drop_repeats
from napari_alssm.io.outline_json import OutlineFile
from napari_alssm.plugin.layers.colours import bone_colour
from napari_alssm.plugin.layers.images import (
    IMAGE_KEY,
    placement,
    scale_and_units,
    with_layer_spacing,
)

OUTLINES_KEY = "alssm-outlines"


def to_pixels(points: np.ndarray, layer: Layer, image: Image) -> np.ndarray:
    """(N, ndim) points in a layer's data units as (N, 2) pixels of an image, through world coordinates."""
    linear, offset = _to_world(layer)
    image_linear, image_offset = _to_world(image)
    return (np.asarray(points, float)[:, -2:] @ linear + offset - image_offset) @ np.linalg.inv(image_linear)


def outlines_to_layer(
    outlines: Iterable[Outline] | OutlineFile, image: Image | None = None, *, name: str = "outlines"
) -> FullLayerData:
    """A Shapes layer's data, over `image` or else at the file's spacing: polygons if closed, else paths.

    Its features are `name`, `instance` and `status`.
    """
    file = outlines if isinstance(outlines, OutlineFile) else OutlineFile(list(outlines))
    if image is not None and not file.image and (shown := image.metadata.get(IMAGE_KEY)):
        about = with_layer_spacing(shown.image, image)
        file = replace(file, image=about.name, spacing=about.spacing, spacing_source=about.spacing_source)
    drawn = [outline for outline in file.outlines if len(outline.points) >= 2 + outline.closed]
    names = list(dict.fromkeys(outline.name for outline in drawn))
    options = scale_and_units(file.calibration or file.spacing) if image is None else placement(image)
    extent = max((np.ptp(outline.points, axis=0).max() for outline in drawn), default=0.0)
    options |= {
        "name": name,
        "ndim": 2,
        "features": {
            key: np.array([getattr(outline, key) for outline in drawn], dtype=object)
            for key in ("name", "instance", "status")
        },
        "face_color": "transparent",
        "edge_width": max(0.75, float(extent) / 400),
        "opacity": 1.0,
        "metadata": {OUTLINES_KEY: file},
    }
    if drawn:
        options["shape_type"] = ["polygon" if outline.closed else "path" for outline in drawn]
        options["edge_color"] = [bone_colour(outline.name, names) for outline in drawn]
    return [outline.points for outline in drawn], options, "shapes"


def outlines_from_layer(layer: Shapes, image: Image | None = None) -> list[Outline]:
    """Every shape in an image's pixels or, with no image, in the layer's own data units.

    Names come from the feature `name`, else the layer's. An outline that has not been edited keeps its
    status and uncertainty.
    """
    stored = layer.metadata.get(OUTLINES_KEY, OutlineFile()).outlines
    rows = layer.features.reindex(columns=["name", "instance"]).astype(object).fillna("").astype(str)
    outlines = []
    for vertices, kind, (name, instance) in zip(layer.data, layer.shape_type, rows.to_numpy(), strict=True):
        points = np.asarray(vertices, float)[:, -2:] if image is None else to_pixels(vertices, layer, image)
        points, closed = shape_to_outline(points, kind)
        alike = [old for old in stored if (old.name, old.instance, old.closed) == (name, instance, closed)]
        points = drop_repeats(points, closed)
        same = next((old for old in alike if _same_points(drop_repeats(old.points, closed), points)), None)
        if same is None and alike:
            same = replace(alike[0], points=points, status="ok", message="", sd=None)
        outlines.append(same or Outline(name or layer.name, points, closed, instance))
    return outlines


def _to_world(layer: Layer) -> tuple[np.ndarray, np.ndarray]:
    """The linear part and offset of a layer's last two axes, with any unit of length taken to millimetres."""
    corners = np.zeros((3, layer.ndim))
    corners[1:, -2:] = np.eye(2)
    factors = [(1 * unit).m_as("mm") if unit.is_compatible_with("mm") else 1.0 for unit in layer.units[-2:]]
    world = np.array([layer.data_to_world(corner)[-2:] for corner in corners]) * factors
    return world[1:] - world[0], world[0]


def _same_points(first: np.ndarray, second: np.ndarray) -> bool:
    return first.shape == second.shape and np.allclose(first, second, atol=1e-3)  # napari keeps float32
