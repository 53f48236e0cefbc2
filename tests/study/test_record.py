"""One record for an image: whatever users do to their files, their work stays and the tables agree."""

import errno
import json
import os
import shutil
import sys
import tempfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import napari_alssm as alssm
from napari_alssm.quality.flags import Flag, fail_with
from napari_alssm.study.summary import summarise_folder

KNEE = "tibiofemoral"


def widths(table, image):
    table = table if isinstance(table, pd.DataFrame) else pd.read_csv(table / "measurements.csv")
    return table[(table.image == image) & (table.measure == "jsw_0.250")].iloc[0]


def width(result):
    return next(each.value for each in result.measures if each.measure == "jsw_0.250")


@pytest.fixture(params=["beside", "output"])
def measure(request, images, model, tmp_path):
    """Measures the images, in a study of their folder or into an output folder, and gives the study."""

    def measure():
        if request.param == "output":
            alssm.measure_cohort(model, images, tmp_path / "out")
        study = alssm.open_study(tmp_path / "out" if request.param == "output" else images)
        study.fit_remaining(model)
        return study

    return measure


@pytest.fixture(scope="module")
def finger():
    return alssm.load_model("finger")


@pytest.fixture(scope="module")
def two_fingers(finger, tmp_path_factory):
    """An image of two fingers side by side, the first one's true outlines, and the fit."""
    phantom, path = (
        alssm.simulate_finger(3, angle=0, spacing=0.3),
        tmp_path_factory.mktemp("hand") / "hand.png",
    )
    pixels = phantom.image.pixels
    Image.fromarray(np.hstack([pixels, np.pad(pixels, [(0, 0), (150, 0)], "edge")])).save(path)
    result = finger.fit(alssm.read_radiograph(path))
    assert len(result.instances) == 2
    return path, phantom.outlines, result


@pytest.fixture
def hand(two_fingers, tmp_path):
    shutil.copy(two_fingers[0], tmp_path)
    study = alssm.open_study(tmp_path)
    return study, study.cases[0], *two_fingers[1:]


def test_measuring_into_a_dataset_changes_no_label(labelled_phantoms, model, tmp_path):
    folder = shutil.copytree(labelled_phantoms, tmp_path / "lab")
    for case in alssm.read_dataset(folder)[1:]:
        for outline in case.outlines:
            alssm.write_outlines(folder / "outlines" / outline.name / f"{case.path.stem}.pts", [outline])
        case.path.with_suffix(".outlines.json").unlink()
    before = alssm.read_dataset(folder)
    alssm.measure_cohort(model, folder, folder)
    assert len(list(folder.glob("images/*.outlines.json"))) == 4
    for one, other in zip(before, alssm.read_dataset(folder), strict=True):
        for label, now in zip(one.outlines, other.outlines, strict=True):
            np.testing.assert_array_equal(now.points, label.points)
    assert len(alssm.open_study(folder).list_examples()) == 4


@pytest.mark.parametrize("name", ["renamed.png", "sub/a.png", "b.png"])
def test_the_record_follows_the_content(images, measure, correct, name):
    study = measure()
    value = width(correct(study, study.cases[0]))
    (images / "sub").mkdir()
    (images / "b.png").rename(images / "spare.png")
    (images / "a.png").rename(images / name)
    (images / "spare.png").rename(images / ("a.png" if name == "b.png" else "b.png"))
    study = measure()
    table = study.tabulate()
    assert not study.store.notices
    assert (widths(table, name).value, widths(table, name).review) == (value, "corrected")
    assert table.query("review != ''").image.nunique() == 1


def test_a_replaced_image_is_measured_again_and_its_work_comes_back_with_it(images, measure, correct):
    study = measure()
    case = study.cases[0]
    value, original = width(correct(study, case)), case.path.read_bytes()
    study.accept(case)
    study.calibrate(case, (0.5, 0.5))
    shutil.copy(images / "b.png", case.path)
    assert case.read().spacing is None
    assert not study.tabulate().query("image == 'a.png'").value.any()
    with pytest.raises(alssm.InputError, match="no drawn or accepted"):
        study.list_examples()
    with pytest.raises(alssm.InputError, match="replaced"):
        study.reject(case, "right", KNEE, "too late")
    table = measure().tabulate()
    assert widths(table, "a.png").value == widths(table, "b.png").value and not table.accepted.any()

    case.path.write_bytes(original)
    row = widths(measure().tabulate(), "a.png")
    assert row.accepted and row.value == pytest.approx(0.5 * value)


def test_an_image_that_is_only_saved_again_keeps_its_work(images, measure, correct):
    study = measure()
    value = width(correct(study, study.cases[0]))
    Image.fromarray(np.array(Image.open(images / "a.png"))).save(images / "a.png", compress_level=0)
    assert widths(measure().tabulate(), "a.png").value == value


def test_each_action_has_its_reader_and_can_be_undone(measure, correct):
    folder = measure().folder
    first, second = (alssm.open_study(folder, reader=name) for name in ("one", "two"))
    case, tables = first.cases[0], [first.tabulate()]
    correct(first, case)
    tables.append(first.tabulate())
    second.accept(case)
    tables.append(first.tabulate())
    first.reject(case, first.read(case).latest.result.instances[0].name, KNEE, "rotated")
    for table in reversed(tables):
        second.undo(case)
        pd.testing.assert_frame_equal(first.tabulate(), table)
    with pytest.raises(alssm.InputError, match="nothing to undo"):
        first.undo(case)
    actions = first.read(case).actions
    assert [(each.kind, each.reader) for each in actions[:4]] == [
        ("correct", "one"), ("accept", "two"), ("reject", "one"), ("undo", "two"),
    ]  # fmt: skip
    assert abs(pd.Timestamp(actions[0].time) - pd.Timestamp.now("UTC")) < pd.Timedelta(minutes=10)


def test_a_box_leaves_the_other_fingers(hand, finger):
    study, case, _, result = hand
    study.save_fit(case, result)
    study.accept(case, joint=(result.instances[0].name, "PIP"))
    before, points = study.tabulate(), np.vstack([each.points for each in result.outlines[4:]])
    box = (*points.min(axis=0) - 5, *points.max(axis=0) + 5)
    study.save_fit(case, finger.fit(study.read_image(case), box=box), box=box)
    after = alssm.open_study(study.folder).tabulate()
    assert list(after.instance) == list(before.instance)
    pd.testing.assert_frame_equal(after[:6], before[:6])
    np.testing.assert_allclose(after.value[6:], before.value[6:], atol=1)


def test_accepting_is_for_one_joint_and_leaves_facts_about_the_film(hand, finger):
    study, case, _, result = hand
    flags = Flag("metal", scope="film"), Flag("unusual_shape")
    result = replace(result, instances=tuple(replace(each, flags=flags) for each in result.instances))
    name = result.instances[0].name
    study.accept(case, result, joint=(name, "MCP"))
    table = study.tabulate()
    chosen = (table.instance == name) & (table.joint == "MCP")
    assert list(table.accepted) == list(chosen) and study.standings[case.name].state == "review"
    assert set(table.flag_codes[chosen]) == {"metal"} and set(table.flag_codes[~chosen]) == {
        "metal;unusual_shape"
    }
    assert [each.name for each in alssm.read_dataset(study.folder)[0].outlines] == ["metacarpal"]
    study.answer(case, name, "MCP", "metal")
    assert list(study.tabulate().status == "ok") == list(chosen)

    # A point at another joint leaves this one as it was accepted, and a point at this one does not.
    for joint, accepted in (("DIP", True), ("MCP", False)):
        point = next(each.segment[0] for each in result.measures if each.joint == joint) + 2
        study.save_fit(case, finger.correct(result, [point]), result)
        now = study.tabulate()[chosen]
        assert now.accepted.all() == now.value.equals(table.value[chosen]) == accepted


def test_drawn_outlines_are_measured_and_a_part_is_not_accepted(images, labelled_phantoms):
    study, truth = alssm.open_study(images), alssm.read_dataset(labelled_phantoms)[0]
    case = study.cases[0]
    study.save_drawn(case, truth.outlines[:1])
    assert study.standings["a.png"].state == "review" and "tibia" in study.standings["a.png"].remark
    assert set(study.tabulate().flag_codes) == {"not_found"}
    study.save_drawn(case, truth.outlines)
    study.calibrate(case, truth.read().spacing)
    row = widths(study.tabulate(), "a.png")
    assert (study.standings["a.png"].state, row.method, row.status) == ("accepted", "drawn", "ok")
    exact = alssm.measure_outlines(
        alssm.load_anatomy("knee"), truth.outlines, appears_as=truth.side, spacing=truth.read().spacing
    )
    assert row.value == pytest.approx(exact[f"{KNEE}/jsw_0.250"], abs=1e-3) and np.isnan(row.sd)


def test_a_drawn_bone_is_measured_with_the_fitted_ones(hand):
    study, case, truth, result = hand
    first, lost = result.instances[0], Flag("not_found", details={"bone": "metacarpal"})
    study.save_fit(
        case,
        replace(
            result, instances=(replace(first, bones=first.bones[:3], flags=(lost,)), result.instances[1])
        ),
    )
    assert list(study.tabulate().message[4:6]) == ["Missing: metacarpal."] * 2
    study.save_drawn(case, [replace(truth[3], instance="")])
    table = study.tabulate()
    assert len(table) == 12 and set(table.status[:6]) == {"ok"}
    assert list(table.method[:6]) == ["fit/default"] * 4 + ["drawn"] * 2
    np.testing.assert_allclose(table.value, result.measurements.value, atol=1)
    np.testing.assert_array_equal(alssm.read_result(study.locate(case)).measurements.value, table.value)


def test_a_second_command_into_one_folder_is_refused(images, model, tmp_path):
    refusals = []

    def intrude(progress):
        if progress.stage.startswith("Measuring") and not refusals:
            with pytest.raises(alssm.InputError, match="Another command") as refusal:
                alssm.measure_cohort(model, images / "b.png", tmp_path / "out")
            refusals.append(refusal)

    assert alssm.measure_cohort(model, images, tmp_path / "out", progress=intrude).measured == 2
    assert refusals and alssm.measure_cohort(model, images, tmp_path / "out").measured == 0


def test_peoples_own_tables_pages_and_notes_are_kept(images, model, tmp_path):
    (out := tmp_path / "out").mkdir()
    for name in ("measurements.csv", "report.html", "changes.csv"):
        (out / name).write_text(f"my {name}")
    assert len(alssm.measure_cohort(model, images, out).notices) == 2
    edited = (out / "joints.csv").read_text() + "my row"
    (out / "joints.csv").write_text(edited)
    content = json.loads((out / "a.outlines.json").read_text()) | {"note": "see again"}
    content["outlines"][1]["remark"] = "faint"
    (out / "a.outlines.json").write_text(json.dumps(content, indent=2))
    for seed in (1, 2):
        assert alssm.measure_cohort(model, images, out, alssm.MeasureSettings(seed=seed)).measured == 2
    kept = {path.name: path.read_text() for path in (*out.glob("*.kept-*"), out / "changes.csv")}
    assert sorted(kept.values()) == sorted(
        ["my measurements.csv", "my report.html", "my changes.csv", edited]
    )
    content = json.loads((out / "a.outlines.json").read_text())
    assert (content["note"], content["outlines"][1]["remark"]) == ("see again", "faint")


def test_an_outline_that_is_deleted_from_the_file_leaves_its_joint_without_values(images, model, tmp_path):
    alssm.measure_cohort(model, images, out := tmp_path / "out")
    content = json.loads((out / "a.outlines.json").read_text())
    (out / "a.outlines.json").write_text(json.dumps(content | {"outlines": content["outlines"][:1]}))
    alssm.measure_cohort(model, images, out)
    assert np.isnan(widths(out, "a.png").value) and "deleted" in widths(out, "a.png").message


def test_rows_stay_while_the_images_are_away_and_can_be_pointed_to(
    images, model, correct, labelled_phantoms, tmp_path
):
    alssm.measure_cohort(model, images, out := tmp_path / "out")
    study = alssm.open_study(out)
    correct(study, study.cases[0])
    study.save_drawn(study.cases[1], alssm.read_dataset(labelled_phantoms)[1].outlines)
    study.update_tables()
    before = (out / "measurements.csv").read_bytes()
    moved = images.rename(tmp_path / "elsewhere")
    (moved / "a.png").rename(moved / "c.png")
    assert summarise_folder(out).failed == 0 and (out / "measurements.csv").read_bytes() == before
    with pytest.raises(alssm.InputError, match="where the images are"):
        alssm.open_study(out).read_image(study.cases[0])
    alssm.open_study(out, images=moved)
    assert [case.path for case in alssm.open_study(out).cases] == [moved / "c.png", moved / "b.png"]


def test_work_beside_the_images_is_used_or_else_named(images, model, correct, tmp_path):
    beside = alssm.open_study(images)
    beside.fit_remaining(model)
    value = width(correct(beside, beside.cases[0]))
    (images / "a.png").rename(images / "c.png")
    out = tmp_path / "out"
    assert not alssm.measure_cohort(model, images, out).notices
    assert (widths(out, "c.png").value, widths(out, "c.png").review) == (value, "corrected")

    beside = alssm.open_study(images)
    value = width(correct(beside, beside.cases[1], depth=5))
    assert not alssm.measure_cohort(model, images, out).notices and widths(out, "c.png").value == value
    review = alssm.open_study(out)
    review.accept(review.cases[1])
    correct(beside, beside.cases[1], depth=1)
    (notice,) = alssm.measure_cohort(model, images, out).notices
    assert "c.png" in notice and widths(out, "c.png").value == value


def test_nothing_above_the_input_folder_is_stored(images, model, correct, tmp_path, own_cache):
    other = shutil.copytree(images, tmp_path / "case-0982" / "films")
    (other / "a.png").write_bytes(b"damaged")
    (other / "b.outlines.json").write_text("{")
    out = tmp_path / "results" / "out"
    alssm.measure_cohort(model, [images, other], out)
    third = shutil.copytree(images, tmp_path / "case-0555" / "films")
    for given in (third, third / "a.png"):
        alssm.measure_cohort(model, given, out)
    study = alssm.open_study(out)
    correct(study, study.cases[0])
    study.update_tables()
    assert len({case.name for case in study.cases}) == 6 and all(case.path.exists() for case in study.cases)
    for path in out.rglob("*"):
        stored = path.relative_to(out).as_posix().encode() + (path.read_bytes() if path.is_file() else b"")
        assert b"case-0" not in stored and tmp_path.name.encode() not in stored


def test_joints_that_are_out_of_frame_are_no_doubt(finger, tmp_path):
    phantom = alssm.simulate_finger(3, angle=0)
    middle = int(phantom.outlines[2].points[:, 0].mean())
    Image.fromarray(phantom.image.pixels[middle : middle + 300]).save(tmp_path / "crop.png")
    summary = alssm.measure_cohort(finger, tmp_path / "crop.png", tmp_path / "out")
    joints = pd.read_csv(tmp_path / "out" / "joints.csv").fillna("")
    assert (summary.ok, list(joints.flag_codes)) == (1, ["out_of_frame", "out_of_frame", ""])
    assert alssm.open_study(tmp_path / "out").standings["crop.png"].state == "fitted"


def test_a_result_is_read_ready_to_correct_without_its_image(tiny_model, tmp_path):
    result = tiny_model.fit(alssm.simulate_knee(2).image)
    alssm.write_result(result, tmp_path / "a.json")
    again, point = alssm.read_result(tmp_path / "a.json"), result.outlines[0].points[100:101] + 3
    pd.testing.assert_frame_equal(again.measurements, result.measurements)
    corrected = tiny_model.correct(result, point)
    pd.testing.assert_frame_equal(
        tiny_model.correct(again, point).measurements, corrected.measurements, rtol=1e-4
    )
    alssm.write_result(corrected, tmp_path / "a.json")
    cleared = tiny_model.correct(alssm.read_result(tmp_path / "a.json"), [])
    np.testing.assert_allclose(cleared.measurements.value, result.measurements.value, rtol=1e-4)


def test_a_full_temporary_folder_does_no_harm_and_a_link_loop_is_one_sentence(
    images, model, tmp_path, monkeypatch
):
    def refuse():
        raise OSError(errno.ENOSPC, "No space left on device")

    (loop := tmp_path / "loop").symlink_to(loop)
    for out in (loop, loop / "below"):
        with pytest.raises(alssm.InputError, match="loop"):
            alssm.measure_cohort(model, images, out)
    model.fit(alssm.read_radiograph(images / "a.png"))
    monkeypatch.setattr(tempfile, "gettempdir", refuse)
    assert alssm.measure_cohort(model, images, tmp_path / "out").failed == 0


def test_values_follow_a_spacing_that_is_given_and_then_taken_away(images, measure, correct):
    study = measure()
    value = width(correct(study, study.cases[0]))
    for table, factor in (("image,spacing_mm\na.png,0.5\n", 0.5), ("image\na.png\n", 1)):
        (images / "cases.csv").write_text(table)
        study = measure()
        study.accept(study.cases[0])
        assert widths(study.tabulate(), "a.png").value == pytest.approx(factor * value)


def test_equal_images_keep_their_own_corrections_when_they_move(images, measure, correct):
    shutil.copy(images / "a.png", images / "b.png")
    study = measure()
    values = [width(correct(study, case, depth)) for case, depth in zip(study.cases, (2, 5), strict=True)]
    (images / "sub").mkdir()
    for name in ("a.png", "b.png"):
        (images / name).rename(images / "sub" / name)
    table = measure().tabulate()
    assert [widths(table, f"sub/{name}.png").value for name in "ab"] == values


def test_a_rejected_drawing_stays_rejected_once_it_has_a_side_and_a_fit(images, model, labelled_phantoms):
    study, truth = alssm.open_study(images), alssm.read_dataset(labelled_phantoms)[0]
    study.save_drawn(study.cases[0], [replace(each, instance="") for each in truth.outlines])
    study.reject(study.cases[0], "knee", KNEE, "rotated")
    (images / "cases.csv").write_text(f"image,side\na.png,{truth.side}\n")
    study = alssm.open_study(images)
    assert widths(study.tabulate(), "a.png").flag_codes == "rejected"
    study.fit_remaining(model)
    assert widths(study.tabulate(), "a.png").flag_codes == "rejected"
    study.restore(study.cases[0], truth.side, KNEE)
    assert widths(study.tabulate(), "a.png").review == "drawn"


def test_a_drawing_beside_a_finger_does_not_take_its_place(hand):
    study, case, truth, result = hand
    study.save_fit(case, result)
    before = study.tabulate()
    study.save_drawn(
        case, [replace(each, points=each.points + np.array([0, 70]), instance="thumb") for each in truth[2:]]
    )
    table = study.tabulate()
    pd.testing.assert_frame_equal(table[:12], before)
    assert table.query("instance == 'thumb' and joint == 'MCP'").value.notna().all()


def test_an_accepted_outline_that_is_edited_in_the_file_is_measured_as_drawn(measure):
    study = measure()
    study.accept(case := study.cases[0])
    before, content = widths(study.tabulate(), "a.png"), json.loads(study.locate(case).read_text())
    content["outlines"][0]["points"] = np.subtract(content["outlines"][0]["points"], (2, 0)).tolist()
    study.locate(case).write_text(json.dumps(content))
    row = widths(study.tabulate(), "a.png")
    assert (row.review, row.accepted) == ("drawn", False) and row.value == pytest.approx(
        before.value + 2, abs=0.1
    )


def test_a_renamed_image_keeps_its_labels_and_its_place_with_no_new_run(images, measure):
    study = measure()
    study.accept(study.cases[0])
    (images / "a.png").rename(images / "c.png")
    cases = (
        alssm.open_study(study.folder).list_examples()
        if study.store.is_output
        else alssm.read_dataset(images)
    )
    assert [case.path.name for case in cases] == ["c.png"]


def test_a_kept_failure_is_not_measured_over(images, measure, model, correct):
    study = measure()
    value = width(correct(study, case := study.cases[0]))
    study.save_fit(
        case, replace(study.read(case).latest.automatic, instances=(), flags=(fail_with("not_found", "No."),))
    )
    (images / "cases.csv").write_text("image,side\na.png,left\n")
    study = measure()
    study.undo(study.cases[0])
    assert widths(study.tabulate(), "a.png").value == value


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf_8_is_measured(images, measure):
    (images / "a.png").rename(images / os.fsdecode(b"caf\xe9.png"))
    assert widths(measure().tabulate(), r"caf\xe9.png").value > 0


def test_a_scripts_own_spacing_stays_with_its_result(images, model):
    fits = [model.fit(alssm.read_radiograph(images / f"{name}.png").with_spacing(0.25)) for name in "ab"]
    alssm.write_result(fits[0], images / "a.outlines.json")
    study = alssm.open_study(images)
    study.accept(study.cases[0])
    study.accept(study.cases[1], fits[1])
    table = alssm.open_study(images).tabulate()
    assert [widths(table, f"{name}.png").value for name in "ab"] == list(map(width, fits))
