"""Researchers' annotations of points and spans in a session's time."""

import heapq
import logging
import math
import uuid
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from candychest_common.errors import InputError
from candychest_recordings.header import Header
from candychest_recordings.locations import read_part_header
from candychest_recordings.paths import find_part_file
from candychest_recordings.sidecars import (
    DamagedLine,
    LogEntry,
    append_log_entry,
    find_logs,
    read_log_entries,
)


@dataclass(frozen=True)
class Annotation:
    """A point has `start_s == end_s`. With `leave_out`, analysis skips the span.

    A span that `is_open` has been started by a coder and not yet ended. Its `end_s` equals `start_s`.
    """

    start_s: float
    end_s: float
    code: str = ""
    note: str = ""
    leave_out: bool = False
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:16])
    tier: str = ""
    coder: str = ""
    is_open: bool = False


def save_annotation(session_path: Path, *annotations: Annotation) -> None:
    """Add each of `annotations`, or replace the one with the same `id`."""
    entries = map(_format_entry, annotations)
    append_log_entry(session_path, _read_header(session_path), "annotations", *entries)


def remove_annotation(session_path: Path, annotation: Annotation) -> None:
    entry = {"id": annotation.id, "removed": True}
    append_log_entry(session_path, _read_header(session_path), "annotations", entry)


def read_annotations(
    session_path: Path, header: Header | None = None, *, include_open: bool = False
) -> list[Annotation]:
    """Return the session's annotations by start time. `header` saves opening the session again."""
    logs = find_logs(session_path, header or _read_header(session_path), "annotations")
    latest_entries = {}
    try:
        for entry in read_log_entries(logs):
            if isinstance(entry, DamagedLine):
                logging.getLogger(__name__).warning(
                    "%s, line %d is truncated or damaged, so one annotation may be missing.",
                    entry.path,
                    entry.line_number,
                )
            else:
                latest_entries[entry["id"]] = entry
        annotations = [
            _parse_annotation(entry)
            for entry in latest_entries.values()
            if not entry.get("removed") or (include_open and entry.get("is_open"))
        ]
    except KeyError, TypeError, ValueError, OverflowError:
        # Skipping the line could bring a span that was left out back into analysis.
        raise InputError(
            f"{logs[0]} has a line that is not an annotation as Candy Chest writes them."
        ) from None
    return sorted(annotations, key=lambda annotation: annotation.start_s)


def validate_spans_ended(session_path: Path, coders: Collection[str] | None = None) -> None:
    """Raise InputError if one of `coders`, or any coder, has an open span, which a result would omit."""
    for span in read_annotations(session_path, include_open=True):
        if span.is_open and (coders is None or span.coder in coders):
            raise InputError(
                f"{session_path}: the coder '{span.coder}' started the span '{span.code}' at "
                f"{span.start_s:.1f} s and has not ended it. Open replay as that coder, and end or remove it."
            )


def assign_rows(spans: Sequence[tuple[float, float]]) -> list[list[int]]:
    """Return the indices of `spans`, which are sorted by start, in the fewest rows without overlap."""
    rows: list[list[int]] = [[]]
    free_rows = [0]
    busy_rows: list[tuple[float, float, int]] = []  # the end and start of a row's last span, and the row
    for index, (start, end) in enumerate(spans):
        while busy_rows and busy_rows[0][0] <= start and busy_rows[0][1] < start:
            heapq.heappush(free_rows, heapq.heappop(busy_rows)[2])
        if not free_rows:
            free_rows.append(len(rows))
            rows.append([])
        row_index = heapq.heappop(free_rows)
        rows[row_index].append(index)
        heapq.heappush(busy_rows, (end, start, row_index))
    return rows


def _read_header(session_path: Path) -> Header:
    return read_part_header(find_part_file(session_path) or session_path)


def _format_entry(annotation: Annotation) -> LogEntry:
    entry = asdict(annotation)
    # "removed" keeps version 0.3.1 from reading an open span as a point.
    return entry | {"removed": True} if annotation.is_open else entry


def _parse_annotation(entry: LogEntry) -> Annotation:
    start_s, end_s = float(entry["start_s"]), float(entry["end_s"])
    if not -math.inf < start_s <= end_s < math.inf or not isinstance(entry["leave_out"], bool):
        raise ValueError(entry)
    code, note = str(entry["code"]), str(entry["note"])
    tier, coder = str(entry.get("tier", "")), str(entry.get("coder", ""))
    return Annotation(
        start_s,
        end_s,
        code,
        note,
        entry["leave_out"],
        entry["id"],
        tier,
        coder,
        is_open=bool(entry.get("is_open")),
    )
