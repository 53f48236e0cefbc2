"""Change between simulated films, against their exact outlines. Outlines are given, so no model is needed."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import napari_alssm as alssm
from napari_alssm.geometry.outline import normals, orient, resample
from napari_alssm.result import BonePosterior, Instance

MCP, MEDIAL = "MCP/jsw_mean", "tibiofemoral/jsw_0.250"


@cache
def finger(visit=0, seed=1, **options):
    return alssm.simulate_finger(seed, joint="MCP", gaps=1.8, side="right", visit=visit, **options)


@cache
def knee(visit=0, medial=4.0, rim=2.0, **options):
    return alssm.simulate_knee(1, gaps={"medial": medial}, rim=rim, side="right", visit=visit, **options)


def outline(phantom, error=0.0):
    """A result with the exact outlines, each grown by `error` pixels, and with an sd of half a pixel."""
    draws = np.random.default_rng(0).normal(0, 0.5, (len(phantom.outlines) + 1, 20, 1, 1))

    def bone(each, offsets):
        points = resample(orient(each.points), each.closed, 150)
        outwards = normals(points, each.closed)
        mean = points + error * outwards
        return BonePosterior(each.name, each.closed, mean, mean, mean + offsets * outwards, np.full(150, 0.5))

    bones, rims = (tuple(map(bone, curves, draws)) for curves in (phantom.outlines, phantom.rims))
    instance = Instance("one", bones, rims=rims, appears_as=phantom.side)
    return alssm.Result("", phantom.anatomy, (instance,), phantom.image.spacing, "user")


def follow(key, *phantoms, errors=(0, 0)):
    results = list(map(outline, phantoms, errors))
    table = alssm.measure_change("", [each.image for each in phantoms], results=results).changes
    return table[table.joint + "/" + table.measure == key].iloc[0]


def test_a_knee_that_stays_bone_on_bone_has_no_change_but_an_interval():
    row, usual = (follow(MEDIAL, knee(0, gap), knee(1, gap)) for gap in (-1.5, 4.0))
    assert row.change == 0 and row.sd == pytest.approx(usual.sd, rel=0.3)


def redraw(phantom, factors, tone=lambda pixels: pixels):
    """The phantom's film stretched by (rows, columns); a negative factor mirrors it."""
    shape = np.array(phantom.image.pixels.shape)
    size, shift = (shape * np.abs(factors)).astype(int), (shape - 1) * (np.array(factors) < 0)
    pixels = ndimage.affine_transform(
        phantom.image.pixels.astype(float), np.diag(np.divide(1, factors)), shift, size, mode="nearest"
    )
    outlines = tuple(replace(each, points=(each.points - shift) * factors) for each in phantom.outlines)
    return replace(phantom, image=replace(phantom.image, pixels=tone(pixels)), outlines=outlines)


@settings(max_examples=6)
@given(st.integers(0, 999), st.floats(-1, 1.8), st.floats(-40, 40))
def test_any_narrowing_comes_out_whole_though_an_outline_is_off(seed, narrowing, angle):
    """The later outlines are 0.21 mm too close, which subtraction would report as a change."""
    first, second = finger(seed=seed), finger(1, seed, narrowing=narrowing, angle=angle)
    row = follow(MCP, first, second, errors=(0, 0.7))
    assert row.change == pytest.approx(second.truth[MCP] - first.truth[MCP], abs=0.05)
    assert set(row.flag_codes.split(";")) <= {"", "overlap"}


@pytest.mark.parametrize("medial", [3.0, 0.0])
def test_a_knees_narrowing_and_its_collapse_come_out_whole(medial):
    first, second = knee(), knee(1, medial)
    row = follow(MEDIAL, first, second, errors=(0.3, -0.3))
    assert row.change == pytest.approx(second.truth[MEDIAL] - first.truth[MEDIAL], abs=0.08)
    assert row.exceeds_noise


def test_swapping_the_visits_changes_only_the_sign():
    pair = finger(), finger(1, narrowing=0.3, magnification=1.1)
    forth, back = follow(MCP, *pair), follow(MCP, *pair[::-1])
    np.testing.assert_allclose(
        [back.change, back.lower, back.scale], [-forth.change, -forth.upper, 1 / forth.scale]
    )


def test_magnification_is_taken_out_reported_and_flagged():
    row = follow(MEDIAL, knee(magnification=1.05), knee(1, magnification=1.2))
    assert row.value - row.baseline_value > 0.6
    assert (row.change, row.scale) == (pytest.approx(0, abs=0.05), pytest.approx(1.2 / 1.05, abs=0.003))
    assert (row.status, row.flag_codes) == ("review", "magnification")


def test_another_detector_tone_curve_and_a_flipped_film_change_nothing():
    first, second = finger(), finger(1, narrowing=0.4, spacing=0.1, log_mapped=True)
    row = follow(MCP, first, redraw(second, (1, -1)))
    assert row.change == pytest.approx(second.truth[MCP] - first.truth[MCP], abs=0.04)
    assert (row.status, row.scale) == ("ok", pytest.approx(1, abs=0.01))


def test_pixels_that_are_not_square_and_a_negative_change_nothing():
    first, second = finger(), finger(1, narrowing=0.4)
    wide = redraw(second, (1, 1.5), np.negative)
    result = replace(outline(wide), spacing=(0.15, 0.1))
    result = replace(result, instances=(replace(result.instances[0], inverted=True),))
    table = alssm.measure_change("", [first.image, wide.image], results=[outline(first), result]).changes
    assert set(table.status) == {"ok"} and np.allclose(table.change, -0.39, atol=0.03)


def test_a_bone_that_turned_and_a_rim_that_moved_are_flagged():
    assert follow(MCP, finger(), redraw(finger(1), (0.9, 1))).flag_codes == "positioning"
    assert follow(MEDIAL, knee(), knee(1, rim=5.0)).flag_codes == "positioning"
    assert follow(MEDIAL, knee(), knee(1, rim=3.0)).status == "ok"


def test_another_persons_joint_and_a_copy_of_the_film_are_noticed():
    strangers = [follow(MCP, finger(size=1), finger(seed=seed, size=1)) for seed in range(2, 8)]
    assert {row.status for row in strangers} == {"review"}
    assert sum(row.flag_codes == "different_joint" for row in strangers) >= 5
    assert follow(MCP, finger(), finger()).flag_codes == "same_image"
    assert follow(MCP, finger(), redraw(finger(), (1.02, 1.02), np.sqrt)).flag_codes == "same_image"
    assert follow(MCP, finger(), finger(1)).status == "ok"


def test_a_blank_film_gives_the_subtraction_and_no_error():
    blank = replace(finger(1), image=replace(finger(1).image, pixels=np.zeros(finger(1).image.pixels.shape)))
    row = follow(MCP, finger(), blank)
    assert row.status == "review" and row.change == pytest.approx(row.value - row.baseline_value, abs=0.05)


def test_dated_visits_in_any_order_give_the_yearly_rate():
    films = [finger(2, narrowing=0.6), finger(), finger(1, narrowing=0.2)]
    dates = ["2023-01-01", "2020-01-01", "2021-01-01"]
    followed = alssm.measure_change(
        "", [each.image for each in films], dates, results=list(map(outline, films))
    )
    assert list(followed.changes.days) == [1096, 1096, 366, 366]
    truth = (films[0].truth[MCP] - films[1].truth[MCP]) / 3
    assert followed.progression.set_index("measure").rate["jsw_mean"] == pytest.approx(truth, abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.png"], "at least two images"),
        ([np.eye(9)], "at least two images"),
        ([[np.eye(9)]], "at least two images"),
        ([[np.eye(9)] * 2, ["0"]], "one visit for each"),
        ([[np.eye(9)] * 2, ["0", "0"]], "must differ"),
    ],
)
def test_bad_input_is_refused_in_words(arguments, message):
    with pytest.raises(alssm.InputError, match=message):
        alssm.measure_change("finger", *arguments)
