"""The default number of sessions that are analysed at once, which a memory budget limits."""

from collections.abc import Sequence
from pathlib import Path

from candychest_common.errors import InputError

MEMORY_BUDGET_BYTES = 4e9
MIN_WORKER_COUNT = 2
# Measured peak memory of `analyse`: a process with its libraries, and the face models with 1080p frames.
PROCESS_BYTES, VIDEO_BYTES = 250e6, 330e6
BYTES_PER_SECOND, BYTES_PER_GAZE_SAMPLE, BYTES_PER_VIDEO_FRAME = 30e3, 100, 2_500


def limit_session_workers(paths: Sequence[Path], worker_count: int) -> int:
    """Return how many of `worker_count` workers fit the budget if each analyses the largest of `paths`."""
    if worker_count <= MIN_WORKER_COUNT:
        return worker_count
    worker_bytes = max(map(estimate_analysis_bytes, paths))
    return min(worker_count, max(MIN_WORKER_COUNT, int((MEMORY_BUDGET_BYTES - PROCESS_BYTES) / worker_bytes)))


def estimate_analysis_bytes(path: Path) -> float:
    """Return the peak memory of a process that analyses the session at `path`."""
    from candychest_recordings.session import Session  # `faces` on a video does not need it

    try:
        with Session(path) as session:
            summary = session.summary
    except InputError, OSError:  # the session's own task reports the error
        return PROCESS_BYTES
    frame_count = summary["streams"]["video"]["samples"]
    return (
        PROCESS_BYTES
        + summary["duration_s"] * BYTES_PER_SECOND
        + summary["streams"]["gaze"]["samples"] * BYTES_PER_GAZE_SAMPLE
        + (VIDEO_BYTES + frame_count * BYTES_PER_VIDEO_FRAME if frame_count else 0)
    )
