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
from napari_alssm.plugin.state.runs import change_record, draw_result, run_correction, run_fit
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
from napari_alssm.study.record.joints import JointState
from napari_alssm.study.review import edits

POINTS, BOX = "edge points", "search box"
FAILED = "The fit failed: draw a box round the joint."


class CorrectPanel(Panel):
    """`Model.correct`, and a study's `accept` and `reject`."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.add = Button("Add points", "Click where the edge truly is.", lambda: self._take_points("add"))
        self.move_points = Button(
            "Move", "Drag a point, or select it and press Delete.", lambda: self._take_points("select")
        )
        self.undo = Button(
            "Undo", "Take back the last fit, point or verdict (Ctrl+Z).", self._undo, repeats=True
        )
        self.clear = Button(
            "Clear", "Go back to the automatic result.", lambda: self.set_anchors(np.empty((0, 2)))
        )
        self.box = Button(
            "Look in a box", "Drag a box round the joint, and it is fitted there.", self._take_box
        )
        self.no_box = Button(
            "Remove box", "Let the next run look in the whole image again.", lambda: self._set_box(None)
        )
        self.bone = Choice("In a narrow joint, say which bone's edge you are pointing at.")
        self.note = Note()
        self.joint = Choice("The joint to accept or reject.")
        self.joint.activated.connect(self._on_work)
        self.reason = configure(
            QLineEdit(), placeholderText="reason", toolTip="Why this joint cannot be measured."
        )
        self.reason.textChanged.connect(self._on_work)
        self.reject = Button("Reject", "Leave this joint without values, or take that back.", self._reject)
        self.accept = Button(
            "Accept", "Keep this joint's values, and train on its outlines; or take that back.", self._accept
        )
        self.accept_all = Button("Accept all", "Accept every joint of the fit.", lambda: self._accept(True))
        self.fill(
            row(self.add, self.move_points, self.undo, self.clear),
            row("New points lie on", self.bone),
            row(self.box, self.no_box),
            self.note,
            row("Joint", self.joint),
            row(self.accept, self.accept_all, self.reason, self.reject),
        )

    def set_anchors(self, anchors: np.ndarray) -> None:
        """Correct the result with these (N, 2) pixels. New ones lie on the chosen bone."""
        session, chosen = self.session, self.bone.currentText() if self.bone.currentIndex() else None
        bones = session.anchor_bones
        if len(anchors) != len(bones):  # else some were only moved
            known = dict(zip(map(tuple, session.anchors), bones, strict=False))
            bones = tuple(known.get(tuple(point), chosen) for point in anchors)
        session.update(anchors=anchors, anchor_bones=bones)
        run_correction(session)

    def refresh(self, changed: set[str]) -> None:
        session, result = self.session, self.session.result
        if changed & {"anchors", "box"}:
            session.in_turns("corrections", [self._show_points, self._show_box])
        if "model" in changed:
            self.bone.offer(
                ["the likeliest bone", *(session.model.anatomy.bone_names if session.model else ())]
            )
        if "joints" in changed:
            self._offer_joints(anew="case" in changed)
        found = (result, NO_RESULT), (result and result.instances, FAILED)
        missing = self.add.require(*found, (session.model, NO_MODEL))
        points = (len(session.anchors), "There are no points.")
        self.move_points.require((session.model, NO_MODEL), points)
        self.clear.require((session.model, NO_MODEL), points)
        self.undo.require((session.trial or session.stored.last_step, "There is nothing to undo."))
        self.box.require((session.image is not None, NO_IMAGE), (session.model, NO_MODEL))
        self.no_box.require((session.box, "There is no box."), (session.model, NO_MODEL))
        joint, verdicts = self._chosen_joint(), session.record.verdicts
        accepted, rejected = (
            bool(joint and joint.key in each) for each in (verdicts.accepted, verdicts.rejected)
        )
        self.accept.setText("Take back" if accepted else "Accept")
        for button in (self.accept, self.accept_all):
            button.require(*found, (session.case, NO_STUDY), (not session.runner.busy, BUSY))
        if self.accept_all.parent() is not None:
            self.accept_all.setVisible(len(session.joints) > 1)
        self.reject.setText("Restore" if rejected else "Reject")
        self.reject.require((joint, NO_RESULT), (rejected or self.reason.text().strip(), "Give a reason."))
        lines = [missing or describe_changes(session.automatic, result)]
        self.note.say(
            "\n".join(lines + [f"{key[1]} is rejected: {why}" for key, why in verdicts.rejected.items()])
        )

    def _offer_joints(self, anew: bool) -> None:
        """The choice stays on its joint. On a new image, it is the first that waits for a verdict."""
        joints, chosen = self.session.joints, self.joint.currentIndex()
        several = len({each.key[0] for each in joints}) > 1
        labels = [" ".join(each.key[not several and bool(each.key[1]) :]).strip() for each in joints]
        labels = [
            f"{label}: {each.review}" if each.review else label
            for label, each in zip(labels, joints, strict=True)
        ]
        if anew or len(labels) != self.joint.count():
            chosen = next((number for number, each in enumerate(joints) if each.is_open), 0)
        self.joint.offer(labels, chosen)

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
        session = self.session
        if session.trial:
            session.show(session.stored)
        else:
            session.change(lambda record: record.undo(session.reader))
            self._show_drawn()
        session.update(box=next(reversed(session.record.verdicts.boxes), None))
        draw_result(session)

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
        if session.model is not None and box is not None:
            run_fit(session, correcting=True)

    def _chosen_joint(self) -> JointState | None:
        joints = self.session.joints
        return joints[self.joint.currentIndex()] if 0 <= self.joint.currentIndex() < len(joints) else None

    def _reject(self) -> None:
        session, joint, reason = self.session, self._chosen_joint(), self.reason.text()
        assert joint is not None
        kind: Literal["restore", "reject"] = "restore" if joint.is_rejected else "reject"
        trial = session.trial
        change_record(
            session,
            lambda old: edits.judge(old.add(trial, session.reader), kind, joint.key, reason, session.reader),
        )
        self.reason.clear()

    def _accept(self, everything: bool = False) -> None:
        """A verdict on a trial also keeps it."""
        session, study, case, joint = (
            self.session,
            self.session.study,
            self.session.case,
            self._chosen_joint(),
        )
        assert study is not None and case is not None and joint is not None
        key, labels = None if everything else joint.key, study.read_labels(case)

        def accept(on_clash: edits.OnClash) -> None:
            change_record(
                session, lambda old: edits.accept(old, session.trial, key, labels, on_clash, study.reader)
            )
            self._show_drawn()
            self._offer_joints(anew=any(each.is_open for each in session.joints))
            self.refresh(set())

        if key in session.record.verdicts.accepted:
            session.show(study.withdraw(case, key), session.trial)
            draw_result(session)
            return
        try:
            accept(None)
        except edits.HasDrawnOutlines as clash:
            if answer := ask_about_drawn(self, str(clash)):
                accept(answer)

    def _show_drawn(self) -> None:
        study, case = self.session.study, self.session.case
        if study and case and len(drawn := study.read_drawn(case)) != len(self.session.drawn):
            self.session.update(drawn=drawn, case=case)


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
