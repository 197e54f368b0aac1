"""The views of a session: the times in each scene at which the same characters or stimuli are shown."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from candychest_analysis.gaze.aoi_hits import STEP_S, AoiHits
from candychest_analysis.tables.trial_spans import find_trial_spans
from candychest_analysis.timeline import SceneSpan, SessionTimeline, compute_span_mask
from candychest_common.game_checks import STIMULUS_SCENE_TYPES
from candychest_common.markers import MarkerKind

MIN_FIXATION_TIME_S = 0.5


class SceneView(NamedTuple):
    scene: SceneSpan
    title_suffix: str
    background_s: float  # a time that shows this view
    mask: np.ndarray  # the time steps of fixations on it


def find_scene_views(hits: AoiHits, timeline: SessionTimeline) -> Iterator[SceneView]:
    is_valid = hits.is_fixating & timeline.compute_included_mask(hits.time_s)
    if "stimulus_face" in hits.aoi_names:  # a recognition test: use only stimulus presentations
        is_valid &= hits.get_visibility_mask(["stimulus_face"])
    for scene in timeline.scenes if hits.aoi_names else ():
        is_stimulus_scene = scene.type in STIMULUS_SCENE_TYPES
        split_scene = _split_by_trial if is_stimulus_scene else _split_scene
        for suffix, start_s, end_s, background_s in split_scene(scene, timeline):
            mask = is_valid & compute_span_mask(hits.time_s, [(start_s, end_s)])
            if not len(indices := np.flatnonzero(mask)):
                continue
            background_index = indices[np.abs(hits.time_s[indices] - background_s).argmin()]
            for face in () if is_stimulus_scene else hits.find_aois_by_suffix("_face"):
                mask &= hits.visibility_masks[face] == hits.visibility_masks[face][background_index]
            if mask.sum() * STEP_S >= MIN_FIXATION_TIME_S:
                yield SceneView(scene, suffix, float(hits.time_s[background_index]), mask)


def format_stimulus_title(fields: Mapping[str, Any]) -> str:
    """Return the title of a stimulus trial with the marker `fields`. It names the left picture of a pair."""
    is_pair = fields.get("left") and fields.get("right")
    return f"{fields.get('stimulus')}" + (f" ({fields['left']} on the left)" if is_pair else "")


def _split_by_trial(scene: SceneSpan, timeline: SessionTimeline) -> Iterator[tuple[str, float, float, float]]:
    """Yield suffix, start, end and midpoint of each trial, since trials show different pictures."""
    for start_s, end_s, fields in find_trial_spans(timeline.markers, [scene.end_s]):
        if scene.start_s <= start_s < scene.end_s:
            yield f": {format_stimulus_title(fields)}", start_s, end_s, (start_s + end_s) / 2


def _split_scene(scene: SceneSpan, timeline: SessionTimeline) -> Iterator[tuple[str, float, float, float]]:
    """Yield suffix, start, end and the background's time: the first question, or else the midpoint."""
    start_s, end_s = scene.start_s, scene.end_s
    swaps_s, questions_s = (
        [marker.time_s for marker in timeline.get_markers(kind) if start_s < marker.time_s < end_s]
        for kind in (MarkerKind.SIDES_SWAPPED, MarkerKind.QUESTION)
    )
    if swaps_s:
        yield ", first half", start_s, swaps_s[0], (start_s + swaps_s[0]) / 2
        yield ", sides swapped", swaps_s[0], end_s, (swaps_s[0] + end_s) / 2
    else:
        yield "", start_s, end_s, questions_s[0] + 0.3 if questions_s else (start_s + end_s) / 2
