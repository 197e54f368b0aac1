"""Fitting of a model to a lab's images, and its comparison with the baseline model."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from candychest_analysis.face.columns import EMOTIONS
from candychest_analysis.face.inference.expression_net import ExpressionModel, ExpressionNet, FaceInput
from candychest_analysis.face.inference.model_files import resolve_expression_model
from candychest_analysis.training import scores, splits
from candychest_analysis.training.evaluation import predict_emotions, score_model
from candychest_analysis.training.faces import FaceDataset, read_faces, split_by_person
from candychest_analysis.training.labels import (
    ImageLabels,
    drop_training_refusals,
    match_age_group,
    read_image_labels,
)
from candychest_analysis.training.methods import TrainingData, TrainingMethod
from candychest_analysis.training.outputs import (
    MODEL_NAME,
    PREDICTIONS_NAME,
    REPORT_NAME,
    SPLIT_NAME,
    TrainingOutputs,
)
from candychest_analysis.training.results import (
    BaselineComparison,
    CardMetrics,
    ClassificationMetrics,
    ExpressionFitMetadata,
    SampleSize,
    TrainFitResult,
)
from candychest_common.errors import InputError, format_list


def fit_model(
    image_source: str | Path,
    outputs: TrainingOutputs,
    method: TrainingMethod,
    *,
    baseline_model: str | Path | None,
    cropped: bool,
    train_on: str,
    groups: Sequence[str],
    name: str,
    seed: int,
) -> TrainFitResult:
    baseline = resolve_expression_model(baseline_model)
    labels = drop_training_refusals(read_image_labels(image_source, groups))
    is_eligible = None if train_on == "both" else match_age_group(labels.images, train_on)
    model_path, report_path, predictions_path, split_path = outputs.prepare_paths(
        MODEL_NAME, REPORT_NAME, PREDICTIONS_NAME, SPLIT_NAME
    )
    faces = read_faces(labels, method.input, cropped=cropped)
    faces = split_by_person(_drop_unlearnable_emotions(faces, method.classes), seed)
    split_table = faces.table
    if is_eligible is not None:
        faces = faces.select_rows((faces.table["split"] != splits.TRAIN) | is_eligible[faces.table.index])
    faces = _drop_untrained_emotions(faces, "images" if is_eligible is None else f"images of {train_on}")
    training_data = TrainingData.from_faces(
        faces,
        seed=seed,
        checkpoint_path=outputs.directory / "checkpoint.pt",
        sources=outputs.register_people(split_table),
    )

    model, training_metadata = method.fit(training_data)

    test = faces.get_split(splits.TEST)
    staged_model_path = outputs.create_model_file()
    baseline_predictions = _predict_baseline(baseline, test, method.input, cropped=cropped)
    metrics, prediction_table = score_model(model.save(staged_model_path), test, groups)
    fit_metadata: ExpressionFitMetadata = {
        "method": method.name,
        "train_on": train_on,
        "seed": seed,
        "splits": count_split_sizes(faces),
        **training_metadata,
    }
    model = model.derive_model(
        model.graph, name=name, fitted=fit_metadata, figures=select_card_metrics(metrics)
    )
    sha256 = model.save(staged_model_path).model.sha256

    warnings = list(faces.warnings)
    if not training_metadata["changed"]:
        warnings.append("Training did not lower the validation loss, so the initial weights are kept.")
    elif untrained := [
        emotion for emotion in model.description.classes if emotion not in training_data.emotions
    ]:
        warnings.append(
            f"No image shows {format_list(untrained)}: the model still predicts these classes, but may be "
            "less accurate on them."
        )
    if unknown := [emotion for emotion in EMOTIONS if emotion not in model.description.classes]:
        warnings.append(
            f"The model has no class for {format_list(unknown)}: it classifies such faces as other emotions, "
            "and analysis leaves their measures empty."
        )
    outputs.write_image_table(SPLIT_NAME, split_table)
    outputs.write_image_table(PREDICTIONS_NAME, prediction_table, float_format="%.4f")
    training_data.checkpoint_path.unlink(missing_ok=True)
    return {
        **metrics,
        "model": str(model_path),
        "name": name,
        "sha256": sha256,
        "report": str(report_path),
        "predictions": str(predictions_path),
        "split": str(split_path),
        "fitted": fit_metadata,
        "before": _compare_with_baseline(baseline.name, baseline_predictions, prediction_table),
        "skipped": list(faces.skipped),
        "warnings": warnings,
    }


def count_split_sizes(faces: FaceDataset) -> dict[str, SampleSize]:
    return {split: scores.count_samples(faces.get_split(split).table) for split in splits.SPLITS}


def select_card_metrics(metrics: ClassificationMetrics) -> CardMetrics:
    """Return the metrics that a shared model file may hold: totals, and none of a small group of children."""
    return {
        "pictures": metrics["pictures"],
        "people": metrics["people"],
        "accuracy": metrics["accuracy"],
        "accuracy_ci": metrics["accuracy_ci"],
        "mean_recall": metrics["mean_recall"],
        "emotions": metrics["emotions"],
        "groups": {column: group["largest_gap"] for column, group in metrics["groups"].items()},
        "measured_on": "the lab's test split",
    }


def _drop_unlearnable_emotions(faces: FaceDataset, classes: Sequence[str]) -> FaceDataset:
    reasons = splits.find_rare_emotions(faces.table)
    reasons |= {
        emotion: f"The model has no class for '{emotion}'."
        for emotion in sorted(set(faces.table["emotion"]) - set(classes))
    }
    faces = faces.select_rows(
        ~faces.table["emotion"].isin(reasons), *(f"{reason} It is excluded." for reason in reasons.values())
    )
    if faces.table["emotion"].nunique() < 2:
        remaining = format_list(faces.table["emotion"].unique()) or "none"
        raise InputError(
            " ".join(
                [f"Fitting needs at least two emotions, but the data has {remaining}.", *reasons.values()]
            )
        )
    return faces


def _drop_untrained_emotions(faces: FaceDataset, description: str) -> FaceDataset:
    """Return `faces` without the emotions that the training split lacks."""
    trained = set(faces.get_split(splits.TRAIN).table["emotion"])
    if len(trained) < 2:
        raise InputError(
            f"The training split has {description} for {len(trained)} emotions, but two are needed."
        )
    missing = sorted(set(faces.table["emotion"]) - trained)
    faces = faces.select_rows(
        faces.table["emotion"].isin(trained),
        *(f"The training split has no {description} for '{emotion}'. It is excluded." for emotion in missing),
    )
    if empty := [split for split in splits.SPLITS if not len(faces.get_split(split))]:
        raise InputError(f"The {empty[0]} split has none of the training split's emotions. Add images to it.")
    return faces


def _predict_baseline(
    model: ExpressionModel, test: FaceDataset, crop_input: FaceInput, *, cropped: bool
) -> pd.Series:
    """Return the predictions of `model` for `test`, cropping again if its input is not `crop_input`."""
    rows = test.table.index
    if model.input != crop_input:
        test = read_faces(ImageLabels(test.table, []), model.input, cropped=cropped)
        rows = rows[test.table.index]
    return predict_emotions(ExpressionNet(model), test)["predicted"].set_axis(rows)


def _compare_with_baseline(
    name: str, baseline_predictions: pd.Series, prediction_table: pd.DataFrame
) -> BaselineComparison:
    """Return the baseline's metrics on the same test images, and the new model's gain in accuracy."""
    actual, predicted, person_ids = (
        prediction_table.loc[baseline_predictions.index, ["emotion", "predicted", "person"]].to_numpy().T
    )
    baseline = baseline_predictions.to_numpy()
    return {
        "name": name,
        "accuracy": (baseline == actual).mean(),
        "mean_recall": scores.compute_mean_recall(actual, baseline),
        **scores.compute_accuracy_gain(predicted == actual, baseline == actual, person_ids),
    }
