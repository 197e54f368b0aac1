"""The distance from typical gaze as a predictor. It depends on the labels, so only sessions can supply it.

A feature table of sessions carries each gaze path in `PATH_COLUMN`. The learner computes the distances from
those paths within each fold. The model stores one mean path, with which new sessions are scored.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from candychest_analysis.gaze.typical_distance import (
    DATA_REQUIREMENT,
    FEATURE_NAME,
    PATH_COLUMN,
    EncodedPath,
    GazePath,
    compute_cohort_distances,
    compute_distance,
    decode_path,
    encode_path,
)
from candychest_common.errors import InputError
from candychest_common.normalisation import normalise_name

# In stage widths, about half a degree. One child moves the mean of 20 by less than this, unless it looks a
# fifth of the stage away, so even the difference of two models gives no more than a coarse direction.
STORED_DECIMALS = 2


def is_distance_requested(feature_names: Iterable[str]) -> bool:
    return FEATURE_NAME in map(normalise_name, feature_names)


def get_gaze_paths(table: pd.DataFrame) -> list[GazePath]:
    """Return each row's path, which is empty for a session without gaze."""
    if PATH_COLUMN not in table:
        raise InputError(
            f"'{FEATURE_NAME}' is measured from the model's own typical children, so a table cannot "
            "supply it. Pass the sessions instead of a table."
        )
    return [decode_path(cell) if isinstance(cell, Mapping) else {} for cell in table[PATH_COLUMN]]


def add_training_distances(
    table: pd.DataFrame, keys: pd.Series, is_typical: Iterable[bool]
) -> tuple[pd.DataFrame, EncodedPath]:
    """Return `table` with the leave-one-out distances, and the mean path that the model stores.

    A fit uses the column only to describe the cohort. All variants share one path, since the difference of
    two means over almost the same children would reveal a single child's gaze.
    """
    distances, typical_path = compute_cohort_distances(get_gaze_paths(table), keys.tolist(), list(is_typical))
    if np.isnan(distances).all():
        raise InputError(f"No session has a '{FEATURE_NAME}'. {DATA_REQUIREMENT}")
    stored_path = {
        name: positions.round(STORED_DECIMALS)
        for name, positions in typical_path.items()
        if np.isfinite(positions).any()
    }
    return table.assign(**{FEATURE_NAME: distances}), encode_path(stored_path)


def add_model_distances(table: pd.DataFrame, typical_gaze: EncodedPath | None) -> pd.DataFrame:
    """Return `table` with each row's distance from a model's `typical_gaze`, if it has one."""
    if typical_gaze is None:
        return table
    typical_path = decode_path(typical_gaze)
    return table.assign(
        **{FEATURE_NAME: [compute_distance(path, typical_path) for path in get_gaze_paths(table)]}
    )
