"""Step 4 of a session, and any earlier session: its data quality, notes, report and corrections."""

from functools import partial
from pathlib import Path
from typing import override

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from candychest.ui.console.background.findings import Finding
from candychest.ui.console.background.operations import ApiResponse, call_api
from candychest.ui.console.background.session_review import SessionReview, review_session
from candychest.ui.console.dialogs.child_face import ChildFaceDialog
from candychest.ui.console.dialogs.corrections import AmendDialog, open_withdrawal_dialog
from candychest.ui.console.dialogs.operation import open_path
from candychest.ui.console.pages.base import Page, PageStack
from candychest.ui.console.views.fields import MODEL_FILTER, PathField, TextField, create_form
from candychest.ui.console.views.session_table import format_consent
from candychest.ui.console.views.status import (
    FindingList,
    HeadlineBanner,
    create_group,
    create_text_view,
)
from candychest.ui.errors import format_message
from candychest.ui.jobs import yield_return_value
from candychest.ui.tasks import BackgroundTask, run_with_progress
from candychest.ui.widgets import create_button, create_column, create_row
from candychest_recordings.paths import get_session_name


class ResultPage(Page):
    def __init__(self, stack: PageStack, path: Path, *, is_new: bool = False, unsaved_note: str = "") -> None:
        """`unsaved_note` was still being typed when the session ended."""
        super().__init__(stack, get_session_name(path), "Step 4 of 4: result" if is_new else "")
        self._path, self._is_practice = path, self.context.is_practice(path)
        self._review: SessionReview | None = None
        self._headline, self._finding_list = HeadlineBanner(), FindingList()
        self._log_view = create_text_view("Notes and amendments")
        self._note_field = TextField("Add a note; Enter saves it. Write no names.")
        self._note_field.setAccessibleName("Note")
        self._note_field.returnPressed.connect(self.report_errors(self._save_note))
        self._model_field = PathField("open", MODEL_FILTER, TextField("none: measures, but no level"))
        self._model_field.set_value(self.context.preferences.risk_model)
        self._report_button = create_button("Open the &report", self._write_report, "primary")
        self._recover_button = create_button("Re&cover", self._recover_journals, "primary")
        self._resume_button = create_button("Re&sume the game", self._resume_session, "primary")
        self._face_button = create_button("Child's &face…", self._select_face)
        self._back_button = create_button("&All sessions", stack.pop_page)
        self._actions = self._create_actions()
        self._recover_button.hide()
        self._resume_button.hide()
        quality_group = create_group("Data quality", create_column(self._finding_list, None))
        self.set_content(
            create_column(self._headline, (create_row((quality_group, 3), (self._actions, 2)), 1)),
            *(self._back_button, None, self._recover_button, self._resume_button),
        )
        self._unsaved_note = unsaved_note
        self._note_field.setText(unsaved_note)

    @override
    def activate(self) -> None:
        self._back_button.setFocus()
        if self._unsaved_note:
            self._unsaved_note = ""
            self.report_errors(self._store_note)()
        self._load_review()

    @override
    def deactivate(self) -> None:
        self.report_errors(self._store_note)()

    def _create_actions(self) -> QWidget:
        replay_button = create_button("Re&play", self._open_replay)
        report_column = create_column(
            create_form({"Risk model": self._model_field}), create_row(self._report_button, replay_button)
        )
        corrections = create_group(
            "Corrections",
            create_row(
                create_button("A&mend…", self._amend),
                self._face_button,
                create_button("&Withdraw…", self._withdraw),
            ),
        )
        layout = create_column(
            create_group("Report and replay", report_column),
            (create_group("Notes and amendments", create_column(self._log_view, self._note_field)), 1),
            corrections,
        )
        layout.setContentsMargins(0, 0, 0, 0)
        actions = QWidget(enabled=False, focusPolicy=Qt.FocusPolicy.NoFocus)
        actions.setLayout(layout)
        corrections.setVisible(not self._is_practice)
        return actions

    def _load_review(self) -> None:
        self._headline.show_finding(Finding("Checking the file…", "info", ""))
        task = BackgroundTask(self, yield_return_value, partial(review_session, self._path))
        task.yielded.connect(self._show_review)
        task.failed.connect(self._show_unreadable)

    def _show_unreadable(self, error: BaseException) -> None:
        self._headline.show_finding(Finding(f"{self._path.name} cannot be read", "error", ""))
        self.banner.show_error(error)

    def _show_review(self, review: SessionReview) -> None:
        self._review, self._path = review, review.row.path
        row, participant = review.row, review.row.participant
        assert participant
        assert row.consent
        facts = (
            participant.age_months and f"{participant.age_months} months",
            participant.sex,
            f"{row.started_at.astimezone():%Y-%m-%d %H:%M}",
            row.script and f"script {row.script}",
            f"consent form {row.consent.form_version or 'not recorded'}",
            format_consent(row.consent),
        )
        details = "  ·  ".join(str(fact) for fact in facts if fact)
        if self._is_practice:
            details = "A practice run is in no study, and is deleted when the console closes."
        self.title_label.setText(f"{participant.id}, visit {participant.visit}")
        self._headline.show_finding(Finding(row.status, row.severity, details))
        self._finding_list.set_findings(review.findings)
        self._log_view.setPlainText("\n".join([*review.notes, *review.amendments]))
        self._actions.setEnabled(True)
        self._report_button.setEnabled(not row.excluded)
        self._face_button.setEnabled(review.has_video)
        self._recover_button.setVisible(bool(review.journals))
        self._resume_button.setVisible(review.can_resume and not self._is_practice)

    def _store_note(self) -> None:
        if text := self._note_field.get_value():
            from candychest_recordings.notes import append_note

            append_note(self._path, text)
            self._note_field.clear()

    def _save_note(self) -> None:
        self._store_note()
        self._load_review()

    def _write_report(self) -> None:
        model = self._model_field.get_path()

        def open_report(response: ApiResponse) -> None:
            self.context.preferences.risk_model = model
            self.context.preferences.save()
            (entry,) = response.result["sessions"]
            lines = [f"The report is in {entry['report']}", *map(format_message, entry["warnings"])]
            self.banner.show_message("\n".join(lines), "warning" if entry["warnings"] else "success")
            open_path(entry["report"])

        function = partial(call_api, "analyse", self._path, model=model)
        run_with_progress(self, "Writing the report", function, open_report)

    def _open_replay(self) -> None:
        self.context.replays.open_replay(self._path)
        self.banner.show_message("The replay opens in its own window.")

    def _amend(self) -> None:
        assert self._review
        dialog = AmendDialog(self, self._review.row)
        dialog.accepted.connect(self._load_review)
        dialog.open()

    def _select_face(self) -> None:
        dialog = ChildFaceDialog(self, self._path)
        dialog.accepted.connect(self._load_review)
        dialog.open()
        dialog.load_frame()

    def _withdraw(self) -> None:
        assert self._review
        assert self._review.row.participant
        self._note_field.clear()
        open_withdrawal_dialog(self.stack, self.context, self._review.row.participant.id, self.stack.pop_page)

    def _recover_journals(self) -> None:
        assert self._review
        function = partial(call_api, "recover", *self._review.journals)
        run_with_progress(self, "Recovering", function, lambda _: self._load_review(), cancellable=False)

    def _resume_session(self) -> None:
        from candychest.lab.run_config import RunConfig

        assert self._review
        participant, journals = self._review.row.participant, self._review.journals
        assert participant

        def open_preflight(*_: object) -> None:
            config = RunConfig(
                participant, self._path.parent, self.context.reload_lab(), preview_enabled=True
            )
            self.context.preflight_requested.emit(config.resume_from(self._path))

        if journals:  # recovery also refuses a session that is still being recorded
            function = partial(call_api, "recover", *journals)
            run_with_progress(self, "Recovering", function, open_preflight, cancellable=False)
        else:
            self.report_errors(open_preflight)()
