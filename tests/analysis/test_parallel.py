from pathlib import Path

import pytest

from candychest_analysis import parallel
from candychest_analysis.parallel import map_files
from candychest_common.errors import InputError


def test_map_files_returns_input_error_for_invalid_value_and_continues():
    invalid, valid = map_files(lambda path: int(path.name), [Path("x"), Path("7")], "Files", workers=1)

    assert isinstance(invalid, InputError)
    assert str(invalid).startswith("x could not be analysed")
    assert valid == 7


@pytest.mark.parametrize("error_type", [AttributeError, TypeError, KeyError, IndexError])
def test_map_files_propagates_programming_errors(error_type):
    def raise_error(path):
        raise error_type(path)

    with pytest.raises(error_type):
        map_files(raise_error, [Path("x")], "Files", workers=1)


@pytest.mark.parametrize(
    ("core_count", "workers", "has_video", "expected_count"),
    [(4, None, True, 4), (64, None, True, 6), (64, None, False, 15), (64, 20, True, 20)],
)
def test_default_worker_count_is_limited_by_the_memory_budget(
    monkeypatch, core_count, workers, has_video, expected_count
):
    paths = [Path(f"missing_{index}.h5") for index in range(30)]
    if has_video:
        paths.append(Path(__file__).parents[1] / "stored/0.3.1/sessions/P10_visit1.h5")
    worker_counts = []

    def record_worker_count(task, jobs, label, *, workers):
        worker_counts.append(workers)
        return [{} for _ in jobs]

    monkeypatch.setattr(parallel, "cpu_count", lambda: core_count)
    monkeypatch.setattr(parallel, "map_files", record_worker_count)

    parallel.map_sessions(print, paths, workers=workers)

    assert worker_counts == [expected_count]


def test_reused_workers_resolve_relative_paths_in_the_current_directory(tmp_path, monkeypatch):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.txt").write_text(name)
        monkeypatch.chdir(tmp_path / name)

        assert map_files(Path.read_text, [Path("a.txt")] * 2, "Files", workers=2) == [name, name]
