"""Noticing a prosthesis, a screw or a ring."""

import numpy as np
from scipy import ndimage

from napari_alssm.evidence.view import View
from napari_alssm.geometry.distance import pixel_centres

FLAT, STEP, DEEP_STEP = 0.3, 0.8, 1.8
"""In standard deviations of the view: how little metal varies, and how far a thick or a thin piece drops."""
LEAST_RIM, LARGE_CORE, JOINT_REACH, CORTEX = 20, 600, 90, 14
"""In view pixels. Cortex can pass for a small piece, which counts only beneath it and near a joint."""


def shows_metal(pixels: np.ndarray, bones: np.ndarray, view: View) -> bool:
    """Whether a view has a patch, flat and as bright as any, that ends abruptly within (bones, H, W) masks.

    Washed-out bone is as bright and as flat, but it fades out, or ends only where the bone does.
    """
    corners = view.from_image(np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * view.image.pixels.shape)
    low, high = np.maximum([corners.min(axis=0) - CORTEX, corners.max(axis=0) + CORTEX], 0).astype(int)
    window = tuple(map(slice, low, high))  # most of a finger's view lies beyond the crop of one joint
    shade = pixels.max() - pixels[window]
    thick, thin = (ndimage.minimum_filter(shade < FLAT, width) for width in (7, 4))
    if not thin.any():
        return False
    # Beyond the frame, cortex is smeared out.
    seen = view.sees(low + pixel_centres(shade.shape)).reshape(shade.shape)
    thick, thin, bones = thick & seen, thin & seen, bones[:, *window] & seen

    def ends_abruptly(core: np.ndarray, width: int, step: float, share: float) -> bool:
        if not core.any():
            return False
        rim = ndimage.maximum_filter(core, width + 6) & ~ndimage.maximum_filter(core, width + 4)
        rim &= ndimage.minimum_filter(bones.any(axis=0), 5)
        return bool(np.sum(shade[rim] > step) >= max(LEAST_RIM, share * rim.sum()))

    may_be_metal = ndimage.minimum_filter(bones, 2 * CORTEX + 1, axes=(1, 2)).any(axis=0)
    may_be_metal &= ndimage.maximum_filter(bones, 2 * JOINT_REACH + 1, axes=(1, 2)).sum(axis=0) >= min(
        len(bones), 2
    )
    thick, thin = thick & (may_be_metal | (thick.sum() >= LARGE_CORE)), thin & may_be_metal
    return ends_abruptly(thick, 7, STEP, 0.3) or ends_abruptly(thin, 4, DEEP_STEP, 0.55)
