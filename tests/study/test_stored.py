"""What earlier releases stored, of phantoms, opens whole."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import napari_alssm as alssm
from napari_alssm.study.summary import summarise_folder

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def old(tmp_path):
    """Of release 0.2.0: a folder of knees with its export, and an output folder of fingers; both reviewed."""
    return shutil.copytree(STORED / "release-0.2.0", tmp_path / "old")


def check_table(now, then):
    """Every column that the earlier release wrote is as it was."""
    now, then = (each if isinstance(each, pd.DataFrame) else pd.read_csv(each) for each in (now, then))
    pd.testing.assert_frame_equal(now[then.columns].replace("", np.nan), then, check_dtype=False, rtol=1e-12)


def test_an_output_folder_of_0_1_0_opens_whole(tmp_path):
    out = shutil.copytree(STORED / "version-1-study", tmp_path / "study") / "out"
    study = alssm.open_study(out)
    assert {name: each.state for name, each in study.standings.items()} == {
        "1.png": "fitted",
        "2.png": "accepted",
    }
    accepted = study.read(study.cases[1]).latest
    assert len(accepted.result.anchors) == 1
    assert accepted.result.measures[0].value != accepted.automatic.measures[0].value
    summarise_folder(out)
    for name in ("measurements.csv", "changes.csv"):
        check_table(out / name, STORED / "version-1-study" / "out" / name)


@pytest.mark.parametrize("rewritten", [False, True])
def test_a_reviewed_folder_of_0_2_0_opens_whole(old, rewritten):
    study = alssm.open_study(old / "knees")
    for case in study.cases * rewritten:
        study.change(case, lambda record: record.update())
    study = alssm.open_study(old / "knees")
    check_table(study.tabulate(), old / "knees-export.csv")
    assert [each.state for each in study.standings.values()] == ["accepted", "fitted", "accepted", "review"]
    assert [(case.name, len(case.outlines)) for case in alssm.read_dataset(old / "knees")] == [
        ("0.png", 2),
        ("2.png", 2),
    ]
    first, _, third, fourth = map(study.read, study.cases)
    assert first.calibration == (0.6, 0.6) and first.latest.result.method == "fit/alssm"
    assert next(iter(first.verdicts.accepted.values())).result.anchor_bones == ("femur",)
    assert [each.name for each in third.replaced] == ["femur", "tibia"]
    assert [len(each.points) for each in fourth.drawn] == [3]


def test_corrections_of_0_2_0_keep_their_values_when_the_folder_is_measured_again(old):
    out, then = old / "out", pd.read_csv(old / "out" / "measurements.csv")
    # Accepting used to answer every flag, so the fact that one film shows metal comes back.
    metal = (then.image == "1.png") & then.value.notna()
    then.loc[metal, ["status", "message"]] = "review", "There seems to be metal on the bones."
    assert summarise_folder(out).ok == 2
    check_table(out / "measurements.csv", then)
    assert list(pd.read_csv(out / "measurements.csv").flag_codes[:4]) == ["out_of_frame"] * 4
    check_table(
        out / "changes.csv", pd.read_csv(out / "changes.kept-1.csv").drop(columns=["status", "message"])
    )

    assert alssm.measure_cohort("finger", old / "fingers", out).measured == 2
    reviewed = then.review.notna()
    check_table(pd.read_csv(out / "measurements.csv")[reviewed], then[reviewed])
    assert not [path for path in out.rglob("*") if path.is_file() and b"case-0417" in path.read_bytes()]


def test_points_of_0_2_0_can_be_applied_to_a_new_fit_and_the_old_values_come_back(old):
    out, then = old / "out", pd.read_csv(old / "out" / "measurements.csv")
    assert alssm.measure_cohort("finger", old / "fingers", out, reapply=True).measured == 4
    now = pd.read_csv(out / "measurements.csv").query("joint == 'MCP'")
    assert set(now.version) == {alssm.__version__} and not now.accepted.any()
    assert list(now.flag_codes.fillna("").str.contains("reapplied")) == list(now.image == "0.png")
    result = alssm.read_result(out / "0.outlines.json")
    assert np.linalg.norm(result.outlines[-1].points - result.anchors, axis=1).min() < 0.5
    assert alssm.measure_cohort("finger", old / "fingers", out, reapply=True).measured == 0
    study = alssm.open_study(out)
    study.undo(study.cases[0])
    check_table(study.tabulate()[:6].drop(columns="visit"), then[:6].drop(columns=["visit", "spacing_mm"]))


def test_a_result_that_0_2_0_wrote_is_read_and_says_why_it_cannot_be_corrected(old):
    result = alssm.read_result(old / "written.outlines.json")
    automatic = (
        pd.read_csv(old / "knees-export.csv").query("image == '0.png'").set_index("measure").automatic_value
    )
    assert result.measurements.set_index("measure").value["jsw_0.250"] == pytest.approx(
        automatic["jsw_0.250"], abs=1e-3
    )
    model = alssm.load_model("knee")
    with pytest.raises(alssm.InputError, match=r"no fit by this model|fit it again"):
        model.correct(result, result.outlines[0].points[:1])


@pytest.fixture
def reviewed(tmp_path):
    """Of release 0.3.0: two visits of two knees, reviewed by two readers, without the copy of the model."""
    return shutil.copytree(STORED / "release-0.3.0", tmp_path / "reviewed")


@pytest.mark.parametrize("has_images", [False, True])
def test_the_tables_of_0_3_0_come_again_from_its_records(reviewed, has_images):
    study = alssm.open_study(reviewed / "out", images=reviewed / "knees" if has_images else None)
    for case in study.cases * has_images:
        study.change(case, lambda record: record.update())
    summarise_folder(reviewed / "out")
    for name in ("measurements.csv", "joints.csv", "changes.csv", "progression.csv"):
        check_table(reviewed / "out" / name, STORED / "release-0.3.0" / "out" / name)
    assert not list(reviewed.rglob("*.kept-*"))


def test_what_readers_did_in_0_3_0_is_all_there_and_can_be_undone(reviewed):
    study = alssm.open_study(reviewed / "out", images=reviewed / "knees", reader="first")
    study.list_actions().to_csv(reviewed / "now.csv", index=False)
    check_table(reviewed / "now.csv", reviewed / "actions.csv")
    agreement = alssm.compare_readers(study, study.read_again("second", 4))
    check_table(agreement.measures, reviewed / "agreement.csv")
    before = study.tabulate().query("image == '1.png'")
    assert before.accepted.all() and (before.value != before.automatic_value).any()
    study.undo(study.cases[1])
    assert list(study.tabulate().query("image == '1.png'").value) == list(before.automatic_value)


def test_a_result_that_0_3_0_wrote_is_read_whole(reviewed):
    check_table(alssm.read_result(reviewed / "finger.outlines.json").measurements, reviewed / "finger.csv")
