"""Amending a session, and withdrawing a participant."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import override

from PySide6.QtWidgets import QWidget

from candychest.lab.receipt import format_receipt
from candychest.ui.console.background.operations import ApiResponse, call_api
from candychest.ui.console.background.session_rows import SessionRow
from candychest.ui.console.context import ConsoleContext
from candychest.ui.console.dialogs.operation import FormDialog, TextDialog
from candychest.ui.console.views.fields import CheckField, ComboField, TextField
from candychest.ui.console.views.participant_form import (
    PERMISSION_QUESTIONS,
    ParticipantFields,
    create_permission_fields,
)
from candychest.ui.console.views.status import create_text_view
from candychest.ui.errors import format_message, show_error
from candychest.ui.jobs import yield_return_value
from candychest.ui.tasks import BackgroundTask
from candychest.ui.widgets import set_role
from candychest_common.errors import InputError

WITHDRAWAL_SCOPES = {
    "Everything": None,
    "Only the video, the audio and the results": "video_only",
    "Only the audio": "audio_only",
}


class AmendDialog(FormDialog):
    def __init__(self, parent: QWidget, row: SessionRow) -> None:
        description = "The recorded data and the file name stay as they are. Each change is logged."
        super().__init__(parent, f"Amend {row.path.name}", description, "Save")
        assert row.participant
        assert row.consent
        self._path, self._consent = row.path, row.consent
        self._participant_fields, self._permission_fields = ParticipantFields(), create_permission_fields()
        self._participant_fields.set_participant(row.participant)
        for name, field in self._permission_fields.items():
            field.set_value(getattr(row.consent, name))
        self._form_version, self._reason = TextField(), TextField("for the log")
        self._form_version.set_value(row.consent.form_version)
        self._exclude = CheckField("Leave this session out of analysis")
        self._exclude.set_value(row.excluded)
        self._same_child = CheckField("Another session with this ID and visit is this child's too")
        self.set_fields(
            {
                **self._participant_fields.rows,
                "Consent form version": self._form_version,
                **{PERMISSION_QUESTIONS[name]: field for name, field in self._permission_fields.items()},
                "Exclude": self._exclude,
                "Same child": self._same_child,
                "Reason": self._reason,
            }
        )
        self._was_excluded = row.excluded

    @override
    def submit(self) -> None:
        participant, exclude = self._participant_fields.get_participant(), self._exclude.get_value()
        changed_permissions = {
            f"allow_{name}": field.get_value()
            for name, field in self._permission_fields.items()
            if field.get_value() != getattr(self._consent, name)
        }
        function = partial(
            call_api,
            "amend",
            self._path,
            participant=participant.id,
            age_months=participant.age_months,
            sex=participant.sex,
            visit=participant.visit,
            exclude=None if exclude == self._was_excluded else exclude,
            consent_form=self._form_version.get_value(),
            same_child=self._same_child.get_value(),
            reason=self._reason.text(),
            **changed_permissions,
        )
        self.start_call(function, self._show_consequences, cancellable=False)

    def _show_consequences(self, response: ApiResponse) -> None:
        removals = [f"Removed from the export {path}" for path in response.result["removed_from"]]
        if lines := [*removals, *response.result["warnings"], *response.logged_warnings]:
            TextDialog(self.owner, "The session is amended", "\n".join(map(format_message, lines)), {}).open()


class WithdrawalDialog(FormDialog):
    def __init__(self, parent: QWidget, context: ConsoleContext, participant_id: str) -> None:
        description = "This cannot be undone. A receipt will list what was erased, and what could not be."
        super().__init__(parent, f"Withdraw {participant_id}", description, "Erase permanently")
        self._context, self._participant_id = context, participant_id
        self._preview_task: BackgroundTask | None = None
        self._has_preview = False
        self._scope, self._preview_view = ComboField(WITHDRAWAL_SCOPES), create_text_view("Preview")
        self._confirmation = TextField(f"type {participant_id}")
        self._preview_view.setMinimumHeight(330)
        self.set_fields(
            {"Erase": self._scope, "Preview": self._preview_view, "Confirmation": self._confirmation}
        )
        set_role(self.submit_button, "danger")
        self.resize(860, 520)
        self._scope.changed.connect(self._load_preview)
        self._confirmation.changed.connect(self._update_button)
        self._load_preview()

    @override
    def submit(self) -> None:
        if self._context.replays.any_running:
            raise InputError("Close the replay first; it may hold this child's files open.")
        self.start_call(self._bind_withdraw(yes=True), self._show_receipt, cancellable=False)

    def _bind_withdraw(self, **options: bool) -> Callable[[], ApiResponse]:
        if scope := self._scope.get_value():
            options[scope] = True
        return partial(
            call_api, "withdraw", self._participant_id, self._context.lab.storage.folder, **options
        )

    def _load_preview(self) -> None:
        if self._preview_task:
            self._preview_task.cancel()
        self._has_preview = False
        self._update_button()
        self._preview_view.setPlainText("Searching for the files…")
        self._preview_task = BackgroundTask(self, yield_return_value, self._bind_withdraw(dry_run=True))
        self._preview_task.yielded.connect(self._show_preview)
        self._preview_task.failed.connect(self.banner.show_error)

    def _show_preview(self, response: ApiResponse) -> None:
        self._preview_view.setPlainText("\n".join(format_receipt(response.result)))  # type: ignore[arg-type]
        self._has_preview = True
        self._update_button()

    def _update_button(self) -> None:
        self.submit_button.setEnabled(
            self._has_preview and self._confirmation.get_value() == self._participant_id
        )

    def _show_receipt(self, response: ApiResponse) -> None:
        path = Path(response.result["receipt"])
        text = f"{path.read_text(encoding='utf-8')}\nThis receipt is stored in {path}"
        receipt_dialog = TextDialog(self.owner, "Receipt", text, {"Open the receipt": path})
        receipt_dialog.open()
        if failures := response.result["failed"]:
            show_error(
                receipt_dialog,
                "\n".join(failure["error"] for failure in failures),
                "Not everything was erased",
            )


class ParticipantIdDialog(FormDialog):
    """Asks whom to withdraw, since a child whose withdrawal is incomplete has no row to select."""

    def __init__(self, parent: QWidget, on_entered: Callable[[str], object]) -> None:
        description = "To complete an earlier withdrawal, enter that child's ID again."
        super().__init__(parent, "Withdraw a participant", description, "Preview")
        self._on_entered, self._participant_id = on_entered, TextField()
        self.set_fields({"Participant ID": self._participant_id})

    @override
    def submit(self) -> None:
        if not (participant_id := self._participant_id.get_value()):
            raise InputError("Enter the participant's ID.")
        self.accept()
        self._on_entered(participant_id)


def open_withdrawal_dialog(
    parent: QWidget, context: ConsoleContext, participant_id: str, on_withdrawn: Callable[[], object]
) -> None:
    """`parent` must outlive `on_withdrawn`, since it owns the receipt."""
    dialog = WithdrawalDialog(parent, context, participant_id)
    dialog.accepted.connect(on_withdrawn)
    dialog.open()
