"""`candychest info` and `candychest recover`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from click import argument

import candychest
from candychest.cli.command import CommandResult, command, flag
from candychest_common.game_checks import describe_game_problems


def _format_state(session: CommandResult) -> str:
    cause = "scenes skipped" if session["ending"] == "finished" else session["ending"]
    state = "complete" if session["complete"] else f"incomplete ({cause})"
    return state + ", simulated" * session["simulated"] + ", excluded" * session["excluded"]


def _format_directory(entries: list[CommandResult]) -> Iterator[str]:
    valid_entries = [entry for entry in entries if not entry["error"]]
    for entry in valid_entries:
        yield f"{entry['session']}: {entry['participant']}, visit {entry['visit']}, {_format_state(entry)}"
    verified_count = sum(entry["verified"] for entry in valid_entries)
    hint = " --verify checks the large ones too." if verified_count < len(valid_entries) else ""
    yield f"Every checksum is right in {verified_count} of {len(entries)} sessions.{hint}"


def _format_session(session: CommandResult) -> Iterator[str]:
    scene_count = len(session["scenes"])
    yield f"Participant  {session['participant']}, visit {session['visit']}"
    yield f"Session      {_format_state(session)}, format {session['format_version']}"
    if session["script"] or scene_count:
        count_text = f", {scene_count} scenes" if scene_count else ""  # only the story's scenes are counted
        yield f"Played       {session['duration_s']:.0f} s of '{session['script']}'{count_text}"
    else:
        yield f"Duration     {session['duration_s']:.0f} s"
    if session["score"] is not None:
        yield f"Score        {session['score']} in {session['scored_trials']} trials"
    for problem in describe_game_problems(session["skipped_scenes"], session["failed_checks"]):
        yield f"Note         {problem}"
    if session["late_frame_share"] is not None:
        yield f"Late frames  {session['late_frame_share']:.2%}"
    for name, stream in session["streams"].items():
        rate = f" at {stream['rate_hz']:.1f} Hz" if stream["rate_hz"] else ""
        error_counts = "".join(
            f", {stream[error_key]} {error_key}" for error_key in ("dropped", "gaps") if stream[error_key]
        )
        yield f"{name.capitalize():12} {stream['samples']:,} samples{rate}{error_counts}"
    for warning in session["warnings"]:
        yield f"Warning      {warning}"
    for part in session["damaged"]:
        yield f"Damaged      {part}"
    if not session["damaged"]:
        yield f"Checksums    {'all right' if session['verified'] else 'not checked; --verify does that'}"


def _format_recovery(result: CommandResult) -> Iterator[str]:
    if not result["sessions"]:
        yield "There is no journal to recover."
    for entry in result["sessions"]:
        if entry["session"]:
            yield f"Recovered {entry['session']}"


def _format_info(result: CommandResult) -> Iterator[str]:
    return _format_directory(result["sessions"]) if "sessions" in result else _format_session(result)


@command(_format_info)
@argument("session", type=Path, help="A session file, the journal that a crash left, or a directory of them.")
@flag("--verify", help="Check every checksum, however large the session.")
def info(**options: Any) -> CommandResult:
    """Show what a session holds.

    Example: candychest info sessions/P01_visit1.h5
    """
    return candychest.info(**options)


@command(_format_recovery)
@argument("journals", type=Path, nargs=-1, required=True, help="Journals, or directories that hold them.")
def recover(journals: tuple[Path, ...]) -> CommandResult:
    """Turn the journal of a crashed session into an ordinary session file.

    Example: candychest recover sessions
    """
    return candychest.recover(*journals)
