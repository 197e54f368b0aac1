"""`risk fit`, `risk norms`, `risk apply` and `risk strip`."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from candychest.api.risk_results import (
    RiskApplyResult,
    RiskFitResult,
    RiskNormsResult,
    RiskStripResult,
)
from candychest_analysis.report.risk_model import write_risk_model_report
from candychest_analysis.risk.fitting import (
    DEFAULT_PREVALENCE,
    FAILED_FIT_HINT,
    FitResult,
    fit_risk_model,
    validate_fit_settings,
)
from candychest_analysis.risk.inputs import RiskInput, RiskSource, read_risk_input
from candychest_analysis.risk.model_file import RiskModelVariant, load_risk_model
from candychest_analysis.risk.norms import fit_norms
from candychest_analysis.risk.outputs import (
    build_level_rows,
    get_training_sources,
    stage_level_table,
    stage_model,
)
from candychest_analysis.risk.prediction import rate_source
from candychest_analysis.risk.questionnaire import ScoresInput
from candychest_analysis.risk.training_set import get_private_file_path
from candychest_analysis.risk.typical_gaze import is_distance_requested
from candychest_analysis.tables.columns import parse_name_list
from candychest_common.errors import InputError
from candychest_common.files import prepare_output_file
from candychest_common.serialisation import convert_to_json_types
from candychest_common.tables.missing_values import MissingValuesInput, parse_missing_values
from candychest_recordings.outputs.record import Content
from candychest_recordings.outputs.transaction import OutputTransaction


def risk_fit(
    source: RiskSource,
    *,
    label: str,
    positive: str,
    out: str | Path,
    negative: str | None = None,
    labels: str | Path | None = None,
    participant: str | None = None,
    features: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    questionnaire: str | Sequence[str] | None = None,
    higher: str | Sequence[str] | None = None,
    lower: str | Sequence[str] | None = None,
    site: str | None = None,
    sensitivity: float = 0.9,
    specificity: float = 0.9,
    prevalence: float | None = None,
    permutations: int = 199,
    seed: int = 0,
    missing_values: MissingValuesInput = None,
    overwrite: bool = False,
) -> RiskFitResult:
    """Fit and validate a risk model on a feature table, or on a directory of sessions with `labels`."""
    validate_fit_settings(sensitivity, specificity, prevalence, permutations, seed)
    model_path = _prepare_model_paths(out, overwrite=overwrite)
    risk_input = read_risk_input(
        source,
        participant=participant,
        label=label,
        labels=labels,
        missing_values=parse_missing_values(missing_values),
        label_columns=[*parse_name_list(questionnaire), *parse_name_list(site)],
        with_gaze_paths=is_distance_requested(parse_name_list(features)),
    )
    # The fit solves thousands of small systems, which more BLAS threads only slow down.
    with threadpool_limits(1, "blas"):
        fit = fit_risk_model(
            risk_input.table,
            label=label,
            positive=positive,
            negative=negative,
            participant=risk_input.participant,
            features=parse_name_list(features),
            exclude=parse_name_list(exclude),
            questionnaire=parse_name_list(questionnaire),
            higher=parse_name_list(higher),
            lower=parse_name_list(lower),
            site=site,
            sensitivity=sensitivity,
            specificity=specificity,
            prevalence=prevalence,
            permutations=permutations,
            seed=seed,
        )
    card = fit.model.card
    return convert_to_json_types(
        {
            **_get_validation_metrics(fit.model.variants[0]),
            **_save_fit_result(fit, risk_input, model_path, overwrite=overwrite),
            "prevalence": prevalence or DEFAULT_PREVALENCE,
            "adjusted_for": [*(fit.model.covariates.names if fit.model.covariates else []), *card.strata],
            "baselines": {baseline.name: baseline.auc for baseline in card.baselines},
            "baseline_comparisons": [baseline.model_dump() for baseline in card.baselines],
            **card.model_dump(include={"held_out_sites", "site_note", "quality"}),
            "age_and_sex_auc": card.age_and_sex_auc,
            "no_level": card.no_level,
        }
    )


def risk_norms(
    source: RiskSource,
    *,
    out: str | Path,
    higher: str | Sequence[str] | None = None,
    lower: str | Sequence[str] | None = None,
    labels: str | Path | None = None,
    label: str | None = None,
    typical: str | None = None,
    participant: str | None = None,
    missing_values: MissingValuesInput = None,
    overwrite: bool = False,
) -> RiskNormsResult:
    """Fit norms on 20 or more typical children, from a feature table or a directory of sessions."""
    if (label is None) != (typical is None) or (labels and not label):
        raise InputError("To select the typical children, pass both `label=COLUMN` and `typical=VALUE`.")
    model_path = _prepare_model_paths(out, overwrite=overwrite)
    risk_input = read_risk_input(
        source,
        participant=participant,
        label=label,
        labels=labels,
        missing_values=parse_missing_values(missing_values),
        with_gaze_paths=is_distance_requested([*parse_name_list(higher), *parse_name_list(lower)]),
    )
    fit = fit_norms(
        risk_input.table,
        higher=parse_name_list(higher),
        lower=parse_name_list(lower),
        label=label,
        typical=typical,
        participant=risk_input.participant,
    )
    return _save_fit_result(fit, risk_input, model_path, overwrite=overwrite)


def risk_apply(
    model: str | Path,
    table: RiskSource,
    *,
    out: str | Path | None = None,
    participant: str | None = None,
    new_children: bool = False,
    scores: ScoresInput = None,
    missing_values: MissingValuesInput = None,
    overwrite: bool = False,
) -> RiskApplyResult:
    """Return the level that `model` gives each row of a feature table, or each session of a directory."""
    output_path = prepare_output_file(out, overwrite=overwrite) if out else None
    risk_model = load_risk_model(model)
    rated = rate_source(
        risk_model,
        table,
        participant=participant,
        new_children=new_children,
        scores=scores,
        missing_values=missing_values,
    )
    risk_input, estimates = rated.risk_input, rated.estimates
    rows = build_level_rows(rated.ids, estimates)
    if output_path:
        with OutputTransaction(output_path.parent, "risk levels", overwrite=overwrite) as outputs:
            stage_level_table(outputs, pd.DataFrame(rows), risk_input, output_path.name)
    return convert_to_json_types(
        {
            "levels": [estimate.level for estimate in estimates],
            "rows": [
                {**row, "drivers": list(map(asdict, estimate.contributions))}
                for row, estimate in zip(rows, estimates, strict=True)
            ],
            "kind": risk_model.kind,
            "simulated": any(estimate.simulated for estimate in estimates),
            "prevalence": risk_model.card.targets.prevalence if risk_model.card.targets else None,
            "file": output_path,
            "warnings": rated.warnings,
            "unreadable": risk_input.list_unreadable_sessions(),
        }
    )


def risk_strip(model: str | Path, *, overwrite: bool = False) -> RiskStripResult:
    """Rewrite the file `model` without its hashes of participant IDs, and move those to its private file.

    Only models of version 0.3.1 and earlier hold hashes. `overwrite` replaces an existing private file.
    """
    risk_model = load_risk_model(model)
    if not risk_model.scope.children:
        return {"model": str(model), "stripped": False, "private_file": None}
    model_path = Path(model).resolve()  # the target of a link is the file that holds the hashes
    prepare_output_file(get_private_file_path(model_path), overwrite=overwrite)
    with OutputTransaction(model_path.parent, "risk model", overwrite=True) as outputs:
        # Hashes name no sources. A withdrawal still finds the model by its path, or by its private file.
        private_path = stage_model(outputs, risk_model.without_id_hashes(), model_path.name, sources=())
    return {"model": str(model), "stripped": True, "private_file": str(private_path)}


def _prepare_model_paths(out: str | Path, *, overwrite: bool) -> Path:
    """Return `out`, after checking that the model, its report and its private file can be written."""
    if str(out) == "demo":
        raise InputError(
            "`out` cannot be 'demo', the shipped model; choose another name, such as model.json."
        )
    model_path = prepare_output_file(out, overwrite=overwrite)
    for path in (_get_report_path(model_path), get_private_file_path(model_path)):
        prepare_output_file(path, overwrite=overwrite)
    return model_path


def _get_report_path(model_path: Path) -> Path:
    return model_path.with_name(f"{model_path.stem}_report.html")


def _save_fit_result(
    fit: FitResult, risk_input: RiskInput, model_path: Path, *, overwrite: bool
) -> RiskNormsResult:
    """Write the model, its private file and its report. Return the keys that fits and norms share."""
    model, report_path = fit.model, _get_report_path(model_path)
    if model.training_set:
        model = model.with_training_set(replace(model.training_set, from_table=risk_input.is_table_file))
    sources = get_training_sources(model, risk_input, fit.training_index)
    with OutputTransaction(model_path.parent, "risk model", overwrite=overwrite) as outputs:
        private_path = stage_model(outputs, model, model_path.name, sources)
        staged_report_path = outputs.create_file(report_path.name, sources, content=Content.STATISTICS)
        write_risk_model_report(staged_report_path, model, fit.validation)
    if private_path is None:
        get_private_file_path(model_path).unlink(missing_ok=True)  # that of the model that was overwritten
    return convert_to_json_types(
        {
            "model": model_path,
            "report": report_path,
            "private_file": private_path,
            "n": model.card.n,
            "usable": model.usable,
            "reason": None
            if model.usable
            else f"The model gives no levels, because {model.variants[0].problem}. {FAILED_FIT_HINT}",
            "simulated": model.simulated,
            "features": model.features,
            "left_out": model.card.left_out,
            "stream_sets": [
                {"streams": variant.streams, "n": variant.n, "usable": variant.problem is None}
                | _get_validation_metrics(variant)
                for variant in model.variants
            ],
            "warnings": list(dict.fromkeys([*risk_input.warnings, *fit.warnings, *model.card.cautions])),
            "unreadable": risk_input.list_unreadable_sessions(),
        }
    )


def _get_validation_metrics(variant: RiskModelVariant) -> dict[str, Any]:
    return variant.screen.figures.model_dump() if variant.screen else {}
