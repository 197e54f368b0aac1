"""Pruning, clustering and quantisation in every combination, and selection among the variants."""

import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx

from candychest_analysis.face.inference.expression_net import ExpressionNet
from candychest_analysis.training import cluster, graphs, scores, splits
from candychest_analysis.training.evaluation import compute_correct_mask, score_model
from candychest_analysis.training.faces import FaceDataset, read_faces, split_by_person
from candychest_analysis.training.fitting import select_card_metrics
from candychest_analysis.training.labels import drop_training_refusals, read_image_labels
from candychest_analysis.training.methods import TrainingData
from candychest_analysis.training.model_files import EditableModel
from candychest_analysis.training.outputs import MODEL_NAME, PREDICTIONS_NAME, REPORT_NAME, TrainingOutputs
from candychest_analysis.training.results import TrainCompressResult, VariantBenchmark, VariantMetrics
from candychest_common.errors import InputError, format_list
from candychest_common.progress import track_progress

ORIGINAL_VARIANT = "original"
CALIBRATION_FACE_COUNT = 256
# With fewer, one percentage point of accuracy is only a few images.
MIN_VALIDATION_IMAGES = 500
TIMING_ROUNDS, FACES_PER_TIMING_ROUND = 10, 10
# Smaller relative differences in latency are measurement noise.
TIMING_TOLERANCE = 0.05


def compress_model(
    image_source: str | Path,
    outputs: TrainingOutputs,
    model: EditableModel,
    *,
    methods: Collection[str],
    prune_fraction: float,
    epochs: int,
    max_loss: float,
    cropped: bool,
    groups: Sequence[str],
    seed: int,
) -> TrainCompressResult:
    if graphs.is_compressed(model.graph):
        raise InputError(
            f"The model '{model.description.name}' is already compressed. Pass its uncompressed "
            "original as `expression_model`."
        )
    labels = drop_training_refusals(read_image_labels(image_source, groups))
    model_path, report_path, predictions_path = outputs.prepare_paths(
        MODEL_NAME, REPORT_NAME, PREDICTIONS_NAME
    )
    outputs.prepare_paths(*(f"variants/{path.name}" for path in outputs.directory.glob("variants/*.onnx")))
    faces = read_faces(labels, model.input, cropped=cropped)
    faces = split_by_person(faces, seed)
    training_data = TrainingData.from_faces(
        faces,
        seed=seed,
        checkpoint_path=outputs.directory / "checkpoint.pt",
        sources=outputs.register_people(faces.table),
    )

    variants = {}
    for steps, graph in _build_variant_graphs(
        model, training_data, methods, prune_fraction=prune_fraction, epochs=epochs
    ).items():
        suffix = "".join(f"-{step}" for step in steps)
        variants["+".join(steps) or ORIGINAL_VARIANT] = model.derive_model(
            graph, name=f"{model.description.name}{suffix}", figures=None
        )
    nets = {
        name: variant.save(outputs.create_model_file(f"variants/{name}.onnx"))
        for name, variant in variants.items()
    }
    benchmarks = _benchmark_variants(nets, training_data.validation, outputs.directory / "variants")
    selected = select_variant(benchmarks, max_loss)

    # The test split is scored only after the selection.
    test_results = {
        name: score_model(net, faces.get_split(splits.TEST), groups)
        for name, net in track_progress(nets.items(), "Testing", len(nets))
    }
    correct = {
        name: (table["predicted"] == table["emotion"]).to_numpy() for name, (_, table) in test_results.items()
    }
    metrics, prediction_table = test_results[selected]
    person_ids = prediction_table["person"].to_numpy()
    rows: list[VariantMetrics] = [
        {
            **benchmark,
            "accuracy": test_results[name][0]["accuracy"],
            "mean_recall": test_results[name][0]["mean_recall"],
            **scores.compute_accuracy_gain(correct[name], correct[ORIGINAL_VARIANT], person_ids),
        }
        for name, benchmark in zip(nets, benchmarks, strict=True)
    ]
    best = variants[selected]
    net = best.derive_model(
        best.graph, name=nets[selected].model.name, compressed=selected, figures=select_card_metrics(metrics)
    ).save(outputs.create_model_file())

    has_explicit_split = labels.images["split"].notna().any()
    warnings = [
        *faces.warnings,
        *_collect_warnings(model, training_data.validation, has_explicit_split=has_explicit_split),
    ]
    if (accuracy_loss := rows[0]["accuracy"] - metrics["accuracy"]) > max_loss:
        warnings.append(
            f"On the test split this variant loses {100 * accuracy_loss:.1f} percentage points of accuracy, "
            f"more than `max_loss={max_loss}` allows."
        )
    outputs.write_image_table(PREDICTIONS_NAME, prediction_table, float_format="%.4f")
    training_data.checkpoint_path.unlink(missing_ok=True)
    return {
        **metrics,
        "model": str(model_path),
        "name": net.model.name,
        "sha256": net.model.sha256,
        "report": str(report_path),
        "predictions": str(predictions_path),
        "chosen": selected,
        "max_loss": max_loss,
        "variants": rows,
        "skipped": list(faces.skipped),
        "warnings": warnings,
    }


def select_variant(rows: Sequence[VariantBenchmark], max_loss: float) -> str:
    """Return the fastest variant within `max_loss` of the accuracy of `rows[0]`. Size breaks ties."""
    accurate = [
        row for row in rows if row["validation_accuracy"] >= rows[0]["validation_accuracy"] - max_loss - 1e-9
    ]
    best_ms = min(row["time_ms"] for row in accurate)
    fast = [row for row in accurate if row["time_ms"] <= best_ms * (1 + TIMING_TOLERANCE)]
    return min(fast, key=lambda row: row["size_bytes"])["variant"]


def _build_variant_graphs(
    model: EditableModel,
    training_data: TrainingData,
    methods: Collection[str],
    *,
    prune_fraction: float,
    epochs: int,
) -> dict[tuple[str, ...], onnx.ModelProto]:
    """Return a graph for each combination of `methods`, keyed by the steps that produced it."""
    variants: dict[tuple[str, ...], onnx.ModelProto] = {(): model.graph}
    if "prune" in methods:
        from candychest_analysis.training.prune import prune_channels

        variants["pruned",] = prune_channels(model, training_data, fraction=prune_fraction, epochs=epochs)
    if "cluster" in methods:
        variants |= {
            (*steps, "clustered"): cluster.cluster_weights(graph) for steps, graph in variants.items()
        }
    if "quantise" in methods:
        from candychest_analysis.training.quantise import quantise_graph

        rows = np.random.default_rng(training_data.seed).permutation(training_data.training.table.index)[
            :CALIBRATION_FACE_COUNT
        ]
        inputs = model.input.to_tensor(training_data.training.crops[rows])
        variants |= {
            (*steps, "quantised"): quantise_graph(graph, inputs)
            for steps, graph in track_progress(variants.items(), "Quantising", len(variants))
        }
    return {
        steps: cluster.pack_weights(graph) if "clustered" in steps else graph
        for steps, graph in variants.items()
    }


def _benchmark_variants(
    nets: Mapping[str, ExpressionNet], validation: FaceDataset, directory: Path
) -> list[VariantBenchmark]:
    times_ms = measure_latency_ms(nets, next(validation.iterate_batches())[:1])
    sizes = {name: net.model.path.stat().st_size for name, net in nets.items()}
    return [
        {
            "variant": name,
            "file": str(directory / net.model.path.name),
            "size_bytes": sizes[name],
            "smaller": sizes[ORIGINAL_VARIANT] / sizes[name],
            "time_ms": times_ms[name],
            "faster": times_ms[ORIGINAL_VARIANT] / times_ms[name],
            "validation_accuracy": compute_correct_mask(net, validation).mean(),
        }
        for name, net in track_progress(nets.items(), "Validating", len(nets))
    ]


def measure_latency_ms(nets: Mapping[str, ExpressionNet], crop: np.ndarray) -> dict[str, float]:
    """Return each net's minimum single-thread latency for `crop`, from interleaved rounds.

    The minimum is used because system load only adds to the latency.
    """
    times_s: dict[str, list[float]] = {name: [] for name in nets}
    for _ in range(TIMING_ROUNDS):
        for name, net in nets.items():
            for _ in range(FACES_PER_TIMING_ROUND):
                start_s = time.perf_counter()
                net.compute_logits(crop)
                times_s[name].append(time.perf_counter() - start_s)
    return {name: 1000 * min(times) for name, times in times_s.items()}


def _collect_warnings(
    model: EditableModel, validation: FaceDataset, *, has_explicit_split: bool
) -> list[str]:
    warnings = []
    if len(validation) < MIN_VALIDATION_IMAGES:
        warnings.append(
            f"The validation split has {len(validation)} images, too few to detect an accuracy loss of one "
            "percentage point."
        )
    present = set(validation.table["emotion"])
    if missing := [emotion for emotion in model.description.classes if emotion not in present]:
        warnings.append(
            f"No validation image shows {format_list(missing)}, so their loss of recall is unknown."
        )
    if "fitted" in model.description.card and not has_explicit_split:
        warnings.append(
            "The model may have been trained on some of these test images. Use the split.csv that was "
            "written with it."
        )
    return warnings
