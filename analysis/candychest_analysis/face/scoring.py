"""Conversion of raw outputs into the face table."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from candychest_analysis.face import signals
from candychest_analysis.face.columns import (
    ACTION_UNITS,
    COLUMNS,
    EMOTIONS,
    FACE_BOX,
    FIND_FAILED,
    OK,
    POSE,
    FailureReason,
)
from candychest_analysis.face.raw_outputs import (
    RAW_OUTPUT_COLUMNS,
    STATUSES,
    RawOutputs,
    apply_ramp,
    get_failure_reasons,
    score_lighting,
)
from candychest_analysis.face.readout import compute_scores
from candychest_analysis.face.reference_pose import ReferencePose, estimate_reference_pose
from candychest_analysis.face.settings import FaceSettings

if TYPE_CHECKING:
    import pandas as pd

# Consecutive rows of a face table, by column.
FaceTableChunk = dict[str, np.ndarray]

CHUNK_ROWS = 20_000
SCORE_COLUMNS = (*EMOTIONS, *ACTION_UNITS)
NEGATIVE_EMOTIONS = ("sad", "angry", "scared", "disgusted")
_STATUS_NAMES = np.array(
    [FIND_FAILED if isinstance(name, FailureReason) else name for name in STATUSES], object
)


def iter_video_chunks(
    raw_outputs: RawOutputs,
    times_s: np.ndarray,
    source: str,
    settings: FaceSettings,
    neutral_outputs: np.ndarray | None,
    reference_windows: Sequence[tuple[float, float]] = (),
) -> Iterator[FaceTableChunk]:
    """Yield the face table of a video in chunks of `CHUNK_ROWS`, so that memory is bounded.

    `times_s` has every frame of the video, and `neutral_outputs` the raw outputs of the resting face.
    `facing_screen` is relative to the pose in `reference_windows`, and NaN without them.
    """
    frames, times_s = range(0, len(times_s), settings.frame_step), times_s[:: settings.frame_step]
    has_face = _get_column(raw_outputs, "status") == STATUSES.index(OK)
    compute_raw_scores = partial(compute_scores, is_shipped_net=not settings.expression_model, is_video=True)
    running_mean = signals.RunningMean(
        compute_raw_scores(raw_outputs[signals.find_warmup_rows(times_s, has_face)])
    )
    reference_pose = estimate_reference_pose(
        times_s, _get_column(raw_outputs, "yaw_deg"), _get_column(raw_outputs, "pitch_deg"), reference_windows
    )
    context_s = signals.compute_context_s(settings.smoothing_s)
    for start in range(0, len(frames), CHUNK_ROWS):
        rows = np.s_[start : min(start + CHUNK_ROWS, len(frames))]
        first, stop = np.searchsorted(times_s, times_s[rows][[0, -1]] + (-context_s, context_s)).tolist()
        padded_rows = np.s_[min(first, start) : max(stop, rows.stop)]
        inner_rows = np.s_[start - padded_rows.start : rows.stop - padded_rows.start]
        padded_outputs = raw_outputs[padded_rows]
        raw_scores = compute_raw_scores(padded_outputs)
        scores = signals.apply_gaussian_smoothing(
            raw_scores, times_s[padded_rows], has_face[padded_rows], settings.smoothing_s
        )[inner_rows]
        if settings.calibration == "continuous":
            _calibrate_scores(scores, running_mean.update(raw_scores[inner_rows], has_face[rows]))
        elif neutral_outputs is not None:
            _calibrate_scores(scores, compute_raw_scores(neutral_outputs).mean(axis=0, keepdims=True))
        blink = signals.detect_blinks(_get_column(padded_outputs, "eyeBlink"), times_s[padded_rows])[
            inner_rows
        ]
        yield _build_chunk(
            padded_outputs[inner_rows],
            raw_scores[inner_rows],
            scores,
            reference_pose,
            frame=frames[rows],
            time_s=times_s[rows],
            source=source,
            blink=blink,
        )


def build_image_chunk(
    raw_outputs: np.ndarray,
    sources: Sequence[str],
    settings: FaceSettings,
    neutral_outputs: np.ndarray | None,
) -> FaceTableChunk:
    """Return the face table of unrelated images, without smoothing or blink detection."""
    compute_raw_scores = partial(compute_scores, is_shipped_net=not settings.expression_model, is_video=False)
    raw_scores = compute_raw_scores(raw_outputs)
    scores = raw_scores.copy()
    if neutral_outputs is not None:
        _calibrate_scores(scores, compute_raw_scores(neutral_outputs).mean(axis=0, keepdims=True))
    return _build_chunk(
        raw_outputs,
        raw_scores,
        scores,
        ReferencePose(),
        frame=0,
        time_s=0.0,
        source=sources,
        blink=np.float32("nan"),
    )


def concatenate_chunks(chunks: Iterable[FaceTableChunk]) -> pd.DataFrame:
    import pandas as pd

    return pd.concat([pd.DataFrame(chunk) for chunk in chunks], ignore_index=True)


def create_empty_face_table() -> pd.DataFrame:
    import pandas as pd

    dtypes = {"frame": int, "source": "str", "status": "str", "reason": "str"}
    return pd.DataFrame({name: pd.Series(dtype=dtypes.get(name, float)) for name in COLUMNS})


def _compute_valence(emotions: dict[str, np.ndarray]) -> np.ndarray:
    """Return happy minus the strongest negative emotion."""
    return emotions["happy"] - np.fmax.reduce([emotions[name] for name in NEGATIVE_EMOTIONS])


def _get_column(raw_outputs: RawOutputs, name: str) -> np.ndarray:
    return raw_outputs[:, RAW_OUTPUT_COLUMNS.index(name)]


def _calibrate_scores(scores: np.ndarray, baseline: np.ndarray) -> None:
    emotions, units = np.s_[:, : len(EMOTIONS)], np.s_[:, len(EMOTIONS) :]
    scores[emotions] = signals.calibrate_emotions(scores[emotions], baseline[emotions])
    scores[units] = signals.rescale_above_baseline(scores[units], baseline[units])


def _build_chunk(
    raw_outputs: np.ndarray,
    raw_scores: np.ndarray,
    scores: np.ndarray,
    reference_pose: ReferencePose,
    **extra_columns: ArrayLike,
) -> FaceTableChunk:
    columns = dict(zip(SCORE_COLUMNS, scores.T, strict=True))
    columns |= {f"raw_{name}": values for name, values in zip(SCORE_COLUMNS, raw_scores.T, strict=True)}
    outputs = dict(zip(RAW_OUTPUT_COLUMNS, raw_outputs.T, strict=False))
    columns |= {name: outputs[name] for name in POSE}
    columns |= {
        name: outputs[output_name]
        for name, output_name in zip(FACE_BOX, ("x_px", "y_px", "side_px"), strict=True)
    }
    yaw, pitch = outputs["yaw_deg"], outputs["pitch_deg"]
    columns["facing_screen"] = reference_pose.compute_facing(yaw, pitch)
    columns["brow_height"] = (outputs["inner_brow_height"] + outputs["outer_brow_height"]) / 2
    columns |= {name: outputs[name] for name in ("mouth_opening", "mouth_width", "other_faces")}
    columns["valence"] = _compute_valence(columns)
    columns["eye_openness"] = 1 - outputs["eyeBlink"]
    columns["quality"] = (
        score_lighting(outputs["brightness"], outputs["contrast"])
        * apply_ramp(outputs["side_px"], 0, 96)
        * outputs["inside"]
        * np.nan_to_num(apply_ramp(np.hypot(yaw, pitch), 75, 25), nan=1)
    )
    all_columns = {
        **columns,
        **extra_columns,
        "status": _STATUS_NAMES[outputs["status"].astype(int)],
        "reason": get_failure_reasons(raw_outputs),
    }
    return {name: np.broadcast_to(all_columns[name], len(raw_outputs)) for name in COLUMNS}
