"""Tidy tables: CSV with a data dictionary, and SPSS files with labels."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from candychest_analysis.export.data_dictionary import ColumnDescription, describe_column
from candychest_analysis.export.exporter import Exporter
from candychest_analysis.export.session_tables import SessionTables
from candychest_analysis.irt.bank import ANSWER_EMOTIONS
from candychest_common.normalisation import normalise_name
from candychest_common.tables.reader import write_table
from candychest_recordings.outputs.transaction import OutputTransaction

NO_ANSWER_CODE = 9
SPSS_KEYWORDS = ("all", "and", "by", "eq", "ge", "gt", "le", "lt", "ne", "not", "or", "to", "with")
CATEGORY_LEVELS = {
    "sex": ("female", "male", "other"),
    "task": ("sabotage", "deception"),
    "visitor": ("cooperator", "competitor"),
    "answer": ("open", "locked"),
    "side": ("left", "right"),
}
RECOGNITION_CATEGORY_LEVELS = {"emotion": ANSWER_EMOTIONS, "answer": (*ANSWER_EMOTIONS, "unknown")}
BOOLEAN_COLUMNS = (
    "simulated",
    "complete",
    "correct",
    "lie",
    "scored",
    "first_exposure",
    "left_out",
    "leave_out",
)


class TidyExporter(Exporter):
    """Features, trials, gaze events and annotations each make one table of all sessions."""

    def __init__(self, outputs: OutputTransaction) -> None:
        super().__init__(outputs)
        self._chunks: dict[str, list[pd.DataFrame]] = defaultdict(list)
        self._labels = pd.DataFrame()

    def set_labels(self, labels: pd.DataFrame) -> None:
        """Add the columns of `labels`, which is indexed by participant, to the tables of all sessions."""
        self._labels = labels

    def add_session(self, session_tables: SessionTables) -> None:
        tables = {
            "features": session_tables.build_feature_table(),
            "trials": session_tables.build_trial_table(),
            "annotations": session_tables.build_annotation_table(),
        }
        tables |= {name: table for name, table in session_tables.build_aoi_tables().items() if len(table)}
        if len(responses := session_tables.build_response_table()):
            tables["responses"] = responses
        for name, table in tables.items():
            self._chunks[name].append(table)

    def concatenate_tables(self) -> dict[str, pd.DataFrame]:
        return {
            name: self._join_labels(
                pd.concat([chunk for chunk in chunks if len(chunk)] or chunks[:1], ignore_index=True)
            )
            for name, chunks in self._chunks.items()
        }

    def _join_labels(self, table: pd.DataFrame) -> pd.DataFrame:
        table = table.copy()  # consolidates blocks
        for offset, (name, values) in enumerate(self._labels.items(), 1):
            column = f"label_{name}" if normalise_name(name) in map(normalise_name, table.columns) else name
            table.insert(
                table.columns.get_loc("participant") + offset, column, table["participant"].map(values)
            )
        return table

    def describe_column(self, table_name: str, column: str) -> ColumnDescription:
        if table_name in self._chunks and not any(column in chunk for chunk in self._chunks[table_name]):
            return ColumnDescription("", "A column of the label table")
        return describe_column(table_name, column)


class CsvExporter(TidyExporter):
    def __init__(self, outputs: OutputTransaction) -> None:
        super().__init__(outputs)
        self._written_columns: dict[tuple[str, str], None] = {}

    def add_session(self, session_tables: SessionTables) -> None:
        session = session_tables.session
        markers = [
            (time_s, kind, json.dumps(fields, ensure_ascii=False))
            for time_s, kind, fields in session_tables.markers
        ]
        streams = {
            "gaze": session_tables.build_gaze_sample_table(),
            "mouse": session.mouse.astype({"pressed": int}),
            "markers": pd.DataFrame(markers, columns=["time_s", "kind", "fields"]),
            **{f"outside_{name}": session.stream(name) for name in session_tables.external_streams},
        }
        webcam_gaze = session_tables.analysis.webcam_gaze
        if webcam_gaze and not webcam_gaze.failure:
            streams["webcam_gaze"] = webcam_gaze.samples.assign(gaze_source="webcam")
        if session_tables.analysis.faces is not None:
            streams["face"] = session_tables.analysis.faces.drop(columns="source")
        for stream, table in streams.items():
            if len(table):
                table = session_tables.add_left_out_column(table.round({"time_s": 6}))
                self._write_table(table, stream, f"samples/{session_tables.name}_{stream}.csv")
        super().add_session(session_tables)

    def write_shared_files(self) -> None:
        for name, table in self.concatenate_tables().items():
            self._write_table(table, name, f"{name}.csv")
        rows = [
            {"table": table, "column": column, **self.describe_column(table, column)._asdict()}
            for table, column in self._written_columns
        ]
        write_table(pd.DataFrame(rows), self.create_file("data_dictionary.csv"))

    def _write_table(self, table: pd.DataFrame, table_name: str, filename: str) -> None:
        write_table(table, self.create_file(filename, key_column="session"))
        self._written_columns |= {(table_name, column): None for column in table.columns}


class SpssExporter(TidyExporter):
    def write_shared_files(self) -> None:
        import pyreadstat

        for name, table in self.concatenate_tables().items():
            if table.empty:
                continue
            value_labels: dict[str, dict[float, str]] = {
                column: {0: "no", 1: "yes"} for column in BOOLEAN_COLUMNS if column in table
            }
            levels = CATEGORY_LEVELS | RECOGNITION_CATEGORY_LEVELS if name == "responses" else CATEGORY_LEVELS
            if name == "trial_aois":  # its fields vary between experiments, so they stay text
                levels, value_labels = (
                    {},
                    {"simulated": value_labels["simulated"], "left_out": value_labels["left_out"]},
                )
            for column in levels.keys() & set(table.columns):
                value_labels[column] = dict(enumerate(levels[column], 1))
                table[column] = table[column].map(
                    {level: code for code, level in value_labels[column].items()}
                )
            answer_columns = [column for column in ("answer", "side", "correct") if column in value_labels]
            for column in answer_columns:
                table[column] = table[column].fillna(NO_ANSWER_CODE)
                value_labels[column][NO_ANSWER_CODE] = "no answer"
            numeric_columns = [*value_labels, *table.select_dtypes("number")]
            table = table.astype(dict.fromkeys(numeric_columns, float))
            text_columns = table.columns.difference(numeric_columns)
            table[text_columns] = table[text_columns].astype(object).fillna("").map(str).astype(object)
            integer_columns = [
                column for column in numeric_columns if table[column].dropna().mod(1).eq(0).all()
            ]
            names = _build_variable_names(table.columns)
            pyreadstat.write_sav(
                table.rename(columns=names),
                str(self.create_file(f"{name}.sav", key_column="session")),
                file_label=f"Candy Chest {name}",
                column_labels=[
                    _format_variable_label(self.describe_column(name, column)) for column in table.columns
                ],
                variable_value_labels=value_labels,
                missing_ranges={column: [NO_ANSWER_CODE] for column in answer_columns},
                variable_measure={
                    names[column]: "nominal" if column in value_labels else "scale"
                    for column in numeric_columns
                },
                variable_format={
                    names[column]: "F8.0" if column in integer_columns else "F10.4"
                    for column in numeric_columns
                },
            )


def _build_variable_names(columns: Iterable[str]) -> dict[str, str]:
    """Return a valid SPSS name for each of `columns`, of which labels and trial fields come from users."""
    names: dict[str, str] = {}
    for index, column in enumerate(columns, 1):
        name = re.sub(r"\W+", "_", column, flags=re.ASCII).strip("_")[:55]
        is_taken = name.lower() in (*SPSS_KEYWORDS, *map(str.lower, names.values()))
        names[column] = name if name[:1].isalpha() and not is_taken else f"v{index}_{name}".rstrip("_")
    return names


def _format_variable_label(column_description: ColumnDescription) -> str:
    """Return the column's description, truncated to SPSS's limit of 255 bytes."""
    unit, description, _ = column_description
    label = re.sub(r"\.$", "", description) + (f" ({unit})" if unit else "")
    return label.encode()[:255].decode(errors="ignore")
