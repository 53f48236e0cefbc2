import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import napari_alssm as alssm
from napari_alssm import open_study, write_result
from napari_alssm.errors import InputError
from napari_alssm.geometry.distance import find_nearest
from napari_alssm.geometry.outline import Outline, resample
from napari_alssm.phantom.dataset import write_phantoms
from napari_alssm.quality.flags import Flag
from napari_alssm.study.cohort.run import measure_cohort
from napari_alssm.study.marker import spacing_from_circle, spacing_from_line
from napari_alssm.study.record.drawing import UNFINISHED
from napari_alssm.study.review.edits import HasDrawnOutlines
from napari_alssm.study.review.study import Study
from napari_alssm.study.shape_space import explore_gplvm, explore_modes


@pytest.fixture(scope="module")
def phantoms(tmp_path_factory):
    return write_phantoms(tmp_path_factory.mktemp("review") / "knees", "knee", 3, seed=7)


@pytest.fixture(scope="module")
def truth(phantoms):
    return alssm.read_dataset(phantoms)[0]


@pytest.fixture(scope="module")
def fit(tiny_model, truth):
    return tiny_model.fit(truth.read())


@pytest.fixture
def study(phantoms, tmp_path):
    """The phantoms without their labels."""
    ignored = shutil.ignore_patterns("*.outlines.json", "outlines", "masks")
    return Study(shutil.copytree(phantoms, tmp_path / "study", ignore=ignored))


def states(study):
    return [each.state for each in Study(study.folder).standings.values()]


def labels(study):
    """What `alssm train` would learn from, by bone."""
    return {each.name: each for case in alssm.read_dataset(study.folder) for each in case.outlines}


def test_a_fit_that_nobody_accepted_is_no_label(study, tiny_model):
    study.fit_remaining(tiny_model)
    assert set(states(study)) <= {"fitted", "review"}
    with pytest.raises(InputError, match="no labelled image"):
        labels(study)
    with pytest.raises(InputError, match="no drawn or accepted"):
        study.list_examples()
    table = study.tabulate()
    assert table.image.nunique() == 3
    assert not table.accepted.any()


def test_a_result_file_left_beside_an_image_is_a_fit_and_is_never_lost(study, tiny_model, fit):
    case = study.cases[0]
    write_result(fit, study.locate(case))
    study = Study(study.folder)
    assert study.standings[case.name].state in ("fitted", "review")
    with pytest.raises(InputError, match="no drawn or accepted"):
        study.list_examples()
    with pytest.raises(InputError, match="no labelled image"):
        labels(study)
    study.save_fit(case, tiny_model.fit(case.read(), preset="alssm"))
    study.undo(case)
    np.testing.assert_array_equal(Study(study.folder).tabulate().value, fit.measurements.value)


def test_accepting_keeps_the_automatic_values_beside_the_corrected(study, tiny_model, fit):
    case = study.cases[0]
    width = next(each for each in fit.measures if each.measure == "jsw_0.250")
    corrected = tiny_model.correct(fit, [width.segment[np.argmin(width.segment[:, 0])] - (3, 0)])
    with pytest.raises(InputError, match="cannot be saved for"):
        study.accept(study.cases[1], fit)
    with pytest.raises(InputError, match="automatic"):
        study.accept(case, corrected)
    study.accept(case, corrected, fit)

    table = Study(study.folder).tabulate()
    np.testing.assert_allclose(table.value, corrected.measurements.value)
    np.testing.assert_allclose(table.automatic_value, fit.measurements.value)
    row = table.set_index("measure").loc["jsw_0.250"]
    assert row.value - row.automatic_value == pytest.approx(3 * fit.spacing[0], rel=0.3)
    assert (row.corrections, row.accepted, states(study)) == (1, True, ["accepted", "new", "new"])
    np.testing.assert_allclose(labels(study)["femur"].points, corrected.outlines[0].points, atol=1e-3)


def test_accepting_answers_a_doubt_about_the_outlines(study, fit):
    case = study.cases[0]
    doubtful = replace(fit, instances=(replace(fit.instances[0], flags=(Flag("unusual_image"),)),))
    study.save_fit(case, doubtful)
    assert set(study.tabulate().status) == {"review"}
    study.accept(case, doubtful)
    columns = ["value", "status", "message"]
    sure = replace(fit, instances=(replace(fit.instances[0], flags=()),))
    assert study.tabulate()[columns].equals(sure.measurements[columns])


def test_a_later_fit_leaves_the_accepted_one_and_withdrawing_takes_it_back(study, tiny_model, fit):
    case = study.cases[0]
    study.accept(case, fit)
    study.save_fit(case, tiny_model.fit(case.read(), preset="alssm"))
    assert set(study.tabulate().method) == {"fit/default"}
    study.withdraw(case)
    assert states(study)[0] != "accepted"
    with pytest.raises(InputError, match="no labelled image"):
        labels(study)


@pytest.mark.parametrize("choice", ["keep", "replace"])
def test_accepting_asks_before_it_takes_the_place_of_a_drawing(study, truth, fit, choice):
    case, femur = study.cases[0], Outline("femur", truth.outlines[0].points[::20], False)
    study.save_drawn(case, [femur])
    before = study.locate(case).read_bytes()
    with pytest.raises(HasDrawnOutlines):
        study.accept(case, fit)
    assert study.locate(case).read_bytes() == before

    study.accept(case, fit, drawn=choice)
    found = labels(study)
    expected = femur if choice == "keep" else fit.outlines[0]
    np.testing.assert_allclose(found["femur"].points, expected.points, atol=1e-3)
    assert found["tibia"].instance == found["femur"].instance
    if choice == "replace":
        Study(study.folder).undo(case)
        np.testing.assert_allclose(labels(study)["femur"].points, femur.points, atol=1e-3)
        assert set(labels(study)) == {"femur"}


def test_a_datasets_own_labels_count_as_drawn(study, truth, fit):
    case, femur = study.cases[0], truth.outlines[0]
    alssm.write_outlines(study.folder / "outlines" / "femur" / f"{case.path.stem}.pts", [femur])
    study = Study(study.folder)
    assert states(study) == ["accepted", "new", "new"]
    with pytest.raises(HasDrawnOutlines):
        study.accept(case, fit)
    study.accept(case, fit, drawn="keep")
    kept = labels(study)["femur"].points
    assert np.abs(find_nearest(kept, resample(femur.points, False, 2000), False).distance).max() < 0.01


def test_an_unfinished_drawing_is_kept_but_is_no_label(study):
    stroke = Outline("tibia", np.array([[5.0, 5], [9, 20], [5, 40]]), False, "", "review", UNFINISHED)
    study.save_drawn(study.cases[0], [stroke])
    assert states(study)[0] == "review"
    np.testing.assert_array_equal(study.read_drawn(study.cases[0])[0].points, stroke.points)
    with pytest.raises(InputError, match="no labelled image"):
        labels(study)


def test_a_rejected_joint_has_no_values_and_trains_nothing(study, fit):
    case, joint = study.cases[0], (fit.instances[0].name, "tibiofemoral")
    study.accept(case, fit)
    with pytest.raises(InputError, match="reason"):
        study.reject(case, *joint, " ")
    study.reject(case, *joint, "implant")
    table = study.tabulate()
    assert table.value.isna().all()
    assert set(zip(table.status, table.message, strict=True)) == {("failed", "Rejected: implant")}
    with pytest.raises(InputError, match="no labelled image"):
        labels(study)
    renamed = replace(fit, instances=(replace(fit.instances[0], name="other side"),))
    study.accept(case, renamed)
    assert study.tabulate().value.isna().all()
    study.restore(case, "other side", "tibiofemoral")
    assert set(labels(study)) == {"femur", "tibia"}


def test_saved_measures_follow_a_calibration_as_a_new_fit_would(study, tiny_model, fit):
    case = study.cases[0]
    study.accept(case, fit)
    study.calibrate(case, (0.5, 0.5))
    again, table = tiny_model.fit(case.read()).measurements, study.tabulate()
    for column in ("value", "sd"):
        np.testing.assert_allclose(table[column], again[column], rtol=1e-5)
    assert set(table.spacing_source) == {"user"}
    assert list(table.unit) == list(again.unit)


def test_an_image_without_the_anatomy_ranks_as_least_certain(study, tiny_model):
    noise = np.random.default_rng(0).integers(0, 255, (200, 200), dtype=np.uint8)
    Image.fromarray(noise).save(study.cases[0].path.with_name("z-noise.png"))
    study = Study(study.folder)
    study.fit_remaining(tiny_model)
    study.accept(study.cases[0], study.read(study.cases[0]).latest.result)
    ranked = [case.name for case in study.rank_uncertain()]
    assert ranked[0] == "z-noise.png"
    assert len(ranked) == 3
    assert study.cases[0].name not in ranked


@pytest.mark.parametrize("damage", ["truncated", "newer"])
def test_a_file_that_cannot_be_read_is_reported_and_left_alone(study, tiny_model, fit, damage):
    case = study.cases[0]
    study.accept(case, fit)
    content = json.loads(study.locate(case).read_text())
    content["record"]["version"] = 99
    text = json.dumps(content)[: None if damage == "newer" else 500]
    study.locate(case).write_text(text)
    study = Study(study.folder)
    study.fit_remaining(tiny_model)
    assert study.standings[case.name].state == "review"
    assert study.locate(case).name in study.standings[case.name].remark
    assert study.locate(case).read_text() == text


def test_an_output_folder_is_reviewed_in_its_own_files(study, tiny_model_file, fit, tmp_path):
    measure_cohort(tiny_model_file, [study.folder], tmp_path / "out")
    output = open_study(tmp_path / "out")
    case = output.cases[0]
    measured = output.read(case).latest.result
    np.testing.assert_allclose(measured.measurements.value, fit.measurements.value, atol=1e-4)
    output.accept(case, measured)
    assert [each.name for each in output.list_examples()] == [case.name]
    assert states(study) == ["new"] * 3


@given(st.floats(0.05, 1), st.floats(0.5, 2), st.floats(0, 6))
def test_markers_give_the_spacing_on_any_pixels(row_mm, aspect, angle):
    spacing = np.array([row_mm, row_mm * aspect])
    angles = angle + np.array([0, np.pi, 1, 2.5, 4])
    rim = 500 + 12.5 * np.c_[np.sin(angles), np.cos(angles)] / spacing
    np.testing.assert_allclose(spacing_from_circle(rim, 25, (1, aspect)), spacing, rtol=1e-6)
    np.testing.assert_allclose(spacing_from_line(rim[:2], 25, (1, aspect)), spacing, rtol=1e-9)


@pytest.mark.filterwarnings("ignore:Input does not contain enough")
def test_markers_that_say_nothing_are_refused():
    with pytest.raises(InputError, match="too small"):
        spacing_from_line(np.ones((2, 2)), 25)
    with pytest.raises(InputError, match="positive"):
        spacing_from_line(np.array([[0, 0], [0, 50]]), 0)
    with pytest.raises(InputError, match="not in a line"):
        spacing_from_circle(np.array([[0, 0], [0, 10], [0, 20]]), 25)


def test_shape_spaces_are_surest_at_the_training_shapes(tiny_model):
    bone = tiny_model.bones[0]
    latent = explore_gplvm(bone.gplvm, bone.closed)
    far = np.full(len(latent.weights), 3 * latent.reach)
    assert latent.doubt(latent.training).max() < latent.doubt(far) / 2

    modes = explore_modes(tiny_model.seise.shapes[0], bone.shapes)
    doubt = modes.map_doubt(np.zeros(len(modes.weights)), 0, 1, size=3)
    np.testing.assert_allclose(doubt[1], np.array([2, 0, 2]) * modes.reach / 3, atol=1e-12)
