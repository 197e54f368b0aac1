"""Which features webcam gaze supports in a session, and the features that describe that gaze itself."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from candychest_analysis.features.catalogue import FEATURES, WEBCAM_TOPIC
from candychest_analysis.gaze.aoi_hits import STEP_S, AoiHits
from candychest_analysis.gaze.measures import PREFERENCE_AOIS, find_object_aois
from candychest_analysis.measurement import Measurement, Measurements
from candychest_analysis.timeline import SessionTimeline
from candychest_analysis.webcam_gaze.aoi_hits import MIN_DWELL_RATE_HZ, MIN_LATENCY_RATE_HZ
from candychest_analysis.webcam_gaze.session_gaze import WebcamGaze
from candychest_common.markers import MarkerKind
from candychest_common.screen import Screen

# A saccade's reaction time lasts a few tenths of a second. Fixations and saccades need a tracker's rate.
MIN_REACTION_RATE_HZ, MIN_EVENT_RATE_HZ = 20, 30
UNSUPPORTED_REASON = "this feature is not defined for webcam gaze"
type Requirement = tuple[tuple[str, ...], float, str | None]  # features, their minimum rate, their size limit


def find_feature_limits(hits: AoiHits, timeline: SessionTimeline) -> dict[str, str]:
    """Return the reason for each gaze feature that the webcam's `hits` cannot support."""
    limits = {
        name: UNSUPPORTED_REASON
        for name, feature in FEATURES.items()
        if feature.stream in ("gaze", "cross") and feature.topic != WEBCAM_TOPIC and name != "gaze_lost_share"
    }
    if failure := hits.find_size_limit([]):
        return dict.fromkeys(limits, failure)
    for names, min_rate_hz, size_limit in _iter_requirements(hits, timeline):
        limits |= dict.fromkeys(names, hits.find_rate_limit(min_rate_hz) or size_limit or "")
    return {name: reason for name, reason in limits.items() if reason}


def format_feature_limits(limits: Mapping[str, str]) -> str | None:
    """Return one text, with a sentence for each distinct reason."""
    names_by_reason = defaultdict(list)
    for name, reason in limits.items():
        names_by_reason[reason].append(name)
    return " ".join(f"{', '.join(names)}: {reason}." for reason, names in names_by_reason.items()) or None


def measure_tracker_agreement(
    gaze: WebcamGaze, tracker_hits: AoiHits, timeline: SessionTimeline, screen: Screen
) -> Measurements:
    """Compare the two sources during the tracker's fixations in play, which excludes the fitted targets."""
    times_s, x_px, y_px = gaze.samples[["time_s", "x_px", "y_px"]].to_numpy(float).T
    indices = np.floor(times_s / STEP_S).astype(int)
    is_paired = np.isfinite(x_px) & (indices >= 0) & (indices < len(tracker_hits.time_s))
    is_paired &= timeline.compute_included_mask(times_s)
    is_paired[is_paired] = tracker_hits.is_fixating[indices[is_paired]]
    if not is_paired.any():
        return {}
    indices = indices[is_paired]
    webcam_deg = np.array(screen.px_to_deg(x_px[is_paired], y_px[is_paired]))
    tracker_deg = np.array(
        screen.px_to_deg(*screen.stage_to_px(tracker_hits.x[indices], tracker_hits.y[indices]))
    )
    duration_s = len(indices) / gaze.rate_hz
    distance_deg = np.hypot(*(webcam_deg - tracker_deg)).mean()
    same_side_proportion = np.mean((webcam_deg[0] < 0) == (tracker_deg[0] < 0))
    return {
        "webcam_tracker_distance_deg": Measurement(float(distance_deg), duration_s),
        "webcam_tracker_same_side_share": Measurement(float(same_side_proportion), duration_s),
    }


def _iter_requirements(hits: AoiHits, timeline: SessionTimeline) -> Iterator[Requirement]:
    def find_marker_limit(kind: MarkerKind, *fields: str) -> str | None:
        markers = timeline.get_markers(kind)
        return hits.find_size_limit({str(each.fields.get(name)) for each in markers for name in fields})

    def find_preference_limit(*targets: str) -> str | None:
        scenes = [scene for scene in timeline.scenes if scene.type == "preferences"]
        span_s = (scenes[0].start_s, scenes[-1].end_s) if scenes else (math.inf, math.inf)
        # The narrator's two AOIs adjoin, so the last and larger one decides.
        return hits.find_size_limit([PREFERENCE_AOIS[target][-1] for target in targets], *span_s)

    dwell_hz, latency_hz = MIN_DWELL_RATE_HZ, MIN_LATENCY_RATE_HZ
    yield (
        tuple(f"{target}_share" for target in PREFERENCE_AOIS),
        dwell_hz,
        find_preference_limit(*PREFERENCE_AOIS),
    )
    for target in PREFERENCE_AOIS:
        yield (f"{target}_first_look_s",), latency_hz, find_preference_limit(target)
    faces = hits.find_aois_by_suffix("_face")
    face_limit, body_limit = (
        hits.find_size_limit(faces),
        hits.find_size_limit(hits.find_aois_by_suffix("_body")),
    )
    yield ("face_share", "speaker_face_share"), dwell_hz, face_limit
    yield ("visitor_first_look_s",), latency_hz, hits.find_size_limit(set(faces) - {"narrator_face"})
    yield ("body_share", "social_smile_share", "social_smile_gain"), dwell_hz, body_limit
    yield ("face_of_character_share",), dwell_hz, face_limit or body_limit
    is_included = timeline.compute_included_mask(hits.time_s)  # calibration targets are AOIs too
    objects = [name for name in find_object_aois(hits) if (hits.visibility_masks[name] & is_included).any()]
    yield ("object_share",), dwell_hz, hits.find_size_limit(objects)
    yield (
        ("dialogue_speaker_share",),
        dwell_hz,
        find_marker_limit(MarkerKind.DIALOGUE_TURN, "area", "listener_area"),
    )
    cue_limit = find_marker_limit(MarkerKind.GAZE_CUE, "area", "other_area")
    yield (
        ("gaze_following_share", "eyes_only_following_share", "head_turn_following_share"),
        latency_hz,
        cue_limit,
    )
    yield ("gaze_following_s",), MIN_REACTION_RATE_HZ, cue_limit
    yield ("anticipation_share",), latency_hz, find_marker_limit(MarkerKind.VISITOR_DUE, "area")
    # `measure_gaze_lead` skips single answers on a small AOI, so the usual one decides.
    chosen_aois = Counter(str(answer.selected_option["area"]) for answer in timeline.find_answers())
    yield (
        ("gaze_lead_s", "gaze_leads_share"),
        latency_hz,
        hits.find_size_limit(dict(chosen_aois.most_common(1))),
    )
    yield ("fixation_duration_s", "saccade_amplitude_deg", "gaze_noise_deg"), MIN_EVENT_RATE_HZ, None
