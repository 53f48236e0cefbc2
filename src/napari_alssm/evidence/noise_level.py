"""How noisy an image is."""

import numpy as np


def measure_noise_level(pixels: np.ndarray) -> float:
    """The sd of white noise that would give these pixels' finest detail. Flat regions do not count."""
    detail = np.abs(np.diff(np.diff(pixels.astype(np.float32), 2, axis=0), 2, axis=1))
    detail = detail[detail > 1e-4 * pixels.std()]
    return float(np.median(detail) / 6 / 0.6745) if len(detail) else 0.0
