"""The features of many sessions as one table."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from candychest_analysis.features.catalogue import FEATURES
from candychest_analysis.features.extraction import SessionAnalysis
from candychest_analysis.features.gaze_summary import load_gaze_summary
from candychest_analysis.gaze.typical_distance import PATH_COLUMN
from candychest_analysis.parallel import map_sessions
from candychest_recordings.discovery import find_sessions
from candychest_recordings.metadata import CONSENT_COLUMNS
from candychest_recordings.session import open_session

METADATA_COLUMNS = (
    *("session", "participant", "age_months", "sex", "visit", "simulated", "complete"),
    *("script", "script_sha256", "script_content_sha256", "game_language"),
    *("face_model", "gaze_source", "gaze_limits", "gaze_method", "tracker", "error"),
    *CONSENT_COLUMNS,
)


def compute_feature_table(paths: Iterable[str | Path], *, workers: int | None = None) -> pd.DataFrame:
    """Return `compute_session_rows` as a table, in which NaN means insufficient data."""
    return build_feature_table(compute_session_rows(paths, workers=workers))


def compute_session_rows(
    paths: Iterable[str | Path], *, workers: int | None = None, with_gaze_paths: bool = False
) -> list[dict[str, Any]]:
    """Return one feature row per session in `paths`, with its DataSource under `source`.

    Excluded sessions are omitted. An unreadable session has only its `session` and `error`.
    """
    task = partial(_compute_session_row, with_gaze_paths=with_gaze_paths)
    return [row for row in map_sessions(task, find_sessions(paths), workers=workers) if row]


def build_feature_table(rows: Iterable[Mapping[str, object]]) -> pd.DataFrame:
    table = pd.DataFrame(list(rows), columns=[*METADATA_COLUMNS, *FEATURES])
    return table.astype(
        dict.fromkeys(["age_months", "visit", *FEATURES], float)
    ).copy()  # consolidates blocks


def _compute_session_row(path: Path, workers: int | None, *, with_gaze_paths: bool) -> dict[str, Any]:
    with open_session(path) as session:
        if session.excluded:
            return {}
        analysis = SessionAnalysis.from_session_with_faces(session, workers=workers)
        gaze_columns = {PATH_COLUMN: load_gaze_summary(analysis).path} if with_gaze_paths else {}
        return {**analysis.to_row(), **gaze_columns, "source": session.source}
