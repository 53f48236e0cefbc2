"""The fine stage's parts against closed forms, and its training on phantoms."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtr
from scipy.stats import norm

import napari_alssm as alssm
from napari_alssm.evidence.strips import OFFSETS, summarise_offsets
from napari_alssm.evidence.view import View
from napari_alssm.fitting.rims import draw_rims
from napari_alssm.geometry.distance import cast_rays
from napari_alssm.geometry.similarity import Similarity
from napari_alssm.result import BonePosterior, Instance
from napari_alssm.training.examples import list_examples
from napari_alssm.training.fine.calibrate import calibrate_fine_stage
from napari_alssm.training.fine.strips import find_surfaces
from napari_alssm.training.start import choose_anatomy


@pytest.fixture(scope="module")
def knee():
    return alssm.load_model("knee")


def test_a_ray_meets_the_nearest_part_of_a_curve():
    square = np.array([[0.0, 0], [0, 4], [4, 4], [4, 0]])
    points, ways = np.array([[1.0, 1], [3, 1], [1, 9]]), np.array([[1.0, 0], [0.6, 0.8], [1, 0]])
    np.testing.assert_allclose(cast_rays(points, ways, square), [-1, 1 / 0.6, np.inf])


def test_offsets_are_summarised_between_samples_and_keep_to_the_likelier_edge():
    one = norm.pdf(OFFSETS, 1.23, 0.5)
    two = 0.8 * one + 0.2 * norm.pdf(OFFSETS, 9, 0.5)
    median, sd = summarise_offsets(np.array([one / one.sum(), two / two.sum()]))
    np.testing.assert_allclose(median, [1.23, 1.23 + 0.5 * norm.ppf(0.5 / 0.8)], atol=0.02)
    assert sd[0] == pytest.approx(0.5, abs=0.01) and sd[1] > 3


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_strip_keeps_detail_that_is_finer_than_the_view(knee, mirrored):
    surfaces, (rows, columns) = find_surfaces(knee.template), knee.template.shape
    edge = 2 * rows + 0.3
    film = ndtr((np.arange(4 * rows)[:, None] - edge) / 0.8) * np.ones(4 * columns)
    view = View(
        alssm.Radiograph(film), (rows, columns), Similarity(4, complex(2 * rows, 2 * columns)), mirrored
    )
    points = knee.template.points * [0, 1] + [view.centre[0] - 2, 0]
    strip = surfaces.cut(view, points, np.broadcast_to([1.0, 0], points.shape))
    offset, width = summarise_offsets(np.gradient(strip, axis=1))
    np.testing.assert_allclose(offset, 2 + 0.3 / 4, atol=0.02)
    assert width.max() < 0.4


def test_a_rims_samples_have_its_sd_across_it():
    mean = np.column_stack([np.zeros(30), np.arange(30.0)])
    rim = BonePosterior("tibia_rim", False, mean, mean, np.empty((0, 30, 2)), np.linspace(1, 3, 30))
    bone = replace(rim, samples=np.empty((4000, 30, 2)))
    samples = draw_rims(Instance("right", (bone,), rims=(rim,)), (0.2, 0.1), 0).rims[0].samples
    np.testing.assert_allclose(
        samples.std(axis=0), np.column_stack([rim.sd, 0 * rim.sd]), rtol=0.05, atol=1e-9
    )


def test_the_fine_stage_halves_the_scatter_of_widths_on_sharp_phantoms(knee):
    """Without the offset towards the OAI's readers, which a phantom's exact margin does not need."""
    knee = replace(knee, fine=replace(knee.fine, error=replace(knee.fine.error, bias=np.zeros((1, 1)))))
    errors = []
    for seed in range(5000, 5016):
        phantom = alssm.simulate_knee(seed, spacing=0.1)
        detection = knee.find(phantom.image)[0].detection
        for model in (knee, replace(knee, fine=None)):
            result = model.report(phantom.image, [model.refine(detection)], "fit/default")
            widths = [each for each in result.measures if each.measure.startswith("jsw")]
            errors.append([each.value - phantom.truth[f"tibiofemoral/{each.measure}"] for each in widths])
    fine, coarse = np.reshape(errors, (16, 2, -1)).std(axis=0).mean(axis=1)
    assert fine < 0.5 * coarse


def test_calibration_keeps_a_fine_stage_only_where_it_helps(knee, tmp_path):
    cases = alssm.read_dataset(alssm.write_phantoms(tmp_path / "knees", "knee", 3, seed=7, spacing=0.15))
    held = [(list_examples(case, knee.anatomy)[0], knee.find(case.read())[0].detection) for case in cases]
    assert calibrate_fine_stage(knee, held).share > 0.6
    weights = knee.fine.weights | {"head.weight": 0 * knee.fine.weights["head.weight"]}
    blind = replace(knee.fine, weights=weights, rimmed=knee.fine.rimmed & False)
    assert calibrate_fine_stage(replace(knee, fine=blind), held) is None


def test_a_model_measures_the_rim_if_its_labels_trace_one(tiny_dataset, tmp_path):
    assert not choose_anatomy(alssm.read_dataset(tiny_dataset), "knee", None).rims
    model = alssm.train(alssm.write_phantoms(tmp_path / "rims", "knee", 5, seed=3, rims=True), steps=10)
    assert model.anatomy.bone_names == ("femur", "tibia")
    phantom = alssm.simulate_knee(9200, rim=3.5)
    value = model.fit(phantom.image).measurements.set_index("measure").value
    assert value.rim_distance == pytest.approx(phantom.truth["tibiofemoral/rim_distance"], abs=0.5)
