"""Movement of the head, eyebrows and mouth: speed, acceleration, entropy, and turns to a name call.

Every signal is resampled and low-pass filtered in time first, so that the frame rate, the interpolation
between keyframes and the landmarks' jitter have little effect.
"""

from collections.abc import Sequence

import numpy as np
import scipy

from candychest_analysis.face.reference_pose import MAX_YAW_DEG
from candychest_analysis.measurement import (
    Measurement,
    Measurements,
    measure_mean,
    measure_median,
    measure_time_weighted_mean,
)
from candychest_analysis.statistics.multiscale_entropy import estimate_multiscale_entropy

STEP_S, OVERSAMPLING = 0.1, 3
SMOOTHING_SIGMA_S = 0.15  # half power at 0.9 Hz
MAX_FRAME_INTERVAL_S = 0.15  # movement is not interpolated across a longer one
ENTROPY_SCALES = (2, 4, 6, 8, 10)  # in steps
# Several times the jitter of a still face. Distances are fractions of that between the outer eye corners.
HEAD_TOLERANCE_DEG, EYEBROW_TOLERANCE, MOUTH_TOLERANCE = 3.0, 0.01, 0.05
# The limits of quantification: a lower value depends on the camera more than on the child, so it is reported
# as the limit. Leaving it empty would make the stillest children's values missing. Each limit is at least
# four times the value of a motionless photo with sensor noise. The eyebrows' also covers the 0.14 nats that
# head turns cause without any movement of the eyebrows. See `benchmarks/faces.py movement`.
QUANTIFICATION_LIMITS = {
    "head_speed_deg_s": 1.0,
    "head_acceleration_deg_s2": 3.0,
    "head_entropy": 0.1,
    "eyebrow_entropy": 0.15,
    "mouth_entropy": 0.1,
}

NAME_BASELINE_S, NAME_RESPONSE_S = 0.5, 4.0
# A turn starts at the first yaw, and counts at the second. Beyond the third, the face may be lost in profile.
TURN_ONSET_DEG, TURN_DEG, TURN_BEFORE_LOSS_DEG = 10, MAX_YAW_DEG, 15
MIN_VISIBLE_FRACTION = 0.8


class FaceDynamics:
    """The filtered signals of one session. `pose_deg`, `brow` and `mouth` are frames × dimensions."""

    def __init__(self, time_s: np.ndarray, pose_deg: np.ndarray, brow: np.ndarray, mouth: np.ndarray) -> None:
        fine_grid_s = np.arange(time_s[0], time_s[-1], STEP_S / OVERSAMPLING)
        self.time_s = fine_grid_s[::OVERSAMPLING]
        pose_deg, has_pose = pose_deg.copy(), ~np.isnan(pose_deg).any(axis=1)
        pose_deg[has_pose] = np.unwrap(pose_deg[has_pose], period=360, axis=0)
        self._pose_deg, self._brow, self._mouth = (
            scipy.ndimage.gaussian_filter1d(
                _interpolate_frames(time_s, values, fine_grid_s),
                SMOOTHING_SIGMA_S * OVERSAMPLING / STEP_S,
                axis=0,
                mode="nearest",
                truncate=3,
            )[::OVERSAMPLING]
            for values in (pose_deg, brow, mouth)
        )

    def measure_spans(self, is_included: np.ndarray) -> Measurements:
        """Return the measurements over the samples of `time_s` for which `is_included`."""
        pose_deg, brow, mouth = (
            np.where(is_included[:, None], values, np.nan)
            for values in (self._pose_deg, self._brow, self._mouth)
        )

        def measure_derivative(order: int) -> Measurement:
            magnitudes = np.linalg.norm(np.diff(pose_deg, order, axis=0), axis=1) / STEP_S**order
            return measure_time_weighted_mean(magnitudes, np.full(len(magnitudes), STEP_S))

        def measure_entropy(series: np.ndarray, tolerance: float) -> Measurement:
            duration_s = STEP_S * float(np.isfinite(series).all(axis=1).sum())
            return Measurement(estimate_multiscale_entropy(series, tolerance, ENTROPY_SCALES), duration_s)

        measurements = {
            "head_speed_deg_s": measure_derivative(1),
            "head_acceleration_deg_s2": measure_derivative(2),
            "head_entropy": measure_entropy(pose_deg, HEAD_TOLERANCE_DEG),
            "eyebrow_entropy": measure_entropy(brow, EYEBROW_TOLERANCE),
            "mouth_entropy": measure_entropy(mouth, MOUTH_TOLERANCE),
        }
        return {
            name: measurement._replace(
                value=float(np.maximum(measurement.value, QUANTIFICATION_LIMITS[name]))
            )
            for name, measurement in measurements.items()
        }


def measure_name_responses(
    time_s: np.ndarray, yaw_deg: np.ndarray, facing: np.ndarray, call_times_s: Sequence[float]
) -> Measurements:
    """Return the proportion of name calls after which the head turns, and the median latency.

    A call is skipped if the child was not seen, or faced away, before it; or if the face is lost without a
    turn.
    """
    has_turned, latencies_s = [], []
    for call_s in call_times_s:
        first, start, stop = np.searchsorted(
            time_s, call_s + np.array([-NAME_BASELINE_S, 0, NAME_RESPONSE_S])
        )
        if first == start or np.isnan(yaw_deg[first:start]).any() or (facing[first:start] == 0).any():
            continue
        times_s = time_s[start - 1 : stop]
        offsets_deg = np.abs(yaw_deg[start - 1 : stop] - np.median(yaw_deg[first:start]))
        is_lost_next = np.append(np.isnan(offsets_deg[1:]), False)
        turn_indices = np.flatnonzero(
            (offsets_deg >= TURN_DEG) | (is_lost_next & (offsets_deg >= TURN_BEFORE_LOSS_DEG))
        )
        if len(turn_indices):
            has_turned.append(True)
            still_indices = np.flatnonzero(offsets_deg[: turn_indices[0]] < TURN_ONSET_DEG)
            if len(still_indices) and not np.isnan(offsets_deg[still_indices[-1] + 1]):
                crossing = np.s_[still_indices[-1] : still_indices[-1] + 2]
                onset_s = float(np.interp(TURN_ONSET_DEG, offsets_deg[crossing], times_s[crossing]))
                latencies_s.append(max(onset_s - call_s, 0))
        else:
            intervals_s = np.minimum(np.diff(times_s), 2 * MAX_FRAME_INTERVAL_S)
            if intervals_s[~np.isnan(offsets_deg[1:])].sum() >= MIN_VISIBLE_FRACTION * NAME_RESPONSE_S:
                has_turned.append(False)
    return {
        "name_call_turn_share": measure_mean(has_turned),
        "name_call_latency_s": measure_median(latencies_s),
    }


def _interpolate_frames(time_s: np.ndarray, values: np.ndarray, grid_s: np.ndarray) -> np.ndarray:
    """Interpolate `values` linearly at `grid_s`, with NaN in gaps longer than `MAX_FRAME_INTERVAL_S`."""
    has_value = ~np.isnan(values).any(axis=1)
    time_s, values = time_s[has_value], values[has_value]
    if not len(time_s):
        return np.full((len(grid_s), values.shape[1]), np.nan)
    intervals_s = np.diff(time_s, prepend=-np.inf, append=np.inf)[np.searchsorted(time_s, grid_s, "right")]
    interpolated = np.column_stack([np.interp(grid_s, time_s, column) for column in values.T])
    return np.where(intervals_s[:, None] <= MAX_FRAME_INTERVAL_S, interpolated, np.nan)
