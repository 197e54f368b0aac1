import shutil
import threading
import time
from collections import deque

import cv2
import numpy as np
import pytest

import candychest
from candychest.lab.checks import check_bank, check_webcam_gaze
from candychest.lab.settings import LabSettings, load_lab_settings
from candychest_analysis.irt.bank import load_bank
from candychest_capture.camera.emulator import EmulatedCamera
from candychest_common.lsl import load_lsl
from candychest_common.screen import Screen
from candychest_scenes.recognition.design import build_design
from candychest_scenes.recognition.settings import SHIPPED_BANK_DIRECTORY, RecognitionSettings
from candychest_tracker_drivers.emulators.gazepoint import GazepointEmulator
from candychest_tracker_drivers.emulators.serving import serve


def get_statuses(result):
    return {check["name"]: check["status"] for check in result["checks"]}


def test_check_passes_working_devices_and_gives_remedy_for_failing_ones(tmp_path, camera):
    lab, emulator = tmp_path / "lab.yaml", GazepointEmulator(lambda _: (5, 5), screen=Screen())
    with serve(emulator, clock=load_lsl().local_clock) as running_emulator:
        tracker = f"tracker: {{driver: gazepoint, port: {running_emulator.settings.port}}}"
        lab.write_text(f"camera: {camera.address}\n{tracker}\nscreen:\n  width_mm: 500", encoding="utf-8")
        passing_result = candychest.check(lab)
        camera.plugged_in, emulator.unplugged = False, True
        (tmp_path / "hu").mkdir()
        (tmp_path / "hu" / "lines.yaml").write_text("narrator: {}", encoding="utf-8")
        lab.write_text(lab.read_text(encoding="utf-8") + "\n  display: 5\nlanguage: hu", encoding="utf-8")
        failing_result = candychest.check(lab)

    assert passing_result["ok"], passing_result
    assert (get_statuses(passing_result)["camera"], get_statuses(passing_result)["tracker"]) == (
        "warning",
        "ok",
    )  # no face is detected
    failure_details = {
        check["name"]: check["detail"] for check in failing_result["checks"] if not check["ok"]
    }
    assert (failing_result["ok"], set(failure_details)) == (False, {"script", "screen", "camera", "tracker"})
    assert "plug it in" in failure_details["camera"]
    assert "practice_hello" in failure_details["script"]
    assert [path.name for path in (tmp_path / "sessions").iterdir()] == []


def test_webcam_gaze_check_names_intel_net_and_missing_models(shared_data, tmp_path, monkeypatch):
    lab = LabSettings.model_validate({"screen": {"distance_mm": 500}})
    monkeypatch.setenv("CANDYCHEST_MODELS", str(shared_data / "models"))
    complete, default_distance = check_webcam_gaze(lab), check_webcam_gaze(LabSettings())
    monkeypatch.setenv("CANDYCHEST_MODELS", str(tmp_path))
    no_landmarker = check_webcam_gaze(lab)
    shutil.copy(shared_data / "models" / "face_landmarker.task", tmp_path)
    no_net = check_webcam_gaze(lab)

    assert [each.warning for each in (complete, default_distance, no_landmarker, no_net)] == [
        False,
        *[True] * 3,
    ]
    assert "is intact: gaze-estimation-adas-0002.xml" in complete.detail
    assert "set 'screen: distance_mm'" in default_distance.detail
    assert "needs face_landmarker.task" in no_landmarker.detail
    assert "gaze net is missing" in no_net.detail


def test_check_bank_finds_corrupt_image_outside_first_form(tmp_path):
    bank = shutil.copytree(SHIPPED_BANK_DIRECTORY, tmp_path / "bank")
    design = build_design(RecognitionSettings(bank=bank))
    items = load_bank(bank).items
    assert check_bank(LabSettings(), bank).detail.startswith(f"All {len(items)} items can be shown.")

    unused_item = next(item for item in items if item not in design.practice + design.pool)
    unused_item.path.write_bytes(b"not an image")

    with pytest.raises(candychest.InputError, match=unused_item.path.name):
        check_bank(LabSettings(), bank)


def test_measure_delay_recovers_and_applies_emulated_camera_latency(tmp_path, x_display, run_cli):
    latency_s, screen_samples, stop_event = 0.25, deque([(0.0, 0)], maxlen=500), threading.Event()

    def sample_screen():
        pixels = np.memmap(x_display["SCREEN_PIXELS"], np.uint8, "r")
        while not stop_event.wait(0.002):
            screen_samples.append((time.perf_counter(), pixels[-4 * (1920 * 540 + 960)]))

    def render_jpeg(now_s):
        grey_level = next(
            (
                grey_level
                for time_s, grey_level in reversed(list(screen_samples))
                if time_s <= now_s - latency_s
            ),
            0,
        )
        return cv2.imencode(".jpg", np.full((120, 160, 3), grey_level, np.uint8))[1].tobytes()

    sampler = threading.Thread(target=sample_screen)
    sampler.start()
    with EmulatedCamera(render_jpeg) as camera:
        (tmp_path / "lab.yaml").write_text(f"camera: {camera.address}", encoding="utf-8")
        _, result, _ = run_cli("check", "--measure-delay", cwd=tmp_path, env=x_display)
    stop_event.set()
    sampler.join()

    assert get_statuses(result)["delay"] == "ok", result
    # Sampling the screen and transmitting the frame add latency.
    assert latency_s - 0.02 < load_lab_settings(tmp_path / "lab.yaml").camera.delay_s < latency_s + 0.15
    (tmp_path / "lab.yaml").write_text("camera: 1", encoding="utf-8")
    assert load_lab_settings(tmp_path / "lab.yaml").camera.delay_s == 0
