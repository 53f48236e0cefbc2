"""The choice that follows a trial: keep it, or go back to the stored result."""

from napari.components import ViewerModel

from napari_alssm.plugin.state.runs import change_record, draw_result
from napari_alssm.plugin.widgets.controls import Button, Note, Panel, row


class TrialBar(Panel):
    """Shows only while the result on screen is not the stored one."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.keep = Button("Keep", "Store this result. Undo brings the earlier one back.", self._keep)
        self.discard = Button("Discard", "Go back to the stored result.", self._discard)
        self._bar = row(Note("This is a trial, and is not stored."), self.keep, self.discard)
        self.column.setContentsMargins(0, 0, 0, 0)
        self.column.addWidget(self._bar)
        self.fill()

    def refresh(self, changed: set[str]) -> None:
        self._bar.setVisible(bool(self.session.trial))

    def _keep(self) -> None:
        session = self.session
        change_record(session, lambda record: record.add(session.trial, session.reader))

    def _discard(self) -> None:
        self.session.show(self.session.stored)
        draw_result(self.session)
