"""Tables of a session's gaze: samples, fixations, saccades and blinks, each with its AOI.

Webcam gaze has too low a rate for events, so its tables of them are empty.
"""

import numpy as np
import pandas as pd

from candychest_analysis.gaze.aoi_hits import AoiHits
from candychest_analysis.gaze.aoi_layout import NO_AOI_INDEX
from candychest_analysis.gaze.events import BLINK_RANGE_S, EVENT_LABELS, SACCADE
from candychest_common.screen import Screen


def build_sample_table(gaze: pd.DataFrame, hits: AoiHits | None, screen: Screen) -> pd.DataFrame:
    """Return `gaze` with each sample's `event`, and the `aoi` that holds its position."""
    if hits is None or hits.source != "tracker":
        return gaze.assign(event=None, aoi=None)
    x, y = screen.px_to_stage(gaze["x_px"].to_numpy(float), gaze["y_px"].to_numpy(float))
    aoi_indices = hits.layout.test_points(gaze["time_s"].to_numpy(float), x, y).aoi_indices
    events = pd.Series(np.array(EVENT_LABELS, dtype=object)[hits.events.codes], hits.samples.index)
    return gaze.assign(event=events, aoi=_get_aoi_names(hits, aoi_indices))


def build_fixation_table(hits: AoiHits | None) -> pd.DataFrame:
    """Return a row for each fixation. Its `aoi` is the one that it was on for longest."""
    if hits is None or hits.source != "tracker":
        return _build_empty_table("x_px", "y_px", "noise_deg", "aoi")
    fixations = hits.events.fixations
    step_counts = np.zeros((len(fixations), len(hits.aoi_names) + 1), dtype=int)  # the last column is no AOI
    np.add.at(step_counts, (hits.fixation_indices[hits.is_fixating], hits.aoi_indices[hits.is_fixating]), 1)
    aoi_indices = np.where(step_counts.any(axis=1), step_counts.argmax(axis=1), NO_AOI_INDEX)
    return _build_span_table(fixations["start_s"].to_numpy(), fixations["end_s"].to_numpy()).assign(
        **{name: fixations[name] for name in ("x_px", "y_px", "noise_deg")},
        aoi=_get_aoi_names(hits, aoi_indices),
    )


def build_saccade_table(hits: AoiHits | None, screen: Screen) -> pd.DataFrame:
    """Return a row for each saccade, measured between the fixations before and after it."""
    fixations = build_fixation_table(hits)
    before, after = fixations.iloc[:-1].reset_index(drop=True), fixations.iloc[1:].reset_index(drop=True)
    x_deg, y_deg = screen.px_to_deg(fixations["x_px"].to_numpy(float), fixations["y_px"].to_numpy(float))
    table = _build_span_table(np.minimum(before["end_s"], after["time_s"]), after["time_s"]).assign(
        amplitude_deg=np.hypot(np.diff(x_deg), np.diff(y_deg)),
        **{f"from_{name}": before[name] for name in ("x_px", "y_px", "aoi")},
        **{f"to_{name}": after[name] for name in ("x_px", "y_px", "aoi")},
    )
    if hits is None or hits.source != "tracker":
        return table
    previous_fixations = np.maximum.accumulate(hits.events.fixation_indices)[hits.events.codes == SACCADE]
    return table[table.index.isin(previous_fixations)].reset_index(drop=True)


def build_blink_table(hits: AoiHits | None) -> pd.DataFrame:
    """Return a row for each gap in the gaze that is as long as a blink."""
    if hits is None or hits.source != "tracker":
        return _build_empty_table()
    # From the valid samples, since some trackers write no rows while the eyes are closed.
    samples = hits.samples
    valid_times_s = samples["time_s"].to_numpy(float)[np.isfinite(samples["x_px"] + samples["y_px"])]
    start_s, end_s = valid_times_s[:-1] + hits.events.period_s, valid_times_s[1:]
    durations_s = (end_s - start_s).round(6)
    is_blink = (durations_s >= BLINK_RANGE_S[0]) & (durations_s <= BLINK_RANGE_S[1])
    return _build_span_table(start_s[is_blink], end_s[is_blink])


def _build_span_table(start_s: np.ndarray, end_s: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"time_s": start_s, "end_s": end_s, "duration_s": end_s - start_s}, dtype=float)


def _build_empty_table(*columns: str) -> pd.DataFrame:
    return _build_span_table(np.zeros(0), np.zeros(0)).assign(**dict.fromkeys(columns, np.nan))


def _get_aoi_names(hits: AoiHits, aoi_indices: np.ndarray) -> np.ndarray:
    return np.array([*hits.aoi_names, None], dtype=object)[aoi_indices]
