"""Inference on video segments. They start at fixed frames, so no result depends on the worker count."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np

from candychest_analysis.face.columns import FailureReason
from candychest_analysis.face.inference.model_files import FaceModels
from candychest_analysis.face.inference.model_pool import acquire_models
from candychest_analysis.face.raw_outputs import (
    RAW_OUTPUT_COLUMNS,
    FrameState,
    apply_identification,
    compute_raw_outputs,
    count_columns,
)
from candychest_analysis.face.settings import FaceSettings
from candychest_analysis.face.tracking.face_search import FaceSearcher
from candychest_analysis.face.tracking.identity import DESCRIPTOR_LENGTH, FrameDetections, IdentityGallery
from candychest_analysis.face.tracking.tracker import FaceTracker
from candychest_analysis.face.yuv_image import YuvImage, read_rgb_image
from candychest_common.errors import InputError
from candychest_common.files import write_atomically
from candychest_recordings.face_choice import FACE_RULES
from candychest_recordings.video import Video

# Starting a segment costs about as much as six frames. Segments get shorter towards the end, so that the
# workers finish together.
MIN_SEGMENT_FRAMES, MAX_SEGMENT_FRAMES, SEGMENT_FRACTION_OF_REMAINDER = 90, 300, 1 / 4
# Opening a long file takes longer too, so its segments may be up to this fraction of it.
SEGMENT_FRACTION_OF_VIDEO = 1 / 32
PREFETCH_FRAMES = 9
# What reading a missing or damaged .npz file raises.
ARCHIVE_ERRORS = (
    *(OSError, EOFError, MemoryError, ValueError, KeyError, IndexError, TypeError),
    *(zipfile.BadZipFile, zlib.error),
)


@dataclass
class SegmentResult:
    raw_outputs: np.ndarray
    detections: list[FrameDetections]


def split_video(video: Video, frame_step: int) -> list[range]:
    """Return each segment's frame indices. Segments start at keyframes, so nothing is decoded twice."""
    starts, max_length = [0], max(MAX_SEGMENT_FRAMES, SEGMENT_FRACTION_OF_VIDEO * len(video))
    # In a short clip, a second worker would spend what it saves on loading its models.
    for keyframe in video.keyframes.tolist() if len(video) > 2 * MIN_SEGMENT_FRAMES else ():
        target_length = max(
            MIN_SEGMENT_FRAMES, min(max_length, SEGMENT_FRACTION_OF_REMAINDER * (len(video) - starts[-1]))
        )
        if keyframe - starts[-1] >= target_length and 2 * (len(video) - keyframe) >= MIN_SEGMENT_FRAMES:
            starts.append(keyframe)
    spans = zip(starts, [*starts[1:], len(video)], strict=True)
    frame_ranges = (range(start + -start % frame_step, stop, frame_step) for start, stop in spans)
    return [frame_range for frame_range in frame_ranges if frame_range]


def select_extended_frames(video: Video, frame_step: int, models: FaceModels) -> np.ndarray:
    """Return the mask of the rows that `models.extension` measures."""
    times_s = video.times_s[::frame_step]
    return models.extension.select_frames(times_s) if models.extension else np.zeros(len(times_s), bool)


def infer_segment(
    video: Video,
    frame_range: range,
    settings: FaceSettings,
    models: FaceModels,
    gallery: IdentityGallery,
    *,
    prefetch: bool,
) -> SegmentResult:
    """Track the participant through `frame_range`. An undecodable frame counts as having no face.

    With `prefetch`, a second thread decodes the frames.
    """
    rotation_deg = video.rotation_deg + settings.rotation_deg
    is_extended = select_extended_frames(video, frame_range.step, models)[
        frame_range.start // frame_range.step :
    ]
    frame_states = (
        FrameState(
            offset // frame_range.step,
            YuvImage.from_frame(frame, rotation_deg),
            is_extended[offset // frame_range.step],
        )
        for offset, frame in enumerate(video.frames(frame_range.start, frame_range.stop))
        if frame is not None and offset % frame_range.step == 0
    )
    intervals_s = np.diff(video.times_s[frame_range.start : frame_range.stop : frame_range.step])
    interval_s = max(float(np.median(intervals_s)), 1e-3) if len(intervals_s) else 1.0
    return _track_and_infer(
        _prefetch_frames(frame_states) if prefetch else frame_states,
        len(frame_range),
        interval_s,
        settings,
        models,
        gallery.copy(),
    )


def infer_image(path: Path, settings: FaceSettings, models: FaceModels) -> np.ndarray | InputError:
    """Return one image's raw outputs. An error is returned instead of raised, so that a batch continues.

    An image with several faces is measured only if `settings.follow` is a rule that selects one.
    """
    try:
        image = YuvImage.from_rgb(read_rgb_image(path), settings.rotation_deg)
    except InputError as error:
        return error
    segment = _track_and_infer([FrameState(0, image)], 1, 0.001, settings, models, create_gallery(settings))
    face_count = sum(len(frame.descriptors) for frame in segment.detections)
    if face_count > 1 and settings.follow not in FACE_RULES:
        apply_identification(
            segment.raw_outputs, np.array([face_count]), np.array([False]), FailureReason.CHILD_NOT_CHOSEN
        )
    else:
        segment.raw_outputs[0, RAW_OUTPUT_COLUMNS.index("other_faces")] = max(face_count - 1, 0)
    return segment.raw_outputs[0]


def create_gallery(settings: FaceSettings) -> IdentityGallery:
    """Return an empty gallery, which selects a face by the rule `settings.follow`, else the central one."""
    return IdentityGallery(settings.follow) if settings.follow in FACE_RULES else IdentityGallery()


def _prefetch_frames(frames: Iterator[FrameState]) -> Iterator[FrameState]:
    """Yield `frames`, while a thread reads the next batch."""
    batches = batched(frames, PREFETCH_FRAMES, strict=False)
    with ThreadPoolExecutor(1) as executor:
        next_batch = executor.submit(next, batches, ())
        while batch := next_batch.result():
            next_batch = executor.submit(next, batches, ())
            yield from batch


def _track_and_infer(
    frame_states: Iterable[FrameState],
    row_count: int,
    interval_s: float,
    settings: FaceSettings,
    models: FaceModels,
    gallery: IdentityGallery,
) -> SegmentResult:
    with acquire_models(models) as loaded_models:
        searcher = FaceSearcher(loaded_models, gallery, settings.smallest_face)
        tracker = FaceTracker(loaded_models, searcher, interval_s, thorough=settings.thorough)
        raw_outputs = compute_raw_outputs(
            tracker.track_face(frame_states),
            row_count,
            loaded_models.expression,
            tracker.shape_measurer,
            models.extension,
            interval_s,
        )
        return SegmentResult(raw_outputs, searcher.detections)


def save_segment(segment: SegmentResult, path: Path) -> None:
    detections = [
        (len(descriptors), row_index, -1 if selected_index is None else selected_index, is_continued)
        for row_index, descriptors, selected_index, is_continued in segment.detections
    ]
    descriptors = np.concatenate(
        [
            np.empty((0, DESCRIPTOR_LENGTH), np.float32),
            *(frame.descriptors for frame in segment.detections),
        ]
    )
    # A directory that a withdrawal has deleted must not come back.
    with write_atomically(path, create_parent=False) as temporary_path:
        # Most rows of an extension's columns are NaN.
        (np.savez_compressed if segment.raw_outputs.shape[1] > len(RAW_OUTPUT_COLUMNS) else np.savez)(
            temporary_path,
            raw_outputs=segment.raw_outputs,
            detections=np.array(detections, int).reshape(-1, 4),
            descriptors=descriptors,
        )


def load_segment(path: Path, row_count: int, models: FaceModels) -> SegmentResult | None:
    """Return the segment saved at `path`, or None if it is missing or damaged."""
    try:
        with path.open("rb") as file, np.load(file) as archive:
            raw_outputs, detections, descriptors = (
                archive["raw_outputs"],
                archive["detections"],
                archive["descriptors"],
            )
        if raw_outputs.shape != (row_count, count_columns(models.extension)) or descriptors.shape != (
            detections[:, 0].sum(),
            DESCRIPTOR_LENGTH,
        ):
            return None
        ends = np.cumsum(detections[:, 0])
        return SegmentResult(
            raw_outputs,
            [
                FrameDetections(
                    row_index,
                    descriptors[end - face_count : end],
                    None if selected_index < 0 else selected_index,
                    bool(is_continued),
                )
                for (face_count, row_index, selected_index, is_continued), end in zip(
                    detections.tolist(), ends, strict=True
                )
            ],
        )
    except ARCHIVE_ERRORS:
        return None
