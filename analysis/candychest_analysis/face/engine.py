"""Parallel face analysis of a whole video or of many images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from candychest_analysis.face.columns import DOUBT_REASONS, OK
from candychest_analysis.face.inference.model_files import FaceModelMetadata, FaceModels, find_models
from candychest_analysis.face.raw_outputs import (
    RAW_OUTPUT_COLUMNS,
    STATUSES,
    RawOutputs,
    allocate_raw_outputs,
    apply_identification,
    get_failure_reasons,
)
from candychest_analysis.face.scoring import concatenate_chunks, iter_video_chunks
from candychest_analysis.face.segments import (
    SegmentResult,
    create_gallery,
    infer_image,
    infer_segment,
    load_segment,
    save_segment,
    select_extended_frames,
    split_video,
)
from candychest_analysis.face.settings import FaceSettings
from candychest_analysis.face.tracking.identity import FrameDetections, IdentityGallery
from candychest_analysis.face.tracking.participant import Identification, identify_participant, label_rows
from candychest_analysis.face.worker_config import select_worker_config
from candychest_analysis.face.yuv_image import IMAGE_SUFFIXES
from candychest_common.errors import InputError, format_list
from candychest_common.progress import show_progress, track_progress
from candychest_recordings.face_choice import FACE_RULES
from candychest_recordings.video import Video, open_video

if TYPE_CHECKING:
    import pandas as pd

# Loading a worker's models takes as long as inference on this many images.
MIN_IMAGES_PER_WORKER = 20


@dataclass
class FaceResult:
    table: pd.DataFrame
    models: FaceModelMetadata


class ExtendedOutputs(NamedTuple):
    raw_outputs: RawOutputs
    extension_outputs: np.ndarray  # float16, with a row for each frame that the extension selects


def analyse_video(
    video: Video, settings: FaceSettings | None = None, *, workers: int | None = None, source: str = ""
) -> FaceResult:
    """Return the face table of `video`, uncached. No value depends on `workers` or on joblib's backend."""
    settings = settings or FaceSettings()
    models = find_models(settings.expression_model)
    neutral_outputs = infer_neutral_face(settings, models)
    raw_outputs = infer_video(video, settings, models, workers=workers)
    return FaceResult(
        score_video(raw_outputs, video, source, settings, neutral_outputs), models.get_metadata()
    )


def infer_video(
    video: Video, settings: FaceSettings, models: FaceModels, *, workers: int | None
) -> RawOutputs:
    return infer_extended_video(video, settings, models, workers=workers).raw_outputs


def infer_extended_video(
    video: Video,
    settings: FaceSettings,
    models: FaceModels,
    *,
    workers: int | None,
    checkpoint_directory: Path | None = None,
) -> ExtendedOutputs:
    """Return the outputs of `video`. Segments saved in `checkpoint_directory` let a run resume.

    Each segment first selects a face by itself. The detections of all segments then decide who the
    participant is. Segments that missed the participant are inferred again, and others' rows are erased.
    """
    frame_ranges = split_video(video, settings.frame_step)
    raw_outputs = allocate_raw_outputs(sum(map(len, frame_ranges)))
    extended_rows = np.flatnonzero(select_extended_frames(video, settings.frame_step, models))
    extension_outputs = np.empty(
        (len(extended_rows), models.extension.column_count if models.extension else 0), np.float16
    )
    detections: dict[int, list[FrameDetections]] = {}

    def store_segment(index: int, segment: SegmentResult) -> None:
        first_row = frame_ranges[index].start // settings.frame_step
        stop_row = first_row + len(segment.raw_outputs)
        raw_outputs[first_row:stop_row], extension_values = np.hsplit(
            segment.raw_outputs, [len(RAW_OUTPUT_COLUMNS)]
        )
        selection = slice(*np.searchsorted(extended_rows, [first_row, stop_row]))
        extension_outputs[selection] = extension_values[extended_rows[selection] - first_row]
        detections[index] = sorted(
            (frame._replace(row_index=first_row + frame.row_index) for frame in segment.detections),
            key=lambda frame: frame.row_index,
        )

    def infer_segments(indices: Sequence[int], gallery: IdentityGallery, stage: str) -> None:
        checkpoint_paths = (
            {index: checkpoint_directory / f"{stage}_{index}.npz" for index in indices}
            if checkpoint_directory
            else {}
        )
        pending_indices = []
        for index in indices:
            if checkpoint_paths and (
                segment := load_segment(checkpoint_paths[index], len(frame_ranges[index]), models)
            ):
                store_segment(index, segment)
            else:
                pending_indices.append(index)
        # A single segment would leave the other cores idle.
        prefetch = len(pending_indices) == 1 and workers != 1
        jobs = [
            partial(infer_segment, video, frame_ranges[index], settings, models, gallery, prefetch=prefetch)
            for index in pending_indices
        ]
        frame_count = sum(len(frame_ranges[index]) for index in pending_indices)
        worker_config = select_worker_config(
            workers,
            max_workers=len(jobs),
            input_frame_count=frame_count,
            file_frame_count=len(video),
            pixel_count=video.width_px * video.height_px,
        )
        with show_progress("Faces", frame_count) as advance:
            for segment, index in zip(worker_config.run_jobs(jobs), pending_indices, strict=True):
                store_segment(index, segment)
                if checkpoint_paths:
                    save_segment(segment, checkpoint_paths[index])
                advance(len(frame_ranges[index]))

    times_s = video.times_s[:: settings.frame_step]
    is_turned = (video.rotation_deg + settings.rotation_deg) % 180
    size_px = (video.height_px, video.width_px) if is_turned else (video.width_px, video.height_px)

    def identify_faces() -> tuple[list[int], list[FrameDetections], Identification]:
        indices = [index for index in sorted(detections) for _ in detections[index]]
        frames = [frame for index in sorted(detections) for frame in detections[index]]
        return indices, frames, identify_participant(frames, times_s, settings.follow, size_px)

    infer_segments(range(len(frame_ranges)), create_gallery(settings), "first")
    segment_indices, frames, identification = identify_faces()
    if misidentified_indices := {
        segment_indices[index]
        for index, face_index in identification.participant_indices.items()
        if frames[index].selected_index != face_index
    }:
        infer_segments(sorted(misidentified_indices), identification.gallery, "second")
        _, frames, identification = identify_faces()
    apply_identification(raw_outputs, *label_rows(frames, identification, times_s), identification.doubt)
    if models.extension:
        extension_outputs[raw_outputs[:, 0][extended_rows] != STATUSES.index(OK)] = np.nan
    return ExtendedOutputs(raw_outputs, extension_outputs)


def score_video(
    raw_outputs: RawOutputs,
    video: Video,
    source: str,
    settings: FaceSettings,
    neutral_outputs: np.ndarray | None,
    reference_windows: Sequence[tuple[float, float]] = (),
) -> pd.DataFrame:
    return concatenate_chunks(
        iter_video_chunks(raw_outputs, video.times_s, source, settings, neutral_outputs, reference_windows)
    )


def infer_images(
    paths: Sequence[Path], settings: FaceSettings, models: FaceModels, *, workers: int | None
) -> list[np.ndarray | InputError]:
    """Return each image's raw outputs, or the error that reading it raised."""
    jobs = [partial(infer_image, path, settings, models) for path in paths]
    worker_config = select_worker_config(
        workers, max_workers=len(jobs) // MIN_IMAGES_PER_WORKER, input_frame_count=len(jobs)
    )
    return list(track_progress(worker_config.run_jobs(jobs), "Faces", len(jobs)))


def infer_neutral_face(settings: FaceSettings, models: FaceModels) -> np.ndarray | None:
    """Return the raw outputs of the frames of `settings.neutral` that have a face, or None if it is unset."""
    if settings.neutral is None:
        return None
    path = Path(settings.neutral)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        result = infer_image(path, settings, models)
        if isinstance(result, InputError):
            raise result
        raw_outputs = result[None]
    else:
        # A position refers to the main video, so only a rule applies to this one.
        follow = settings.follow if settings.follow in FACE_RULES else None
        raw_outputs = infer_video(open_video(path), replace(settings, follow=follow), models, workers=1)[:]
    if set(get_failure_reasons(raw_outputs)) & set(DOUBT_REASONS):
        raise InputError(
            f"{path} shows several faces. Give a `neutral` file with one face, or choose one with `follow`: "
            f"{format_list(FACE_RULES)}."
        )
    raw_outputs = raw_outputs[raw_outputs[:, 0] == STATUSES.index(OK)]
    if not len(raw_outputs):
        raise InputError(f"{path} shows no face, so it cannot be the `neutral` face.")
    return raw_outputs
