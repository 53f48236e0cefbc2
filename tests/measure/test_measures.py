from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from napari_alssm.anatomy.reader import load_anatomy
from napari_alssm.errors import InputError
from napari_alssm.geometry.outline import Outline, normals, resample
from napari_alssm.io.dataset import read_dataset
from napari_alssm.measure.articular import measure_articular_distance
from napari_alssm.measure.joints import measure_outlines, measure_samples
from napari_alssm.phantom.finger import simulate_finger
from napari_alssm.phantom.knee import simulate_knee

FINGER, KNEE = load_anatomy("finger"), load_anatomy("knee")


def mcp(upper, lower, closed=True):
    outlines = [Outline("proximal_phalanx", upper, closed), Outline("metacarpal", lower, closed)]
    return measure_outlines(FINGER, outlines)


def block(top, bottom, left=-20, right=20):
    return np.array([[top, left], [bottom, left], [bottom, right], [top, right]], float)


def arc(radius, start, stop):
    """Degrees clockwise from the top, about the origin."""
    angles = np.radians(np.linspace(start, stop, 1500))
    return radius * np.column_stack([-np.cos(angles), np.sin(angles)])


def turned(outlines, degrees):
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return [replace(o, points=o.points @ np.array([[c, s], [-s, c]]) + [311.3, -27.9]) for o in outlines]


def curves(phantom):
    return (*phantom.outlines, *phantom.rims)


def polygon_knee(plateau=(-45, 45)):
    """Epicondyles 100 apart; the gap grows from 4 below the right one to 8 below the left."""
    half = np.array([[-90, 25], [-30, 50], [0, 44], [0, 12], [-10, 4]], float)
    femur = np.vstack([half, half[::-1] * [1, -1]])
    left, right = plateau
    tibia = np.array([[90, left + 15], [6 - 0.04 * left, left], [6 - 0.04 * right, right], [90, right - 15]])
    return [Outline("femur", femur, False), Outline("tibia", tibia, False)]


@pytest.fixture(scope="module", params=[simulate_finger, simulate_knee])
def phantom(request):
    return request.param(2, spacing=0.5)


@given(st.floats(-4, 15), st.floats(-10, 10), st.floats(10, 200))
def test_flat_ends_give_their_signed_gap(gap, shift, overhang):
    for upper in (block(-90, 0), block(-90, 0, -20 - overhang, 20 + overhang)):
        found = mcp(upper, block(gap, 120) + np.array([0, shift]))
        assert found == pytest.approx({"MCP/jsw": gap, "MCP/jsw_mean": gap}, abs=1e-6)


@pytest.mark.parametrize("gap", [-3, 0, 0.37, 12])
@pytest.mark.parametrize("cover", [(-60, 60), (-80, 40)])
def test_a_ball_in_a_socket_gives_the_difference_of_radii(gap, cover):
    found = mcp(arc(50 + gap, *cover), arc(50, -140, 140), closed=False)
    assert found == pytest.approx({"MCP/jsw": gap, "MCP/jsw_mean": gap}, abs=1e-3)


def test_a_ball_under_a_flat_end_matches_the_integral():
    radius, gap, u = 20, 3, 0.6
    sag = radius * (1 - (np.sqrt(1 - u**2) + np.arcsin(u) / u) / 2)
    found = mcp(block(-90, -radius - gap, -25, 25), arc(radius, -180, 179.9))
    assert found == pytest.approx({"MCP/jsw": gap + sag, "MCP/jsw_mean": gap + sag}, abs=0.005)


def test_jsw_finds_the_narrow_side_of_a_wedge():
    lower = np.array([[2, -20], [120, -20], [120, 20], [4, 20.0]])
    found = mcp(block(-120, 0), lower)
    assert found == pytest.approx({"MCP/jsw": 2 + 2 * 0.35, "MCP/jsw_mean": 3}, abs=0.005)


def test_jsw_agrees_with_the_papers_ten_of_110_points():
    # On the longer bones, ten points reach past the congruent part of the joint.
    slack = {"DIP": 0.02, "PIP": 0.08, "MCP": 0.2}
    for seed in range(4):
        phantom = simulate_finger(seed, spacing=1)
        bones = {outline.name: outline.points for outline in phantom.outlines}
        for joint in phantom.anatomy.joints:
            upper, lower = (bones[name] for name in joint.bones)
            distances = shapely.distance(
                shapely.points(resample(lower, True, 110)), shapely.LinearRing(upper)
            )
            papers = np.convolve(np.tile(distances, 2), np.full(10, 0.1), "valid").min()
            assert phantom.truth[f"{joint.name}/jsw"] == pytest.approx(papers, abs=slack[joint.name])


def test_knee_measures_match_a_polygon():
    found = {
        k.split("/")[1]: v for k, v in measure_outlines(KNEE, polygon_knee(), appears_as="right").items()
    }
    assert found["condylar_width"] == pytest.approx(100)
    assert found["jsw_min_medial"] == pytest.approx((4 + 4 * 0.06) / np.hypot(1, 0.04), abs=0.005)
    assert found["jsw_min_lateral"] == pytest.approx(4 + 4 * 0.7)
    assert "rim_distance" not in found
    assert found["area"] == pytest.approx(2 * 25 * 6)
    assert found["area_normalised"] == pytest.approx(0.03)
    for x in (0.15, 0.225, 0.7, 0.9):
        assert found[f"jsw_{x:.3f}"] == pytest.approx(4 + 4 * x)


def test_the_least_width_keeps_off_the_spines():
    femur, tibia = polygon_knee()
    ridge = [[8, -45], [8, -19], [0.5, -16], [0.5, 16], [8, 19], [8, 25], [3, 30], [3, 45]]
    tibia = replace(tibia, points=np.array([[90, -30], *ridge, [90, 30]]))
    found = measure_outlines(KNEE, [femur, tibia], appears_as="right")
    assert found["tibiofemoral/jsw_min_lateral"] == pytest.approx(8)
    assert found["tibiofemoral/jsw_min_medial"] == pytest.approx(3)


def test_the_least_width_is_the_shortest_distance_between_the_bones():
    phantom = simulate_knee(3, gaps={"medial": 2, "lateral": 7}, spacing=1, side="right", angle=0)
    middle = phantom.outlines[0].points[:, 1].mean()
    femur, tibia = (
        shapely.LineString(each.points[each.points[:, 1] > middle + 20]) for each in phantom.outlines
    )
    assert phantom.truth["tibiofemoral/jsw_min_medial"] == pytest.approx(femur.distance(tibia), abs=0.025)


def test_bone_on_bone_reads_zero_and_the_area_stays_signed():
    femur, tibia = polygon_knee()
    found = measure_outlines(KNEE, [femur, replace(tibia, points=tibia.points - [5, 0])], appears_as="right")
    assert [found[f"tibiofemoral/jsw_{name}"] for name in ("min_medial", "0.150", "0.225")] == [0, 0, 0]
    assert found["tibiofemoral/jsw_0.300"] == pytest.approx(0.2)
    assert found["tibiofemoral/area"] == pytest.approx(2 * 25 * 1)


@given(st.floats(-180, 180))
def test_the_rim_distance_is_the_rims_height_over_the_medial_floor(degrees):
    rim = Outline("tibia_rim", np.array([[-1.0, 10], [3, 40]]), False)
    found = measure_outlines(KNEE, turned([*polygon_knee(), rim], degrees), appears_as="right")
    assert found["tibiofemoral/rim_distance"] == pytest.approx(4.8 - (-1 + 4 * 2 / 3))


def test_compartments_stop_at_the_plateaus_edge():
    found = measure_outlines(KNEE, polygon_knee((-30, 45)), appears_as="right")
    assert found["tibiofemoral/area"] == pytest.approx(25 * 4.9 + 15 * 6.9, abs=0.6 * 7.2)  # one grid step
    assert np.isnan(found["tibiofemoral/jsw_0.900"])


def test_medial_follows_the_side(phantom):
    mirrored = [replace(outline, points=outline.points * [1, -1]) for outline in curves(phantom)]
    other = "left" if phantom.side == "right" else "right"
    found = measure_outlines(phantom.anatomy, mirrored, appears_as=other, spacing=(0.5, 0.5))
    assert found == pytest.approx(phantom.truth, abs=1e-6)


@given(st.floats(-180, 180), st.integers(0, 500), st.booleans())
def test_pose_start_direction_and_added_vertices_change_nothing(phantom, degrees, start, reverse):
    outlines = []
    for outline in turned(curves(phantom), degrees):
        points = np.roll(outline.points, start, axis=0) if outline.closed else outline.points
        points = np.insert(points, range(1, 60), (points[:59] + points[1:60]) / 2, axis=0)
        points = np.repeat(points, 2, axis=0)
        outlines.append(replace(outline, points=points[::-1] if reverse else points))
    found = measure_outlines(phantom.anatomy, outlines, appears_as=phantom.side, spacing=(0.5, 0.5))
    assert found == pytest.approx(phantom.truth, abs=1e-6)


@pytest.mark.parametrize("count", [220, 2000])
def test_resampling_changes_little(phantom, count):
    outlines = [replace(o, points=resample(o.points, o.closed, count)) for o in curves(phantom)]
    found = measure_outlines(phantom.anatomy, outlines, appears_as=phantom.side, spacing=(0.5, 0.5))
    assert found == pytest.approx(phantom.truth, abs=0.012, rel=0.002)


def test_pixels_need_not_be_square(phantom):
    outlines = turned(curves(phantom), 30)
    squeezed = [replace(outline, points=outline.points * [0.5 / 0.2, 0.5 / 0.1]) for outline in outlines]
    found = measure_outlines(phantom.anatomy, squeezed, appears_as=phantom.side, spacing=(0.2, 0.1))
    assert found == pytest.approx(phantom.truth, abs=1e-6)


def test_each_sample_is_measured_on_its_own(phantom):
    rng = np.random.default_rng(0)
    samples = {o.name: o.points + rng.normal(0, 0.1, (5, *o.points.shape)) for o in phantom.outlines}
    together = measure_samples(phantom.anatomy, samples, {o.name: o.closed for o in phantom.outlines})
    third = measure_outlines(
        phantom.anatomy, [replace(o, points=samples[o.name][3]) for o in phantom.outlines]
    )
    assert {key: values[3] for key, values in together.items()} == pytest.approx(third)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fill", [0.0, np.nan])
def test_degenerate_outlines_give_no_number(phantom, fill):
    outlines = [replace(outline, points=np.full((9, 2), fill)) for outline in phantom.outlines]
    assert np.isnan(list(measure_outlines(phantom.anatomy, outlines).values())).all()


def test_two_instances_at_once_are_refused(phantom):
    with pytest.raises(InputError, match="one instance at a time"):
        measure_outlines(phantom.anatomy, phantom.outlines * 2)


def test_articular_distance_sees_only_the_joint(phantom):
    joint = phantom.anatomy.joints[-1]
    upper, lower = (next(o for o in phantom.outlines if o.name == name) for name in joint.bones)
    samples = {}
    for own, other in ((upper, lower), (lower, upper)):
        outwards = normals(own.points, own.closed)
        far = shapely.distance(shapely.points(own.points), shapely.LineString(other.points))[:, None] > 40
        samples[own.name] = own.points + np.stack(
            [0 * outwards, 0.6 * outwards, -outwards, 3 * far * outwards]
        )
    closed = {outline.name: outline.closed for outline in phantom.outlines}
    found = measure_articular_distance(joint, samples, closed, phantom.outlines, spacing=(0.5, 0.5))
    assert set(found) == set(joint.bones)
    for distances in found.values():
        assert distances == pytest.approx([0, 0.3, 0.5, 0], abs=0.005)


def test_real_joints_are_stable_under_a_tighter_crop(real_data):
    changes = []
    for case in read_dataset(real_data / "mcp"):
        cropped = [
            replace(o, points=resample(o.points, o.closed, 400)[15:-15], closed=False) for o in case.outlines
        ]
        whole, cut = measure_outlines(FINGER, case.outlines), measure_outlines(FINGER, turned(cropped, 50))
        changes.append([abs(whole[key] - cut[key]) for key in whole])
    # The few that change more lose the widest part of the metacarpal's head.
    assert np.percentile(changes, 95, axis=0).max() < 0.1
