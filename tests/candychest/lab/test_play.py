import signal
import subprocess
import sys

import h5py
import pandas as pd
import psutil
import pytest

import candychest
from candychest.lab.run_config import RunConfig
from candychest.simulation.session import simulate_session
from candychest_recordings.header import Participant

SIMULATION_OPTIONS = {"player": "typical", "speed": 1000, "headless": True, "seed": 3}


@pytest.fixture(scope="module")
def session_info(tmp_path_factory, small_script, portrait_video):
    return candychest.play(
        "P01",
        tmp_path_factory.mktemp("sessions"),
        script=small_script,
        video=portrait_video,
        **SIMULATION_OPTIONS,
    )


def test_play_records_every_stream_in_game_time_without_drops(session_info):
    streams = session_info["streams"]

    assert (session_info["complete"], session_info["simulated"], len(session_info["scenes"])) == (
        True,
        True,
        3,
    )
    assert streams["video"]["rate_hz"] == pytest.approx(15)
    assert streams["gaze"]["rate_hz"] == pytest.approx(60)
    assert [stream["dropped"] for stream in streams.values()] == [0, 0, 0, 0]
    assert [stream["last_s"] for stream in streams.values()] == pytest.approx(
        [session_info["duration_s"]] * 4, abs=0.1
    )
    with h5py.File(session_info["session"]) as file:
        assert all(len(file[f"streams/{stream}/clock_offsets"]) >= 2 for stream in streams)


def test_play_records_same_data_as_direct_simulation(session_info, small_script, tmp_path):
    simulated_path = simulate_session(
        tmp_path / "direct.h5", script=str(small_script), seed=3, participant=Participant("P01")
    )

    with (
        candychest.open_session(session_info["session"]) as recorded_session,
        candychest.open_session(simulated_path) as simulated_session,
    ):
        assert [marker.kind for marker in recorded_session.marker_list] == [
            marker.kind for marker in simulated_session.marker_list
        ]
        pd.testing.assert_frame_equal(recorded_session.gaze, simulated_session.gaze, atol=1e-3)
        pd.testing.assert_frame_equal(recorded_session.mouse, simulated_session.mouse, atol=1e-3)


@pytest.mark.parametrize("target", ["all", "supervisor", "camera", "game", "recorder", "terminal"])
def test_session_opens_after_process_is_killed(tmp_path, small_script, portrait_video, wait_until, target):
    if target == "terminal" and sys.platform == "win32":
        pytest.skip("Windows ends every process of a closed terminal")
    command = ["play", "--participant", "P01", "--out", tmp_path, "--script", small_script]
    command += ["--video", portrait_video]
    with subprocess.Popen(
        [sys.executable, "-m", "candychest", *command, "--player", "typical", "--headless"]
    ) as play_process:

        def get_journaled_duration_s():
            try:
                return candychest.info(tmp_path / "P01_visit1.journal")["streams"]["video"]["last_s"] or 0
            except candychest.InputError:
                return 0

        wait_until(lambda: get_journaled_duration_s() > 1)
        processes = {"supervisor": psutil.Process(play_process.pid)}
        for child in processes["supervisor"].children():
            processes[child.cmdline()[-3] if "--process-name" in child.cmdline() else child.pid] = child
        journaled_s = get_journaled_duration_s()
        for process in [processes[target]] if target in processes else processes.values():
            process.send_signal(signal.SIGHUP) if target == "terminal" else process.kill()
        wait_until(
            lambda: play_process.poll() is not None and all(map(has_process_ended, processes.values()))
        )

    session = candychest.info(tmp_path / "P01_visit1.h5")
    assert not session["complete"]
    assert session["streams"]["video"]["last_s"] >= journaled_s
    assert session["session"].endswith(".journal" if target == "all" else ".h5")
    assert play_process.returncode == 1 or target in ("all", "supervisor", "terminal")


def test_game_process_does_not_import_opencv():
    """On macOS, OpenCV's copy of SDL conflicts with pygame's."""
    program = (
        "import sys, candychest.lab.game_process, candychest.lab.recognition, candychest.lab.stimuli, "
        "candychest_game.window; sys.exit('cv2' in sys.modules)"
    )

    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def has_process_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_fast_simulation_omits_the_camera_unless_it_is_the_gaze_source(tmp_path):
    options = {"output_directory": tmp_path, "player": "typical", "speed": 1000}
    assert not RunConfig(Participant("P01"), **options).records_video

    (tmp_path / "lab.yaml").write_text("tracker: webcam")
    with pytest.raises(candychest.InputError, match="cannot use the camera"):
        candychest.play(
            participant="P01", out=tmp_path, lab=tmp_path / "lab.yaml", player="typical", speed=1000
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"speed": 5, "player": None, "headless": False}, "needs a simulated player"),
        ({"video": __file__}, "not a video"),
        ({"player": "typicl"}, "did you mean 'typical'"),
        ({"participant": "../P01"}, "letters, digits"),
        ({"age_months": 4}, "in months"),
        ({"assent": False}, "has not agreed"),
    ],
)
def test_play_rejects_invalid_options_before_writing(tmp_path, portrait_video, options, message):
    with pytest.raises(candychest.InputError, match=message):
        candychest.play(
            **{"participant": "P01", "out": tmp_path, "video": portrait_video} | SIMULATION_OPTIONS | options
        )

    assert not list(tmp_path.iterdir())


def test_play_reports_missing_camera_with_exit_status_2(tmp_path, run_cli):
    (tmp_path / "lab.yaml").write_text(f"camera: {tmp_path / 'no camera'}", encoding="utf-8")

    status, result, stderr = run_cli(
        "play", "--participant", "P", "--out", "s", "--player", "typical", "--headless", cwd=tmp_path
    )

    assert (status, stderr) == (2, result["error"] + "\n")
    assert "delivers no frames" in result["error"]
    assert not list((tmp_path / "s").iterdir())


def test_check_reports_unknown_lab_key_with_line_number(tmp_path, run_cli):
    (tmp_path / "lab.yaml").write_text("volume: 0,5\ncamera:\n  devise: 1\n", encoding="utf-8")

    status, result, _ = run_cli("check", cwd=tmp_path)

    assert (status, result["error"]) == (
        2,
        "lab.yaml, line 3: 'devise' is not a key here; did you mean 'device'?",
    )
