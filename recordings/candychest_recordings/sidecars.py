"""Append-only logs beside a session, which hold what is learnt after its file is closed.

A log belongs to the session whose `session_id` its entries carry, whatever the files are called. Logs of
version 0.3.1 and earlier carry none, and belong to the session that has, or was recorded under, their name.
"""

import json
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from candychest_common.errors import InputError, format_list
from candychest_common.files import OWNER_ONLY_MODE, copy_permissions, sync_file, validate_input_file
from candychest_common.hashing import compute_digest
from candychest_recordings.header import Header
from candychest_recordings.locations import find_former_directories
from candychest_recordings.paths import (
    HDF5_SUFFIX,
    find_part_file,
    format_session_name,
    get_session_name,
    get_sidecar_path,
)
from candychest_recordings.store import MAX_LINES, MAX_TEXT_BYTES, encode_json_lines
from candychest_recordings.user_state import read_locations, register_location

type LogKind = Literal["amendments", "annotations"]
type LogEntry = dict[str, Any]
# Logs by their kind and session ID, which is None for a log without one.
type _LogIndex = Mapping[tuple[str, str | None], list[Path]]

LOG_NAME_PATTERN = re.compile(r"(?P<name>[^.].*)\.(?P<kind>amendments|annotations)\.jsonl")
# Matched in the raw bytes, so that a truncated line still identifies its session.
_SESSION_ID_PATTERN = re.compile(rb'^\{"session_id": ("[^"\\\n]+")', re.MULTILINE)
# FAT stores modification times in steps of 2 s, so a younger directory may change without a new time.
_MTIME_RESOLUTION_NS = 2_000_000_000
_index_cache: dict[Path, tuple[int, _LogIndex]] = {}


@dataclass(frozen=True)
class DamagedLine:
    path: Path
    line_number: int


def find_logs(session_path: Path, header: Header, kind: LogKind) -> list[Path]:
    """Return the session's logs: in its directory, the parent of that, and directories it was moved from."""
    session_id, directory = header.session_id, session_path.parent.resolve()
    named_log = directory / get_sidecar_path(session_path, f"{kind}.jsonl").name
    is_own = named_log.exists() and read_log_session_id(named_log) in (session_id, None)
    logs = [named_log] if is_own else []
    nearby = [directory, directory.parent]
    for parent in (*nearby, *find_former_directories(session_id, ignored=set(nearby))):
        logs += _get_log_index(parent).get((kind, session_id), [])
    return list(dict.fromkeys(logs)) or _find_unbound_log(session_path, header, kind)


def find_uncopied_log(session_path: Path, header: Header) -> Path | None:
    """Return the amendments that another copy of the session had when `session_path` was created.

    They are not applied: the other copy may be a scratch copy, which was amended as a trial.
    """
    for location in read_locations(header.session_id):
        log = get_sidecar_path(location, "amendments.jsonl")
        with suppress(InputError, OSError):
            if (
                log.stat().st_mtime_ns <= session_path.stat().st_ctime_ns
                and read_log_session_id(log) == header.session_id
            ):
                return log
    return None


def read_log_entries(logs: Iterable[Path]) -> list[LogEntry | DamagedLine]:
    """Return the entries of `logs` in order of time, without the duplicates that copies of a log share."""
    merged: list[tuple[str, LogEntry | DamagedLine]] = []
    for path in logs:
        earlier, timestamp = [entry for _, entry in merged], ""
        for entry in _read_log(path):
            if isinstance(entry, dict):
                timestamp = max(timestamp, str(entry.get("at")))  # keeps a log's order if the clock was set
            if entry not in earlier:
                merged.append((timestamp, entry))
    return [entry for _, entry in sorted(merged, key=lambda pair: pair[0])]


def append_log_entry(
    session_path: Path, header: Header, kind: LogKind, *new_entries: Mapping[str, object]
) -> None:
    """Append each of `new_entries` with the session's ID and the time, and return once they are on disk."""
    logs = find_logs(session_path, header, kind)
    directory = session_path.parent.resolve()
    path = next((log for log in logs if log.parent == directory), None)
    entries: list[object] = []
    if path is None:
        path = get_sidecar_path(session_path, f"{kind}.jsonl")
        if path.exists():  # another session had this file name before
            path = get_sidecar_path(session_path, f"{compute_digest(header.session_id)[:8]}.{kind}.jsonl")
        # The history of a moved session is copied, so that it travels with the session from now on.
        entries += [earlier for earlier in read_log_entries(logs) if isinstance(earlier, dict)]
    if path.is_symlink():  # it may have come with an untrusted session, and point at any file
        raise InputError(f"{path} is a link, and nothing is written through one; put the file in its place.")
    timestamp = datetime.now(UTC).isoformat()
    entries += [{"session_id": header.session_id, "at": timestamp, **entry} for entry in new_entries]
    try:
        append_json_lines(path, entries, permissions_source=find_part_file(session_path))
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
    register_location(header.session_id, session_path)


def append_json_lines(path: Path, values: Iterable[object], *, permissions_source: Path | None) -> None:
    """Append `values` and sync. Whoever may read `permissions_source` may append to a new file."""
    if not path.exists():
        path.touch(mode=OWNER_ONLY_MODE)
        if permissions_source:
            copy_permissions(permissions_source, path, group_writable=True)
    with path.open("ab") as file:
        # The line break comes first, so that a line truncated by a crash does not corrupt this one.
        file.write((b"\n" if file.tell() else b"") + encode_json_lines(values).tobytes().rstrip())
        file.flush()
        sync_file(file.fileno())


def read_log_session_id(path: Path) -> str | None:
    match = _SESSION_ID_PATTERN.search(validate_input_file(path, max_bytes=MAX_TEXT_BYTES).read_bytes())
    return match[1][1:-1].decode(errors="replace") if match else None


def register_orphaned_logs(directory: Path, file_names: Iterable[str]) -> None:
    """Store the location of each log whose session file has left `directory`."""
    for match in filter(None, map(LOG_NAME_PATTERN.fullmatch, file_names)):
        session_path = directory / f"{match['name']}{HDF5_SUFFIX}"
        with suppress(InputError, OSError):
            if not find_part_file(session_path) and (session_id := read_log_session_id(directory / match[0])):
                register_location(session_id, session_path)


def _read_log(path: Path) -> list[LogEntry | DamagedLine]:
    content = validate_input_file(path, max_bytes=MAX_TEXT_BYTES).read_bytes()
    if content.count(b"\n") > MAX_LINES:
        raise InputError(f"{path} is past the limit of {MAX_LINES:,} lines.")
    entries: list[LogEntry | DamagedLine] = []
    for line_number, line in enumerate(content.splitlines(), 1):
        value = None
        with suppress(ValueError, RecursionError):
            value = json.loads(line)
        if isinstance(value, dict):
            entries.append(value)
        elif line.strip():
            entries.append(DamagedLine(path, line_number))
    return entries


def _find_unbound_log(session_path: Path, header: Header, kind: LogKind) -> list[Path]:
    """Return the log without session IDs that a renamed session left under its original name."""
    name_pattern = re.compile(rf"{re.escape(format_session_name(header.participant))}(_\d+)?")
    if name_pattern.fullmatch(get_session_name(session_path)):
        return []
    logs = [
        path
        for path in _get_log_index(session_path.parent.resolve()).get((kind, None), [])
        if name_pattern.fullmatch(name := path.name.removesuffix(f".{kind}.jsonl"))
        and not find_part_file(path.with_name(name + HDF5_SUFFIX))
    ]
    if len(logs) > 1:
        raise InputError(
            f"{session_path} was renamed, and any of {format_list(log.name for log in logs)} may be its "
            f"{kind}. Rename the right one to {get_sidecar_path(session_path, f'{kind}.jsonl').name}."
        )
    return logs


def _get_log_index(directory: Path) -> _LogIndex:
    """Return the logs in `directory`. The index is cached, or opening n sessions would take n² reads."""
    try:
        mtime_ns = directory.stat().st_mtime_ns
        if (cached := _index_cache.get(directory)) and cached[0] == mtime_ns:
            return cached[1]
        is_settled = time.time_ns() - mtime_ns > _MTIME_RESOLUTION_NS
        names = sorted(name for name in os.listdir(directory) if name.endswith(".jsonl"))  # noqa: PTH208
    except OSError:
        return {}
    index = defaultdict(list)
    for match in filter(None, map(LOG_NAME_PATTERN.fullmatch, names)):
        with suppress(InputError, OSError):
            index[match["kind"], read_log_session_id(directory / match[0])].append(directory / match[0])
    if is_settled:
        _index_cache[directory] = mtime_ns, index
    return index
