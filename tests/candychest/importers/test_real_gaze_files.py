"""Labs' own files, against values that were computed with other tools."""

import numpy as np
import pandas as pd
import pytest

import candychest
from candychest_analysis.gaze.sampling import estimate_sample_period_s

GEOMETRY = {"screen_mm": "531x299", "distance_mm": 650}
PIXELS = {"screen_px": "1920x1080"}
# The options that the file lacks, samples, rate, duration, lost share, mean gaze, and the screen's pixels.
RECORDINGS = {
    "tobii_pro_lab.tsv": ({}, 2699, 300, 8.994, 0.0122, (967.6, 543.1), (1920, 1080)),
    "titta.h5": (PIXELS, 6000, 600, 9.997, 0.0357, (1096.1, 528.5), (1920, 1080)),
    "eyelink.asc": (GEOMETRY, 368, 1000, 0.367, 0.2174, (954.5, 545.4), (1920, 1080)),
    "eyelink.edf": (GEOMETRY, 66827, 1000, 66.826, 0.0106, (967.3, 547.5), (1920, 1080)),
    "smi_samples.txt": ({}, 3976, 30, 149.285, 0.0382, (472.6, 465.4), (1024, 768)),
    "gazepoint_all_gaze.csv": (GEOMETRY | PIXELS, 1165, 60.9, 19.124, 0.0258, (1084.3, 686.2), (1920, 1080)),
}


@pytest.mark.parametrize("name", RECORDINGS)
def test_gaze_and_import_give_the_reference_values(shared_data, run_gaze, run_import, name):
    options, sample_count, rate_hz, duration_s, lost_share, mean_px, screen_px = RECORDINGS[name]
    if name.endswith(".edf"):
        pytest.importorskip("eyelinkio")

    result, table = run_gaze(shared_data / "trackers" / name, screen=options)
    info, session = run_import(shared_data / "trackers" / name, **options)

    assert result["samples"] == len(table) == info["streams"]["gaze"]["samples"] == sample_count
    assert result["rate_hz"] == pytest.approx(rate_hz, rel=0.001)
    # The reference for the EDF file leaves out its pause.
    assert (result["duration_s"] if name.endswith(".edf") else table.time_s.max()) == pytest.approx(
        duration_s, abs=0.001
    )
    assert result["lost_share"] == pytest.approx(lost_share, abs=0.0002)
    for gaze in (table, session.gaze):
        assert gaze[["x_px", "y_px"]].mean().tolist() == pytest.approx(mean_px, abs=0.06)
    assert (session.header.screen.width_px, session.header.screen.height_px) == screen_px
    assert info["complete"]


@pytest.mark.parametrize(
    ("name", "options", "one_eye_count"),
    [("titta.h5", PIXELS, 358), ("eyelink.asc", GEOMETRY, 17), ("smi_samples.txt", {}, 52)],
)
def test_one_eye_is_used_where_the_other_is_lost(shared_data, run_gaze, name, options, one_eye_count):
    _, table = run_gaze(shared_data / "trackers" / name, screen=options)

    has_one_eye = table.left_x_px.isna() != table.right_x_px.isna()
    assert has_one_eye.sum() == one_eye_count
    assert table.x_px[has_one_eye].notna().all()


def test_smi_gives_its_screen_and_each_stimulus_as_a_trial(shared_data, run_import):
    _, session = run_import(shared_data / "trackers" / "smi_samples.txt")

    screen = session.header.screen
    assert (screen.width_mm, screen.height_mm, screen.distance_mm) == (344, 194, 700)
    assert len(session.left_out_spans) == 23
    assert session.epochs("gaze", "trial_start", before_s=0, after_s=1).epoch.nunique() == 24
    assert len(session.epochs("gaze", "trial_start", before_s=0, after_s=1, stimulus="Validation.jpg")) == 30


def test_titta_gives_its_screen_and_says_that_pickled_texts_are_skipped(shared_data, run_import):
    info, session = run_import(shared_data / "trackers" / "titta.h5", **PIXELS)

    assert (session.header.screen.width_mm, session.header.screen.height_mm) == (528, 297)
    assert "22 messages are pickled" in info["warnings"][0]
    assert session.left_out_spans == [pytest.approx((10, session.duration_s), abs=0.01)]


def test_tobii_gives_its_events_pupils_and_about_its_own_25_fixations(shared_data, run_gaze, run_import):
    result, table = run_gaze(shared_data / "trackers" / "tobii_pro_lab.tsv", screen={})
    _, session = run_import(shared_data / "trackers" / "tobii_pro_lab.tsv")

    assert result["fixations"] == pytest.approx(25, abs=2)
    assert table.right_pupil_mm[0] == 2.989
    assert session.markers.text.dropna().tolist() == ["RecordingStart", "Eye tracker Calibration start"]


def test_an_edf_file_keeps_its_pause_and_trials(shared_data, run_import):
    pytest.importorskip("eyelinkio")

    _, session = run_import(shared_data / "trackers" / "eyelink.edf")

    assert session.gaze.time_s.diff().max() == pytest.approx(48.35, abs=0.01)
    assert (session.markers.kind == "trial_start").sum() == 20
    assert session.stream("pupil").left_pupil_au.notna().mean() > 0.98


def test_a_truncated_edf_file_is_refused_or_incomplete(shared_data, tmp_path):
    pytest.importorskip("eyelinkio")
    (tmp_path / "a.edf").write_bytes((shared_data / "trackers" / "eyelink.edf").read_bytes()[:300])

    with pytest.raises(candychest.InputError, match="EyeLink EDF file"):
        candychest.import_session(tmp_path / "a.edf", tmp_path)


def test_a_damaged_edf_file_is_read_or_refused(shared_data, assert_survives_damage):
    assert_survives_damage((shared_data / "trackers" / "eyelink.edf").read_bytes(), count=3)


def test_head_mounted_gaze_needs_its_channels_named(shared_data, run_gaze, run_import):
    path = shared_data / "trackers" / "labrecorder_pupil.xdf"
    with pytest.raises(candychest.InputError, match="head-mounted"):
        run_gaze(path)

    result, table = run_gaze(
        path, x_column="norm_pos_x", y_column="norm_pos_y", valid_column="confidence", units="fraction"
    )
    info, _ = run_import(path)

    assert (len(table), table.time_s.max()) == (7541, pytest.approx(41.618, abs=0.001))
    assert 1 / table.time_s.diff().median() == pytest.approx(238, abs=1)
    assert table.x_px.isna().mean() == pytest.approx(0.0179, abs=0.0001)
    assert (table[["x_px", "y_px"]].mean() / [1920, 1080]).tolist() == pytest.approx(
        [0.5039, 0.5379], abs=0.0001
    )
    assert any("goes back 28 times" in warning for warning in result["warnings"])
    assert [info["streams"][name]["samples"] for name in ("gaze", "pupil_capture", "markers")] == [0, 7541, 5]
    assert not info["complete"]


def test_childrens_recordings_have_their_trackers_rate_and_loss_by_time(shared_data, run_gaze, tmp_path):
    path = shared_data / "children" / "cilia_samples.csv.gz"
    screen = {"screen_px": "1280x1024", "screen_mm": "338x270", "distance_mm": 600}

    result, table = run_gaze(path, screen=screen, by="participant,recording")

    recordings = pd.DataFrame(result["recordings"]).set_index("name")
    assert (len(recordings), len(table)) == (116, 301_766)
    assert recordings.rate_hz[recordings.fixations > 0].between(49, 61).all()
    # Its lost rows, 46% of all, take up 68.6% of the time. Nine gaps without any row take up another 2.6%.
    assert recordings.lost_share["C23/5"] == pytest.approx(0.686 + 0.026, abs=0.002)
    rows = table[(table.participant == "C23") & (table.recording == 5)]
    assert 1 / estimate_sample_period_s(rows.time_s.to_numpy()) < 45  # if lost rows counted
    rows.dropna(subset="x_px")[["time_s", "x_px", "y_px"]].to_csv(tmp_path / "tracked.csv", index=False)
    tracked_result, _ = run_gaze(tmp_path / "tracked.csv", screen=screen)
    tracked_s = [
        (1 - entry["lost_share"]) * entry["duration_s"] for entry in (tracked_result, recordings.loc["C23/5"])
    ]
    assert np.ptp(tracked_s) < 0.05 * max(tracked_s)
