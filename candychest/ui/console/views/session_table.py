"""The sortable, searchable table of a study's sessions."""

import html
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, override

from PySide6.QtCore import QAbstractTableModel, QItemSelection, QItemSelectionModel, QModelIndex, Qt
from PySide6.QtCore import QPersistentModelIndex as PersistentIndex
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QAbstractItemView, QTableView

from candychest.ui import style
from candychest.ui.console.background.findings import format_duration
from candychest.ui.console.background.session_rows import SessionRow
from candychest.ui.console.views.participant_form import PERMISSION_QUESTIONS
from candychest.ui.console.views.status import SEVERITY_COLOURS
from candychest_recordings.header import Consent

COLUMNS = (
    *("Participant", "Visit", "Age (months)", "Sex", "Group", "Date"),
    *("Script", "Length", "Status", "Quality", "Consent"),
)
COLUMN_PADDING_PX = 8
MAX_COLUMN_CHARACTERS = 20  # longer text is elided, so that every column is visible on a laptop
_ROOT_INDEX = QModelIndex()


class _TableRow(NamedTuple):
    session: SessionRow
    cells: tuple[str, ...]
    search_text: str


def format_consent(consent: Consent) -> str:
    """List what is allowed and what is refused. A permission that was never recorded is neither."""
    answers = {name: getattr(consent, name) for name in PERMISSION_QUESTIONS}
    allowed = [name for name, answer in answers.items() if answer]
    refused = [f"no {name}" for name, answer in answers.items() if answer is False]
    return ", ".join(allowed + refused) or "not recorded"


def _build_table_row(session: SessionRow, groups: Mapping[str, str]) -> _TableRow:
    participant = session.participant
    quality = (
        f"Check {', '.join(session.quality_warnings).lower()}" if session.quality_warnings else "No warnings"
    )
    values = (
        participant.id if participant else session.path.name,
        participant and participant.visit,
        participant and participant.age_months,
        participant and participant.sex,
        participant and groups.get(participant.id),
        f"{session.started_at.astimezone():%Y-%m-%d %H:%M}",
        Path(session.script).stem,
        None if session.duration_s is None else format_duration(session.duration_s),
        session.status,
        participant and quality,
        session.consent and format_consent(session.consent),
    )
    cells = tuple("" if value is None else str(value) for value in values)
    return _TableRow(session, cells, "\n".join(cells).casefold())


def _get_sort_key(row: _TableRow, column: str) -> tuple[float, str]:
    text = row.cells[COLUMNS.index(column)]
    match column:
        case "Visit" | "Age (months)":
            return int(text or -1), ""
        case "Length":
            return row.session.duration_s or 0.0, ""
        case "Date":
            return row.session.started_at.timestamp(), ""
    return 0.0, text.casefold()


class SessionTableModel(QAbstractTableModel):
    """Sorts and filters its own list, which is far faster than a proxy model's calls of `data`."""

    def __init__(self) -> None:
        super().__init__()
        self._all_rows: list[_TableRow] = []
        self._rows: list[_TableRow] = []
        self._groups: Mapping[str, str] = {}
        self._search_terms: list[str] = []
        self._sort_column, self._is_descending = "Date", True

    def get_session(self, row_index: int) -> SessionRow:
        return self._rows[row_index].session

    def set_sessions(self, sessions: Sequence[SessionRow], groups: Mapping[str, str]) -> None:
        known_rows = {id(row.session): row for row in self._all_rows} if groups is self._groups else {}
        self._all_rows = [known_rows.get(id(each)) or _build_table_row(each, groups) for each in sessions]
        self._groups = groups
        self._update_rows()

    def set_search_text(self, text: str) -> None:
        """Keep the rows that contain every word of `text`."""
        self._search_terms = text.casefold().split()
        self._update_rows()

    @override
    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._sort_column, self._is_descending = COLUMNS[column], order == Qt.SortOrder.DescendingOrder
        self._update_rows()

    @override
    def rowCount(self, parent: QModelIndex | PersistentIndex = _ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self._rows)

    @override
    def columnCount(self, parent: QModelIndex | PersistentIndex = _ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(COLUMNS)

    @override
    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> object:
        is_title = orientation == Qt.Orientation.Horizontal and role == Qt.ItemDataRole.DisplayRole
        return COLUMNS[section] if is_title else None

    @override
    def data(self, index: QModelIndex | PersistentIndex, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        if role == Qt.ItemDataRole.DisplayRole:
            return self._rows[index.row()].cells[index.column()]
        if role == Qt.ItemDataRole.ToolTipRole and (text := index.data()):
            return f"<nobr>{html.escape(text)}</nobr>"  # a tooltip renders anything that resembles HTML
        if role == Qt.ItemDataRole.ForegroundRole:
            session, column = self.get_session(index.row()), COLUMNS[index.column()]
            if column == "Status":
                return QColor(SEVERITY_COLOURS[session.severity])
            if column == "Quality" and session.quality_warnings:
                return QColor(style.WARNING)
        return None

    def _update_rows(self) -> None:
        self.beginResetModel()
        self._all_rows.sort(
            key=lambda row: _get_sort_key(row, self._sort_column), reverse=self._is_descending
        )
        self._rows = [
            row for row in self._all_rows if all(term in row.search_text for term in self._search_terms)
        ]
        self.endResetModel()


class SessionTable(QTableView):
    """Keeps the selection of the rows that stay visible through a sort, a search or a reload."""

    def __init__(self) -> None:
        super().__init__(showGrid=False, wordWrap=False)
        self.setAlternatingRowColors(True)
        self.setTabKeyNavigation(False)
        self.setAccessibleName("Sessions")
        self.session_model = SessionTableModel()
        self.session_model.setParent(self)
        self._selected_paths: set[Path] = set()
        # Connected before the view's own slots, which clear the selection.
        self.session_model.modelAboutToBeReset.connect(self._store_selection)
        self.setModel(self.session_model)
        self.session_model.modelReset.connect(self._restore_selection)
        self.session_model.modelReset.connect(self._fit_columns)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.verticalHeader().hide()
        header = self.horizontalHeader()
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
        header.setStretchLastSection(True)
        header.setHighlightSections(False)
        header.setResizeContentsPrecision(20)
        header.setSortIndicator(COLUMNS.index("Date"), Qt.SortOrder.DescendingOrder)
        self.setSortingEnabled(True)

    def set_sessions(self, sessions: Sequence[SessionRow], groups: Mapping[str, str]) -> None:
        self.session_model.set_sessions(sessions, groups)

    def _fit_columns(self) -> None:
        header = self.horizontalHeader()
        max_width_px = MAX_COLUMN_CHARACTERS * self.fontMetrics().averageCharWidth()
        for column in range(len(COLUMNS) - 1):
            width_px = max(self.sizeHintForColumn(column), header.sectionSizeHint(column))
            header.resizeSection(column, min(width_px, max_width_px) + COLUMN_PADDING_PX)

    def get_selected_sessions(self) -> list[SessionRow]:
        ranges = self.selectionModel().selection().toList()
        row_indices = {index for each in ranges for index in range(each.top(), each.bottom() + 1)}
        return [self.session_model.get_session(index) for index in sorted(row_indices)]

    def _store_selection(self) -> None:
        self._selected_paths = {session.path for session in self.get_selected_sessions()}

    def _restore_selection(self) -> None:
        model, selection, start_index = self.session_model, QItemSelection(), None
        for index in range(model.rowCount() + 1):
            if index < model.rowCount() and model.get_session(index).path in self._selected_paths:
                start_index = index if start_index is None else start_index
            elif start_index is not None:
                selection.select(model.index(start_index, 0), model.index(index - 1, len(COLUMNS) - 1))
                start_index = None
        self.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
