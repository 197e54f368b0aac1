"""A study's mixed models, correlations with scores, and reliability of features."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import cast

from candychest.api.paths import PathInput, flatten_paths
from candychest.api.study import NameList
from candychest_analysis.gaze.aoi_file import read_aoi_file
from candychest_analysis.report.study_correlate import build_correlation_sections
from candychest_analysis.report.study_files import StudyReportWriter
from candychest_analysis.report.study_mixed import build_mixed_sections
from candychest_analysis.report.study_reliability import build_reliability_sections
from candychest_analysis.statistics.correlation import CorrelationMethod
from candychest_analysis.study.comparison import DesignOptions
from candychest_analysis.study.correlation import build_correlation_results, run_correlation_study
from candychest_analysis.study.mixed import run_mixed_study
from candychest_analysis.study.mixed_design import MixedOptions, ModelFamily, build_mixed_design
from candychest_analysis.study.mixed_results import build_mixed_results
from candychest_analysis.study.model_result_types import (
    StudyCorrelateResult,
    StudyMixedResult,
    StudyReliabilityResult,
)
from candychest_analysis.study.reliability import build_reliability_results, run_reliability_study
from candychest_analysis.study.rows import StudyInputs, load_study_rows
from candychest_analysis.study.session_rows import read_feature_rows, read_trial_rows
from candychest_analysis.tables.columns import parse_name_list
from candychest_analysis.tables.row_filter import RowFilterInput, parse_row_filters
from candychest_common.errors import InputError
from candychest_common.normalisation import normalise_name
from candychest_common.options import validate_choice
from candychest_common.tables.missing_values import MissingValuesInput


def study_mixed(
    *inputs: PathInput,
    out: str | Path,
    value: str,
    labels: str | Path | None = None,
    subject: str | None = None,
    group: str | None = None,
    within: NameList = None,
    between: NameList = None,
    predictor: NameList = None,
    covariate: NameList = None,
    slopes: NameList = None,
    family: str | None = None,
    log: bool = False,
    aois: str | Path | None = None,
    where: RowFilterInput = None,
    missing_values: MissingValuesInput = None,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> StudyMixedResult:
    """Fit a linear or logistic mixed model to `value`, in a table of trials or in sessions' trials."""
    validate_choice("family", family or "linear", ("linear", "logistic"))
    options = MixedOptions(
        value=value,
        between=parse_name_list(between),
        within=parse_name_list(within),
        predictors=parse_name_list(predictor),
        covariates=parse_name_list(covariate),
        slopes=parse_name_list(slopes),
        family=cast("ModelFamily | None", family),
        log=log,
    )
    study_inputs = _parse_inputs(inputs, labels, subject, group, where, missing_values, workers, scheduler)
    with StudyReportWriter(out, "mixed", overwrite=overwrite) as writer:
        all_visits = "visit" in map(
            normalise_name, [*options.within, *options.predictors, *options.covariates]
        )
        read_rows = partial(read_trial_rows, value=value, aoi_file=read_aoi_file(aois))
        rows = load_study_rows(study_inputs, read_rows, all_visits=all_visits)
        if aois and not (rows.is_from_sessions and "aoi" in rows.table):
            raise InputError("`aois` needs sessions, and a `value` of an AOI such as 'dwell_proportion'.")
        if rows.is_from_sessions and "aoi" not in rows.table:
            rows.participant_table.add_selection_notes(
                ["Each scored trial counts once, without its repeats."]
            )
        study = run_mixed_study(build_mixed_design(rows, options))
        results = build_mixed_results(study, rows.participant_table)
        return {**writer.write(results, build_mixed_sections(study, results)), **results.fields}


def study_correlate(
    *inputs: PathInput,
    out: str | Path,
    score: str | Sequence[str],
    labels: str | Path | None = None,
    subject: str | None = None,
    group: str | None = None,
    features: NameList = None,
    covariate: NameList = None,
    method: str = "spearman",
    where: RowFilterInput = None,
    missing_values: MissingValuesInput = None,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> StudyCorrelateResult:
    """Correlate the features of sessions, or of a table, with the columns `score`, within each group."""
    validate_choice("method", method, ("spearman", "pearson"))
    if not (scores := parse_name_list(score)):
        raise InputError("`score` must name a column, such as an ADOS score.")
    study_inputs = _parse_inputs(inputs, labels, subject, group, where, missing_values, workers, scheduler)
    with StudyReportWriter(out, "correlate", overwrite=overwrite) as writer:
        study = run_correlation_study(
            load_study_rows(study_inputs, read_feature_rows, all_visits=False),
            scores=scores,
            features=features,
            covariates=parse_name_list(covariate),
            method=cast("CorrelationMethod", method),
        )
        results = build_correlation_results(study)
        return {**writer.write(results, build_correlation_sections(study, results)), **results.fields}


def study_reliability(
    *inputs: PathInput,
    out: str | Path,
    labels: str | Path | None = None,
    subject: str | None = None,
    group: str | None = None,
    features: NameList = None,
    visit: str | None = None,
    where: RowFilterInput = None,
    missing_values: MissingValuesInput = None,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> StudyReliabilityResult:
    """Estimate each feature's ICC and standard error of measurement, between visits and split halves."""
    study_inputs = _parse_inputs(inputs, labels, subject, group, where, missing_values, workers, scheduler)
    with StudyReportWriter(out, "reliability", overwrite=overwrite) as writer:
        rows = load_study_rows(study_inputs, partial(read_feature_rows, with_halves=True), all_visits=True)
        study = run_reliability_study(rows, features=features, visit=visit)
        results = build_reliability_results(study)
        return {**writer.write(results, build_reliability_sections(study, results)), **results.fields}


def _parse_inputs(
    inputs: Sequence[PathInput],
    labels: str | Path | None,
    subject: str | None,
    group: str | None,
    where: RowFilterInput,
    missing_values: MissingValuesInput,
    workers: int | None,
    scheduler: str | None,
) -> StudyInputs:
    design = DesignOptions(group, filters=parse_row_filters(where), requires_group=False)
    paths = flatten_paths(inputs, "session, table or directory")
    return StudyInputs(paths, labels, subject, design, missing_values, workers, scheduler)
