"""The number of face workers, and whether they are threads or processes.

joblib is imported only for several workers, since that takes a tenth of a short clip's whole analysis.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

# Decoding and inference release the GIL, so threads do nearly as well as processes, and start a
# second sooner. Processes are faster from about this many frames.
MIN_FRAMES_FOR_PROCESSES = 10_000
DEFAULT_MEMORY_BYTES = 900e6
# Measured memory: an interpreter with the libraries, a worker's models, and its decoded frames per pixel.
PROCESS_BYTES, MODELS_BYTES, BYTES_PER_PIXEL = 160e6, 70e6, 33
# Our index of a video's frames, and FFmpeg's in each worker.
INDEX_BYTES_PER_FRAME, WORKER_BYTES_PER_FRAME = 130, 90


class WorkerConfig(NamedTuple):
    worker_count: int
    backend: Literal["threads", "processes"]

    def estimate_memory_bytes(self, file_frame_count: int, pixel_count: int) -> float:
        worker_bytes = (
            MODELS_BYTES + pixel_count * BYTES_PER_PIXEL + file_frame_count * WORKER_BYTES_PER_FRAME
        )
        if self.backend == "processes":
            worker_bytes += PROCESS_BYTES
        return PROCESS_BYTES + file_frame_count * INDEX_BYTES_PER_FRAME + self.worker_count * worker_bytes

    def run_jobs[Result](self, jobs: Sequence[Callable[[], Result]]) -> Iterator[Result]:
        """Yield the results of `jobs` in order."""
        if self.worker_count == 1:
            return (job() for job in jobs)
        from joblib import Parallel, delayed

        parallel = Parallel(n_jobs=self.worker_count, prefer=self.backend, return_as="generator")
        return parallel([delayed(job)() for job in jobs])


def select_worker_config(
    workers: int | None,
    *,
    max_workers: int,
    input_frame_count: int,
    file_frame_count: int = 0,
    pixel_count: int = 0,
) -> WorkerConfig:
    """Return `workers` workers, or by default one per core as far as `DEFAULT_MEMORY_BYTES` allows."""
    if workers is None and max_workers <= 1:
        return WorkerConfig(1, "threads")
    from joblib import effective_n_jobs

    from candychest_analysis.parallel import MAX_DEFAULT_FACE_WORKERS, validate_workers

    def is_within_budget(config: WorkerConfig) -> bool:
        return config.estimate_memory_bytes(file_frame_count, pixel_count) <= DEFAULT_MEMORY_BYTES

    counts = range(1, min(effective_n_jobs(-1), MAX_DEFAULT_FACE_WORKERS) + 1)
    default_count = sum(is_within_budget(WorkerConfig(count, "threads")) for count in counts)
    worker_count = max(1, min(validate_workers(workers) or default_count, max_workers))
    allows_processes = workers or is_within_budget(WorkerConfig(worker_count, "processes"))
    return WorkerConfig(
        worker_count,
        "processes" if allows_processes and input_frame_count >= MIN_FRAMES_FOR_PROCESSES else "threads",
    )
