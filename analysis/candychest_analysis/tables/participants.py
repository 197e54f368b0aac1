"""Participants in tables: ID matching, label joins, and the reduction to one row for each participant."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from candychest_analysis.statistics.cross_validation import Dataset
from candychest_analysis.tables.columns import find_id_column, find_matching_column, normalise_cell
from candychest_common.errors import InputError, format_list, format_suggestion
from candychest_common.normalisation import normalise_name
from candychest_common.participant_ids import describe_near_matches, get_id_key
from candychest_common.tables.missing_values import MissingValues, apply_missing_values
from candychest_common.tables.reader import find_column, read_table
from candychest_common.tables.source import get_table_source, set_column_sources

MIN_GROUP_SIZE = 5
ID_COLUMNS = ("participant", "participant_id", "subject", "child", "id")  # always read as text
# A whole number, with the zero fraction that a spreadsheet may append.
_NUMERIC_ID_PATTERN = re.compile(r"(?P<padding>0*)(?P<number>[0-9]+)(?:[.,]0*)?")


@dataclass(frozen=True)
class IdMatches:
    keys: dict[str, str]  # from the `get_id_key` of each matched ID to that of its match
    warnings: list[str]  # name the IDs that match only as numbers, and the near matches


def match_participant_ids(
    ids: Iterable[object],
    other_ids: Iterable[object],
    *,
    ids_from_table: bool = True,
    other_ids_from_table: bool = True,
) -> IdMatches:
    """Return the matches of `ids` among `other_ids`: those that are equal apart from letter case.

    A spreadsheet turns 007 into 7, and 7 into 7.0. So an unpadded number that was read from a table also
    matches another spelling of that number, if each side has only one spelling of it.
    """
    spellings, other_spellings = get_id_spellings(ids), get_id_spellings(other_ids)
    numeric_matches = {}
    other_keys_by_number = _group_keys_by_number(other_spellings)
    for number, keys in _group_keys_by_number(spellings).items():
        match keys, other_keys_by_number.get(number):
            case [key], [other_key] if key != other_key and (
                (ids_from_table and _may_be_reformatted(key, other_key))
                or (other_ids_from_table and _may_be_reformatted(other_key, key))
            ):
                numeric_matches[key] = other_key
    unmatched_spellings = (spellings[key] for key in spellings if key not in numeric_matches)
    warnings = describe_near_matches([*unmatched_spellings, *other_spellings.values()])
    if numeric_matches:
        pairs = (f"{spellings[key]} = {other_spellings[other]}" for key, other in numeric_matches.items())
        warnings.append(
            f"These IDs were matched as numbers, as spreadsheets drop leading zeros: {format_list(pairs)}. "
            "If they are different participants, correct the table."
        )
    return IdMatches({key: key for key in spellings if key in other_spellings} | numeric_matches, warnings)


def get_id_spellings(ids: Iterable[object]) -> dict[str, str]:
    """Return the first spelling of each participant among `ids`, by `get_id_key`."""
    spellings: dict[str, str] = {}
    for participant_id in dict.fromkeys(map(str, ids)):
        spellings.setdefault(get_id_key(participant_id), participant_id)
    return spellings


def _group_keys_by_number(keys: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for key in keys:
        if match := _NUMERIC_ID_PATTERN.fullmatch(key):
            groups[match["number"]].append(key)
    return groups


def _may_be_reformatted(key: str, original_key: str) -> bool:
    """Return whether a spreadsheet may have turned `original_key` into `key`, which is the same number."""
    match = _NUMERIC_ID_PATTERN.fullmatch(key)
    return bool(match and not match["padding"] and original_key.isdigit())


def read_participant_table(
    path: str | Path,
    *,
    label: str | None,
    participant: str | None,
    missing_values: MissingValues | None = None,
) -> pd.DataFrame:
    """Read a user's table, with the ID column and the `label` column as text."""
    required_columns = [label] if label else []
    text_columns = [*([participant] if participant else ID_COLUMNS), *required_columns]
    read = partial(
        read_table,
        path,
        required_columns=required_columns,
        extra_na_values=missing_values.texts if missing_values else (),
    )
    table = read(text_columns=text_columns)
    id_column = participant if participant in table else _find_label_id_column(table, label)
    if id_column and pd.api.types.is_numeric_dtype(table[id_column]):
        # Its name was not known in advance, and as numbers 007 and 7 would be one participant.
        table = read(text_columns=[*text_columns, id_column])
    table = table.copy()  # consolidates the blocks, or pandas warns of fragmentation
    return apply_missing_values(table, missing_values) if missing_values else table


def _find_label_id_column(table: pd.DataFrame, label: str | None, requested: str | None = None) -> str | None:
    """Return the ID column. In a table of two columns, it is by default the one that is not `label`."""
    column = find_id_column(table, requested)
    if column is None and label and len(table.columns) == 2:
        return str(table.columns.drop(find_column(table, label))[0])
    return column


def compute_participant_keys(table: pd.DataFrame, column: str | None) -> pd.Series:
    """Return the `get_id_key` of each row's ID. Without `column`, each row is another participant."""
    if column is None:
        return pd.Series(np.arange(len(table)), index=table.index)
    if table[column].isna().any():
        source = get_table_source(table)
        raise InputError(f"{source}, line {table[column].isna().idxmax()}: the ID in '{column}' is missing.")
    return table[column].map({cell: get_id_key(cell) for cell in table[column].unique()})


def sort_by_visit(table: pd.DataFrame) -> pd.DataFrame:
    visit_column = find_matching_column(table, ["visit"])
    return table.sort_values(visit_column, kind="stable") if visit_column else table


def aggregate_by_participant(cells: pd.Series, keys: pd.Series, ids: pd.Series) -> pd.Series:
    """Return each participant's value of `cells`, indexed by key.

    Raise InputError, naming the `ids` of the rows, if a participant's rows disagree.
    """
    normalised = cells.map({cell: normalise_cell(cell) for cell in cells.dropna().unique()})
    if (inconsistent := normalised.groupby(keys).transform("nunique") > 1).any():
        raise InputError(
            f"'{cells.name}' differs between the rows of {format_list(ids[inconsistent].unique())}; "
            "each participant must have one value."
        )
    return cells.groupby(keys).first()


def join_labels(
    table: pd.DataFrame,
    labels: pd.DataFrame,
    *,
    label: str,
    participant: str | None,
    ids_from_table: bool = True,
    extra_columns: Sequence[str] = (),
) -> tuple[pd.DataFrame, list[str]]:
    """Return `table` with `label` and the `extra_columns` of `labels`, joined by ID, and warnings.

    `ids_from_table` is False if `table` was built from sessions, whose IDs no spreadsheet has changed.
    """
    labels_source = get_table_source(labels)
    use_name_in_labels = participant and normalise_name(participant) in map(normalise_name, labels.columns)
    use_name_in_table = participant and (
        not use_name_in_labels or normalise_name(participant) in map(normalise_name, table.columns)
    )
    table_id_column = find_id_column(table, participant if use_name_in_table else None)
    labels_id_column = _find_label_id_column(labels, label, participant if use_name_in_labels else None)
    if table_id_column is None or labels_id_column is None:
        source = labels_source if table_id_column else get_table_source(table)
        raise InputError(f"{source} has no ID column; call it 'participant', or name it with `participant`.")
    # An unreadable session has no ID. It keeps its row, so that its error is reported.
    keys, label_keys = (
        compute_participant_keys(table.dropna(subset=table_id_column), table_id_column),
        compute_participant_keys(labels, labels_id_column),
    )
    matches = match_participant_ids(
        table[table_id_column].dropna().unique(), labels[labels_id_column], ids_from_table=ids_from_table
    )
    keys = keys.map(matches.keys)
    if not matches.keys:
        raise InputError(
            f"No ID in {labels_source} ({format_list(labels[labels_id_column], 3)}) is in the data "
            f"({format_list(table[table_id_column], 3)})."
        )
    mismatches = {
        f"Listed more than once in {labels_source}": labels[labels_id_column][label_keys.duplicated()],
        f"Listed in {labels_source}, but without data": labels[labels_id_column][~label_keys.isin(keys)],
    }
    joined_names = set(map(normalise_name, [label, *extra_columns]))
    joined = table.drop(columns=[name for name in table.columns if normalise_name(name) in joined_names])
    for name in (label, *extra_columns):
        joined[name] = keys.map(aggregate_by_participant(labels[name], label_keys, labels[labels_id_column]))
    set_column_sources(joined, (label, *extra_columns), labels_source)
    warnings = [
        f"{description}: {format_list(ids.unique())}." for description, ids in mismatches.items() if len(ids)
    ]
    return joined, [*warnings, *matches.warnings]


def select_labelled_rows(
    table: pd.DataFrame, label: str, id_column: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows of the participants with a `label`, copied to each of their rows, and warnings."""
    keys = compute_participant_keys(table, id_column)
    names = (
        table[id_column]
        if id_column
        else pd.Series([f"line {line}" for line in table.index], index=table.index)
    )
    table = table.assign(**{label: keys.map(aggregate_by_participant(table[label], keys, names))})
    unlabelled = table[label].isna()
    if unlabelled.all():
        raise InputError(f"The column '{label}' is empty.")
    warnings = (
        [f"Left out, with no '{label}': {format_list(names[unlabelled].unique())}."]
        if unlabelled.any()
        else []
    )
    return table[~unlabelled], warnings


def match_label(table: pd.DataFrame, label: str, value: object) -> pd.Series:
    """Return the mask of the rows whose `label` is `value`, or one of its comma-separated values."""
    cells = table[find_column(table, label)]
    keys = cells.map(normalise_cell)
    values = [value] if normalise_cell(value) in keys.to_numpy() else str(value).split(",")
    for label_value in values:
        if normalise_cell(label_value) not in keys.to_numpy():
            raise InputError(
                f"Nobody has '{label_value}' in '{label}'; "
                f"{format_suggestion(str(label_value), cells.dropna().unique())}"
            )
    return keys.isin([normalise_cell(label_value) for label_value in values])


def select_two_groups(
    table: pd.DataFrame, label: str, *, positive: object, negative: object | None
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the rows of the two groups, and the mask of positives. `negative=None` selects all others."""
    is_positive = match_label(table, label, positive)
    is_negative = ~is_positive if negative is None else match_label(table, label, negative)
    if (is_positive & is_negative).any():
        raise InputError("`positive` and `negative` name the same group.")
    if not is_negative.any():
        raise InputError(f"'{label}' has only one class, '{positive}'; two groups are needed.")
    return table[is_positive | is_negative], is_positive[is_positive | is_negative]


def validate_group_sizes(positive: np.ndarray, names: Sequence[str]) -> None:
    for name, size in zip(names, (positive.sum(), (~positive).sum()), strict=True):
        if size < MIN_GROUP_SIZE:
            raise InputError(
                f"The group '{name}' has {size} with enough data; at least {MIN_GROUP_SIZE} are needed."
            )


def find_first_rows(keys: pd.Series) -> pd.Index:
    """Return the index of each participant's first row, ordered by key.

    The order decides the folds, so it depends neither on the order of the rows nor on leading zeros.
    """
    first_keys = keys.drop_duplicates().sort_values()
    if pd.api.types.is_numeric_dtype(first_keys):
        return first_keys.index
    return first_keys.map(normalise_cell).sort_values(kind="stable").index


def build_dataset(features: pd.DataFrame, outcome: pd.Series, keys: pd.Series) -> Dataset:
    """Return a Dataset of the rows in the index of `keys`, with one row for each participant."""
    first_index = find_first_rows(keys)
    return Dataset(
        features.loc[keys.index].groupby(keys).mean().loc[keys[first_index]].to_numpy(float),
        features.loc[first_index].to_numpy(float),
        outcome.loc[first_index].to_numpy()[:, None],
    )
