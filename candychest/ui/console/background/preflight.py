"""The state of each running device, with advice, before anything is recorded."""

import math
from typing import TYPE_CHECKING

from candychest.lab.webcam_gaze_needs import WEBCAM_GAZE_ADVICE
from candychest.ui.console.background.findings import Finding
from candychest.ui.console.background.preview_workers import FaceDetection

if TYPE_CHECKING:
    from candychest_capture.messages import MicrophoneLevel, TrackerStatus

DISTANCE_TOLERANCE_CM = 5
MAX_PEAK_DBFS = -1.0
LIGHTING_ADVICE = {
    "dark": "Too dark. Put a lamp in front of the child, and no window behind.",
    "bright": "Too bright. Dim the light, or turn it away.",
    "flat": "Low contrast. Clean the lens, and light the face from the front.",
}


def assess_face(detection: FaceDetection | None, *, is_selected: bool) -> list[Finding]:
    if detection is None:
        return [Finding("Face", "info", "Detecting…")]
    match len(detection.boxes):
        case 0:
            face = Finding("Face", "warning", "None found. Aim the camera.")
        case 1:
            face = Finding("Face", "success", "Found.")
        case count if is_selected:
            face = Finding("Face", "success", f"{count} faces. Only the one marked “child” is measured.")
        case count:
            face = Finding(
                "Face", "warning", f"{count} faces. Click the child's, or keep others out of view."
            )
    advice = LIGHTING_ADVICE.get(detection.lighting)
    return [face, Finding("Light", "warning" if advice else "success", advice or "Good.")]


def assess_microphone(level: MicrophoneLevel | None) -> Finding:
    if level is None or level.peak_dbfs is None:
        return Finding("Microphone", "error", "It sends no audio. Check its cable.")
    if level.is_muted:
        return Finding("Microphone", "warning", "Only silence. Unmute it, and check the privacy settings.")
    if level.peak_dbfs > MAX_PEAK_DBFS:
        return Finding("Microphone", "warning", "It is clipping. Lower its gain.")
    return Finding("Microphone", "success", "Running. Speak, and watch the level.")


def assess_tracker(status: TrackerStatus | None, target_distance_mm: float) -> list[Finding]:
    if status is None or not status.connected or status.latest_sample is None:
        return [Finding("Eye tracker", "error", (status and status.error_message) or "It sends no gaze yet.")]
    eyes = Finding("Eye tracker", "success", f"Tracks the eyes at {status.rate_hz:.0f} Hz.")
    if math.isnan(status.latest_sample.x_px):
        eyes = Finding("Eye tracker", "warning", "Connected, but it detects no eyes.")
    return [eyes, assess_distance(status.latest_sample.distance_mm, target_distance_mm)]


def assess_webcam_gaze(detection: FaceDetection | None) -> Finding:
    if detection and detection.gaze_model_warning:
        return Finding("Webcam gaze", "warning", f"{WEBCAM_GAZE_ADVICE} {detection.gaze_model_warning}")
    return Finding(
        "Webcam gaze", "info", WEBCAM_GAZE_ADVICE + " Intel's gaze net is present." * bool(detection)
    )


def assess_distance(distance_mm: float, target_distance_mm: float) -> Finding:
    """`distance_mm` is NaN if no device measures it."""
    distance_cm, target_cm = distance_mm / 10, target_distance_mm / 10
    if math.isnan(distance_cm):
        return Finding("Distance", "info", f"Measure {target_cm:.0f} cm from the eyes to the screen.")
    offset_cm = distance_cm - target_cm
    if abs(offset_cm) <= DISTANCE_TOLERANCE_CM:
        return Finding("Distance", "success", f"{distance_cm:.0f} cm. The target is {target_cm:.0f}.")
    advice = f"Move the child {abs(offset_cm):.0f} cm {'closer' if offset_cm > 0 else 'back'}"
    return Finding("Distance", "warning", f"{distance_cm:.0f} cm. {advice}, to {target_cm:.0f}.")
