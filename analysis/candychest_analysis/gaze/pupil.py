"""Preprocessing of pupil size: combination of the eyes, and interpolation of blinks."""

from typing import Literal

import numpy as np
import pandas as pd

from candychest_analysis.gaze.events import BLINK_RANGE_S, find_runs
from candychest_analysis.gaze.sampling import estimate_sample_period_s
from candychest_analysis.timeline import compute_span_mask

MAX_INTERPOLATED_GAP_S = BLINK_RANGE_S[1]
# The eyelid covers part of the pupil on either side of a blink (Kret & Sjak-Shie, 2019).
BLINK_MARGIN_S = 0.05


def build_pupil_table(gaze: pd.DataFrame, unit: Literal["mm", "au"] = "mm") -> pd.DataFrame:
    """Return `time_s`, `pupil_UNIT` with blinks interpolated, and `interpolated`, for each row of `gaze`."""
    name = f"pupil_{unit}"
    time_s, left, right = gaze.reindex(columns=["time_s", f"left_{name}", f"right_{name}"]).to_numpy(float).T
    sizes, is_measured = interpolate_blinks(time_s, _combine_eyes(left, right))
    is_interpolated = np.isfinite(sizes) & ~is_measured
    return pd.DataFrame({"time_s": time_s, name: sizes, "interpolated": is_interpolated.astype(int)})


def interpolate_blinks(time_s: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `sizes` with short gaps filled linearly, and the mask of the samples that are unchanged.

    `time_s` is ascending. A size that is not positive is missing, and so is a span without samples.
    """
    is_valid = sizes > 0
    valid_times_s, period_s = time_s[is_valid], estimate_sample_period_s(time_s)
    intervals_s = np.diff(valid_times_s)
    gap_starts_s, gap_ends_s = valid_times_s[:-1], valid_times_s[1:]
    is_blink, is_long = (
        intervals_s - period_s >= BLINK_RANGE_S[0],
        intervals_s - period_s > MAX_INTERPOLATED_GAP_S,
    )
    padded_gaps = np.column_stack([gap_starts_s - BLINK_MARGIN_S, gap_ends_s + BLINK_MARGIN_S])
    is_measured = is_valid & ~compute_span_mask(time_s, padded_gaps[is_blink].tolist())
    if not is_measured.any():
        return np.full(len(sizes), np.nan), is_measured
    filled = np.interp(time_s, time_s[is_measured], sizes[is_measured], left=np.nan, right=np.nan)
    in_long_gap = compute_span_mask(time_s, padded_gaps[is_long].tolist())
    for start, stop in zip(*find_runs(~is_measured), strict=True):
        if in_long_gap[start:stop].any():
            filled[start:stop] = np.nan
    return filled, is_measured


def _combine_eyes(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the mean of the eyes. A single eye is shifted by their usual difference, to avoid a step."""
    left, right = (np.where(sizes > 0, sizes, np.nan) for sizes in (left, right))
    differences = (left - right)[np.isfinite(left + right)]
    half_difference = np.median(differences) / 2 if len(differences) else 0.0
    left, right = left - half_difference, right + half_difference
    return np.where(np.isnan(left), right, np.where(np.isnan(right), left, (left + right) / 2))
