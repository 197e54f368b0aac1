"""A session's face table, cached in its results directory."""

import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from filelock import FileLock

from candychest_analysis.face.engine import (
    ExtendedOutputs,
    FaceResult,
    infer_extended_video,
    infer_neutral_face,
    score_video,
)
from candychest_analysis.face.inference.model_files import FaceModels, find_models
from candychest_analysis.face.raw_outputs import RawOutputs
from candychest_analysis.face.reference_pose import find_reference_windows
from candychest_analysis.face.scoring import create_empty_face_table
from candychest_analysis.face.segments import (
    ARCHIVE_ERRORS,
    SegmentResult,
    load_segment,
    save_segment,
    select_extended_frames,
)
from candychest_analysis.face.settings import FaceSettings
from candychest_common.files import write_atomically
from candychest_common.hashing import compute_digest
from candychest_recordings.video import Video

if TYPE_CHECKING:
    import pandas as pd

    from candychest_recordings.session import Session

# Raise this with any change that alters the raw outputs, so that cached ones are computed again.
RAW_OUTPUTS_VERSION = 12


def analyse_session_faces(
    session: Session,
    *,
    workers: int | None = None,
    expression_model: str | Path | None = None,
    settings: FaceSettings | None = None,
) -> FaceResult:
    """Return the session's face table, which is empty without video. An interrupted run resumes."""
    settings = settings or FaceSettings()
    if expression_model:
        settings = replace(settings, expression_model=expression_model)
    models = find_models(settings.expression_model)
    video = session.video
    if video is None:
        return FaceResult(create_empty_face_table(), models.get_metadata())
    neutral_outputs = infer_neutral_face(settings, models)
    raw_outputs = load_or_infer_session(session, video, settings, models, workers)
    return FaceResult(
        score_session(session, video, raw_outputs, settings, neutral_outputs), models.get_metadata()
    )


def score_session(
    session: Session,
    video: Video,
    raw_outputs: RawOutputs,
    settings: FaceSettings,
    neutral_outputs: np.ndarray | None,
) -> pd.DataFrame:
    reference_windows = find_reference_windows(session.marker_list, session.duration_s)
    return score_video(raw_outputs, video, session.path.name, settings, neutral_outputs, reference_windows)


def load_or_infer_session(
    session: Session, video: Video, settings: FaceSettings, models: FaceModels, workers: int | None
) -> RawOutputs:
    """Return the raw outputs for the session's `video` from the cache, or infer and cache them.

    The session's `child_face` applies unless `settings.follow` is set.
    """
    return load_or_infer_extended(session, video, settings, models, workers).raw_outputs


def load_or_infer_extended(
    session: Session, video: Video, settings: FaceSettings, models: FaceModels, workers: int | None
) -> ExtendedOutputs:
    """Like `load_or_infer_session`, with the outputs of `models.extension` from the same pass.

    Those have a file of their own, so that the face's file also serves an analysis without the extension.
    """
    if cached := load_cached_outputs(session, video, settings, models):
        return cached
    settings = _apply_child_face(session, settings)
    if not session.results.is_writable:  # a session in a read-only archive is analysed each time
        return infer_extended_video(video, settings, models, workers=workers)
    cache_path = _get_cache_path(session, settings, models)
    extension_path = _get_extension_path(cache_path, models)
    checkpoint_directory = (extension_path or cache_path).with_suffix(".parts")
    with session.results.lock_for_writing() as directory:
        lock = FileLock(directory / "faces.lock")
    # A second run on the same session waits, and then finds the first one's result.
    with lock:
        if cached := load_cached_outputs(session, video, settings, models):
            return cached
        with session.results.lock_for_writing():
            checkpoint_directory.mkdir(exist_ok=True)
        try:
            outputs = infer_extended_video(
                video, settings, models, workers=workers, checkpoint_directory=checkpoint_directory
            )
        except FileNotFoundError:
            session.source.validate(ignore_amendments=True)  # a withdrawal deletes the checkpoints
            raise
        with session.results.lock_for_writing():
            if extension_path:
                with write_atomically(extension_path, create_parent=False) as temporary_path:
                    np.savez(temporary_path, values=outputs.extension_outputs)
            save_segment(SegmentResult(outputs.raw_outputs[:], []), cache_path)
            shutil.rmtree(checkpoint_directory)
    return outputs


def load_cached_outputs(
    session: Session, video: Video, settings: FaceSettings, models: FaceModels
) -> ExtendedOutputs | None:
    """Return the cached result of `load_or_infer_extended`, or None if it is missing or damaged."""
    cache_path = _get_cache_path(session, _apply_child_face(session, settings), models)
    row_count = len(range(0, len(video), settings.frame_step))
    if not (faces := load_segment(cache_path, row_count, replace(models, extension=None))):
        return None
    if not (models.extension and (extension_path := _get_extension_path(cache_path, models))):
        return ExtendedOutputs(faces.raw_outputs, np.empty((0, 0), np.float16))
    try:
        with extension_path.open("rb") as file, np.load(file) as archive:
            values = archive["values"]
    except ARCHIVE_ERRORS:
        return None
    shape = (select_extended_frames(video, settings.frame_step, models).sum(), models.extension.column_count)
    is_valid = values.shape == shape and values.dtype == np.float16
    return ExtendedOutputs(faces.raw_outputs, values) if is_valid else None


def _apply_child_face(session: Session, settings: FaceSettings) -> FaceSettings:
    return replace(settings, follow=settings.follow or session.amendments.child_face)


def _get_extension_path(cache_path: Path, models: FaceModels) -> Path | None:
    if not models.extension:
        return None
    return cache_path.with_stem(
        f"extension_{compute_digest(cache_path.name, models.extension.cache_key)[:16]}"
    )


def has_cached_faces(session: Session) -> bool:
    """Return whether the default analysis of `session` is cached. Nothing is downloaded."""
    if session.video is None:
        return True
    # The fingerprint may read the whole video, so it is not computed if there is nothing to look up.
    has_any = any(session.results.directory.glob("faces_*.npz"))
    return (
        has_any
        and _get_cache_path(
            session, FaceSettings(follow=session.amendments.child_face), find_models(download=False)
        ).is_file()
    )


def _get_cache_path(session: Session, settings: FaceSettings, models: FaceModels) -> Path:
    """Return a path keyed by every input of inference. Calibration and smoothing are applied later."""
    expression = models.expression
    key_fields = [
        RAW_OUTPUTS_VERSION,
        session.results.fingerprint,
        [expression.sha256, repr(expression.input), expression.classes],
        [models.get_metadata()[role] for role in ("finder", "landmarks")],
        [
            settings.rotation_deg % 360,
            settings.smallest_face,
            settings.frame_step,
            settings.follow,
            settings.thorough,
        ],
    ]
    return (
        session.results.directory
        / f"faces_{hashlib.sha256(json.dumps(key_fields).encode()).hexdigest()[:16]}.npz"
    )
