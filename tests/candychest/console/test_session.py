"""The console with real child processes and emulated devices."""

import json
import math
import wave
from types import SimpleNamespace

import pytest

pytest.importorskip("PySide6.QtWidgets", exc_type=ImportError)

import cv2
import numpy as np
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import candychest
from candychest.lab.game_process import _RecordingSink
from candychest.lab.run_config import RunConfig
from candychest.ui.console.views.images import map_to_rect
from candychest_capture.camera.emulator import EmulatedCamera
from candychest_common.lsl import load_lsl
from candychest_common.screen import Screen
from candychest_recordings.header import Participant
from candychest_tracker_drivers.emulators.gazepoint import GazepointEmulator
from candychest_tracker_drivers.emulators.serving import serve


def test_lost_camera_raises_the_console_and_closing_saves_a_resumable_session(
    open_console, camera, tmp_path, monkeypatch
):
    monkeypatch.setattr("candychest.lab.run_config.get_free_space_mb", lambda _: 500)
    console = open_console(camera=camera.address)
    console.enter_child()
    console.fill({"Script": "full"})
    console.click("Next")
    console.wait_for_text("The disk has 300 MB of free space")
    console.click("Start")
    console.wait_for_text("Playing and recording")
    supervisor = console.supervisor

    camera.plugged_in = False
    console.wait_for_text("The camera has gone silent\nThe game is paused.")
    console.wait_until(lambda: supervisor.game.hidden)
    camera.plugged_in = True
    console.wait_for_text("Paused")
    console.press("Ctrl+Shift+P")
    console.wait_for_text("Playing and recording")

    console.window.close()
    console.click("Stay")
    assert console.window.isVisible()
    console.window.close()
    console.fill({"Note": "typed but not saved"})
    console.click("Stop, save and close")
    console.wait_until(lambda: not console.window.isVisible())
    recorded = candychest.info(tmp_path / "sessions" / "P01_visit1.h5")
    assert (recorded["ending"], recorded["damaged"]) == ("stopped", [])

    camera.__exit__()
    console = open_console(camera=camera.address)
    console.open_only_session()
    console.wait_for_text("typed but not saved")
    console.click("Resume the game", "Without the camera", "Start")
    console.wait_for_text("Playing and recording")
    console.fill({"Note": "typed during the crash"})
    console.supervisor.processes["recorder"].terminate()
    assert "The recording so far is kept" in console.wait_for_text("  typed during the crash")
    assert candychest.info(recorded["session"])["parts"] == 2


def test_only_the_failed_device_can_be_left_out(open_console, camera):
    camera.__exit__()
    emulator = GazepointEmulator(lambda _: (5, 5), screen=Screen(), rate_hz=60)
    with serve(emulator, clock=load_lsl().local_clock) as served:
        console = open_console(camera=camera.address, tracker=served.settings.model_dump(mode="json"))
        console.enter_child()
        console.click("Next")

        console.wait_for_text("Camera\nNot running.")
        assert {"Try again", "Without the eye tracker", "Start"} & console.find_controls().keys() == {
            "Try again"
        }
        console.click("Without the camera")
        console.wait_for_text("Tracks the eyes")


def test_failed_calibration_shows_its_figures_and_waits_for_a_decision(open_console, tmp_path):
    (tmp_path / "watch.yaml").write_text("scenes: [{type: preferences, duration_s: 300}]", encoding="utf-8")
    distant_screen = Screen(480, 270, 531, 299, distance_mm=850)
    emulator = GazepointEmulator(
        lambda _: (math.nan, math.nan), screen=distant_screen, rate_hz=60, point_s=0.2
    )
    with serve(emulator, clock=load_lsl().local_clock) as served:
        console = open_console(tracker=served.settings.model_dump(mode="json"), when_device_lost="continue")
        console.enter_child(video="No")
        console.fill({"Script": "watch.yaml"})
        console.click("Next")
        console.wait_for_text("it detects no eyes")
        emulator.gaze_at = lambda _: (5, 5)
        console.wait_for_text("85 cm. Move the child 13 cm closer, to 72.")
        emulator.gaze_at = lambda _: (math.nan, math.nan)
        console.click("Start")

        assert "data loss 100%" in console.wait_for_text("The calibration failed")
        console.wait_until(lambda: console.supervisor.game.hidden)
        assert "Redo points" in console.find_controls()
        console.click("Continue without gaze")
        console.wait_for_text("Preferences")
        console.click("Stop")
        console.wait_for_text("Stop the session?")
        console.click("Stop")

        assert "Stopped early" in console.wait_for_text("The game continued without gaze.")


def test_emotion_test_starts_with_the_bank_of_a_lab(open_console, tmp_path):
    (bank := tmp_path / "unsere Gesichter").mkdir()
    Image.new("RGB", (40, 40), "red").save(bank / "face.png")
    (bank / "items.csv").write_text("file,emotion\nface.png,glad", encoding="utf-8")
    console = open_console()
    console.enter_child(video="No")
    console.click("Task: Emotion test")
    console.fill({"Item bank": bank.name})
    console.click("Next")
    console.wait_for_text("the emotion 'glad' is not known")
    (bank / "items.csv").write_text("file,emotion\nface.png,happy", encoding="utf-8")
    console.click("Next")
    console.wait_for_text("The bank is not calibrated")
    console.click("Start")
    console.wait_for_text("Recognition practice")
    console.click("Stop", "Stop")

    console.wait_for_text("Faces after the practice: 0.")
    with candychest.open_session(tmp_path / "sessions" / "P01_visit1.h5") as session:
        stored = json.loads(session.header.script_text)
    assert (stored["settings"]["audience"], stored["items"][0]["file"]) == ("child", "face.png")


def test_practice_run_shows_an_alert_takes_an_answer_in_a_pause_and_keeps_nothing(
    open_console, tmp_path, monkeypatch
):
    script = """
        form: two_chests
        timing: {movement_speed: 4, after_line_s: 0, prompt_after_s: 1, give_up_after_s: 2}
        scenes: [{type: sabotage, visitor: cooperator, trials: 3}]
    """
    (tmp_path / "one.yaml").write_text(script, encoding="utf-8")
    monkeypatch.setenv("SDL_AUDIODRIVER", "absent")
    screen = {"display": 1, "window": {"width_px": 480, "height_px": 270}}
    console = open_console(
        camera="rtsp://127.0.0.1:1/absent", tracker="gazepoint", script="one.yaml", screen=screen
    )
    console.click("Practice run", "Start")
    supervisor = console.supervisor
    assert supervisor.processes.keys() == {"game", "recorder"}

    assert "Sabotage, cooperator: trial 1 of 3." in console.wait_for_text("The child does not answer")
    console.click("Switch to pointing")
    console.wait_for_text("The child points")
    console.find("Answer left")
    console.click("Free pointer")
    console.wait_until(lambda: supervisor.game.paused)
    console.click("Answer left")
    assert "(entered)" in console.wait_for_text("Latest answers: left")
    console.click("Stop", "Stop")
    console.wait_for_text("The game says goodbye")
    console.click("Stop", "Stop")
    console.wait_for_text("A practice run is in no study")
    console.window.close()

    assert (supervisor.path.exists(), (tmp_path / "sessions").exists()) == (False, False)


def test_preflight_reports_a_disconnected_display(open_console):
    console = open_console(screen={"display": 3}, script="demo")
    console.enter_child()
    console.click("Next")

    console.wait_for_text("The child's display (3) is not connected")
    assert "Start" not in console.find_controls()


def test_preflight_shows_the_level_of_the_microphone(open_console, tmp_path):
    with wave.open(str(tmp_path / "tone.wav"), "wb") as file:
        file.setparams((1, 2, 48_000, 0, "NONE", ""))
        file.writeframes((16_384 * np.sin(np.arange(48_000) / 10)).astype("<i2").tobytes())
    console = open_console(microphone={"file": "tone.wav"}, script="demo")
    console.enter_child()
    console.click("Audio may be recorded: Yes", "Next")

    console.wait_for_text("Speak, and watch the level")
    assert console.find("Microphone level").text() == "Microphone -6 dBFS"


def test_selected_face_is_stored_and_can_be_changed_afterwards(open_console, portrait, tmp_path):
    jpeg = cv2.imencode(".jpg", np.hstack([portrait, portrait]))[1].tobytes()
    with EmulatedCamera(lambda _: jpeg, rate_hz=15) as camera:
        console = open_console(camera=camera.address, when_device_lost="continue")
        console.enter_child()
        console.fill({"Script": "short"})
        console.click("Next")
        console.wait_for_text("2 faces. Click the child's")
        console.find("Camera preview").setFocus()
        console.press("2")
        console.wait_for_text("Only the one marked")
        console.click("Start")
        console.wait_for_text("Playing and recording")
        console.wait_until(lambda: list(tmp_path.glob("sessions/*.amendments.jsonl")))
        console.click("Stop", "Stop")
        console.click("Child's face…")

    frame_view = console.find("Frame")
    console.wait_until(lambda: frame_view.image)
    rect = frame_view.get_image_rect()
    QTest.mouseClick(frame_view, Qt.MouseButton.LeftButton, pos=map_to_rect(0.25, 0.5, rect).toPoint())
    console.wait_for_text("press its number")
    console.click("Save")
    console.find("Child's face…")

    log = candychest.amend(tmp_path / "sessions" / "P01_visit1.h5")["log"]
    x_fractions = [float(entry["after"]["child_face"].split(",")[0]) for entry in log]
    assert x_fractions == pytest.approx([0.75, 0.25], abs=0.05)


@pytest.mark.parametrize(("shares_display", "expected"), [(False, [True, False]), (True, [])])
def test_pointing_frees_the_pointer_only_if_the_game_has_its_own_display(shares_display, expected, tmp_path):
    hidden_states = []
    window = SimpleNamespace(shares_display=shares_display, set_hidden=hidden_states.append)
    config = RunConfig(Participant("P01"), tmp_path, preview_enabled=True)
    sink = _RecordingSink(None, config, None, None, window)

    for pointing in (False, True, True, False):
        sink._update_visibility(SimpleNamespace(pointing=pointing, paused=False), "pointing")

    assert hidden_states == expected
