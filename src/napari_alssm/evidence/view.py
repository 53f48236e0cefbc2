"""A view: the window, at the model's scale and upright, through which a radiograph is read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from napari_alssm.evidence.interpolation import warp
from napari_alssm.geometry.distance import inside_frame
from napari_alssm.geometry.outline import pixel_aspect
from napari_alssm.geometry.similarity import Similarity, to_complex
from napari_alssm.io.radiograph import Radiograph

FRAME_MARGIN = 1.5
"""Within this many pixels of the image's border, an edge may be the frame's."""
VIEW_STEP = 16
"""The sides of a view are multiples of this, the network's stride."""


def pad_shape(extent: np.ndarray) -> tuple[int, int]:
    """The smallest view that holds (rows, columns)."""
    rows, columns = VIEW_STEP * np.ceil(np.maximum(extent, 2 * VIEW_STEP) / VIEW_STEP).astype(int)
    return int(rows), int(columns)


@dataclass(frozen=True, eq=False)
class View:
    """A grid of square pixels laid on a radiograph.

    `pose` takes view pixels, counted from the view's centre and reflected first if `mirrored`, to the
    radiograph's isotropic pixels.
    """

    image: Radiograph
    shape: tuple[int, int]
    pose: Similarity
    mirrored: bool = False

    @property
    def centre(self) -> np.ndarray:
        return (np.array(self.shape) - 1) / 2

    @property
    def scale(self) -> float:
        """Isotropic image pixels to a view pixel."""
        return abs(self.pose.factor)

    @cached_property
    def affine(self) -> np.ndarray:
        """The 3 × 3 matrix from view pixels to image pixels."""
        factor, shift = complex(self.pose.factor), complex(self.pose.shift)
        linear = np.array([[factor.real, -factor.imag], [factor.imag, factor.real]])
        linear[:, 1] *= -1 if self.mirrored else 1
        isotropic = np.column_stack([linear, [shift.real, shift.imag] - linear @ self.centre])
        return np.vstack([isotropic / pixel_aspect(self.image.spacing)[:, None], [0, 0, 1]])

    def to_image(self, points: np.ndarray) -> np.ndarray:
        affine = self.affine
        return points @ affine[:2, :2].T + affine[:2, 2]

    def from_image(self, points: np.ndarray) -> np.ndarray:
        inverse = np.linalg.inv(self.affine)
        return points @ inverse[:2, :2].T + inverse[:2, 2]

    def flip(self) -> "View":
        """The same window with left and right exchanged."""
        return View(self.image, self.shape, self.pose, not self.mirrored)

    def move(self, change: Similarity, shape: tuple[int, int]) -> "View":
        """A view of `shape` whose pixels `change` takes to this view's."""
        centre = change((np.array(shape) - 1) / 2)
        shift = complex(to_complex(self.to_image(centre) * pixel_aspect(self.image.spacing)))
        factor = np.conj(change.factor) if self.mirrored else change.factor
        return View(self.image, shape, Similarity(self.pose.factor * factor, shift), self.mirrored)

    def sees(self, points: np.ndarray, margin: float = FRAME_MARGIN) -> np.ndarray:
        """Which (..., 2) view points lie on the exposed part of the radiograph."""
        where = self.to_image(points)
        seen = inside_frame(where, self.image.pixels.shape, margin)
        if self.image.valid is not None:
            seen[seen] = self.image.valid[tuple(np.rint(where[seen]).astype(int).T)]
        return seen

    def render(self, levels_from: tuple[int, int] | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The standardised pixels, and which were seen. The nearest seen pixel stands in for the others.

        The grey levels are those of the whole view, or of its central window of the shape `levels_from`.
        """
        down, across, origin = self.affine[:2, :, None, None].swapaxes(0, 1)
        where = origin + down * np.arange(self.shape[0])[:, None] + across * np.arange(self.shape[1])
        seen = inside_frame(np.moveaxis(where, 0, -1), self.image.pixels.shape)
        if self.image.valid is not None:
            seen &= self._resample(self.image.valid) > 0.999  # a border bleeds into the pixels beside it
        if not seen.any():
            return np.zeros(self.shape, np.float32), seen
        pixels = self._resample(self.image.pixels)
        if self.image.valid is not None:
            nearest = ndimage.distance_transform_edt(~seen, return_distances=False, return_indices=True)
            pixels = pixels[tuple(nearest)]
        rows, columns = np.subtract(self.shape, levels_from or self.shape) // 2
        window = slice(rows, -rows or None), slice(columns, -columns or None)
        levels = pixels[window][seen[window]]
        limits = np.percentile(levels, [0.2, 99.8])
        pixels, levels = np.clip(pixels, *limits), np.clip(levels, *limits)
        return ((pixels - levels.mean()) / (levels.std() + 1e-12)).astype(np.float32), seen

    def _resample(self, values: np.ndarray) -> np.ndarray:
        """Interpolate the part in view, after averaging away the detail that view pixels cannot hold."""
        steps = self.scale / pixel_aspect(self.image.spacing)
        corners = self.to_image(np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * np.array(self.shape))
        size = np.array(self.image.pixels.shape)
        low = np.clip(corners.min(axis=0) - 3 * steps, 0, size - 1).astype(int)
        high = np.clip(corners.max(axis=0) + 3 * steps + 2, low + 1, size).astype(int)
        block = np.clip(steps / 1.5, 1, high - low).astype(int)
        rows, columns = (high - low) // block
        part = values[low[0] : low[0] + rows * block[0], low[1] : low[1] + columns * block[1]]
        part = part.reshape(rows, block[0], -1).sum(axis=1, dtype=np.float32)
        part = part.reshape(rows, columns, block[1]) @ np.full(block[1], 1 / block.prod(), np.float32)
        part = ndimage.gaussian_filter(part, 0.35 * np.sqrt(np.maximum((steps / block) ** 2 - 1, 0)))
        affine = self.affine
        matrix, offset = affine[:2, :2] / block[:, None], (affine[:2, 2] - low - (block - 1) / 2) / block
        return warp(part, matrix, offset, self.shape)
