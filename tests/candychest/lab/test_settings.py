import sys

import pytest

import candychest
from candychest.lab.settings import load_lab_settings


@pytest.mark.parametrize(
    "text",
    [
        "camera: none\ntracker: none",
        "Camera:\n  Device: None\nTracker:\n",
        "camera: {device: null}\nlsl:",
        "camera: false",
        "camera: off",
    ],
)
def test_lab_settings_accept_short_forms(tmp_path, text):
    (tmp_path / "lab.yaml").write_text(text, encoding="utf-8")

    lab = load_lab_settings(tmp_path / "lab.yaml")

    assert (lab.camera.device, lab.has_tracker, lab.storage.folder) == (None, False, tmp_path / "sessions")


def test_lab_settings_accept_lists_without_brackets_and_true_as_camera_0(tmp_path):
    (tmp_path / "lab.yaml").write_text("camera: true\nlsl:\n  record: EEG\n  peers: a, b", encoding="utf-8")

    lab = load_lab_settings(tmp_path / "lab.yaml")

    assert (lab.camera.device, lab.lsl.record, lab.lsl.peers) == (0, ("EEG",), ("a", "b"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lsl: {record: [EEG, eeg]}", "give each only once"),
        ("screen: {width_mm: 53.1}", "in millimetres"),
        ("camera: ''", "is not a camera"),
        ("camera: none\ntracker: webcam", "'tracker: webcam' needs a camera"),
        ("camera: -1", "is not a camera"),
        ("camera: 192.168.1.20", "rtsp://"),
        pytest.param(
            "storage: {folder: ~sessions}",
            "write ~/ for the home directory",
            marks=pytest.mark.skipif(sys.platform == "win32", reason="Windows expands any user name"),
        ),
    ],
)
def test_lab_settings_report_invalid_values(tmp_path, text, message):
    (tmp_path / "lab.yaml").write_text(text, encoding="utf-8")

    with pytest.raises(candychest.InputError, match=message):
        load_lab_settings(tmp_path / "lab.yaml")


def test_lab_settings_reject_windows_path_with_escape_sequences(tmp_path):
    (tmp_path / "lab.yaml").write_text('storage:\n  folder: "D:\\tests\\new"', encoding="utf-8")

    with pytest.raises(candychest.InputError, match="leave the quotes out"):
        load_lab_settings(tmp_path / "lab.yaml")


@pytest.mark.parametrize("name", ["lab.yml", "lab.yaml.txt", "Lab.yaml.yaml"])
def test_lab_settings_reject_misnamed_default_file(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lab.delay.yaml").write_text("{device: 0, delay_s: 0.1}", encoding="utf-8")
    assert not load_lab_settings().has_tracker
    (tmp_path / name).write_text("tracker: gazepoint", encoding="utf-8")

    with pytest.raises(candychest.InputError, match=f"{name} would be ignored"):
        load_lab_settings()
    assert load_lab_settings(name).has_tracker


def test_lab_script_is_relative_to_the_lab_file_and_is_the_default_of_play(tmp_path):
    (lab_file := tmp_path / "room.yaml").write_text("script: own.yaml", encoding="utf-8")
    (tmp_path / "own.yaml").write_text("scenes: [{type: misspelt}]", encoding="utf-8")

    assert load_lab_settings(lab_file).script == str(tmp_path / "own.yaml")
    with pytest.raises(candychest.InputError, match="misspelt"):
        candychest.play("P01", tmp_path / "sessions", lab=lab_file)
