"""The journey from a folder to a table, with the mouse and the keyboard."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from qtpy.QtCore import Qt, QThreadPool, QTimer
from qtpy.QtWidgets import QApplication, QFileDialog
from scipy import ndimage

import napari_alssm as alssm
from napari_alssm.geometry.distance import find_nearest
from napari_alssm.geometry.outline import resample
from napari_alssm.phantom.knee import simulate_knee
from napari_alssm.study.review.study import Study

CONTROL, SHIFT = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier


@pytest.fixture
def open_folder(hands, monkeypatch):
    def open_folder(folder, model=None):
        workbench = hands.dock("Workbench")
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(folder))
        hands.press(workbench["Study"].open)
        hands.session.update(model=model)
        return workbench

    return open_folder


def choose(choice, text):
    choice.setCurrentText(text)
    choice.activated.emit(choice.currentIndex())
    choice.textActivated.emit(text)


def distance(points, outline):
    return np.abs(find_nearest(np.atleast_2d(points), resample(outline, False, 1000), False).distance)


def states(folder):
    return [each.state for each in Study(folder).standings.values()]


def test_drawing_is_saved_at_every_click_and_survives_leaving(hands, open_folder, knees, labelled_knees):
    workbench, viewer = open_folder(knees), hands.viewer
    hands.session.image.translate = (30, -12)
    viewer.reset_view()
    femur, tibia = (each.points for each in alssm.read_dataset(labelled_knees)[0].outlines)
    panel = workbench.open_step("Delineate")
    choose(panel.anatomy, "knee")
    hands.press(panel.draw)
    clicks = resample(femur, False, 18)
    hands.click(*clicks)
    hands.key(Qt.Key.Key_Return)
    (saved,) = alssm.read_dataset(knees)[0].outlines
    assert (saved.name, saved.closed) == ("femur", False)
    np.testing.assert_allclose(saved.points, clicks, atol=1.5 * hands.pixel)
    smooth = viewer.layers["drawing, smoothed"].data[:, 0]
    assert distance(smooth, femur).mean() < 0.8 * distance(resample(clicks, False, 220), femur).mean()

    # The next bone is in hand. A crash now would keep its clicks, but they are not a label yet.
    hands.click(*resample(tibia, False, 12)[1:5])
    study = Study(knees)
    assert [len(each.points) for each in study.read_drawn(study.cases[0])] == [18, 4]
    hands.key(Qt.Key.Key_N)
    assert hands.session.case.name == study.cases[1].name
    assert len(viewer.layers["drawing"].data) == 0
    assert states(knees) == ["review", "new", "new"]
    assert [each.name for each in alssm.read_dataset(knees)[0].outlines] == ["femur"]

    hands.key(Qt.Key.Key_N, SHIFT)
    assert list(viewer.layers["drawing"].features["name"]) == ["femur", "tibia"]
    hands.press(panel.keep)
    assert states(knees) == ["accepted", "new", "new"]

    hands.press(panel.edit)
    hands.click(clicks[8])
    hands.drag(clicks[8], clicks[8] + (9, 0))
    moved = alssm.read_dataset(knees)[0].outlines[0].points[8]
    np.testing.assert_allclose(moved, clicks[8] + (9, 0), atol=1.5 * hands.pixel)

    viewer.layers.remove("drawing")
    hands.key(Qt.Key.Key_PageDown)
    assert len(alssm.read_dataset(knees)[0].outlines) == 2

    # A closed outline of a second instance, and then the dock is closed in the middle of another.
    hands.qtbot.keyClicks(panel.instance, "left")
    panel.closed.click()
    hands.press(panel.draw)
    hands.click((40, 40), (40, 90), (90, 90), (90, 40))
    hands.key(Qt.Key.Key_Return)
    hands.click((120, 40), (130, 60), (120, 80))
    viewer.window.remove_dock_widget(workbench)
    hands.wait()
    drawn = [
        (each.name, each.instance, each.closed, len(each.points)) for each in study.read_drawn(study.cases[1])
    ]
    assert drawn == [("femur", "left", True, 4), ("tibia", "left", False, 3)]
    assert "drawing" not in viewer.layers
    assert not hands.notifications


def test_correcting_on_a_moved_layer_with_non_square_pixels(hands, tiny_model):
    phantom, stretch = simulate_knee(3), np.array([1, 1.5])
    pixels = ndimage.affine_transform(
        phantom.image.pixels,
        1 / stretch,
        order=1,
        mode="nearest",
        output_shape=tuple((phantom.image.pixels.shape * stretch).astype(int)),
    )
    viewer, session, workbench = hands.viewer, hands.session, hands.dock("Workbench")
    viewer.add_image(pixels, scale=phantom.image.spacing / stretch, translate=(100, -30), units="mm")
    session.update(model=tiny_model)
    hands.press(workbench.open_step("Fit").run)
    assert "0.3 × 0.2 mm" in workbench.spacing.note.text()
    automatic = session.result
    width = next(each for each in automatic.measures if each.measure == "jsw_0.250")
    assert width.value == pytest.approx(phantom.truth["tibiofemoral/jsw_0.250"], abs=0.5)

    def shown():
        return viewer.layers["outlines"].data[0]

    panel = workbench.open_step("Correct")
    band = viewer.layers["90% band"].vertices.copy()
    on_femur = width.segment[np.argmin(width.segment[:, 0])]
    hands.press(panel.add)
    hands.click(on_femur - (4, 0))
    np.testing.assert_allclose(session.anchors, [on_femur - (4, 0)], atol=1.5 * hands.pixel)
    assert distance(session.anchors, shown()) < 0.5
    assert not np.array_equal(viewer.layers["90% band"].vertices, band)
    corrected = next(each for each in session.result.measures if each.measure == "jsw_0.250")
    assert corrected.value - width.value == pytest.approx(4 * 0.3, abs=0.4)

    first = session.anchors
    hands.press(panel.move_points)
    hands.drag(first[0], first[0] - (5, 0))
    assert distance(first[0] - (5, 0), shown()) < 1.5
    hands.key(Qt.Key.Key_Delete)
    np.testing.assert_allclose(shown(), automatic.outlines[0].points, atol=1e-3)
    for _ in range(2):
        hands.key(Qt.Key.Key_Z, CONTROL)
    np.testing.assert_array_equal(viewer.layers["edge points"].data, first)
    assert distance(first, shown()) < 0.5

    # A point nearer the femur moves the tibia if the user says that it lies on the tibia.
    hands.press(panel.clear)
    choose(panel.bone, "tibia")
    hands.press(panel.add)
    hands.click(np.add(on_femur, (4, 0)))
    assert distance(session.anchors, viewer.layers["outlines"].data[1]) < 1
    assert panel.accept.toolTip() == "Open a folder in the Study step first."


def test_a_damaged_image_is_reported_and_passed(hands, open_folder, knees):
    damaged = sorted((knees / "images").iterdir())[1]
    damaged.write_bytes(damaged.read_bytes()[:500])
    workbench = open_folder(knees)
    for _ in range(2):
        hands.press(workbench.navigator.next)
    assert [message.split()[0] for message in hands.notifications] == [damaged.name]
    assert workbench["Study"].list.topLevelItem(1).text(1) == "review"
    assert hands.session.case is hands.session.study.cases[2]


def test_a_box_says_which_of_two_knees_to_fit(hands, tiny_model):
    pixels = simulate_knee(3).image.pixels
    rows, columns = pixels.shape
    workbench = hands.dock("Workbench")
    hands.viewer.add_image(np.hstack([pixels, pixels]), scale=(0.3, 0.3), translate=(5, 50))
    hands.session.update(model=tiny_model)
    hands.press(workbench.open_step("Correct").box)
    for start in (0, columns):
        hands.drag((3, start + 3), (rows - 3, start + columns - 3))
        middles = [each.bones[0].mean[:, 1].mean() for each in hands.session.result.instances]
        assert start < middles[-1] < start + columns
        assert len(hands.viewer.layers["search box"].data) == 1


def test_fit_needs_no_model_and_follows_the_image(hands):
    panel = hands.dock("Fit")
    for name, phantom in (("knee", simulate_knee(3)), ("finger", alssm.simulate_finger(3))):
        hands.viewer.add_image(phantom.image.pixels)
        hands.press(panel.run)
        assert (hands.session.result.status, panel.models.choice.currentText()) == ("ok", name)
    choose(panel.models.choice, "knee")
    hands.wait()
    hands.press(panel.run)
    assert hands.session.result.status == "failed"


def test_a_review_reaches_an_output_folders_tables(hands, open_folder, knees, tiny_model, tmp_path):
    alssm.measure_cohort(tiny_model, knees / "images", tmp_path / "out")
    workbench = open_folder(tmp_path / "out", tiny_model)
    hands.runners.append(workbench.navigator.tabulator)
    hands.press(workbench.open_step("Correct").accept)
    table = pd.read_csv(tmp_path / "out" / "measurements.csv")
    assert set(table.image[table.review == "accepted"]) == {hands.session.case.name}


def test_trying_stores_nothing_until_it_is_kept_and_that_can_be_undone(hands, open_folder, knees, tiny_model):
    workbench, session = open_folder(knees, tiny_model), hands.session
    fit, panel = workbench.open_step("Fit"), workbench["Correct"]
    hands.press(fit.run)
    hands.press(workbench.open_step("Correct").accept)
    path, table = session.study.locate(session.case), session.study.tabulate()
    stored = path.read_bytes()

    session.update(model=alssm.load_model("finger"))
    hands.press(panel.add)
    hands.click(session.result.outlines[0].points[70] - (3, 0))
    assert path.read_bytes() == stored and session.result.model == tiny_model.identifier
    assert "not found" in hands.notifications[-1] and not len(hands.viewer.layers["edge points"].data)

    session.update(model=tiny_model)
    fit.preset.preset.value = "alssm"
    for choice in (workbench.trial.discard, workbench.trial.keep):
        hands.press(workbench.open_step("Fit").run)
        assert path.read_bytes() == stored and choice.isVisible()
        assert set(workbench["Results"].tabulate().method) == {"fit/alssm"}
        hands.press(choice)
        assert session.study.tabulate().equals(workbench["Results"].tabulate())
    assert set(session.study.tabulate().method) == {"fit/alssm"} and not choice.isVisible()
    hands.key(Qt.Key.Key_N)
    hands.key(Qt.Key.Key_PageUp)
    hands.press(workbench.open_step("Correct").undo)
    assert Study(knees).tabulate().equals(table) and session.result.method == "fit/default"


def test_a_box_leaves_the_other_knee_in_the_table(hands, open_folder, tmp_path):
    pixels = simulate_knee(3).image.pixels
    Image.fromarray(np.hstack([pixels, pixels[:, ::-1]])).save(tmp_path / "both.png")
    workbench = open_folder(tmp_path, alssm.load_model("knee"))
    hands.press(workbench.open_step("Fit").run)
    before = hands.session.study.tabulate()
    hands.press(workbench.open_step("Correct").box)
    hands.drag((3, 3), np.subtract(pixels.shape, 3))
    after, other = Study(tmp_path).tabulate(), before.instance == before.instance.iloc[-1]
    assert before.instance.nunique() == 2 and list(after.instance) == list(before.instance)
    assert after[other].equals(before[other]) and hands.session.record.verdicts.boxes


def test_from_a_fit_to_an_exported_table(hands, open_folder, knees, tiny_model, tmp_path, monkeypatch):
    (knees / "cases.csv").unlink()
    workbench, session, viewer = open_folder(knees, tiny_model), hands.session, hands.viewer
    hands.press(workbench["Study"].fit_all)
    assert "pixels" in workbench.spacing.note.text()
    in_pixels = session.result.measurements.set_index("measure")

    workbench["Study"].calibration.header.click()
    calibration = workbench["Study"].calibration.content
    hands.press(calibration.mark)
    hands.click((20, 20), (20, 220))
    calibration.size_mm.setValue(60)
    hands.press(calibration.apply)
    spacing = session.result.spacing[0]
    assert spacing == pytest.approx(0.3, rel=0.01)
    assert "your calibration" in workbench.spacing.note.text()

    panel = workbench.open_step("Correct")
    choose(panel.bone, "femur")
    hands.press(panel.add)
    hands.click(session.result.outlines[0].points[70] - (3, 0))
    corrected = session.result.measurements
    hands.press(panel.accept)
    hands.key(Qt.Key.Key_N)
    assert len(viewer.layers["edge points"].data) == 0
    hands.qtbot.keyClicks(panel.reason, "=rotated")
    hands.press(panel.reject)
    assert len(viewer.layers["widths"].data) == 0
    hands.key(Qt.Key.Key_PageUp)
    assert (session.joints[0].is_accepted, session.anchor_bones) == (True, ("femur",))
    assert len(viewer.layers["edge points"].data) == 1

    results = workbench.open_step("Results")
    results.table.sortByColumn(1, Qt.SortOrder.DescendingOrder)
    assert results.table.item(0, 0).text() == corrected.measure[corrected.value.idxmax()]
    hands.camera.center, hands.camera.zoom = (0, 500, 500), 1
    results.table.selectRow(5)
    middle = np.array(session.image.data_to_world(results.table.chosen.segment.mean(axis=0)))
    assert (
        np.abs(middle - hands.camera.center[1:]) * hands.camera.zoom
        < np.divide([hands.canvas.height(), hands.canvas.width()], 2)
    ).all()
    assert hands.camera.zoom > 4
    hands.press(results.copy)
    np.testing.assert_allclose(
        pd.read_csv(io.StringIO(QApplication.clipboard().text()), sep="\t").value, corrected.value
    )

    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "table.csv"), ""))
    results.export_study.click()
    hands.wait(lambda: not results.exporter.busy)
    first, second, third = (rows for _, rows in pd.read_csv(tmp_path / "table.csv").groupby("image"))
    np.testing.assert_allclose(first.value, corrected.value)
    automatic = first.set_index("measure").automatic_value
    assert automatic["jsw_0.250"] == pytest.approx(in_pixels.value["jsw_0.250"] * spacing, rel=1e-4)
    assert first.accepted.all()
    assert set(second.message) == {"Rejected: =rotated"}
    assert not third.accepted.any()
    assert "px" in set(third.unit)


@pytest.mark.parametrize(("answer", "kept"), [("Cancel", True), ("Use the fit's", False)])
def test_accept_asks_before_replacing_a_drawing(
    hands, open_folder, labelled_knees, tiny_model, tmp_path, answer, kept
):
    folder = shutil.copytree(labelled_knees, tmp_path / "knees")
    workbench = open_folder(folder, tiny_model)
    before = alssm.read_dataset(folder)[0].outlines[0].points
    hands.press(workbench.open_step("Fit").run)
    assert not hands.viewer.layers["drawing"].visible

    def reply():
        question = QApplication.activeModalWidget()
        next(each for each in question.buttons() if each.text().replace("&", "") == answer).click()

    panel = workbench.open_step("Correct")
    QTimer.singleShot(0, reply)
    hands.press(panel.accept)
    after = alssm.read_dataset(folder)[0].outlines[0].points
    np.testing.assert_allclose(after, before if kept else hands.session.result.outlines[0].points, atol=1e-3)
    assert bool(hands.session.record.verdicts.accepted) != kept


def test_edge_maps_are_shown_one_at_a_time_and_never_on_the_next_image(
    hands, open_folder, labelled_knees, tiny_model
):
    workbench = open_folder(labelled_knees, tiny_model)
    panel, image = workbench.open_step("Edge map"), hands.session.image

    def visible():
        return [each.name for each in hands.viewer.layers if type(each) is type(image) and each.visible][1:]

    hands.press(panel.run)
    assert visible() == ["edge map"]
    choose(panel.shown, "bone probabilities")
    assert visible() == ["femur probability", "tibia probability"]
    choose(panel.shown, "true potential")
    assert visible() == ["true potential"]
    np.testing.assert_allclose(hands.viewer.layers["true potential"].extent.world, image.extent.world)
    hands.key(Qt.Key.Key_N)
    assert visible() == []
    assert hands.session.image is image


def test_training_can_be_cancelled_and_ends_with_the_least_certain(
    hands, open_folder, tiny_dataset, tiny_model, tmp_path
):
    folder = shutil.copytree(tiny_dataset, tmp_path / "knees")
    for path in sorted((folder / "images").glob("*.outlines.json"))[5:]:
        path.unlink()
    for path in sorted((folder / "images").glob("*.png"))[7:]:
        path.unlink()
    workbench, session = open_folder(folder, tiny_model), hands.session
    panel = workbench.open_step("Train")
    hands.wait(panel.run.isEnabled)
    panel.carry_on.click()
    panel.run.click()
    hands.qtbot.waitUntil(lambda: len(panel.losses) > 1, timeout=hands.patience)
    hands.press(workbench.bars[-1].cancel)
    QThreadPool.globalInstance().waitForDone()
    hands.wait()
    assert session.model is tiny_model
    assert not session.study.list_models()

    train = panel._train
    panel._train = lambda *cases, **settings: train(*cases, **settings, steps=20)
    hands.press(panel.run)
    assert (
        alssm.load_model(folder / "knee-1.alssm").identifier
        == session.model.identifier
        != tiny_model.identifier
    )
    assert f"{session.model.card.error:.2f} px" in panel.note.text()
    assert list(panel.plot.axes[0].lines[0].get_ydata()) == panel.losses
    unlabelled = {case.name for case in session.study.cases[5:]}
    assert {panel.offer.item(row).text() for row in range(panel.offer.count())} == unlabelled
    hands.qtbot.mouseClick(
        panel.offer.viewport(),
        Qt.MouseButton.LeftButton,
        pos=panel.offer.visualItemRect(panel.offer.item(0)).center(),
    )
    hands.wait()
    assert session.case.name == panel.offer.item(0).text()


def test_a_new_anatomy_is_delineated_by_typing_its_bones_names(hands, open_folder, knees):
    workbench = open_folder(knees)
    panel = workbench.open_step("Delineate")
    for top, name in ((40, " left  clavicle"), (200, "rib")):
        hands.qtbot.keyClicks(panel.new_bone, name)
        hands.qtbot.keyClick(panel.new_bone, Qt.Key.Key_Return)
        hands.click((top, 40), (top, 140), (top + 60, 140), (top + 60, 40))
        hands.key(Qt.Key.Key_Return)
    hands.viewer.window.remove_dock_widget(workbench)

    panel = open_folder(knees).open_step("Delineate")
    hands.key(Qt.Key.Key_N)
    assert [panel.bone.itemText(n) for n in range(panel.bone.count())] == ["left clavicle", "rib"]
    (case,) = Study(knees).list_examples()
    assert [(each.name, each.closed) for each in case.outlines] == [("left clavicle", True), ("rib", True)]
    assert hands.session.anatomy is None and not hands.notifications
