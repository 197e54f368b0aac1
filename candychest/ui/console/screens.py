"""Placement of the console's window relative to the child's display."""

from PySide6.QtCore import QSize
from PySide6.QtGui import QGuiApplication, QScreen
from PySide6.QtWidgets import QWidget

from candychest.lab.settings import LabSettings

MAX_INITIAL_SIZE = QSize(1920, 1120)
SCREEN_FRACTION = 0.92  # leaves room for the window's frame


def has_child_display(lab: LabSettings) -> bool:
    return lab.screen.display < len(QGuiApplication.screens())


def is_on_child_display(window: QWidget, lab: LabSettings) -> bool:
    """Return whether the full-screen game covers `window`. Qt and SDL both list the primary display first."""
    screens = QGuiApplication.screens()
    return not lab.screen.window and screens[lab.screen.display : lab.screen.display + 1] == [window.screen()]


def leave_child_display(window: QWidget, lab: LabSettings) -> None:
    """Move `window` if it is on the child's display and there is another."""
    if is_on_child_display(window, lab) and len(QGuiApplication.screens()) > 1:
        window.showNormal()
        move_to_free_display(window, lab.screen.display)


def move_to_free_display(window: QWidget, child_display: int | None) -> None:
    """Centre `window` on the first display that is not `child_display`, or else on the only one."""
    screens: list[QScreen] = QGuiApplication.screens()
    screen = next((each for index, each in enumerate(screens) if index != child_display), screens[0])
    available = screen.availableGeometry()
    window.setScreen(screen)
    window.resize((available.size() * SCREEN_FRACTION).boundedTo(MAX_INITIAL_SIZE))
    window.move(available.center() - window.rect().center())
