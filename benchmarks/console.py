"""The console's time to open, its time to list 2,000 sessions, and the game's late frames with its previews.

    python benchmarks/console.py list [DIRECTORY]
    xvfb-run -a -s "-screen 0 4652x1080x24" python benchmarks/console.py play [DURATION_S [SCREENSHOT]]

`list` keeps its sessions in DIRECTORY for the next run. `play` needs Linux and xdotool. The game runs at
1080p in the centre of the virtual screen, beside a console of 1366 × 768, with an emulated 720p camera and
Gazepoint.
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from importlib.metadata import distribution
from pathlib import Path

import psutil

SESSION_COUNT = 2000
CONSOLE_SIZE_PX = (1366, 768)
SCRIPT = "{form: two_chests, scenes: [{type: sabotage, visitor: competitor, trials: 6}]}"


def process_events_until(condition: Callable[[], object]) -> None:
    from PySide6.QtCore import QEventLoop, QTimer

    while not condition():
        loop = QEventLoop()
        QTimer.singleShot(20, loop.quit)
        loop.exec()


def get_cpu_time_s(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:4])  # including its children that have ended


def write_sessions(directory: Path) -> None:
    from candychest_recordings.header import Header, Participant
    from candychest_recordings.writer import SessionWriter

    header = Header(Participant("P"))
    for number in range(SESSION_COUNT):
        if not (path := directory / f"P{number:04}_visit1.h5").exists():
            participant = Participant(f"P{number:04}", 36 + number % 48, "female")
            with SessionWriter(
                path, Header(participant, script_name="full", software=header.software)
            ) as writer:
                writer.add_samples("mouse", [(index / 60, 1, 1, 0) for index in range(60)])


def print_open_times() -> None:
    """Run in a new process, so that the times include the start of Python and every import."""
    process = psutil.Process()
    start_s = float(os.environ["BENCHMARK_START_S"])

    def print_time(label: str) -> None:
        cpu_s = sum(map(get_cpu_time_s, [process, *process.children(recursive=True)]))
        print(
            f"  {label}: {time.time() - start_s:.2f} s, CPU time of all processes {cpu_s:.2f} s", flush=True
        )

    import candychest.cli.main  # noqa: F401
    from candychest.ui.application import create_application
    from candychest.ui.console.window import ConsoleWindow

    create_application()
    window = ConsoleWindow()
    window.show()
    window.grab()
    print_time("window painted")
    process_events_until(lambda: len(window.context.rows) == SESSION_COUNT)
    window.grab()
    print_time("all rows painted")
    process_events_until(lambda: all(row.participant for row in window.context.rows))
    window.grab()
    print_time("all columns filled")
    process_events_until(lambda: not window.context.is_listing)
    print_time("index written, processes ended")


def benchmark_listing(directory: str = "") -> None:
    from candychest.ui.console.background.session_index import INDEX_FILENAME

    with tempfile.TemporaryDirectory() as temporary_directory:
        root = Path(directory or temporary_directory).resolve()
        write_sessions(root / "sessions")
        (root / "sessions" / INDEX_FILENAME).unlink(missing_ok=True)
        environment = {"QT_QPA_PLATFORM": "offscreen", "CANDYCHEST_STATE": temporary_directory} | os.environ
        for label in ("Without the index", "With the index", "With the index"):
            print(label, flush=True)
            environment["BENCHMARK_START_S"] = str(time.time())
            subprocess.run(
                [sys.executable, Path(__file__).resolve(), "open"], cwd=root, env=environment, check=True
            )


def benchmark_play(duration_s: str = "45", screenshot: str = "") -> None:
    from candychest.ui.application import create_application  # isort: skip

    import cv2
    from live_session import RandomPlayer
    from PySide6.QtWidgets import QPushButton

    import candychest
    from candychest.lab.run_config import RunConfig
    from candychest.lab.settings import LabSettings
    from candychest.ui.console.window import ConsoleWindow
    from candychest_capture.camera.emulator import EmulatedCamera
    from candychest_common.lsl import load_lsl
    from candychest_common.screen import Screen
    from candychest_recordings.header import Participant
    from candychest_tracker_drivers.emulators.gazepoint import GazepointEmulator
    from candychest_tracker_drivers.emulators.serving import serve

    if "xvfb-run" not in os.environ.get("XAUTHORITY", ""):
        raise SystemExit(f"This benchmark sends real clicks, so run it under xvfb-run.\n{__doc__}")
    os.environ["SDL_AUDIODRIVER"] = "dummy"
    portrait = distribution("matplotlib").locate_file("matplotlib/mpl-data/sample_data/grace_hopper.jpg")
    jpeg = cv2.imencode(".jpg", cv2.resize(cv2.imread(str(portrait))[80:368], (1280, 720)))[1].tobytes()
    player = RandomPlayer(left_px=CONSOLE_SIZE_PX[0])
    create_application()
    with ExitStack() as stack:
        camera = stack.enter_context(EmulatedCamera(lambda _: jpeg))
        emulator = GazepointEmulator(lambda _: player.gaze_px, screen=Screen(), rate_hz=60, point_s=0.5)
        tracker = stack.enter_context(serve(emulator, clock=load_lsl().local_clock))
        screen = {"window": {"width_px": 1920, "height_px": 1080}}
        settings = {"camera": camera.address, "tracker": tracker.settings, "when_device_lost": "continue"}
        lab = LabSettings.model_validate(settings | {"screen": screen})
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        window = ConsoleWindow()
        stack.callback(window.context.shut_down)
        stack.callback(lambda: window.stack.current_page.deactivate())  # ends the previews' processes
        window.setGeometry(0, 0, *CONSOLE_SIZE_PX)
        window.show()
        (script := directory / "script.yaml").write_text(SCRIPT, encoding="utf-8")
        config = RunConfig(
            Participant("P01", 50), directory, lab, script_source=str(script), preview_enabled=True
        )
        window.context.preflight_requested.emit(config)
        supervisor = window.context.supervisor
        start_button = next(each for each in window.findChildren(QPushButton) if each.text() == "&Start")
        process_events_until(start_button.isEnabled)
        start_button.click()
        process_events_until(lambda: supervisor.game)

        def play() -> None:
            while not supervisor.wait(0.1):
                player.update(supervisor)

        threading.Thread(target=play, daemon=True).start()
        session_ids = {process.pid for process in supervisor.processes.values()}
        previews = [
            child for child in psutil.Process().children() if child.pid not in session_ids and child.nice()
        ]
        start_s, thread_start_s = time.monotonic(), time.thread_time()
        process_events_until(lambda: time.monotonic() - start_s > float(duration_s))
        print(
            f"The console's thread: {(time.thread_time() - thread_start_s) / float(duration_s):.1%} of a core"
        )
        print(f"The scene preview: {sum(map(get_cpu_time_s, previews)) / float(duration_s):.1%} of a core")
        if screenshot:
            window.grab().save(screenshot)
        window.context.close_devices()
        process_events_until(lambda: supervisor.path.exists())
        print(f"Late frames: {candychest.info(supervisor.path)['late_frame_share']:.3%}")


if __name__ == "__main__":
    {"list": benchmark_listing, "open": print_open_times, "play": benchmark_play}[sys.argv[1]](*sys.argv[2:])
