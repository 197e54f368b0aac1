"""Evaluation, fitting and compression of the expression model.

`pictures` is a directory with one subdirectory per emotion, or a table with the columns `file`, `emotion` and
`person`, an optional `split`, and any group columns. With `cropped=True`, the images are already face crops.
"""

from collections.abc import Sequence
from pathlib import Path

from candychest_analysis.report.expression_model import write_expression_model_report
from candychest_analysis.tables.columns import parse_name_list
from candychest_analysis.training import evaluation, fitting
from candychest_analysis.training.methods import TrainingMethod
from candychest_analysis.training.model_files import EditableModel
from candychest_analysis.training.optional_dependencies import require_library
from candychest_analysis.training.outputs import TrainingOutputs
from candychest_analysis.training.refit import LastLayerRefit
from candychest_analysis.training.results import TrainCompressResult, TrainEvaluateResult, TrainFitResult
from candychest_common.errors import InputError
from candychest_common.normalisation import normalise_name
from candychest_common.options import validate_choice, validate_range
from candychest_common.serialisation import convert_to_json_types

COMPRESSION_LIBRARIES = {"prune": "torch_pruning", "cluster": "sklearn", "quantise": "onnxruntime"}
MAX_SEED = 2**32 - 1


def train_evaluate(
    pictures: str | Path,
    *,
    out: str | Path,
    cropped: bool = False,
    expression_model: str | Path | None = None,
    split: str | None = None,
    groups: str | Sequence[str] = (),
    overwrite: bool = False,
) -> TrainEvaluateResult:
    """Score `expression_model`, or the default model, overall, by emotion and by group."""
    with TrainingOutputs(out, pictures, overwrite=overwrite) as outputs:
        result = evaluation.evaluate_model(
            pictures,
            outputs,
            expression_model=expression_model,
            cropped=cropped,
            split=split,
            groups=parse_name_list(groups),
        )
        write_expression_model_report(outputs.create_report_file(), result)
    return convert_to_json_types(result)


def train_fit(
    pictures: str | Path,
    *,
    out: str | Path,
    cropped: bool = False,
    expression_model: str | Path | None = None,
    all_layers: bool = False,
    backbone: str | None = None,
    pretrained: bool = True,
    weights: str | Path | None = None,
    size_px: int | None = None,
    epochs: int = 50,
    learning_rate: float = 1e-4,
    train_on: str = "both",
    groups: str | Sequence[str] = (),
    name: str = "adapted",
    seed: int = 0,
    overwrite: bool = False,
) -> TrainFitResult:
    """Fit a model to `pictures`, and write `model.onnx` with a report on held-out people.

    By default, the last layer of `expression_model` or of the default model is refitted. `all_layers` trains
    every layer, and `backbone` trains a timm model instead. Both need torch, and resume when called again.
    """
    validate_choice("train_on", train_on, ("children", "adults", "both"))
    validate_range("epochs", epochs, 1, 10_000)
    validate_range("learning_rate", learning_rate, 1e-8, 1)
    validate_range("seed", seed, 0, MAX_SEED)
    method: TrainingMethod
    if backbone:
        if size_px is not None:
            validate_range("size_px", size_px, 32, 1024)
        require_library("timm", "Training a backbone")
        from candychest_analysis.training.backbones import BackboneTraining

        method = BackboneTraining(
            backbone,
            pretrained=pretrained,
            weights=weights,
            size_px=size_px,
            epochs=epochs,
            learning_rate=learning_rate,
            seed=seed,
        )
    elif weights or size_px or not pretrained:
        raise InputError("`weights`, `size_px` and `pretrained=False` require `backbone`.")
    elif all_layers:
        require_library("torch", "Training all layers")
        from candychest_analysis.training.backbones import FullFineTuning

        method = FullFineTuning(
            EditableModel.read(expression_model), epochs=epochs, learning_rate=learning_rate
        )
    else:
        method = LastLayerRefit(EditableModel.read(expression_model))
    with TrainingOutputs(
        out, pictures, overwrite=overwrite, base_model=None if backbone else expression_model
    ) as outputs:
        result = fitting.fit_model(
            pictures,
            outputs,
            method,
            baseline_model=expression_model,
            cropped=cropped,
            train_on=train_on,
            groups=parse_name_list(groups),
            name=name,
            seed=seed,
        )
        write_expression_model_report(
            outputs.create_report_file(), result, result["fitted"].get("validation_losses", ())
        )
    return convert_to_json_types(result)


def train_compress(
    pictures: str | Path,
    *,
    out: str | Path,
    cropped: bool = False,
    expression_model: str | Path | None = None,
    methods: str | Sequence[str] = tuple(COMPRESSION_LIBRARIES),
    prune_share: float = 0.2,
    epochs: int = 10,
    max_loss: float = 0.01,
    groups: str | Sequence[str] = (),
    seed: int = 0,
    overwrite: bool = False,
) -> TrainCompressResult:
    """Evaluate every combination of `methods`, and write the fastest accurate variant as `model.onnx`.

    `max_loss` is the permitted loss of validation accuracy, on a scale from 0 to 1.
    """
    selected_methods = {
        normalise_name(method).replace("quantize", "quantise") for method in parse_name_list(methods)
    }
    for method in sorted(selected_methods) or [""]:
        validate_choice("methods", method, COMPRESSION_LIBRARIES)
        require_library(COMPRESSION_LIBRARIES[method], f"The method '{method}'")
    validate_range("prune_share", prune_share, 0.01, 0.9)
    validate_range("epochs", epochs, 0, 10_000)
    validate_range("max_loss", max_loss, 0, 0.5)
    validate_range("seed", seed, 0, MAX_SEED)
    from candychest_analysis.training import compression  # scikit-learn would double the import time

    model = EditableModel.read(expression_model)
    with TrainingOutputs(out, pictures, overwrite=overwrite, base_model=expression_model) as outputs:
        result = compression.compress_model(
            pictures,
            outputs,
            model,
            methods=selected_methods,
            prune_fraction=prune_share,
            epochs=epochs,
            max_loss=max_loss,
            cropped=cropped,
            groups=parse_name_list(groups),
            seed=seed,
        )
        write_expression_model_report(outputs.create_report_file(), result)
    return convert_to_json_types(result)
