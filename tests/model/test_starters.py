"""The shipped models on whole films: exact phantoms, and real images that they did not learn from."""

import socket
from dataclasses import replace

import numpy as np
import pytest
import shapely
from scipy import ndimage
from skimage import data

import napari_alssm as alssm
from napari_alssm.evaluation.outline_error import compare_outlines
from napari_alssm.geometry.distance import find_nearest
from napari_alssm.model.starter import STARTERS
from napari_alssm.model.suggestion import suggest_starter
from napari_alssm.study.record.schema import dump_result, restore_result

FINGERS = ["index", "middle", "ring", "little", "thumb"]


@pytest.fixture(scope="module")
def legs():
    """A right and a left leg, with medial widths of 2 and 5 mm, and the film that shows both."""
    options = {"frame": (280, 190), "angle": 0, "size": 1, "spacing": 0.35}
    pair = [
        alssm.simulate_knee(seed, side=side, gaps={"medial": gap}, **options)
        for seed, side, gap in ((9001, "right", 2), (9002, "left", 5))
    ]
    rows = min(len(each.image.pixels) for each in pair)
    return pair, alssm.Radiograph(np.hstack([each.image.pixels[:rows] for each in pair])).with_spacing(0.35)


@pytest.fixture(scope="module")
def hand(real_data):
    return alssm.read_radiograph(real_data / "hand-unlabelled" / "images" / "IMG0000035.jpg")


def read_values(result, measure):
    table = result.measurements
    return table[table.measure == measure].set_index(["instance", "joint"]).value


@pytest.mark.parametrize("name", STARTERS)
def test_a_starter_is_small_and_its_card_gives_credit(name):
    card = alssm.load_model(name).card
    assert (
        sum(path.stat().st_size for path in STARTERS.values()) < 28_000_000
    )  # the package stays under 30 MB
    assert "CC BY 4.0" in card.data and "model-labelled" in card.data and "bright" in card.margin
    assert "not a medical device" in card.use and card.error > 0


@pytest.mark.parametrize("method", ["fit", "sample"])
def test_both_knees_of_a_film_are_named_and_measured(knee, legs, method):
    result = getattr(knee, method)(legs[1].with_side("left"))
    assert [(each.name, each.side_source, each.status) for each in result.instances] == [
        ("right", "convention", "ok"),
        ("left", "convention", "ok"),
    ]
    np.testing.assert_allclose(read_values(result, "jsw_min_medial"), [2, 5], atol=0.25)


def test_a_model_trained_on_crops_finds_both_knees(tiny_model, legs):
    np.testing.assert_allclose(read_values(tiny_model.fit(legs[1]), "jsw_min_medial"), [2, 5], atol=0.5)


def test_so_does_an_older_one_without_a_detector(tiny_model, legs):
    renamed = tiny_model.anatomy.model_dump_json().replace("femur", "thigh").replace('"tibia"', '"shin"')
    model = replace(tiny_model, anatomy=tiny_model.anatomy.model_validate_json(renamed), detector=None)
    found = model.fit(replace(legs[1], spacing=None, spacing_source="none"))
    np.testing.assert_allclose(0.35 * read_values(found, "jsw_min_medial"), [2, 5], atol=0.5)


def test_two_knees_that_look_alike_keep_their_own_rows_and_need_review(knee, legs):
    result = knee.fit(alssm.Radiograph(np.hstack([legs[0][0].image.pixels] * 2)))
    assert [(each.name, each.status) for each in result.instances] == [
        ("right", "review"),
        ("right-2", "review"),
    ]


def test_a_correction_moves_the_nearest_knee_alone(knee, legs):
    result = knee.fit(legs[1])
    tibia = result.instances[1].bones[1].mean
    anchor = tibia[len(tibia) // 2 + 25] + [4, 0]
    right, left = knee.correct(result, [anchor]).instances
    assert abs(find_nearest(anchor[None], left.bones[1].mean, False).distance[0]) < 0.3
    np.testing.assert_array_equal(right.bones[1].mean, result.instances[0].bones[1].mean)
    assert (len(right.anchors), len(left.anchors)) == (0, 1)


@pytest.mark.parametrize("angle", [0, 70, 180, -125])
def test_a_finger_is_measured_at_any_angle(finger, angle):
    phantom = alssm.simulate_finger(9003, angle=angle)
    result = finger.fit(replace(phantom.image, spacing=None, spacing_source="none"))
    assert [(each.name, each.status) for each in result.instances] == [("finger", "ok")]
    np.testing.assert_allclose(0.15 * read_values(result, "jsw"), list(phantom.gaps.values()), atol=0.12)


@pytest.mark.parametrize("joint", ["DIP", "PIP", "MCP"])
@pytest.mark.parametrize("method", ["fit", "sample"])
def test_bones_out_of_view_are_missing_and_cut_ones_are_open(finger, joint, method):
    phantom = alssm.simulate_finger(9004, joint=joint)
    result = getattr(finger, method)(phantom.image)
    assert [(each.name, each.closed) for each in result.outlines] == [
        (each.name, False) for each in phantom.outlines
    ]
    table = result.measurements.query("measure == 'jsw'").set_index("joint")
    assert table.value[joint] == pytest.approx(phantom.gaps[joint], abs=0.12)
    others = table.drop(joint)
    assert (others.status == "failed").all() and others.value.isna().all()
    assert others.message.str.startswith("Missing").all()


@pytest.mark.parametrize("options", [{"gaps": 0.0}, {"texture": 0, "soft_tissue": 0, "noise": 0.03}])
def test_the_crop_of_a_closed_or_bare_joint_is_found_and_named(finger, options):
    for seed in range(9010, 9016):
        phantom = alssm.simulate_finger(seed, joint="MCP", **options)
        (row,) = finger.fit(phantom.image).measurements.query("measure == 'jsw'").dropna().itertuples()
        assert row.joint == "MCP" and row.value == pytest.approx(phantom.truth["MCP/jsw"], abs=0.4)


def test_a_joint_that_the_frame_cuts_in_two_gives_no_ok_width(finger):
    phantom = alssm.simulate_finger(9007, angle=0)
    head = phantom.outlines[3].points
    edge = int(head[head[:, 0].argmin(), 1]) - 22
    table = finger.fit(alssm.Radiograph(phantom.image.pixels[:, edge:])).measurements
    assert set(table.status[table.joint == "MCP"]) == {"review"}
    assert table.message.str.contains("The frame cuts the joint").any()


def test_a_sharper_film_gives_a_narrower_interval(finger):
    sharp, small = (
        finger.fit(alssm.simulate_finger(9005, spacing=each).image).measurements for each in (0.1, 0.45)
    )
    assert (sharp.sd < small.sd).all()


@pytest.mark.parametrize("kind", ["noise", "photograph", "the other anatomy"])
@pytest.mark.parametrize("name", STARTERS)
def test_an_image_without_the_anatomy_fails(name, kind):
    other = alssm.simulate_finger if name == "knee" else alssm.simulate_knee
    images = {"noise": np.random.default_rng(0).normal(size=(500, 400)), "photograph": data.camera()}
    result = alssm.load_model(name).fit(alssm.Radiograph(images.get(kind, other(3).image.pixels)))
    assert result.status == "failed"


def test_a_joint_replacement_gives_no_ok_number(knee):
    phantom = alssm.simulate_knee(9006, side="right")
    pixels = phantom.image.pixels.astype(float)
    (femur, tibia), (rows, columns) = (each.points for each in phantom.outlines), np.indices(pixels.shape)
    where = np.column_stack([rows.ravel(), columns.ravel()]).astype(float)
    inside = [find_nearest(where, each, False).distance.reshape(pixels.shape) < 0 for each in (femur, tibia)]
    metal = inside[0] & (rows > femur[:, 0].max() - 90) | inside[1] & (rows < tibia[:, 0].min() + 45)
    pixels += (1.3 * pixels.max() - pixels) * ndimage.gaussian_filter(1.0 * metal, 1)
    assert (knee.fit(alssm.Radiograph(pixels)).measurements.status != "ok").all()


def test_the_starter_that_suits_an_image_is_suggested(legs):
    assert (suggest_starter(legs[1]), suggest_starter(alssm.simulate_finger(1).image)) == ("knee", "finger")


def test_no_outline_of_a_real_knee_crosses_itself(knee, real_data):
    for case in alssm.read_dataset(real_data / "knee")[::3]:
        assert all(shapely.LineString(each.points).is_simple for each in knee.fit(case.read()).outlines)


def test_training_needs_no_internet(tiny_dataset, monkeypatch, knee):
    monkeypatch.setattr(socket, "socket", None)
    model = alssm.train(alssm.read_dataset(tiny_dataset)[:5], steps=10)
    assert model.card.encoder == knee.identifier and model.card.error < 1


def test_the_fingers_of_two_hands_are_named(finger, hand):
    """This hand has its thumb on the right with the fingers down, so it is shown as a right one."""
    pixels = hand.pixels[:, 300:1700]
    result = finger.fit(alssm.Radiograph(np.hstack([pixels, pixels[:, ::-1]])))
    assert [each.name for each in result.instances] == [
        f"{side}-{name}" for side in ("right", "left") for name in FINGERS
    ]
    columns = [each.bones[0].mean[:, 1].mean() for each in result.instances[:4]]
    assert columns == sorted(columns, reverse=True)
    one, other = read_values(result, "jsw").to_numpy().reshape(2, 14)
    assert np.median(np.abs(other / one - 1)) < 0.03


def test_a_finger_beyond_the_frame_is_reported_missing_and_stays_so(finger, hand):
    little = finger.fit(hand).instances[3]
    edge = int(little.bones[2].mean[:, 1].max()) + 10
    result = finger.fit(alssm.Radiograph(hand.pixels[:, edge:]))
    corrected = finger.correct(result, [result.outlines[2].points[0] + 1])
    for each in (result, corrected, restore_result(dump_result(result))):
        rows = each.measurements.query("instance == 'right-little'")
        assert len(rows) == 6 and rows.value.isna().all() and rows.message.str.contains("(?i)missing").all()
        assert read_values(each, "jsw")["right-index"].notna().all()


@pytest.mark.parametrize(
    ("name", "folder", "bone", "limit"),
    [("knee", "knee", "femur", 1.3), ("finger", "mcp-test", "metacarpal", 1.5)],
)
def test_outlines_lie_near_human_labels(real_data, name, folder, bone, limit):
    model, errors = alssm.load_model(name), []
    for case in alssm.read_dataset(real_data / folder)[::4]:
        label = next(each for each in case.outlines if each.name == bone)
        image = case.read()
        errors.append(compare_outlines(model.fit(image).outlines, label, image.pixels.shape).distance)
    assert np.median(errors) < limit
