"""The sample period and the data loss of a gaze recording, from its timestamps."""

from typing import NamedTuple

import numpy as np

GAP_FACTOR = 1.9  # an interval of this many typical intervals has a missing sample in it
MAX_HOLD_PERIODS = 3.5
MIN_TRACKED_INTERVALS = 10
SLOWDOWN_FACTOR = 1.05
MIN_MODE_S = 0.004  # shorter intervals cluster because timestamps are rounded or come in bursts
MIN_MODE_SHARE = 0.3
MAX_PERIOD_ROWS = 200_000


class SamplePeriod(NamedTuple):
    period_s: float
    has_slowdown: bool  # the tracker skips samples, or slows down while it has lost the eyes


def estimate_sample_period_s(time_s: np.ndarray) -> float:
    """Return the usual interval, in spite of gaps, rounded timestamps and bursts. NaN if there is none."""
    return compute_mean_interval_s(np.diff(time_s))


def estimate_tracked_period(time_s: np.ndarray, is_valid: np.ndarray) -> SamplePeriod:
    """Return the sample period while the eyes are tracked.

    Rows without gaze count only if they have the same rate: an SMI writes one every 44 ms, whatever its rate.
    """
    intervals_s = np.diff(time_s)
    period_s = compute_mean_interval_s(intervals_s)
    tracked_period_s = _compute_tracked_interval_s(intervals_s, is_valid)
    if period_s > SLOWDOWN_FACTOR * tracked_period_s:
        return SamplePeriod(tracked_period_s, has_slowdown=True)
    return SamplePeriod(period_s, has_slowdown=False)


def compute_mean_interval_s(intervals_s: np.ndarray) -> float:
    """Return the mean of the `intervals_s` that hold no gap, or NaN if none is positive."""
    threshold_s = _compute_gap_threshold_s(intervals_s)
    return float("nan") if np.isnan(threshold_s) else float(intervals_s[intervals_s < threshold_s].mean())


def find_event_rows(time_s: np.ndarray, is_empty: np.ndarray) -> np.ndarray:
    """Return a mask of the empty rows that lie between two consecutive samples, such as mouse events.

    A lost sample differs from them in that it takes up a sample period.
    """
    if not is_empty.any():
        return is_empty
    window = slice(first := int(is_empty.argmin()), first + MAX_PERIOD_ROWS)
    period_s = _compute_tracked_interval_s(np.diff(time_s[window]), ~is_empty[window])
    edges = np.flatnonzero(np.diff(is_empty, prepend=False, append=False))
    starts, stops = edges[::2], edges[1::2]  # of each run of empty rows
    intervals_s = time_s[np.minimum(stops, len(time_s) - 1)] - time_s[starts - 1]
    is_event_run = (starts > 0) & (stops < len(time_s)) & (intervals_s >= 0) & (intervals_s < 1.5 * period_s)
    is_event = np.zeros(len(time_s), bool)
    is_event[is_empty] = is_event_run.repeat(stops - starts)
    return is_event


def compute_lost_time_s(
    time_s: np.ndarray, is_valid: np.ndarray, period_s: float, pause_indices: np.ndarray
) -> tuple[float, float]:
    """Return the time without gaze and the recorded time. Missing rows count as lost.

    One or two consecutive ones do not, since an overloaded tracker skips them with the eyes in view. The
    interval before each sample in `pause_indices` counts as neither.
    """
    if not period_s > 0:
        return float("nan"), float("nan")
    durations_s = np.diff(time_s, append=time_s[-1] + period_s)
    durations_s[pause_indices - 1] = period_s
    gaps_s = durations_s[is_valid & (durations_s > MAX_HOLD_PERIODS * period_s)]
    return float(durations_s[~is_valid].sum() + (gaps_s - period_s).sum()), float(durations_s.sum())


def _compute_gap_threshold_s(intervals_s: np.ndarray) -> float:
    positive_s = intervals_s[intervals_s > 0][:100_000]
    return GAP_FACTOR * float(np.percentile(positive_s, 80)) if len(positive_s) else float("nan")


def _compute_tracked_interval_s(intervals_s: np.ndarray, is_valid: np.ndarray) -> float:
    tracked_s = intervals_s[is_valid[1:] & is_valid[:-1]]
    if len(tracked_s) < MIN_TRACKED_INTERVALS:
        return float("nan")
    mean_s, tracked_s = compute_mean_interval_s(tracked_s), tracked_s[:100_000]
    # An overloaded tracker skips many samples, so that its intervals cluster at multiples of its period.
    candidate_s = np.quantile(tracked_s, MIN_MODE_SHARE, method="nearest")
    modal_s = tracked_s[np.abs(tracked_s - candidate_s) <= 0.1 * candidate_s]
    is_skipping = np.mean(np.abs(tracked_s - 2 * candidate_s) <= 0.1 * candidate_s) > 0.05
    if (
        is_skipping
        and len(modal_s) >= MIN_MODE_SHARE * len(tracked_s)
        and candidate_s >= max(MIN_MODE_S, mean_s / 2)
    ):
        return float(modal_s.mean())
    return mean_s
