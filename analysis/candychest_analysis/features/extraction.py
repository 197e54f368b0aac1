"""Extraction of one session's features."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

import candychest_analysis
import candychest_recordings
from candychest_analysis.face.frame_counts import FaceFrameCounts
from candychest_analysis.features.catalogue import FEATURES
from candychest_analysis.features.cross_modal import measure_gaze_lead, measure_social_smiling
from candychest_analysis.features.expression import measure_face
from candychest_analysis.features.recognition import select_recognition_measurements
from candychest_analysis.features.script_identity import ScriptIdentity, compute_script_identity
from candychest_analysis.features.webcam_measures import (
    find_feature_limits,
    format_feature_limits,
    measure_tracker_agreement,
)
from candychest_analysis.gaze.aoi_hits import AoiHits
from candychest_analysis.gaze.aoi_layout import AoiPolygon
from candychest_analysis.gaze.measures import compute_gaze_features
from candychest_analysis.gaze.sampling import estimate_tracked_period
from candychest_analysis.measurement import MISSING_MEASUREMENT, Measurement, Measurements
from candychest_analysis.mouse.choices import compute_choice_features
from candychest_analysis.mouse.trajectories import compute_trajectory_features, extract_trajectories
from candychest_analysis.timeline import SessionTimeline
from candychest_analysis.webcam_gaze.aoi_hits import WebcamAoiHits
from candychest_analysis.webcam_gaze.session_gaze import WebcamGaze
from candychest_common.errors import InputError
from candychest_common.files import write_text
from candychest_common.game_checks import STIMULUS_SCENE_TYPES
from candychest_common.hashing import compute_digest
from candychest_common.markers import RECOGNITION_SCRIPT_NAME
from candychest_common.serialisation import convert_to_json_types
from candychest_recordings.metadata import SessionMetadata
from candychest_recordings.session import Session

if TYPE_CHECKING:
    from candychest_analysis.webcam_gaze.video_analysis import SessionVideoAnalysis
    from candychest_recordings.video import Video

FORMAT_VERSION = 1
CACHE_FILE_NAME = "features.json"
MAX_DURATION_S = 12 * 3600
FeatureValues = dict[str, float | None]
FeatureRow = dict[str, str | float | bool | None]  # the keys of FeatureRowMetadata and of FEATURES


class FeatureRowMetadata(SessionMetadata, ScriptIdentity):
    face_model: str | None
    gaze_source: str | None
    gaze_limits: str | None
    gaze_method: str | None
    tracker: str | None
    error: str | None


class SessionAnalysis:
    """Lazily computed intermediate results of one session, shared by the features and the report."""

    def __init__(
        self,
        session: Session,
        read_faces: Callable[[], pd.DataFrame] = pd.DataFrame,
        face_models: Mapping[str, Any] | None = None,
    ) -> None:
        if not session.duration_s <= MAX_DURATION_S:
            raise InputError(
                f"{session.path} lasts {session.duration_s / 3600:.1f} hours, which exceeds the limit of "
                f"{MAX_DURATION_S // 3600} hours. Check that its timestamps are in seconds."
            )
        self.session = session
        self.face_models = face_models or {}
        self._read_faces = read_faces
        self._workers: int | None = None
        self._expression_model: str | Path | None = None

    @classmethod
    def from_session_with_faces(
        cls, session: Session, *, workers: int | None = None, expression_model: str | Path | None = None
    ) -> SessionAnalysis:
        """Create an analysis that includes the video, which is not decoded if the features are cached."""
        if session.video is None:
            return cls(session)
        from candychest_analysis.face.inference.model_files import find_models

        def read_faces() -> pd.DataFrame:
            return analysis._video_analysis.read_faces()

        analysis = cls(session, read_faces, find_models(expression_model).get_metadata())
        analysis._workers, analysis._expression_model = workers, expression_model
        return analysis

    @cached_property
    def faces(self) -> pd.DataFrame | None:
        """The face table, or None without video or if it is unknown which face is the child's."""
        return self._face_table if len(self._face_table) > 1 and not self._frame_counts.doubt else None

    @cached_property
    def _face_table(self) -> pd.DataFrame:
        return self._read_faces()

    @cached_property
    def _frame_counts(self) -> FaceFrameCounts:
        counts = FaceFrameCounts()
        if len(self._face_table):
            counts.update(self._face_table)
        return counts

    @cached_property
    def timeline(self) -> SessionTimeline:
        session = self.session
        return SessionTimeline(
            session.marker_list, session.left_out_spans, session.duration_s, source=session.path
        )

    @cached_property
    def _video_analysis(self) -> SessionVideoAnalysis:
        from candychest_analysis.webcam_gaze.video_analysis import SessionVideoAnalysis

        video = cast("Video", self.session.video)
        return SessionVideoAnalysis(self.session, video, self._workers, self._expression_model)

    @cached_property
    def webcam_gaze(self) -> WebcamGaze | None:
        """None without video. It is estimated whether or not the session has an eye tracker."""
        video = self.session.video
        return None if video is None or len(video) < 2 else self._video_analysis.estimate_gaze()

    @cached_property
    def gaze_source(self) -> str | None:
        """The source of all gaze measures: "tracker" if one gave any gaze, else "webcam", or None.

        If neither gave any, it is the one that the session was played with, and all gaze counts as lost.
        """
        if (source := self._cached_content.get("gaze_source", "")) in ("tracker", "webcam", None):
            return cast("str | None", source)
        gaze = self.session.gaze
        tracker_source = "tracker" if len(gaze) >= 2 else None
        if (tracker_source and gaze["x_px"].notna().any()) or not self.webcam_gaze:
            return tracker_source
        was_selected = _get_tracker_driver(self.session.header.devices) == "webcam"
        return "webcam" if was_selected or not self.webcam_gaze.failure else tracker_source

    @cached_property
    def aoi_hits(self) -> AoiHits | None:
        return self.create_aoi_hits()

    def create_aoi_hits(self, polygons: Sequence[AoiPolygon] = ()) -> AoiHits | None:
        """Return the hits of the gaze of `gaze_source` on the session's own AOIs and on `polygons`."""
        if not self.gaze_source:
            return None
        session = self.session
        layout = (session.draw_lists.areas(), session.header.screen, session.duration_s, polygons)
        hits = (
            WebcamAoiHits(self.webcam_gaze, *layout)
            if self.gaze_source == "webcam" and self.webcam_gaze
            else AoiHits(session.gaze, *layout)
        )
        hits.stimulus_spans_s = [
            (scene.start_s, scene.end_s)
            for scene in self.timeline.scenes
            if scene.type in STIMULUS_SCENE_TYPES
        ]
        return hits

    @cached_property
    def gaze_limits(self) -> dict[str, str]:
        """The reason for each feature that is empty because webcam gaze cannot support it."""
        if isinstance(limits := self._cached_content.get("gaze_limits"), dict):
            return {name: str(reason) for name, reason in limits.items()}
        if self.gaze_source == "webcam" and self.aoi_hits:
            return find_feature_limits(self.aoi_hits, self.timeline)
        return {}

    @cached_property
    def cache_key(self) -> str:
        """A digest of every input of the features, including the source code."""
        session = self.session
        return compute_digest(
            session.results.fingerprint,
            session.left_out_spans,
            session.amendments.child_face,
            self.face_models,
            session.video is not None and _has_gaze_net(),
            _compute_source_digest(),
        )

    def compute_measurements(self) -> Measurements:
        trajectories = extract_trajectories(self.session.mouse, self.timeline)
        measurements = compute_choice_features(self.timeline) | compute_trajectory_features(trajectories)
        if self.aoi_hits:
            measurements |= compute_gaze_features(self.aoi_hits, self.timeline, self.session.header.screen)
            measurements |= measure_gaze_lead(self.aoi_hits, trajectories)
        if self.faces is not None:
            measurements |= measure_face(self.faces, self.timeline, self.session.markers)
        if self.aoi_hits and self.faces is not None:
            measurements |= measure_social_smiling(self.aoi_hits, self.faces, self.timeline)
        measurements = {name: each for name, each in measurements.items() if name not in self.gaze_limits}
        if self.session.header.script_name == RECOGNITION_SCRIPT_NAME:
            return select_recognition_measurements(measurements)
        return measurements

    def _measure_webcam_quality(self) -> Measurements:
        gaze = self.webcam_gaze if self.face_models or self.gaze_source == "webcam" else None
        if not gaze or gaze.failure:
            return {}
        measurements = {"webcam_error_deg": Measurement(gaze.error_deg, gaze.used_target_count)}
        if self.gaze_source == "tracker" and self.aoi_hits:
            measurements |= measure_tracker_agreement(
                gaze, self.aoi_hits, self.timeline, self.session.header.screen
            )
        return measurements

    @property
    def features(self) -> FeatureValues:
        """Every feature, with None for insufficient data."""
        return self._features_and_warnings[0]

    @property
    def face_warnings(self) -> list[str]:
        """What concerns the video: other people, a doubt about the child's face, a fault, webcam gaze."""
        return self._features_and_warnings[1]

    @cached_property
    def _features_and_warnings(self) -> tuple[FeatureValues, list[str]]:
        """Cached in the session's results directory."""
        results = self.session.results
        if cached_features := _parse_cached_features(self._cached_content):
            return cached_features
        features = apply_data_thresholds(self.compute_measurements() | self._measure_webcam_quality())
        warnings = self._frame_counts.format_warnings("child_face")
        if video_warning := self.session.header.devices.get("video_warning"):
            warnings.append(str(video_warning))
        if self.gaze_source == "webcam" and (gaze := self.webcam_gaze):
            warnings += (
                [f"There is no webcam gaze, because {gaze.failure}."] if gaze.failure else gaze.warnings
            )
        if results.is_writable:
            content = {
                "format_version": FORMAT_VERSION,
                "simulated": self.session.simulated,
                "made_from": self.cache_key,
                "face_models": self.face_models,
                "gaze_source": self.gaze_source,
                "gaze_limits": self.gaze_limits,
                "gaze_method": self.gaze_method,
                "features": features,
                "face_warnings": warnings,
            }
            with results.lock_for_writing():
                write_text(
                    results.directory / CACHE_FILE_NAME, json.dumps(convert_to_json_types(content), indent=1)
                )
        return features, warnings

    @cached_property
    def _cached_content(self) -> dict[str, Any]:
        """The cache file's content, or nothing if the file is absent, corrupt, or has another `cache_key`."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            content = json.loads(
                (self.session.results.directory / CACHE_FILE_NAME).read_text(encoding="utf-8")
            )
            # The models are compared first, since `cache_key` may read the whole session.
            if content["face_models"] == self.face_models and content["made_from"] == self.cache_key:
                return cast("dict[str, Any]", content)
        return {}

    @cached_property
    def gaze_method(self) -> str | None:
        """The text "2" if the sample period is corrected for a slowdown, else "1". None without a tracker."""
        if (method := self._cached_content.get("gaze_method", "")) in ("1", "2", None):
            return cast("str | None", method)
        gaze = self.session.gaze
        if len(gaze) < 2:
            return None
        is_valid = np.isfinite(gaze["x_px"] + gaze["y_px"]).to_numpy()
        return "2" if estimate_tracked_period(gaze["time_s"].to_numpy(), is_valid).has_slowdown else "1"

    @property
    def row_metadata(self) -> FeatureRowMetadata:
        face_model = _format_face_model_name(self.face_models)
        return {
            **self.session.metadata,
            **compute_script_identity(self.session.header),
            "face_model": face_model,
            "gaze_source": self.gaze_source,
            "gaze_limits": format_feature_limits(self.gaze_limits),
            "gaze_method": self.gaze_method,
            "tracker": _get_tracker_driver(self.session.header.devices),
            "error": None,
        }

    def to_row(self) -> FeatureRow:
        """Return the session's row of a feature table: `row_metadata`, then `features`."""
        return {**cast("FeatureRow", self.row_metadata), **self.features}


def _get_tracker_driver(devices: dict[str, Any]) -> str | None:
    match devices:
        case {"lab": {"tracker": {"driver": str(driver)}}} if driver != "none":
            return driver
    return None


def _has_gaze_net() -> bool:
    from candychest_analysis.webcam_gaze.gaze_net import find_gaze_net

    return find_gaze_net(download=False) is not None


def _parse_cached_features(content: Mapping[str, Any]) -> tuple[FeatureValues, list[str]] | None:
    with suppress(ValueError, KeyError, TypeError):
        values = {name: content["features"][name] for name in FEATURES}
        features = {name: None if value is None else float(value) for name, value in values.items()}
        return features, list(map(str, content["face_warnings"]))
    return None


def apply_data_thresholds(measurements: Measurements) -> FeatureValues:
    """Return each feature's value, or None if its amount of data is below `min_amount`.

    Values are rounded to nine decimals, so that platforms with different floating-point error agree.
    """
    features: FeatureValues = {}
    for name, feature in FEATURES.items():
        value, amount = measurements.get(name, MISSING_MEASUREMENT)
        has_enough_data = math.isfinite(value) and amount >= feature.min_amount - 1e-6
        features[name] = round(float(value), 9) if has_enough_data else None
    return features


def _format_face_model_name(models: Mapping[str, Any]) -> str | None:
    """Return the expression model's name followed by a digest of all `models`."""
    if not models:
        return None
    return f"{models['expression']['name']}-{compute_digest({**models, 'note': None})[:8]}"


@cache
def _compute_source_digest() -> str:
    """Hash the source code. The version is insufficient: labs install from checkouts between releases."""
    packages = (Path(package.__path__[0]) for package in (candychest_analysis, candychest_recordings))
    files = (file for package in packages for file in sorted(package.rglob("*"), key=Path.as_posix))
    sources = [file.read_text(encoding="utf-8") for file in files if file.suffix in (".py", ".html", ".json")]
    return compute_digest(version("candychest"), sources)
