import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_alssm.evidence.grain import measure_grain


@given(st.floats(0.1, 20))
def test_grain_is_the_sd_of_the_noise_whatever_the_shading_or_border(sd):
    shading = 100 * np.sin(np.arange(200) / 30)[:, None]
    pixels = np.pad(shading + np.random.default_rng(0).normal(0, sd, (200, 200)), 50)
    assert measure_grain(pixels) == pytest.approx(sd, rel=0.05)
