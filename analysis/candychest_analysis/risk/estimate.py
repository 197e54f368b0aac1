"""The risk estimate of one session: its level, or the reason why it has none."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy

from candychest_analysis.risk.covariates import normalise_sex, standardise_scores
from candychest_analysis.risk.gaze_source import drop_other_gaze
from candychest_analysis.risk.impossible_values import find_impossible_value
from candychest_analysis.risk.measurement_conditions import find_condition_mismatch
from candychest_analysis.risk.model_file import (
    CalibratedThresholds,
    Interval,
    ReferenceStatistic,
    RiskModel,
    RiskModelVariant,
    ScoreTerm,
    ValidationMetrics,
)
from candychest_analysis.risk.streams import (
    CROSS_STREAM,
    MIN_VALID_FRACTION,
    OTHER_STREAM,
    QUESTIONNAIRE_STREAM,
    format_stream_names,
    is_truncated_game,
)
from candychest_analysis.risk.thresholds import (
    RISK_LEVELS,
    RiskLevel,
    build_calibration_design,
    compute_level_indices,
)
from candychest_analysis.risk.training_set import UNCHECKED_OVERLAP, Overlap
from candychest_analysis.statistics.linear import MAX_Z_SCORE
from candychest_analysis.statistics.metrics import Z_95
from candychest_analysis.tables.columns import is_in_months, is_true
from candychest_common.errors import format_list
from candychest_common.markers import RECOGNITION_SCRIPT_NAME
from candychest_common.participant_ids import get_id_key

HIGH_LEVEL_MAX_P = 0.05
MEDIUM_LEVEL_MAX_P = 0.20
MAX_CONTRIBUTIONS = 8
AGE_GRID_SIZE = 9
UNKNOWN_AGE_REASON = "The child's age is not known, and the level depends on it."


@dataclass(frozen=True)
class FeatureContribution:
    feature: str
    value: float
    contribution: float  # to the score; a positive value raises the level


@dataclass(frozen=True)
class RiskEstimate:
    model: RiskModel = field(repr=False)
    variant: RiskModelVariant = field(repr=False)  # the session's, or the fullest if it has none
    simulated: bool
    level: RiskLevel | None = None
    reason: str | None = None
    streams: tuple[str, ...] = ()
    probability: float | None = None
    probability_interval: Interval | None = None
    p_value: float | None = None  # norms only: the proportion of reference scores that are at least as high
    score: float | None = None  # for ranking: the log likelihood ratio, or the composite of norms
    contributions: list[FeatureContribution] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def kind(self) -> str:
        return self.model.kind

    @property
    def reference(self) -> Mapping[str, Mapping[ReferenceStatistic, float]]:
        return self.model.reference

    @property
    def card(self) -> dict[str, object]:
        """The variant's size, features and validation metrics. For norms, every metric is None."""
        screen, targets = self.variant.screen, self.model.card.targets
        return {
            "n": self.variant.n,
            "features": [term.feature for term in self.variant.terms],
            "prevalence": targets.prevalence if targets else None,
            **(screen.figures.model_dump() if screen else dict.fromkeys(ValidationMetrics.model_fields)),
        }

    def without_level(self, reason: str) -> RiskEstimate:
        return RiskEstimate(self.model, self.variant, self.simulated, reason=reason, streams=self.streams)


def estimate_risk(model: RiskModel, row: Mapping[str, Any], overlap: Overlap | None = None) -> RiskEstimate:
    """Return the estimate for one `row` of a feature table, in which missing values are None, NaN or absent.

    `overlap` is the result of the training-set check. By default, the row's ID is checked as a session's.
    """
    values = {name: value for name, value in row.items() if not pd.isna(value)}
    values, source_notes = drop_other_gaze(values, model.scope.conditions, model.streams)
    overlap = overlap or _check_overlap(model, values)
    # The training table may have named the column differently, such as "Age (months)".
    if is_in_months(model.scope.age_column) and "age_months" in values:
        values.setdefault(str(model.scope.age_column), values["age_months"])
    present_streams = tuple(
        stream
        for stream, names in model.streams.items()
        if stream != CROSS_STREAM and np.mean([name in values for name in names]) >= MIN_VALID_FRACTION
    )
    variant = next(
        (variant for variant in model.variants if set(variant.streams) == set(present_streams)), None
    )
    base_result = RiskEstimate(
        model=model,
        variant=variant or model.variants[0],
        simulated=model.simulated or is_true(values.get("simulated")),
        streams=present_streams,
        notes=[overlap.note] if overlap.is_member and overlap.note else source_notes,
    )
    if not model.usable:
        return replace(
            base_result, reason=f"This model gives no levels, because {model.variants[0].problem}."
        )
    reason = _find_out_of_scope_reason(model, values, present_streams, overlap) or _find_missing_data_reason(
        model, variant, values, present_streams
    )
    reason = reason or _find_missing_game_reason(model, row, present_streams)
    if reason or variant is None:
        return replace(base_result, reason=reason)

    terms = [term for term in variant.terms if term.feature in values]
    covariates = _encode_covariates(model, values)
    age = values.get(model.scope.age_column or "", 0.0)
    z_scores = np.array(
        [(values[term.feature] - term.centre - term.age_slope * age) / term.spread for term in terms]
    )
    slopes = np.array([term.covariate_slopes for term in terms]).T
    weights = np.array([term.weight for term in terms]) / (len(terms) if model.kind == "norms" else 1)
    all_contributions = weights * (z_scores.clip(-MAX_Z_SCORE, MAX_Z_SCORE) - covariates @ slopes)
    contributions, scores = all_contributions[0], all_contributions.sum(axis=1)
    top_contributions = [
        FeatureContribution(
            terms[index].feature, float(values[terms[index].feature]), float(contributions[index])
        )
        for index in np.argsort(-np.abs(contributions))[:MAX_CONTRIBUTIONS]
    ]
    notes = source_notes + _build_notes(model, variant, values) + ([overlap.note] if overlap.note else [])
    result = replace(base_result, contributions=top_contributions, notes=notes)
    if not (variant.screen and model.card.targets):
        return _classify_by_rank(result, float(scores[0]), variant.reference_scores)
    scores = standardise_scores(scores, covariates, variant.screen.curves, variant.screen.cutoffs)
    return _classify_by_thresholds(result, scores, variant.screen, model.card.targets.prevalence)


def _check_overlap(model: RiskModel, values: Mapping[str, Any]) -> Overlap:
    participant_id = values.get("participant", values.get(model.scope.id_column or ""))
    if participant_id is None:
        return Overlap()
    if model.training_set is None:
        return UNCHECKED_OVERLAP
    overlaps, warnings = model.training_set.check_overlap([participant_id], from_table=False)
    for warning in warnings:  # they name training participants, so they are logged and never saved
        logging.getLogger(__name__).warning("%s", warning)
    return overlaps[get_id_key(participant_id)]


def _encode_covariates(model: RiskModel, values: Mapping[str, Any]) -> np.ndarray:
    """Return the child's covariates as a row. If the age is unknown, rows for all ages follow."""
    if model.covariates is None:
        return np.zeros((1, 0))
    ages = np.array([values.get(model.scope.age_column or "", np.nan)], dtype=float)
    if np.isnan(ages[0]) and model.scope.age_range:
        ages = np.append(ages, np.linspace(*model.scope.age_range, AGE_GRID_SIZE))
    return model.covariates.encode(ages, np.full(len(ages), normalise_sex(values.get("sex", ""))))


def _classify_by_thresholds(
    result: RiskEstimate, scores: np.ndarray, thresholds: CalibratedThresholds, prevalence: float
) -> RiskEstimate:
    """Classify the first of `scores`. Any others are the child's scores at other ages, which must agree."""
    levels: set[RiskLevel] = {
        "medium" if thresholds.figures.bands[level].merged else level
        for level in (
            RISK_LEVELS[index]
            for index in compute_level_indices(scores, thresholds.low_below, thresholds.high_above)
        )
    }
    if len(levels) > 1:
        return result.without_level(UNKNOWN_AGE_REASON)
    design_row = build_calibration_design(scores, thresholds.knot)[0]
    log_odds = design_row @ thresholds.line + scipy.special.logit(prevalence)
    margin = Z_95 * np.sqrt(max(design_row @ np.array(thresholds.line_covariance) @ design_row, 0.0))
    return replace(
        result,
        level=levels.pop(),
        score=float(design_row @ thresholds.line),
        probability=float(scipy.special.expit(log_odds)),
        probability_interval=(
            float(scipy.special.expit(log_odds - margin)),
            float(scipy.special.expit(log_odds + margin)),
        ),
    )


def _classify_by_rank(result: RiskEstimate, score: float, reference_scores: list[float]) -> RiskEstimate:
    p_value = (1 + sum(other >= score - 1e-9 for other in reference_scores)) / (len(reference_scores) + 1)
    level: RiskLevel = (
        "high" if p_value <= HIGH_LEVEL_MAX_P else "medium" if p_value <= MEDIUM_LEVEL_MAX_P else "low"
    )
    return replace(result, level=level, score=score, p_value=p_value)


def _find_out_of_scope_reason(
    model: RiskModel, values: Mapping[str, Any], present_streams: tuple[str, ...], overlap: Overlap
) -> str | None:
    scope = model.scope
    if isinstance(values.get("error"), str):
        return f"The session could not be analysed: {values['error']}"
    if overlap.is_member:
        return "This child was in the model's training set, so a level would only repeat what it was told."
    if scope.age_range and (age := values.get(scope.age_column or "")) is not None:
        min_age, max_age = scope.age_range
        unit = " months" if is_in_months(scope.age_column) else ""
        if not min_age <= age <= max_age:
            return (
                f"The child's age of {age:g}{unit} is outside the model's range of {min_age:g}–{max_age:g}."
            )
    if values.get("script") == RECOGNITION_SCRIPT_NAME and set(scope.scripts) != {RECOGNITION_SCRIPT_NAME}:
        return "This is a test of emotion recognition, and the model was not fitted on such tests alone."
    return find_condition_mismatch(scope.conditions, values, present_streams) or find_impossible_value(
        model, values
    )


def _find_missing_data_reason(
    model: RiskModel,
    variant: RiskModelVariant | None,
    values: Mapping[str, Any],
    present_streams: tuple[str, ...],
) -> str | None:
    missing_streams = [stream for stream in model.streams if stream not in (*present_streams, CROSS_STREAM)]
    if variant is None:  # a missing questionnaire is never the cause
        missing_streams = [stream for stream in missing_streams if stream != QUESTIONNAIRE_STREAM]
    if variant is None and missing_streams == [OTHER_STREAM]:
        missing_features = (name for name in model.streams[OTHER_STREAM] if name not in values)
        return f"There is too little data for a level: no value for {format_list(missing_features, 4)}."
    if variant is None:
        return (
            f"There is too little {format_stream_names(missing_streams or present_streams)} data for a level."
        )
    if variant.problem:
        return (
            f"There is too little {format_stream_names(missing_streams)} data, "
            f"and the model for {format_stream_names(present_streams)} data alone "
            f"gives no levels, because {variant.problem}."
        )
    if any(term.age_slope for term in variant.terms) and model.scope.age_column not in values:
        return "The child's age is not known, and the norms depend on it."
    # A missing value is imputed as the mean, so too many would give a level without evidence.
    missing_terms = [term for term in variant.terms if term.feature not in values]
    if _sum_absolute_weights(missing_terms) > (1 - MIN_VALID_FRACTION) * _sum_absolute_weights(variant.terms):
        names = [term.feature for term in sorted(missing_terms, key=lambda term: -abs(term.weight))]
        return f"There is too little data for the measures that this model rests on: {format_list(names, 4)}."
    return None


def _find_missing_game_reason(
    model: RiskModel, row: Mapping[str, Any], present_streams: tuple[str, ...]
) -> str | None:
    """Return a reason if `row` holds no complete game. Face and gaze variants were fitted on games too."""
    if is_truncated_game(row):
        return "There is too little play for a level: the game ended before the child could show a lie."
    if model.scope.scripts and pd.isna(row.get("script", "")) and "mouse" not in present_streams:
        return "This recording holds no game, and the model is for children who played one."
    return None


def _sum_absolute_weights(terms: list[ScoreTerm]) -> float:
    return sum(abs(term.weight) for term in terms)


def _build_notes(model: RiskModel, variant: RiskModelVariant, values: Mapping[str, Any]) -> list[str]:
    notes = []
    if missing_streams := [stream for stream in model.variants[0].streams if stream not in variant.streams]:
        notes.append(
            f"There is too little {format_stream_names(missing_streams)} data, "
            "so the level comes from a model made for "
            f"{format_stream_names(variant.streams)} data alone."
        )
    if model.scope.age_range and model.scope.age_column not in values:
        notes.append("The child's age is not known, so it could not be checked against the model's range.")
    basis = model.covariates
    if basis and basis.sex and normalise_sex(values.get("sex", "")) not in (basis.sex, basis.other_sex):
        notes.append(
            f"The child's sex is not given as {basis.sex} or {basis.other_sex}, so the average was used."
        )
    if variant.screen:
        notes += [
            f"The model could not tell {level} from medium; it says medium for both."
            if band.merged
            else f"The model was fitted on too few children to give a {level} level; it says medium instead."
            for level, band in variant.screen.figures.bands.items()
            if band.withheld
        ]
    return notes
