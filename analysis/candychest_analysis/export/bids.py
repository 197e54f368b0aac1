"""A BIDS data set of behaviour: events, trials, and eye tracking as physiological recordings."""

import gzip
import json
import re
import unicodedata
from collections import Counter, defaultdict
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from candychest_analysis.export.data_dictionary import describe_column
from candychest_analysis.export.exporter import Exporter
from candychest_analysis.export.session_tables import SessionTables
from candychest_analysis.gaze.sampling import estimate_tracked_period
from candychest_common.errors import InputError
from candychest_common.files import write_text
from candychest_common.participant_ids import get_id_key
from candychest_common.serialisation import convert_to_json_types
from candychest_common.tables.reader import escape_table_formulas
from candychest_recordings.identity import SessionIdentity, find_conflict
from candychest_recordings.outputs.transaction import OutputTransaction

BIDS_VERSION = "1.11.0"
TASK_LABEL = "candychest"
EYE_RECORDINGS = {"eye1": ("cyclopean", ""), "eye2": ("left", "left_"), "eye3": ("right", "right_")}
EVENT_FIELDS = ["scene", "trial", "exposure", "answer", "response_time_s"]
README_TEXT = """\
Children played Candy Chest, a game of sabotage and deception, while gaze and mouse were recorded.

All times are seconds from the start of a session, on one clock. The events files hold every marker of the
game, and the beh files one row for each exposure of a trial. There is no video. A participant whose column
`simulated` is 1 is no real child.
"""


class BidsExporter(Exporter):
    def __init__(self, outputs: OutputTransaction) -> None:
        super().__init__(outputs)
        self._participants: dict[str, dict[str, Any]] = {}
        self._identities: dict[str, list[SessionIdentity]] = defaultdict(list)  # by lower-case label
        self._run_counts: Counter[tuple[str, int]] = Counter()

    def add_session(self, session_tables: SessionTables) -> None:
        session, participant = session_tables.session, session_tables.session.participant
        identity = SessionIdentity(session.path, session.header, participant, session.consent)
        others = self._identities[_format_label(participant.id).casefold()]
        if not _format_label(participant.id) or any(
            get_id_key(other.participant.id) != get_id_key(participant.id) for other in others
        ):
            raise InputError(
                f"BIDS labels hold only a-z and 0-9, so '{participant.id}' has none of its own; "
                "amend that ID."
            )
        if conflict := find_conflict([*others, identity]):
            raise InputError(f"{conflict} BIDS would merge them; correct one with `amend()`.")
        others.append(identity)
        label = self._get_label(session_tables)
        self._run_counts[label, participant.visit] += 1
        subject, visit = f"sub-{label}", f"ses-{participant.visit}"
        run_number = self._run_counts[label, participant.visit]
        stem = f"{subject}/{visit}/beh/{subject}_{visit}_task-{TASK_LABEL}_run-{run_number}"
        self._write_events(session_tables, stem)
        trials = session_tables.build_trial_table().drop(columns=[*session_tables.identifiers, "simulated"])
        if len(trials):
            self._write_tsv(trials, f"{stem}_beh.tsv")
            self._write_json(
                {"TaskName": TASK_LABEL, **_describe_columns("trials", trials)}, f"{stem}_beh.json"
            )
        for recording, (eye, prefix) in EYE_RECORDINGS.items():
            if session.gaze[f"{prefix}x_px"].notna().any():
                self._write_eye_recording(session_tables, f"{stem}_recording-{recording}_physio", eye, prefix)
        age_years = None if participant.age_months is None else round(participant.age_months / 12, 2)
        first_visit = {"age": age_years, "sex": participant.sex, "simulated": int(session.simulated)}
        self._participants.setdefault(subject, {"participant_id": subject, **first_visit})

    def get_row_key(self, session_tables: SessionTables) -> str:
        return f"sub-{self._get_label(session_tables)}"

    def write_shared_files(self) -> None:
        generator = {"Name": "Candy Chest", "Version": version("candychest")}
        description = {
            "Name": "Candy Chest",
            "BIDSVersion": BIDS_VERSION,
            "DatasetType": "raw",
            "GeneratedBy": [generator],
        }
        self._write_json(description, "dataset_description.json")
        write_text(self.create_file("README"), README_TEXT)
        self._write_tsv(pd.DataFrame(self._participants.values()), "participants.tsv")
        columns = {
            "age": {"Description": "Age at the first exported visit", "Units": "year"},
            "simulated": {"Description": describe_column("", "simulated").meaning},
        }
        self._write_json(columns, "participants.json")

    def _get_label(self, session_tables: SessionTables) -> str:
        """Return the participant's label, in the letter case of their first session."""
        first = self._identities[_format_label(session_tables.session.participant.id).casefold()][0]
        return _format_label(first.participant.id)

    def _write_events(self, session_tables: SessionTables, stem: str) -> None:
        rows = [
            {"onset": time_s, "duration": fields.get("duration_s", 0), "trial_type": kind}
            | {name: fields.get(name) for name in EVENT_FIELDS}
            | {"fields": json.dumps(fields).replace('"', "'")}
            for time_s, kind, fields in session_tables.markers
        ]
        rows += [
            {"onset": annotation.start_s, "duration": annotation.end_s - annotation.start_s}
            | {"trial_type": "left_out" if annotation.leave_out else "annotation", "fields": annotation.code}
            for annotation in session_tables.annotations
        ]
        events = pd.DataFrame(rows, columns=["onset", "duration", "trial_type", *EVENT_FIELDS, "fields"])
        events = events.astype({"trial": "Int64", "exposure": "Int64"}).sort_values("onset", kind="stable")
        self._write_tsv(events.round(6), f"{stem}_events.tsv")
        screen = session_tables.session.header.screen
        presentation = {
            "ScreenDistance": screen.distance_mm / 1000,
            "ScreenOrigin": ["top", "left"],
            "ScreenResolution": [screen.width_px, screen.height_px],
            "ScreenSize": [screen.width_mm / 1000, screen.height_mm / 1000],
            "SoftwareName": "Candy Chest",
            "SoftwareVersion": session_tables.session.header.software["candychest"],
        }
        sidecar = {
            "TaskName": TASK_LABEL,
            "StimulusPresentation": presentation,
            **_describe_columns("trials", events[EVENT_FIELDS]),
        }
        sidecar["fields"] = {"Description": "All of a marker's fields, or an annotation's code"}
        self._write_json(sidecar, f"{stem}_events.json")

    def _write_eye_recording(self, session_tables: SessionTables, stem: str, eye: str, prefix: str) -> None:
        session = session_tables.session
        gaze = session.gaze
        table = pd.DataFrame(
            {
                "timestamp": gaze["time_s"].round(6),
                "x_coordinate": gaze[f"{prefix}x_px"],
                "y_coordinate": gaze[f"{prefix}y_px"],
            }
        )
        period_s = estimate_tracked_period(
            gaze["time_s"].to_numpy(), gaze["x_px"].notna().to_numpy()
        ).period_s
        sidecar: dict[str, Any] = {
            "TaskName": TASK_LABEL,
            "SamplingFrequency": round(1 / period_s, 3) if period_s > 0 else 1,
            "StartTime": table["timestamp"].iloc[0],
            "PhysioType": "eyetrack",
            "RecordedEye": eye,
            "SampleCoordinateSystem": "gaze-on-screen",
            "timestamp": {"Description": describe_column("gaze", "time_s").meaning, "Units": "s"},
            "x_coordinate": {"Description": describe_column("gaze", "x_px").meaning, "Units": "pixel"},
            "y_coordinate": {"Description": describe_column("gaze", "y_px").meaning, "Units": "pixel"},
        }
        if prefix and gaze[f"{prefix}pupil_mm"].notna().any():
            table["pupil_size"] = gaze[f"{prefix}pupil_mm"]
            sidecar["pupil_size"] = {"Description": "The pupil's diameter", "Units": "mm"}
        if passed_calibrations := [
            calibration for calibration in session.summary["calibrations"] if calibration.get("passed")
        ]:
            sidecar["AverageCalibrationError"] = np.mean(
                [calibration["accuracy_deg"] for calibration in passed_calibrations]
            )
        self._write_json({**sidecar, "Columns": list(table.columns)}, f"{stem}.json")
        import polars as pl  # several times as fast as pandas, which repays its import

        samples = pl.DataFrame({name: table[name].to_numpy() for name in table.columns}, nan_to_null=True)
        with (
            self.create_file(f"{stem}.tsv.gz").open("wb") as file,
            gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as gzip_file,
        ):
            for batch in samples.iter_slices(100_000):
                gzip_file.write(
                    batch.write_csv(separator="\t", null_value="n/a", include_header=False).encode()
                )

    def _write_tsv(self, table: pd.DataFrame, name: str) -> None:
        sanitised = escape_table_formulas(table.replace(r"[\t\r\n]", " ", regex=True).replace("", None))
        path = self.create_file(name, key_column="participant_id")
        sanitised.to_csv(path, sep="\t", na_rep="n/a", index=False, lineterminator="\n")

    def _write_json(self, values: dict[str, Any], name: str) -> None:
        write_text(
            self.create_file(name),
            json.dumps(convert_to_json_types(values), indent=2) + "\n",
        )


def _format_label(participant_id: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "", unicodedata.normalize("NFKD", participant_id))


def _describe_columns(table_name: str, table: pd.DataFrame) -> dict[str, dict[str, str]]:
    descriptions = {column: describe_column(table_name, column) for column in table.columns}
    return {
        column: {"Description": description} | ({"Units": unit} if unit else {})
        for column, (unit, description, _) in descriptions.items()
    }
