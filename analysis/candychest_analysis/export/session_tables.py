"""The tables of one session from which every export format is built."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from candychest_analysis.features.catalogue import FEATURES
from candychest_analysis.marker_validation import validate_markers
from candychest_analysis.timeline import compute_span_mask
from candychest_common.markers import Marker
from candychest_recordings.annotations import Annotation
from candychest_recordings.layout import INTERNAL_STREAMS
from candychest_recordings.session import Session

if TYPE_CHECKING:
    from candychest_analysis.features.extraction import SessionAnalysis
    from candychest_analysis.gaze.aoi_file import AoiFile
    from candychest_analysis.gaze.aoi_hits import AoiHits

TRIAL_FIELDS = [
    *("scene", "trial", "exposure", "task", "visitor", "answer", "side"),
    *("correct", "lie", "scored", "first_exposure", "points", "response_time_s"),
]
_BOOLEAN_COLUMNS = ("correct", "lie", "scored", "first_exposure", "left_out")


@dataclass
class SessionTables:
    """Free text and dates can identify a child, so they need `include_notes` and `include_dates`."""

    session: Session
    name: str  # unique in the export, and made from the corrected ID
    include_notes: bool = False
    include_dates: bool = False
    aoi_file: AoiFile | None = None

    @cached_property
    def analysis(self) -> SessionAnalysis:
        from candychest_analysis.features.extraction import (
            SessionAnalysis,  # slow, and most formats need none
        )

        return SessionAnalysis.from_session_with_faces(self.session)

    @cached_property
    def aoi_hits(self) -> AoiHits | None:
        from candychest_analysis.features.session_aois import compute_aoi_hits

        return compute_aoi_hits(self.analysis, self.aoi_file)

    @property
    def identifiers(self) -> dict[str, Any]:
        participant = self.session.participant
        return {"session": self.name, "participant": participant.id, "visit": participant.visit}

    @property
    def metadata(self) -> dict[str, Any]:
        session, metadata = self.session, self.session.metadata
        return {
            **self.identifiers,
            "age_months": metadata["age_months"],
            "sex": metadata["sex"],
            "simulated": int(metadata["simulated"]),
            "complete": int(metadata["complete"]),
            "script": metadata["script"] or "",
            **(
                {"started_at": None if session.header.is_imported else session.header.started_at}
                if self.include_dates
                else {}
            ),
            **{f"screen_{name}": value for name, value in asdict(session.header.screen).items()},
        }

    @property
    def markers(self) -> list[Marker]:
        return [marker for marker in self.session.marker_list if self.include_notes or marker.kind != "note"]

    @property
    def annotations(self) -> list[Annotation]:
        """A code is free text, like a note."""
        annotations = self.session.annotations
        return (
            annotations if self.include_notes else [replace(each, code="", note="") for each in annotations]
        )

    @property
    def external_streams(self) -> list[str]:
        return [name for name in self.session.stream_names if name not in INTERNAL_STREAMS]

    def build_feature_table(self) -> pd.DataFrame:
        row = self.analysis.to_row()
        conditions: tuple[str, ...] = (
            "script_sha256",
            "script_content_sha256",
            "game_language",
            "face_model",
            "gaze_method",
        )
        conditions += ("gaze_source", "gaze_limits")
        values = {name: row[name] for name in (*conditions, *FEATURES)}
        table = pd.DataFrame([self.metadata | values])
        return table.astype(dict.fromkeys(FEATURES, float) | {"age_months": "Int64"})

    def build_trial_table(self) -> pd.DataFrame:
        """Return a row for each exposure of each trial."""
        validate_markers(self.session.marker_list, self.session.path, require_fields=False)
        rows = [
            {"time_s": marker.time_s, **marker.fields} for marker in self.markers if marker.kind == "outcome"
        ]
        table = self.add_left_out_column(pd.DataFrame(rows, columns=["time_s", *TRIAL_FIELDS]))
        integer_dtypes = dict.fromkeys([*_BOOLEAN_COLUMNS, "trial", "exposure", "points"], "Int64")
        return self._prepend_identifiers(
            table.astype(dict.fromkeys([*integer_dtypes, "response_time_s"], float)).astype(integer_dtypes)
        )

    def build_gaze_sample_table(self) -> pd.DataFrame:
        from candychest_analysis.gaze.event_tables import build_sample_table

        return build_sample_table(self.session.gaze, self.aoi_hits, self.session.header.screen)

    def build_aoi_tables(self) -> dict[str, pd.DataFrame]:
        """Return the trial × AOI table and the tables of gaze events, by name."""
        from candychest_analysis.features.trial_measures import build_trial_aoi_table
        from candychest_analysis.gaze import event_tables

        events = {
            "fixations": event_tables.build_fixation_table(self.aoi_hits),
            "saccades": event_tables.build_saccade_table(self.aoi_hits, self.session.header.screen),
            "blinks": event_tables.build_blink_table(self.aoi_hits),
        }
        tables = {
            "trial_aois": build_trial_aoi_table(self.analysis, self.aoi_hits),
            **{name: self.add_left_out_column(table) for name, table in events.items()},
        }
        return {name: self._prepend_identifiers(table.round(6)) for name, table in tables.items()}

    def build_response_table(self) -> pd.DataFrame:
        """Return a row for each item of a recognition test."""
        from candychest_analysis.irt.responses import read_session_responses

        table = self.add_left_out_column(read_session_responses(self.session)).astype({"correct": "Int64"})
        return self._prepend_identifiers(table.assign(sex=self.session.participant.sex))

    def build_annotation_table(self) -> pd.DataFrame:
        columns = ["start_s", "end_s", "code", "leave_out", *["note", "tier", "coder"] * self.include_notes]
        table = pd.DataFrame(map(asdict, self.annotations), columns=columns)
        return self._prepend_identifiers(table.astype({"leave_out": int}))

    def add_left_out_column(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return `table` with a column `left_out`, which is 1 in the rows that analysis skips."""
        left_out = compute_span_mask(table["time_s"].to_numpy(float), self.session.left_out_spans)
        return table.assign(left_out=left_out.astype(int))

    def _prepend_identifiers(self, table: pd.DataFrame) -> pd.DataFrame:
        id_columns = {**self.identifiers, "simulated": int(self.session.simulated)}
        return table.assign(**id_columns)[[*id_columns, *table.columns]]
