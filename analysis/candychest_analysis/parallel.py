"""Parallel maps on loky processes or a Dask cluster, with per-file error handling."""

import errno
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from joblib import Parallel, cpu_count, delayed, parallel_config

from candychest_analysis.memory_budget import limit_session_workers
from candychest_common.errors import CandyChestError, InputError, convert_os_error, reraise_as_input_error
from candychest_common.options import validate_range
from candychest_common.progress import track_progress

CONNECT_TIMEOUT_S = 10
MAX_DEFAULT_FACE_WORKERS = 8  # for one video
# A Dask worker may run several threads, but a process's inference models and figures are not thread-safe.
_TASK_LOCK = threading.Lock()
# Takes a session's path and the worker count for its video. The result's keys depend on the task.
type SessionTask = Callable[[Path, int | None], Mapping[str, Any]]


def validate_workers(workers: int | None) -> int | None:
    """Return `workers` if it is positive or None, which means one worker per core."""
    if workers is not None:
        validate_range("workers", workers, 1)
    return workers


def map_parallel[Job, Result](
    task: Callable[[Job], Result], jobs: Sequence[Job], progress_label: str, *, workers: int | None
) -> list[Result]:
    """Return `task(job)` for each of `jobs`, in order."""
    worker_count = min(workers or cpu_count(), max(len(jobs), 1))
    if worker_count > 1:  # a Dask cluster has -1, and gets absolute paths
        task = partial(_run_in_directory, Path.cwd(), task)
    results = Parallel(n_jobs=worker_count, batch_size=1, return_as="generator")(map(delayed(task), jobs))
    return list(track_progress(results, progress_label, len(jobs)) if len(jobs) > 1 else results)


def map_files[Files: Path | Sequence[Path], Result](
    task: Callable[[Files], Result], jobs: Sequence[Files], progress_label: str, *, workers: int | None
) -> list[Result | InputError]:
    """Like `map_parallel`, but return an InputError in place of the result of a file that is invalid."""
    return map_parallel(partial(_run_file_task, task), jobs, progress_label, workers=workers)


def map_sessions(
    task: SessionTask, paths: Sequence[Path], *, workers: int | None = None, scheduler: str | None = None
) -> list[dict[str, Any]]:
    """Return each session's result, in order. A session that fails has only `session` and `error`.

    `scheduler` is the address of a Dask scheduler. Without one, the tasks run on this machine, by default
    on one worker per core as far as the memory budget allows.
    """
    worker_count = validate_workers(workers) or cpu_count()
    if not workers and not scheduler and len(paths) >= min(worker_count, MAX_DEFAULT_FACE_WORKERS):
        worker_count = limit_session_workers(paths, min(worker_count, len(paths)))
    if scheduler:
        paths = [path.resolve() for path in paths]
        with _connect_dask_cluster(scheduler):
            results = map_files(partial(_run_with_lock, task, 1), paths, "Sessions", workers=-1)
    elif len(paths) < max(worker_count, 2):
        # With fewer sessions than workers, parallelise each session's video instead.
        results = map_files(partial(_run_with_lock, task, workers), paths, "Sessions", workers=1)
    else:
        results = map_files(partial(_run_with_lock, task, 1), paths, "Sessions", workers=worker_count)
    return [
        {"session": str(path), "error": str(result)} if isinstance(result, InputError) else dict(result)
        for path, result in zip(paths, results, strict=True)
    ]


def _run_in_directory[Job, Result](directory: Path, task: Callable[[Job], Result], job: Job) -> Result:
    """Resolve relative paths as the caller does. A reused worker keeps its first working directory."""
    os.chdir(directory)
    return task(job)


def _run_file_task[Files: Path | Sequence[Path], Result](
    task: Callable[[Files], Result], files: Files
) -> Result | InputError:
    first_path = files[0] if isinstance(files, Sequence) else files
    try:
        with reraise_as_input_error(first_path):
            return task(files)
    except InputError as error:
        return error
    except OSError as error:
        if error.errno == errno.ENOSPC:  # not specific to this file, so abort the batch
            raise convert_os_error(error) from None
        return InputError(f"{first_path} could not be analysed. {convert_os_error(error)}")
    except CandyChestError as error:
        return InputError(f"{first_path} could not be analysed. {error}")


def _run_with_lock(task: SessionTask, workers: int | None, path: Path) -> Mapping[str, Any]:
    with _TASK_LOCK:
        return task(path, workers)


@contextmanager
def _connect_dask_cluster(address: str) -> Iterator[None]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "`scheduler` requires Dask, from the 'cluster' extra: in Candy Chest's checkout, run "
            '`uv tool install --python 3.14 ".[cluster]"`, or `uv sync --extra cluster` if you use `uv run`.'
        ) from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S)
    except OSError, ValueError:
        raise InputError(f"Cannot connect to a Dask scheduler at {address}. Check `scheduler`.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_S)
        except TimeoutError:
            raise InputError(f"The Dask scheduler at {address} has no workers. Start at least one.") from None
        with parallel_config(backend="dask", client=client):
            yield
