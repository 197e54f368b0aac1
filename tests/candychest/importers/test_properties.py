"""Any planted gaze survives being written in a format and read back, and damage never gives a traceback."""

import io
import subprocess
from typing import NamedTuple

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from candychest.importers.gaze_files import read_gaze_file
from candychest_analysis.gaze.formats import eyelink_edf, hdf5, text
from candychest_analysis.gaze.formats import table as table_reader
from candychest_analysis.gaze.formats.eyelink_edf_worker import SAMPLE_DTYPE
from candychest_analysis.gaze.formats.options import GazeReadOptions
from candychest_common.screen import Screen

SIZE_PX = np.array([1920, 1080])
EYES = ("left", "right")
with_fixtures = settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])


class PlantedGaze(NamedTuple):
    time_ms: np.ndarray
    points_px: np.ndarray  # (sample, eye, axis), also where the eye is lost
    is_valid: np.ndarray  # (sample, eye)

    def assert_matches(self, samples):
        np.testing.assert_allclose(samples["time_s"], self.time_ms / 1000, atol=1e-9)
        expected_px = np.ma.array(self.points_px, mask=np.stack([~self.is_valid] * 2, axis=2)).mean(axis=1)
        actual_px = np.column_stack([samples["x_px"], samples["y_px"]])
        np.testing.assert_allclose(actual_px, expected_px.filled(np.nan), atol=0.01)


def plant_gaze(seed, count, period_ms, lost_share):
    generator = np.random.default_rng(seed)
    is_valid = generator.random((count, 2)) >= lost_share
    is_valid[:2] = [[True, True], [False, False]]
    points_px = (generator.uniform(0.1, 0.9, (count, 2, 2)) * SIZE_PX).round(1)
    return PlantedGaze(generator.integers(10**8) + period_ms * np.arange(count), points_px, is_valid)


planted_gazes = st.builds(
    plant_gaze, st.integers(0, 999), st.integers(3, 300), st.integers(1, 33), st.sampled_from([0, 0.1, 0.9])
)


def read_recordings(path, **options):
    return read_gaze_file(path, GazeReadOptions(default_screen=Screen(), **options))[0].recordings


def write_titta(path, gaze, seed=0):
    blocks = [{"system_time_stamp": gaze.time_ms * 1000}, {}, {}]
    for index, eye in enumerate(EYES):
        blocks[1][f"{eye}_gaze_point_valid"] = gaze.is_valid[:, index].astype("u1")
        for axis, values in zip("xy", (gaze.points_px[:, index] / SIZE_PX).T, strict=True):
            blocks[2][f"{eye}_gaze_point_on_display_area_{axis}"] = values
    generator = np.random.default_rng(seed)
    with h5py.File(path, "w") as root:
        root["gaze/axis0"] = np.array([name for block in blocks for name in block], "S")
        for number, block in zip(generator.permutation(3), blocks, strict=True):
            names = generator.permutation(list(block))
            root[f"gaze/block{number}_items"] = names.astype("S")
            values = np.column_stack([block[name] for name in names])
            root.create_dataset(f"gaze/block{number}_values", data=values, compression=seed % 2 or None)
    return path


@with_fixtures
@given(gaze=planted_gazes, seed=st.integers(0, 99))
def test_titta_round_trips_in_any_column_order(tmp_path, monkeypatch, gaze, seed):
    monkeypatch.setattr(hdf5, "BLOCK_BYTES", 500)

    (recording,) = read_recordings(write_titta(tmp_path / "a.h5", gaze, seed))

    gaze.assert_matches(recording.samples)


@with_fixtures
@given(gazes=st.lists(planted_gazes, min_size=1, max_size=3), units=st.sampled_from(["px", "height", "norm"]))
def test_iohub_round_trips_with_interleaved_sessions(tmp_path, gazes, units):
    scale = {"px": 1, "height": 1080, "norm": SIZE_PX / 2}[units]
    tables = []
    for session_id, gaze in enumerate(gazes, 1):
        columns = {"session_id": session_id, "time": gaze.time_ms / 1000, "status": ~gaze.is_valid @ [20, 2]}
        points = (gaze.points_px - SIZE_PX / 2) * [1, -1] / scale
        for index, eye in enumerate(EYES):
            columns |= {f"{eye}_gaze_x": points[:, index, 0], f"{eye}_gaze_y": points[:, index, 1]}
        tables.append(pd.DataFrame(columns))
    with h5py.File(tmp_path / "a.hdf5", "w") as root:
        rows = pd.concat(tables).sort_index(kind="stable").to_records(index=False)
        root["data_collection/events/eyetracker/BinocularEyeSampleEvent"] = rows

    for gaze, recording in zip(gazes, read_recordings(tmp_path / "a.hdf5", units=units), strict=True):
        gaze.assert_matches(recording.samples)


@with_fixtures
@given(
    gaze=planted_gazes,
    dialect=st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ",")]),
    lost_code=st.sampled_from([np.nan, 0, -1, -32768, 1e8]),
    is_large=st.booleans(),
)
def test_a_table_round_trips_with_any_lost_code(tmp_path, monkeypatch, gaze, dialect, lost_code, is_large):
    monkeypatch.setattr(table_reader, "MIN_LARGE_TABLE_BYTES", 0 if is_large else 10**9)
    monkeypatch.setattr(text, "BLOCK_BYTES", 2000)
    points_px = np.where(gaze.is_valid[..., None], gaze.points_px, lost_code).reshape(-1, 4)
    table = pd.DataFrame(points_px, pd.Index(gaze.time_ms, name="t_ms"), ["lx", "ly", "rx", "ry"])
    table.to_csv(tmp_path / "a.csv", sep=dialect[0], decimal=dialect[1])

    (recording,) = read_recordings(tmp_path / "a.csv", time_column="t_ms", x_column="lx,rx", y_column="ly,ry")

    gaze.assert_matches(recording.samples)


@with_fixtures
@given(gaze=planted_gazes)
def test_edf_samples_round_trip_from_the_worker_process(tmp_path, monkeypatch, gaze):
    """Nothing writes EDF, so the arrays of SR Research's library are planted instead."""
    pytest.importorskip("eyelinkio")
    rows = np.zeros(len(gaze.time_ms), SAMPLE_DTYPE)
    rows["time"], rows["flags"] = gaze.time_ms, sum(eyelink_edf.EYE_FLAGS) | eyelink_edf.GAZE_FLAG
    rows["gx"], rows["gy"] = np.where(gaze.is_valid, np.moveaxis(gaze.points_px, 2, 0), 1e8)
    stdout = io.BytesIO()
    for array in (rows, gaze.time_ms[:2], np.frombuffer(b"a\0b", np.uint8), np.zeros((0, 2), int)):
        np.save(stdout, array)
    monkeypatch.setattr(
        subprocess, "run", lambda *_, **__: subprocess.CompletedProcess([], 0, stdout.getvalue())
    )
    (tmp_path / "a.edf").write_bytes(b"SR_RESEARCH")

    (recording,) = read_recordings(tmp_path / "a.edf")

    gaze.assert_matches(recording.samples)
    assert recording.messages == list(zip(gaze.time_ms[:2] / 1000, "ab", strict=True))


def test_a_damaged_titta_file_is_read_or_refused(assert_survives_damage, tmp_path):
    assert_survives_damage(write_titta(tmp_path / "a.h5", plant_gaze(0, 40, 10, 0.1)).read_bytes())


def test_a_damaged_table_is_read_or_refused(assert_survives_damage):
    rows = "".join(f"{index % 30 / 60},{500 + index},300,1,P{index // 30}\n" for index in range(60))

    assert_survives_damage(f"time_s,x_px,y_px,valid,child\n{rows}".encode(), by="child")
