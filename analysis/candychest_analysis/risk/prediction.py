"""`risk apply`: a model's estimate for each row of a table."""

from dataclasses import dataclass, replace

import pandas as pd

from candychest_analysis.risk.covariates import get_sexes
from candychest_analysis.risk.estimate import RiskEstimate, estimate_risk
from candychest_analysis.risk.impossible_values import (
    OUTLIER_Z_SCORE,
    find_outlying_columns,
    find_rescaled_columns,
)
from candychest_analysis.risk.inputs import RiskInput, RiskSource, read_risk_input
from candychest_analysis.risk.measurement_conditions import MEASUREMENT_CONDITIONS
from candychest_analysis.risk.model_file import RiskModel
from candychest_analysis.risk.questionnaire import ScoresInput, read_questionnaire_scores
from candychest_analysis.risk.training_set import PRIVATE_FILE_SUFFIX, UNCHECKED_OVERLAP, Overlap
from candychest_analysis.risk.typical_gaze import add_model_distances
from candychest_analysis.tables.columns import (
    find_age_column,
    find_id_column,
    is_in_months,
    parse_finite_column,
)
from candychest_common.errors import InputError, format_list
from candychest_common.normalisation import normalise_name
from candychest_common.participant_ids import describe_near_matches, get_id_key
from candychest_common.tables.missing_values import MissingValuesInput, parse_missing_values
from candychest_common.tables.source import get_table_source

# The columns from which `estimate_risk` decides whether a session is in the model's scope.
SESSION_COLUMNS = (
    *("error", "simulated", "complete", "lies_minus_lockings"),
    *(condition.column for condition in MEASUREMENT_CONDITIONS),
)


@dataclass(frozen=True)
class RatedSource:
    risk_input: RiskInput
    ids: list[str | None]
    estimates: list[RiskEstimate]
    warnings: list[str]


def rate_source(
    model: RiskModel,
    source: RiskSource,
    *,
    participant: str | None,
    new_children: bool,
    scores: ScoresInput,
    missing_values: MissingValuesInput,
) -> RatedSource:
    """Read `source`, join the questionnaire `scores`, and apply `model` to each row."""
    # An undeclared code is an impossible value, which costs only its own row the level.
    declared_values = replace(parse_missing_values(missing_values), reject_undeclared=False)
    risk_input = read_risk_input(
        source,
        participant=participant,
        missing_values=declared_values,
        with_gaze_paths=model.typical_gaze is not None,
    )
    table, from_table = risk_input.table, risk_input.is_table_file
    if questionnaire := read_questionnaire_scores(
        scores, model, session_count=len(table), missing_values=declared_values
    ):
        rows = questionnaire.select(_get_ids(model, table, risk_input.participant), ids_from_table=from_table)
        table = table.assign(**{name: cells.to_numpy() for name, cells in rows.items()})
    return RatedSource(
        risk_input,
        *apply_risk_model(
            model,
            table,
            participant=risk_input.participant,
            new_children=new_children,
            ids_from_table=from_table,
        ),
    )


def apply_risk_model(
    model: RiskModel,
    table: pd.DataFrame,
    *,
    participant: str | None = None,
    new_children: bool = False,
    ids_from_table: bool = True,
) -> tuple[list[str | None], list[RiskEstimate], list[str]]:
    """Return the ID and the estimate of each row of `table`, and warnings.

    `new_children` skips the training-set check, for a table that reuses training IDs for other children.
    `ids_from_table` is False if `table` was built from sessions.
    """
    scope, source = model.scope, get_table_source(table)
    table = add_model_distances(table, model.typical_gaze)
    columns = {normalise_name(name): name for name in table.columns}
    matched_columns = {
        name: columns[normalise_name(name)] for name in model.features if normalise_name(name) in columns
    }
    if not matched_columns:
        raise InputError(f"{source} has none of the model's features: {format_list(model.features, 6)}.")
    warnings = []
    if missing_features := [name for name in model.features if name not in matched_columns]:
        warnings.append(f"{source} lacks these features of the model: {format_list(missing_features)}.")
    if scope.age_column and (age_column := find_age_column(table)):
        if is_in_months(age_column) != is_in_months(scope.age_column):
            raise InputError(
                f"The column '{age_column}' is not in the unit of the model's '{scope.age_column}'; "
                "convert and rename it."
            )
        matched_columns[scope.age_column] = age_column
    rows = pd.DataFrame(
        {name: table[columns[name]] for name in SESSION_COLUMNS if name in columns}
        | {name: parse_finite_column(table, column) for name, column in matched_columns.items()}
        | {"sex": get_sexes(table)}
    )
    rescaled_features = find_rescaled_columns(model, rows)
    if outlying_features := find_outlying_columns(model, rows):
        warnings.append(
            f"Most values of {format_list(outlying_features)} lie over {OUTLIER_Z_SCORE} standard "
            "deviations from the training mean. If they are in other units, such as percent or "
            "milliseconds, convert them."
        )
    participant_ids = _get_ids(model, table, participant)
    if new_children:
        overlaps = [Overlap()] * len(table)
        warnings += describe_near_matches(filter(None, participant_ids))
    else:
        overlaps, overlap_warnings = _check_overlaps(model, participant_ids, from_table=ids_from_table)
        warnings += overlap_warnings
    estimates = [
        estimate_risk(model, row, overlap)
        for row, overlap in zip(rows.to_dict("records"), overlaps, strict=True)
    ]
    if rescaled_features:
        reason = (
            f"The values of {format_list(rescaled_features)} in this table are in another unit than those "
            "that the model was fitted on."
        )
        estimates = [each.without_level(reason) if each.level else each for each in estimates]
    return participant_ids, estimates, warnings


def _get_ids(model: RiskModel, table: pd.DataFrame, participant: str | None) -> list[str | None]:
    columns = {normalise_name(name): name for name in table.columns}
    id_column = find_id_column(table, participant or columns.get(normalise_name(model.scope.id_column)))
    return [
        None if pd.isna(cell) else str(cell)
        for cell in (table[id_column] if id_column else [None] * len(table))
    ]


def _check_overlaps(
    model: RiskModel, ids: list[str | None], *, from_table: bool
) -> tuple[list[Overlap], list[str]]:
    """Return the result of the training-set check for each of `ids`, and warnings."""
    known_ids, training_set = list(filter(None, ids)), model.training_set
    if training_set is None:
        return [UNCHECKED_OVERLAP] * len(ids), [
            f"The model has no valid private file (NAME{PRIVATE_FILE_SUFFIX}), so overlap with the training "
            "set was not checked. A level is invalid for a child that the model was fitted on.",
            *describe_near_matches(known_ids),
        ]
    overlaps, warnings = training_set.check_overlap(known_ids, from_table=from_table)
    if not (training_set.ids or training_set.id_hashes):  # the demo model
        return [Overlap()] * len(ids), warnings
    if not known_ids:
        warnings.append("The table has no IDs, so overlap with the training set was not checked.")
    return [overlaps[get_id_key(each)] if each else UNCHECKED_OVERLAP for each in ids], warnings
