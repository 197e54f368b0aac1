"""Features that combine two synchronised streams."""

import numpy as np
import pandas as pd

from candychest_analysis.features.expression import get_face_column, resample_face_values
from candychest_analysis.gaze.aoi_hits import STEP_S, AoiHits
from candychest_analysis.measurement import (
    Measurements,
    measure_mean,
    measure_median,
    measure_time_weighted_mean,
    subtract_measurements,
)
from candychest_analysis.mouse.trajectories import MouseTrajectory
from candychest_analysis.timeline import SessionTimeline

SMILE_THRESHOLD = 0.5


def measure_gaze_lead(aoi_hits: AoiHits, trajectories: list[MouseTrajectory]) -> Measurements:
    """Measure the time from the first fixation on the selected option to the pointer's arrival there."""
    leads_s, gaze_first_flags = [], []
    for trajectory in trajectories:
        window = aoi_hits.get_window(trajectory.answer.asked_s, trajectory.answer.answered_s)
        area = trajectory.answer.selected_option["area"]
        if aoi_hits.is_well_tracked(window) and not aoi_hits.find_size_limit([str(area)]):
            hit_times_s = aoi_hits.time_s[window][aoi_hits.get_hit_mask([area])[window]]
            lead_s = trajectory.time_s[trajectory.arrival_index] - hit_times_s[:1]
            leads_s += lead_s.tolist()
            gaze_first_flags.append(bool((lead_s > 0).any()))
    return {"gaze_lead_s": measure_median(leads_s), "gaze_leads_share": measure_mean(gaze_first_flags)}


def measure_social_smiling(aoi_hits: AoiHits, faces: pd.DataFrame, timeline: SessionTimeline) -> Measurements:
    happy = resample_face_values(faces, get_face_column(faces, "happy"), aoi_hits.time_s)
    smiling = np.where(np.isnan(happy), np.nan, happy >= SMILE_THRESHOLD)
    durations_s = STEP_S * (timeline.compute_included_mask(aoi_hits.time_s) & aoi_hits.is_fixating)
    on_character = aoi_hits.get_hit_mask(aoi_hits.find_aois_by_suffix("_face", "_body"))
    social_smiling = measure_time_weighted_mean(smiling, durations_s * on_character)
    return {
        "social_smile_share": social_smiling,
        "social_smile_gain": subtract_measurements(
            social_smiling, measure_time_weighted_mean(smiling, durations_s * ~on_character)
        ),
    }
