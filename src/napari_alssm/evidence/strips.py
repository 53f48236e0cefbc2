"""The joint surfaces, straightened: normal profiles of the film's own pixels, side by side."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d

from napari_alssm.evidence.interpolation import sample_normals
from napari_alssm.evidence.view import View
from napari_alssm.geometry.fourier import blur_curve
from napari_alssm.geometry.similarity import Similarity, to_complex
from napari_alssm.priors.template import Template

ZOOM = 3
"""Samples to a view pixel. That makes them 0.14 mm apart in a knee, about the pixel of a digital film."""
OFFSETS = np.arange(-34, 78) / ZOOM
"""Along a normal, in view pixels: far enough in to show a plateau's floor, and far enough out for its rim."""
_ALONG = np.linspace(-0.4, 0.4, 5)
"""A profile is the mean of several, at these shares of the way to the next point, so no pixel is lost."""
SHARED_CHANNELS = 4
"""Of `Surfaces.stack_channels`; one for each bone follows."""


@dataclass(frozen=True, eq=False)
class Surfaces:
    """The points of some outlines that face a joint, as the columns of one strip.

    `zone` (bones, points) is 1 on a joint surface, and falls to 0 beside it.
    """

    template: Template
    zone: np.ndarray

    @cached_property
    def columns(self) -> tuple[np.ndarray, np.ndarray]:
        """The bone and the point of each column. A surface across an outline's start stays whole."""
        orders = [np.roll(np.arange(len(own)), -int(own.argmin()) * bool(own[-1])) for own in self.zone]
        points = [order[own[order] > 0] for own, order in zip(self.zone, orders, strict=True)]
        return np.repeat(np.arange(len(points)), list(map(len, points))), np.concatenate(points)

    def smooth(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """(bones, points, 2) outlines without their finest wobbles, which would hide the surface's own."""
        blurred = [blur_curve(*each, 1.5) for each in zip(points, self.template.closed, strict=True)]
        return points + np.sum((blurred - points) * normals, axis=-1, keepdims=True) * normals

    def cut(
        self, view: View, points: np.ndarray, normals: np.ndarray, offsets: np.ndarray = OFFSETS
    ) -> np.ndarray:
        """The (columns, offsets) grey levels along the normals of (bones, points, 2) outlines in a view."""
        steps, ways = np.gradient(points, axis=1)[self.columns], normals[self.columns]
        starts = points[self.columns] + _ALONG[:, None, None] * steps
        ends = starts + offsets[[0, -1], None, None, None] * ways
        low, high = ends.min(axis=(0, 1, 2)) - 1, ends.max(axis=(0, 1, 2)) + 1
        rows, columns = np.ceil(ZOOM * (high - low)).astype(int).tolist()
        close = view.move(Similarity(1 / ZOOM, complex(to_complex(low))), (rows, columns))
        pixels = close.resample(view.image.pixels)
        repeated = np.tile(ways, (len(starts), 1, 1))
        return sample_normals(pixels, ZOOM * (starts - low), repeated, ZOOM * offsets).mean(axis=0)

    def stack_channels(self, strip: np.ndarray, kept: np.ndarray | slice = slice(None)) -> np.ndarray:
        """What the fine network sees of the `kept` columns' strip, as (channels, columns, offsets).

        The channels are the grey levels and their detail, each scaled by its neighbourhood; the offset; how
        far sideways each column lies in the template; and which bone it belongs to.
        """
        bones, points = (each[kept] for each in self.columns)
        channels = np.empty((SHARED_CHANNELS + len(self.zone), *strip.shape), np.float32)
        level = gaussian_filter1d(strip.mean(axis=1, keepdims=True), 2, axis=0)
        for channel, rest in enumerate((strip - level, strip - gaussian_filter1d(strip, 8, axis=1))):
            power = gaussian_filter1d(np.mean(rest**2, axis=1, keepdims=True), 6, axis=0)
            channels[channel] = rest / np.sqrt(power + 1e-6 * strip.var() + 1e-30)
        channels[2] = np.tanh(OFFSETS / 10)
        channels[3] = 4 * self.template.points[bones, points, 1:] / self.template.shape[1] - 2
        channels[SHARED_CHANNELS:] = np.eye(len(self.zone))[:, bones, None]
        return channels


def summarise_offsets(probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median and the sd of (..., offsets) probabilities. A mean could fall between two edges."""
    above = np.cumsum(probabilities, axis=-1)
    shares = np.clip((0.5 - above + probabilities) / (probabilities + 1e-12), 0, 1)
    median = OFFSETS[0] + (shares.sum(axis=-1) - 0.5) / ZOOM
    return median, np.sqrt(np.sum(probabilities * (OFFSETS - median[..., None]) ** 2, axis=-1))
