"""Kill one or all of a session's processes at random times, and measure the data loss.

    python benchmarks/kills.py [RUNS]

Each run is `candychest play` in real time, with a Gazepoint emulator on the loopback interface, and a camera
and a microphone that are fed from files. A quarter of the kills occur during finalisation, after Ctrl+C. The
remaining files must pass `info`, `analyse`, `replay` and `recover` without repair.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import wave
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from harness import CANDYCHEST

import candychest
from candychest.simulation.portrait import write_portrait_video
from candychest_common.lsl import load_lsl
from candychest_common.progress import track_progress
from candychest_common.screen import Screen
from candychest_tracker_drivers.emulators.gazepoint import GazepointEmulator
from candychest_tracker_drivers.emulators.serving import serve

MAX_DELAY_S = 3
AUDIO_RATE_HZ = 48_000
SCRIPT = "scenes: [{type: preferences, duration_s: 10}]"
KILL_TARGETS = ("all", "supervisor", "tracker", "microphone", "camera", "game", "recorder")
STREAMS = ("gaze", "audio", "video", "mouse")


def write_inputs(directory: Path) -> None:
    write_portrait_video(directory / "face.mp4")
    (directory / "script.yaml").write_text(SCRIPT, encoding="utf-8")
    with wave.open(str(directory / "noise.wav"), "wb") as file:
        file.setparams((1, 2, AUDIO_RATE_HZ, 0, "NONE", ""))
        file.writeframes(np.random.default_rng(0).integers(-999, 999, AUDIO_RATE_HZ, np.int16).tobytes())


def wait_for_file(directory: Path, pattern: str, play_process: subprocess.Popen) -> None:
    while not any(directory.glob(pattern)) and play_process.poll() is None:
        time.sleep(0.001)


def play_and_kill(directory: Path, target: str, delay_s: float, *, during_finalisation: bool) -> float:
    """Kill `target`, or stop the session, `delay_s` after the journal appears, and return that time."""
    options = ["--out", directory, "--script", "script.yaml", "--video", "face.mp4"]
    options += ["--allow-audio", "--allow-video", "--allow-sharing"]
    with subprocess.Popen(
        [*CANDYCHEST, "play", "--participant", "P", *options],
        cwd=directory.parent,
        env=os.environ | {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as play_process:
        wait_for_file(directory, "*.journal", play_process)
        assert play_process.poll() is None, play_process.communicate()[1].decode()
        processes = {"supervisor": psutil.Process(play_process.pid)}
        processes |= {child.cmdline()[-3]: child for child in processes["supervisor"].children()}
        time.sleep(delay_s)
        end_s = load_lsl().local_clock()
        if during_finalisation:
            play_process.send_signal(signal.SIGINT)
            wait_for_file(directory, "*.h5", play_process)  # also matches the temporary file
        for process in processes.values() if target == "all" else [processes[target]]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        assert b"Traceback" not in (stderr := play_process.communicate(timeout=60)[1]), stderr.decode()
    for process in processes.values():
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.05)
    return end_s


def verify_session(directory: Path, end_s: float) -> dict[str, float]:
    """Return the seconds that each stream lacks before the raw time `end_s`, and whether it is a journal."""
    path = directory / "P_visit1.h5"
    info_before = candychest.info(path)
    streams = info_before["streams"]
    with candychest.open_session(path) as session:
        played_s = end_s - session.header.start_s
        last_s = {name: streams[name]["last_s"] or 0 for name in STREAMS}
        last_s["video"] = min(last_s["video"], session.video.times_s[-1] if session.video else 0)
        last_s["screen"] = max(session.draw_lists.flip_times_s, default=0)
        if last_s["audio"] > 0.1:
            assert np.isfinite(session.audio.read(0.05, last_s["audio"])).all(), "the audio has a gap"
    (analysed,) = candychest.analyse(path, workers=1)["sessions"]
    assert analysed["report"], analysed
    candychest.replay(path, export=directory / "replay.mp4")
    candychest.recover(directory)
    info_after = candychest.info(path, verify=True)
    assert path.exists() and not any(directory.glob("*.journal")) and not info_after["damaged"]
    assert info_after["streams"] == streams and not info_after["complete"]
    lost_s = {name: max(0, played_s - time_s) for name, time_s in last_s.items()}
    return lost_s | {"journal": info_before["session"].endswith(".journal")}


def main(run_count: str = "28") -> None:
    rng, results = np.random.default_rng(0), defaultdict(list)
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = Path(temporary_directory)
        os.environ["CANDYCHEST_STATE"] = str(root / "state")
        write_inputs(root)
        for index in track_progress(range(int(run_count)), "Killing", int(run_count)):
            target, directory = KILL_TARGETS[index % len(KILL_TARGETS)], root / str(index)
            emulator = GazepointEmulator(lambda _: (960, 540), screen=Screen(), rate_hz=150)
            with serve(emulator, clock=load_lsl().local_clock) as tracker:
                lab = {
                    "tracker": tracker.settings.model_dump(mode="json"),
                    "microphone": {"file": "noise.wav"},
                }
                (root / "lab.yaml").write_text(json.dumps(lab), encoding="utf-8")
                delay_s = rng.uniform(1, MAX_DELAY_S)
                end_s = play_and_kill(directory, target, delay_s, during_finalisation=index % 4 == 3)
            results[target].append(verify_session(directory, end_s))
    names = (*STREAMS, "screen")
    print("| killed | runs, all of which opened | left as a journal |", end="")
    print(*(f" {name} lost, max s |" for name in names), "\n", "|---" * (3 + len(names)), "|", sep="")
    for target, outcomes in results.items():
        journal_count = sum(outcome["journal"] for outcome in outcomes)
        losses = " | ".join(f"{max(outcome[name] for outcome in outcomes):.2f}" for name in names)
        print(f"| {target} | {len(outcomes)} | {journal_count} | {losses} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
