"""`candychest.estimate_gaze`."""

import json
from collections import Counter
from pathlib import Path
from typing import TypedDict

import numpy as np

from candychest_analysis.face.columns import DOUBT_REASONS, FailureReason
from candychest_analysis.face.engine import infer_extended_video, infer_images
from candychest_analysis.face.frame_counts import format_doubt_warning, format_image_doubt_warning
from candychest_analysis.face.inference.model_files import (
    LANDMARKER_FILE,
    FaceModelMetadata,
    FaceModels,
    find_models,
    get_model_directory,
)
from candychest_analysis.face.raw_outputs import RAW_OUTPUT_COLUMNS, count_columns, get_failure_reasons
from candychest_analysis.face.settings import FaceSettings
from candychest_analysis.face.yuv_image import IMAGE_SUFFIXES
from candychest_analysis.webcam_gaze.estimation import (
    GazeAccuracy,
    GazeStatus,
    RejectedTarget,
    estimate_images,
    estimate_video,
)
from candychest_analysis.webcam_gaze.eye_features import (
    EyeFeatureExtension,
    add_eye_features,
    format_missing_net_warning,
)
from candychest_analysis.webcam_gaze.gaze_net import GAZE_NET_FILES
from candychest_analysis.webcam_gaze.prior import load_prior
from candychest_analysis.webcam_gaze.targets import read_image_targets, read_video_targets
from candychest_common.errors import CandyChestError, InputError
from candychest_common.files import prepare_output_file, validate_input_file, write_text
from candychest_common.options import validate_choice
from candychest_common.tables.csv_writer import write_csv
from candychest_recordings.discovery import find_files, is_session_file
from candychest_recordings.face_choice import FACE_RULES
from candychest_recordings.outputs.sources import DataSource
from candychest_recordings.outputs.transaction import OutputTransaction
from candychest_recordings.video import open_video


class EstimateGazeResult(TypedDict):
    out: str
    gaze_source: str
    frames: int
    status_counts: dict[str, int]
    targets_used: int
    targets_rejected: int
    rejections: list[RejectedTarget]
    accuracy: GazeAccuracy | None  # None if the calibration failed
    models: FaceModelMetadata
    gaze_net: str | None
    warnings: list[str]


def estimate_gaze(
    source: str | Path,
    targets: str | Path,
    out: str | Path,
    *,
    workers: int | None = None,
    follow: str | None = None,
    overwrite: bool = False,
) -> EstimateGazeResult:
    """Write the gaze position for each frame of one person's video, or directory of images.

    `targets` is a table of `kind` (calibration or click), `x` and `y` (fractions of the screen, from its top
    left), and either `source` (an image's name) or `start_s` and `end_s`. The result is also written to
    `<out>.json`.
    """
    settings = FaceSettings(follow=follow)
    source = Path(source) if Path(source).is_dir() else validate_input_file(source)
    if Path(out).suffix.lower() != ".csv":
        raise InputError(f"`out` must name a .csv file, not {out}.")
    if Path(out).resolve() == Path(targets).resolve():
        raise InputError(f"`out` and `targets` must be different files, but both are {out}.")
    out = prepare_output_file(out, overwrite=overwrite)

    unreadable_errors: dict[int, str] = {}
    if source.is_dir():
        if settings.follow:
            validate_choice("follow", settings.follow, FACE_RULES)
        if not (paths := find_files(source, IMAGE_SUFFIXES)):
            raise InputError(f"{source} holds no images.")
        names, times_s = [path.relative_to(source).as_posix() for path in paths], np.full(len(paths), np.nan)
        target_list = read_image_targets(targets, names)
        models, has_gaze_net, warnings = _load_models()
        outputs_by_image = np.full((len(paths), count_columns(models.extension)), np.nan, np.float32)
        for index, row in enumerate(infer_images(paths, settings, models, workers=workers)):
            if isinstance(row, InputError):
                unreadable_errors[index] = str(row)
            else:
                outputs_by_image[index] = row
        warnings += unreadable_errors.values()
        raw_outputs, features = np.hsplit(outputs_by_image, [len(RAW_OUTPUT_COLUMNS)])
        estimate = estimate_images(raw_outputs, features, target_list, load_prior(has_gaze_net=has_gaze_net))
    else:
        if is_session_file(source) or source.suffix.lower() in IMAGE_SUFFIXES:
            raise InputError(f"`source` must be a video or a directory of images, not {source}.")
        video = open_video(source)
        paths, names, times_s = [source], [source.name] * len(video), video.times_s
        target_list = read_video_targets(targets, times_s)
        models, has_gaze_net, warnings = _load_models()
        warnings += filter(None, [video.truncation_warning])
        raw_outputs, features = infer_extended_video(video, settings, models, workers=workers)
        estimate = estimate_video(
            raw_outputs, features, times_s, target_list, load_prior(has_gaze_net=has_gaze_net)
        )

    estimate.statuses[list(unreadable_errors)] = GazeStatus.UNREADABLE
    reasons = get_failure_reasons(raw_outputs)
    if doubts := [FailureReason(reason) for reason in reasons if reason in DOUBT_REASONS]:
        warnings.append(
            format_image_doubt_warning(len(doubts), "follow")
            if source.is_dir()
            else format_doubt_warning(doubts[0], "follow")
        )
    elif other_face_count := (raw_outputs[:, RAW_OUTPUT_COLUMNS.index("other_faces")] > 0).sum():
        warnings.append(
            f"{other_face_count} frames show another face. "
            "If the wrong one was measured, choose it with `follow`."
        )
    if estimate.failure:
        warnings.append(f"The calibration failed, so no frame has gaze: {estimate.failure}.")
    result: EstimateGazeResult = {
        "out": str(out),
        "gaze_source": "webcam",
        "frames": len(names),
        "status_counts": dict(Counter(map(str, estimate.statuses))),
        "targets_used": len(target_list) - len(estimate.rejected_targets),
        "targets_rejected": len(estimate.rejected_targets),
        "rejections": estimate.rejected_targets,
        "accuracy": estimate.accuracy,
        "models": models.get_metadata(),
        "gaze_net": GAZE_NET_FILES[0].name if has_gaze_net else None,
        "warnings": warnings,
    }
    x, y = estimate.positions.round(4).T
    columns = {
        "source": np.array(names, object),
        "time_s": times_s,
        "x": x,
        "y": y,
        "status": estimate.statuses,
    }
    sources = DataSource.find_exported(paths)
    with OutputTransaction(out.parent, "gaze table", overwrite=True, is_export=True) as outputs:
        write_csv([columns.items()], outputs.create_file(out.name, sources))
        provenance = json.dumps({"format_version": 1, **result, "out": out.name}, indent=2)
        write_text(outputs.create_file(f"{out.name}.json", sources), provenance + "\n")
    return result


def _load_models() -> tuple[FaceModels, bool, list[str]]:
    """Return the face models with the eye features, whether Intel's net is available, and warnings."""
    models = find_models()
    if not models.landmarker_path:
        raise CandyChestError(
            f"Webcam gaze needs {LANDMARKER_FILE.name}; "
            f"put {LANDMARKER_FILE.url} into {get_model_directory()}."
        )
    models = add_eye_features(models)
    has_gaze_net = models.extension != EyeFeatureExtension(None)
    warnings = [models.get_metadata()["note"], None if has_gaze_net else format_missing_net_warning()]
    return models, has_gaze_net, list(filter(None, warnings))
