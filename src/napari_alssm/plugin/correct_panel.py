"""The Correct step: points on the true edge, a box to look in, and the verdict."""

from typing import Any, Literal

import numpy as np
from napari.components import ViewerModel
from napari.layers import Points, Shapes
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLineEdit, QMessageBox

from napari_alssm.plugin.layers.colours import COLOURS
from napari_alssm.plugin.layers.overlay import is_users_edit
from napari_alssm.plugin.layers.result_layers import points_to_layer
from napari_alssm.plugin.state.runs import draw_result, run_correction, run_fit
from napari_alssm.plugin.widgets.controls import (
    BUSY,
    NO_IMAGE,
    NO_MODEL,
    NO_RESULT,
    NO_STUDY,
    Button,
    Choice,
    Note,
    Panel,
    configure,
    row,
)
from napari_alssm.plugin.widgets.tables import format_unit, format_value
from napari_alssm.result import Result
from napari_alssm.study.review.study import HasDrawnOutlines

POINTS, BOX = "edge points", "search box"
FAILED = "The fit failed: draw a box round the joint."


class CorrectPanel(Panel):
    """`Model.correct`, and a study's `accept` and `reject`."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self._joints: list[tuple[str, str]] = []
        self.add = Button("Add points", "Click where the edge truly is.", lambda: self._take_points("add"))
        self.move_points = Button(
            "Move", "Drag a point, or select it and press Delete.", lambda: self._take_points("select")
        )
        self.undo = Button("Undo", "Take back the last change of points (Ctrl+Z).", self._undo, repeats=True)
        self.clear = Button(
            "Clear", "Go back to the automatic result.", lambda: self.set_anchors(np.empty((0, 2)))
        )
        self.box = Button(
            "Look in a box", "Drag a box round the joint, and it is fitted there.", self._take_box
        )
        self.no_box = Button("Remove box", "Look in the whole image again.", lambda: self._set_box(None))
        self.bone = Choice("In a narrow joint, say which bone's edge you are pointing at.")
        self.note = Note()
        self.joint = Choice("The joint to reject.")
        self.joint.activated.connect(self._on_work)
        self.reason = configure(
            QLineEdit(), placeholderText="reason", toolTip="Why this joint cannot be measured."
        )
        self.reason.textChanged.connect(self._on_work)
        self.reject = Button("Reject", "Leave this joint without values, or take that back.", self._reject)
        self.accept = Button(
            "Accept", "Keep these values, and train on these outlines; or take that back.", self._accept
        )
        self.fill(
            row(self.add, self.move_points, self.undo, self.clear),
            row("New points lie on", self.bone),
            row(self.box, self.no_box),
            self.note,
            row(self.joint, self.reason, self.reject),
            self.accept,
        )

    def set_anchors(self, anchors: np.ndarray) -> None:
        """Correct the result with these (N, 2) pixels. New ones lie on the chosen bone."""
        session, chosen = self.session, self.bone.currentText() if self.bone.currentIndex() else None
        bones = session.anchor_bones
        if len(anchors) != len(bones):  # else some were only moved
            known = dict(zip(map(tuple, session.anchors), bones, strict=False))
            bones = tuple(known.get(tuple(point), chosen) for point in anchors)
        session.set_anchors(anchors, bones)
        run_correction(session)

    def refresh(self, changed: set[str]) -> None:
        session, result = self.session, self.session.result
        if changed & {"anchors", "box"}:
            session.in_turns("corrections", [self._show_points, self._show_box])
        if "model" in changed:
            self.bone.offer(
                ["the likeliest bone", *(session.model.anatomy.bone_names if session.model else ())]
            )
        if "result" in changed:
            self._joints = (
                list(dict.fromkeys((each.instance, each.joint) for each in result.measures)) if result else []
            )
            several = result is not None and len(result.instances) > 1
            self.joint.offer([" ".join(key) if several else key[1] for key in self._joints])
        found = (result, NO_RESULT), (result and result.instances, FAILED)
        missing = self.add.require(*found, (session.model, NO_MODEL))
        points = (len(session.anchors), "There are no points.")
        self.move_points.require((session.model, NO_MODEL), points)
        self.clear.require((session.model, NO_MODEL), points)
        self.undo.require((session.earlier_anchors, "There is nothing to undo."))
        self.box.require((session.image is not None, NO_IMAGE), (session.model, NO_MODEL))
        self.no_box.require((session.box, "There is no box."), (session.model, NO_MODEL))
        self.accept.setText("Accepted: take back" if session.accepted else "Accept")
        self.accept.require(*found, (session.case, NO_STUDY), (not session.runner.busy, BUSY))
        rejected = self._chosen_joint() in session.rejected
        self.reject.setText("Restore" if rejected else "Reject")
        self.reject.require(
            *found, (self._joints, NO_RESULT), (rejected or self.reason.text().strip(), "Give a reason.")
        )
        lines = [missing or describe_changes(session.automatic, result)]
        self.note.say(
            "\n".join(lines + [f"{key[1]} is rejected: {why}" for key, why in session.rejected.items()])
        )

    def _show_points(self, wanted: bool = False) -> Points | None:
        overlay, anchors = self.session.overlay, self.session.anchors
        layer = overlay.layers.get(POINTS)
        if overlay.image is None or not (wanted or len(anchors) or layer is not None):
            return None
        if layer is None or not np.array_equal(layer.data, anchors) or not len(anchors):
            layer = overlay.put(points_to_layer(anchors, overlay.image, POINTS, COLOURS[5]), for_editing=True)
        layer.events.data.connect(self._on_points)
        layer.bind_key("Control-Z", lambda _: self.undo.click(), overwrite=True)
        return layer

    def _take_points(self, mode: str) -> None:
        self.session.overlay.take_up(self._show_points(wanted=True), mode)

    def _on_points(self, event: Any) -> None:
        layer, session = event.source, self.session
        ours = layer is session.overlay.layers.get(POINTS)
        if ours and is_users_edit(event) and not np.array_equal(layer.data, session.anchors):
            self.set_anchors(np.array(layer.data, float))

    def _undo(self) -> None:
        *earlier, (anchors, bones) = self.session.earlier_anchors
        self.session.update(earlier_anchors=earlier, anchors=anchors, anchor_bones=bones)
        run_correction(self.session)

    def _show_box(self, wanted: bool = False) -> Shapes | None:
        overlay, box = self.session.overlay, self.session.box
        if overlay.image is None or not (wanted or box or BOX in overlay.layers):
            return None
        options = {"name": BOX, "ndim": 2, "shape_type": "rectangle", "face_color": "transparent"}
        options |= {"edge_color": COLOURS[2], "edge_width": max(overlay.image.data.shape) / 300}
        layer = overlay.put(([np.reshape(box, (2, 2))] if box else [], options, "shapes"), for_editing=True)
        layer.events.data.connect(self._on_box)
        return layer

    def _take_box(self) -> None:
        self.session.overlay.take_up(self._show_box(wanted=True), "add_rectangle")

    def _on_box(self, event: Any) -> None:
        layer: Shapes = event.source
        if event.source is self.session.overlay.layers.get(BOX) and is_users_edit(event):
            corners = np.asarray(layer.data[-1], float) if len(layer.data) else None
            self._set_box(None if corners is None else (*corners.min(axis=0), *corners.max(axis=0)))

    def _set_box(self, box: tuple[float, ...] | None) -> None:
        session = self.session
        session.runner.cancel()
        session.update(box=box)
        if session.model is not None:
            run_fit(session)

    def _chosen_joint(self) -> tuple[str, str] | None:
        return self._joints[self.joint.currentIndex()] if self._joints else None

    def _reject(self) -> None:
        session, key, reason = self.session, self._chosen_joint(), self.reason.text().strip()
        assert key is not None
        rejected = dict(session.rejected)
        restoring = rejected.pop(key, None) is not None
        if session.study is not None and session.case is not None:
            session.study.restore(session.case, *key) if restoring else session.study.reject(
                session.case, *key, reason
            )
        session.update(rejected=rejected if restoring else rejected | {key: reason})
        self.reason.clear()
        draw_result(session, session.result)

    def _accept(self) -> None:
        session, study, case = self.session, self.session.study, self.session.case
        assert study is not None and case is not None and session.result is not None
        if session.accepted:
            study.withdraw(case)
            session.update(accepted=False)
            return
        arguments = (case, session.result, session.automatic, session.box)
        try:
            study.accept(*arguments, bones=session.anchor_bones)
        except HasDrawnOutlines as clash:
            if (drawn := ask_about_drawn(self, str(clash))) is None:
                return
            study.accept(*arguments, bones=session.anchor_bones, drawn=drawn)
        session.update(accepted=True, drawn=study.read_drawn(case), case=case)


def ask_about_drawn(parent: Panel, clash: str) -> Literal["keep", "replace"] | None:
    """Ask which outlines to train on; None if the user cancels."""
    question = QMessageBox(
        QMessageBox.Icon.Question, "Accept", clash, QMessageBox.StandardButton.Cancel, parent
    )
    question.setTextFormat(Qt.TextFormat.PlainText)
    question.setInformativeText(
        "The fit's values are accepted either way. Which outlines should training use?"
    )
    keep = question.addButton("Keep the drawn ones", QMessageBox.ButtonRole.AcceptRole)
    fitted = question.addButton("Use the fit's", QMessageBox.ButtonRole.DestructiveRole)
    question.setDefaultButton(keep)
    question.exec()
    return (
        "keep"
        if question.clickedButton() is keep
        else "replace"
        if question.clickedButton() is fitted
        else None
    )


def describe_changes(automatic: Result | None, result: Result | None, most: int = 3) -> str:
    """The measures that a correction moved furthest, in standard deviations."""
    if automatic is None or result is None or not any(len(each.anchors) for each in result.instances):
        return "Where the outline is wrong, put a point on the true edge."
    before = {(each.instance, each.joint, each.measure): each for each in automatic.measures}
    pairs = [(before.get((each.instance, each.joint, each.measure), each), each) for each in result.measures]
    pairs = [(old, new) for old, new in pairs if old.sd > 0 and np.isfinite(new.value)]
    pairs.sort(key=lambda pair: -abs(pair[1].value - pair[0].value) / pair[0].sd)
    joints = len(result.anatomy.joints) > 1
    return "\n".join(
        f"{new.joint + ' ' if joints else ''}{new.measure}: "
        f"{format_value(old.value, new.unit)} → {format_value(new.value, new.unit)} {format_unit(new.unit)}"
        for old, new in pairs[:most]
    )
