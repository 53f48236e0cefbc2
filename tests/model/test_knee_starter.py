"""The knee starter's margin, rim and intervals: on exact phantoms, and against the OAI's readers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import napari_alssm as alssm
from napari_alssm.geometry.distance import find_nearest
from napari_alssm.io.dataset import find_cases
from napari_alssm.measure.joints import measure_samples

SPLIT = Path(__file__).parents[2] / "recipes" / "data" / "oai-split.csv"


@pytest.fixture(scope="module")
def knee():
    return alssm.load_model("knee")


@pytest.fixture(scope="module")
def phantom():
    return alssm.simulate_knee(9300, rim=3.5, spacing=0.2)


@pytest.fixture(scope="module")
def result(knee, phantom):
    return knee.fit(phantom.image)


def by_name(result):
    return {each.measure: each for each in result.measures}


@pytest.mark.parametrize("method", ["fit", "sample", "correct", "correct a stored result"])
def test_outlines_calipers_and_numbers_agree_on_the_true_margin(knee, phantom, result, method, tmp_path):
    if method == "sample":
        result = knee.sample(phantom.image)
    elif method != "fit":
        if "stored" in method:
            alssm.write_result(result, tmp_path / "knee.outlines.json")
            result = alssm.read_result(tmp_path / "knee.outlines.json")
        result = knee.correct(result, [phantom.outlines[0].points[40]])
    instance = result.instances[0]
    femur, tibia, rim = (each.mean for each in (*instance.bones, *instance.rims))
    for name, each in by_name(result).items():
        if name.startswith(("jsw", "rim")):
            assert each.value == pytest.approx(phantom.truth[f"tibiofemoral/{name}"], abs=0.25)
            assert 0.2 * np.linalg.norm(np.diff(each.segment, axis=0)) == pytest.approx(each.value)
            for end, curve in zip(
                each.segment, (tibia, rim if name == "rim_distance" else femur), strict=True
            ):
                assert abs(find_nearest(end[None], curve, False).distance[0]) < 0.05
            assert each.status == "ok"


def test_band_samples_and_intervals_have_one_spread(knee, phantom, result):
    instance = result.instances[0]
    curves = (*instance.bones, *instance.rims)
    for curve in curves:
        np.testing.assert_allclose(np.linalg.norm(curve.samples.std(axis=0), axis=1), curve.sd, rtol=0.2)
    samples, closed = ({each.name: getattr(each, key) for each in curves} for key in ("samples", "closed"))
    drawn = measure_samples(result.anatomy, samples, closed, appears_as=phantom.side, spacing=(0.2, 0.2))
    snapshots = []
    knee.sample(phantom.image, on_draws=snapshots.append)
    for name, each in by_name(result).items():
        assert each.sd == pytest.approx(drawn[f"tibiofemoral/{name}"].std(ddof=1))
        if name.startswith("jsw"):
            assert each.sd == pytest.approx(snapshots[-1].traces[f"tibiofemoral/{name}"].std(), rel=0.25)


@pytest.mark.parametrize("method", ["fit", "sample"])
def test_bone_on_bone_reads_zero(knee, method):
    phantom = alssm.simulate_knee(9301, gaps={"medial": -0.5}, spacing=0.2)
    least = by_name(getattr(knee, method)(phantom.image))["jsw_min_medial"]
    assert 0 <= least.value < 0.1 < least.upper
    assert "not_converged" not in [flag.code for flag in least.flags]


def test_a_blurred_plateau_gives_a_wider_interval_and_needs_review(knee, phantom, result):
    before = by_name(result)
    row, column = before["jsw_0.800"].segment[0].astype(int)
    pixels = phantom.image.pixels.astype(float)
    part = pixels[row - 18 : row + 30, column - 60 : column + 60]
    part[:] = np.linspace(part[0].mean(), part[-1].mean(), len(part))[:, None]
    after = by_name(knee.fit(alssm.Radiograph(pixels).with_spacing(0.2)))
    assert after["jsw_0.800"].sd > 2 * before["jsw_0.800"].sd and after["jsw_0.800"].status == "review"
    assert after["jsw_0.250"].sd == pytest.approx(before["jsw_0.250"].sd, rel=0.3)


def test_widths_agree_with_the_oais_readers(knee, real_data):
    """On a fifth of the test part, so the limits allow for chance. benchmarks/knee_widths.py uses it all."""
    names = set(pd.read_csv(SPLIT).query("split == 'test'").image[::5])
    cases = [case for case in find_cases([real_data / "knee-oai" / "images"]) if case.path.name in names]
    readings = pd.read_csv(real_data / "knee-oai" / "widths.csv").melt("image", var_name="measure").dropna()
    ours = pd.concat(knee.fit(case.read()).measurements for case in cases)
    rows = ours.merge(readings, on=["image", "measure"], suffixes=("", "_read"))
    rims, widths = rows[rows.measure == "rim_distance"], rows[rows.measure.str.startswith("jsw")]
    assert abs((widths.value - widths.value_read).mean()) < 0.08
    assert (widths.value - widths.value_read).abs().mean() < 0.27
    assert 0.84 < widths.value_read.between(widths.lower, widths.upper).mean() < 0.96
    assert rims.value.corr(rims.value_read) > 0.7
