from dataclasses import replace

import numpy as np
import pytest
from napari.components import ViewerModel
from napari.layers import Layer

import napari_alssm as alssm
from napari_alssm.geometry.distance import find_nearest, pixel_centres
from napari_alssm.io.formats.masks import fill_outline
from napari_alssm.phantom.knee import simulate_knee
from napari_alssm.plugin.demo import open_demo
from napari_alssm.plugin.edge_panel import maps_to_layers
from napari_alssm.plugin.fit_panel import FitPanel
from napari_alssm.plugin.layers.images import calibrate_layer
from napari_alssm.plugin.layers.result_layers import ROLES, band_to_layer
from napari_alssm.quality.flags import fail_with
from napari_alssm.result import BonePosterior, Instance, Result
from napari_alssm.study.demo import run_demo


@pytest.fixture(scope="module")
def phantom():
    return simulate_knee(3)


@pytest.fixture(scope="module")
def result(tiny_model, phantom):
    return tiny_model.fit(phantom.image)


def test_layers_lie_on_the_image_and_follow_it(phantom, result):
    viewer = ViewerModel()
    image = viewer.add_image(phantom.image.pixels, scale=(0.3, 0.2), translate=(40, -7), units="mm")
    layers = alssm.show(result, viewer)
    assert [layer.name for layer in layers] == list(ROLES)
    np.testing.assert_allclose(layers[-1].data[0], result.outlines[0].points, atol=1e-3)
    assert len(layers[1].data) == 200 * 2 * 109
    for change in (
        lambda: None,
        lambda: setattr(image, "rotate", 30),
        lambda: calibrate_layer(image, (2, 1), viewer.layers),
    ):
        change()
        for layer in layers:
            np.testing.assert_allclose(layer.data_to_world((50, 80)), image.data_to_world((50, 80)))
            assert layer.units == image.units


def test_a_second_result_replaces_its_own_layers_and_never_the_users(phantom, result):
    viewer = ViewerModel()
    own = viewer.add_shapes([np.array([[0, 0], [9, 9]])], name="outlines")
    first = alssm.show(result, viewer, phantom.image)
    copy = Layer.create(*first[-1].as_layer_data_tuple())
    viewer.layers.append(copy)
    first[3].name = "my widths"
    second = alssm.show(result, viewer, phantom.image)
    assert [a is b for a, b in zip(first, second, strict=True)] == [True, True, True, False, True]

    alssm.show(
        replace(result, instances=(), flags=(fail_with("not_found", "Not found."),)), viewer, phantom.image
    )
    assert (len(own.data), len(copy.data), len(second[-1].data)) == (1, 2, 0)
    assert len(first[3].data) > 0


def test_each_image_keeps_its_own_result(phantom, result):
    viewer = ViewerModel()
    named = viewer.add_image(phantom.image.pixels, name="a", translate=(0, 500))
    viewer.add_image(phantom.image.pixels, name="b")
    first = alssm.show(replace(result, image="a.png"), viewer)
    second = alssm.show(replace(result, image="b.png"), viewer)
    assert not set(first) & set(second)
    np.testing.assert_array_equal(first[0].translate, named.translate)


def test_the_band_is_as_wide_as_the_interval_on_non_square_pixels(result):
    spacing, angles = np.array([0.2, 0.1]), np.linspace(0, 2 * np.pi, 200, endpoint=False)
    circle = 10 * np.c_[np.sin(angles), np.cos(angles)] / spacing
    bone = BonePosterior("femur", True, circle, circle, circle[None], np.full(200, 2.0))
    twice = tuple(Instance(name, (bone,)) for name in ("left", "right"))
    (vertices, faces, _), _, _ = band_to_layer(Result("", result.anatomy, twice, tuple(spacing)))
    corners = (vertices * spacing)[faces]
    area = np.abs(np.linalg.det(corners[:, 1:] - corners[:, :1])).sum() / 2
    assert area == pytest.approx(2 * (2 * np.pi * 10) * (2 * 1.645 * 2 * 0.2), rel=1e-3)


@pytest.mark.parametrize("side", ["left", "right"])
def test_edge_maps_lie_on_the_radiographs_pixels(tiny_model, side):
    phantom = simulate_knee(4, side=side, angle=8)
    shape = phantom.image.pixels.shape
    maps = tiny_model.edge_maps(phantom.image, phantom.outlines)
    layers = {options["name"]: data for data, options, _ in maps_to_layers(maps, shape)}
    assert {data.shape for data in layers.values()} == {shape}
    femur = phantom.outlines[0].points
    near_joint = tuple(femur[femur[:, 0] > np.percentile(femur[:, 0], 50)].round().astype(int).T)
    where = pixel_centres(shape)[::7]
    exact = np.min(
        [np.abs(find_nearest(where, each.points, False).distance) for each in phantom.outlines], axis=0
    )
    beside = (exact > 3) & (exact < 8) & (np.abs(where[:, 0] - shape[0] / 2) < shape[0] / 5)
    assert np.abs(layers["true potential"].ravel()[::7] - exact)[beside].mean() < 0.1
    assert layers["edge map"][near_joint].mean() > 0.6
    assert fill_outline(phantom.outlines[0], shape)[layers["femur probability"] > 0.9].mean() > 0.95


def test_the_demo_shows_outlines_samples_and_the_table(hands, tmp_path):
    demo = run_demo(tmp_path)[0]
    open_demo(demo, hands.viewer)
    hands.wait()
    assert all(hands.viewer.layers[name].visible for name in ("outlines", "samples"))
    (panel,) = hands.viewer.window._qt_window.findChildren(FitPanel)
    assert panel.results.table.model().rowCount() == len(demo.result.measures)
