"""A refusal of sharing, video or audio that is recorded after exports were made."""

from pathlib import Path

from candychest_common.errors import CandyChestError, format_list
from candychest_recordings.erasure import lock_parts
from candychest_recordings.outputs.record import lock_records, select_record_path
from candychest_recordings.outputs.removal import OutputRemoval, RemovalLog, find_record_paths, is_removable
from candychest_recordings.outputs.search import State
from candychest_recordings.paths import HDF5_SUFFIX
from candychest_recordings.refusals import store_refusals
from candychest_recordings.session_search import scan_sessions


def store_session_refusals(session_path: Path) -> list[str]:
    """Store the refusals in the session's file, and return a warning if that fails."""
    # A journal gets them when it is converted, and nothing is written through a link.
    if session_path.suffix.lower() != HDF5_SUFFIX or session_path.is_symlink():
        return []
    try:
        with lock_parts([session_path]):
            store_refusals(session_path)
    except (CandyChestError, OSError) as error:
        return [
            f"The refusal is in the amendments, but could not be stored in {session_path} ({error}), so a "
            "copy of that file alone lacks it. Close the file or free some disk space, and amend it again."
        ]
    return []


def apply_refusal(
    session_path: Path, participant_id: str, *, sharing: bool, video: bool, audio: bool
) -> tuple[list[Path], list[str]]:
    """Remove the child from the outputs that a refusal of `sharing`, `video` or `audio` forbids.

    Return the files that were deleted or changed, and warnings about what remains.
    """
    directory = session_path.parent.resolve()
    scan, log = scan_sessions(directory), RemovalLog()
    with lock_records([*find_record_paths(scan), select_record_path(directory)]):
        outputs = OutputRemoval(directory, participant_id, scan)
        matches = [
            match
            for match in outputs.matches
            if (sharing and match.entry.is_export)
            or (video and match.entry.shows_face)
            or (audio and match.entry.has_audio)
        ]
        outputs.remove(matches, log)
        remaining = [
            match
            for match in matches
            if match.path in log.failures or not (is_removable(match) or match.state is State.DELETED)
        ]
        outputs.purge({match.entry for match in matches} - {match.entry for match in remaining})
    warnings = []
    if remaining:
        paths = format_list(dict.fromkeys(match.path for match in remaining))
        warnings.append(
            f"These exports were edited, are absent or cannot be changed; remove the child by hand: {paths}."
        )
    return [*log.erased, *log.rows_removed], warnings
