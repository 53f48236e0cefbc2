import json
from pathlib import Path

import npe2
import numpy as np
import pytest

from napari_alssm.errors import InputError
from napari_alssm.io.outline_json import read_outline_file
from napari_alssm.io.outlines import read_outlines
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.plugin.layers.images import radiograph_to_layer
from napari_alssm.plugin.manifest.writer import write_shapes

STORED = Path(__file__).parents[1] / "stored/version-1.outlines.json"
TRIANGLE = np.array([[5.0, 8.0], [30.0, 10.0], [20.0, 40.0]])


@pytest.fixture
def viewer(make_napari_viewer):
    viewer = make_napari_viewer()
    npe2.PluginManager.instance().discover()
    return viewer


def add_image(viewer, name="a.dcm", spacing=(0.2, 0.1)):
    data, options, _ = radiograph_to_layer(Radiograph(np.eye(64), spacing, "detector", name=name))
    return viewer.add_image(data, **options)


def draw_in_millimetres(viewer):
    return viewer.add_shapes([TRIANGLE * [0.2, 0.1]], shape_type="polygon", name="femur", units=("mm", "mm"))


def test_opening_and_saving_loses_nothing(viewer, tmp_path):
    add_image(viewer, "another.dcm", (0.5, 0.5))
    (shapes,) = viewer.open(STORED, plugin=None)
    shapes.save(str(tmp_path / "a.outlines.json"))
    assert json.loads((tmp_path / "a.outlines.json").read_text()) == json.loads(STORED.read_text())


@pytest.mark.parametrize("name", ["a.outlines.json", "a.coco.json", "a.pts", "a.roi", "a.zip"])
def test_a_drawing_in_millimetres_is_saved_in_pixels(viewer, tmp_path, name):
    add_image(viewer)
    draw_in_millimetres(viewer).save(str(tmp_path / name))
    assert np.allclose(read_outlines(tmp_path / name)[0].points, TRIANGLE, atol=1e-3)


def test_the_image_saved_with_the_shapes_is_theirs(viewer, tmp_path):
    image, _, shapes = add_image(viewer), add_image(viewer, "b.dcm", (0.5, 0.5)), draw_in_millimetres(viewer)
    viewer.layers.selection = {image, shapes}
    viewer.layers.save(str(tmp_path / "a.outlines.json"), selected=True)
    file = read_outline_file(tmp_path / "a.outlines.json")
    assert (file.image, file.spacing, file.spacing_source) == ("a.dcm", (0.2, 0.1), "detector")
    assert np.allclose(file.outlines[0].points, TRIANGLE, atol=1e-3)


def test_millimetres_without_an_image_are_not_taken_for_pixels(viewer, tmp_path):
    with pytest.raises(InputError, match="open its image"):
        write_shapes(str(tmp_path / "a.json"), [draw_in_millimetres(viewer).as_layer_data_tuple()])
