"""The live state of a supervisor's devices, for the preflight and the settings page."""

import math
import time
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QProgressBar, QPushButton, QWidget

from candychest.ui.console.background import preflight
from candychest.ui.console.background.findings import Finding
from candychest.ui.console.background.operations import play_test_sound
from candychest.ui.console.background.preview_workers import (
    FaceDetection,
    PreviewWorker,
    create_face_detector,
)
from candychest.ui.console.context import ConsoleContext
from candychest.ui.console.views.images import CameraView
from candychest.ui.console.views.status import FindingList
from candychest.ui.console.views.tracking import HeadPositionView
from candychest.ui.errors import show_error
from candychest.ui.jobs import yield_return_value
from candychest.ui.tasks import BackgroundTask
from candychest.ui.widgets import create_column, create_row

if TYPE_CHECKING:
    import numpy as np

    from candychest.lab.run_config import RunConfig
    from candychest.lab.supervisor import SessionSupervisor

REFRESH_INTERVAL_MS = 100
DETECTION_INTERVAL_S = 0.7
CAMERA_TIMEOUT_S = 1.5
MIN_LEVEL_DBFS = -60


class LevelMeter(QProgressBar):
    def __init__(self) -> None:
        super().__init__(minimum=MIN_LEVEL_DBFS, maximum=0)
        self.setAccessibleName("Microphone level")
        self.hide()

    def show_level(self, supervisor: SessionSupervisor) -> None:
        peak_dbfs = supervisor.microphone.peak_dbfs if supervisor.microphone else None
        self.setVisible(supervisor.config.records_audio)
        self.setFormat("Microphone: no signal" if peak_dbfs is None else "Microphone %v dBFS")
        self.setValue(MIN_LEVEL_DBFS if peak_dbfs is None else max(MIN_LEVEL_DBFS, min(0, round(peak_dbfs))))


class TestSoundButton(QPushButton):
    def __init__(self) -> None:
        super().__init__("Play a &test sound")
        self._task: BackgroundTask | None = None

    def play_sound(self, config: RunConfig) -> None:
        self.stop_sound()
        line = config.create_experiment().lines[0]
        function = partial(play_test_sound, line.asset, line.read_sound_bytes(), config.lab.volume)
        self._task = BackgroundTask(self, yield_return_value, function)
        self._task.failed.connect(lambda error: show_error(self, error, "Test sound"))

    def stop_sound(self) -> None:
        """Release the audio device, which the game must be able to open."""
        if self._task:
            self._task.cancel()


class DevicePreview(QWidget):
    """Opens devices without recording. Its owner lays out `image_layout` and `finding_list`."""

    refreshed = Signal()

    def __init__(self, parent: QWidget, context: ConsoleContext) -> None:
        super().__init__(parent)
        self.hide()
        self._context = context
        self.supervisor: SessionSupervisor | None = None
        self.is_open = False
        self.error: BaseException | None = None
        self.failed_devices: set[str] = set()  # keys of `LabSettings`
        self.camera_view, self.finding_list = CameraView(is_selectable=True), FindingList()
        self._head_view, self._level_meter = HeadPositionView(), LevelMeter()
        self._head_view.hide()
        self.image_layout = create_column(
            (create_row((self.camera_view, 3), (self._head_view, 1)), 1), self._level_meter
        )
        self._detector: PreviewWorker[np.ndarray, FaceDetection] | None = None
        self._detection: FaceDetection | None = None
        self._last_frame_s = self._last_detection_s = -math.inf
        self._timer = QTimer(self, interval=REFRESH_INTERVAL_MS)
        self._timer.timeout.connect(self._refresh)

    def start(self, config: RunConfig) -> None:
        def handle_opened() -> None:
            if self.supervisor is supervisor:
                self.is_open, self._last_frame_s = True, time.monotonic()

        def handle_error(error: BaseException) -> None:
            if self.supervisor is supervisor:
                self.error = error

        supervisor = self._context.open_devices(config, handle_opened, handle_error)
        self.stop()
        self.supervisor = supervisor
        self._detector = PreviewWorker(create_face_detector) if config.records_video else None
        self.camera_view.show_placeholder(
            "Waiting for a frame…" if config.records_video else "The camera is off."
        )
        self._head_view.setVisible(config.uses_tracker)
        self._timer.start()
        self._refresh()

    def stop(self) -> None:
        """Stop previewing. The devices stay open until the context closes them."""
        self._timer.stop()
        if self._detector:
            self._detector.close()
        self.supervisor = self.error = self._detector = self._detection = None
        self.is_open = False
        self.camera_view.set_face_boxes(())

    def _refresh(self) -> None:
        supervisor = self.supervisor
        assert supervisor
        self.error = self.error or supervisor.error
        self._refresh_camera(supervisor)
        self._level_meter.show_level(supervisor)
        show_head_position(self._head_view, supervisor)
        findings = {
            "camera": self._assess_camera(supervisor),
            "microphone": self._assess_microphone(supervisor),
            "tracker": self._assess_tracker(supervisor),
        }
        self.failed_devices = {
            name for name, each in findings.items() if each and each[0].severity == "error"
        }
        self.finding_list.set_findings([*chain(*findings.values()), *self._assess_config(supervisor)])
        self.refreshed.emit()

    def _refresh_camera(self, supervisor: SessionSupervisor) -> None:
        frame, detector, now_s = supervisor.preview, self._detector, time.monotonic()
        if frame is None or detector is None:
            return
        if self.camera_view.set_frame(frame):
            self._last_frame_s = now_s
            if now_s - self._last_detection_s > DETECTION_INTERVAL_S and detector.try_submit(frame):
                self._last_detection_s = now_s
        if detection := detector.receive_response():
            self._detection = detection
            self.camera_view.set_face_boxes(detection.boxes)

    def _assess_config(self, supervisor: SessionSupervisor) -> list[Finding]:
        if self._context.is_practice(supervisor.config.output_directory):
            return []
        return [Finding("Note", "warning", notice) for notice in list(supervisor.notices)] or [
            Finding("Disk", "success", "There is room for a whole session.")
        ]

    def _assess_startup(self, supervisor: SessionSupervisor, subject: str, process: str) -> list[Finding]:
        """Return a finding unless all devices are running."""
        if self.error and process in supervisor.failed_processes:
            return [Finding(subject, "error", "Not running.")]
        if self.error:
            return [Finding(subject, "info", "Waits until the error is resolved.")]
        return [] if self.is_open else [Finding(subject, "info", "Starting…")]

    def _assess_camera(self, supervisor: SessionSupervisor) -> list[Finding]:
        if not supervisor.config.records_video:
            is_refused = supervisor.config.consent.video is False
            reason = "the family did not allow video" if is_refused else "none is in use"
            return [Finding("Camera", "info", f"Off: {reason}. No face is recorded.")]
        if findings := self._assess_startup(supervisor, "Camera", "camera"):
            return findings
        if time.monotonic() - self._last_frame_s > CAMERA_TIMEOUT_S:
            return [Finding("Camera", "error", "It sends no frames. Check its cable.")]
        if self._detector and self._detector.error_message:
            return [Finding("Face", "warning", f"It cannot be checked. {self._detector.error_message}")]
        return preflight.assess_face(self._detection, is_selected=bool(self.camera_view.selected_box))

    def _assess_microphone(self, supervisor: SessionSupervisor) -> list[Finding]:
        if not supervisor.config.lab.microphone.is_enabled:
            return []
        if not supervisor.config.records_audio:
            return [Finding("Microphone", "info", "Off: the family did not allow audio.")]
        return self._assess_startup(supervisor, "Microphone", "microphone") or [
            preflight.assess_microphone(supervisor.microphone)
        ]

    def _assess_tracker(self, supervisor: SessionSupervisor) -> list[Finding]:
        target_distance_mm = supervisor.config.lab.screen.distance_mm
        if not supervisor.config.uses_tracker:
            return [
                preflight.assess_webcam_gaze(self._detection)
                if supervisor.config.uses_webcam_gaze
                else Finding("Eye tracker", "info", "None is in use. No gaze is recorded."),
                preflight.assess_distance(math.nan, target_distance_mm),
            ]
        return self._assess_startup(supervisor, "Eye tracker", "tracker") or preflight.assess_tracker(
            supervisor.tracker, target_distance_mm
        )


def show_head_position(view: HeadPositionView, supervisor: SessionSupervisor) -> None:
    status = supervisor.tracker
    sample = status.latest_sample if status and status.connected else None
    position = status.head_position if status and status.connected else None
    view.set_head(
        position, sample.distance_mm if sample else math.nan, supervisor.config.lab.screen.distance_mm
    )
