"""A form that calls one API function in a child process, and the dialog that shows its result."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, override

import click
from PySide6.QtCore import QEvent, Qt
from PySide6.QtWidgets import QDialog, QPushButton, QWidget

from candychest.ui.console.background.operations import ApiResponse, call_api
from candychest.ui.console.background.summaries import get_session_entries, summarise_response
from candychest.ui.console.views.fields import Field, PathField, create_form
from candychest.ui.console.views.status import Banner, create_text_view
from candychest.ui.errors import format_message
from candychest.ui.tasks import run_with_progress
from candychest.ui.widgets import create_button, create_column, create_label, create_row
from candychest_common.errors import CandyChestError, InputError

DIALOG_WIDTH_PX = 680

type FormFields = Mapping[str, tuple[str, Field]]  # the label and the field of each parameter


def open_path(path: str | Path) -> None:
    """Open a file or a directory as a double click would. No URL has to encode its name."""
    click.launch(str(path))


class TextDialog(QDialog):
    """Shows text that can be copied, with a button for each of `paths`, which maps labels to files."""

    def __init__(self, parent: QWidget, title: str, text: str, paths: Mapping[str, str | Path]) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        path_buttons = [create_button(label, partial(open_path, path)) for label, path in paths.items()]
        close_button = create_button("Close", self.accept, "primary")
        self.setLayout(
            create_column(create_text_view(title, text), create_row(*path_buttons, None, close_button))
        )
        close_button.setFocus()
        self.resize(DIALOG_WIDTH_PX + 100, 420)


class FormDialog(QDialog):
    """A form that stays open, with its entries, if `submit` fails."""

    def __init__(self, parent: QWidget, title: str, description: str, submit_text: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(DIALOG_WIDTH_PX)
        self.owner = parent
        self.description_label, self.banner = create_label(description), Banner()
        self.submit_button: QPushButton = create_button(submit_text, self._try_submit, "primary")

    def set_fields(self, *columns: Mapping[str, QWidget]) -> None:
        forms = create_row(*((create_form(rows), 1) for rows in columns))
        forms.setSpacing(18)
        buttons = create_row(None, self.submit_button, create_button("Cancel", self.reject))
        self.setLayout(create_column(self.description_label, forms, self.banner, None, buttons))
        self.submit_button.setDefault(True)

    @override
    def event(self, event: QEvent) -> bool:
        """Grow when the banner appears. Qt's minimum size ignores the height of wrapped text."""
        is_handled = super().event(event)
        if event.type() == QEvent.Type.LayoutRequest:
            self.resize(self.width(), max(self.height(), self.heightForWidth(self.width())))
        return is_handled

    def submit(self) -> None:
        raise NotImplementedError

    def start_call(
        self,
        function: Callable[[], ApiResponse],
        on_result: Callable[[ApiResponse], object],
        *,
        cancellable: bool,
    ) -> None:
        def finish(response: ApiResponse) -> None:
            self.accept()
            on_result(response)

        title = self.windowTitle()
        run_with_progress(
            self, title, function, finish, cancellable=cancellable, on_error=self.banner.show_error
        )

    def _try_submit(self) -> None:
        self.banner.show_message()
        try:
            self.submit()
        except CandyChestError as error:
            self.banner.show_error(error)


class OperationDialog(FormDialog):
    """Passes each field that is not empty to `function_name` of `candychest`, by its parameter's name."""

    def __init__(
        self,
        parent: QWidget,
        title: str,
        description: str,
        function_name: str,
        *columns: FormFields,
        arguments: Sequence[object] = (),
        fixed_options: Mapping[str, object] | None = None,
        required: Collection[str] = (),
    ) -> None:
        super().__init__(parent, title, description, "Run")
        self._function = partial(call_api, function_name, *arguments, **fixed_options or {})
        self._fields = {name: field for column in columns for name, (_, field) in column.items()}
        self._required = required
        self.set_fields(*(dict(column.values()) for column in columns))

    def submit(self) -> None:
        options = self._get_options()
        self.start_call(
            partial(self._function, **options), partial(self._show_result, options), cancellable=True
        )

    def _get_options(self) -> dict[str, Any]:
        options = {}
        for name, field in self._fields.items():
            value = field.get_path() if isinstance(field, PathField) else field.get_value()
            if value is not None:
                options[name] = value
            elif name in self._required:
                field.setFocus()
                raise InputError(f"Fill in “{field.accessibleName()}”.")
        return options

    def _show_result(self, options: Mapping[str, Any], response: ApiResponse) -> None:
        result, paths = response.result, dict[str, str | Path]()
        entries = get_session_entries(result)
        if report := result.get("report") or (len(entries) == 1 and entries[0].get("report")):
            paths["Open the report"] = report
        if output := options.get("out"):
            paths["Open the directory"] = output if output.is_dir() else output.parent
        text = "\n".join(map(format_message, summarise_response(response)))
        TextDialog(self.owner, self.windowTitle(), text, paths).open()
