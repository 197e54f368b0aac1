import json
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest

import candychest
from candychest_recordings.video import open_video


@pytest.fixture
def labels(shared_data, tmp_path):
    """Copy 20 images of one person, and write the first 14 as targets."""
    directory = shared_data / "webcam" / "gaze"
    table = pd.read_csv(directory / "labels.csv").query("person == 'p03' and order < 20")
    table["source"] = [f"{order:02}.jpg" for order in table["order"]]
    (tmp_path / "images").mkdir()
    for row in table.itertuples():
        shutil.copyfile(directory / row.file, tmp_path / "images" / row.source)
    table[:14].assign(kind="calibration").to_csv(tmp_path / "targets.csv", index=False)
    return table


def copy_models(shared_data, directory, monkeypatch, names):
    directory.mkdir()
    for name in names:
        shutil.copyfile(shared_data / "models" / name, directory / name)
    monkeypatch.setenv("CANDYCHEST_MODELS", str(directory))


@pytest.mark.parametrize("has_gaze_net", [True, False])
def test_images_get_gaze_or_a_reason(labels, shared_data, tmp_path, monkeypatch, has_gaze_net):
    if not has_gaze_net:
        copy_models(
            shared_data, tmp_path / "models", monkeypatch, ["face_landmarker.task", "yunet_n_640_640.onnx"]
        )
    cv2.imwrite(tmp_path / "images" / "blank.png", np.zeros((90, 160, 3), np.uint8))
    (tmp_path / "images" / "damaged.jpg").write_text("not an image")

    result = candychest.estimate_gaze(tmp_path / "images", tmp_path / "targets.csv", tmp_path / "gaze.csv")

    table = pd.read_csv(tmp_path / "gaze.csv")
    assert list(table) == ["source", "time_s", "x", "y", "status"]
    assert table["status"].tolist() == ["ok"] * 20 + ["no_face", "unreadable"]
    assert table[20:][["x", "y"]].isna().all(axis=None)
    assert abs(table[["x", "y"]].to_numpy()[14:20] - labels[["x", "y"]].to_numpy()[14:]).mean() < 0.08
    assert (result["frames"], result["targets_used"], result["targets_rejected"]) == (22, 14, 0)
    saved_warnings = json.loads((tmp_path / "gaze.csv.json").read_text())["warnings"]
    assert any("gaze net is missing" in warning for warning in saved_warnings) != has_gaze_net


def test_a_missing_landmark_model_is_named(labels, shared_data, tmp_path, monkeypatch):
    copy_models(shared_data, tmp_path / "models", monkeypatch, [])

    with pytest.raises(candychest.CandyChestError, match=r"needs face_landmarker\.task"):
        candychest.estimate_gaze(tmp_path / "images", tmp_path / "targets.csv", tmp_path / "gaze.csv")
    assert not (tmp_path / "gaze.csv").exists()


def test_a_whole_face_video_gets_gaze_except_in_blinks(shared_data, tmp_path):
    video_path = shared_data / "webcam" / "video" / "webcam_12_targets.mp4"
    capture = cv2.VideoCapture(video_path)
    writer = cv2.VideoWriter(tmp_path / "clip.avi", cv2.VideoWriter.fourcc(*"MJPG"), 3, (640, 480))
    for index in range(len(open_video(video_path))):
        pixels = capture.read()[1]
        if index % 10 == 9:  # includes the blinks at frames 419 and 659
            writer.write(pixels)
    writer.release()
    targets = pd.read_json(video_path.with_suffix(".json")).set_axis(["start_s", "end_s", "x", "y"], axis=1)
    targets[:9].assign(kind="calibration").to_csv(tmp_path / "targets.csv", index=False)

    candychest.estimate_gaze(tmp_path / "clip.avi", tmp_path / "targets.csv", tmp_path / "gaze.csv")

    table = pd.read_csv(tmp_path / "gaze.csv")
    assert table.index[table["status"] == "eyes_closed"].tolist() == [41, 65]
    for target in targets[9:].itertuples():
        positions = table[table["time_s"].between(target.start_s + 0.8, target.end_s - 0.4)][["x", "y"]]
        assert positions.median().tolist() == pytest.approx([target.x, target.y], abs=0.12)
