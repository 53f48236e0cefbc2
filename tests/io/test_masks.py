import numpy as np
import pytest
from PIL import Image

from napari_alssm.io.formats.masks import fill_outline
from napari_alssm.io.outlines import read_outlines


@pytest.mark.parametrize("turns", range(4))
def test_a_bone_that_reaches_three_sides_is_filled_whole(turns, tmp_path):
    rows, columns = np.indices((60, 80))
    mask = np.rot90(rows < 20 + 18 * np.sin(columns / 79 * np.pi), turns)
    Image.fromarray(255 * mask.astype(np.uint8)).save(tmp_path / "femur.png")
    (outline,) = read_outlines(tmp_path / "femur.png")
    assert (fill_outline(outline, mask.shape) != mask).mean() < 0.01
