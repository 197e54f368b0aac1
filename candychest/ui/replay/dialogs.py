"""The dialogs that edit an annotation and start a video export."""

from dataclasses import replace
from pathlib import Path
from typing import override

from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import (
    QCheckBox,
    QCompleter,
    QDialog,
    QDialogButtonBox,
    QFormLayout,
    QLineEdit,
    QWidget,
)

from candychest.ui.errors import format_error
from candychest.ui.replay.controller import ReplayController
from candychest.ui.replay.theme import format_time, parse_time_s
from candychest.ui.widgets import create_column, create_label
from candychest_common.errors import InputError
from candychest_common.files import prepare_output_file
from candychest_recordings.annotations import Annotation


class FormDialog(QDialog):
    """A form that stays open, with the error's text, if `submit` fails."""

    def __init__(self, parent: QWidget, title: str, fields: dict[str, QWidget]) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        form = QFormLayout()
        for label, field in fields.items():
            field.setAccessibleName(label)
            form.addRow(label, field)
        self.error_label = create_label(role="error")
        self.error_label.hide()
        standard = QDialogButtonBox.StandardButton
        buttons = QDialogButtonBox(standard.Save | standard.Cancel)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.setLayout(create_column(form, self.error_label, buttons))
        self.setMinimumWidth(560)

    def submit(self) -> None:
        raise NotImplementedError

    @override
    def accept(self) -> None:
        try:
            self.submit()
        except (InputError, OSError) as error:
            self.error_label.setText(format_error(error))
            self.error_label.show()
        else:
            super().accept()


class AnnotationDialog(FormDialog):
    def __init__(self, parent: QWidget, controller: ReplayController, annotation: Annotation) -> None:
        self._controller, self._annotation = controller, annotation
        self.code_field = QLineEdit(annotation.code, placeholderText="such as smile")
        self.code_field.setCompleter(QCompleter(controller.store.list_frequent_codes(50), self.code_field))
        self.note_field = QLineEdit(annotation.note, placeholderText="never a name")
        self.start_field = QLineEdit(format_time(annotation.start_s))
        self.end_field = QLineEdit(format_time(annotation.end_s))
        self.leave_out_box = QCheckBox()
        self.leave_out_box.setChecked(annotation.leave_out)
        fields: dict[str, QWidget] = {
            "Code": self.code_field,
            "Note": self.note_field,
            "From": self.start_field,
            "To": self.end_field,
            "Leave out of analysis": self.leave_out_box,
        }
        super().__init__(parent, "Annotation", fields)

    @override
    def submit(self) -> None:
        old, duration_s = self._annotation, self._controller.session.duration_s
        # A time that was not retyped keeps its full precision.
        start_s, end_s = (
            old_s if field.text() == format_time(old_s) else parse_time_s(field.text())
            for field, old_s in ((self.start_field, old.start_s), (self.end_field, old.end_s))
        )
        if not start_s <= end_s <= duration_s + 0.001:
            raise InputError(f"'To' must be from 'From' up to the session's end, {format_time(duration_s)}.")
        if (leave_out := self.leave_out_box.isChecked()) and start_s == end_s:
            raise InputError("Only a span can be left out: make 'To' later than 'From'.")
        code, note = self.code_field.text().strip(), self.note_field.text().strip()
        self._controller.store.save(
            replace(
                old,
                start_s=start_s,
                end_s=end_s,
                code=code,
                note=note,
                leave_out=leave_out,
                is_open=old.is_open and start_s == end_s,
            )
        )

    @override
    def closeEvent(self, event: QCloseEvent) -> None:
        """Save typed text. Only Cancel and Escape discard it."""
        if self.isVisible() and (self.code_field.isModified() or self.note_field.isModified()):
            self.accept()
            event.setAccepted(not self.isVisible())
        else:
            super().closeEvent(event)


class ExportDialog(FormDialog):
    def __init__(self, parent: QWidget, controller: ReplayController) -> None:
        self._controller, selection_s = controller, controller.playhead.selection_s
        name = "replay_{:.0f}-{:.0f}s.mp4".format(*selection_s) if selection_s else "replay.mp4"
        self.path_field = QLineEdit(str((controller.session.results.directory / name).resolve()))
        self.selection_box, self.face_box, self.overwrite_box = QCheckBox(), QCheckBox(), QCheckBox()
        self.selection_box.setChecked(bool(selection_s))
        self.selection_box.setEnabled(bool(selection_s))
        self.face_box.setEnabled(controller.session.video is not None)
        fields: dict[str, QWidget] = {
            "File": self.path_field,
            "Only the selection": self.selection_box,
            "With the face and microphone": self.face_box,
            "Overwrite": self.overwrite_box,
        }
        super().__init__(parent, "Export a video", fields)

    @override
    def submit(self) -> None:
        controller, overwrite = self._controller, self.overwrite_box.isChecked()
        path = Path(self.path_field.text().strip().strip('"')).expanduser()
        if path.suffix.lower() != ".mp4":
            raise InputError("The file's name must end in .mp4.")
        prepare_output_file(path, overwrite=overwrite)
        selection_s = controller.playhead.selection_s if self.selection_box.isChecked() else None
        start_s, end_s = selection_s or (0.0, controller.session.duration_s)
        overlays, face = sorted(controller.enabled_layers - {"face", "sound"}), self.face_box.isChecked()
        controller.background_jobs.start_export(
            path, start_s=start_s, end_s=end_s, face=face, overlays=overlays, overwrite=overwrite
        )
