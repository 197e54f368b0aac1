"""The report on one participant's session."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from candychest_analysis.face.columns import EMOTIONS
from candychest_analysis.features.catalogue import (
    EMOTION_PHASES,
    EMOTION_TOPIC,
    FEATURES,
    WEBCAM_TOPIC,
    Feature,
)
from candychest_analysis.features.expression import get_face_column
from candychest_analysis.features.extraction import SessionAnalysis
from candychest_analysis.features.trial_measures import build_trial_aoi_table
from candychest_analysis.gaze import typical_distance
from candychest_analysis.gaze.scene_views import format_stimulus_title
from candychest_analysis.marker_validation import validate_payload
from candychest_analysis.mouse.choices import get_included_outcomes
from candychest_analysis.report.emotion_timeline import plot_emotion_timeline
from candychest_analysis.report.gaze_heatmaps import (
    RenderFrame,
    build_gaze_heatmaps,
    encode_data_url,
    format_scene_title,
)
from candychest_analysis.report.page import format_number, format_percent, write_page
from candychest_analysis.report.recognition import build_recognition_context
from candychest_analysis.risk import streams
from candychest_analysis.risk.assessment import RiskAssessment
from candychest_analysis.risk.gaze_source import select_comparable_reference
from candychest_analysis.risk.model_file import QUANTILES, ReferenceStatistic
from candychest_common.game_checks import STIMULUS_SCENE_TYPES, describe_game_problems
from candychest_common.markers import MarkerKind
from candychest_recordings.notes import read_notes


@dataclass(frozen=True)
class FeatureDisplay:
    """A formatted feature. `positions_percent` locates the value and quantiles on its range plot."""

    feature: Feature
    value: str
    reference_range: str = ""
    positions_percent: dict[str, float] | None = None
    out_of_range_symbol: str = ""


def write_participant_report(
    path: Path,
    analysis: SessionAnalysis,
    assessment: RiskAssessment,
    *,
    render_frame: RenderFrame,
    show_face: bool,
    fingerprint: str,
) -> None:
    session, faces, timeline = analysis.session, analysis.faces, analysis.timeline
    for calibration in session.summary["calibrations"]:  # stored separately from the validated markers
        validate_payload(MarkerKind.CALIBRATION, calibration, f"{session.path}: in a calibration summary")
    estimate = assessment.estimate
    reference = (
        select_comparable_reference(estimate.reference, estimate.model.scope.conditions, analysis.gaze_source)
        if estimate
        else {}
    )
    displays = {
        name: _build_feature_display(FEATURES[name], value, reference.get(name))
        for name, value in analysis.features.items()
    }
    topics: dict[str, list[FeatureDisplay]] = {}
    recognition = build_recognition_context(session)
    scene_types = {scene.type for scene in timeline.scenes}
    is_passive_viewing = bool(scene_types) and scene_types <= set(STIMULUS_SCENE_TYPES)
    lacks_story = bool(recognition) or is_passive_viewing
    for name, display in displays.items():
        topic_displays = topics.setdefault(display.feature.topic, [])
        # Most features need the story.
        is_optional = lacks_story or session.header.is_imported or display.feature.topic == WEBCAM_TOPIC
        if not (is_optional and analysis.features[name] is None):
            topic_displays.append(display)
    del topics[EMOTION_TOPIC]
    for item in estimate.contributions if estimate else ():
        if item.feature == typical_distance.FEATURE_NAME:
            feature = Feature(item.feature, "gaze", "screen widths", typical_distance.DESCRIPTION, 0, "", "")
            displays[item.feature] = _build_feature_display(feature, item.value, reference.get(item.feature))
    has_emotions = faces is not None and not np.isnan(get_face_column(faces, "neutral")).all()
    write_page(
        path,
        "participant.html",
        title=f"Report on {session.participant.id}{' (simulated)' if assessment.simulated else ''}",
        fingerprint=fingerprint,
        session=session,
        assessment=assessment,
        estimate=estimate,
        streams_used=streams.format_stream_names(estimate.streams) if estimate and estimate.streams else "",
        features=analysis.features,
        displays=displays,
        topics=topics,
        emotions=EMOTIONS,
        emotion_phases=[""] if lacks_story else EMOTION_PHASES,
        is_passive_viewing=is_passive_viewing,
        dwell_rows=[] if scene_types.isdisjoint(STIMULUS_SCENE_TYPES) else _build_dwell_rows(analysis),
        has_reference=bool(reference),
        game_problems=describe_game_problems(
            session.summary["skipped_scenes"], session.summary["failed_checks"]
        ),
        is_two_chest=any(marker.kind == MarkerKind.COUNTERBALANCING for marker in timeline.markers),
        dropped_repeat_count=sum(marker.kind == MarkerKind.REPEAT_DROPPED for marker in timeline.markers),
        trials=_group_trials_by_scene(analysis),
        recognition=recognition,
        experimenter_notes=read_notes(session),
        left_out_s=sum(end_s - start_s for start_s, end_s in session.left_out_spans),
        emotion_figure=plot_emotion_timeline(faces, timeline) if faces is not None and has_emotions else None,
        scene_titles=list(dict.fromkeys(map(format_scene_title, timeline.scenes))),
        heatmaps=build_gaze_heatmaps(analysis.aoi_hits, timeline, render_frame) if analysis.aoi_hits else [],
        gaze_source=analysis.gaze_source,
        gaze_limits=analysis.gaze_limits,
        webcam_gaze=analysis.webcam_gaze,
        face_models=analysis.face_models,
        face_warnings=analysis.face_warnings,
        face_image_url=_encode_face_image(analysis) if show_face else None,
    )


def format_feature_value(feature: Feature, value: float | None) -> str:
    if value is None:
        return format_number(None)
    if feature.unit == "share":
        return format_percent(value)
    if feature.unit == "0 or 1":
        return "yes" if value >= 0.5 else "no"
    unit = f"\u00a0{feature.unit}" if feature.unit in ("s", "deg", "deg/s", "per min") else ""
    return format_number(float(value), 0 if feature.unit == "points" else 1 if abs(value) >= 10 else 2) + unit


def _build_feature_display(
    feature: Feature, value: float | None, quantiles: Mapping[ReferenceStatistic, float] | None
) -> FeatureDisplay:
    if not quantiles or not set(QUANTILES) <= set(quantiles):
        return FeatureDisplay(feature, format_feature_value(feature, value))
    low, high = quantiles["p05"], quantiles["p95"]
    reference_range = " to ".join(
        dict.fromkeys(format_feature_value(feature, limit) for limit in (low, high))
    )
    if value is None:
        return FeatureDisplay(feature, format_feature_value(feature, value), reference_range)
    points = {name: point for name, point in quantiles.items() if name in QUANTILES} | {"value": value}
    minimum, maximum = min(points.values()), max(points.values())
    positions = {
        name: 6 + 88 * (point - minimum) / (maximum - minimum) if maximum > minimum else 50
        for name, point in points.items()
    }
    symbol = "▲" if value > high else "▼" if value < low else ""
    return FeatureDisplay(feature, format_feature_value(feature, value), reference_range, positions, symbol)


def _group_trials_by_scene(analysis: SessionAnalysis) -> dict[str, dict[int, list[bool | None]]]:
    """Return, by scene title and scored trial, whether each exposure was answered correctly."""
    titles = {scene.name: format_scene_title(scene) for scene in analysis.timeline.scenes}
    scenes: dict[str, dict[int, list[bool | None]]] = {}
    for outcome in get_included_outcomes(analysis.timeline):
        if outcome["scored"]:
            scene_name = str(outcome["scene"])
            trials = scenes.setdefault(titles.get(scene_name) or scene_name, {})
            trials.setdefault(outcome["trial"], []).append(outcome["correct"])
    return scenes


def _build_dwell_rows(analysis: SessionAnalysis) -> list[dict[str, Any]]:
    """Return the rows of the trial table that are about a lab's stimuli, with None for a missing value."""
    table = build_trial_aoi_table(analysis, analysis.aoi_hits)
    return [
        row | {"title": format_stimulus_title(row)}
        for row in table.astype(object).where(table.notna(), None).to_dict("records")
        if row["aoi"] and row.get("task") in STIMULUS_SCENE_TYPES
    ]


def _encode_face_image(analysis: SessionAnalysis) -> str | None:
    """Return a data URL of the middle one of the included frames that contain a face."""
    if analysis.faces is None:
        return None
    time_s = analysis.faces.time_s.to_numpy(dtype=float)
    time_s = time_s[
        analysis.timeline.compute_included_mask(time_s)
        & ~np.isnan(get_face_column(analysis.faces, "neutral"))
    ]
    image = analysis.session.frame_at(max(time_s[len(time_s) // 2], 0)) if len(time_s) else None
    return None if image is None else encode_data_url(image)
