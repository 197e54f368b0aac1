"""Evaluation of a model on labelled faces."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from candychest_analysis.face.columns import EMOTIONS
from candychest_analysis.face.inference.expression_model import read_model_description
from candychest_analysis.face.inference.expression_net import ExpressionNet
from candychest_analysis.face.inference.model_files import resolve_expression_model
from candychest_analysis.training import scores, splits
from candychest_analysis.training.faces import FaceDataset, read_faces
from candychest_analysis.training.labels import (
    COLUMN_ALIASES,
    ImageLabels,
    build_group_columns,
    read_image_labels,
)
from candychest_analysis.training.outputs import PREDICTIONS_NAME, REPORT_NAME, TrainingOutputs
from candychest_analysis.training.results import ClassificationMetrics, TrainEvaluateResult
from candychest_common.errors import InputError, format_list
from candychest_common.options import validate_choice
from candychest_common.progress import show_progress


def predict_emotions(net: ExpressionNet, faces: FaceDataset) -> pd.DataFrame:
    """Return each face's most probable emotion as `predicted`, and the eight probabilities."""
    batches = []
    with show_progress("Reading emotions", len(faces)) as advance:
        for crops in faces.iterate_batches():
            batches.append(net.predict_emotions(crops))
            advance(len(crops))
    emotions = pd.DataFrame(np.concatenate(batches), faces.table.index, list(EMOTIONS))
    if emotions.isna().all(axis="columns").any():
        raise InputError(f"The model {net.model.path} outputs NaN scores. Use another model.")
    emotions.insert(0, "predicted", emotions.idxmax(axis="columns"))
    return emotions


def compute_correct_mask(net: ExpressionNet, faces: FaceDataset) -> pd.Series:
    return predict_emotions(net, faces)["predicted"] == faces.table["emotion"]


def score_model(
    net: ExpressionNet, faces: FaceDataset, groups: Sequence[str]
) -> tuple[ClassificationMetrics, pd.DataFrame]:
    """Return the metrics and the prediction table, with one row per face, that they summarise."""
    group_table = build_group_columns(faces.table, groups)
    prediction_table = pd.concat(
        [faces.table[list(COLUMN_ALIASES)], group_table, predict_emotions(net, faces)], axis="columns"
    )
    return scores.summarise_predictions(
        prediction_table, emotions=EMOTIONS, groups=list(group_table.columns)
    ), prediction_table


def evaluate_model(
    image_source: str | Path,
    outputs: TrainingOutputs,
    *,
    expression_model: str | Path | None,
    cropped: bool,
    split: str | None,
    groups: Sequence[str],
) -> TrainEvaluateResult:
    model = resolve_expression_model(expression_model)
    labels = read_image_labels(image_source, groups)
    if split is not None:
        labels = _select_split(labels, split, image_source)
    report_path, predictions_path = outputs.prepare_paths(REPORT_NAME, PREDICTIONS_NAME)
    faces = read_faces(labels, model.input, cropped=cropped)
    outputs.register_people(faces.table)
    metrics, prediction_table = score_model(ExpressionNet(model), faces, groups)

    warnings = [*faces.warnings, *splits.find_rare_emotions(faces.table).values()]
    if unknown := [emotion for emotion in metrics["emotions"] if emotion not in model.classes]:
        warnings.append(
            f"The model has no class for {format_list(unknown)}, so those images all count as errors."
        )
    if "fitted" in read_model_description(expression_model).card and split != splits.TEST:
        warnings.append(
            "This model was fitted to a lab's images, and any of those inflate its accuracy here. To score "
            "only its test images, evaluate the split.csv that was written with it, with `split='test'`."
        )
    outputs.write_image_table(PREDICTIONS_NAME, prediction_table, float_format="%.4f")
    return {
        **metrics,
        "model": str(model.path),
        "name": model.name,
        "sha256": model.sha256,
        "report": str(report_path),
        "predictions": str(predictions_path),
        "skipped": list(faces.skipped),
        "warnings": warnings,
    }


def _select_split(labels: ImageLabels, split: str, source: str | Path) -> ImageLabels:
    validate_choice("split", split, splits.SPLITS)
    selected = labels.images[labels.images["split"] == split]
    if selected.empty:
        raise InputError(
            f"{source} has no image in the {split} split. Use the split.csv that `train_fit()` writes."
        )
    return ImageLabels(selected, labels.warnings)
