"""Whether the head faces the screen, relative to its pose at calibration targets and clicks.

The camera may be above, below or beside the screen, so no absolute pose means facing it. The child's usual
pose cannot serve as the reference either: a child who mostly looks away would then count as facing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from candychest_common.markers import Marker, MarkerKind, find_marker_spans

CLICK_WINDOW_S = 0.3  # before the click
CALIBRATION_WINDOW_S = 1.0  # about one target
MIN_REFERENCE_WINDOWS = 3
# The fitted pitch is smaller than the true one, hence its lower limit.
MAX_YAW_DEG, MAX_PITCH_DEG = 25, 20


class ReferencePose(NamedTuple):
    yaw_deg: float = np.nan
    pitch_deg: float = np.nan

    def compute_facing(self, yaw_deg: np.ndarray, pitch_deg: np.ndarray) -> np.ndarray:
        """Return 1 or 0 for each frame, and NaN without a pose or without a reference."""
        yaw_offset, pitch_offset = np.abs(yaw_deg - self.yaw_deg), np.abs(pitch_deg - self.pitch_deg)
        return np.where(
            np.isnan(yaw_offset), yaw_offset, (yaw_offset <= MAX_YAW_DEG) & (pitch_offset <= MAX_PITCH_DEG)
        )


def find_reference_windows(markers: Sequence[Marker], duration_s: float) -> list[tuple[float, float]]:
    """Return the spans in which the child presumably looks at the screen."""
    windows = [
        (marker.time_s - CLICK_WINDOW_S, marker.time_s)
        for marker in markers
        # A click that the game did not accept may be made without looking.
        if marker.kind == MarkerKind.CLICK
        and marker.fields.get("accepted") is True
        and marker.fields.get("by") != "experimenter"
    ]
    calibrations = [marker for marker in markers if marker.fields.get("type") == "calibration"]
    for span in find_marker_spans(
        calibrations,
        MarkerKind.SCENE_START,
        [MarkerKind.SCENE_START, MarkerKind.SCENE_END],
        part_ends_s=[duration_s],
    ):
        if span.end_s < duration_s:  # else it was interrupted, and its end is unknown
            starts_s = np.arange(span.start.time_s, span.end_s - CALIBRATION_WINDOW_S, CALIBRATION_WINDOW_S)
            windows += [(start_s, start_s + CALIBRATION_WINDOW_S) for start_s in starts_s.tolist()]
    return windows


def estimate_reference_pose(
    times_s: np.ndarray, yaw_deg: np.ndarray, pitch_deg: np.ndarray, windows: Sequence[tuple[float, float]]
) -> ReferencePose:
    """Return the median pose over the `windows` that have a face, or NaN if there are too few."""
    has_pose = ~np.isnan(yaw_deg)
    poses = np.column_stack([yaw_deg, pitch_deg])[has_pose]
    bounds = np.searchsorted(times_s[has_pose], np.reshape(windows, (-1, 2)), "right").tolist()
    window_poses = [poses[start:stop].mean(axis=0) for start, stop in bounds if start < stop]
    if len(window_poses) < MIN_REFERENCE_WINDOWS:
        return ReferencePose()
    return ReferencePose(*np.median(window_poses, axis=0).tolist())
