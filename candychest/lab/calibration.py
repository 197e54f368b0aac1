"""Scenes that calibrate and validate the eye tracker, with an animated target for young children."""

import math
from collections.abc import Generator, Iterable, Sequence

from candychest.lab.gaze_targets import MOVE_DURATION_S, SHRINK_DURATION_S, WEBCAM_POINTS, TargetScene
from candychest.lab.messages import CalibrationResult, Notice
from candychest.lab.settings import CalibrationSettings
from candychest_capture.channel import MessageChannel
from candychest_capture.gaze_quality import GazeQuality, compute_gaze_quality, compute_mean_quality
from candychest_capture.messages import (
    CalibrationUpdate,
    EndCalibration,
    GazeBatch,
    RedoLastPoint,
    SetGazeForwarding,
    StartCalibration,
    TrackerData,
)
from candychest_common.drawing import Sprite
from candychest_common.markers import CalibrationPointPayload, MarkerKind
from candychest_common.samples import GazeSample
from candychest_common.screen import STAGE_HEIGHT, STAGE_WIDTH, Screen
from candychest_game.game import Game
from candychest_game.scene import Scene, Stage, Steps
from candychest_scenes.sounds import CALIBRATION_SOUND
from candychest_scenes.sprites import props
from candychest_scenes.story.actors import Point
from candychest_scenes.story.builder import InsertionPoint
from candychest_tracker_drivers.tracker import (
    CALIBRATION_TIMEOUT_S,
    CalibrationDone,
    CalibrationEvent,
    ShowTarget,
)

# Fractions of the stage, since nothing is drawn outside it. Validation uses separate points, because accuracy
# at the calibration points is optimistically biased.
CALIBRATION_POINTS = ((0.5, 0.5), (0.15, 0.15), (0.85, 0.15), (0.85, 0.85), (0.15, 0.85))
VALIDATION_POINTS = ((0.25, 0.3), (0.75, 0.3), (0.75, 0.7), (0.25, 0.7), (0.5, 0.45))
DRIFT_POINTS = ((0.3, 0.5), (0.7, 0.5), (0.5, 0.4))

SAMPLING_DURATION_S = 0.8
SAMPLE_LATENCY_S = 0.15  # allowance for samples to arrive from the tracker process
POINT_DURATION_S = MOVE_DURATION_S + SHRINK_DURATION_S + SAMPLING_DURATION_S + SAMPLE_LATENCY_S
RESPONSE_TIMEOUT_S = CALIBRATION_TIMEOUT_S + 5  # applies only if the tracker process hangs
WEBCAM_POINT_RADIUS = 0.1  # a target this near to one of `WEBCAM_POINTS` replaces it


class Calibrator:
    """The state shared by a session's calibration scenes: tracker data and the experimenter's decision."""

    def __init__(
        self,
        limits: CalibrationSettings,
        supervisor_channel: MessageChannel,
        *,
        can_calibrate: bool,
        records_video: bool = False,
    ) -> None:
        self.limits, self.supervisor_channel, self.can_calibrate = limits, supervisor_channel, can_calibrate
        self.records_video = records_video
        self.gaze_samples: list[GazeSample] = []
        self.events: list[CalibrationEvent] = []
        self.awaiting_decision = False
        self.gaze_disabled = False
        self.redo_failed_points_only = False
        self.last_result: CalibrationResult | None = None
        self.measured_points: list[CalibrationPointPayload] = []  # of the current or the latest attempt

    def build_scenes(self) -> dict[InsertionPoint, list[Scene]]:
        """Return the scenes to insert at each insertion point of the script."""
        return {
            "after_practice": [CalibrationScene(self, "calibration")],
            "resumed": [CalibrationScene(self, "calibration")],
            "between_tasks": [CalibrationScene(self, "drift_check", is_drift_check=True)],
            "end": [CalibrationScene(self, "last_drift_check", is_drift_check=True, is_final=True)],
        }

    def handle_tracker_data(self, message: TrackerData) -> None:
        match message:
            case GazeBatch():
                self.gaze_samples += message.samples
            case CalibrationUpdate():
                self.events.append(message.event)

    def handle_command(self, game: Game, command: str) -> None:
        """Execute the command "recalibrate", "redo_point" or "without_gaze"."""
        if self.awaiting_decision:
            self.redo_failed_points_only = command == "redo_point"
            self.awaiting_decision, self.gaze_disabled = False, command == "without_gaze"
            game.resume()
        elif command == "recalibrate":
            game.start_interlude(CalibrationScene(self, "recalibration"))
        elif command == "redo_point":
            self.supervisor_channel.send(RedoLastPoint())


class CalibrationScene(TargetScene):
    """Calibrates and validates, or only checks for drift. After a failure it waits for the experimenter.

    Each attempt writes a `calibration` marker, whose `gaze_trusted` applies until the next such marker.
    If video is recorded, a calibration ends with the `WEBCAM_POINTS` that its own targets did not cover.
    """

    def __init__(
        self, calibrator: Calibrator, name: str, *, is_drift_check: bool = False, is_final: bool = False
    ) -> None:
        point_count = (
            len(DRIFT_POINTS) if is_drift_check else len(VALIDATION_POINTS) * (1 + calibrator.can_calibrate)
        )
        super().__init__(name, expected_s=point_count * POINT_DURATION_S)
        self._calibrator, self._is_drift_check, self._is_final = calibrator, is_drift_check, is_final
        self._failed_points_px: list[Point] = []  # of the latest validation

    def play(self, stage: Stage) -> Steps:
        yield from self._run_attempts(stage)
        if self._calibrator.records_video and not self._is_drift_check:
            for point in WEBCAM_POINTS:
                if all(math.dist(point, marked) > WEBCAM_POINT_RADIUS for marked in self.marked_points):
                    yield from self.show_target(stage, point, "calibration", CALIBRATION_SOUND)

    def _run_attempts(self, stage: Stage) -> Steps:
        calibrator, is_drift_check, is_done = self._calibrator, self._is_drift_check, False
        if is_drift_check and calibrator.gaze_disabled:
            return
        calibrator.gaze_disabled = False
        calibrator.supervisor_channel.send(SetGazeForwarding(enabled=True))
        try:
            while not is_done:
                passed = yield from self._run_attempt(stage, is_drift_check=is_drift_check)
                if not passed and not self._is_final:
                    is_drift_check, calibrator.awaiting_decision = False, True
                    while calibrator.awaiting_decision:
                        yield
                    if not calibrator.gaze_disabled:
                        stage.add_marker(MarkerKind.CALIBRATION_DECISION, decision="retry")
                is_done = passed or self._is_final or calibrator.gaze_disabled
        finally:
            calibrator.awaiting_decision = False
            calibrator.supervisor_channel.send(EndCalibration())
            calibrator.supervisor_channel.send(SetGazeForwarding(enabled=False))
            # A skipped calibration leaves the tracker unvalidated, so it counts as continuing without gaze.
            if calibrator.gaze_disabled or not (is_done or is_drift_check):
                calibrator.gaze_disabled = True
                stage.add_marker(MarkerKind.CALIBRATION_DECISION, decision="without_gaze", gaze_trusted=False)

    def draw(self, stage: Stage) -> Iterable[Sprite]:
        if self._calibrator.awaiting_decision:
            return props.draw_pause_screen(stage.time_s)
        return super().draw(stage)

    def _run_attempt(self, stage: Stage, *, is_drift_check: bool) -> Generator[None, None, bool]:
        calibrator, point_results = self._calibrator, []
        calibrator.measured_points = []
        phase = "drift" if is_drift_check else "validation"
        device_result = CalibrationDone(ok=True, detail="")
        if calibrator.can_calibrate and not is_drift_check:
            device_result = yield from self._calibrate_device(stage)
        if device_result.ok:
            point_results = yield from self._validate_points(stage, phase)
        quality = (
            compute_mean_quality([quality for _, quality in point_results])
            if point_results
            else GazeQuality(None, None, 1.0)
        )
        passed = self._is_within_limits(quality)
        self._failed_points_px = [point for point, each in point_results if not self._is_within_limits(each)]
        calibrator.last_result = {
            "phase": phase,
            "passed": passed,
            "accuracy_deg": quality.accuracy_deg,
            "precision_deg": quality.precision_deg,
            "data_loss": quality.data_loss,
            "device": device_result.detail,
            "points": calibrator.measured_points,
        }
        # A failed final check leaves gaze trusted: it is too late to recalibrate, and the drift's onset is
        # unknown. The report shows the failure.
        stage.add_marker(
            MarkerKind.CALIBRATION, **calibrator.last_result, gaze_trusted=passed or self._is_final
        )
        status = "passed" if passed else "failed"
        hint = (
            "" if passed or self._is_final else " Ctrl+Shift+R retries; Ctrl+Shift+G continues without gaze."
        )
        title = "The drift check" if is_drift_check else "Calibration"
        detail = _format_quality(quality) if point_results else device_result.detail
        calibrator.supervisor_channel.send(Notice(f"{title} {status}: {detail}{hint}"))
        return passed

    def _calibrate_device(self, stage: Stage) -> Generator[None, None, CalibrationDone]:
        events = self._calibrator.events
        events.clear()
        screen = stage.screen
        points_px = _convert_points_to_px(screen, CALIBRATION_POINTS)
        redo_indices = {
            min(range(len(points_px)), key=lambda index: math.dist(points_px[index], failed_px))
            for failed_px in self._failed_points_px
            if self._calibrator.redo_failed_points_only
        }
        normalised_points = [(x / screen.width_px, y / screen.height_px) for x, y in points_px]
        self._calibrator.supervisor_channel.send(
            StartCalibration(normalised_points, tuple(sorted(redo_indices)))
        )
        deadline_s = stage.time_s + RESPONSE_TIMEOUT_S
        while stage.time_s < deadline_s:
            yield
            self.update_marker(stage)
            self._calibrator.gaze_samples.clear()
            while events:
                event = events.pop(0)
                if not isinstance(event, ShowTarget):
                    return event
                self.move_target(stage, screen.px_to_stage(*event), "calibration")
        return CalibrationDone(ok=False, detail="The eye tracker did not respond.")

    def _validate_points(
        self, stage: Stage, phase: str
    ) -> Generator[None, None, list[tuple[Point, GazeQuality]]]:
        """Measure each point, and then repeat once those whose quality is outside the limits."""
        normalised_points = DRIFT_POINTS if phase == "drift" else VALIDATION_POINTS
        results: dict[Point, GazeQuality] = {}
        for _ in range(2):
            for target_px in _convert_points_to_px(stage.screen, normalised_points):
                if target_px not in results or not self._is_within_limits(results[target_px]):
                    results[target_px] = yield from self._measure_target(stage, target_px, phase)
                    self._calibrator.measured_points = [
                        {
                            "x_px": x_px,
                            "y_px": y_px,
                            "accuracy_deg": point.accuracy_deg,
                            "precision_deg": point.precision_deg,
                            "data_loss": point.data_loss,
                        }
                        for (x_px, y_px), point in results.items()
                    ]
        return list(results.items())

    def _measure_target(
        self, stage: Stage, target_px: Point, phase: str
    ) -> Generator[None, None, GazeQuality]:
        self.move_target(stage, stage.screen.px_to_stage(*target_px), phase)
        yield from self._hold_target(stage, MOVE_DURATION_S + SHRINK_DURATION_S)
        self._calibrator.gaze_samples.clear()
        start_s = stage.now_s
        yield from self._hold_target(stage, SAMPLING_DURATION_S + SAMPLE_LATENCY_S)
        samples = [
            sample
            for sample in self._calibrator.gaze_samples
            if start_s <= sample.time_s <= start_s + SAMPLING_DURATION_S
        ]
        return compute_gaze_quality(target_px, samples, stage.screen)

    def _hold_target(self, stage: Stage, duration_s: float) -> Steps:
        for _ in stage.wait(duration_s):
            yield
            self.update_marker(stage)

    def _is_within_limits(self, quality: GazeQuality) -> bool:
        return quality.is_within_limits(
            self._calibrator.limits.most_error_deg, self._calibrator.limits.most_data_loss
        )


def _convert_points_to_px(screen: Screen, normalised_points: Sequence[Point]) -> list[Point]:
    return [screen.stage_to_px(STAGE_WIDTH * x, STAGE_HEIGHT * y) for x, y in normalised_points]


def _format_quality(quality: GazeQuality) -> str:
    if quality.accuracy_deg is None:
        return f"too few valid samples ({quality.data_loss:.0%} lost)."
    return "accuracy {:.1f}°, precision {:.2f}°, {:.0%} lost.".format(*quality)
