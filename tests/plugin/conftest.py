"""A real napari window, and a user's hands on it."""

import shutil

import numpy as np
import pytest
from napari.utils.notifications import notification_manager
from qtpy.QtCore import QEvent, QPointF, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtWidgets import QApplication

from napari_alssm.phantom.dataset import write_phantoms
from napari_alssm.plugin.layers.camera import get_camera
from napari_alssm.plugin.state.session import Session

LEFT, NONE = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
PATIENCE = 25_000
"""Milliseconds."""


class Hands:
    """Sends Qt's mouse and key events to the canvas, at pixels of the image in hand."""

    def __init__(self, viewer, qtbot):
        self.viewer, self.qtbot, self.session = viewer, qtbot, Session.of(viewer)
        self.canvas = viewer.window._qt_viewer.canvas.native
        self.camera = get_camera(viewer)
        self.runners, self.patience = [], PATIENCE
        self._earlier = len(notification_manager.records)

    @property
    def notifications(self):
        return [each.message for each in notification_manager.records[self._earlier :]]

    @property
    def pixel(self):
        """How many image pixels a screen pixel covers at most, which limits how exact a click is."""
        return 1 / (self.camera.zoom * min(self.session.image.scale))

    def dock(self, name):
        dock, panel = self.viewer.window.add_plugin_dock_widget("napari-alssm", name)
        self.runners += [panel.models.loader, *([panel.navigator.loader] if name == "Workbench" else [])]
        self.qtbot.waitExposed(dock)
        return panel

    def wait(self, condition=lambda: True):
        def settled():
            return condition() and self.session.idle and not any(each.busy for each in self.runners)

        for _ in range(2):
            self.qtbot.wait(40)
            self.qtbot.waitUntil(settled, timeout=PATIENCE)

    def press(self, button):
        assert button.isEnabled(), button.toolTip()
        self.qtbot.mouseClick(button, LEFT)
        self.wait()

    def send(self, widget, kind, place, button=NONE, held=NONE):
        event = QMouseEvent(
            kind, place, widget.mapToGlobal(place), button, held, Qt.KeyboardModifier.NoModifier
        )
        QApplication.sendEvent(widget, event)
        self.qtbot.wait(25)  # napari thins out mouse moves that come faster

    def stroke(self, widget, places):
        self.send(widget, QEvent.Type.MouseMove, places[0])
        self.send(widget, QEvent.Type.MouseButtonPress, places[0], LEFT, LEFT)
        for place in places[1:]:
            self.send(widget, QEvent.Type.MouseMove, place, NONE, LEFT)
        self.send(widget, QEvent.Type.MouseButtonRelease, places[-1], LEFT)

    def click(self, *points):
        for point in points:
            self.stroke(self.canvas, [self._on_screen(point)])
        self.wait()

    def drag(self, start, end):
        self.stroke(self.canvas, [self._on_screen(point) for point in np.linspace(start, end, 4)])
        self.wait()

    def key(self, key, modifier=Qt.KeyboardModifier.NoModifier):
        self.qtbot.keyClick(self.canvas, key, modifier)
        self.wait()

    def _on_screen(self, point):
        camera = self.camera
        down, across = (np.array(self.session.image.data_to_world(point)) - camera.center[-2:]) * camera.zoom
        return QPointF(round(across + self.canvas.width() / 2), round(down + self.canvas.height() / 2))


@pytest.fixture
def hands(make_napari_viewer, qtbot):
    viewer = make_napari_viewer(show=True)
    viewer.window.resize(1366, 768)
    hands = Hands(viewer, qtbot)
    yield hands
    hands.wait()


@pytest.fixture(scope="session")
def labelled_knees(tmp_path_factory):
    return write_phantoms(tmp_path_factory.mktemp("plugin") / "knees", "knee", 3, seed=7)


@pytest.fixture
def knees(labelled_knees, tmp_path):
    """A folder of the same knees without their labels."""
    ignored = shutil.ignore_patterns("*.outlines.json", "outlines", "masks")
    return shutil.copytree(labelled_knees, tmp_path / "knees", ignore=ignored)
