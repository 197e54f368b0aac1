"""The overlays' data. It needs heavy libraries, so the window receives it from another process."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from candychest_analysis.face.columns import EMOTIONS, FACE_BOX
from candychest_recordings.session import Session
from candychest_recordings.timing import GAP_THRESHOLD_S

if TYPE_CHECKING:
    import pandas as pd

MAX_TRACES = 4
MAX_TRACE_SAMPLES = 400_000


class FaceData(NamedTuple):
    """A row for each camera frame. NaN where no face was read."""

    times_s: np.ndarray
    emotions: np.ndarray
    boxes: np.ndarray  # centre and side in pixels, and roll in degrees


@dataclass
class OverlayData:
    """In each array, the first row holds times in ascending order. All are empty until they are loaded."""

    gaze: np.ndarray = field(default_factory=lambda: np.zeros((3, 0)))  # time_s, x_px, y_px
    mouse: np.ndarray = field(default_factory=lambda: np.zeros((4, 0)))  # time_s, x_px, y_px, pressed
    fixations: np.ndarray = field(default_factory=lambda: np.zeros((4, 0)))  # start_s, end_s, x_px, y_px
    lost_gaze: np.ndarray = field(default_factory=lambda: np.zeros((2, 0)))  # start_s, end_s
    # time_s and an outside stream's first channel
    traces: dict[str, np.ndarray] = field(default_factory=dict)
    faces: FaceData | None = None
    gaze_label: str = ""  # marks gaze that is not an eye tracker's


def load_stream_data(session: Session, *, with_events: bool = True) -> Iterator[tuple[str, Any]]:
    """Yield the fields of `OverlayData` by name, the fastest first. Without `with_events`, only samples."""
    gaze = _convert_to_rows(session.gaze, "time_s", "x_px", "y_px")
    yield "gaze", gaze
    yield "mouse", _convert_to_rows(session.mouse, "time_s", "x_px", "y_px", "pressed")
    if not with_events:
        return
    yield "traces", dict(_read_traces(session))

    from candychest_analysis.gaze.events import detect_events

    yield "lost_gaze", _find_lost_spans(gaze)
    events = detect_events(gaze[0], gaze[1], gaze[2], session.header.screen)
    yield "fixations", _convert_to_rows(events.fixations, "start_s", "end_s", "x_px", "y_px")


def load_webcam_gaze(session: Session, *, compute: bool) -> Iterator[tuple[str, Any]]:
    """Yield the gaze fields of a session without a tracker's gaze, if they are cached or `compute` is set."""
    if session.video is None or session.gaze["x_px"].notna().any():
        return
    from candychest_analysis.webcam_gaze.video_analysis import SessionVideoAnalysis

    analysis = SessionVideoAnalysis(session, session.video, download=compute)
    if (compute or analysis.has_cached_gaze()) and not (estimate := analysis.estimate_gaze()).failure:
        yield "gaze_label", f"Webcam gaze, mean error {estimate.error_deg:.1f}°"
        yield "gaze", (gaze := _convert_to_rows(estimate.samples, "time_s", "x_px", "y_px"))
        yield "lost_gaze", _find_lost_spans(gaze)


def _find_lost_spans(gaze: np.ndarray) -> np.ndarray:
    from candychest_analysis.gaze.events import find_runs

    starts, stops = find_runs(~np.isfinite(gaze[1] + gaze[2]))
    lost_s = np.array([gaze[0, starts], gaze[0, np.minimum(stops, gaze.shape[1] - 1)]])
    return lost_s[:, lost_s[1] - lost_s[0] > GAP_THRESHOLD_S]


def load_face_data(session: Session, *, compute: bool) -> FaceData | None:
    """Return the cached face results. Without a cache, return None unless `compute` is set."""
    from candychest_analysis.face.session_cache import analyse_session_faces, has_cached_faces

    if session.video is None or not (compute or has_cached_faces(session)):
        return None
    table = analyse_session_faces(session).table
    return FaceData(
        table["time_s"].to_numpy(float),
        table[list(EMOTIONS)].to_numpy(np.float32),
        table[[*FACE_BOX, "roll_deg"]].to_numpy(np.float32),
    )


def _convert_to_rows(table: pd.DataFrame, *columns: str) -> np.ndarray:
    return np.ascontiguousarray(table[list(columns)].to_numpy(float).T)


def list_traced_streams(session: Session) -> list[str]:
    """Return the numeric outside streams that the timeline has a track for."""
    from candychest_recordings.streams import is_text_stream

    return [
        name
        for name in session.header.outside_streams
        if (stream := session.summary["streams"].get(name))
        and stream["samples"]
        and not is_text_stream(session.parts[0], name)
    ][:MAX_TRACES]


def _read_traces(session: Session) -> Iterator[tuple[str, np.ndarray]]:
    for name in list_traced_streams(session):
        table = session.stream(name)
        if len(table.columns) > 1:
            yield name, _convert_to_rows(table[:: len(table) // MAX_TRACE_SAMPLES + 1], *table.columns[:2])
