"""The Study step: the folder, and each image's state."""

from collections import Counter
from typing import Any, get_args

from napari.components import ViewerModel
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QHeaderView, QTreeWidget, QTreeWidgetItem

from napari_alssm.plugin.calibration_panel import CalibrationPanel
from napari_alssm.plugin.layers.colours import COLOURS
from napari_alssm.plugin.navigator import Navigator
from napari_alssm.plugin.state.runs import fit_study
from napari_alssm.plugin.widgets.controls import (
    BUSY,
    NO_MODEL,
    NO_STUDY,
    Button,
    Fold,
    Note,
    Panel,
    configure,
    plain_tip,
    row,
    swatch,
)
from napari_alssm.study.review.standing import Standing, State

_STATE_COLOURS = {"new": "#888888", "fitted": COLOURS[0], "review": COLOURS[1], "accepted": COLOURS[2]}


class StudyPanel(Panel):
    """`Study`: open a folder, see how far each image has come, and calibrate."""

    def __init__(self, napari_viewer: ViewerModel, navigator: Navigator) -> None:
        super().__init__(napari_viewer)
        self._navigator = navigator
        self._items: list[QTreeWidgetItem] = []
        self._listed: dict[str, Standing] = {}
        self._icons = {state: swatch(colour) for state, colour in _STATE_COLOURS.items()}
        self.open = Button("Open folder…", "Open a folder of radiographs, or a dataset.", self._browse)
        self.fit_all = Button(
            "Fit all", "Fit every image that has no accepted or corrected fit.", self._fit_all
        )
        self.find_images = Button("Find images…", "Say where the measured images are now.", self._find)
        self.list = configure(
            QTreeWidget(), columnCount=2, rootIsDecorated=False, uniformRowHeights=True, headerHidden=True
        )
        header: Any = self.list.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.list.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.list.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # so that the keys reach the viewer
        self.list.setFixedHeight(170)
        self.list.itemClicked.connect(self._open_item)
        self.note = Note()
        self.calibration = Fold(
            "Calibrate",
            lambda: CalibrationPanel(napari_viewer),
            "Set the spacing from an object of known size.",
        )
        self.session.background.progressed.connect(self._on_work)
        self.fill(row(self.open, self.fit_all, self.find_images), self.list, self.note, self.calibration)

    def refresh(self, changed: set[str]) -> None:
        session, study = self.session, self.session.study
        self.fit_all.require(
            (study, NO_STUDY), (session.model, NO_MODEL), (not session.background.busy, BUSY)
        )
        self.list.setVisible(study is not None)
        if "study" in changed:
            self.find_images.setVisible(
                study is not None and not all(case.path.exists() for case in study.cases)
            )
        if study is None:
            self.note.say("Start by opening a folder of radiographs. Your work is saved beside each image.")
            return
        if "study" in changed:
            self._listed.clear()
            self.list.clear()
            self._items = [QTreeWidgetItem([case.name]) for case in study.cases]
            self.list.addTopLevelItems(self._items)
        for number, case in enumerate(study.cases):
            standing = study.standings[case.name]
            if self._listed.get(case.name) is not standing:
                self._listed[case.name], item = standing, self._items[number]
                item.setText(1, standing.state)
                item.setIcon(1, self._icons[standing.state])
                item.setToolTip(1, plain_tip(standing.remark))
        if "case" in changed and session.case is not None:
            self.list.setCurrentItem(self._items[study.cases.index(session.case)])
        counts = Counter(standing.state for standing in study.standings.values())
        self.note.say(", ".join(f"{counts[state]} {state}" for state in get_args(State) if counts[state]))

    def _browse(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Open a folder of radiographs"):
            self._navigator.open_study(folder)

    def _find(self) -> None:
        assert self.session.study is not None
        if images := QFileDialog.getExistingDirectory(self, "Where are the images?"):
            self._navigator.open_study(self.session.study.folder, images)

    def _open_item(self, item: QTreeWidgetItem) -> None:
        assert self.session.study is not None
        self._navigator.open_case(self.session.study.cases[self.list.indexOfTopLevelItem(item)])

    def _fit_all(self) -> None:
        fit_study(self.session)
