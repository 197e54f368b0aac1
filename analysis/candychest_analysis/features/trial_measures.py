"""The table with a row for each trial and area of interest (AOI), with the trial's other measures."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from candychest_analysis.face.columns import ACTION_UNITS, EMOTIONS, OK
from candychest_analysis.features.expression import compute_frame_durations_s, get_face_column
from candychest_analysis.features.extraction import SessionAnalysis
from candychest_analysis.features.session_aois import find_session_trials
from candychest_analysis.gaze.aoi_hits import STEP_S, AoiHits
from candychest_analysis.gaze.pupil import build_pupil_table
from candychest_analysis.measurement import measure_time_weighted_mean
from candychest_analysis.mouse.trajectories import extract_trajectories
from candychest_analysis.tables.trial_spans import TrialSpan
from candychest_analysis.webcam_gaze.aoi_hits import MIN_DWELL_RATE_HZ, MIN_LATENCY_RATE_HZ
from candychest_common.markers import MarkerKind

PUPIL_BASELINE_S = 0.5
# A tracker that pauses between trials delivers its first sample a little after the trial's start message.
IMPORTED_TRIAL_MARGIN_S = 0.1
FACE_MEASURES = (*EMOTIONS, "valence", *ACTION_UNITS)
AOI_COLUMNS = (
    "aoi",
    "visible_s",
    "dwell_time_s",
    "dwell_proportion",
    "first_fixation_latency_s",
    "fixation_count",
)
MEASURE_COLUMNS = (
    *("track_loss", "pupil_mm", "pupil_change_mm"),
    *("path_straightness", "pause_count", "change_of_mind_count"),
    *("face_found_share", *FACE_MEASURES),
)
SOURCE_COLUMNS = ("gaze_source", "gaze_limits")
_SPAN_COLUMNS = ("trial_index", "time_s", "end_s", "left_out")
_RESERVED_NAMES = {
    *_SPAN_COLUMNS,
    *AOI_COLUMNS,
    *MEASURE_COLUMNS,
    *SOURCE_COLUMNS,
    "session",
    "participant",
    "visit",
    "simulated",
}
type Measures = dict[str, Any]


def build_trial_aoi_table(analysis: SessionAnalysis, hits: AoiHits | None) -> pd.DataFrame:
    """Return a row for each trial and each AOI that it showed, or one without `aoi` if it showed none.

    A recording without scenes or trials is one trial.
    """
    timeline = analysis.timeline
    trials = find_session_trials(analysis.session) or (
        [] if timeline.scenes else [TrialSpan(0.0, timeline.duration_s, {})]
    )
    field_columns = {
        name: f"trial_{name}" if name in _RESERVED_NAMES else name
        for trial in trials
        for name in trial.fields
    }
    measures = zip(
        _measure_pupil(analysis, trials),
        _measure_mouse(analysis, trials),
        _measure_face(analysis, trials),
        strict=True,
    )
    dwell_masks = {name: hits.get_dwell_mask([name]) for name in hits.aoi_names} if hits else {}
    rows, margin_s = [], 0 if timeline.scenes else IMPORTED_TRIAL_MARGIN_S
    for index, (trial, (pupil, mouse, face)) in enumerate(zip(trials, measures, strict=True), 1):
        is_left_out = not timeline.is_uninterrupted(trial.start_s + margin_s, trial.end_s - margin_s - 1e-9)
        row = dict(zip(_SPAN_COLUMNS, (index, trial.start_s, trial.end_s, int(is_left_out)), strict=True))
        row |= {field_columns[name]: value for name, value in trial.fields.items()} | pupil | mouse | face
        rows += [row | gaze for gaze in (list(_measure_aois(hits, dwell_masks, trial)) if hits else [{}])]
    table = pd.DataFrame(
        rows,
        columns=[*_SPAN_COLUMNS, *field_columns.values(), *AOI_COLUMNS, *MEASURE_COLUMNS, *SOURCE_COLUMNS],
    )
    integer_columns = [
        *("fixation_count", "pause_count", "change_of_mind_count"),
        *(
            column
            for name, column in field_columns.items()
            if all(isinstance(trial.fields.get(name), int | None) for trial in trials)
        ),
    ]
    numeric_columns = [*AOI_COLUMNS[1:], *MEASURE_COLUMNS, *integer_columns]
    return table.astype(dict.fromkeys(numeric_columns, float)).astype(dict.fromkeys(integer_columns, "Int64"))


def _measure_aois(hits: AoiHits, dwell_masks: dict[str, np.ndarray], trial: TrialSpan) -> Iterator[Measures]:
    window = hits.get_window(trial.start_s, trial.end_s)
    is_tracked = hits.is_tracked[window]
    shared = {
        "track_loss": 1 - is_tracked.mean() if len(is_tracked) else math.nan,
        "gaze_source": hits.source,
    }
    visibility_masks = {
        name: mask[window] for name, mask in hits.visibility_masks.items() if mask[window].any()
    }
    if not visibility_masks:
        yield shared
    for name, is_visible in visibility_masks.items():
        row = {**shared, "aoi": name, "visible_s": is_visible.sum() * STEP_S}
        if limit := hits.find_size_limit([name], trial.start_s, trial.end_s) or hits.find_rate_limit(
            MIN_DWELL_RATE_HZ
        ):
            yield row | {"gaze_limits": limit}
            continue
        is_hit = dwell_masks[name][window]
        if observed_count := np.count_nonzero(is_visible & hits.is_classified[window]):
            row |= {
                "dwell_time_s": is_hit.sum() * STEP_S,
                "dwell_proportion": is_hit.sum() / observed_count,
            }
            if hits.source == "tracker":
                row["fixation_count"] = len(np.unique(hits.fixation_indices[window][is_hit]))
        if limit := hits.find_rate_limit(MIN_LATENCY_RATE_HZ):
            row["gaze_limits"] = limit
        elif is_hit.any():
            onset_index, hit_index = window.start + is_visible.argmax(), window.start + is_hit.argmax()
            # An earlier fixation may have gone unseen, if most of the gaze before this one was lost.
            if hit_index == onset_index or hits.is_well_tracked(slice(onset_index, hit_index + 1)):
                row["first_fixation_latency_s"] = (hit_index - onset_index) * STEP_S
        yield row


def _measure_pupil(analysis: SessionAnalysis, trials: list[TrialSpan]) -> Iterator[Measures]:
    pupil = build_pupil_table(analysis.session.gaze)
    time_s, sizes_mm = pupil["time_s"].to_numpy(), pupil["pupil_mm"].to_numpy()

    def get_sizes_mm(start_s: float, end_s: float) -> np.ndarray:
        selected = sizes_mm[slice(*np.searchsorted(time_s, [start_s, end_s]))]
        return selected[np.isfinite(selected)]

    for start_s, end_s, _ in trials:
        trial_mm, baseline_mm = (
            get_sizes_mm(start_s, end_s),
            get_sizes_mm(start_s - PUPIL_BASELINE_S, start_s),
        )
        mean_mm = trial_mm.mean() if len(trial_mm) else math.nan
        yield {
            "pupil_mm": mean_mm,
            "pupil_change_mm": mean_mm - baseline_mm.mean() if len(baseline_mm) else math.nan,
        }


def _measure_mouse(analysis: SessionAnalysis, trials: list[TrialSpan]) -> Iterator[Measures]:
    timeline = analysis.timeline
    # The questions of probes also fall in a trial, but are not its choice.
    choice_times_s = {
        marker.time_s
        for marker in timeline.get_markers(MarkerKind.QUESTION)
        if marker.fields.get("topic") == "choice"
    }
    trajectories = [
        trajectory
        for trajectory in extract_trajectories(analysis.session.mouse, timeline)
        if trajectory.answer.asked_s in choice_times_s
    ]
    asked_s = np.array([trajectory.answer.asked_s for trajectory in trajectories])
    for start_s, end_s, _ in trials:
        selected = trajectories[slice(*np.searchsorted(asked_s, [start_s, end_s]))]
        yield (
            {
                "path_straightness": selected[0].straightness,
                "pause_count": selected[0].pause_count,
                "change_of_mind_count": selected[0].change_of_mind_count,
            }
            if selected
            else {}
        )


def _measure_face(analysis: SessionAnalysis, trials: list[TrialSpan]) -> Iterator[Measures]:
    faces = analysis.faces
    if faces is None:
        yield from [{}] * len(trials)
        return
    time_s = faces["time_s"].to_numpy(float)
    durations_s = compute_frame_durations_s(time_s)
    columns = {name: get_face_column(faces, name) for name in FACE_MEASURES}
    columns["face_found_share"] = (faces["status"] == OK).to_numpy(float)
    for start_s, end_s, _ in trials:
        window = slice(*np.searchsorted(time_s, [start_s, end_s]))
        yield {
            name: measure_time_weighted_mean(values[window], durations_s[window]).value
            for name, values in columns.items()
        }
