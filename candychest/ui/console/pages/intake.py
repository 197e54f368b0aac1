"""Step 1 of a session: the participant, the consent and the task."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import override

from PySide6.QtWidgets import QListWidget, QListWidgetItem

from candychest.lab.experiment import ExperimentSource
from candychest.lab.run_config import RunConfig
from candychest.ui.console.background.session_rows import SessionRow
from candychest.ui.console.pages.base import Page, PageStack
from candychest.ui.console.views.fields import YES_NO, ChoiceField, PathField, TextField, create_form
from candychest.ui.console.views.participant_form import (
    ASSENT_QUESTION,
    PERMISSION_QUESTIONS,
    ParticipantFields,
    create_permission_fields,
)
from candychest.ui.console.views.script_field import create_script_field
from candychest.ui.console.views.status import create_group
from candychest.ui.widgets import create_button, create_column, create_label, create_row, set_tab_order
from candychest_common.errors import InputError
from candychest_common.normalisation import normalise_name
from candychest_common.participant_ids import find_near_matches, get_id_key
from candychest_recordings.header import Consent, Participant
from candychest_scenes.recognition.settings import RecognitionSettings, get_audience_for_age

INTENDED_AGES_MONTHS = range(36, 84)
DAYS_PER_MONTH = 30.44


class IntakePage(Page):
    def __init__(self, stack: PageStack) -> None:
        super().__init__(stack, "New session", "Step 1 of 4: child and consent")
        preferences = self.context.preferences
        self._participant_fields = ParticipantFields()
        self._form_version = TextField("of the form that the parent signed")
        self._form_version.set_value(preferences.form_version)
        # Consent has no defaults, so that each question is answered for each child.
        self._consent_fields = {"child_assent": ChoiceField(YES_NO), **create_permission_fields()}
        if not self.context.lab.microphone.is_enabled:
            del self._consent_fields["audio"]
        self._is_recognition = ChoiceField({"Game": False, "Emotion test": True})
        self._is_recognition.set_value(preferences.recognition)
        self._script = create_script_field(self.context.script)
        self._bank = PathField("directory", editor=TextField("the drawn faces"))
        self._bank.set_value(preferences.bank)
        self._known_participants = QListWidget()
        self._known_participants.setAccessibleName("Has played before")
        self._build_layout()
        self._known_participants.itemClicked.connect(self._fill_next_visit)
        self._known_participants.itemActivated.connect(self._fill_next_visit)
        self._participant_fields.id.changed.connect(self._list_known_participants)
        self.context.rows_changed.connect(self._list_known_participants)
        for field in (
            *self._participant_fields.rows.values(),
            *self._consent_fields.values(),
            self._is_recognition,
        ):
            field.changed.connect(self._refresh)
        self._list_known_participants()

    @override
    def activate(self) -> None:
        self._participant_fields.id.setFocus()
        self._refresh()

    def _build_layout(self) -> None:
        questions = {"child_assent": ASSENT_QUESTION, **PERMISSION_QUESTIONS}
        consent_form = create_form(
            {"Consent form version": self._form_version}
            | {questions[name]: field for name, field in self._consent_fields.items()}
        )
        consent_form.addRow(
            create_label(
                "Type Y or N. Without permission to film, the camera stays off. "
                "If the child wants to stop, stop.",
                "muted",
            )
        )
        self._task_form = create_form(
            {"Task": self._is_recognition, "Script": self._script, "Item bank": self._bank}
        )
        self._lab_label = create_label(role="muted")
        self._task_form.addRow(self._lab_label)
        next_button = create_button("&Next", self.report_errors(self._submit), "primary", is_default=True)
        back_button = create_button("&Back", self.stack.pop_page)
        child_column = create_column(
            create_group("Child", create_form(self._participant_fields.rows)),
            (create_group("Has played before", create_column(self._known_participants)), 1),
        )
        consent_column = create_column(
            create_group("Consent", consent_form), (create_group("Task and lab", self._task_form), 1)
        )
        self.set_content(create_row((child_column, 1), (consent_column, 1)), back_button, None, next_button)
        set_tab_order(
            *self._participant_fields.rows.values(),
            self._form_version,
            *self._consent_fields.values(),
            *(
                self._is_recognition,
                self._script,
                self._bank,
                next_button,
                back_button,
                self._known_participants,
            ),
        )

    def _refresh(self) -> None:
        lab, is_recognition = self.context.lab, self._is_recognition.get_value()
        self._task_form.setRowVisible(self._script, not is_recognition)
        self._task_form.setRowVisible(self._bank, is_recognition)
        facts = {
            "Camera": "none" if lab.camera.device is None else lab.camera.redacted_device,
            "Eye tracker": lab.tracker_name,
            "Language": Path(lab.language or "the script's").name,
            "Sessions": lab.storage.folder,
        }
        self._lab_label.setText("\n".join(f"{subject}: {value}" for subject, value in facts.items()))
        self.banner.show_message(self._find_warning(), "warning")

    def _list_known_participants(self) -> None:
        query = normalise_name(self._participant_fields.id.text())
        known_ids = {row.participant.id for row in self.context.rows if row.participant}
        self._known_participants.clear()
        self._known_participants.addItems(sorted(each for each in known_ids if query in normalise_name(each)))

    def _find_earlier_sessions(self, participant_id: str) -> list[tuple[SessionRow, Participant]]:
        id_key = get_id_key(participant_id)
        return [
            (row, row.participant)
            for row in self.context.rows
            if row.participant and get_id_key(row.participant.id) == id_key
        ]

    def _fill_next_visit(self, item: QListWidgetItem) -> None:
        sessions = self._find_earlier_sessions(item.text())
        latest_row, participant = max(sessions, key=lambda session: session[0].started_at)
        elapsed_months = round((datetime.now(UTC) - latest_row.started_at).days / DAYS_PER_MONTH)
        self._participant_fields.set_participant(
            replace(
                participant,
                age_months=participant.age_months and participant.age_months + elapsed_months,
                visit=1 + max(earlier.visit for _, earlier in sessions),
            )
        )
        self._form_version.setFocus()

    def _find_warning(self) -> str:
        """Describe an entry that is valid but probably a mistake."""
        try:
            participant = self._participant_fields.get_participant()
        except InputError:
            return ""
        earlier = [each for _, each in self._find_earlier_sessions(participant.id)]
        advice = "If this is another child, use a new ID."
        if any(None not in (each.sex, participant.sex) and each.sex != participant.sex for each in earlier):
            return f"{participant.id} was recorded with another sex before. {advice}"
        if any(each.visit == participant.visit for each in earlier):
            return f"{participant.id} has a visit {participant.visit} already, which will be kept. {advice}"
        if not self._is_recognition.get_value() and participant.age_months not in (
            None,
            *INTENDED_AGES_MONTHS,
        ):
            return (
                f"The game is made for children of 3 to 6 years. Is {participant.age_months} months correct?"
            )
        known_ids = {row.participant.id for row in self.context.rows if row.participant}
        if not earlier and (similar_ids := find_near_matches(participant.id, known_ids)):
            return f"{participant.id} resembles {similar_ids[0]}, but would count as another child."
        return ""

    def _submit(self) -> None:
        participant = self._participant_fields.get_participant()
        if participant.age_months is None or participant.sex is None:
            raise InputError("Enter the child's age and sex; a risk level depends on the age.")
        if self._form_version.get_value() is None:
            raise InputError("Enter the version of the consent form.")
        answers = {name: field.get_value() for name, field in self._consent_fields.items()}
        for name, answer in answers.items():
            if answer is None:
                raise InputError(f"Answer Yes or No to “{self._consent_fields[name].accessibleName()}”.")
        lab, consent = self.context.reload_lab(), Consent(self._form_version.get_value(), **answers)
        source = self._get_experiment_source(participant.age_months)
        config = RunConfig(participant, lab.storage.folder, lab, consent, source, preview_enabled=True)
        config.validate()
        preferences = self.context.preferences
        preferences.form_version, preferences.script = (
            self._form_version.get_value(),
            self._script.get_value(),
        )
        preferences.recognition, preferences.bank = self._is_recognition.get_value(), self._bank.get_path()
        preferences.save()
        self.context.preflight_requested.emit(config)

    def _get_experiment_source(self, age_months: int) -> ExperimentSource:
        if self._is_recognition.get_value():
            return RecognitionSettings(bank=self._bank.get_path(), audience=get_audience_for_age(age_months))
        if script := self._script.get_value():
            return script
        raise InputError("Select a script.")
