"""Which face is the child's, through the public functions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import candychest
from candychest_analysis.face.engine import analyse_video
from candychest_analysis.face.formats.tables import read_face_table
from candychest_analysis.face.settings import FaceSettings
from candychest_analysis.features.catalogue import FEATURES
from candychest_common.errors import InputError
from candychest_recordings.face_choice import normalise_face_choice

CHILD, ADULT = ("004_happy", 240, 200, 70), ("001_neutral", 270, 80, 100)
RATE_HZ = 3


@pytest.fixture
def write_timeline(draw_scene, write_video):
    """Return a function that encodes (faces, duration_s) pairs."""

    def write(*timeline):
        images = [
            image for faces, duration_s in timeline for image in [draw_scene(*faces)] * duration_s * RATE_HZ
        ]
        return write_video(images, rate_hz=RATE_HZ)

    return write


def test_lap_session_has_no_face_features_until_the_child_is_picked(write_timeline, tmp_path, run_cli):
    session = candychest.import_session(write_timeline(([CHILD, ADULT], 32)).path, tmp_path / "out")[
        "session"
    ]

    _, result, _ = run_cli("analyse", session)

    (entry,) = result["sessions"]
    assert all(
        entry["features"][name] is None for name, feature in FEATURES.items() if feature.stream == "face"
    )
    assert "starts with several faces" in entry["warnings"][0] and "--child-face" in entry["warnings"][0]
    assert "starts with several faces" in Path(entry["report"]).read_text(encoding="utf-8")
    assert set(read_face_table(session).reason) == {"child_not_chosen"}

    child, adult = candychest.find_faces(session, time_s=10)["faces"]
    (entry,) = candychest.analyse(session, child_face=child["child_face"])["sessions"]

    assert (child["x_px"], adult["x_px"]) == pytest.approx((240, 270), abs=8)
    assert entry["features"]["happy_mean"] > 0.8
    assert (entry["features"]["face_found_share"], entry["features"]["other_face_share"]) == (1, 1)
    assert "Another face is in view in 96 of 96 frames" in entry["warnings"][0]
    assert candychest.analyse(session)["sessions"][0]["warnings"] == entry["warnings"]
    assert candychest.amend(session)["child_face"] == child["child_face"]


def test_import_and_amend_store_the_choice(write_timeline, tmp_path):
    video = write_timeline(([CHILD, ADULT], 2))

    session = candychest.import_session(video.path, tmp_path / "out", child_face="Smallest")["session"]

    assert read_face_table(session).face_y_px.to_numpy() == pytest.approx(200, abs=8)
    candychest.amend(session, child_face="largest")
    assert read_face_table(session).face_y_px.to_numpy() == pytest.approx(80, abs=8)
    candychest.amend(session, child_face="0.05,0.5")
    assert set(read_face_table(session).reason) == {"chosen_face_missing"}
    assert candychest.amend(session, child_face="auto")["child_face"] is None


def test_person_who_takes_the_seat_is_left_out_and_the_returning_child_is_not(write_timeline, short_segments):
    stranger, returned = ("001_neutral", *CHILD[1:]), ("004_neutral", 200, 180, 76)
    video = write_timeline(([CHILD], 4), ([], 2), ([stranger], 8), ([], 2), ([returned], 4))

    table = analyse_video(video, workers=1).table

    seconds = table.frame // RATE_HZ
    assert ((table.status == "ok") == ((seconds < 4) | (seconds >= 16))).all()
    assert (table.reason[seconds.between(6, 13)] == "other_person").all()
    assert (table.other_faces[seconds.between(6, 13)] == 1).all()
    assert (table.other_faces[table.status == "ok"] == 0).all()


def test_only_face_at_the_start_stays_the_child_when_an_adult_joins(write_timeline, short_segments):
    table = analyse_video(write_timeline(([CHILD], 3), ([CHILD, ADULT], 12)), workers=1).table

    assert table.face_y_px.to_numpy() == pytest.approx(200, abs=8)
    assert table.other_faces.mean() == pytest.approx(0.8, abs=0.05)


def test_first_face_is_in_doubt_if_another_is_seen_far_longer(write_timeline):
    video = write_timeline(([ADULT], 2), ([], 2), ([CHILD], 12))

    doubtful = analyse_video(video, workers=1).table
    chosen = analyse_video(video, FaceSettings(follow="0.5,0.75,8"), workers=1).table

    assert set(doubtful.reason) == {"first_face_left"} and doubtful.happy.isna().all()
    assert (chosen.status == "ok").tolist() == [False] * 4 * RATE_HZ + [True] * 12 * RATE_HZ


def test_faces_command_saves_its_warnings_and_counts_other_faces(shared_data, write_timeline, tmp_path):
    truncated = candychest.faces(shared_data / "faults" / "face_cut_short.mp4", tmp_path / "a.csv")
    two_faces = candychest.faces(
        write_timeline(([CHILD, ADULT], 1)).path, tmp_path / "b.csv", follow="smallest"
    )

    assert "face_cut_short.mp4 ends early" in truncated["warnings"][0]
    assert json.loads((tmp_path / "a.csv.json").read_text("utf-8"))["warnings"] == truncated["warnings"]
    assert "Another face is in view" in two_faces["warnings"][0]
    assert (pd.read_csv(tmp_path / "b.csv").other_faces == 1).all()


@pytest.mark.parametrize("source_name", ["video.mp4", "images"])
def test_files_with_two_faces_are_not_measured_without_follow(
    write_timeline, draw_scene, tmp_path, source_name
):
    write_timeline(([CHILD, ADULT], 1))
    (tmp_path / "images").mkdir()
    Image.fromarray(draw_scene(CHILD, ADULT)).save(tmp_path / "images" / "lap.png")
    timing = (
        "source\ncalibration,0.5,0.5,lap.png"
        if source_name == "images"
        else "start_s,end_s\ncalibration,0.5,0.5,0,0.5"
    )
    (tmp_path / "targets.csv").write_text(f"kind,x,y,{timing}\n", encoding="utf-8")
    source = tmp_path / source_name

    faces = candychest.faces(source, tmp_path / "faces.csv")
    gaze = candychest.estimate_gaze(source, tmp_path / "targets.csv", tmp_path / "gaze.csv")

    table = pd.read_csv(tmp_path / "faces.csv")
    assert faces["found"] == 0 and table.happy.isna().all()
    assert set(table.reason) == set(gaze["status_counts"]) == {"child_not_chosen"}
    for result in (faces, gaze):
        assert any("several faces" in warning and "`follow`" in warning for warning in result["warnings"])


def test_neutral_file_with_two_faces_is_refused(write_timeline, tmp_path):
    path = write_timeline(([CHILD, ADULT], 1)).path

    with pytest.raises(InputError, match="shows several faces"):
        candychest.faces(path, tmp_path / "faces.csv", neutral=path)


def test_find_faces_takes_a_camera_frame(draw_scene):
    (face,) = candychest.find_faces(draw_scene(CHILD))["faces"]

    assert [float(value) for value in face["child_face"].split(",")] == pytest.approx(
        [0.5, 0.74, 0], abs=0.03
    )
    with pytest.raises(InputError, match="uint8 of height"):
        candychest.find_faces(np.zeros((4, 4)))


@pytest.mark.parametrize("choice", ["", "child", "0.5", "320,240", "0.5,0.5,nan", "0.1,0.2,3,4", "0.5,0.5;"])
def test_invalid_choice_is_refused(choice):
    with pytest.raises(InputError, match="`child_face` must be one of"):
        normalise_face_choice(choice)
