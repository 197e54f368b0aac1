"""The rows of all sessions in a directory, with an index file that saves opening each one of a large study.

The index holds children's data, so it is a recorded output, from which `withdraw` removes their rows.
"""

import csv
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import batched
from pathlib import Path

from loky import ProcessPoolExecutor
from pydantic import TypeAdapter

from candychest.ui.console.background.session_rows import SessionRow, create_pending_row, read_session_row
from candychest_common.errors import CandyChestError, InputError
from candychest_common.hashing import compute_digest
from candychest_recordings.discovery import find_sessions
from candychest_recordings.paths import SESSION_SUFFIXES

INDEX_FILENAME = ".session_index.csv"
INDEX_VERSION = 1  # raise it when the content of a `SessionRow` changes
MIN_UNINDEXED_COUNT = 50  # fewer sessions are opened in less time than rewriting the index takes
BATCH_SIZE = 50
MIN_SESSIONS_PER_WORKER = 500  # a worker's start takes as long as reading that many
MAX_WORKERS = 3
_AMENDMENTS_SUFFIX = ".amendments.jsonl"
_ROW_ADAPTER = TypeAdapter(SessionRow)


def iterate_session_rows(directory: Path) -> Iterator[list[SessionRow]]:
    """Yield a row for every session, pending unless the index has it, and then batches that replace those."""
    try:
        paths = find_sessions([directory]) if directory.is_dir() else []
    except InputError:  # it holds no session
        paths = []
    compute_signatures = cache(_compute_signatures)
    signatures = {
        path: compute_signatures(path.parent).get(path.name.partition(".")[0], "") for path in paths
    }
    indexed_rows = _read_index(directory)
    rows = {
        path: replace(row, path=path)
        for path in paths
        if (row := indexed_rows.get(signatures[path] + path.name))
    }
    pending_rows = []
    for path in paths:
        if path not in rows:
            with suppress(OSError):  # withdrawn since the scan
                pending_rows.append(create_pending_row(path, path.lstat().st_mtime))
    yield [*rows.values(), *pending_rows]
    # The latest come first, as in the table.
    unindexed_paths = [row.path for row in sorted(pending_rows, key=lambda row: row.started_at, reverse=True)]
    for new_rows in _read_batches(unindexed_paths):
        rows |= {row.path: row for row in new_rows}
        yield new_rows
    if sum(bool(path in rows and rows[path].participant) for path in unindexed_paths) >= MIN_UNINDEXED_COUNT:
        with suppress(CandyChestError, OSError):  # a read-only directory, or a concurrent change
            _write_index(
                directory, {signatures[path] + path.name: rows[path] for path in paths if path in rows}
            )


def _read_batches(paths: Sequence[Path]) -> Iterator[list[SessionRow]]:
    """Read from the first batch on, while worker processes, which start later, read from the last one."""
    batches = list(batched(paths, BATCH_SIZE, strict=False))
    worker_count = min(len(paths) // MIN_SESSIONS_PER_WORKER, (os.process_cpu_count() or 1) - 1, MAX_WORKERS)
    if not worker_count:
        yield from map(_read_rows, batches)
        return
    with ProcessPoolExecutor(worker_count) as executor:
        futures = [executor.submit(_read_rows, batch) for batch in reversed(batches)]
        for batch, future in zip(batches, reversed(futures), strict=True):
            yield _read_rows(batch) if future.cancel() else future.result()


def _read_rows(paths: Sequence[Path]) -> list[SessionRow]:
    return [read_session_row(path) for path in paths if os.path.lexists(path)]


def _compute_signatures(directory: Path) -> dict[str, str]:
    """Return a digest of the sizes and times of each session's parts and amendments, by session name."""
    statuses = defaultdict(list)
    with os.scandir(directory) as entries:
        for entry in entries:
            if entry.name.lower().endswith((*SESSION_SUFFIXES, _AMENDMENTS_SUFFIX)):
                with suppress(OSError):
                    status = entry.stat()
                    statuses[entry.name.partition(".")[0]].append(
                        (entry.name, status.st_size, status.st_mtime_ns)
                    )
    # The log of a renamed session keeps its old name, and may belong to any session.
    unmatched_logs = sorted(
        files for files in statuses.values() if all(name.endswith(_AMENDMENTS_SUFFIX) for name, _, _ in files)
    )
    shared_digest = compute_digest(INDEX_VERSION, str(directory), unmatched_logs)
    return {name: compute_digest(shared_digest, sorted(files)) for name, files in statuses.items()}


def _read_index(directory: Path) -> dict[str, SessionRow]:
    try:
        with (directory / INDEX_FILENAME).open(encoding="utf-8-sig", newline="") as file:
            return {entry["key"]: _ROW_ADAPTER.validate_json(entry["row"]) for entry in csv.DictReader(file)}
    except OSError, ValueError, KeyError, csv.Error, InputError:
        return {}


def _write_index(directory: Path, rows: dict[str, SessionRow]) -> None:
    from candychest_recordings.outputs.sources import DataSource
    from candychest_recordings.outputs.transaction import OutputTransaction

    sources = {
        key: DataSource.from_session(row.path, row.session_id, row.participant.id).with_row_key(key)
        for key, row in rows.items()
        if row.participant and row.path.exists()
    }
    with OutputTransaction(directory, "session index", overwrite=True) as outputs:
        path = outputs.create_file(INDEX_FILENAME, list(sources.values()), key_column="key")
        with path.open("w", encoding="utf-8", newline="") as file:
            entries = [(key, _ROW_ADAPTER.dump_json(rows[key]).decode()) for key in sources]
            csv.writer(file).writerows([("key", "row"), *entries])
