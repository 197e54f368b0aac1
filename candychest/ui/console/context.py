"""The state that the console's pages share: preferences, lab settings, session rows and devices."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from candychest.lab.settings import DEFAULT_LAB_FILE, DEFAULT_SCRIPT, LabSettings, load_lab_settings
from candychest.ui.console.background.session_index import iterate_session_rows
from candychest.ui.console.background.session_rows import SessionRow
from candychest.ui.console.preferences import Preferences
from candychest.ui.console.replay_processes import ReplayProcesses
from candychest.ui.tasks import BackgroundTask

if TYPE_CHECKING:
    from candychest.lab.run_config import RunConfig
    from candychest.lab.supervisor import SessionSupervisor

PUBLISH_INTERVAL_MS = 400  # each update sorts and paints the table

type ErrorCallback = Callable[[BaseException], object]


class ConsoleContext(QObject):
    rows_changed = Signal()
    listing_finished = Signal()
    failed = Signal(object)  # an exception that no page handles
    preflight_requested = Signal(object)  # a RunConfig
    _future_finished = Signal(object, object, object)

    def __init__(self, parent: QObject, lab_file: str | Path | None) -> None:
        super().__init__(parent)
        self.preferences = Preferences.load()
        if lab_file:
            self.preferences.lab_file = Path(lab_file).resolve()
        self.lab = LabSettings()
        self.rows: list[SessionRow] = []
        self.supervisor: SessionSupervisor | None = None
        self.replays = ReplayProcesses(self, self.failed.emit)
        self._listing: BackgroundTask | None = None
        self._is_listing_stale = False
        self._temporary_directory: TemporaryDirectory[str] | None = None
        self._device_thread = ThreadPoolExecutor(1)  # one, so that a camera is closed before it is reopened
        self._future_finished.connect(self._deliver_result, Qt.ConnectionType.QueuedConnection)

    @property
    def lab_file(self) -> Path:
        """The file that the settings page writes. It may not exist yet."""
        return self.preferences.lab_file or DEFAULT_LAB_FILE.resolve()

    @property
    def script(self) -> str:
        """The script that a new session is offered."""
        return self.lab.script or self.preferences.script or DEFAULT_SCRIPT

    @property
    def is_listing(self) -> bool:
        return self._listing is not None

    @cached_property
    def practice_directory(self) -> Path:
        """A directory for practice runs and device previews, which `shut_down` deletes."""
        self._temporary_directory = TemporaryDirectory(prefix="candychest-", ignore_cleanup_errors=True)
        return Path(self._temporary_directory.name)

    def is_practice(self, path: Path) -> bool:
        return bool(self._temporary_directory) and path.is_relative_to(self.practice_directory)

    def reload_lab(self) -> LabSettings:
        """Read the lab file again, since it may have been edited in another program."""
        self._set_lab(load_lab_settings(self.preferences.lab_file))
        return self.lab

    def select_lab_file(self, path: Path) -> None:
        lab, self.preferences.lab_file = load_lab_settings(path), path
        self.preferences.save()
        self._set_lab(lab)

    def reload_rows(self) -> None:
        """List the sessions in a child process. The old rows stay until the new ones are complete."""
        self._is_listing_stale = self.is_listing
        if self.is_listing:
            return
        rows: dict[Path, SessionRow] = {}
        directory, is_first_listing = self.lab.storage.folder, not self.rows

        def add_rows(batch: list[SessionRow]) -> None:
            rows.update((row.path, row) for row in batch)
            if not (self.rows and any(row.is_pending for row in rows.values())):
                publish_rows()
            elif is_first_listing and not publish_timer.isActive():
                publish_timer.start()

        def publish_rows() -> None:
            # A row that is still pending at the end belongs to a file that has been deleted.
            new_rows = [row for row in rows.values() if self.is_listing or not row.is_pending]
            if directory == self.lab.storage.folder and self.rows != new_rows:
                self.rows = new_rows
                self.rows_changed.emit()

        def finish_listing() -> None:
            self._listing = None
            listing.deleteLater()
            if self._is_listing_stale:
                self.reload_rows()
            else:
                publish_rows()
                self.listing_finished.emit()

        listing = self._listing = BackgroundTask(self, iterate_session_rows, directory)
        publish_timer = QTimer(listing, singleShot=True, interval=PUBLISH_INTERVAL_MS)
        publish_timer.timeout.connect(publish_rows)
        listing.yielded.connect(add_rows)
        listing.failed.connect(self.failed)
        listing.finished.connect(finish_listing)

    def open_devices(
        self, config: RunConfig, on_opened: Callable[[], object], on_error: ErrorCallback
    ) -> SessionSupervisor:
        """Validate `config`, close the previous devices, and open the new ones without blocking."""
        from candychest.lab.supervisor import SessionSupervisor

        supervisor = SessionSupervisor(config)
        self.close_devices()
        self.supervisor = supervisor.__enter__()
        self.run_on_device_thread(supervisor.open, on_opened, on_error)
        return supervisor

    def close_devices(
        self, on_closed: Callable[[], object] = lambda: None, on_error: ErrorCallback | None = None
    ) -> None:
        """Stop the supervisor, if any, which finalises a running session's file."""
        if supervisor := self.supervisor:
            self.supervisor = None
            self.run_on_device_thread(supervisor.close, on_closed, on_error or self.failed.emit)

    def run_on_device_thread(
        self, function: Callable[[], object], on_success: Callable[[], object], on_error: ErrorCallback
    ) -> None:
        """Queue the blocking `function`. The callbacks run in the GUI thread."""
        future = self._device_thread.submit(function)
        future.add_done_callback(lambda done: self._future_finished.emit(done, on_success, on_error))

    def shut_down(self) -> None:
        """Block until a running session is saved and the devices are closed."""
        if self._listing:
            self._listing.finished.disconnect()
            self._listing.cancel()
            self._listing = None
        self.close_devices()
        self._device_thread.shutdown()
        if self._temporary_directory:
            self._temporary_directory.cleanup()

    def _set_lab(self, lab: LabSettings) -> None:
        previous_directory, self.lab = self.lab.storage.folder, lab
        if lab.storage.folder != previous_directory:
            self.rows = []
            self.rows_changed.emit()

    def _deliver_result(
        self, future: Future[Any], on_success: Callable[[], object], on_error: ErrorCallback
    ) -> None:
        if error := future.exception():
            on_error(error)
        else:
            on_success()
