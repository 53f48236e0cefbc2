"""Copies of knees whose fibula lies further behind the tibia, as it does when the leg is turned out."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.special import expit

from napari_alssm.training.unet.patches import TrainingSample


def hide_fibula(sample: TrainingSample, rng: np.random.Generator) -> TrainingSample:
    """The sample of a right knee, with what lies lateral to the tibia slid behind it. Shadows add."""
    rows, columns = np.indices(sample.pixels.shape)
    tibia, middle = sample.distances[1].astype(np.float32), sample.pixels.shape[1] // 2
    spines = np.argmax((tibia[:, middle] < 0) & sample.labelled[1, :, middle])
    shift = rng.uniform(8, 36) * expit((rows - spines - 32) / 4) * (columns < middle)
    pixels, source = sample.pixels, [rows, columns - shift]
    moved, was_outside = (
        ndimage.map_coordinates(each, source, order=1, mode="nearest")
        for each in (pixels, expit(2 * tibia - 3))
    )
    beside = (tibia > 2) & (tibia < 12) & (shift > 4)
    tissue = np.quantile(pixels[beside], 0.25)
    shadow = was_outside * np.maximum(moved - tissue, 0) * np.minimum(shift / 8, 1)
    inside = expit(3 - 2 * tibia)
    slid = inside * (pixels + rng.uniform(0.25, 0.6) * shadow) + (1 - inside) * moved
    below = np.cumsum(np.any(sample.labelled[1] & (np.abs(tibia) < 1) & (columns < middle), axis=1)[::-1])[
        ::-1
    ]
    return replace(sample, pixels=np.where(below[:, None] > 0, slid, moved).astype(np.float32))
