import pytest
from napari.components import ViewerModel

from napari_alssm.plugin.layers.images import radiograph_from_layer
from napari_alssm.plugin.manifest import sample_data


@pytest.mark.parametrize(("sample", "spacing"), [(sample_data.finger, 0.15), (sample_data.knee, 0.3)])
def test_a_sample_opens_as_a_calibrated_radiograph(sample, spacing):
    viewer = ViewerModel()
    [(pixels, options, kind)] = sample()
    image = radiograph_from_layer(viewer.add_image(pixels, **options), viewer.layers)
    assert (kind, image.spacing, image.side) == ("image", (spacing, spacing), "right")
