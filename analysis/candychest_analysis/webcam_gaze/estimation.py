"""Gaze for each frame from the face engine's outputs and the targets, or the reason why it is lost."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import TypedDict

import numpy as np
from threadpoolctl import threadpool_limits

from candychest_analysis.face.raw_outputs import RAW_OUTPUT_COLUMNS, RawOutputs, get_failure_reasons
from candychest_analysis.gaze.events import find_runs
from candychest_analysis.timeline import compute_span_mask
from candychest_analysis.webcam_gaze.camera_motion import detect_camera_motion
from candychest_analysis.webcam_gaze.eye_features import FEATURE_COLUMNS, FEATURE_COUNT, select_sampled_frames
from candychest_analysis.webcam_gaze.prior import GazePrior
from candychest_analysis.webcam_gaze.regression import MIN_TARGET_COUNT, GazeRegression
from candychest_analysis.webcam_gaze.targets import Target

CHUNK_ROW_COUNT = 2048
MAX_FRAMES_PER_TARGET = 64
# The eyes are closed below this gap, or below this fraction of the person's median gap.
MIN_EYE_GAP, MIN_RELATIVE_EYE_GAP = 0.035, 0.55
BLINK_MARGIN_S = 0.15  # half-closed lids before and after a closure read as a downward look
# The limits of the head's displacement, in outer eye corner distances, and of its change in size.
MAX_HEAD_DISPLACEMENT, MAX_HEAD_SIZE_RATIO = 1.5, 1.5
# A calibration fails with fewer of its usable targets accepted, or with a larger error on an axis, as a
# fraction of the error of always answering the mean target.
MIN_USED_FRACTION, MAX_RELATIVE_ERROR = 0.6, 0.75
# Five or six of nine unrelated targets often agree by chance, so rejection must leave this many.
MIN_COUNT_AFTER_REJECTION = 7
MIN_TARGET_RANGE = 0.3  # on each axis, as a fraction of the screen
OFF_SCREEN_MARGIN = 0.25  # an estimate up to this far outside the screen is clipped to its edge
# Cross-validation leaves out all targets this near to the tested one, as a fraction of the screen. A game's
# clicks repeat a few positions, and would otherwise hide the error everywhere else.
HELD_OUT_RADIUS = 0.1
# A fit no longer holds where this many consecutive calibration targets are rejected. Clicks count less.
MAX_CONSECUTIVE_REJECTIONS, CLICK_REJECTION_WEIGHT = 3, 0.5


class GazeStatus(StrEnum):
    OK = auto()
    UNREADABLE = auto()
    NO_FACE = auto()
    EYES_CLOSED = auto()
    CALIBRATION_FAILED = auto()
    HEAD_MOVED = auto()
    CAMERA_MOVED = auto()
    DRIFT = auto()
    OFF_SCREEN = auto()


class GazeAccuracy(TypedDict):
    """The mean absolute cross-validated error of the frames at used targets, as fractions of the screen."""

    error_x: float
    error_y: float


class RejectedTarget(TypedDict):
    line: int
    reason: str


@dataclass
class GazeEstimate:
    positions: np.ndarray  # x and y for each frame; NaN unless its status is OK
    statuses: np.ndarray  # a `GazeStatus`, or the face engine's `FailureReason`
    rejected_targets: list[RejectedTarget]
    errors: np.ndarray | None = None  # the absolute errors in x and y of the frames at the used targets
    failure: str | None = None  # why the calibration failed

    @property
    def accuracy(self) -> GazeAccuracy | None:
        if self.errors is None:
            return None
        error_x, error_y = self.errors.mean(axis=0).tolist()
        return {"error_x": error_x, "error_y": error_y}


def estimate_images(
    raw_outputs: np.ndarray, features: np.ndarray, targets: Sequence[Target], prior: GazePrior
) -> GazeEstimate:
    """Fit one person to `targets`. `raw_outputs` and `features` have a row for each image."""
    return _fit_samples(features, _classify_eye_states(raw_outputs), targets, prior, is_ordered=False)


def estimate_video(
    raw_outputs: RawOutputs,
    features: np.ndarray,
    times_s: np.ndarray,
    targets: Sequence[Target],
    prior: GazePrior,
) -> GazeEstimate:
    """Fit one person to `targets`. `features` has a row for each frame of `select_sampled_frames`.

    Every other frame with open eyes gets the result of the nearest sampled one.
    """
    statuses = _classify_eye_states(raw_outputs)
    blink_spans_s = times_s[statuses == GazeStatus.EYES_CLOSED, None] + [-BLINK_MARGIN_S, BLINK_MARGIN_S]
    statuses[compute_span_mask(times_s, blink_spans_s) & (statuses == GazeStatus.OK)] = GazeStatus.EYES_CLOSED
    is_sampled = select_sampled_frames(times_s)
    sample_times_s = times_s[is_sampled]
    sample_indices = np.searchsorted((sample_times_s[1:] + sample_times_s[:-1]) / 2, times_s)
    sample_targets = [
        target._replace(
            frame_indices=np.unique(sample_indices[target.frame_indices]),
            excluded_indices=np.unique(sample_indices[target.excluded_indices]),
        )
        for target in targets
    ]
    with threadpool_limits(1):  # the matrices are small, so more threads only cost CPU time
        estimate = _fit_samples(features, statuses[is_sampled], sample_targets, prior, is_ordered=True)
        if estimate.failure:
            estimate = _fit_recalibration(features, statuses[is_sampled], sample_targets, prior) or estimate
    is_open = statuses == GazeStatus.OK
    estimate.positions = np.where(is_open[:, None], estimate.positions[sample_indices], np.nan)
    estimate.statuses = np.where(is_open, estimate.statuses[sample_indices], statuses)
    return estimate


def _fit_recalibration(
    features: np.ndarray, statuses: np.ndarray, targets: Sequence[Target], prior: GazePrior
) -> GazeEstimate | None:
    """Fit the `targets` from the last repeated calibration on, or return None. Earlier frames get no gaze.

    Otherwise a calibration that the child ignored would make its repetition fail too.
    """
    start_index = max((index for index, each in enumerate(targets) if each.starts_recalibration), default=0)
    later_targets = targets[start_index:]
    first_frames = [each.frame_indices[0] for each in later_targets if len(each.frame_indices)]
    if not (start_index and first_frames):
        return None
    is_earlier = np.arange(len(statuses)) < first_frames[0]
    statuses[is_earlier & (statuses == GazeStatus.OK)] = GazeStatus.CALIBRATION_FAILED
    estimate = _fit_samples(features, statuses, later_targets, prior, is_ordered=True)
    estimate.rejected_targets[:0] = [
        {"line": each.line_number, "reason": "calibration was repeated"} for each in targets[:start_index]
    ]
    return None if estimate.failure else estimate


def _fit_samples(
    features: np.ndarray,
    statuses: np.ndarray,
    targets: Sequence[Target],
    prior: GazePrior,
    *,
    is_ordered: bool,
) -> GazeEstimate:
    """Estimate the rows of `EyeFeatureExtension` whose status is OK. `is_ordered` is true for a video."""
    features, backgrounds = np.hsplit(features, [FEATURE_COUNT])
    # One non-finite target would make the whole fit NaN.
    statuses[(statuses == GazeStatus.OK) & ~np.isfinite(features).all(axis=1)] = GazeStatus.NO_FACE
    is_open = statuses == GazeStatus.OK
    positions = np.full((len(statuses), 2), np.nan)
    reasons = dict.fromkeys((target.line_number for target in targets), "no frame with open eyes")
    usable_targets = [
        target._replace(frame_indices=indices[:: -(-len(indices) // MAX_FRAMES_PER_TARGET)])
        for target in targets
        if len(indices := target.frame_indices[is_open[target.frame_indices]])
    ]

    def list_rejections() -> list[RejectedTarget]:
        return [{"line": line_number, "reason": reason} for line_number, reason in reasons.items()]

    def build_failure(message: str) -> GazeEstimate:
        statuses[is_open] = GazeStatus.CALIBRATION_FAILED
        reasons.update((target.line_number, "calibration failed") for target in usable_targets)
        return GazeEstimate(positions, statuses, list_rejections(), failure=message)

    if len(usable_targets) < MIN_TARGET_COUNT:
        return build_failure(
            f"{len(usable_targets)} targets have a frame with open eyes, and {MIN_TARGET_COUNT} are needed"
        )
    target_positions = np.array([target.position for target in usable_targets])
    target_features = np.array(
        [np.median(features[target.frame_indices].astype(float), axis=0) for target in usable_targets]
    )
    is_click = np.array([target.is_click for target in usable_targets])
    regression = GazeRegression(target_features, target_positions, is_click, prior)
    errors = _cross_validate(regression, features, usable_targets)
    if failure := _find_calibration_failure(
        target_positions[regression.is_used], len(usable_targets), errors
    ):
        return build_failure(failure)
    for target, is_used in zip(usable_targets, regression.is_used, strict=True):
        if is_used:
            del reasons[target.line_number]
        else:
            reasons[target.line_number] = "gaze was elsewhere"

    fitted_heads_px = target_features[regression.is_used, FEATURE_COLUMNS["head_px"]]
    for indices, excluded_indices in _iter_frame_groups(np.flatnonzero(is_open), usable_targets):
        if regression.is_used.sum() - regression.is_used[list(excluded_indices)].sum() < MIN_TARGET_COUNT:
            statuses[indices] = GazeStatus.CALIBRATION_FAILED
            continue
        chunk = features[indices].astype(float)
        positions[indices] = regression.predict_positions(chunk, excluded_indices)
        is_off_screen = (abs(positions[indices] - 0.5) > 0.5 + OFF_SCREEN_MARGIN).any(axis=1)
        statuses[indices[is_off_screen]] = GazeStatus.OFF_SCREEN
        has_moved = _detect_head_movement(chunk[:, FEATURE_COLUMNS["head_px"]], fitted_heads_px)
        statuses[indices[has_moved]] = GazeStatus.HEAD_MOVED
    if is_ordered:
        target_rows = np.array([target.frame_indices[0] for target in usable_targets])[regression.is_used]
        statuses[is_open & detect_camera_motion(backgrounds, target_rows)] = GazeStatus.CAMERA_MOVED
        has_drifted = _detect_drift(usable_targets, regression.is_used, len(statuses))
        statuses[has_drifted & (statuses == GazeStatus.OK)] = GazeStatus.DRIFT
    positions[statuses != GazeStatus.OK] = np.nan
    return GazeEstimate(positions.clip(0, 1), statuses, list_rejections(), errors)


def _cross_validate(
    regression: GazeRegression, features: np.ndarray, targets: Sequence[Target]
) -> np.ndarray:
    """Return the absolute errors of the used targets' frames, each from a fit without the nearby targets."""
    positions, errors = np.array([target.position for target in targets]), []
    for index in np.flatnonzero(regression.is_used).tolist():
        nearby_indices = np.flatnonzero(
            np.linalg.norm(positions - positions[index], axis=1) < HELD_OUT_RADIUS
        )
        predicted = regression.predict_positions(
            features[targets[index].frame_indices], nearby_indices.tolist()
        )
        errors.append(abs(predicted.clip(0, 1) - positions[index]))
    return np.vstack(errors)


def _find_calibration_failure(
    used_positions: np.ndarray, target_count: int, errors: np.ndarray
) -> str | None:
    """Return why a fit to `used_positions`, out of `target_count` targets, must not be used, or None."""
    if len(used_positions) < max(
        MIN_USED_FRACTION * target_count, min(target_count, MIN_COUNT_AFTER_REJECTION)
    ):
        return f"only {len(used_positions)} of {target_count} targets agree with one another"
    baseline_errors = abs(used_positions - used_positions.mean(axis=0)).mean(axis=0)
    for axis, values, error, baseline_error in zip(
        "xy", used_positions.T, errors.mean(axis=0), baseline_errors, strict=True
    ):
        if np.ptp(values) < MIN_TARGET_RANGE:
            return f"the used targets span {np.ptp(values):.2f} in {axis}, and {MIN_TARGET_RANGE} is needed"
        if error > MAX_RELATIVE_ERROR * baseline_error:
            return (
                f"the cross-validated error in {axis} is {error:.2f} of the screen, "
                f"above the limit of {MAX_RELATIVE_ERROR * baseline_error:.2f} for these targets"
            )
    return None


def _classify_eye_states(raw_outputs: RawOutputs) -> np.ndarray:
    eye_gaps = raw_outputs[:, RAW_OUTPUT_COLUMNS.index("eye_opening")]
    statuses = get_failure_reasons(raw_outputs)
    statuses[statuses == ""] = GazeStatus.NO_FACE
    if (has_face := np.isfinite(eye_gaps)).any():
        statuses[has_face] = GazeStatus.EYES_CLOSED
        threshold = max(MIN_EYE_GAP, MIN_RELATIVE_EYE_GAP * float(np.median(eye_gaps[has_face])))
        statuses[eye_gaps >= threshold] = GazeStatus.OK
    return statuses


def _iter_frame_groups(
    frame_indices: np.ndarray, targets: Sequence[Target]
) -> Iterator[tuple[np.ndarray, tuple[int, ...]]]:
    """Yield chunks of `frame_indices`, each with the indices of the targets that its frames must not use."""
    exclusions: dict[int, tuple[int, ...]] = defaultdict(tuple)
    for target_index, target in enumerate(targets):
        for frame_index in target.excluded_indices.tolist():
            exclusions[frame_index] += (target_index,)
    groups = defaultdict(list)
    for frame_index in frame_indices.tolist():
        groups[exclusions.get(frame_index, ())].append(frame_index)
    for excluded_indices, indices in groups.items():
        for start in range(0, len(indices), CHUNK_ROW_COUNT):
            yield np.array(indices[start : start + CHUNK_ROW_COUNT]), excluded_indices


def _detect_head_movement(heads_px: np.ndarray, fitted_heads_px: np.ndarray) -> np.ndarray:
    """Return whether each head is far from that of every used target, as after the camera was moved."""
    spans_px = fitted_heads_px[:, 2]
    displacements = np.linalg.norm(heads_px[:, None, :2] - fitted_heads_px[:, :2], axis=2) / spans_px
    size_changes = abs(np.log(heads_px[:, 2:] / spans_px))
    return ((displacements > MAX_HEAD_DISPLACEMENT) | (size_changes > np.log(MAX_HEAD_SIZE_RATIO))).all(
        axis=1
    )


def _detect_drift(targets: Sequence[Target], is_used: np.ndarray, frame_count: int) -> np.ndarray:
    """Return the mask of the frames between two used targets that enclose a run of rejected ones."""
    order = np.argsort([target.frame_indices[0] for target in targets])
    weights = np.array([CLICK_REJECTION_WEIGHT if targets[index].is_click else 1 for index in order])
    has_drifted = np.zeros(frame_count, bool)
    for start, stop in zip(*find_runs(~is_used[order]), strict=True):
        if weights[start:stop].sum() >= MAX_CONSECUTIVE_REJECTIONS:
            first_frame = targets[order[start - 1]].frame_indices[-1] + 1 if start else 0
            stop_frame = targets[order[stop]].frame_indices[0] if stop < len(order) else frame_count
            has_drifted[first_frame:stop_frame] = True
    return has_drifted
