from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from candychest_analysis.face.worker_config import WorkerConfig, select_worker_config
from candychest_analysis.parallel import MAX_DEFAULT_FACE_WORKERS

FRAMES_PER_HOUR = 108_000
HD_PIXELS, UHD_PIXELS = 1280 * 720, 3840 * 2160
CORE_COUNTS = st.integers(1, 256)
FRAME_COUNTS = st.integers(1, 12 * FRAMES_PER_HOUR)
PIXEL_COUNTS = st.integers(16 * 16, UHD_PIXELS)


def select_config(core_count, frame_count, pixel_count, workers=None, max_workers=40):
    with patch("joblib.effective_n_jobs", return_value=core_count):
        return select_worker_config(
            workers,
            max_workers=max_workers,
            input_frame_count=frame_count,
            file_frame_count=frame_count,
            pixel_count=pixel_count,
        )


@given(CORE_COUNTS, FRAME_COUNTS, PIXEL_COUNTS)
def test_default_workers_stay_within_the_memory_budget_and_use_it(core_count, frame_count, pixel_count):
    config = select_config(core_count, frame_count, pixel_count)
    with_one_more = WorkerConfig(config.worker_count + 1, "threads")

    assert 1 <= config.worker_count <= core_count
    assert config.estimate_memory_bytes(frame_count, pixel_count) <= 900e6
    assert (
        config.worker_count in (core_count, MAX_DEFAULT_FACE_WORKERS)
        or with_one_more.estimate_memory_bytes(frame_count, pixel_count) > 900e6
    )


@given(CORE_COUNTS, FRAME_COUNTS, PIXEL_COUNTS, st.integers(1, 64))
def test_explicit_workers_are_honoured_up_to_the_job_count(core_count, frame_count, pixel_count, workers):
    assert select_config(core_count, frame_count, pixel_count, workers).worker_count == min(workers, 40)


def test_one_worker_runs_even_if_it_exceeds_the_budget():
    assert select_config(8, 100 * FRAMES_PER_HOUR, HD_PIXELS) == (1, "threads")


@pytest.mark.parametrize(
    ("core_count", "frame_count", "workers", "expected"),
    [
        (2, 3_000, None, "threads"),
        (2, FRAMES_PER_HOUR, None, "processes"),
        (4, 15_000, None, "threads"),
        (2, 15_000, 12, "processes"),
    ],
    ids=["short", "long", "processes exceed the budget", "explicit workers"],
)
def test_processes_are_used_only_for_long_inputs(core_count, frame_count, workers, expected):
    assert select_config(core_count, frame_count, HD_PIXELS, workers).backend == expected
