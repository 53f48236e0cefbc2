from pathlib import Path

import numpy as np
import pytest

from napari_alssm.io.dataset import Case
from napari_alssm.longitudinal.changes import find_baseline, group_visits, list_changes
from napari_alssm.quality.flags import Flag


def visit(name, value, sd=0.1, side=None, **changes):
    row = {"image": name, "instance": "finger", "joint": "MCP", "measure": "jsw", "value": value, "sd": sd}
    row |= {
        "unit": "mm",
        "spacing_source": "user",
        "model": "m",
        "method": "fit",
        "version": "1",
        "side": side,
        "flags": (),
    }
    case = Case(Path(name), side=side, subject="s", columns={"visit": name}, name=f"{name}-{side}")
    return case, [row | changes]


def changes(*series):
    return [row for row, _ in list_changes(series)]


@pytest.mark.parametrize(
    ("visits", "first"),
    [
        ("12 6 100", "6"),
        ("0 -3 0.5", "-3"),
        ("v10 v02 v9", "v02"),
        ("12months 1month 6months", "1month"),
        ("1y baseline 6m", "baseline"),
        ("post pre", "pre"),
        ("2021-1-05 2020-12-31 2021-01-04", "2020-12-31"),
        ("1y 6m", None),
        ("03/04/2020 01/02/2021", None),
        ("spring autumn", None),
    ],
)
def test_the_baseline_is_the_first_visit_or_is_not_guessed(visits, first):
    assert find_baseline(visits.split()) == first


def test_the_interval_holds_nine_tenths_of_true_changes():
    """The visits' errors are unequal, so neither their sum nor the larger alone would do."""
    rng = np.random.default_rng(1)
    truths = rng.uniform(-1, 0.2, 4000)
    rows = [
        changes(visit("12", 2 + truth + rng.normal(0, 0.4), sd=0.4), visit("0", rng.normal(2, 0.3), sd=0.3))[
            0
        ]
        for truth in truths
    ]
    lower, change, upper, sd = (
        np.array([row[key] for row in rows]) for key in ("lower", "change", "upper", "sd")
    )
    assert np.mean(truths < lower) == pytest.approx(0.05, abs=0.012)
    assert np.mean(truths > upper) == pytest.approx(0.05, abs=0.012)
    assert np.std((change - truths) / sd) == pytest.approx(1, abs=0.04)
    assert {row["baseline_visit"] for row in rows} == {"0"}


def test_a_tenth_of_unchanged_joints_exceed_the_noise():
    pairs = np.random.default_rng(0).normal(2, 0.1, (2000, 2)).tolist()
    exceeding = [
        changes(visit("0", first), visit("1", second))[0]["exceeds_noise"] for first, second in pairs
    ]
    assert np.mean(exceeding) == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize("key", ["unit", "spacing_source", "model", "method", "version"])
def test_unlike_values_are_never_subtracted(key):
    (row,) = changes(visit("0", 2.0), visit("1", 1.0, **{key: "other"}))
    assert row["status"] == "failed" and "change" not in row and key in row["message"]


def test_sides_are_followed_apart():
    rows = changes(
        visit("0", 2.0, side="left"),
        visit("1", 3.0, side="right"),
        visit("2", 2.5, side="left"),
        visit("2", 2.0, side="right"),
    )
    assert [(row["baseline_visit"], row["change"]) for row in rows] == [("0", 0.5), ("1", -1.0)]


def test_a_failed_or_repeated_baseline_is_not_replaced_by_a_guess():
    after_failure = changes(
        visit("0", None, joint="", measure="", flags=(Flag("not_facing", "failed", "value"),)),
        visit("1", 2.0),
        visit("2", 1.0),
    )
    repeated = changes(visit("0", 2.0), visit("0", 3.0), visit("1", 1.0))
    assert [row["status"] for row in after_failure + repeated] == ["failed"] * 3


def test_doubts_and_pixels_make_a_change_doubtful():
    (row,) = changes(visit("0", 2.0, flags=(Flag("metal", scope="film"),)), visit("1", 1.0))
    assert (row["status"], row["flag_codes"]) == ("review", "metal") and "At baseline" in row["message"]
    assert changes(visit("0", 2.0, unit="px"), visit("1", 1.0, unit="px"))[0]["status"] == "review"


def test_visits_are_grouped_by_subject_and_site():
    cells = [("a", "0", "index"), ("a", "0", "ring"), ("a", "1", "Index"), ("", "1", ""), ("b", "", "")]
    cases = [Case(Path(), subject=who, columns={"visit": when, "site": where}) for who, when, where in cells]
    assert group_visits(cases) == [[0, 2], [1]]
