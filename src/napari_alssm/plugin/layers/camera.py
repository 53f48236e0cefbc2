"""Pointing napari's camera."""

import numpy as np
from napari.components import Camera, ViewerModel
from napari.layers import Image


def get_camera(viewer: ViewerModel) -> Camera:
    """It belongs to the scene since napari 0.9, and to the viewer before that."""
    return getattr(viewer, "scene", viewer).camera


def look_at(viewer: ViewerModel, image: Image, pixels: np.ndarray | None = None, share: float = 0.95) -> None:
    """Fill a share of the canvas with (N, 2) pixels of an image, or with all of it, whatever else is open."""
    if pixels is None:
        low, high = image.extent.world[:, -2:]
    else:
        leading = (0,) * (image.ndim - 2)
        world = np.array([image.data_to_world((*leading, *point))[-2:] for point in pixels])
        low, high = world.min(axis=0), world.max(axis=0)
    camera = get_camera(viewer)
    size = viewer.canvas.size if hasattr(viewer, "canvas") else viewer._canvas_size
    camera.center = (0, *(low + high) / 2)
    camera.zoom = share * min(np.divide(size, np.maximum(high - low, 1e-6)))
