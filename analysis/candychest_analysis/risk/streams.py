"""The grouping of features by stream, and the streams that are present in a session."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from candychest_analysis.features.catalogue import FEATURES
from candychest_analysis.risk.measurement_conditions import MEASUREMENT_CONDITIONS
from candychest_analysis.tables.columns import TYPICAL_DISTANCE_COLUMN, is_true
from candychest_common.normalisation import normalise_name

DEVICE_STREAMS = ("face", "gaze", "mouse")
CROSS_STREAM = "cross"
OTHER_STREAM = "other"
QUESTIONNAIRE_STREAM = "questionnaire"
MIN_VALID_FRACTION = 0.5


def group_features_by_stream(names: Iterable[str]) -> dict[str, list[str]]:
    """Group `names` by their stream in the catalogue, else by a prefix such as `gaze_`, else as `other`."""
    streams: dict[str, list[str]] = {stream: [] for stream in (*DEVICE_STREAMS, OTHER_STREAM, CROSS_STREAM)}
    for name in names:
        prefix = "gaze" if name == TYPICAL_DISTANCE_COLUMN else normalise_name(name).split("_")[0]
        inferred_stream = prefix if prefix in DEVICE_STREAMS else OTHER_STREAM
        streams[FEATURES[name].stream if name in FEATURES else inferred_stream].append(name)
    if not any(streams[stream] for stream in (*DEVICE_STREAMS, OTHER_STREAM)):
        streams = {OTHER_STREAM: streams[CROSS_STREAM]}
    return {stream: features for stream, features in streams.items() if features}


def is_predictor(name: str) -> bool:
    """Return False for a measurement condition, a measure of recording quality, or a duplicate feature."""
    if any(normalise_name(name) == condition.column for condition in MEASUREMENT_CONDITIONS):
        return False
    if normalise_name(name) == TYPICAL_DISTANCE_COLUMN:  # only on request, since it needs sessions
        return False
    return name not in FEATURES or FEATURES[name].is_predictor


def expand_stream_names(names: Iterable[str], table: pd.DataFrame) -> list[str]:
    """Return `names`, with each stream name replaced by that stream's predictor columns in `table`."""
    streams = group_features_by_stream(filter(is_predictor, table.columns))
    columns = set(map(normalise_name, table.columns))
    expansions = {
        stream: streams[stream]
        for stream in streams
        if stream in (*DEVICE_STREAMS, CROSS_STREAM) and stream not in columns
    }
    return [column for name in names for column in expansions.get(normalise_name(name), [name])]


def list_stream_sets(streams: Mapping[str, Sequence[str]]) -> list[tuple[str, ...]]:
    """Return the stream sets that get a variant, largest first: those that have mouse or lack only one.

    With a questionnaire, each set comes with it and then without it.
    """
    base_streams = [stream for stream in streams if stream not in (CROSS_STREAM, QUESTIONNAIRE_STREAM)]
    game_sets = [
        subset
        for size in range(len(base_streams), 0, -1)
        for subset in combinations(base_streams, size)
        if size >= len(base_streams) - 1 or "mouse" in subset
    ]
    if QUESTIONNAIRE_STREAM not in streams:
        return game_sets
    return [each for subset in game_sets for each in ((*subset, QUESTIONNAIRE_STREAM), subset)]


def get_stream_features(selected_streams: Sequence[str], streams: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the features of `selected_streams`, with the cross-stream ones only if all are selected."""
    has_all = set(selected_streams) >= set(streams) - {CROSS_STREAM, QUESTIONNAIRE_STREAM}
    included_streams = {*selected_streams, *([CROSS_STREAM] if has_all else [])}
    return [name for stream, names in streams.items() if stream in included_streams for name in names]


def compute_stream_presence(features: pd.DataFrame, streams: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """Return, for each row and stream, whether MIN_VALID_FRACTION of the stream's features have a value."""
    return pd.DataFrame(
        {
            stream: np.mean(features[list(names)].notna().to_numpy(), axis=1) >= MIN_VALID_FRACTION
            for stream, names in streams.items()
            if stream != CROSS_STREAM
        },
        index=features.index,
    )


def is_truncated_game(row: Mapping[str, Any]) -> bool:
    """Return whether the game ended before a lie could be shown.

    Such a session has gaze and face features, but they are not comparable with those of a complete game.
    """
    return pd.isna(row.get("lies_minus_lockings", 0)) and not is_true(row.get("complete", True))


def format_stream_names(streams: Iterable[str]) -> str:
    """Return `streams` as prose, such as "face, gaze and play"."""
    *others, last = ["play" if stream == "mouse" else stream for stream in streams]
    return f"{', '.join(others)} and {last}" if others else last
