"""A session made from the whole-face clip, from its video to every output that holds its webcam gaze."""

import json
from pathlib import Path

import av
import pandas as pd
import pytest

import candychest
from candychest.ui.replay.overlay_data import load_webcam_gaze
from candychest_analysis.face import session_cache
from candychest_common.markers import Marker
from candychest_recordings.header import Consent, Header, Participant
from candychest_recordings.video_encoder import VideoEncoder
from candychest_recordings.writer import SessionWriter

FRAME_STEP = 6


@pytest.fixture
def targets(shared_data):
    return json.loads((shared_data / "webcam" / "video" / "webcam_12_targets.json").read_text())


@pytest.fixture
def session_path(shared_data, targets, tmp_path):
    """The first nine targets calibrate, and the tenth is clicked."""
    markers = [
        Marker(
            each["end"],
            "gaze_target",
            {"x_px": 1920 * each["x"], "y_px": 1080 * each["y"], "duration_s": 2.5},
        )
        for each in targets[:9]
    ]
    markers.append(Marker(24.5, "click", {"x_px": 576, "y_px": 324, "accepted": True, "by": "child"}))
    header = Header(Participant("P01"), consent=Consent(video=True, sharing=True))
    encoder = VideoEncoder(640, 480, 30 / FRAME_STEP)
    with (
        av.open(shared_data / "webcam" / "video" / "webcam_12_targets.mp4") as container,
        SessionWriter(tmp_path / "P01.h5", header) as writer,
    ):
        for index, frame in enumerate(container.decode(video=0)):
            if index % FRAME_STEP == 0:
                writer.add_video([encoder.encode(index / 30, frame)])
                writer.add_samples("video", [(index / 30,)])
        writer.add_markers(markers)
    return writer.path


def test_one_pass_over_the_video_gives_gaze_that_is_marked_in_every_output(
    session_path, targets, tmp_path, monkeypatch
):
    infer_extended_video, passes = session_cache.infer_extended_video, []

    def count_pass(*arguments, **options):
        passes.append(arguments)
        return infer_extended_video(*arguments, **options)

    monkeypatch.setattr(session_cache, "infer_extended_video", count_pass)
    with candychest.open_session(session_path) as session:
        assert not dict(load_webcam_gaze(session, compute=False))

    (entry,) = candychest.analyse(session_path, workers=1)["sessions"]
    candychest.export(session_path, format="csv", out=tmp_path / "export")

    assert entry["gaze_source"] == "webcam"
    assert 0.5 < entry["features"]["webcam_error_deg"] < 3.5
    assert "9 calibration targets and 1 clicks" in Path(entry["report"]).read_text("utf-8")
    assert pd.read_csv(tmp_path / "export" / "features.csv")["gaze_source"].tolist() == ["webcam"]
    samples = pd.read_csv(next((tmp_path / "export" / "samples").glob("*_webcam_gaze.csv")))
    assert set(samples["status"]) == {"ok", "eyes_closed"}
    for target in targets[9:]:
        positions_px = samples[samples["time_s"].between(target["start"] + 0.8, target["end"])][
            ["x_px", "y_px"]
        ]
        assert (positions_px.median().to_numpy() / [1920, 1080]).tolist() == pytest.approx(
            [target["x"], target["y"]], abs=0.09
        )
    with candychest.open_session(session_path) as session:
        assert dict(load_webcam_gaze(session, compute=False))["gaze_label"].startswith("Webcam gaze")
        assert session.webcam_gaze["x_px"].tolist() == pytest.approx(samples["x_px"].tolist(), nan_ok=True)
        assert session.fixations.empty
        session_cache.analyse_session_faces(session)
    assert len(passes) == 1
