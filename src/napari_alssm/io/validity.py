"""Finding the pixels that are no part of the X-ray image."""

import numpy as np


def find_valid_pixels(pixels: np.ndarray, padding: tuple[float, float] | None = None) -> np.ndarray | None:
    """A mask that is False on declared padding; None if there is none."""
    if padding is None:
        return None
    valid = (pixels < padding[0]) | (pixels > padding[1])
    return None if valid.all() else valid
