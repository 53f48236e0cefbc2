"""Narrowed training samples. A network that saw only healthy gaps would draw one between touching bones."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from napari_alssm.evidence.interpolation import interpolate
from napari_alssm.geometry.distance import pixel_centres
from napari_alssm.training.unet.patches import TrainingSample


def narrow_joints(sample: TrainingSample, rng: np.random.Generator) -> TrainingSample:
    """The sample with each joint of its chain partly or wholly closed, on one side more than the other."""
    sample = replace(sample, distances=sample.distances.astype(np.float32))
    for split in range(1, len(sample.distances) - 1):
        if sample.labelled[split - 1 : split + 1].any(axis=(1, 2)).all():
            sample = _narrow(sample, split, rng)
    return replace(sample, distances=sample.distances.astype(np.float16))


def _narrow(sample: TrainingSample, split: int, rng: np.random.Generator) -> TrainingSample:
    """Slide the bones from `split` on towards those before it, unless they overlap or form no joint."""
    upper, lower = (
        sample.distances[:split].min(axis=0),
        sample.distances[split:-1].min(axis=0),
    )
    known = sample.labelled[split - 1] & sample.labelled[split]
    gap = np.where((np.abs(upper - lower) < 1) & known, upper + lower, np.inf)
    if not 0 < gap.min() < 40:
        return sample
    midline = gap < 2 * gap.min() + 12
    axis = np.array([slope[midline].mean() for slope in np.gradient(upper - lower)])
    axis /= np.linalg.norm(axis) + 1e-9
    grid = np.indices(gap.shape)
    across = np.tensordot([axis[1], -axis[0]], grid, 1)
    across = (across - across[midline].mean()) / (np.ptp(across[midline]) / 2 + 10)
    shift = 1 + rng.uniform(-1, 1) * np.clip(across, -0.95, 0.95)
    shift *= min(rng.uniform(0.4, 1.4), 1.1) * np.quantile((gap / shift)[midline], 0.1)
    source = pixel_centres(gap.shape) + shift.reshape(-1, 1) * axis

    def slide(field: np.ndarray) -> np.ndarray:
        return interpolate(field, source)[0].reshape(field.shape)

    distances, labelled = sample.distances.copy(), sample.labelled.copy()
    distances[split:-1] = [slide(field) for field in distances[split:-1]]
    labelled &= slide(labelled.max(axis=0)) > 0.999
    lower, moved, tissue = (
        slide(lower),
        slide(sample.pixels),
        np.median(sample.pixels[midline]),
    )
    share = expit((lower - upper) / (0.3 + 0.15 * np.maximum(lower + upper, 0)))
    # Each picture fades into the other across the gap, except that a bone keeps all of its own shadow.
    pixels = tissue + np.maximum(share, expit(3 - 2 * upper)) * (sample.pixels - tissue)
    pixels += np.maximum(1 - share, expit(3 - 2 * lower)) * (moved - tissue)
    return TrainingSample(pixels.astype(np.float32), distances, labelled)
