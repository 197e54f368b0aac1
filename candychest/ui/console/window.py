"""The console's main window."""

from pathlib import Path
from typing import TYPE_CHECKING, override

from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import QMainWindow

from candychest.ui.application import APPLICATION_NAME
from candychest.ui.console.context import ConsoleContext
from candychest.ui.console.pages.base import PageStack
from candychest.ui.console.pages.settings import SettingsPage
from candychest.ui.console.pages.study import StudyPage
from candychest.ui.console.screens import leave_child_display, move_to_free_display
from candychest.ui.errors import show_error
from candychest_common.errors import InputError

if TYPE_CHECKING:
    from candychest.lab.run_config import RunConfig


class ConsoleWindow(QMainWindow):
    def __init__(self, lab_file: str | Path | None = None) -> None:
        super().__init__()
        self.setWindowTitle(f"{APPLICATION_NAME} console")
        context = self.context = ConsoleContext(self, lab_file)
        self.stack = PageStack(context)
        self.setCentralWidget(self.stack)
        context.failed.connect(lambda error: show_error(self, error))
        context.preflight_requested.connect(self._open_preflight)
        lab_error = None
        try:
            context.reload_lab()
        except InputError as error:
            lab_error = error
        self.stack.push_page(StudyPage(self.stack))
        child_display: int | None = context.lab.screen.display
        if lab_error:
            self.stack.current_page.banner.show_error(lab_error)
        elif not context.lab_file.exists() and not context.lab.storage.folder.exists():
            self.stack.push_page(SettingsPage(self.stack, is_wizard=True))
            child_display = None
        move_to_free_display(self, child_display)

    @override
    def closeEvent(self, event: QCloseEvent) -> None:
        if self.stack.current_page.confirm_close():
            self.stack.current_page.deactivate()
            self.context.shut_down()
        else:
            event.ignore()

    def _open_preflight(self, config: RunConfig) -> None:
        from candychest.ui.console.pages.preflight import PreflightPage

        # The settings may have changed since the window opened, or a display may have been connected.
        leave_child_display(self, config.lab)
        self.stack.push_page(PreflightPage(self.stack, config))
