"""Step 3 of a session: monitoring and controlling the game. Each button does what its shortcut does."""

from functools import partial
from typing import override

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QApplication, QHBoxLayout, QPushButton

from candychest.lab.messages import GameStatus
from candychest.lab.run_config import RunConfig
from candychest.lab.shortcuts import MAX_NOTE_LENGTH
from candychest.lab.supervisor import SessionSupervisor
from candychest.ui.console.background.findings import Finding
from candychest.ui.console.background.operations import call_api
from candychest.ui.console.background.play_status import (
    KEYS_BY_COMMAND,
    build_headline,
    find_lost_streams,
    format_shortcut,
    get_decision_commands,
)
from candychest.ui.console.pages.base import Page, PageStack
from candychest.ui.console.pages.result import ResultPage
from candychest.ui.console.screens import is_on_child_display
from candychest.ui.console.views.fields import TextField
from candychest.ui.console.views.monitor import SessionMonitor
from candychest.ui.console.views.shortcut_filter import ShortcutFilter
from candychest.ui.console.views.status import HeadlineBanner
from candychest.ui.errors import format_error
from candychest.ui.jobs import yield_return_value
from candychest.ui.tasks import BackgroundTask
from candychest.ui.widgets import create_button, create_column, create_label, create_row
from candychest_game.keys import KeyPress

REFRESH_INTERVAL_MS = 100
ANSWER_COMMANDS = ("answer_left", "answer_right")
# The commands that need a running scene.
SCENE_COMMANDS = (*ANSWER_COMMANDS, "repeat", "attention", "pointing", "continue", "name_called")
# The buttons that are always visible.
COMMAND_LABELS = {
    "pause_or_resume": "Pause",
    "hide": "Free pointer",
    "answer_left": "Answer left",
    "answer_right": "Answer right",
    "repeat": "Say it again",
    "attention": "Get attention",
    "pointing": "Pointing",
    "skip": "Skip scene",
    "recalibrate": "Calibrate",
    "stop": "Stop",
}
# The buttons that appear beside the headline when they apply.
DECISION_LABELS = {
    "redo_point": "Redo points",
    "recalibrate": "Calibrate again",
    "without_gaze": "Continue without gaze",
    "name_called": "I called the name",
    "repeat": "Repeat",
    "pointing": "Switch to pointing",
    "continue": "Continue",
    "stop": "Stop",
}


def format_session_title(config: RunConfig) -> str:
    return f"{config.participant.id}, visit {config.participant.visit}"


class PlayPage(Page):
    def __init__(self, stack: PageStack, supervisor: SessionSupervisor, child_face: str | None) -> None:
        super().__init__(stack, format_session_title(supervisor.config), "Step 3 of 4: play")
        self._supervisor, self._child_face = supervisor, child_face
        self._pending_command: str | None = None
        self._is_started = self._is_saving = self._was_hidden = False
        self._is_close_requested = self._close_when_saved = False
        self._handled_interruptions: set[str] = set()
        self._headline, self._monitor = HeadlineBanner(), SessionMonitor(supervisor)
        self._command_buttons = self._create_command_buttons(COMMAND_LABELS)
        self._decision_buttons = self._create_command_buttons(DECISION_LABELS)
        self._close_buttons = [
            create_button("Stop, save and close", self._stop_and_close, "danger"),
            create_button("Stay", self._cancel_close),
        ]
        self._note_field = TextField(f"{format_shortcut('note')}. Enter saves, Esc discards. Write no names.")
        self.set_content(
            create_column(
                create_row((self._headline, 1), *self._decision_buttons.values(), *self._close_buttons),
                (self._monitor, 1),
            ),
            create_column(create_row(*self._command_buttons.values()), self._create_note_row()),
        )
        for button in (*self._decision_buttons.values(), *self._close_buttons):
            button.hide()
        self._shortcut_filter = ShortcutFilter(self)
        self._shortcut_filter.triggered.connect(self._run_command)
        self._timer = QTimer(self, interval=REFRESH_INTERVAL_MS)
        self._timer.timeout.connect(self._refresh)

    @override
    def activate(self) -> None:
        self.window().windowHandle().installEventFilter(self._shortcut_filter)
        self._monitor.setFocus()  # not a button, which a stray Space would press
        self._headline.show_finding(Finding("Opening the game…", "info", ""))
        self.context.run_on_device_thread(self._supervisor.start, self._handle_started, self._save_session)
        self._timer.start()

    @override
    def deactivate(self) -> None:
        self.window().windowHandle().removeEventFilter(self._shortcut_filter)
        self._timer.stop()
        self._monitor.stop_renderer()

    @override
    def confirm_close(self) -> bool:
        status = self._supervisor.game
        if self._is_saving or not self._is_started or (status and status.view.stopping):
            self._close_when_saved = True
        else:
            self._is_close_requested = True
            self._supervisor.send_command("hide")
        return False

    def _create_command_buttons(self, labels: dict[str, str]) -> dict[str, QPushButton]:
        return {
            command: create_button(
                f"{label}\n{format_shortcut(command)}", partial(self._run_command, command)
            )
            for command, label in labels.items()
        }

    def _create_note_row(self) -> QHBoxLayout:
        field = self._note_field
        field.setAccessibleName("Note")
        field.setMaxLength(MAX_NOTE_LENGTH)
        field.returnPressed.connect(self._save_note)
        escape = QShortcut(QKeySequence.StandardKey.Cancel, field)
        escape.setContext(Qt.ShortcutContext.WidgetShortcut)
        escape.activated.connect(field.clear)
        self._game_note_label = create_label(role="info")  # a note that is typed in the game's window
        self._game_note_label.hide()
        return create_row(
            create_label("Note", wrap=False),
            (field, 1),
            (self._game_note_label, 1),
            create_button("Save the note", self._save_note),
        )

    def _handle_started(self) -> None:
        self._is_started = True
        if self._close_when_saved:
            self._supervisor.send_command("stop")
        if self._child_face:  # stored now, so that a crash cannot lose it
            amend = partial(call_api, "amend", self._supervisor.path, child_face=self._child_face)
            task = BackgroundTask(self.context, yield_return_value, amend)
            task.failed.connect(self.context.failed)

    def _run_command(self, command: str) -> None:
        status = self._supervisor.game
        if status is None or self._is_saving:
            return
        if command == "note":
            self._note_field.setFocus()
            return
        if command == "stop":
            self._save_note()
        if command in ANSWER_COMMANDS and status.paused and not status.view.awaiting_answer:
            return  # it would answer a question that the child has not heard yet
        if status.paused and command in SCENE_COMMANDS:
            # The pointer is only free during a pause, when the game would ignore the command.
            self._supervisor.send_command("resume")
            self._pending_command = command
        else:
            self._send_command(command)

    def _send_pending_command(self, status: GameStatus) -> None:
        command = self._pending_command
        if command and not status.paused and (status.view.awaiting_answer or command not in ANSWER_COMMANDS):
            self._send_command(command)

    def _send_command(self, command: str) -> None:
        self._pending_command = None
        self._supervisor.handle_key(KeyPress(KEYS_BY_COMMAND[command], ctrl=True, shift=True))

    def _save_note(self) -> None:
        if (text := self._note_field.get_value()) and self._is_started and not self._supervisor.stopping:
            self._supervisor.add_note(text)
            self._note_field.clear()

    def _stop_and_close(self) -> None:
        self._save_note()
        self._close_when_saved, self._is_close_requested = True, False
        self._supervisor.send_command("stop")

    def _cancel_close(self) -> None:
        self._is_close_requested = False

    def _refresh(self) -> None:
        supervisor, status = self._supervisor, self._supervisor.game
        if self._is_started and supervisor.stopping:
            self._save_session()
        elif status:
            self._send_pending_command(status)
            is_covered = is_on_child_display(self.window(), supervisor.config.lab) and not status.hidden
            self._raise_if_needed(status)
            self._monitor.refresh(status, is_covered=is_covered)
            self._refresh_controls(status)

    def _raise_if_needed(self, status: GameStatus) -> None:
        """Hide a game that may cover the console, once for each interruption that needs the experimenter."""
        supervisor, window = self._supervisor, self.window()
        interruptions = {*find_lost_streams(supervisor), *["calibration"] * status.awaiting_decision}
        self._handled_interruptions &= interruptions
        may_cover_console = len(QApplication.screens()) == 1 or is_on_child_display(
            window, supervisor.config.lab
        )
        is_waiting = status.paused or status.awaiting_decision
        if may_cover_console and is_waiting and interruptions - self._handled_interruptions:
            self._handled_interruptions = interruptions
            supervisor.send_command("hide")
        if status.hidden and not self._was_hidden:
            self._raise_window()
        elif self._was_hidden and not status.hidden:
            self._is_close_requested = False
        self._was_hidden = status.hidden

    def _raise_window(self) -> None:
        window = self.window()
        window.setWindowState(window.windowState() & ~Qt.WindowState.WindowMinimized)
        window.raise_()
        window.activateWindow()

    def _refresh_controls(self, status: GameStatus) -> None:
        supervisor, buttons = self._supervisor, self._command_buttons
        closing = Finding(
            "Stop the session and close?", "warning", "The recording is saved, and can be resumed."
        )
        self._headline.show_finding(
            closing if self._is_close_requested else build_headline(supervisor, status)
        )
        for button in self._close_buttons:
            button.setVisible(self._is_close_requested)
        for command, button in self._decision_buttons.items():
            button.setVisible(
                command in get_decision_commands(supervisor, status) and not self._is_close_requested
            )
        pause_label = "Resume" if status.paused else "Pause"
        buttons["pause_or_resume"].setText(f"{pause_label}\n{format_shortcut('pause_or_resume')}")
        is_enabled = {
            "pause_or_resume": not status.awaiting_decision,
            "hide": not status.hidden,
            **dict.fromkeys(ANSWER_COMMANDS, status.view.awaiting_answer),
            "recalibrate": supervisor.config.has_calibration,
        }
        for command, enabled in is_enabled.items():
            buttons[command].setEnabled(enabled)
        game_note = supervisor.shortcut_handler.note
        self._game_note_label.setVisible(game_note is not None)
        self._game_note_label.setText(f"Typing in the game's window: {game_note}")

    def _save_session(self, error: BaseException | None = None) -> None:
        self._is_saving = True
        self._timer.stop()
        self._headline.show_finding(
            Finding("Saving the session…", "info", "The file is written and verified.")
        )
        self.context.close_devices(partial(self._show_result, error), self._show_result)

    def _show_result(self, error: BaseException | None) -> None:
        supervisor, stack, window = self._supervisor, self.stack, self.window()
        message = format_error(error) if error else ""
        if supervisor.error and not error:
            message = f"{format_error(supervisor.error)} The recording so far is kept."
        if supervisor.path:
            drafts = (self._note_field.get_value(), supervisor.shortcut_handler.note)
            page = ResultPage(
                stack, supervisor.path, is_new=True, unsaved_note=" ".join(filter(None, drafts))
            )
            stack.push_page(page, keep_count=1)
        else:
            stack.pop_page()
        if message:
            stack.current_page.banner.show_error(message)
        if self._close_when_saved and not message:
            window.close()
        else:
            self._raise_window()
