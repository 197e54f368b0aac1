"""The models' outputs before calibration and smoothing: one float32 row per frame."""

import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np

from candychest_analysis.face.columns import EMOTIONS, FIND_FAILED, FIT_FAILED, OK, FailureReason
from candychest_analysis.face.frame_extension import FrameExtension, TrackedFrame
from candychest_analysis.face.inference.expression_net import ExpressionNet
from candychest_analysis.face.inference.shape_measures import SHAPE_MEASURES, ShapeMeasurer
from candychest_analysis.face.yuv_image import RotatedSquare, YuvImage

if TYPE_CHECKING:
    import h5py

# A row for each frame. Those of a long video lie in a temporary file, and are indexed in the same way.
type RawOutputs = np.ndarray | h5py.Dataset

MAX_ROWS_IN_MEMORY = 100_000
MAX_EXPRESSION_INTERVAL_S = 0.105  # half of the default smoothing window
STATUSES = (OK, FIND_FAILED, FIT_FAILED, *FailureReason)
_REASON_NAMES = np.array([name.value if isinstance(name, FailureReason) else "" for name in STATUSES], object)
# `status` is an index into STATUSES. `fitted` is 1 where the mesh ran, and 0 where its values are
# interpolated.
RAW_OUTPUT_COLUMNS = (
    "status",
    "fitted",
    *RotatedSquare._fields,
    "inside",
    "brightness",
    "contrast",
    *EMOTIONS,
    *SHAPE_MEASURES,
    "other_faces",
)
_DETECTION_COLUMNS = np.s_[: RAW_OUTPUT_COLUMNS.index("brightness")]
_LIGHTING_COLUMNS = np.s_[RAW_OUTPUT_COLUMNS.index("brightness") : RAW_OUTPUT_COLUMNS.index(EMOTIONS[0])]
_EMOTION_COLUMNS = np.s_[RAW_OUTPUT_COLUMNS.index(EMOTIONS[0]) : RAW_OUTPUT_COLUMNS.index(SHAPE_MEASURES[0])]
_SHAPE_COLUMNS = np.s_[RAW_OUTPUT_COLUMNS.index(SHAPE_MEASURES[0]) : RAW_OUTPUT_COLUMNS.index("other_faces")]


@dataclass(eq=False)
class FrameState:
    """The state of one frame during tracking."""

    row_index: int
    image: YuvImage
    is_extended: bool = True  # whether a `FrameExtension` measures it
    square: RotatedSquare | None = None
    crop_target: RotatedSquare | None = None  # the mesh's input, if the next window can track on from it
    fit_weights: dict[int, float] | None = None  # the interpolation weight of each fit, by fit index
    velocity_px: tuple[float, float] = (0, 0)  # the displacement since the previous frame
    eye_gap: float = 0  # as in `LandmarkFit`
    is_fitted: bool = False
    fit_failed: bool = False


def count_columns(extension: FrameExtension | None) -> int:
    return len(RAW_OUTPUT_COLUMNS) + (extension.column_count if extension else 0)


def select_columns(raw_outputs: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Return a float64 copy of the columns `names`."""
    return raw_outputs[:, [RAW_OUTPUT_COLUMNS.index(name) for name in names]].astype(float)


def get_failure_reasons(raw_outputs: RawOutputs) -> np.ndarray:
    """Return each row's `FailureReason` as a string, which is empty if it has none."""
    return _REASON_NAMES[np.nan_to_num(raw_outputs[:, 0]).astype(int)]


def apply_identification(
    raw_outputs: RawOutputs, other_counts: np.ndarray, is_other: np.ndarray, doubt: FailureReason | None
) -> None:
    """Store `other_counts`, and erase the rows where `is_other`, or with a `doubt` all rows."""
    for start in range(0, len(raw_outputs), MAX_ROWS_IN_MEMORY):
        rows = np.s_[start : start + MAX_ROWS_IN_MEMORY]
        chunk, counts = raw_outputs[rows], other_counts[rows]
        has_face = chunk[:, 0] == STATUSES.index(OK)
        is_rejected = np.where(has_face, is_other[rows], counts > 0) | bool(doubt)
        chunk[is_rejected] = np.nan
        chunk[is_rejected, :2] = STATUSES.index(doubt or FailureReason.OTHER_PERSON), 0
        chunk[:, RAW_OUTPUT_COLUMNS.index("other_faces")] = np.maximum(counts, has_face & is_rejected)
        raw_outputs[rows] = chunk


def allocate_raw_outputs(row_count: int) -> RawOutputs:
    shape = (row_count, len(RAW_OUTPUT_COLUMNS))
    if row_count <= MAX_ROWS_IN_MEMORY:
        return np.empty(shape, np.float32)
    import h5py

    # The file has no name, so it is deleted with the dataset, and also after a crash.
    return h5py.File(tempfile.TemporaryFile(), "w").create_dataset("readings", shape, np.float32)


def compute_raw_outputs(
    frames: Iterable[FrameState],
    row_count: int,
    expression_net: ExpressionNet,
    shape_measurer: ShapeMeasurer | None,
    extension: FrameExtension | None,
    frame_interval_s: float,
) -> np.ndarray:
    """Return the raw outputs of the tracked `frames`. A row without a frame gets FIND_FAILED.

    The expression net runs on the keyframes, and at least every `MAX_EXPRESSION_INTERVAL_S`. Its outputs and
    the lighting are interpolated for the other frames.
    """
    max_expression_step = int(MAX_EXPRESSION_INTERVAL_S / frame_interval_s)
    sampled_rows: list[int] = []
    skipped_rows: list[int] = []
    raw_outputs = np.full((row_count, count_columns(extension)), np.nan, np.float32)
    raw_outputs[:, :2] = STATUSES.index(FIND_FAILED), 0
    measure_frame = extension.create_measurer() if extension else None
    crops: dict[int, np.ndarray] = {}
    fit_weights: dict[int, dict[int, float]] = {}

    def flush_crops() -> None:
        raw_outputs[list(crops), _EMOTION_COLUMNS] = expression_net.predict_emotions(
            np.array(list(crops.values()))
        )
        crops.clear()

    for frame in frames:
        row = raw_outputs[frame.row_index]
        if frame.square:
            visible_fraction = frame.image.get_visible_fraction(frame.square)
            row[_DETECTION_COLUMNS] = (STATUSES.index(OK), frame.is_fitted, *frame.square, visible_fraction)
            if (
                not frame.is_fitted
                and sampled_rows
                and frame.row_index - sampled_rows[-1] < max_expression_step
            ):
                skipped_rows.append(frame.row_index)
            else:
                sampled_rows.append(frame.row_index)
                crop = crops[frame.row_index] = expression_net.model.input.crop_face(
                    frame.image, frame.square
                )
                row[_LIGHTING_COLUMNS] = measure_lighting(crop)
            if frame.fit_weights:
                fit_weights[frame.row_index] = frame.fit_weights
                if measure_frame and shape_measurer and frame.is_extended:
                    landmarks_px, pose_deg = shape_measurer.interpolate_landmarks(
                        frame.fit_weights, frame.square
                    )
                    row[len(RAW_OUTPUT_COLUMNS) :] = measure_frame(
                        TrackedFrame(frame.image, landmarks_px, pose_deg)
                    )
        elif frame.fit_failed:
            row[0] = STATUSES.index(FIT_FAILED)
        # Batched, so that the models do not keep evicting each other from the CPU cache.
        if len(crops) == 64:
            flush_crops()
    if crops:
        flush_crops()
    if skipped_rows:
        _interpolate_expressions(raw_outputs, sampled_rows, skipped_rows)
    if shape_measurer and fit_weights:
        raw_outputs[list(fit_weights), _SHAPE_COLUMNS] = shape_measurer.interpolate_measures(
            list(fit_weights.values())
        )
    return raw_outputs


def _interpolate_expressions(
    raw_outputs: np.ndarray, sampled_rows: list[int], skipped_rows: list[int]
) -> None:
    """Fill the lighting and the emotions of `skipped_rows`, the latter linearly in the log probabilities."""

    def interpolate_columns(samples: np.ndarray) -> np.ndarray:
        return np.column_stack([np.interp(skipped_rows, sampled_rows, column) for column in samples.T])

    samples = raw_outputs[sampled_rows]
    raw_outputs[skipped_rows, _LIGHTING_COLUMNS] = interpolate_columns(samples[:, _LIGHTING_COLUMNS])
    emotions = np.exp(interpolate_columns(np.log(samples[:, _EMOTION_COLUMNS].clip(1e-30))))
    raw_outputs[skipped_rows, _EMOTION_COLUMNS] = emotions / np.nansum(emotions, axis=1, keepdims=True)


def measure_lighting(crop: np.ndarray) -> tuple[float, float]:
    """Return the mean and standard deviation of the centre of `crop`, from 0 to 1."""
    margin_px = len(crop) // 5
    mean, std = cv2.meanStdDev(crop[margin_px:-margin_px, margin_px:-margin_px])
    return float(sum(mean.flat)) / mean.size / 255, float(sum(std.flat)) / mean.size / 255


def score_lighting(brightness: np.ndarray, contrast: np.ndarray) -> np.ndarray:
    """Return 1 for a well-lit face, falling to 0 as it gets dark, overexposed or low in contrast."""
    return (
        apply_ramp(brightness, 0.02, 0.25) * apply_ramp(brightness, 1, 0.85) * apply_ramp(contrast, 0, 0.04)
    )


def apply_ramp(values: np.ndarray, zero_at: float, one_at: float) -> np.ndarray:
    return np.clip((values - zero_at) / (one_at - zero_at), 0, 1)
