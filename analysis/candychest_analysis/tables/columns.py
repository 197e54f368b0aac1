"""Classification of the columns of a user's table: IDs, metadata, labels and features."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd
import scipy

from candychest_common.errors import InputError, format_list
from candychest_common.normalisation import normalise_name
from candychest_common.tables.reader import find_column, parse_float_column
from candychest_recordings.metadata import CONSENT_COLUMNS

_PERSON_PATTERN = "participant|subject|subj|child|person|patient|kid|case|record|pp"
_ID_PATTERNS = (rf"({_PERSON_PATTERN})_?(id|code|no|nr|number)?", r"[ps]?id|code", r"(.+_)id|id_.+")
_AGE_PATTERNS = (r"age_?\W?(in_)?mo(nths?|s)?\W?", r"age(_?\W?(in_)?y(ea)?rs?\W?)?")
_SEX_PATTERNS = ("sex", "gender")
_SITE_PATTERNS = tuple(
    rf"((study|test|testing|recording)_)?({names})(_?(name|id|no|nr|number|code))?"
    for names in ("site", "cent(er|re)|clinic|hospital|lab|location", "school|preschool|kindergarten")
)
_GROUP_PATTERNS = ("group", "diagnosis|dx", "label", "(.+_)?group(_.+)?")
_METADATA_PATTERN = re.compile(
    "|".join([*_ID_PATTERNS, *_AGE_PATTERNS, *_SEX_PATTERNS, *_SITE_PATTERNS, *CONSENT_COLUMNS])
    + r"|(session|visit|wave|site|cent(er|re)|school|family|batch|row|fold|group|label|diagnosis)"
    r"(_?(no|nr|number|code))?|index|no|nr|number|order|seed|year|date|.+_date|date_.+|timestamp|dob|dx"
    r"|level|probability(_low|_high)?|p_value"  # the output of an earlier model
    r"|simulated|excluded|complete|script(_(content_)?sha256)?|game_language"
    r"|face_model|gaze_(source|limits|method)|tracker|error"
    r"|filter_\$|unnamed.*|column_\d+"
    r"|screen_((width|height)_(px|mm)|distance_mm)"  # exported; it identifies the site
)
# A column is a leak if its missing rate differs this much between the groups, with p < LEAK_ALPHA.
LEAK_MISSING_RATE_DIFFERENCE = 0.5
LEAK_ALPHA = 0.01
TYPICAL_DISTANCE_COLUMN = "typical_gaze_distance"  # `analyse` computes it from the labels
MIN_UNIQUE_IDS = 10
MIN_RECODED_VALUES = 10  # fewer values can match the labels by chance, as one in each group always does


def find_id_column(table: pd.DataFrame, requested: str | None = None) -> str | None:
    """Return the column `requested`, else one named like an ID, else a first column of distinct texts."""
    if requested:
        return find_column(table, requested)
    first_column = table.iloc[:, 0]
    has_id_values = (
        not pd.api.types.is_numeric_dtype(first_column) and first_column.nunique() >= MIN_UNIQUE_IDS
    )
    return find_matching_column(table, _ID_PATTERNS) or (
        str(first_column.name) if has_id_values and is_text_column(first_column) else None
    )


def find_age_column(table: pd.DataFrame) -> str | None:
    return find_matching_column(table, _AGE_PATTERNS)


def is_in_months(age_column_name: str | None) -> bool:
    return "mo" in normalise_name(age_column_name or "")


def find_group_column(table: pd.DataFrame) -> str | None:
    return find_matching_column(table, _GROUP_PATTERNS)


def find_sex_column(table: pd.DataFrame) -> str | None:
    return find_matching_column(table, _SEX_PATTERNS)


def find_site_column(table: pd.DataFrame) -> str | None:
    return find_matching_column(table, _SITE_PATTERNS)


def find_matching_column(table: pd.DataFrame, patterns: Iterable[str]) -> str | None:
    """Return the first column whose normalised name matches one of `patterns`, tried in order."""
    matches = (
        name for pattern in patterns for name in table.columns if re.fullmatch(pattern, normalise_name(name))
    )
    return next(matches, None)


def normalise_cell(cell: object) -> str:
    """Return the comparison key of a label or item name. Participant IDs use `get_id_key` instead.

    Whole numbers are compared by value, since a spreadsheet turns 007 into 7, and 7 into 7.0.
    """
    return _normalise_text(str(cell))


@lru_cache(maxsize=2**16)
def _normalise_text(text: str) -> str:
    text = text.strip().removesuffix(".")
    integer_match = re.fullmatch(r"(-?)0*(\d+)([.,]0*)?", text)
    return integer_match[1] + integer_match[2] if integer_match else normalise_name(text)


def is_true(cell: object) -> bool:
    return normalise_cell(cell) in ("true", "1", "yes")


def compute_simulated_mask(table: pd.DataFrame) -> pd.Series:
    """Return the mask of the rows whose `simulated` column is true."""
    column = find_matching_column(table, ["simulated"])
    cells = table[column] if column else pd.Series(data=False, index=table.index)
    return cells.isin([cell for cell in cells.unique() if is_true(cell)])


def parse_name_list(names: str | Sequence[str] | None) -> list[str]:
    """Return the unique names in `names`, a sequence or a comma-separated string."""
    parts = names.split(",") if isinstance(names, str) else names or ()
    return list(dict.fromkeys(name.strip() for name in parts if name.strip()))


def select_features(
    table: pd.DataFrame,
    *,
    requested: Sequence[str] | None,
    exclude: Sequence[str],
    reserved: Iterable[str | None],
    allow_label_derived: bool = False,
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the feature columns as floats, and the reason for excluding each other column.

    `reserved` holds the ID and outcome columns, which are not features even if `requested` names them.
    Nor is `TYPICAL_DISTANCE_COLUMN`, unless `allow_label_derived` is set.
    """
    reserved = set(reserved)
    excluded = {find_column(table, name) for name in exclude}
    names = (
        list(dict.fromkeys(find_column(table, name) for name in requested))
        if requested
        else list(table.columns)
    )
    if requested and (conflicts := reserved.intersection(names)):
        raise InputError(f"The column '{conflicts.pop()}' is the ID or the label, so it cannot be a feature.")
    if requested and (consent_columns := [name for name in names if normalise_name(name) in CONSENT_COLUMNS]):
        raise InputError(f"The column '{consent_columns[0]}' records consent, so it cannot be a feature.")
    if requested and not allow_label_derived and TYPICAL_DISTANCE_COLUMN in map(normalise_name, names):
        raise InputError(
            f"'{TYPICAL_DISTANCE_COLUMN}' was computed from the labels, so it cannot be a feature."
        )
    features, exclusion_reasons = {}, {}
    for name in names:
        if name in reserved:
            continue
        reason = (
            "excluded on request"
            if name in excluded
            else None
            if requested
            else _find_non_feature_reason(table[name])
        )
        if reason:
            exclusion_reasons[name] = reason
            continue
        values = parse_finite_column(table, name)
        if values.isna().all():
            exclusion_reasons[name] = "it is empty"
        else:
            features[name] = values
    if not features:
        raise InputError(
            "The table has no numeric column to use as a feature; name the columns in `features`."
        )
    return pd.DataFrame(features), exclusion_reasons


def parse_finite_column(table: pd.DataFrame, name: str) -> pd.Series:
    values = parse_float_column(table, name)
    if (is_infinite := values.abs() > 1e100).any():
        raise InputError(
            f"Line {is_infinite.idxmax()}: the value in column '{name}' is infinite; leave the cell empty."
        )
    return values


def find_label_leaks(features: pd.DataFrame, positive: np.ndarray, labels: np.ndarray) -> dict[str, str]:
    """Return the reason for each column that reveals the label by its missingness or by recoding it."""
    leaks = {}
    missing = features.isna().to_numpy()
    counts = np.array([missing[positive].sum(axis=0), missing[~positive].sum(axis=0)])
    group_sizes = np.array([positive.sum(), (~positive).sum()])
    for column_index in np.flatnonzero(
        np.abs(counts[0] / group_sizes[0] - counts[1] / group_sizes[1]) >= LEAK_MISSING_RATE_DIFFERENCE
    ):
        missing_counts = counts[:, column_index]
        if scipy.stats.fisher_exact([missing_counts, group_sizes - missing_counts]).pvalue < LEAK_ALPHA:
            leaks[features.columns[column_index]] = (
                f"it is missing for {missing_counts[0]} of {group_sizes[0]} in the positive group and "
                f"{missing_counts[1]} of "
                f"{group_sizes[1]} in the other, so its missingness gives the label away"
            )
    recoded = (features.groupby(labels).nunique() <= 1).all() & (features.nunique() > 1)
    recoded &= features.count() >= min(MIN_RECODED_VALUES, len(features) / 2)
    return dict.fromkeys(features.columns[recoded], "it is the label in another coding") | leaks


def format_leak_warnings(leaks: dict[str, str]) -> list[str]:
    """Return one warning for each reason in `leaks`, since a missing stream can affect a hundred columns."""
    messages = []
    for reason in dict.fromkeys(leaks.values()):
        first, *others = (name for name, column_reason in leaks.items() if column_reason == reason)
        suffix = f" The same holds for {format_list(others, 5)}." if others else ""
        messages.append(f"The column '{first}' is refused: {reason}.{suffix}")
    return messages


def _find_non_feature_reason(column: pd.Series) -> str | None:
    delimited_name = re.sub(r"(?<=[a-z])(?=ID$|Id$)|\.", "_", str(column.name))
    if _METADATA_PATTERN.fullmatch(normalise_name(delimited_name)):
        return "it describes the participant or the session"
    if normalise_name(column.name) == TYPICAL_DISTANCE_COLUMN:
        return "it was computed from the labels"
    cells = column.dropna()
    if not pd.api.types.is_numeric_dtype(column):
        return "it holds text" if is_text_column(column) else None
    if len(cells) >= MIN_UNIQUE_IDS and cells.is_unique and (cells.astype(float) % 1 == 0).all():
        consecutive = cells.max() - cells.min() == len(cells) - 1
        if consecutive or cells.is_monotonic_increasing or cells.is_monotonic_decreasing:
            return "it numbers the rows"
    return None


def is_text_column(column: pd.Series) -> bool:
    """Return whether at least half of the cells are not numbers.

    A number with a typo or a unit counts as a number, so that the column is parsed and the cell is reported.
    """
    return column.dropna().astype(str).str.fullmatch(r"\W{0,2}\d[\d.,]* ?\D{0,6}").mean() <= 0.5
