"""Features from planted webcam gaze. On the default screen, each AOI measures 5.4° with its margin."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from candychest_analysis.features.extraction import SessionAnalysis
from candychest_analysis.features.trial_measures import build_trial_aoi_table
from candychest_analysis.features.webcam_measures import UNSUPPORTED_REASON
from candychest_analysis.study.timecourse import session_signals
from candychest_analysis.study.timecourse.binning import BinningRules
from candychest_analysis.webcam_gaze.session_gaze import WebcamGaze
from candychest_common.markers import Marker
from candychest_common.screen import Screen
from candychest_recordings.session import Session


@pytest.fixture
def analyse(build_session, tmp_path, monkeypatch):
    """Return the analysis of the synthetic session, with its gaze decimated by `step` as the webcam's."""

    def analyse(*, step=10, offset_px=0, streams=("mouse", "markers"), driver="webcam", **fields):
        synthetic = build_session()
        synthetic.markers += [Marker(4.0, "trial_start", {"trial": 1}), Marker(14.0, "trial_end", {})]
        samples = pd.DataFrame(
            np.array(synthetic.gaze)[::step, :3] + [0, offset_px, 0], columns=["time_s", "x_px", "y_px"]
        )
        gaze = WebcamGaze(samples.assign(status="ok"), 13, 0, 13, error_deg=1.5, error_x_deg=1, error_y_deg=1)
        monkeypatch.setattr(SessionAnalysis, "webcam_gaze", replace(gaze, **fields))
        path = synthetic.write(
            tmp_path / "P01.h5", streams=streams, devices={"lab": {"tracker": {"driver": driver}}}
        )
        sessions.append(Session(path))
        return SessionAnalysis(sessions[-1], face_models={"expression": {"name": "planted"}})

    sessions = []
    yield analyse
    for session in sessions:
        session.close()


def test_accurate_gaze_gives_dwell_and_latency_features_but_no_eye_movements(analyse):
    analysis = analyse()

    row = analysis.to_row()

    assert (row["gaze_source"], row["webcam_error_deg"]) == ("webcam", 1.5)
    assert row["pinwheel_share"] == pytest.approx(10 / 19, abs=0.01)
    assert row["birds_first_look_s"] == pytest.approx(6, abs=0.1)
    assert row["gaze_following_share"] == 0.75
    assert set(analysis.gaze_limits) == {
        "gaze_following_s",
        "fixation_duration_s",
        "saccade_amplitude_deg",
        "gaze_noise_deg",
    }
    assert all(row[name] is None for name in analysis.gaze_limits)
    assert UNSUPPORTED_REASON not in analysis.gaze_limits.values()
    assert "gaze_following_s: webcam gaze has 10 samples per second, and 20 are needed." in row["gaze_limits"]


def test_aois_too_small_for_the_error_give_empty_measures_with_the_reason(analyse):
    analysis = analyse(error_y_deg=1.4)

    trial_row = build_trial_aoi_table(analysis, analysis.aoi_hits).set_index("aoi").loc["birds"]

    expected_reason = (
        "the area of interest birds measures 5.4° × 5.4°, and the webcam's error requires 4.0° × 5.6°"
    )
    assert analysis.gaze_limits["pinwheel_share"] == trial_row["gaze_limits"] == expected_reason
    assert {analysis.features[name] for name in ("pinwheel_share", "face_share", "gaze_lead_s")} == {None}
    assert analysis.features["gaze_lost_share"] > 0
    assert trial_row[["dwell_time_s", "dwell_proportion", "first_fixation_latency_s"]].isna().all()


def test_a_slow_camera_gives_dwell_times_but_no_latencies(analyse):
    analysis = analyse(step=20)

    trial_row = build_trial_aoi_table(analysis, analysis.aoi_hits).set_index("aoi").loc["pinwheel"]

    assert analysis.features["pinwheel_share"] == pytest.approx(10 / 19, abs=0.02)
    assert analysis.features["birds_first_look_s"] is None
    assert trial_row["dwell_time_s"] == pytest.approx(5, abs=0.1)
    assert trial_row[["first_fixation_latency_s", "fixation_count"]].isna().all()
    assert trial_row["gaze_limits"] == "webcam gaze has 5 samples per second, and 9 are needed"


@pytest.mark.parametrize(
    ("bin_s", "error_x_deg", "expected_reason"),
    [(0.1, 1, None), (0.05, 1, "samples per second"), (0.1, 2, "requires 8.0°")],
)
def test_a_time_course_needs_large_enough_aois_and_bins(analyse, bin_s, error_x_deg, expected_reason):
    path = analyse(error_x_deg=error_x_deg).session.path
    reader = session_signals.EpochReader(
        "chest", "gaze_cue", BinningRules(bin_s=bin_s, start_s=0, end_s=2), None
    )

    reason = reader(path, None)["metadata"]["excluded"]

    assert expected_reason in reason if expected_reason else reason is None


@pytest.mark.parametrize(("driver", "expected_source"), [("webcam", "webcam"), ("none", None)])
def test_a_failed_calibration_is_reported_where_the_webcam_was_selected(analyse, driver, expected_source):
    analysis = analyse(driver=driver, offset_px=np.nan, failure="the targets disagree")

    assert analysis.gaze_source == expected_source
    assert analysis.features["gaze_lost_share"] == (1 if expected_source else None)
    assert analysis.features["face_share"] is analysis.features["webcam_error_deg"] is None
    assert analysis.face_warnings == ["There is no webcam gaze, because the targets disagree."] * bool(
        expected_source
    )


def test_a_tracker_keeps_its_features_and_the_webcam_is_compared_with_it(analyse):
    analysis = analyse(
        streams=("gaze", "mouse", "markers"), driver="smi", offset_px=Screen().px_per_deg, error_x_deg=9
    )

    row = analysis.to_row()

    assert (row["gaze_source"], row["gaze_limits"]) == ("tracker", None)
    assert row["gaze_following_s"] == pytest.approx(0.6, abs=0.03)
    assert row["webcam_tracker_distance_deg"] == pytest.approx(1, abs=0.1)
    assert row["webcam_tracker_same_side_share"] > 0.99
