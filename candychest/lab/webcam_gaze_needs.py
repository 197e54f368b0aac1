"""What webcam gaze needs of a lab, for `check` and the console's preflight."""

WEBCAM_GAZE_ADVICE = (
    "It is computed from the video after the session. Fix the camera at the middle of the screen's top edge, "
    "light the eyes from the front, and calibrate again if the camera or the seat is moved."
)


def find_model_warning(*, download: bool) -> str | None:
    """Return which model file webcam gaze lacks, and the consequence, or None."""
    from candychest_analysis.face.inference.model_files import LANDMARKER_FILE, fetch_model_files
    from candychest_analysis.webcam_gaze.eye_features import format_missing_net_warning
    from candychest_analysis.webcam_gaze.gaze_net import find_gaze_net

    if not all(fetch_model_files((LANDMARKER_FILE,), download=download)):
        return f"Sessions can be recorded, but computing their webcam gaze needs {LANDMARKER_FILE.name}."
    return None if find_gaze_net(download=download) else format_missing_net_warning()
