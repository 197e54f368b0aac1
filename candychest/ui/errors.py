"""The error dialog, and the translation of the Python names in messages into readable labels."""

import re
import traceback
from types import TracebackType

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QDialog, QPlainTextEdit, QWidget

from candychest.ui.widgets import create_button, create_column, create_row
from candychest_common.errors import CandyChestError, convert_os_error

_REFERENCE_PATTERN = re.compile(r"`(?P<name>\w+)(?:=(?P<value>[^`]+)|\((?P<arguments>[^`]*)\))?`")

# The parameters whose field in a form has another label than their name.
_PARAMETER_LABELS = {
    "out": "Output",
    "labels": "Group table",
    "label": "Group column",
    "group": "Group column",
    "positive": "Autistic group",
    "negative": "Comparison group",
    "typical": "Typical group",
    "value": "Measure",
    "event": "Time 0",
    "where": "Only events with",
    "within": "Conditions",
    "aois": "AOI file",
    "start_s": "Start (s)",
    "end_s": "End (s)",
    "bin_s": "Bin width (s)",
    "tolerance_s": "Onset tolerance (s)",
    "model": "Risk model",
    "child_face": "Child's face",
    "age_months": "Age in months",
}
# The keys of the lab file that the settings page edits, and their labels there.
_SETTING_LABELS = {
    "camera": "Camera",
    "microphone": "Microphone",
    "tracker": "Eye tracker",
    "language": "Language",
}
_SETTING_PATTERN = re.compile(
    rf"'(?P<key>{'|'.join(_SETTING_LABELS)})(?:: device|: (?P<none>none))?' in lab\.yaml"
)


def format_message(message: str) -> str:
    """Return `message` with quoted labels in place of parameter names: `same_child` is “Same child”."""

    def format_parameter(name: str, value: str | None) -> str:
        label = f"“{_PARAMETER_LABELS.get(name) or name.replace('_', ' ').capitalize()}”"
        if not value or value == "True":
            return label
        return f"{label} off" if value == "False" else f"{label} set to {value.strip('"\'')}"

    def format_reference(match: re.Match[str]) -> str:
        text = format_parameter(match["name"].removesuffix("_session"), match["value"])
        arguments = [
            format_parameter(*argument.split("=", 1)) if "=" in argument else argument
            for argument in filter(None, (match["arguments"] or "").split(", "))
        ]
        return f"{text} with {', '.join(arguments)}" if arguments else text

    def format_setting(match: re.Match[str]) -> str:
        return f"“{_SETTING_LABELS[match['key']]}” in the settings{' to None' * bool(match['none'])}"

    message = _SETTING_PATTERN.sub(format_setting, message)
    message = re.sub(r"\b([Pp])ass(?= `)", lambda match: "Use" if match[1] == "P" else "use", message)
    return _REFERENCE_PATTERN.sub(format_reference, message)


def format_error(error: BaseException | str) -> str:
    """Return the text to show for `error`. Only an unexpected exception includes its traceback."""
    if isinstance(error, OSError):
        error = convert_os_error(error)
    if isinstance(error, CandyChestError | str):
        return format_message(str(error))
    details = "".join(traceback.format_exception(error))
    return f"An unexpected error occurred. Please copy this text into a bug report.\n\n{details}"


class ErrorDialog(QDialog):
    def __init__(self, parent: QWidget | None, text: str, title: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.text = text
        text_view = QPlainTextEdit(text, readOnly=True, tabChangesFocus=True)
        text_view.setAccessibleName(title)
        self.copy_button = create_button("&Copy", lambda: QApplication.clipboard().setText(text))
        close_button = create_button("Close", self.accept, "primary")
        self.setLayout(create_column(text_view, create_row(self.copy_button, None, close_button)))
        close_button.setDefault(True)
        close_button.setFocus()
        self.resize(640, 260)


def show_error(parent: QWidget | None, error: BaseException | str, title: str = "Error") -> ErrorDialog:
    """Show `error` without blocking. An error that a timer raises repeatedly gets one dialog."""
    text = format_error(error)
    for widget in QApplication.topLevelWidgets():
        if isinstance(widget, ErrorDialog) and widget.isVisible() and widget.text == text:
            return widget
    dialog = ErrorDialog(parent, text, title)
    dialog.open()
    return dialog


def show_uncaught_exception(
    _type: type[BaseException], error: BaseException, _traceback: TracebackType | None
) -> None:
    """Show `error` over the active window. This is the event loop's `sys.excepthook`."""
    visible_windows = (widget for widget in QApplication.topLevelWidgets() if widget.isVisible())
    show_error(QApplication.activeWindow() or next(visible_windows, None), error)
