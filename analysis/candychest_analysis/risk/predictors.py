"""Selection of the columns that a risk model is fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from candychest_analysis.risk.impossible_values import mask_impossible_values
from candychest_analysis.risk.streams import (
    QUESTIONNAIRE_STREAM,
    expand_stream_names,
    group_features_by_stream,
    is_predictor,
)
from candychest_analysis.tables.columns import (
    find_label_leaks,
    format_leak_warnings,
    normalise_cell,
    select_features,
)
from candychest_common.errors import InputError, format_list

# A sparser feature would be mostly imputed, and could make its stream count as absent.
MIN_FEATURE_COVERAGE = 0.5


@dataclass(frozen=True)
class PredictorSelection:
    values: pd.DataFrame
    streams: dict[str, list[str]]  # a questionnaire is last
    exclusion_reasons: dict[str, str]
    own_scale_features: list[str]
    cautions: list[str]


def select_predictors(
    table: pd.DataFrame,
    is_positive: pd.Series,
    *,
    label: str,
    reserved: Sequence[str | None],
    features: Sequence[str] | None,
    exclude: Sequence[str],
    questionnaire: Sequence[str],
) -> PredictorSelection:
    """Return the usable features and questionnaire scores. `is_positive` has each child's first row."""
    scores = pd.DataFrame(index=table.index)
    if questionnaire:
        scores, reasons = select_features(table, requested=questionnaire, exclude=(), reserved=reserved)
        reasons |= dict.fromkeys(scores.columns[scores.nunique() < 2], "it never varies")
        for name, reason in reasons.items():
            raise InputError(f"The `questionnaire` column '{name}' cannot be used: {reason}.")
    features, exclude = expand_stream_names(features or (), table), expand_stream_names(exclude, table)
    values, exclusion_reasons = select_features(
        table, requested=features, exclude=exclude, reserved=reserved, allow_label_derived=bool(features)
    )
    values = values.drop(columns=scores.columns, errors="ignore")
    exclusion_reasons = {name: reason for name, reason in exclusion_reasons.items() if name not in scores}
    if not features:
        exclusion_reasons |= {
            name: "it is not meant as a predictor" for name in values if not is_predictor(name)
        }
        values = values.drop(columns=list(exclusion_reasons), errors="ignore")
    values, own_scale_features, value_cautions = mask_impossible_values(values.join(scores))
    leaks = find_label_leaks(
        values.loc[is_positive.index],
        is_positive.to_numpy(),
        table.loc[is_positive.index, label].map(normalise_cell).to_numpy(),
    )
    if requested_leaks := {name: reason for name, reason in leaks.items() if features or name in scores}:
        raise InputError(format_leak_warnings(requested_leaks)[0])
    exclusion_reasons |= _find_uninformative_features(values.drop(columns=scores.columns)) | leaks
    values = values.drop(columns=[name for name in values if name in exclusion_reasons])
    streams = group_features_by_stream(name for name in values if name not in scores)
    if not streams:
        reasons_text = format_list(f"{name}: {reason}" for name, reason in exclusion_reasons.items())
        raise InputError(f"No feature is left. {reasons_text or 'A questionnaire alone makes no model'}.")
    if questionnaire:
        streams[QUESTIONNAIRE_STREAM] = list(scores)
    cautions = [*format_leak_warnings(leaks), *value_cautions]
    return PredictorSelection(values, streams, exclusion_reasons, own_scale_features, cautions)


def _find_uninformative_features(values: pd.DataFrame) -> dict[str, str]:
    sparse = values.columns[values.notna().mean() < MIN_FEATURE_COVERAGE]
    constant = values.columns[values.nunique() < 2]
    return dict.fromkeys(constant, "it never varies") | dict.fromkeys(sparse, "most sessions lack it")
