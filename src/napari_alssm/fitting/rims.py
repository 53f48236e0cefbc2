"""A rim's posterior. It is an edge of its own, so its errors are independent of the outlines'."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from napari_alssm.geometry.outline import Spacing, normals, pixel_aspect
from napari_alssm.result import BonePosterior, Instance

SMOOTHING = 5
"""In points. A rim is missed along a whole stretch, if at all."""


def draw_rims(instance: Instance, spacing: Spacing | None, seed: int) -> Instance:
    """The instance with as many samples of each rim as it has of its bones, from the rim's mean and sd."""
    rng, aspect = np.random.default_rng([seed, 1]), pixel_aspect(spacing)

    def draw(rim: BonePosterior) -> BonePosterior:
        noise = rng.standard_normal((len(instance.bones[0].samples), len(rim.sd) + 8 * SMOOTHING))
        noise = gaussian_filter1d(noise, SMOOTHING, mode="wrap")[:, : len(rim.sd)]
        offsets = rim.sd * noise * np.sqrt(2 * np.sqrt(np.pi) * SMOOTHING)  # the filter's loss of variance
        return replace(
            rim, samples=rim.mean + offsets[..., None] * normals(rim.mean * aspect, False) / aspect
        )

    return replace(instance, rims=tuple(map(draw, instance.rims)))
