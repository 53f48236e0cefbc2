import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import shapely

from napari_alssm.anatomy.reader import load_anatomy
from napari_alssm.phantom.finger import simulate_finger
from napari_alssm.phantom.knee import simulate_knee
from napari_alssm.quality.flags import Flag, fail_with
from napari_alssm.result import BonePosterior, Instance, Result

COLUMNS = (
    "image, instance, joint, measure, value, sd, lower, upper, unit, spacing_source, side_source, status, "
    "message, method, model, version, flag_codes"
)
SHIFTS = np.random.default_rng(0).normal(0.3, 0.5, 200)


def make_result(phantom, edit=lambda outline: outline.points, **fields):
    """The exact outlines, whose samples move the last bone down by `SHIFTS` pixels."""
    bones = []
    for outline in phantom.outlines:
        points = edit(outline)
        samples = points + SHIFTS[:, None, None] * [outline is phantom.outlines[-1], 0]
        bones.append(
            BonePosterior(outline.name, outline.closed, points, points, samples, np.ones(len(points)))
        )
    instance = Instance("one", tuple(bones), **{"appears_as": phantom.side, "side_source": "header"} | fields)
    return Result("a.png", phantom.anatomy, (instance,), phantom.image.spacing, "user", "fit", "m")


def flagged(result):
    return {measure.measure: measure.message for measure in result.measures if measure.status == "review"}


@pytest.fixture(scope="module")
def knee():
    return simulate_knee(0, angle=0, side="right", spacing=0.5)


def test_rows_hold_the_mean_outlines_value_and_the_calibrated_interval(knee):
    result = replace(make_result(knee), interval_scales={"tibiofemoral/jsw_0.250": 3.0})
    table = result.measurements
    assert ", ".join(table.columns) == COLUMNS
    assert list(table.value) == pytest.approx(list(knee.truth.values())[:-1])
    assert set(table.status) == {"ok"} and set(table.side_source) == {"header"}
    table = table.set_index("measure")
    sd = 0.5 * SHIFTS.std(ddof=1)
    assert list(table.sd[["jsw_0.225", "jsw_0.250"]]) == pytest.approx([sd, 3 * sd], rel=0.02)
    assert np.allclose(table.upper - table.value, 1.6449 * table.sd, rtol=1e-4)
    assert np.allclose(table.upper + table.lower, 2 * table.value)
    for measure in result.measures:
        assert measure.samples.mean() == pytest.approx(measure.value)
        assert measure.samples.std(ddof=1) == pytest.approx(measure.sd)


def test_bone_on_bone_is_no_surer_than_an_open_joint():
    closed = simulate_knee(0, angle=0, side="right", spacing=0.5, gaps={"medial": -2.0})
    row = make_result(closed).measurements.set_index("measure").loc["jsw_0.225"]
    assert row.value == 0 and row.sd == pytest.approx(0.5 * SHIFTS.std(ddof=1), rel=0.02)


def test_units_follow_the_spacing(knee):
    mm, px = (replace(make_result(knee), spacing=s).measurements.iloc[:3] for s in ((0.5, 0.5), None))
    assert (list(mm.unit), list(px.unit)) == (["mm²", "1", "mm"], ["px²", "1", "px"])
    assert list(px.value / mm.value) == pytest.approx([4, 1, 2])


@pytest.mark.parametrize("simulate", [simulate_finger, simulate_knee])
def test_a_widths_segment_joins_the_two_bones_in_pixels(simulate):
    phantom = simulate(1, angle=25, spacing=0.5)
    result = replace(make_result(phantom, lambda outline: outline.points * [1, 2]), spacing=(0.5, 0.25))
    curves = {outline.name: shapely.LinearRing(outline.points) for outline in result.outlines}
    joints = {joint.name: joint.bones for joint in phantom.anatomy.joints}
    for measure in result.measures:
        if measure.measure.startswith("jsw"):
            for end, bone in zip(measure.segment[::-1], joints[measure.joint], strict=True):
                assert curves[bone].distance(shapely.Point(end)) < 1e-6
            length = np.linalg.norm(np.diff(measure.segment, axis=0) * result.spacing)
            assert length == pytest.approx(measure.value, abs=0.01)


def test_overlap_is_negative_and_for_review():
    result = make_result(simulate_finger(0, gaps={"PIP": -0.4}, spacing=0.5))
    table = result.measurements
    assert result.status == "ok"
    assert list(table.status == "review") == list(table.value < 0) == list(table.joint == "PIP")


def test_an_unknown_side_puts_only_sided_measures_up_for_review(knee):
    doubts = flagged(make_result(knee, appears_as=None))
    assert set(doubts) == {name for name in knee.anatomy.joints[0].measures if name.startswith("jsw")}
    assert all("Medial and lateral" in message for message in doubts.values())


@pytest.mark.parametrize("cut", ["top", "side", "outside"])
def test_an_epicondyle_out_of_frame_is_for_review(knee, cut):
    rows, columns = knee.outlines[0].points.T
    limit = columns.max() - 3
    keep = {"top": rows > rows.max() - 36, "side": np.cumsum(columns > limit) == 0, "outside": rows > -1}[cut]
    result = make_result(knee, lambda outline: outline.points[keep if outline.name == "femur" else ...])
    if cut == "outside":
        result = replace(result, image_shape=(1000, int(limit)))
    doubts = flagged(result)
    assert all("epicondyle" in doubts[name] for name in ("jsw_0.250", "jsw_0.700", "condylar_width"))
    assert "jsw_min_medial" not in doubts


def test_an_instances_review_carries_to_its_rows(knee):
    table = make_result(knee, flags=(Flag("metal", scope="film"), Flag("unusual_shape"))).measurements
    assert set(table.status) == {"review"} and set(table.flag_codes) == {"metal;unusual_shape"}
    assert all("metal" in message and "shapes are unlike" in message for message in table.message)


def test_a_flag_of_one_joint_leaves_the_others_ok():
    cut = Flag("out_of_frame", "review", "film", {"first": "a", "second": "b"}, joint="DIP")
    table = make_result(simulate_finger(0, spacing=0.5), flags=(cut,)).measurements
    assert list(table.status == "review") == list(table.joint == "DIP")


def test_a_location_without_bone_has_no_value(knee):
    result = make_result(knee, lambda outline: outline.points + np.array([0, 36 * (outline.name == "tibia")]))
    row = result.measurements.set_index("measure").loc["jsw_0.900"]
    assert row.status == "failed" and np.isnan([row.value, row.sd]).all()


def test_a_failed_result_is_one_row_without_a_value():
    table = Result(
        "a.png", load_anatomy("knee"), (), flags=(fail_with("not_found", "No knee was found."),)
    ).measurements
    assert table[["image", "status", "message"]].to_numpy().tolist() == [
        ["a.png", "failed", "No knee was found."]
    ]
    assert table[["value", "sd", "lower", "upper"]].isna().all(axis=None)


def test_a_model_without_a_joint_has_a_row_for_each_instance(knee):
    table = replace(make_result(knee), anatomy=knee.anatomy.restricted_to(["femur"])).measurements
    assert table[["instance", "status", "flag_codes"]].to_numpy().tolist() == [["one", "ok", "no_measure"]]
    assert table.value.isna().all()


def test_importing_results_loads_neither_numba_nor_pandas():
    code = "import sys, napari_alssm.result; print(sorted({'numba', 'pandas'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
