"""Measures as text, and as a table that sorts by value."""

from collections.abc import Sequence

import numpy as np
from qtpy.QtCore import QSortFilterProxyModel, Qt
from qtpy.QtGui import QStandardItem, QStandardItemModel
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from napari_alssm.plugin.controls import plain_tip, swatch
from napari_alssm.plugin.layers import COLOURS
from napari_alssm.result import Measure

_SORT_KEY = Qt.ItemDataRole.UserRole
_HEADINGS = ("measure", "value", "90%", "unit", "status")


def format_value(value: float, unit: str) -> str:
    """To the precision that a radiograph allows; the export has every digit."""
    decimals = 4 if unit == "1" else 2 if abs(value) < 10 else 1 if abs(value) < 100 else 0
    return f"{value:.{decimals}f}" if np.isfinite(value) else ""


def format_unit(unit: str) -> str:
    return "" if unit == "1" else unit


def name_measures(measures: Sequence[Measure]) -> list[str]:
    """The shortest names that tell measures apart: with the instance and the joint only where they differ."""
    keys = [key for key in ("instance", "joint") if len({getattr(each, key) for each in measures}) > 1]
    return [" ".join(getattr(each, key) for key in (*keys, "measure")) for each in measures]


class MeasureTable(QTableView):
    """Measures in rows. A click on a heading sorts them."""

    def __init__(self) -> None:
        super().__init__()
        self.measures: Sequence[Measure] = ()
        self._cells = QStandardItemModel(0, len(_HEADINGS), self)
        self._cells.setHorizontalHeaderLabels(_HEADINGS)
        self._sorted = QSortFilterProxyModel(self, sortRole=_SORT_KEY, dynamicSortFilter=False)
        self._sorted.setSourceModel(self._cells)
        self.setModel(self._sorted)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setWordWrap(False)
        self.setStyleSheet("* { font-size: 8pt } QHeaderView::section { padding: 2px }")
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(10)
        self.verticalHeader().setDefaultSectionSize(19)
        self.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.horizontalHeader().setMinimumSectionSize(20)
        self.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.setSortingEnabled(True)

    @property
    def chosen(self) -> Measure | None:
        rows = self.selectionModel().selectedRows()
        return self.measures[self._sorted.mapToSource(rows[0]).row()] if rows else None

    def show_measures(self, measures: Sequence[Measure]) -> None:
        """Fill in the rows, keeping the order and the selection."""
        self.measures = measures
        self._cells.setRowCount(len(measures))
        for row, (name, each) in enumerate(zip(name_measures(measures), measures, strict=True)):
            value, lower, upper = (
                format_value(one, each.unit) for one in (each.value, each.lower, each.upper)
            )
            texts = (name, value, lower and f"{lower} to {upper}", format_unit(each.unit), each.status)
            keys = (name, *np.nan_to_num([each.value, each.sd], nan=np.inf).tolist(), each.unit, each.status)
            for column, (text, key) in enumerate(zip(texts, keys, strict=True)):
                cell = QStandardItem(text)
                cell.setData(key, _SORT_KEY)
                cell.setToolTip(plain_tip(f"{name}: {each.message}" if each.message else name))
                if column == 4 and each.status != "ok":
                    cell.setIcon(swatch(COLOURS[1 if each.status == "review" else 5]))
                self._cells.setItem(row, column, cell)
        self._sorted.invalidate()
        self._sorted.sort(self._sorted.sortColumn(), self._sorted.sortOrder())
        for column in range(1, len(_HEADINGS)):
            self.setColumnWidth(column, max(self.sizeHintForColumn(column) + 4, 38))
