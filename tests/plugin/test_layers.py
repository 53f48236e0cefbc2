import numpy as np
import pytest
from napari.components import ViewerModel
from napari.layers import Image, Layer, Shapes

from napari_alssm.errors import InputError
from napari_alssm.geometry.outline import Outline
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.plugin.layers.images import calibrate_layer, radiograph_from_layer, radiograph_to_layer
from napari_alssm.plugin.layers.outlines import outlines_from_layer, outlines_to_layer

RAMP = np.arange(48 * 64, dtype=np.uint16).reshape(48, 64)
TRIANGLE = np.array([[5.0, 8.0], [30.0, 10.0], [20.0, 40.0]])
DETECTOR = Radiograph(RAMP, (0.2, 0.1), "detector", "left", "header", "knee.dcm")


def test_a_radiograph_round_trips_with_its_scale_in_millimetres():
    layer = Layer.create(*radiograph_to_layer(DETECTOR))
    assert (layer.name, tuple(layer.scale)) == ("knee", (0.2, 0.1))
    assert [str(unit) for unit in layer.units] == ["millimeter"] * 2
    assert radiograph_from_layer(layer) is DETECTOR


@pytest.mark.parametrize(("window", "limits"), [((100, 900), [100, 900]), ((50_000, 60_000), [0, 3071])])
def test_the_stored_window_is_used_only_if_it_shows_the_image(window, limits):
    assert Layer.create(*radiograph_to_layer(Radiograph(RAMP, window=window))).contrast_limits == limits


def test_a_changed_scale_is_the_users_calibration():
    layer = Layer.create(*radiograph_to_layer(DETECTOR))
    layer.scale = (0.3, 0.15)
    image = radiograph_from_layer(layer)
    assert (image.spacing, image.spacing_source, image.side) == ((0.3, 0.15), "user", "left")


def test_changed_data_is_what_gets_measured():
    layer = Layer.create(*radiograph_to_layer(DETECTOR))
    layer.data = RAMP[:20]
    image = radiograph_from_layer(layer)
    assert (image.pixels.shape, image.spacing_source) == ((20, 64), "detector")


@pytest.mark.parametrize(
    ("options", "spacing"),
    [
        ({}, None),
        ({"scale": (0.2, 0.2)}, (0.2, 0.2)),
        ({"scale": (150, 150), "units": ("um", "um")}, (0.15, 0.15)),
        ({"units": ("mm", "mm")}, (1, 1)),
    ],
)
def test_an_arrays_spacing(options, spacing):
    image = radiograph_from_layer(Image(RAMP, **options))
    assert image.spacing == (spacing and pytest.approx(spacing))
    assert image.spacing_source == ("user" if spacing else "none")


@pytest.mark.parametrize("data", [np.dstack([RAMP] * 3), RAMP[None], [RAMP, RAMP[::2, ::2]]])
def test_colour_single_slice_and_multiscale_layers(data):
    assert np.array_equal(radiograph_from_layer(Image(data)).pixels, RAMP)


@pytest.mark.parametrize(("data", "cause"), [(np.stack([RAMP] * 5), "5 frames"), (RAMP * 0, "constant")])
def test_a_layer_that_is_no_radiograph_says_why(data, cause):
    with pytest.raises(InputError, match=f"The layer scan.*{cause}"):
        radiograph_from_layer(Image(data, name="scan"))


def test_outlines_lie_exactly_over_a_moved_image():
    image = Image(RAMP, scale=(0.2, 0.1), translate=(7, -3), rotate=20, units=("mm", "mm"))
    outline = Outline("femur", TRIANGLE, False, "left", "review", sd=np.ones(3))
    shapes = Layer.create(*outlines_to_layer([outline], image))
    assert (shapes.shape_type, shapes.units) == (["path"], image.units)
    assert np.allclose(shapes.data_to_world(TRIANGLE[1]), image.data_to_world(TRIANGLE[1]))
    assert outlines_from_layer(shapes, image) == [outline]


def test_an_edited_outline_loses_its_uncertainty_but_not_its_name():
    shapes = Layer.create(
        *outlines_to_layer([Outline("femur", TRIANGLE, True, "left", "review", sd=np.ones(3))])
    )
    shapes.data = [TRIANGLE + 1]
    (outline,) = outlines_from_layer(shapes)
    assert (outline.name, outline.instance, outline.status, outline.sd) == ("femur", "left", "ok", None)
    assert np.allclose(outline.points, TRIANGLE + 1)


@pytest.mark.parametrize(("unit", "millimetres"), [("mm", 1), ("cm", 10)])
def test_shapes_drawn_in_world_units_come_back_in_pixels(unit, millimetres):
    image = Image(RAMP, scale=(0.2, 0.1), translate=(7, -3), units=("mm", "mm"))
    drawn = (TRIANGLE * [0.2, 0.1] + [7, -3]) / millimetres
    (outline,) = outlines_from_layer(Shapes([drawn], shape_type="polygon", name="tibia", units=unit), image)
    assert (outline.name, outline.closed) == ("tibia", True)
    assert np.allclose(outline.points, TRIANGLE, atol=1e-4)


def test_an_ellipse_is_traced_and_not_taken_for_its_box():
    (outline,) = outlines_from_layer(Shapes([[[30, 40], [10, 20]]], shape_type="ellipse"))
    assert np.allclose(np.hypot(*((outline.points - [30, 40]) / [10, 20]).T), 1)


def test_drawings_stay_on_an_image_that_is_calibrated():
    viewer = ViewerModel()
    image = viewer.add_image(RAMP)
    shapes = viewer.add_shapes([TRIANGLE], shape_type="polygon")
    other = viewer.add_image(RAMP)
    calibrate_layer(image, (0.2, 0.1), viewer.layers)
    assert np.allclose(outlines_from_layer(shapes, image)[0].points, TRIANGLE)
    assert radiograph_from_layer(image).spacing == (0.2, 0.1)
    assert tuple(other.scale) == (1, 1)
