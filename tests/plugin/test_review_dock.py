"""Reviewing a measured folder with real keys and clicks."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt, QTimer
from qtpy.QtGui import QWheelEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QFileDialog, QLabel, QLineEdit, QSpinBox

import napari_alssm as alssm
from napari_alssm.plugin.review.canvas import BAND, LINES
from napari_alssm.plugin.review.panel import open_review

LEFT, RIGHT, SHIFT = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton, Qt.KeyboardModifier.ShiftModifier
DOUBTFUL = [f"knee-{number:02}.png" for number in range(1, 21)]


@pytest.fixture(scope="module")
def measured(tiny_model, tmp_path_factory):
    """One sound film, then twenty in doubt. They are visits in threes, and the second also has metal."""
    films, knee = tmp_path_factory.mktemp("review") / "films", alssm.simulate_knee(3)
    films.mkdir()
    found, names = tiny_model.fit(replace(knee.image, side=None)), ["knee-00.png", *DOUBTFUL]
    for number, name in enumerate(names):
        Image.fromarray(knee.image.pixels + number).save(films / name, compress_level=0)
    rows = [f"{name},s{number // 3},{number % 3 * 12}m,0.3" for number, name in enumerate(names)]
    (films / "cases.csv").write_text("\n".join(["image,subject,visit,spacing_mm", *rows]))

    def fit(model, image, **_):
        flags = (alssm.Flag("unusual_shape"), alssm.Flag("metal", scope="film"))
        flags = flags[: {"knee-00.png": 0, "knee-01.png": 2}.get(image.name, 1)]
        return replace(found, image=image.name, instances=(replace(found.instances[0], flags=flags),))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(alssm.Model, "fit", fit)
        patch.setattr("napari_alssm.study.cohort.run.FEW_IMAGES", 99)
        alssm.measure_cohort(tiny_model, films, films.parent / "out", workers=1)
    return films.parent


class Reader:
    """Presses each key where the focus is, as a keyboard does."""

    def __init__(self, hands, folder, **options):
        self.hands, self.folder, self.canvas = hands, folder, hands.canvas
        self.panel = open_review(folder, hands.viewer, reader="first", **options)
        self.focus(hands.viewer.window._qt_window)
        self.wait()

    def focus(self, window):
        window.activateWindow()
        self.hands.qtbot.waitUntil(window.isActiveWindow)

    def wait(self):
        self.hands.qtbot.waitUntil(lambda: self.panel.idle, timeout=self.hands.patience)

    def press(self, key, modifier=Qt.KeyboardModifier.NoModifier):
        QTest.keyClick(QApplication.focusWidget() or QApplication.activeWindow(), key, modifier)
        self.wait()

    def place(self, point):
        camera = self.hands.camera
        down, across = (np.array(point) - camera.center[-2:]) * camera.zoom
        return QPoint(round(across + self.canvas.width() / 2), round(down + self.canvas.height() / 2))

    def click(self, point, button=LEFT):
        QTest.mouseClick(self.canvas, button, pos=self.place(point))
        self.wait()

    def measure(self, name="jsw_0.250"):
        return next(each for each in self.panel.work.joint.measures if each.measure == name)

    @property
    def film(self):
        return self.panel.work.film.case.name

    @property
    def words(self):
        labels = [each.text() for each in self.panel.findChildren(QLabel) if each.isVisible()]
        items = [self.panel.list.topLevelItem(n).text(0) for n in range(self.panel.list.topLevelItemCount())]
        return " ".join([*labels, *items, *(layer.name for layer in self.hands.viewer.layers)])

    def read_table(self):
        return pd.read_csv(self.folder / "joints.csv", keep_default_na=False).set_index("image")


@pytest.fixture
def out(measured, tmp_path):
    return shutil.copytree(measured, tmp_path / "study") / "out"


def fill_dialog(*texts):
    """Types into the next dialog's fields, and presses Enter."""

    def fill():
        dialog = QApplication.activeModalWidget()
        for field, text in zip(dialog.findChildren(QLineEdit), texts, strict=False):
            field.selectAll()
            QTest.keyClicks(field, text)
        for box in dialog.findChildren(QSpinBox):
            box.interpretText()
        QTest.keyClick(dialog, Qt.Key.Key_Return)

    QTimer.singleShot(50, fill)


def test_twenty_films_are_reviewed_in_twenty_key_presses(hands, out, monkeypatch):
    monkeypatch.setattr(alssm.Model, "fit", None)
    reader = Reader(hands, out)
    panel, window = reader.panel, hands.viewer.window._qt_window
    for widget in (panel.list, panel.card.numbers, panel.card.flags[1][1], panel.accept):
        assert widget.visibleRegion().boundingRect() == widget.rect()
    assert (window.width(), window.height()) == (1366, 768)
    assert "unlike those in training" in reader.words and f"{reader.measure().value:.2f} mm" in reader.words
    ends = [reader.place(end) for end in reader.measure("condylar_width").segment]
    assert (
        all(map(hands.canvas.rect().contains, ends))
        and abs(ends[0].x() - ends[1].x()) > 0.7 * hands.canvas.width()
    )

    layer_list = hands.viewer.window._qt_viewer.layers
    controls = [hands.canvas, panel.list, panel.selection, panel.blind, panel.undo, panel.bone, layer_list]
    for number, name in enumerate(DOUBTFUL):
        assert reader.film == name
        assert panel.canvas.layer.data[0, 0] == np.asarray(Image.open(out.parent / "films" / name))[0, 0]
        assert name == DOUBTFUL[-1] or panel.work.films.find(panel.work.entries[number + 1].case)
        controls[number % len(controls)].setFocus()
        reader.press("2" if number == 7 else "a")
    table = reader.read_table()
    assert list(table.review) == ["", *["accepted"] * 7, "rejected", *["accepted"] * 12]
    assert table.message["knee-08.png"] == "Rejected: poor film"
    assert table.flag_codes["knee-01.png"].startswith("metal") and "unusual_shape" not in "".join(
        table.flag_codes
    )
    assert "20 of 20 done" in reader.words and not hands.notifications


def test_a_click_corrects_and_everything_can_be_undone(hands, out, monkeypatch):
    other = hands.viewer.add_image(np.eye(9))
    reader = Reader(hands, out)
    panel, layers, before = reader.panel, hands.viewer.layers, reader.measure()
    assert not other.visible
    reader.press("h")
    assert not layers[BAND].visible and not layers[LINES].visible and panel.canvas.layer.visible
    edge = before.segment[before.segment[:, 0].argmin()] - (4, 0)
    reader.press("b")
    reader.click(edge)
    assert reader.measure().value - before.value == pytest.approx(4 * 0.3, abs=0.2)
    assert layers[LINES].visible and f"was {before.value:.2f}" in reader.words
    reader.click(edge, RIGHT)
    assert reader.measure().value == pytest.approx(before.value, abs=1e-3)
    reader.press("u")
    hands.stroke(hands.canvas, [QPointF(100, 100), QPointF(130, 120), QPointF(160, 140)])
    assert len(panel.work.joint.instance.anchors) == 1

    QTest.mouseClick(panel.card.flags[1][2], LEFT)
    assert "There seems to be metal" not in reader.words
    reader.press("a")
    fill_dialog("a blurred film, 1 of 2")
    reader.press("r")
    reader.focus(hands.viewer.window._qt_window)
    assert reader.film == "knee-03.png"
    reader.press("z", Qt.KeyboardModifier.ControlModifier)
    assert reader.film == "knee-02.png" and not panel.work.joint.is_rejected
    for _ in range(3):
        reader.press("u")
    assert reader.film == "knee-01.png" and reader.measure().value == before.value
    assert "There seems to be metal" in reader.words
    reader.press("a", SHIFT)

    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(out.parent / "log.csv"), ""))
    panel.commands["Export the log of actions…"].trigger()
    reader.wait()
    log = pd.read_csv(out.parent / "log.csv")
    assert set(log.reader) == {"first"} and "a blurred film, 1 of 2" in set(log.detail)
    hands.viewer.window.remove_dock_widget(panel)
    assert list(layers) == [other] and other.visible
    assert reader.read_table().review["knee-01.png"] == "accepted"
    assert "metal" not in reader.read_table().flag_codes["knee-01.png"]


def test_no_verdict_is_taken_on_a_film_that_is_not_shown_and_a_box_fits_anew(hands, out, monkeypatch):
    sound = alssm.read_result(out / "knee-00.outlines.json")
    monkeypatch.setattr(alssm.Model, "fit", lambda _, image, box: replace(sound, image=image.name))
    (out.parent / "films" / "knee-02.png").rename(out.parent / "gone.png")
    reader = Reader(hands, out)
    reader.press(Qt.Key.Key_Right)
    reader.press("a")
    assert "say where the images are" in reader.words and not reader.panel.canvas.layer.visible
    assert reader.panel.work.study.list_actions().empty

    reader.press(Qt.Key.Key_Right)
    hands.viewer.add_image(np.eye(9))
    reader.press("a")
    assert "not in view" in reader.words and reader.panel.work.study.list_actions().empty
    row = reader.panel.list.visualItemRect(reader.panel.list.currentItem())
    QTest.mouseClick(reader.panel.list.viewport(), LEFT, pos=row.center())
    reader.press("z")
    start, end = (
        reader.place(share * np.array(reader.panel.canvas.layer.data.shape)) for share in (0.05, 0.95)
    )
    QTest.mousePress(hands.canvas, LEFT, SHIFT, start)
    hands.send(hands.canvas, QEvent.Type.MouseMove, QPointF(end), held=LEFT)
    QTest.mouseRelease(hands.canvas, LEFT, SHIFT, end)
    reader.wait()
    (action,) = reader.panel.work.record.actions
    assert action.kind == "fit" and action.box is not None
    np.testing.assert_allclose(action.box, np.outer((0.05, 0.95), sound.image_shape).ravel(), atol=2)
    hands.viewer.close()
    assert "unusual_shape" not in reader.read_table().flag_codes["knee-03.png"]


def test_visits_zoom_together_flicker_and_tell_a_blinded_reader_nothing(hands, out):
    reader = Reader(hands, out)
    panel, visits = reader.panel, reader.panel.visits
    reader.press("v")
    reader.focus(visits)
    row = pd.read_csv(out / "changes.csv").query("image == 'knee-02.png' and measure == 'jsw_0.250'").iloc[0]
    assert [each.partition(":")[0] for each in visits.captions] == ["Visit 0m", "Visit 12m", "Visit 24m"]
    assert f"({row.lower:.2f} to {row.upper:.2f})".replace("-", "−") in visits.captions[2]
    panes, place = [pane for pane, _ in visits.panes], QPointF(40, 60)
    under, scale = panes[0].place().inverted()[0].map(place), panes[2].scale
    nothing = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False
    QApplication.sendEvent(panes[0], QWheelEvent(place, place, QPoint(), QPoint(0, 240), *nothing))
    assert panes[2].scale == pytest.approx(1.44 * scale)
    assert (panes[2].place().map(under) - place).manhattanLength() < 2
    reader.press("b")
    reader.press("f")
    assert panes[0].bone == "tibia" and [pane.isVisible() for pane in panes] == [True, False, False]
    hands.qtbot.waitUntil(lambda: panes[0].visit.visit.name == "12m")
    reader.press("f")

    QTest.mouseClick(panel.blind, LEFT, pos=QPoint(5, panel.blind.height() // 2))
    reader.wait()
    orders = set()
    assert [entry.case.name for entry in panel.work.entries] != DOUBTFUL
    for _ in range(5):
        assert visits.captions == ["Film A", "Film B", "Film C"]
        assert not any(text in reader.words for text in ("knee-", " mm", "12m"))
        orders.add(tuple(each.visit.name for each in visits.visits))
        reader.press("a")
    assert len(orders) > 1


def test_a_second_reader_gets_the_agreement_only_at_the_end(hands, out):
    reader = Reader(hands, out)
    panel, compare = reader.panel, reader.panel.commands["Agreement with the first reading"]
    reader.click(reader.measure().segment[0])
    for key in "aa1":
        reader.press(key)
    fill_dialog("second", "3")
    panel.commands["Second reading…"].trigger()
    reader.focus(hands.viewer.window._qt_window)
    reader.wait()
    assert sorted(entry.case.name for entry in panel.work.entries) == DOUBTFUL[:3]
    assert "0 of 3 done" in reader.words and panel.work.model is not None
    compare.trigger()
    assert "3 joints still wait" in reader.words
    for key in "aaa":
        assert not panel.work.record.actions
        reader.press(key)
    compare.trigger()
    reader.wait()
    assert "judged 3 joints, and gave 2 the same verdict" in panel.agreement.note.text()
    assert panel.agreement.agreement.measures[["count", "changed"]].iloc[0].tolist() == [2, 1]
    assert set(panel.work.study.list_actions().reader) == {"second"}


def test_the_workbench_takes_up_the_model_of_a_folders_results(hands, out, tiny_model):
    workbench = hands.dock("Workbench")
    hands.session.update(model=alssm.load_model("finger"), model_name="finger")
    workbench.navigator.open_study(out)
    hands.wait(lambda: hands.session.case is not None)
    assert hands.session.model.identifier == tiny_model.identifier
    assert workbench.open_step("Correct").add.isEnabled()
