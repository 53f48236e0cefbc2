import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_alssm.evidence.noise_level import measure_noise_level


@given(st.floats(0.1, 20))
def test_noise_level_is_the_sd_of_the_noise_whatever_the_shading_or_border(sd):
    shading = 100 * np.sin(np.arange(200) / 30)[:, None]
    pixels = np.pad(shading + np.random.default_rng(0).normal(0, sd, (200, 200)), 50)
    assert measure_noise_level(pixels) == pytest.approx(sd, rel=0.05)
