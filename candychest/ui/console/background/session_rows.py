"""One row of the study table for each session."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from candychest.ui.console.background.findings import Severity
from candychest_common.errors import InputError
from candychest_recordings.header import Consent, Participant
from candychest_recordings.paths import JOURNAL_SUFFIX

if TYPE_CHECKING:
    from candychest_recordings.overview import SessionOverview

PENDING_STATUS = "Reading…"


@dataclass(frozen=True)
class SessionRow:
    path: Path
    started_at: datetime
    severity: Severity
    status: str
    participant: Participant | None = None  # None while the row is pending, or if the file cannot be read
    consent: Consent | None = None
    session_id: str = ""
    excluded: bool = False
    script: str = ""
    duration_s: float | None = None
    quality_warnings: tuple[str, ...] = ()  # the subjects of the findings that are warnings

    @property
    def is_pending(self) -> bool:
        return self.status == PENDING_STATUS


def create_pending_row(path: Path, modified_s: float) -> SessionRow:
    return SessionRow(path, datetime.fromtimestamp(modified_s, UTC), "info", PENDING_STATUS)


def read_session_row(path: Path) -> SessionRow:
    from candychest_recordings.overview import read_session_overview

    try:
        return build_session_row(read_session_overview(path))
    except InputError, OSError, ValueError:
        modified_at = datetime.fromtimestamp(path.lstat().st_mtime, UTC)
        return SessionRow(path, modified_at, "error", "Cannot be read")


def build_session_row(session: SessionOverview) -> SessionRow:
    from candychest.ui.console.background.session_quality import assess_summary

    severity: Severity = "success" if session.summary["complete"] else "warning"
    status = describe_ending(session)
    if find_journals(session):
        severity, status = "error", "Needs recovering"
    elif session.amendments.excluded:
        severity, status = "info", "Excluded"
    return SessionRow(
        session.part_paths[0],
        datetime.fromisoformat(session.header.started_at).astimezone(UTC),
        severity,
        status + ", simulated" * session.simulated,
        session.amendments.participant,
        session.amendments.consent,
        session.header.session_id,
        session.amendments.excluded,
        session.header.script_name,
        session.summary["duration_s"],
        tuple(finding.subject for finding in assess_summary(session) if finding.severity == "warning"),
    )


def describe_ending(session: SessionOverview) -> str:
    from candychest_recordings import summary

    descriptions = {
        summary.FINISHED: "Complete",
        summary.STOPPED: "Stopped early",
        summary.DISK_FULL: "Stopped by a full disk",
    }
    if session.summary["ending"] == summary.FINISHED and session.summary["skipped_scenes"]:
        return "Scenes skipped"
    return descriptions.get(session.summary["ending"], "Interrupted")


def find_journals(session: SessionOverview) -> list[Path]:
    """Return the journals that a crash left. One may lie beside its finished file."""
    return [journal for path in session.part_paths if (journal := path.with_suffix(JOURNAL_SUFFIX)).exists()]
