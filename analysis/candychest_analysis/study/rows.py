"""The rows that a study analyses, from a user's table or from sessions, joined to their participants."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from candychest_analysis.parallel import map_sessions
from candychest_analysis.study import input_files
from candychest_analysis.study.comparison import DesignOptions
from candychest_analysis.study.input_files import RecordingMetadata
from candychest_analysis.study.participants import ParticipantTable, build_participant_table
from candychest_analysis.study.user_table import build_table_participants, select_table_rows
from candychest_analysis.tables.columns import (
    find_age_column,
    find_sex_column,
    is_text_column,
    parse_finite_column,
)
from candychest_analysis.tables.labels import LabelTable, read_label_table, validate_not_consent
from candychest_analysis.tables.row_filter import select_rows
from candychest_analysis.tables.spelling import unify_spelling
from candychest_common.errors import InputError, format_list, format_suggestion
from candychest_common.normalisation import normalise_name
from candychest_common.participant_ids import get_id_key
from candychest_common.tables.missing_values import MissingValuesInput, parse_missing_values
from candychest_common.tables.suffixes import is_table_file
from candychest_recordings.discovery import find_sessions
from candychest_recordings.session import Session, open_session

ALL_PARTICIPANTS = "all"
SESSION_COLUMNS = ("visit", "age_months", "sex", "script")

# Takes a session and the worker count for its video. `attrs["models"]` of the result names the face models.
type SessionRowReader = Callable[[Session, int | None], pd.DataFrame]


@dataclass(frozen=True)
class StudyInputs:
    paths: Sequence[Path]
    labels: str | Path | None
    subject: str | None
    design: DesignOptions
    missing_values: MissingValuesInput
    workers: int | None
    scheduler: str | None


@dataclass
class StudyRows:
    table: pd.DataFrame  # without the ID column
    entries: pd.Series  # for each row of `table`, its row in `participant_table`
    participant_table: ParticipantTable
    labels: LabelTable | None
    is_from_sessions: bool

    @property
    def participants(self) -> pd.Series:
        return self.entries.map(self.participant_table.rows["participant"]).rename("participant")

    @property
    def groups(self) -> pd.Series | None:
        column = self.participant_table.group_column
        return self.entries.map(self.participant_table.groups).rename(column) if column else None

    def get_column(self, name: str, *, parameter: str) -> pd.Series:
        """Return the column `name` of the label table, or else of `table`, with a cell for each row."""
        validate_not_consent(parameter, [name])
        if self.labels and (column := find_optional_column(self.labels.rows, name)):
            labels = self.labels
            if not is_text_column(labels.rows[column]):  # parsed here, so that an error names its line
                parsed = labels.rows.assign(**{column: parse_finite_column(labels.rows, column)})
                labels = replace(labels, rows=parsed)
            return self.participants.map(get_id_key).map(labels.get_participant_values(column)).rename(column)
        if column := find_optional_column(self.table, name):
            return self.table[column]
        choices = [*(self.labels.rows.columns if self.labels else ()), *self.table.columns]
        raise InputError(
            f"`{parameter}` names the unknown column '{name}'; {format_suggestion(name, choices)}"
        )

    def get_numeric_column(self, name: str, *, parameter: str) -> pd.Series:
        column = self.get_column(name, parameter=parameter)
        return parse_finite_column(column.to_frame(), str(column.name)).rename(column.name)

    def get_covariate(self, name: str) -> pd.Series:
        """Return a column of numbers as floats, and a column of text, such as sex, as labels."""
        column = self.get_column(name, parameter="covariate")
        if is_text_column(column):
            return unify_spelling(column)
        return self.get_numeric_column(name, parameter="covariate")

    def keep_rows(self, is_kept: pd.Series, reason: str) -> None:
        """Drop the other rows, and exclude for `reason` each participant or session that has none left."""
        remaining = self.entries[is_kept]
        self.participant_table.exclude(self.participant_table.included.difference(remaining), reason)
        self.table, self.entries = self.table[is_kept], remaining
        self.participant_table.validate_not_empty()

    def split_by_group(self) -> dict[str, pd.Index]:
        """Return the row labels of each group, or of `ALL_PARTICIPANTS` if there are no groups."""
        groups = self.groups
        return {ALL_PARTICIPANTS: self.table.index} if groups is None else dict(groups.groupby(groups).groups)


def find_optional_column(table: pd.DataFrame, name: str) -> str | None:
    """Return the column `name`, in any spelling. "age" and "sex" also match their usual variants."""
    key = normalise_name(name)
    find_variant = {"age": find_age_column, "sex": find_sex_column}.get(key)
    matches = (column for column in table.columns if normalise_name(column) == key)
    return next(matches, None) or (find_variant(table) if find_variant else None)


def load_study_rows(inputs: StudyInputs, read_rows: SessionRowReader, *, all_visits: bool) -> StudyRows:
    """Load one table, or apply `read_rows` to sessions: each child's first, or each visit if `all_visits`."""
    read_user_table = partial(read_label_table, missing_values=parse_missing_values(inputs.missing_values))
    labels = read_user_table(inputs.labels, subject=inputs.subject) if inputs.labels else None
    if any(map(is_table_file, inputs.paths)):
        if len(inputs.paths) > 1:
            raise InputError(f"Pass one table, or sessions; not {format_list(map(str, inputs.paths), 4)}.")
        selection = select_table_rows(read_user_table(inputs.paths[0], subject=inputs.subject), inputs.design)
        table = selection.table.rows.drop(columns=selection.table.id_column)
        participant_table, entries = build_table_participants(selection, labels, table[[]])
        rows = StudyRows(table, entries, participant_table, labels, is_from_sessions=False)
    else:
        rows = _load_session_rows(inputs, labels, read_rows, all_visits=all_visits)
    rows.keep_rows(rows.entries.isin(rows.participant_table.included), "no values")
    return rows


def _load_session_rows(
    inputs: StudyInputs, labels: LabelTable | None, read_rows: SessionRowReader, *, all_visits: bool
) -> StudyRows:
    paths = find_sessions(inputs.paths)
    results = map_sessions(
        partial(_read_session, read_rows), paths, workers=inputs.workers, scheduler=inputs.scheduler
    )
    metadata: list[RecordingMetadata] = [
        {"recording": str(path), **result["metadata"]}
        if "metadata" in result
        else {
            "recording": str(path),
            "error": result["error"],
            "sources": [input_files.create_error_source(path)],
        }
        for path, result in zip(paths, results, strict=True)
    ]
    tables = {entry: result["rows"] for entry, result in enumerate(results) if len(result.get("rows", ()))}
    table = pd.concat(tables) if tables else pd.DataFrame()
    entries = pd.Series(table.index.get_level_values(0))
    table = table.reset_index(drop=True)
    design = inputs.design
    row_filters = [each for each in design.filters if labels is None or each.has_column_in(table)]
    participant_table = build_participant_table(
        metadata,
        labels,
        replace(design, filters=tuple(each for each in design.filters if each not in row_filters)),
    )
    rows = StudyRows(table, entries, participant_table, labels, is_from_sessions=True)
    rows.keep_rows(pd.Series(data=True, index=table.index), "no values")
    selected, notes = select_rows(table, row_filters)
    rows.keep_rows(pd.Series(table.index.isin(selected.index)), "no row meets the conditions")
    participant_table.add_selection_notes(notes)
    participant_table.exclude_duplicate_recordings(per_visit=all_visits)
    return rows


def _read_session(read_rows: SessionRowReader, path: Path, workers: int | None) -> dict[str, Any]:
    with open_session(path) as session:
        metadata = input_files.build_session_metadata(session, needs_video=False)
        if metadata["excluded"]:
            return {"metadata": metadata}
        rows = read_rows(session, workers)
        metadata["frames"] = len(session.draw_lists.flip_times_s)
        if models := rows.attrs.get("models"):
            metadata["models"] = models
        metadata["gaze_source"] = rows.attrs.get("gaze_source")
        columns = pd.DataFrame({name: metadata.get(name) for name in SESSION_COLUMNS}, index=rows.index)
        return {"metadata": metadata, "rows": pd.concat([rows, columns], axis="columns")}
