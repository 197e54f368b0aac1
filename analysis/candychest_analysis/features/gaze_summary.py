"""What a cohort's analyses need of one session's gaze. It is small, and cached like the features."""

import math

import numpy as np
from pydantic import BaseModel, Field

from candychest_analysis.features.extraction import SessionAnalysis
from candychest_analysis.features.result_cache import CachedResult, load_or_compute
from candychest_analysis.gaze.aoi_hits import STEP_S, AoiHits
from candychest_analysis.gaze.scene_views import SceneView, find_scene_views
from candychest_analysis.gaze.typical_distance import encode_path, extract_gaze_path
from candychest_common.drawing import FRAME_SEPARATOR
from candychest_common.game_checks import STIMULUS_SCENE_TYPES
from candychest_common.screen import STAGE_HEIGHT, STAGE_WIDTH

GRID_SHAPE = (54, 96)  # cells of 20 stage units
LAYOUT_COLUMN_COUNT = 3
# These AOIs stay in place within a scene, so their positions tell its counterbalanced layouts apart.
LAYOUT_AOI_SUFFIXES = ("_face", "pinwheel", "birds")


class ViewHistogram(BaseModel):
    title: str  # without the scene's number, so that scenes that look alike are pooled
    layout: str
    background_s: float
    fixation_times_s: dict[int, float]  # by the flat index of a cell of `GRID_SHAPE`


class GazeSummary(CachedResult):
    accuracy_deg: float | None = None  # of the last calibration that was checked
    precision_deg: float | None = None
    calibration_passed: bool | None = None
    views: list[ViewHistogram] = Field(default_factory=list)
    path: dict[str, list[tuple[float, float] | None]] = Field(default_factory=dict)


def load_gaze_summary(analysis: SessionAnalysis) -> GazeSummary:
    return load_or_compute(analysis, "gaze_summary.json", GazeSummary, _compute_summary)


def _compute_summary(analysis: SessionAnalysis) -> GazeSummary:
    summary, timeline = GazeSummary(), analysis.timeline
    validations = [
        marker.fields
        for marker in timeline.markers
        if marker.kind == "calibration" and marker.fields.get("phase") != "drift"
    ]
    for fields in validations[-1:]:
        summary.accuracy_deg, summary.precision_deg = fields.get("accuracy_deg"), fields.get("precision_deg")
        summary.calibration_passed = fields.get("passed")
    if hits := analysis.aoi_hits:
        summary.views = [_build_histogram(analysis, hits, view) for view in find_scene_views(hits, timeline)]
        if hits.source == "tracker":  # the webcam's error would count as distance from typical gaze
            summary.path = encode_path(extract_gaze_path(hits, timeline))
    if analysis.gaze_source == "webcam" and (gaze := analysis.webcam_gaze):
        summary.accuracy_deg = None if gaze.failure else gaze.error_deg
        summary.precision_deg, summary.calibration_passed = None, not gaze.failure
    return summary


def _build_histogram(analysis: SessionAnalysis, hits: AoiHits, view: SceneView) -> ViewHistogram:
    areas = hits.layout.areas
    shown = areas[(areas.start_s <= view.background_s) & (view.background_s < areas.end_s)]
    layout = [
        f"{box.area}:{math.floor((box.left + box.right) / 2 / STAGE_WIDTH * LAYOUT_COLUMN_COUNT)}"
        for box in shown.itertuples()
        if box.area.endswith(LAYOUT_AOI_SUFFIXES) and box.right > 0 and box.left < STAGE_WIDTH
    ]
    counts = np.histogram2d(
        hits.y[view.mask], hits.x[view.mask], GRID_SHAPE, [(0, STAGE_HEIGHT), (0, STAGE_WIDTH)]
    )[0].ravel()
    # A stimulus scene is told apart by its name, and a scene of the story by its type and visitor.
    is_stimulus_scene = view.scene.type in STIMULUS_SCENE_TYPES
    name = view.scene.type if view.scene.number and not is_stimulus_scene else view.scene.name
    title = ", ".join(filter(None, [name.replace("_", " ").capitalize(), view.scene.visitor]))
    if is_stimulus_scene:  # its AOIs may move, and different files may have one name
        title += view.title_suffix
        layout = [
            f"{sprite.asset.partition(FRAME_SEPARATOR)[0]}:{sprite.x:.0f}"
            for sprite in analysis.session.draw_lists.get_draw_list(view.background_s)
            if sprite.asset
        ]
    return ViewHistogram(
        title=title,
        layout=" ".join(sorted(layout)),
        background_s=view.background_s,
        fixation_times_s={int(cell): round(counts[cell] * STEP_S, 2) for cell in np.flatnonzero(counts)},
    )
