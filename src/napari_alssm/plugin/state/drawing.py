"""The Shapes layer that a person outlines bones in, saved at every click."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Shapes
from qtpy.QtCore import QObject, QTimer, Signal

from napari_alssm.anatomy.definition import Anatomy
from napari_alssm.geometry.fourier import LANDMARKS, smooth_outline
from napari_alssm.geometry.outline import Outline
from napari_alssm.plugin.layers.colours import bone_colour
from napari_alssm.plugin.layers.outlines import outlines_from_layer, outlines_to_layer
from napari_alssm.plugin.layers.overlay import is_refilling, is_users_edit, set_visible
from napari_alssm.plugin.layers.result_layers import curves_to_layer
from napari_alssm.plugin.state.jobs import notifying
from napari_alssm.plugin.state.session import Session
from napari_alssm.study.record.drawing import mark_unfinished

DRAWING, SMOOTH = "drawing", "drawing, smoothed"


class Drawing(QObject):
    """The drawing on one image of a study, and its smoothed curves.

    It is bound to that image's case, so nothing that happens later can save it under another.
    """

    finished = Signal()

    def __init__(self, session: Session, names: Sequence[str]) -> None:
        super().__init__()
        assert session.study is not None and session.case is not None
        self.session, self.overlay, self.names = session, session.overlay, names
        self._study, self._case = session.study, session.case
        self.outlines = list(session.drawn)
        self.anatomy: Anatomy | None = None
        self.layer: Shapes | None = None
        self.in_progress = self._unsaved = False
        self._soon = QTimer(self)
        self._soon.setSingleShot(True)
        self._soon.setInterval(30)
        self._soon.timeout.connect(self._update)

    def show(self) -> Shapes:
        """Put the outlines in the viewer, unless they are there."""
        if self.layer is None or self.layer not in self.overlay.viewer.layers:
            assert self.overlay.image is not None
            data, options, kind = outlines_to_layer(self.outlines, name=DRAWING)
            width = max(self.overlay.image.data.shape) / 500
            options |= {"edge_color": self._colour(self.outlines), "edge_width": width, "opacity": 0.6}
            self.in_progress = False
            self.layer = self.overlay.put((data, options, kind), for_editing=True)
            self.layer.current_edge_width, self.layer.current_face_color = width, "transparent"
            self.layer.events.data.connect(self._on_data)
            self.layer.events.set_data.connect(self._on_move)
            self.layer.mouse_drag_callbacks.append(self._on_click)
            self.session.in_turns("smooth", [self._show_smooth])
        return self.layer

    def begin(self, name: str, instance: str, closed: bool) -> None:
        """Make the next clicks an outline of this bone."""
        layer = self.show()
        self._show_smooth()
        layer.mode = "pan_zoom"
        self.name_next(name, instance)
        self.overlay.take_up(layer, "add_polygon" if closed else "add_polyline")

    def name_next(self, name: str, instance: str) -> None:
        """Name the next shape, whichever of napari's tools draws it."""
        layer = self.show()
        layer.selected_data = set()
        layer.feature_defaults = {"name": name, "instance": instance, "status": "ok"}
        layer.current_edge_color = bone_colour(name, self.names)

    def rename_selected(self, name: str, instance: str) -> None:
        layer = self.show()
        features = layer.features.astype(object)
        features.loc[sorted(layer.selected_data), ["name", "instance"]] = name, instance
        layer.features = features
        layer.edge_color = self._colour(outlines_from_layer(layer))
        self._unsaved = True
        self._update()

    def close(self) -> None:
        """Save what is unsaved, and let go of the layer."""
        self.save()
        self._soon.stop()
        if self.layer is not None:
            self.layer.events.data.disconnect(self._on_data)
            self.layer.events.set_data.disconnect(self._on_move)
            self.layer.mouse_drag_callbacks.remove(self._on_click)
            if self.layer in self.overlay.viewer.layers:  # an older napari cannot set a removed layer's mode
                self.layer.mode = "pan_zoom"
            self.layer = None

    def save(self) -> None:
        if not self._unsaved:
            return
        self._unsaved, self.outlines = False, self._read(with_cursor=False)
        with notifying():
            record = self._study.save_drawn(self._case, self.outlines, self.anatomy)
            if self.session.case is self._case:
                self.session.show(record, self.session.trial)
        if self.session.case is self._case:
            self.session.update(drawn=self.outlines)

    def _read(self, with_cursor: bool) -> list[Outline]:
        """What is drawn. While an outline is in progress, its last vertex is only the cursor."""
        assert self.layer is not None
        outlines = outlines_from_layer(self.layer)
        if self.in_progress and outlines:
            points = np.asarray(self.layer.data[-1], float)[: None if with_cursor else -1]
            closed = self.layer.mode.startswith("add_polygon") and len(points) > 2
            outlines[-1] = replace(outlines[-1], points=points, closed=closed)
        count = len(outlines)
        return [
            mark_unfinished(each)
            if len(each.points) < 3 or (self.in_progress and number == count - 1)
            else each
            for number, each in enumerate(outlines)
            if len(each.points) > 1
        ]

    def _on_data(self, event: Any) -> None:
        if is_refilling(event.source):
            return
        action = str(event.action)
        if action == "added" and self.in_progress:
            self.session.in_turns("next bone", [self.finished.emit])
        if action in ("adding", "added"):
            self.in_progress = action == "adding"
        self._unsaved |= is_users_edit(event)
        self._soon.start()

    def _on_click(self, layer: Shapes, event: Any) -> Iterator[None]:
        """napari has no event for a new vertex of an outline in progress."""
        yield
        while event.type == "mouse_move":
            yield
        self._unsaved |= self.in_progress
        self._soon.start()

    def _on_move(self, event: Any) -> None:
        if not self._soon.isActive() and not is_refilling(event.source):
            self._soon.start()

    def _update(self) -> None:
        self.save()
        self._show_smooth()

    def _show_smooth(self) -> None:
        if self.layer is not None and self.layer in self.overlay.viewer.layers:
            outlines = [
                each for each in self._read(with_cursor=True) if len(np.unique(each.points, axis=0)) > 2
            ]
            smooth = [
                replace(each, points=smooth_outline(each.points, each.closed, 2 * LANDMARKS))
                for each in outlines
            ]
            set_visible(self.overlay.put(curves_to_layer(smooth, self.names, SMOOTH)), self.layer.visible)

    def _colour(self, outlines: Sequence[Outline]) -> list[str] | str:
        return [
            bone_colour(each.name, self.names) for each in outlines if len(each.points) >= 2 + each.closed
        ] or "white"
