"""The face table and the webcam gaze of a session, from one pass over its video."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from candychest_analysis.face.engine import ExtendedOutputs
from candychest_analysis.face.inference.model_files import LANDMARKER_FILE, FaceModels, find_models
from candychest_analysis.face.session_cache import load_cached_outputs, load_or_infer_extended, score_session
from candychest_analysis.face.settings import FaceSettings
from candychest_analysis.webcam_gaze.estimation import GazeStatus, estimate_video
from candychest_analysis.webcam_gaze.eye_features import (
    EyeFeatureExtension,
    add_eye_features,
    format_missing_net_warning,
    select_sampled_frames,
)
from candychest_analysis.webcam_gaze.prior import load_prior
from candychest_analysis.webcam_gaze.regression import MIN_TARGET_COUNT
from candychest_analysis.webcam_gaze.session_gaze import WebcamGaze, build_samples, convert_errors_to_deg
from candychest_analysis.webcam_gaze.session_targets import find_session_targets
from candychest_analysis.webcam_gaze.targets import Target
from candychest_recordings.session import Session
from candychest_recordings.video import Video


@dataclass
class SessionVideoAnalysis:
    """The video is analysed on first use, unless its outputs are cached."""

    session: Session
    video: Video
    workers: int | None = None
    expression_model: str | Path | None = None
    download: bool = True  # missing models

    def read_faces(self) -> pd.DataFrame:
        return score_session(self.session, self.video, self._outputs.raw_outputs, self._settings, None)

    def has_cached_gaze(self) -> bool:
        return bool(
            any(self.session.results.directory.glob("extension_*.npz"))  # else the key need not be computed
            and load_cached_outputs(self.session, self.video, self._settings, self._models)
        )

    def estimate_gaze(self) -> WebcamGaze:
        """Fit the child. The fit is not cached, since it costs about 1% of the pass over the video."""
        times_s, targets, screen = self.video.times_s, self._targets, self.session.header.screen
        is_sampled = select_sampled_frames(times_s)
        click_count = sum(target.is_click for target in targets)
        if not self._models.extension:
            positions = np.full((is_sampled.sum(), 2), np.nan)
            statuses = np.full(len(positions), GazeStatus.CALIBRATION_FAILED.value)
            return WebcamGaze(
                build_samples(times_s[is_sampled], positions, statuses, screen),
                len(targets) - click_count,
                click_count,
                failure=f"the model {LANDMARKER_FILE.name} is missing"
                if len(targets) >= MIN_TARGET_COUNT
                else f"there are {len(targets)} targets and clicks, and {MIN_TARGET_COUNT} are needed",
            )
        has_gaze_net = self._models.extension != EyeFeatureExtension(None)
        estimate = estimate_video(*self._outputs, times_s, targets, load_prior(has_gaze_net=has_gaze_net))
        gaze = WebcamGaze(
            build_samples(
                times_s[is_sampled], estimate.positions[is_sampled], estimate.statuses[is_sampled], screen
            ),
            len(targets) - click_count,
            click_count,
            len(targets) - len(estimate.rejected_targets),
            estimate.failure,
            [] if has_gaze_net else [format_missing_net_warning()],
        )
        if estimate.errors is None:
            return gaze
        error_deg, error_x_deg, error_y_deg = convert_errors_to_deg(estimate.errors, screen)
        return replace(gaze, error_deg=error_deg, error_x_deg=error_x_deg, error_y_deg=error_y_deg)

    @property
    def _settings(self) -> FaceSettings:
        return FaceSettings(expression_model=self.expression_model)

    @cached_property
    def _targets(self) -> list[Target]:
        return find_session_targets(self.session, self.video.times_s)

    @cached_property
    def _models(self) -> FaceModels:
        """The eye features are measured only if a fit is possible."""
        models = find_models(self.expression_model, download=self.download)
        can_fit = models.landmarker_path and len(self._targets) >= MIN_TARGET_COUNT
        return add_eye_features(models, download=self.download) if can_fit else models

    @cached_property
    def _outputs(self) -> ExtendedOutputs:
        return load_or_infer_extended(self.session, self.video, self._settings, self._models, self.workers)
