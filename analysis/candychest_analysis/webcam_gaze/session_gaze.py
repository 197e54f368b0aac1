"""A session's webcam gaze, and its cross-validated accuracy in degrees."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from candychest_common.screen import Screen

STATUS_DESCRIPTIONS = {
    "ok": "gaze",
    "no_face": "no face",
    "eyes_closed": "eyes closed",
    "calibration_failed": "no valid calibration",
    "drift": "targets missed",
    "off_screen": "looking away",
}


@dataclass(frozen=True)
class WebcamGaze:
    """`samples` has a row for each sampled frame: `time_s`, `x_px`, `y_px` and `status`."""

    samples: pd.DataFrame
    calibration_target_count: int = 0
    click_count: int = 0
    used_target_count: int = 0
    failure: str | None = None  # why there is no gaze
    warnings: list[str] = field(default_factory=list)
    # Means of the cross-validated errors: the distance, and its absolute horizontal and vertical components.
    error_deg: float = math.nan
    error_x_deg: float = math.nan
    error_y_deg: float = math.nan

    @property
    def rate_hz(self) -> float:
        """The sampling rate, with the longest twentieth of the intervals ignored as gaps."""
        intervals_s = np.sort(np.diff(self.samples["time_s"]))
        return (
            1 / float(intervals_s[: math.ceil(0.95 * len(intervals_s))].mean()) if len(intervals_s) else 0.0
        )

    @property
    def status_proportions(self) -> dict[str, float]:
        """The proportion of the samples with each status, by its description, in descending order."""
        proportions = self.samples["status"].value_counts(normalize=True)
        return {
            STATUS_DESCRIPTIONS.get(str(status), str(status).replace("_", " ")): proportion
            for status, proportion in proportions.items()
        }


def build_samples(
    times_s: np.ndarray, positions: np.ndarray, statuses: np.ndarray, screen: Screen
) -> pd.DataFrame:
    """Return the table of `WebcamGaze.samples`. `positions` are fractions of the screen."""
    x_px, y_px = (positions * [screen.width_px, screen.height_px]).round(1).T
    return pd.DataFrame({"time_s": times_s, "x_px": x_px, "y_px": y_px, "status": list(map(str, statuses))})


def convert_errors_to_deg(errors: np.ndarray, screen: Screen) -> tuple[float, float, float]:
    """Return the three errors of `WebcamGaze` for `errors`, n × 2, in fractions of the screen."""
    errors_deg = np.degrees(np.arctan(errors * [screen.width_mm, screen.height_mm] / screen.distance_mm))
    x_deg, y_deg = errors_deg.mean(axis=0).tolist()
    return float(np.hypot(*errors_deg.T).mean()), x_deg, y_deg
