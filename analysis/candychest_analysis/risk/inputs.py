"""The input of the risk commands: a feature table, and the source of each row for the output record."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from candychest_analysis.gaze.typical_distance import PATH_COLUMN
from candychest_analysis.tables.columns import (
    find_age_column,
    find_id_column,
    find_sex_column,
    find_site_column,
)
from candychest_analysis.tables.participants import join_labels, read_participant_table
from candychest_common.errors import InputError
from candychest_common.normalisation import normalise_name
from candychest_common.tables.missing_values import MissingValues, apply_missing_values
from candychest_recordings.discovery import is_session_file
from candychest_recordings.outputs.sources import DataSource

type RiskSource = str | Path | Sequence[str | Path]  # a table, or sessions and directories of them


@dataclass(frozen=True)
class RiskInput:
    table: pd.DataFrame
    participant: str | None = None  # the ID column of `table` that the user named
    file_source: DataSource | None = None  # None if `table` was built from sessions
    session_sources: Mapping[Hashable, DataSource] = field(default_factory=dict)  # by row index
    warnings: list[str] = field(default_factory=list)

    @property
    def is_table_file(self) -> bool:
        return self.file_source is not None

    def list_unreadable_sessions(self) -> list[dict[str, str]]:
        if self.is_table_file:
            return []
        return self.table.loc[self.table["error"].notna(), ["session", "error"]].to_dict("records")

    def get_row_sources(self, index: Iterable[Hashable], ids: Iterable[str | None]) -> list[DataSource]:
        """Return the source of each row in `index`. `ids` are the participant IDs of those rows."""
        if self.file_source is None:
            return [self.session_sources[row] for row in index]
        return [self.file_source.with_participant(each) if each else self.file_source for each in ids]


def read_risk_input(
    source: RiskSource,
    *,
    participant: str | None,
    label: str | None = None,
    labels: str | Path | None = None,
    missing_values: MissingValues | None = None,
    label_columns: Sequence[str] = (),
    with_gaze_paths: bool = False,
) -> RiskInput:
    """Read the table or the sessions in `source`, and join the column `label` of the table `labels`.

    Its `label_columns` are joined too, as are site, age and sex if `source` lacks them. With
    `with_gaze_paths`, a table of sessions gets their gaze paths, for the distance from typical gaze.
    """
    # Read first, so that an error in it is raised before every video has been analysed.
    label_table = (
        read_participant_table(
            labels,
            label=label,
            participant=participant,
            missing_values=MissingValues(
                texts=missing_values.texts if missing_values else (), reject_undeclared=False
            ),
        )
        if labels
        else None
    )
    paths = [Path(source)] if isinstance(source, str | Path) else list(map(Path, source))
    if not paths:
        raise InputError("`source` is empty; pass a table, or sessions.")
    if len(paths) == 1 and not (paths[0].is_dir() or is_session_file(paths[0])):
        table = read_participant_table(
            paths[0], label=None if labels else label, participant=participant, missing_values=missing_values
        )
        risk_input = RiskInput(table, participant, file_source=DataSource.from_file(paths[0]))
    elif label and not labels:
        raise InputError("Sessions hold no labels; pass a table of them as `labels`.")
    else:
        risk_input = _read_sessions(paths, with_gaze_paths=with_gaze_paths)
    if label_table is None or not label:
        return risk_input
    extra_columns = _select_extra_columns(risk_input.table, label_table.drop(columns=label), label_columns)
    if missing_values and extra_columns:
        label_table[extra_columns] = apply_missing_values(label_table[extra_columns], missing_values)
    table, warnings = join_labels(
        risk_input.table,
        label_table,
        label=label,
        participant=participant,
        ids_from_table=risk_input.is_table_file,
        extra_columns=extra_columns,
    )
    return replace(risk_input, table=table, warnings=warnings)


def _select_extra_columns(table: pd.DataFrame, labels: pd.DataFrame, requested: Sequence[str]) -> list[str]:
    names = [name for name in labels if normalise_name(name) in map(normalise_name, requested)]
    id_column = find_id_column(labels)
    has_unique_ids = id_column is None or labels[id_column].is_unique  # else the age may differ by visit
    for find_column in (find_site_column, find_sex_column, *([find_age_column] if has_unique_ids else [])):
        own_column, name = find_column(table), find_column(labels)
        if name and name != id_column and own_column is None:
            names.append(name)
    return list(dict.fromkeys(names))


def _read_sessions(paths: list[Path], *, with_gaze_paths: bool) -> RiskInput:
    # Imported late, since a table needs none of the feature extraction.
    from candychest_analysis.features.cohort import build_feature_table, compute_session_rows

    rows = compute_session_rows(paths, with_gaze_paths=with_gaze_paths)
    sources = [row.get("source") or DataSource.from_unreadable_session(Path(row["session"])) for row in rows]
    table = build_feature_table(rows)
    if with_gaze_paths:
        table[PATH_COLUMN] = [row.get(PATH_COLUMN) for row in rows]
    return RiskInput(table, session_sources=dict(enumerate(sources)))
