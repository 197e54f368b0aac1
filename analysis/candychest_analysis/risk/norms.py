"""`risk norms`: a child's deviation from a typical reference group, in directions fixed in advance."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from candychest_analysis.features.catalogue import FEATURES
from candychest_analysis.risk.cohort import TrainingCohort, select_training_sessions
from candychest_analysis.risk.fitting import FitResult, parse_directions
from candychest_analysis.risk.gaze_source import keep_one_gaze_source
from candychest_analysis.risk.impossible_values import mask_impossible_values
from candychest_analysis.risk.model_file import MIN_SPREAD, RiskModelVariant, ScoreTerm
from candychest_analysis.risk.streams import get_stream_features, group_features_by_stream, list_stream_sets
from candychest_analysis.risk.typical_gaze import add_training_distances, is_distance_requested
from candychest_analysis.statistics.linear import MAX_Z_SCORE
from candychest_analysis.tables.columns import (
    find_group_column,
    find_id_column,
    normalise_cell,
    select_features,
)
from candychest_analysis.tables.participants import (
    compute_participant_keys,
    find_first_rows,
    match_label,
    select_labelled_rows,
)
from candychest_common.errors import InputError, format_list
from candychest_common.tables.reader import find_column

MIN_PARTICIPANTS = 20
MAX_FEATURES = 8
MIN_PARTICIPANTS_PER_FEATURE = 10


def fit_norms(
    table: pd.DataFrame,
    *,
    higher: Sequence[str] = (),
    lower: Sequence[str] = (),
    label: str | None = None,
    typical: object | None = None,
    participant: str | None = None,
) -> FitResult:
    """Fit norms on each child's first session. With `label`, only the rows with the value `typical` count."""
    id_column = find_id_column(table, participant)
    table, warnings = select_training_sessions(table, id_column)
    if label is not None:
        label = find_column(table, label)
        table, label_warnings = select_labelled_rows(table, label, id_column)
        table, warnings = table[match_label(table, label, typical)], warnings + label_warnings
    elif (group_column := find_group_column(table)) and table[group_column].dropna().map(
        normalise_cell
    ).nunique() > 1:
        raise InputError(
            f"Norms need typical children only, but '{group_column}' holds "
            f"{format_list(table[group_column].dropna().unique())}. "
            f"Pass `label={group_column}` and `typical=VALUE`, or rename the column if all are typical."
        )
    table = table.loc[find_first_rows(compute_participant_keys(table, id_column))]
    if len(table) < MIN_PARTICIPANTS:
        raise InputError(
            f"Norms need at least {MIN_PARTICIPANTS} typical children, and there are {len(table)}."
        )

    table, source_cautions = keep_one_gaze_source(table)
    typical_gaze = None
    if is_distance_requested([*higher, *lower]):
        keys = compute_participant_keys(table, id_column)
        table, typical_gaze = add_training_distances(table, keys, [True] * len(table))
    directions = _resolve_directions(table, higher, lower)
    values, exclusion_reasons = select_features(
        table, requested=list(directions), exclude=(), reserved=[label, id_column], allow_label_derived=True
    )
    values, own_scale_features, cautions = mask_impossible_values(values)
    min_count = max(MIN_PARTICIPANTS_PER_FEATURE, len(table) / 2)
    exclusion_reasons |= dict.fromkeys(values.columns[values.count() < min_count], "most sessions lack it")
    values = values.drop(columns=list(exclusion_reasons), errors="ignore")
    if values.columns.empty:
        raise InputError(
            f"Most of these children have no value for {format_list(directions)}, so norms cannot be fitted."
        )

    cohort = TrainingCohort(
        table, values, group_features_by_stream(values.columns), id_column, own_scale_features
    )
    ages = cohort.ages
    if ages.count() < MIN_PARTICIPANTS:
        ages = pd.Series(0.0, index=table.index)
        cautions.append(
            f"Fewer than {MIN_PARTICIPANTS} ages are known, so the norms are not adjusted for age."
        )
    elif ages.isna().any():
        warnings.append(
            "Left out, with no age: "
            f"{format_list(table[id_column][ages.isna()]) if id_column else ages.isna().sum()}."
        )
    variants = [
        _fit_variant(cohort, streams, directions, ages) for streams in list_stream_sets(cohort.streams)
    ]
    if variants[0].problem:
        raise InputError(f"Norms cannot be fitted, because {variants[0].problem}.")
    model = cohort.build_model(
        "norms",
        variants,
        typical=ages.notna(),
        cautions=[*cautions, *source_cautions],
        left_out=exclusion_reasons,
        typical_gaze=typical_gaze,
    )
    return FitResult(model, warnings, table.index)


def _resolve_directions(table: pd.DataFrame, higher: Sequence[str], lower: Sequence[str]) -> dict[str, int]:
    """Return +1 for each feature that is expected to be higher in autism, and -1 for each lower one."""
    directions = parse_directions(table, higher, lower) or {
        name: feature.direction for name, feature in FEATURES.items() if feature.direction and name in table
    }
    if not directions:
        raise InputError(
            "No column of this table has a known direction. Name up to eight that the literature expects "
            "to differ in autism, with `higher=A,B` and `lower=C,D`."
        )
    if len(directions) > MAX_FEATURES:
        raise InputError(
            f"Norms take at most {MAX_FEATURES} features, not {len(directions)}; more only add noise."
        )
    return directions


def _fit_variant(
    cohort: TrainingCohort, streams: Sequence[str], directions: Mapping[str, int], ages: pd.Series
) -> RiskModelVariant:
    rows = cohort.select_keys_with_streams(streams).index.intersection(ages.dropna().index)
    if len(rows) < MIN_PARTICIPANTS:
        unusable_reason = (
            f"only {len(rows)} typical children have enough of these data, and {MIN_PARTICIPANTS} are needed"
        )
        return RiskModelVariant(streams=list(streams), n=len(rows), problem=unusable_reason)
    names = get_stream_features(streams, cohort.streams)
    values, age = cohort.features.loc[rows, names].to_numpy(), ages.loc[rows].to_numpy()
    signs = np.array([directions[name] for name in names])
    scores = []
    for index in range(len(rows)):
        centre, slope, spread = _regress_on_age(np.delete(values, index, axis=0), np.delete(age, index))
        z_scores = (values[index] - centre - slope * age[index]) / spread
        scores.append(float(np.nanmean(signs * z_scores.clip(-MAX_Z_SCORE, MAX_Z_SCORE))))
    terms = [
        ScoreTerm(feature=name, centre=centre, age_slope=slope, spread=spread, weight=sign)
        for name, sign, centre, slope, spread in zip(names, signs, *_regress_on_age(values, age), strict=True)
    ]
    return RiskModelVariant(
        streams=list(streams), n=len(rows), problem=None, terms=terms, reference_scores=sorted(scores)
    )


def _regress_on_age(values: np.ndarray, ages: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the intercept, slope and residual SD of each column's least-squares regression on `ages`."""
    valid = ~np.isnan(values)
    counts = np.maximum(valid.sum(axis=0), 1)
    mean_value, mean_age = np.nansum(values, axis=0) / counts, ages @ valid / counts
    centred_values, centred_ages = np.where(valid, values - mean_value, 0), valid * (ages[:, None] - mean_age)
    age_sum_squares = (centred_ages**2).sum(axis=0)
    slope = (centred_ages * centred_values).sum(axis=0) / np.where(
        age_sum_squares > 1e-9, age_sum_squares, np.inf
    )
    residual_sd = np.sqrt(
        ((centred_values - slope * centred_ages) ** 2).sum(axis=0) / np.maximum(counts - 2, 1)
    )
    return mean_value - slope * mean_age, slope, np.maximum(residual_sd, MIN_SPREAD)
