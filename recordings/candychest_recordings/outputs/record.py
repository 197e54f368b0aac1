"""The output record: one JSON line for each file that holds a child's data, written before the file is.

The record lies beside the sessions, so it moves with them. Where that directory is read-only, or the input
is a file from elsewhere, the entry goes to the record in the user's state directory.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from candychest_common.errors import CandyChestError
from candychest_common.files import copy_permissions, validate_input_file, write_atomically
from candychest_recordings.sidecars import append_json_lines
from candychest_recordings.store import MAX_TEXT_BYTES, decode_json_lines, encode_json_lines
from candychest_recordings.user_state import STATE_DIRECTORY_VARIABLE, get_state_directory

RECORD_NAME = "candychest-outputs.jsonl"
LOCK_NAME = ".candychest.lock"
RECORD_FORMAT_VERSION = 1
_SOURCE_KEYS = ("participant", "session_id", "row_key")


class Content(StrEnum):
    """What an output holds, which decides what a withdrawal does with it."""

    ERASABLE = "erasable"  # one child's file, or a page that can be made again: deleted
    ROWS = "rows"  # a table of several children: the child's rows are removed
    STATISTICS = "statistics"  # cannot be corrected: listed
    MODEL = "model"  # likewise
    STAGING = "staging"  # the hidden directory in which outputs are being written: deleted
    RESULTS = "results"  # a session's results directory, away from the session: deleted


@dataclass(frozen=True)
class OutputSource:
    """Whose data an output holds: a session's, or that of a participant in an input file."""

    participant: str | None = None
    session_id: str | None = None
    input_path: str | None = None
    input_sha256: str | None = None
    row_key: str | None = None  # the value in `OutputEntry.key_column` of this source's rows


@dataclass(frozen=True)
class OutputEntry:
    path: str  # absolute, as it was when written
    origin: str  # where the sessions or the record then lay; `path` is also resolved relative to it
    kind: str  # such as "csv export", for the receipt
    content: Content
    sources: tuple[OutputSource, ...]
    sha256: str | None = None
    key_column: str | None = None
    is_export: bool = False  # meant to leave the lab
    shows_face: bool = False
    has_audio: bool = False  # from the microphone
    mount_point: str | None = None
    format_version: int = RECORD_FORMAT_VERSION


def read_record(path: Path) -> list[OutputEntry]:
    """Return the entries of the record at `path`. A line that a crash truncated preceded its output."""
    if not path.exists():
        return []
    entries = []
    for values in decode_json_lines(validate_input_file(path, max_bytes=MAX_TEXT_BYTES).read_bytes(), path):
        with suppress(LookupError, TypeError, ValueError, AttributeError):
            entries.append(_parse_entry(values, path))
    return entries


def append_entries(path: Path, entries: Iterable[OutputEntry], *, permissions_source: Path | None) -> None:
    append_json_lines(path, map(_serialise_entry, entries), permissions_source=permissions_source)


def write_record(path: Path, entries: Iterable[OutputEntry]) -> None:
    """Replace the record at `path`, or delete it if there are no `entries`."""
    content = encode_json_lines(map(_serialise_entry, entries)).tobytes().rstrip()
    if not content:
        path.unlink(missing_ok=True)
        return
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
        copy_permissions(path, temporary_path, group_writable=True)


def get_user_record_path() -> Path:
    return get_state_directory() / RECORD_NAME


def select_record_path(directory: Path) -> Path:
    """Return the record in `directory` if it can be written and locked, else the user's record."""
    path = directory / RECORD_NAME
    if os.access(path if path.exists() else directory, os.W_OK) and not path.is_symlink():
        with suppress(CandyChestError), lock_records([path]):
            return path
    return get_user_record_path()


@contextmanager
def lock_records(paths: Iterable[Path]) -> Iterator[None]:
    """Hold the re-entrant lock of each record. Outputs and withdrawals exclude each other through it."""
    from filelock import FileLock  # imports asyncio, which commands that only read do not need

    with ExitStack() as stack:
        for directory in sorted({path.parent for path in paths}):
            try:
                if directory == get_state_directory():
                    directory.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(directory / LOCK_NAME, mode=0o666, is_singleton=True))
            except (OSError, NotImplementedError) as error:
                raise CandyChestError(
                    f"The output record in {directory} cannot be locked ({error}). Make that directory "
                    f"writable, or set {STATE_DIRECTORY_VARIABLE} to a directory on a local drive."
                ) from None
        yield


def find_mount_point(path: Path) -> Path:
    return next(
        parent for parent in (path, *path.parents) if parent == parent.parent or os.path.ismount(parent)
    )


def _serialise_entry(entry: OutputEntry) -> dict[str, Any]:
    """Omit default values. An input file, which thousands of sources may share, is listed once."""
    inputs: dict[tuple[str, str | None], int] = {}
    sources = []
    for source in entry.sources:
        values: dict[str, object] = {key: value for key in _SOURCE_KEYS if (value := getattr(source, key))}
        if source.input_path:
            values["input"] = inputs.setdefault((source.input_path, source.input_sha256), len(inputs))
        sources.append(values)
    return {
        key: value
        for key, value in (vars(entry) | {"sources": sources, "inputs": list(inputs)}).items()
        if value
    }


def _parse_entry(values: dict[str, Any], record_path: Path) -> OutputEntry:
    if values["format_version"] > RECORD_FORMAT_VERSION:
        raise CandyChestError(
            f"{record_path} has the newer format {values['format_version']}; update Candy Chest."
        )
    inputs = [{"input_path": path, "input_sha256": sha256} for path, sha256 in values.pop("inputs", ())]
    sources = tuple(
        OutputSource(**(inputs[source.pop("input")] if "input" in source else {}), **source)
        for source in values["sources"]
    )
    values.update(content=Content(values["content"]), sources=sources)
    entry = OutputEntry(**values)
    optional_texts = [entry.sha256, entry.key_column, entry.mount_point]
    optional_texts += [value for source in sources for value in vars(source).values()]
    texts = [entry.path, entry.origin, entry.kind, *(text for text in optional_texts if text is not None)]
    if not all(isinstance(text, str) and "\0" not in text for text in texts):
        raise TypeError(values)
    hash(entry)  # raises TypeError if a flag is a list or a dict
    return entry
