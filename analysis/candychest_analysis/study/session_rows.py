"""The rows that one session gives to a study: its trials, its features, or those and its split halves."""

from collections.abc import Sequence

import pandas as pd

from candychest_analysis.features.catalogue import FEATURES
from candychest_analysis.features.extraction import SessionAnalysis
from candychest_analysis.features.session_aois import compute_aoi_hits
from candychest_analysis.features.trial_measures import AOI_COLUMNS, build_trial_aoi_table
from candychest_analysis.gaze.aoi_file import AoiFile
from candychest_analysis.irt.responses import read_session_responses
from candychest_analysis.mouse.choices import get_included_outcomes
from candychest_analysis.study.rows import SESSION_COLUMNS, StudyRows
from candychest_analysis.tables.columns import parse_name_list, select_features
from candychest_analysis.timeline import SessionTimeline, compute_span_mask
from candychest_common.markers import RECOGNITION_SCRIPT_NAME
from candychest_common.normalisation import normalise_name
from candychest_recordings.session import Session

HALF_COLUMN = "half"
WHOLE_SESSION = 0  # in `HALF_COLUMN`; the halves are 1 and 2
# Numeric columns of exported trial tables that describe the design, not the child.
DESIGN_COLUMNS = ("time_s", "start_s", "end_s", "trial", "exposure", "scored", "first_exposure", "left_out")


def read_trial_rows(
    session: Session, _workers: int | None, *, value: str, aoi_file: AoiFile | None
) -> pd.DataFrame:
    """Return the first exposure of each scored trial, since a repeat occurs only after a wrong answer.

    For an imported recording, or if `value` is a measure of an AOI, return a row for each trial and AOI.
    """
    if session.header.is_imported or normalise_name(value) in AOI_COLUMNS:
        analysis = SessionAnalysis(session)
        rows = build_trial_aoi_table(analysis, compute_aoi_hits(analysis, aoi_file))
        rows = rows.astype(dict.fromkeys(rows.select_dtypes("Int64"), float))
        rows = rows.rename(columns={name: f"trial_{name}" for name in SESSION_COLUMNS})
        rows.attrs["gaze_source"] = analysis.gaze_source
        return rows
    if session.header.script_name == RECOGNITION_SCRIPT_NAME:
        responses = read_session_responses(session)
        return responses[~compute_span_mask(responses["time_s"].to_numpy(), session.left_out_spans)]
    timeline = SessionTimeline(
        session.marker_list, session.left_out_spans, session.duration_s, source=session.path
    )
    return pd.DataFrame(
        {**outcome, "response_time_s": outcome["response_time_s"] if outcome["timed"] else None}
        for outcome in get_included_outcomes(timeline)
        if outcome["scored"] and outcome["first_exposure"]
    )


def read_feature_rows(session: Session, workers: int | None, *, with_halves: bool = False) -> pd.DataFrame:
    from candychest_analysis.features.split_halves import load_half_features

    analysis = SessionAnalysis.from_session_with_faces(session, workers=workers)
    rows = pd.DataFrame(
        [analysis.features, *(load_half_features(analysis) if with_halves else ())], dtype=float
    )
    if with_halves:
        rows[HALF_COLUMN] = rows.index
    rows.attrs["models"] = analysis.row_metadata["face_model"]
    rows.attrs["gaze_source"] = analysis.gaze_source
    return rows


def select_study_features(
    rows: StudyRows, features: str | Sequence[str] | None, *, reserved: Sequence[str | None]
) -> pd.DataFrame:
    """Return the columns `features` as floats. By default: the catalogue's, or else all numeric measures."""
    requested = [] if features == "all" else parse_name_list(features)
    reserved = [*reserved, rows.participant_table.group_column]
    table = rows.table
    if not requested:
        catalogued = table.columns.intersection(list(FEATURES))
        is_feature_table = "script_sha256" in table or rows.is_from_sessions
        table = (
            table[catalogued]
            if is_feature_table
            else table.drop(columns=list(DESIGN_COLUMNS), errors="ignore")
        )
    values, reasons = select_features(
        table, requested=requested, exclude=(), reserved=reserved, allow_label_derived=True
    )
    if requested and reasons:
        rows.participant_table.notes += [
            f"{name} is not analysed: {reason}." for name, reason in reasons.items()
        ]
    return values
