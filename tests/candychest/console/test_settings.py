import configparser
import shlex
import subprocess
from pathlib import Path

import pytest

pytest.importorskip("PySide6.QtWidgets", exc_type=ImportError)

from PySide6.QtWidgets import QMessageBox

from candychest.lab.settings import load_lab_settings
from candychest.ui.console.desktop_launcher import build_launcher


def test_wizard_previews_the_camera_and_writes_the_lab_file(open_console, camera, tmp_path, monkeypatch):
    for name in ("desktop", "applications"):
        monkeypatch.setattr(
            f"candychest.ui.console.desktop_launcher.user_{name}_path", lambda: tmp_path / "menu"
        )
    console = open_console(has_lab_file=False)
    console.wait_for_text("Step 1 of 5")
    console.fill({"Sessions directory": "study data"})
    console.click("Next")
    console.fill({"Image width (mm)": "344,5"})
    console.wait_for_text("Step 2 of 5")
    console.click("Next")
    console.fill({"Camera": camera.address})
    console.click("Preview the devices")
    assert "Webcam gaze\nIt is computed from the video" in console.wait_for_text("Found.")
    assert list(tmp_path.iterdir()) == []

    console.select("Eye tracker", "gazepoint")
    console.fill({"port": "x"})
    console.click("Preview the devices")
    console.wait_for_text("'port' should be a valid integer")
    console.fill({"port": 4243})
    console.click("Next")
    assert console.supervisor is None
    console.select("Volume", "60%")
    console.fill({"Script": "short"})
    console.wait_for_text("Step 4 of 5")
    console.click("Next", "Save, and create a desktop launcher")
    console.wait_for_text("The launcher is")
    console.click("Save")

    console.wait_for_text("There are no sessions")
    lab = load_lab_settings()
    assert (lab.storage.folder, lab.screen.width_mm, lab.volume) == (tmp_path / "study data", 344.5, 0.6)
    assert lab.script == "short"
    assert (lab.camera.device, lab.tracker.driver, lab.tracker.port) == (camera.address, "gazepoint", 4243)
    assert str(tmp_path / "lab.yaml") in next((tmp_path / "menu").iterdir()).read_text(encoding="utf-8")


def test_saving_keeps_every_other_setting_and_backs_up_a_hand_written_file(open_console, tmp_path):
    console = open_console(
        camera={"device": "rtsp://lab:secret@127.0.0.1/live", "rate_hz": 15},
        tracker={"driver": "lsl", "map": "pupil_neon", "screen_corners": [[0, 0], [9, 0], [9, 9], [0, 9]]},
        lsl={"record": ["EEG"]},
        volume=0.55,
        script="full",
        storage={"folder": "2027"},
    )
    original_lab, original_text = load_lab_settings(), (tmp_path / "lab.yaml").read_text(encoding="utf-8")

    for _ in range(2):
        console.click("Settings", "Save")
        console.wait_for_text("There are no sessions")

    assert load_lab_settings().model_dump() == original_lab.model_dump()
    assert (tmp_path / "lab.yaml.bak").read_text(encoding="utf-8") == original_text


@pytest.mark.parametrize(("tracker", "expected"), [(None, "webcam"), ("none", "none"), ("webcam", "webcam")])
def test_saving_keeps_the_gaze_source(open_console, tracker, expected):
    console = open_console(camera=0, tracker=tracker)

    console.click("Settings", "Save")

    console.wait_for_text("There are no sessions")
    assert load_lab_settings().tracker_name == expected


def test_invalid_lab_file_blocks_a_session_until_another_is_selected(open_console, tmp_path, monkeypatch):
    (other_file := tmp_path / "room 2.yaml").write_text("storage: {folder: elsewhere}", encoding="utf-8")
    monkeypatch.setattr("candychest.ui.console.pages.settings.select_path", lambda *_: other_file)
    console = open_console(camra="none")
    console.wait_for_text("did you mean 'camera'")
    console.click("New session")
    assert "Step 1 of 4" not in console.wait_for_text("did you mean 'camera'")

    console.click("Settings", "Use another settings file…", "Cancel")
    console.wait_for_text("elsewhere")
    open_console(camra="none").wait_for_text("elsewhere")


def test_microphone_error_appears_only_while_a_microphone_is_selected(open_console):
    console = open_console(camera="none")
    console.click("Settings")
    page = console.window.stack.current_page
    error = "Install PortAudio, or set 'microphone: none' in lab.yaml."

    page._add_devices({"cameras": [], "microphones": [], "microphone_error": error})
    messages = [page.banner.text()]
    for microphone in ("default", "none"):
        page._devices.fields["microphone.device"].set_value(microphone)
        messages.append(page.banner.text())

    assert messages == ["", "Install PortAudio, or set “Microphone” in the settings to None.", ""]


@pytest.mark.parametrize(("width_mm", "expected_distance_mm"), [(310, 500), (531, None), (0, None)])
def test_wizard_suggests_a_distance_for_a_laptop(open_console, width_mm, expected_distance_mm):
    section = open_console(has_lab_file=False).window.stack.current_page._screen
    section._reported_widths_mm = [width_mm]

    section.suggest_values()

    assert section.fields["screen.distance_mm"].get_value() == expected_distance_mm


def test_delay_is_measured_after_a_warning(open_console, monkeypatch):
    monkeypatch.setattr(QMessageBox, "warning", lambda *_: QMessageBox.StandardButton.Ok)
    calls = []
    monkeypatch.setattr(
        "candychest.ui.console.pages.settings.run_with_progress",
        lambda *arguments: calls.append(arguments[2]),
    )
    console = open_console(has_lab_file=False)

    console.click(*["Next"] * 4, "Measure delay…", "Save, and check everything")

    assert [call.keywords["measure_delay"] for call in calls] == [True, False]


def test_launchers_quote_unusual_paths(tmp_path):
    (directory := tmp_path / "Ann's $lab 100%").mkdir()
    lab_file = directory / "lab.yaml"

    _, script = build_launcher("darwin", Path("echo"), directory, lab_file)
    output = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True).stdout
    assert output == f"-P -m candychest --lab {lab_file}\n"

    entry = configparser.RawConfigParser()
    entry.read_string(build_launcher("linux", Path("/py thon"), Path("/l"), Path("/l/5% $a.yaml"))[1])
    assert entry["Desktop Entry"]["Exec"].endswith(r'"--lab" "/l/5%% \\$a.yaml"')
    assert shlex.split(entry["Desktop Entry"]["Exec"])[0] == "/py thon"

    assert (
        '"/l/5%% a.yaml"' in build_launcher("win32", Path("/python.exe"), Path("/l"), Path("/l/5% a.yaml"))[1]
    )
