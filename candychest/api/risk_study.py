"""`risk plan` and `risk validate`."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from candychest.api.risk_results import RiskPlanResult, RiskValidateResult
from candychest_analysis.report.risk_validation import write_validation_report
from candychest_analysis.risk.external_validation import validate_risk_model
from candychest_analysis.risk.fitting import DEFAULT_PREVALENCE, validate_prevalence
from candychest_analysis.risk.inputs import RiskSource, read_risk_input
from candychest_analysis.risk.model_file import load_risk_model
from candychest_analysis.risk.outputs import build_level_rows, stage_level_table
from candychest_analysis.risk.planning import (
    MAX_FEATURE_COUNT,
    MAX_GROUP_SIZE,
    compute_validation_size,
    plan_study,
)
from candychest_analysis.risk.streams import QUESTIONNAIRE_STREAM
from candychest_analysis.statistics.metrics import convert_auc_to_cohens_d
from candychest_analysis.tables.columns import parse_name_list
from candychest_common.errors import InputError
from candychest_common.files import prepare_output_file, write_text
from candychest_common.options import validate_range, validate_seed
from candychest_common.serialisation import convert_to_json_types
from candychest_common.tables.missing_values import MissingValuesInput, parse_missing_values
from candychest_recordings.outputs.record import Content
from candychest_recordings.outputs.transaction import OutputTransaction

DEFAULT_PLAN_AUC = 0.8
VALIDATION_FILE_NAMES = {"report": "report.html", "metrics_file": "metrics.json", "levels_file": "levels.csv"}


def risk_plan(
    *,
    auc: float | None = None,
    effect_size: float | None = None,
    precision: float = 0.1,
    power: float = 0.8,
    features: int = 6,
    informative: int | None = None,
    directions: bool = False,
    seed: int = 0,
) -> RiskPlanResult:
    """Return how many children in each group `risk_fit` needs, by simulation.

    `auc` (by default 0.8) or `effect_size` (Cohen's d) is that of the best possible score, to which
    `informative` of the `features` contribute (by default up to six). `directions` says that their directions
    are fixed in advance. `precision` is the half-width of the AUC's 95% interval.
    """
    if auc is not None and effect_size is not None:
        raise InputError("Pass either `auc` or `effect_size`, not both.")
    if effect_size is None:
        auc = DEFAULT_PLAN_AUC if auc is None else auc
        validate_range("auc", auc, 0.55, 0.99)
        effect_size = convert_auc_to_cohens_d(auc)
    else:
        validate_range("effect_size", effect_size, 0.15, 3.5)
        auc = (1 + math.erf(effect_size / 2)) / 2
    validate_range("precision", precision, 0.01, 0.5)
    validate_range("power", power, 0.5, 0.99)
    validate_range("features", features, 1, MAX_FEATURE_COUNT)
    informative = min(features, 6) if informative is None else informative
    validate_range("informative", informative, 1, features)
    validate_seed(seed)
    with threadpool_limits(1, "blas"):
        plan, points = plan_study(
            effect_size=effect_size,
            feature_count=features,
            informative_count=informative,
            directions=directions,
            power=power,
            precision=precision,
            seed=seed,
        )
    if plan is None:
        raise InputError(
            f"Even {MAX_GROUP_SIZE:,} children in each group give only a power of "
            f"{points[-1].power:.0%} and a precision of ±{points[-1].precision:.3f}; "
            "pass a lower `power`, or a wider `precision`."
        )
    return convert_to_json_types(
        {
            **asdict(plan),
            "auc": auc,
            "effect_size": effect_size,
            "validation_children_per_group": compute_validation_size(plan.model_auc, precision),
            "simulated_sizes": list(map(asdict, points)),
        }
    )


def risk_validate(
    model: str | Path,
    source: RiskSource,
    *,
    label: str,
    positive: str,
    out: str | Path,
    negative: str | None = None,
    labels: str | Path | None = None,
    participant: str | None = None,
    subgroups: str | Sequence[str] | None = None,
    prevalence: float | None = None,
    new_children: bool = False,
    missing_values: MissingValuesInput = None,
    overwrite: bool = False,
) -> RiskValidateResult:
    """Validate the frozen `model` on a new labelled cohort, and write a report into the directory `out`.

    `subgroups` and a model's questionnaire scores are columns of `source` or of `labels`.
    """
    validate_prevalence(prevalence)
    risk_model = load_risk_model(model)
    if not risk_model.usable:
        raise InputError(f"{model} gives no levels, because {risk_model.variants[0].problem}.")
    paths = {
        key: prepare_output_file(Path(out, name), overwrite=overwrite)
        for key, name in VALIDATION_FILE_NAMES.items()
    }
    risk_input = read_risk_input(
        source,
        participant=participant,
        label=label,
        labels=labels,
        missing_values=parse_missing_values(missing_values),
        label_columns=[*parse_name_list(subgroups), *risk_model.streams.get(QUESTIONNAIRE_STREAM, [])],
        with_gaze_paths=risk_model.typical_gaze is not None,
    )
    targets = risk_model.card.targets
    validation = validate_risk_model(
        risk_model,
        risk_input.table,
        label=label,
        positive=positive,
        negative=negative,
        participant=risk_input.participant,
        subgroups=parse_name_list(subgroups),
        prevalence=prevalence or (targets.prevalence if targets else DEFAULT_PREVALENCE),
        new_children=new_children,
        ids_from_table=risk_input.is_table_file,
    )
    metrics, index = validation.metrics, validation.labels.index
    levels = pd.DataFrame(build_level_rows(validation.ids, validation.estimates))
    levels.insert(1, "label", validation.labels.to_numpy())
    sources = list(dict.fromkeys(risk_input.get_row_sources(index, validation.ids)))
    with OutputTransaction(paths["report"].parent, "risk validation", overwrite=overwrite) as outputs:
        report_path, metrics_path = (
            outputs.create_file(paths[key].name, sources, content=Content.STATISTICS)
            for key in ("report", "metrics_file")
        )
        write_validation_report(
            report_path, risk_model, validation, label=label, positive=positive, negative=negative
        )
        write_text(metrics_path, metrics.model_dump_json(indent=1) + "\n")
        rated_input = replace(risk_input, table=risk_input.table.loc[index])
        stage_level_table(outputs, levels, rated_input, paths["levels_file"].name)
    return convert_to_json_types(
        {
            **metrics.model_dump(exclude={"cautions"}),
            **paths,
            "warnings": list(dict.fromkeys([*risk_input.warnings, *validation.warnings, *metrics.cautions])),
            "unreadable": risk_input.list_unreadable_sessions(),
        }
    )
