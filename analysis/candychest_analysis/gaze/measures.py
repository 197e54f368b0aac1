"""The gaze features."""

import numpy as np

from candychest_analysis.gaze.aoi_hits import STEP_S, AoiHits
from candychest_analysis.gaze.events import MAX_SACCADE_S, find_runs
from candychest_analysis.measurement import (
    MISSING_MEASUREMENT,
    Measurement,
    Measurements,
    measure_mean,
    measure_median,
    measure_time_weighted_mean,
)
from candychest_analysis.timeline import SessionTimeline, compute_span_mask
from candychest_common.markers import MarkerKind
from candychest_common.screen import Screen

PREFERENCE_AOIS = {
    "pinwheel": ["pinwheel"],
    "birds": ["birds"],
    "narrator": ["narrator_face", "narrator_body"],
}
MAX_FIRST_FIXATION_LATENCY_S = 5.0
MIN_SACCADE_LATENCY_S = 0.1  # an earlier saccade was programmed before the cue
POST_CUE_WINDOW_S = 0.5  # the response window extends this long past the cue's end


def compute_gaze_features(hits: AoiHits, timeline: SessionTimeline, screen: Screen) -> Measurements:
    is_included = timeline.compute_included_mask(hits.time_s)
    return {
        **_compute_preference_features(hits, timeline),
        **_compute_social_attention_features(hits, timeline, is_included),
        **_compute_cue_features(hits, timeline),
        "dialogue_speaker_share": _measure_speaker_following(hits, timeline, is_included),
        **(_compute_oculomotor_features(hits, timeline, screen) if hits.source == "tracker" else {}),
        "gaze_lost_share": _compute_time_proportion(~hits.is_tracked, is_included),
    }


def find_object_aois(hits: AoiHits) -> set[str]:
    return set(hits.aoi_names) - {*hits.find_aois_by_suffix("_face", "_body"), "entrance"}


def _compute_time_proportion(numerator_mask: np.ndarray, denominator_mask: np.ndarray) -> Measurement:
    return measure_time_weighted_mean(numerator_mask.astype(float), denominator_mask * STEP_S)


def _compute_preference_features(hits: AoiHits, timeline: SessionTimeline) -> Measurements:
    in_scene = timeline.compute_included_mask(hits.time_s, "preferences")
    on_any = in_scene & hits.get_hit_mask(name for names in PREFERENCE_AOIS.values() for name in names)
    measures = {}
    for target, names in PREFERENCE_AOIS.items():
        on_target = in_scene & hits.get_hit_mask(names)
        measures[f"{target}_share"] = _compute_time_proportion(on_target, on_any)
        measures[f"{target}_first_look_s"] = MISSING_MEASUREMENT
        if on_target.any():
            before_first_hit = (in_scene & hits.get_visibility_mask(names))[: on_target.argmax() + 1]
            if (
                hits.is_tracked[: len(before_first_hit)][before_first_hit].mean() >= 0.5
                or before_first_hit.sum() * STEP_S < 0.2
            ):
                measures[f"{target}_first_look_s"] = Measurement((before_first_hit.sum() - 1) * STEP_S, 1)
    return measures


def _compute_social_attention_features(
    hits: AoiHits, timeline: SessionTimeline, is_included: np.ndarray
) -> Measurements:
    faces, bodies = hits.find_aois_by_suffix("_face"), hits.find_aois_by_suffix("_body")
    objects = find_object_aois(hits)
    fixating = is_included & hits.is_fixating
    # The preferences scene has separate features.
    with_visible_face = (
        fixating
        & hits.get_visibility_mask(faces)
        & ~timeline.compute_included_mask(hits.time_s, "preferences")
    )
    during_speech, on_speaker = np.zeros_like(is_included), np.zeros_like(is_included)
    utterances = timeline.get_markers(MarkerKind.UTTERANCE)
    for face in faces:
        speaker_utterances = [
            utterance for utterance in utterances if f"{utterance.fields.get('speaker')}_face" == face
        ]
        spans = [
            (utterance.time_s, utterance.time_s + utterance.fields["duration_s"])
            for utterance in speaker_utterances
        ]
        speaking = compute_span_mask(hits.time_s, spans) & hits.get_visibility_mask([face])
        during_speech |= speaking
        on_speaker |= speaking & hits.get_hit_mask([face])
    return {
        "face_share": _compute_time_proportion(hits.get_hit_mask(faces), with_visible_face),
        "body_share": _compute_time_proportion(hits.get_hit_mask(bodies), with_visible_face),
        "object_share": _compute_time_proportion(hits.get_hit_mask(objects), with_visible_face),
        "face_of_character_share": _compute_time_proportion(
            hits.get_hit_mask(faces), is_included & hits.get_hit_mask([*faces, *bodies])
        ),
        "speaker_face_share": _compute_time_proportion(on_speaker, fixating & during_speech),
        "visitor_first_look_s": measure_mean(_compute_visitor_latencies_s(hits, timeline)),
    }


def _measure_speaker_following(
    hits: AoiHits, timeline: SessionTimeline, is_included: np.ndarray
) -> Measurement:
    """Weight the speakers equally, so that a child who looks at only one of them is at chance, 0.5."""
    counts: dict[str, np.ndarray] = {}  # by speaker: the time steps on the speaker, and on either character
    for turn in timeline.get_markers(MarkerKind.DIALOGUE_TURN):
        window = hits.get_window(turn.time_s, turn.time_s + turn.fields["duration_s"])
        speaker, listener = turn.fields["area"], turn.fields["listener_area"]
        masks = [
            (hits.get_hit_mask(names) & is_included)[window] for names in ([speaker], [speaker, listener])
        ]
        counts[speaker] = counts.get(speaker, 0) + np.sum(masks, axis=1)
    on_speaker, on_either = np.reshape(list(counts.values()), (-1, 2)).T
    if len(counts) < 2 or not on_either.all():
        return MISSING_MEASUREMENT
    return Measurement(float(np.mean(on_speaker / on_either)), on_either.min() * STEP_S)


def _compute_visitor_latencies_s(hits: AoiHits, timeline: SessionTimeline) -> list[float]:
    """Return first-fixation latencies. A face never fixated gets the maximum, to capture gaze avoidance."""
    latencies_s = []
    for face in set(hits.find_aois_by_suffix("_face")) - {"narrator_face"}:
        on_face = hits.get_hit_mask([face])
        for start, stop in zip(*find_runs(hits.get_visibility_mask([face])), strict=True):
            window = slice(start, min(stop, start + round(MAX_FIRST_FIXATION_LATENCY_S / STEP_S)))
            has_hit = on_face[window].any()
            times_s = hits.time_s[window]
            if hits.is_well_tracked(window) and timeline.compute_included_mask(times_s).all():
                latencies_s.append(
                    float(on_face[window].argmax()) * STEP_S if has_hit else MAX_FIRST_FIXATION_LATENCY_S
                )
    return latencies_s


def _compute_cue_features(hits: AoiHits, timeline: SessionTimeline) -> Measurements:
    followed, latencies_s, anticipated = [], [], []
    followed_by_head_turn: dict[bool | None, list[bool]] = {False: [], True: [], None: []}
    for cue in timeline.get_markers(MarkerKind.GAZE_CUE):
        end_s = cue.time_s + cue.fields["duration_s"] + POST_CUE_WINDOW_S
        window = hits.get_window(cue.time_s, end_s)
        on_target = hits.get_hit_mask([cue.fields["area"]])[window]
        on_other = hits.get_hit_mask([cue.fields.get("other_area", "")])[window]
        is_premature = (on_target | on_other)[: round(MIN_SACCADE_LATENCY_S / STEP_S)].any()
        on_target = on_target & (on_other.cumsum() == 0)  # with two candidates, the first look counts
        if hits.is_well_tracked(window) and timeline.is_uninterrupted(cue.time_s, end_s) and not is_premature:
            followed.append(bool(on_target.any()))
            followed_by_head_turn[cue.fields.get("head_turn")].append(followed[-1])
            latencies_s += [float(on_target.argmax()) * STEP_S] if on_target.any() else []
    for arrival_cue in timeline.get_markers(MarkerKind.VISITOR_DUE):
        end_s = arrival_cue.time_s + arrival_cue.fields["duration_s"]
        window = hits.get_window(arrival_cue.time_s, end_s)
        if hits.is_well_tracked(window) and timeline.is_uninterrupted(arrival_cue.time_s, end_s):
            anticipated.append(bool(hits.get_hit_mask([arrival_cue.fields["area"]])[window].any()))
    return {
        "gaze_following_share": measure_mean(followed),
        "eyes_only_following_share": measure_mean(followed_by_head_turn[False]),
        "head_turn_following_share": measure_mean(followed_by_head_turn[True]),
        "gaze_following_s": measure_median(latencies_s),
        "anticipation_share": measure_mean(anticipated),
    }


def _compute_oculomotor_features(hits: AoiHits, timeline: SessionTimeline, screen: Screen) -> Measurements:
    fixations = hits.events.fixations
    fixations = fixations[timeline.compute_included_mask(fixations.start_s.to_numpy())]
    x_deg, y_deg = screen.px_to_deg(fixations.x_px, fixations.y_px)
    follows_saccade = fixations.start_s - fixations.end_s.shift() <= MAX_SACCADE_S
    return {
        "fixation_duration_s": measure_median(fixations.end_s - fixations.start_s),
        "saccade_amplitude_deg": measure_median(np.hypot(x_deg.diff(), y_deg.diff())[follows_saccade]),
        "gaze_noise_deg": measure_median(fixations.noise_deg),
    }
