"""The start page: the table of all sessions, and the operations on them. Other pages are imported on use."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import override

from PySide6.QtCore import QModelIndex
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QDialog, QFormLayout, QPushButton

from candychest.lab.settings import LabSettings
from candychest.ui.console.background.operations import GroupLabels, read_group_labels
from candychest.ui.console.dialogs.coding import CodingDialog
from candychest.ui.console.dialogs.corrections import AmendDialog, ParticipantIdDialog, open_withdrawal_dialog
from candychest.ui.console.dialogs.groups import GroupTableDialog
from candychest.ui.console.dialogs.study_operations import StudyDialogFactory
from candychest.ui.console.pages.base import Page, PageStack
from candychest.ui.console.pages.result import ResultPage
from candychest.ui.console.pages.settings import SettingsPage
from candychest.ui.console.screens import has_child_display
from candychest.ui.console.views.fields import TextField
from candychest.ui.console.views.session_table import SessionTable
from candychest.ui.errors import format_message
from candychest.ui.jobs import yield_return_value
from candychest.ui.tasks import BackgroundTask
from candychest.ui.widgets import create_button, create_column, create_label, create_row
from candychest_recordings.header import Participant

type DialogCreator = Callable[[StudyDialogFactory], QDialog]

PRACTICE_PARTICIPANT = Participant("Practice", age_months=48)
BATCH_OPERATIONS = {
    "&Analyse…": StudyDialogFactory.create_analysis_dialog,
    "E&xport…": StudyDialogFactory.create_export_dialog,
    "&Compare…": StudyDialogFactory.create_comparison_dialog,
    "Time co&urse…": StudyDialogFactory.create_timecourse_dialog,
    "Agreement (&kappa)…": StudyDialogFactory.create_agreement_dialog,
    "&Fit…": StudyDialogFactory.create_fit_dialog,
    "&Validate…": StudyDialogFactory.create_validation_dialog,
    "Paren&ts' pages…": StudyDialogFactory.create_handout_dialog,
}
ELAN_OPERATIONS = {
    "To E&LAN…": StudyDialogFactory.create_elan_export_dialog,
    "From &ELAN…": StudyDialogFactory.create_elan_import_dialog,
}


class StudyPage(Page):
    def __init__(self, stack: PageStack) -> None:
        super().__init__(stack, "Sessions", "A research tool. It gives no diagnosis.")
        self._groups: dict[str, str] = {}
        self._group_task: BackgroundTask | None = None
        self.table, self._count_label = SessionTable(), create_label(role="muted")
        self._search_field = TextField("Search by ID, group, date or status")
        self._search_field.setAccessibleName("Search")
        self._search_field.textChanged.connect(self.table.session_model.set_search_text)
        self._session_buttons = [
            create_button("&Open", self._open_selected),
            create_button("&Replay", self._replay_selected),
            create_button("Co&de…", self._code_selected),
            *self._create_dialog_buttons(ELAN_OPERATIONS),
            create_button("A&mend…", self._amend_selected),
        ]
        self._batch_buttons = self._create_dialog_buttons(BATCH_OPERATIONS)
        withdraw_button = create_button("&Withdraw…", self._withdraw_participant)
        operations = QFormLayout()
        operations.addRow("One session", create_row(*self._session_buttons, withdraw_button, None))
        operations.addRow("One or more", create_row(*self._batch_buttons, None))
        toolbar = create_row(
            (self._search_field, 1),
            create_button("&Groups…", self._select_group_table),
            create_button("&Import…", partial(self._open_dialog, StudyDialogFactory.create_import_dialog)),
            create_button("&Settings", lambda: stack.push_page(SettingsPage(stack))),
            create_button("&Practice run", self.report_errors(self._start_practice)),
            create_button("&New session", self.report_errors(self._start_intake), "primary", is_default=True),
        )
        self.set_content(create_column(toolbar, (self.table, 1), self._count_label), operations)
        QShortcut(QKeySequence.StandardKey.Find, self).activated.connect(self._search_field.setFocus)
        QShortcut(QKeySequence.StandardKey.Refresh, self).activated.connect(self.context.reload_rows)
        self.table.activated.connect(self._open_row)
        self.table.selectionModel().selectionChanged.connect(self._update_controls)
        self.table.session_model.modelReset.connect(self._update_controls)
        self.context.rows_changed.connect(self._update_table)
        self.context.listing_finished.connect(self._load_groups)

    @override
    def activate(self) -> None:
        self.banner.show_message()
        self.context.reload_rows()
        self._search_field.setFocus()
        self._update_table()

    def _create_dialog_buttons(self, operations: Mapping[str, DialogCreator]) -> list[QPushButton]:
        return [
            create_button(text, partial(self._open_dialog, create)) for text, create in operations.items()
        ]

    def _update_table(self) -> None:
        self.table.set_sessions(self.context.rows, self._groups)

    def _update_controls(self) -> None:
        context, selected = self.context, self.table.get_selected_sessions()
        for button in self._batch_buttons:
            button.setEnabled(bool(selected))
        for button in self._session_buttons:
            button.setEnabled(len(selected) == 1 and selected[0].participant is not None)
        shown_count, directory = self.table.session_model.rowCount(), context.lab.storage.folder
        if context.rows:
            text = f"{shown_count:,} of {len(context.rows):,} sessions in {directory}. "
            text += f"{len(selected):,} selected." if selected else "Ctrl+A in the table selects all."
        elif context.is_listing:
            text = f"Reading {directory}…"
        else:
            text = f"There are no sessions in {directory} yet. Begin with a practice run or a new session."
        self._count_label.setText(text)

    def _load_groups(self) -> None:
        self._update_controls()
        if self._group_task:
            self._group_task.cancel()
        preferences = self.context.preferences
        if preferences.labels_file is None:
            self._show_groups(GroupLabels("", {}, []))
        elif self.stack.current_page is self:  # during a session, the game needs the CPU
            ids = sorted({row.participant.id for row in self.context.rows if row.participant})
            function = partial(read_group_labels, preferences.labels_file, preferences.group_column, ids)
            self._group_task = BackgroundTask(self, yield_return_value, function)
            self._group_task.yielded.connect(self._show_groups)
            self._group_task.failed.connect(self.banner.show_error)

    def _show_groups(self, labels: GroupLabels) -> None:
        self.context.preferences.group_column = labels.column or None
        if labels.warnings:
            self.banner.show_message(format_message(" ".join(labels.warnings)), "warning")
        if labels.groups != self._groups:
            self._groups = labels.groups
            self._update_table()

    def _select_group_table(self) -> None:
        self.banner.show_message()
        dialog = GroupTableDialog(self, self.context.preferences)
        dialog.accepted.connect(self._load_groups)
        dialog.open()

    def _open_dialog(self, create_dialog: DialogCreator) -> None:
        paths = [session.path for session in self.table.get_selected_sessions()]
        dialog = create_dialog(
            StudyDialogFactory(self, self.context, paths, sorted(set(self._groups.values())))
        )
        dialog.accepted.connect(self.context.reload_rows)
        dialog.open()

    def _open_row(self, index: QModelIndex) -> None:
        self.stack.push_page(ResultPage(self.stack, self.table.session_model.get_session(index.row()).path))

    def _open_selected(self) -> None:
        self.stack.push_page(ResultPage(self.stack, self.table.get_selected_sessions()[0].path))

    def _replay_selected(self) -> None:
        self.context.replays.open_replay(self.table.get_selected_sessions()[0].path)
        self.banner.show_message("The replay opens in its own window.")

    def _code_selected(self) -> None:
        CodingDialog(self, self.context.replays, self.table.get_selected_sessions()[0].path).open()

    def _amend_selected(self) -> None:
        dialog = AmendDialog(self, self.table.get_selected_sessions()[0])
        dialog.accepted.connect(self.context.reload_rows)
        dialog.open()

    def _withdraw_participant(self) -> None:
        open_dialog = partial(
            open_withdrawal_dialog, self, self.context, on_withdrawn=self.context.reload_rows
        )
        selected = self.table.get_selected_sessions()
        if len(selected) == 1 and selected[0].participant:
            open_dialog(selected[0].participant.id)
        else:
            ParticipantIdDialog(self, open_dialog).open()

    def _start_intake(self) -> None:
        from candychest.ui.console.pages.intake import IntakePage

        self.context.reload_lab()
        self.context.reload_rows()  # for the warnings about earlier visits
        self.stack.push_page(IntakePage(self.stack))

    def _start_practice(self) -> None:
        """Play the selected script on the lab's screen, without devices, into a temporary directory."""
        from candychest.lab.run_config import RunConfig

        lab = self.context.reload_lab()
        kept_settings = {name: getattr(lab, name) for name in ("screen", "language", "volume")}
        if not has_child_display(lab):
            kept_settings["screen"] = lab.screen.model_copy(update={"display": 0})
        config = RunConfig(
            PRACTICE_PARTICIPANT,
            self.context.practice_directory,
            LabSettings.model_validate({"camera": "none"}).model_copy(update=kept_settings),
            script_source=self.context.script,
            preview_enabled=True,
            requires_sound=False,
        )
        self.context.preflight_requested.emit(config)
