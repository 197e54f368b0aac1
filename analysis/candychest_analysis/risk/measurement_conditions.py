"""The check that a session's features were measured in the same way as those of a model's training set.

Each condition is a column of the feature table. A model stores the values that it was fitted on, and a
session with another value gets no level.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from candychest_analysis.tables.columns import find_matching_column
from candychest_analysis.tables.spelling import format_label
from candychest_common.errors import format_list

_MISMATCH_REASON = (
    "The session was measured with another {description} ({value}) than the sessions that the risk model was "
    "fitted on ({expected}); use the same one, or fit the risk model again."
)
# A table or a model that has this column was made from sessions, and not from a lab's own measures.
_SESSION_COLUMN = "script_sha256"
GAZE_SOURCE_COLUMN = "gaze_source"
DEFAULT_GAZE_SOURCE = "tracker"  # of tables and models without that column


@dataclass(frozen=True)
class MeasurementCondition:
    column: str
    description: str
    stream: str | None = None  # the stream whose features depend on it; None for all streams
    legacy_value: str | None = None  # of sessions and models that predate the column; None skips the check
    supersedes: tuple[str, ...] = ()  # the columns that are not checked if model and row both have this one
    limits_only_legacy_models: bool = False  # a model whose training table had the column accepts any value
    reason: str = _MISMATCH_REASON


MEASUREMENT_CONDITIONS = (
    MeasurementCondition(
        "script", "script", reason="The child played the script '{value}', but the model is for {expected}."
    ),
    MeasurementCondition(
        "script_sha256",
        "version of the script",
        reason="The child played another version of the script than the one that the model was fitted on.",
    ),
    MeasurementCondition(
        "script_content_sha256",
        "script",
        supersedes=("script", "script_sha256"),
        reason="The child played another script, or another version of it, than the model was fitted on.",
    ),
    MeasurementCondition(
        "game_language",
        "language",
        reason="The child played in the language '{value}', but the model is for {expected}.",
    ),
    MeasurementCondition(
        "game_language",
        "language",
        legacy_value="en",  # the only shipped language
        limits_only_legacy_models=True,
        reason="The child played in the language '{value}', and the risk model does not record its own; "
        "analyse its sessions and fit it again.",
    ),
    MeasurementCondition("face_model", "face model", stream="face"),
    # A mismatch costs a session only its gaze features: see `gaze_source.py`.
    MeasurementCondition(GAZE_SOURCE_COLUMN, "gaze source", stream="gaze"),
    MeasurementCondition(
        "gaze_method",
        "gaze processing",
        stream="gaze",
        legacy_value="1",
        limits_only_legacy_models=True,
        reason="The tracker slowed down or skipped samples, and the risk model was fitted before "
        "gaze features were corrected for that; analyse its sessions and fit it again.",
    ),
)


def get_condition_values(table: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of `table` that hold a condition, as text and under the conditions' names."""
    columns = {each.column: find_matching_column(table, [each.column]) for each in MEASUREMENT_CONDITIONS}
    return pd.DataFrame(
        {
            name: table[column].astype(object).map(format_label, na_action="ignore")
            for name, column in columns.items()
            if column and table[column].notna().any()
        },
        index=table.index,
    )


def select_effective_conditions(columns: Collection[str]) -> list[MeasurementCondition]:
    """Return the conditions among `columns` that limit a model, and that no other of them supersedes."""
    conditions = [each for each in MEASUREMENT_CONDITIONS if each.column in columns]
    superseded = {column for each in conditions for column in each.supersedes}
    return [each for each in conditions if not (each.column in superseded or each.limits_only_legacy_models)]


def find_condition_mismatch(
    training_values: Mapping[str, Sequence[str]], values: Mapping[str, Any], streams: Collection[str]
) -> str | None:
    """Return the reason why the row `values` is not comparable with the training set, or None if it is.

    `values` has no missing values. Only the conditions of `streams` are checked.
    """
    superseded = {
        column
        for each in MEASUREMENT_CONDITIONS
        if each.column in training_values and each.column in values
        for column in each.supersedes
    }
    for condition in MEASUREMENT_CONDITIONS:
        if condition.column in superseded or condition.stream not in (None, *streams):
            continue
        expected, value = training_values.get(condition.column), values.get(condition.column)
        if expected and condition.limits_only_legacy_models:
            continue
        if not expected and condition.legacy_value and _SESSION_COLUMN in training_values:
            expected = [condition.legacy_value]
        if value is None and _SESSION_COLUMN in values:
            value = condition.legacy_value
        if expected and value is not None and format_label(value) not in expected:
            return condition.reason.format(
                description=condition.description, value=format_label(value), expected=format_list(expected)
            )
    return None
