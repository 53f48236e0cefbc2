"""The image's spacing: saying what it is, and setting it from an object of known size."""

from contextlib import suppress
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image
from qtpy.QtWidgets import QDoubleSpinBox

from napari_alssm.errors import InputError
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.plugin.layers.camera import look_at
from napari_alssm.plugin.layers.colours import COLOURS
from napari_alssm.plugin.layers.images import calibrate_layer, radiograph_from_layer
from napari_alssm.plugin.layers.overlay import is_ours
from napari_alssm.plugin.layers.result_layers import points_to_layer
from napari_alssm.plugin.state.runs import draw_result
from napari_alssm.plugin.state.session import Session
from napari_alssm.plugin.widgets.controls import NO_IMAGE, Button, Choice, Note, Panel, configure, row
from napari_alssm.study.record.schema import Film

MARKER = "marker"
_SOURCES = {
    "user": "your calibration",
    "calibrated": "calibrated in the header",
    "detector": "at the detector, so magnified",
    "film": "on the film, so magnified",
    "unknown-calibration": "from the header, calibration unknown",
}


class SpacingNote(Panel):
    """The spacing and its source. The result on screen follows any change of it."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.note = Note()
        self.column.setContentsMargins(0, 0, 0, 0)
        self.fill(self.note)

    def refresh(self, changed: set[str]) -> None:
        if "image" in changed:
            self.note.say("")
            if self.session.image is not None:
                self.session.image.events.scale.connect(self._on_scale)
                self._on_scale()

    def _on_scale(self, event: Any = None) -> None:
        self.session.in_turns("spacing", [self._describe])

    def _describe(self) -> None:
        session = self.session
        if session.image is None:
            return
        with suppress(InputError):  # said when the user tries to fit it
            image = radiograph_from_layer(session.image, session.viewer.layers)
            if image.spacing is None:
                self.note.say("No spacing: results are in pixels.")
            else:
                sizes = " × ".join(dict.fromkeys(f"{size:.4g}" for size in image.spacing))
                self.note.say(
                    f"{sizes} mm a pixel ({_SOURCES.get(image.spacing_source, image.spacing_source)})"
                )
            _follow_spacing(session, image)


def _follow_spacing(session: Session, image: Radiograph) -> None:
    """Bring the record to the layer's spacing. In a study, one that the user gave is stored."""
    if session.study is None or session.case is None:
        if (film := Film.model_validate(image)) == session.stored.film:
            return
        session.show(session.stored.update(film=film), session.trial)
    elif image.spacing is not None and not np.allclose(image.spacing, session.spacing or 0):
        session.show(
            session.study.calibrate(session.case, image.spacing), session.trial, spacing=image.spacing
        )
    else:
        return
    if session.result is not None:
        draw_result(session)


class CalibrationPanel(Panel):
    """`spacing_from_line` and `spacing_from_circle`, from points that the user places."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.kind = Choice("What lies in the image, at the level of the joint.")
        self.kind.addItems(["Line: click both ends", "Ball or coin: click its rim 3+ times"])
        self.kind.activated.connect(self._on_work)
        self.mark = Button("Mark", "Place points on the object.", self._mark)
        self.size_mm = configure(
            QDoubleSpinBox(), suffix=" mm", maximum=2000, toolTip="The line's length or the diameter."
        )
        self.size_mm.valueChanged.connect(self._on_work)
        self.apply = Button("Apply", "Set this image's spacing; its measurements follow.", self._apply)
        self.fill(row(self.kind, self.mark), row("True size", self.size_mm, self.apply))

    def refresh(self, changed: set[str]) -> None:
        if "leaving" in changed:
            self.session.overlay.empty(MARKER)
        count = len(self._points())
        self.mark.require((self.session.image is not None, NO_IMAGE))
        marked = (count >= 3, "Mark three or more points on the rim.")
        if self.kind.currentIndex() == 0:
            marked = (count == 2, "Mark exactly two points: the line's ends.")
        self.apply.require(marked, (self.size_mm.value() > 0, "Enter the object's true size."))

    def _points(self) -> np.ndarray:
        layer = self.session.overlay.layers.get(MARKER)
        return np.empty((0, 2)) if layer is None else layer.data

    def _mark(self) -> None:
        overlay = self.session.overlay
        assert overlay.image is not None
        radiograph_from_layer(overlay.image, overlay.viewer.layers)
        layer = overlay.put(
            points_to_layer(np.empty((0, 2)), overlay.image, MARKER, COLOURS[3]), for_editing=True
        )
        layer.events.data.connect(self._on_work)
        overlay.take_up(layer, "add")

    def _apply(self) -> None:
        # Imported here because the circle fit would be a third of the time that the dock takes to open.
        from napari_alssm.study.marker import spacing_from_circle, spacing_from_line

        session, layer = self.session, self.session.image
        assert isinstance(layer, Image)
        measure = (spacing_from_line, spacing_from_circle)[self.kind.currentIndex()]
        spacing = measure(self._points(), self.size_mm.value(), radiograph_from_layer(layer).spacing)
        session.runner.cancel()
        session.overlay.remove(MARKER)
        calibrate_layer(layer, spacing, [each for each in session.viewer.layers if not is_ours(each)])
        _follow_spacing(session, radiograph_from_layer(layer))
        look_at(session.viewer, layer)
        self.refresh(set())
