"""Everything that the result page shows of one session."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from candychest.ui.console.background.findings import Finding, format_duration
from candychest.ui.console.background.session_quality import assess_summary
from candychest.ui.console.background.session_rows import (
    SessionRow,
    build_session_row,
    describe_ending,
    find_journals,
)
from candychest_common.markers import RECOGNITION_SCRIPT_NAME

if TYPE_CHECKING:
    from candychest_recordings.session import Session

MIN_USABLE_GAZE_PROPORTION = 0.5
MIN_WEBCAM_TARGET_COUNT = 9


@dataclass(frozen=True)
class SessionReview:
    row: SessionRow
    can_resume: bool
    has_video: bool
    journals: list[Path]
    findings: list[Finding]
    notes: list[str]
    amendments: list[str]  # the latest first


def review_session(path: Path) -> SessionReview:
    """Verify the session's checksums, and assess its data."""
    from candychest.api.amend import format_amendment
    from candychest_recordings.notes import read_notes
    from candychest_recordings.overview import SessionOverview
    from candychest_recordings.session import open_session
    from candychest_recordings.summary import FINISHED

    with open_session(path) as session:
        for part in session.parts:
            part.verify_checksums()
        overview = SessionOverview.from_session(session)
        header, journals = session.parts[-1].header, find_journals(overview)
        return SessionReview(
            row=build_session_row(overview),
            can_resume=bool(header.script_source)
            and not header.player
            and session.summary["ending"] != FINISHED,
            has_video=bool(session.summary["streams"]["video"]["samples"])
            and session.consent.video is not False,
            journals=journals,
            findings=[
                _assess_game(session, describe_ending(overview)),
                *assess_summary(overview),
                *_assess_usable_gaze(session),
                _assess_file(session, journals),
            ],
            notes=[f"{format_duration(note.time_s)}  {note.text}" for note in read_notes(session)],
            amendments=list(map(format_amendment, reversed(session.amendments.history))),
        )


def _assess_game(session: Session, ending: str) -> Finding:
    summary = session.summary
    counts = f"Scenes: {len(summary['scenes'])}. Scored trials: {summary['scored_trials']}."
    if session.header.script_name == RECOGNITION_SCRIPT_NAME:
        responses = (fields for _, kind, fields in session.marker_list if kind == "recognition_response")
        counts = f"Faces after the practice: {sum(not fields.get('practice') for fields in responses)}."
    text = f"{ending}. {counts} Length: {format_duration(session.duration_s)}."
    return Finding("Game", "success" if session.complete else "warning", text)


def _assess_usable_gaze(session: Session) -> Iterator[Finding]:
    if session.summary["streams"]["gaze"]["samples"]:
        proportion = session.gaze["x_px"].notna().mean()
        is_usable = proportion >= MIN_USABLE_GAZE_PROPORTION
        yield Finding(
            "Usable gaze", "success" if is_usable else "warning", f"{proportion:.0%} of the samples."
        )
    elif session.header.uses_webcam_gaze:
        target_count = sum(
            kind == "gaze_target" and fields.get("phase") == "calibration"
            for _, kind, fields in session.marker_list
        )
        if target_count < MIN_WEBCAM_TARGET_COUNT:
            text = f"Only {target_count} targets were shown, so webcam gaze may fail."
            yield Finding("Calibration", "warning", text)


def _assess_file(session: Session, journals: list[Path]) -> Finding:
    if session.damaged:
        return Finding(
            "File", "error", f"Partly damaged ({', '.join(session.damaged)}). The rest can be used."
        )
    if journals:
        return Finding(
            "File", "error", "It was never closed. Recover converts the journal to a session file."
        )
    return Finding("File", "success", "Saved, and every checksum is correct.")
