"""A model uses only the gaze source that it was fitted on: an eye tracker, or the webcam.

The two differ in accuracy and rate, so their features are not interchangeable. A session with the other
source is treated as one without gaze, for which a model has a variant.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from candychest_analysis.features.catalogue import FEATURES
from candychest_analysis.risk.measurement_conditions import (
    DEFAULT_GAZE_SOURCE,
    GAZE_SOURCE_COLUMN,
    get_condition_values,
)
from candychest_analysis.risk.streams import CROSS_STREAM, group_features_by_stream
from candychest_analysis.tables.spelling import format_label
from candychest_common.errors import format_list
from candychest_common.normalisation import normalise_name

GAZE_STREAMS = ("gaze", CROSS_STREAM)


def keep_one_gaze_source(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return `table` without the gaze of the rows that lack its most frequent source, and a caution."""
    sources = get_condition_values(table).get(GAZE_SOURCE_COLUMN)
    if sources is None or sources.nunique() < 2:
        return table, []
    kept_source = sources.mode()[0]
    is_other = sources.notna() & (sources != kept_source)
    streams = group_features_by_stream(
        name for name in table if name in FEATURES or pd.api.types.is_numeric_dtype(table[name])
    )
    columns = [name for stream in GAZE_STREAMS for name in streams.get(stream, ())]
    columns += [name for name in table if normalise_name(name) == GAZE_SOURCE_COLUMN]
    return table.assign(**{name: table[name].mask(is_other) for name in columns}), [
        f"The model uses {kept_source} gaze, so {is_other.sum()} sessions with "
        f"{format_list(sources[is_other].unique())} gaze count as having none."
    ]


def select_comparable_reference[T](
    reference: Mapping[str, T], training_values: Mapping[str, Sequence[str]], source: str | None
) -> dict[str, T]:
    """Return a model's `reference` ranges, without those of gaze if they are not of the gaze `source`."""
    is_comparable = source is None or source in _get_training_sources(training_values)
    return {
        name: each
        for name, each in reference.items()
        if is_comparable or name not in FEATURES or FEATURES[name].stream not in GAZE_STREAMS
    }


def _get_training_sources(training_values: Mapping[str, Sequence[str]]) -> Sequence[str]:
    return training_values.get(GAZE_SOURCE_COLUMN) or [DEFAULT_GAZE_SOURCE]


def drop_other_gaze(
    values: Mapping[str, Any],
    training_values: Mapping[str, Sequence[str]],
    streams: Mapping[str, Sequence[str]],
) -> tuple[dict[str, Any], list[str]]:
    """Return the row `values` without its gaze features if their source is not the model's, and a note."""
    expected = _get_training_sources(training_values)
    source = format_label(values.get(GAZE_SOURCE_COLUMN, DEFAULT_GAZE_SOURCE))
    names = {name for stream in GAZE_STREAMS for name in streams.get(stream, ()) if name in values}
    if source in expected or not names:
        return dict(values), []
    return {name: value for name, value in values.items() if name not in names}, [
        f"The session has {source} gaze, and the model was fitted on {format_list(expected)} gaze, "
        "so its gaze was not used."
    ]
