"""Seeks and video export in a 25-minute session with 720p video at 30 Hz.

The session repeats a simulated game and a noisy clip of a portrait, at the recorder's highest bit rate. The
first run builds it (440 MB) in the benchmarks' cache. The window is offscreen, unless QT_QPA_PLATFORM is set.
The baseline for seeking is OpenCV's `VideoCapture`, on the same packets in an MP4. The baseline for export is
FFmpeg's decoding of the camera and encoding of the finished frames, with the same settings and nothing drawn.

    python benchmarks/replay.py [seek] [opencv] [export]
"""

import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import batched, chain, islice
from pathlib import Path

import av
import numpy as np
from harness import CACHE_DIRECTORY, CANDYCHEST, measure_commands, print_table

import candychest
from candychest_recordings.header import Consent, Participant

DURATION_S, RATE_HZ, CLIP_FRAME_COUNT = 1500, 30, 60
SEEK_COUNT = 100
EXPORT_START_S, EXPORT_DURATION_S = 60, 24
Row = tuple[str, str, str]


def build_session(path: Path) -> None:
    from inputs import add_games, add_looped_video

    from candychest.simulation.portrait import write_portrait_video
    from candychest.simulation.session import simulate_session
    from candychest_recordings.video import open_video
    from candychest_recordings.video_encoder import VideoEncoder
    from candychest_recordings.writer import SessionWriter

    encoder, clip = VideoEncoder(1280, 720, RATE_HZ), []
    noise = np.random.default_rng(0).normal(0, 3, (720 + CLIP_FRAME_COUNT, 1280, 1)).astype(np.int16)
    for index, frame in enumerate(
        open_video(write_portrait_video(path.with_name("face.mp4"))).frames(0, CLIP_FRAME_COUNT)
    ):
        cropped = frame.to_ndarray(width=1280, height=960, format="rgb24")[80:800]
        noisy = (cropped + noise[index : index + 720]).clip(0, 255).astype(np.uint8)
        clip.append(encoder.encode(0, av.VideoFrame.from_ndarray(noisy, format="rgb24")))
    game_path = simulate_session(
        path.with_name("game.h5"), player="autistic", participant=Participant("P01", 54)
    )
    consent = Consent(video=True, sharing=True)
    with (
        candychest.open_session(game_path) as game,
        SessionWriter(path, replace(game.header, consent=consent)) as writer,
    ):
        add_games(writer, game, DURATION_S)
        add_looped_video(writer, clip, DURATION_S)


def measure_call(function: Callable[..., object], *arguments: object) -> tuple[float, float]:
    """Return the wall time and the CPU time of all threads, in seconds."""
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    function(*arguments)
    return time.perf_counter() - wall_s, time.process_time() - cpu_s


def measure_seeks(label: str, seek: Callable[[float], object], count: int = SEEK_COUNT) -> Row:
    times_s = np.random.default_rng(1).uniform(0, DURATION_S - 1, count).tolist()
    wall, cpu = (
        f"median {1000 * statistics.median(durations_s):.0f} ms, slowest {1000 * max(durations_s):.0f} ms"
        for durations_s in zip(*(measure_call(seek, time_s) for time_s in times_s), strict=True)
    )
    return f"{count} seeks {label}", wall, cpu


def measure_window(path: Path) -> Iterator[Row]:
    from candychest.ui.application import create_application
    from candychest.ui.replay.controller import ReplayController
    from candychest.ui.replay.window import ReplayWindow

    def seek(time_s: float) -> None:
        controller.playhead.seek(time_s)
        window.refresh()
        application.processEvents()

    application = create_application()
    with candychest.open_session(path) as session:
        controller = ReplayController(session, ["gaze", "fixations", "mouse", "areas", "face", "sound"])
        window = ReplayWindow(controller)
        window.resize(1920, 1020)
        window.show()
        while controller.background_jobs.running or not controller.background_jobs.revision:
            application.processEvents()
            time.sleep(0.02)
        yield measure_seeks("until game, face and four overlays are painted", seek)
        window.close()


def measure_video_seeks(path: Path) -> Iterator[Row]:
    import cv2

    from candychest.ui.replay.frame_sources import CameraFrameSource

    def seek(time_s: float) -> None:
        assert camera.render_frame(camera.find_frame_index(time_s), (1280, 720))

    def seek_with_opencv(time_s: float) -> None:
        capture.set(cv2.CAP_PROP_POS_MSEC, 1000 * time_s)
        assert capture.read()[0]

    with tempfile.TemporaryDirectory() as temporary_directory, candychest.open_session(path) as session:
        files = candychest.export(path, format="video", out=temporary_directory)["files"]
        capture = cv2.VideoCapture(next(file for file in files if file.endswith(".mp4")))
        camera = CameraFrameSource(session.video)
        yield measure_seeks("in the face video alone", seek, 40)
        yield measure_seeks("in the face video, with OpenCV", seek_with_opencv, 40)
        capture.release()


def measure_export_baseline(path: Path) -> np.ndarray:
    """Return the wall time and CPU time. Frames are rendered beforehand, two keyframe intervals at a time."""
    from candychest.ui.replay.video_writer import X264_OPTIONS, FrameCompositor
    from candychest_recordings.session_video import create_decoder

    def transcode(frames: list[av.VideoFrame], packets: list[tuple[int, bytes]]) -> None:
        encoder = av.CodecContext.create("libx264", "w")
        encoder.width, encoder.height = compositor.size_px
        encoder.pix_fmt, encoder.framerate = "yuv420p", RATE_HZ
        encoder.thread_type, encoder.options = "FRAME", dict(X264_OPTIONS)
        for frame, (index, data) in zip(frames, packets, strict=True):
            decoder.decode(av.Packet(data))
            frame.pts = index
            encoder.encode(frame)
        encoder.encode()

    with candychest.open_session(path) as session:
        compositor, total_s = FrameCompositor(session, face=True, overlays=["gaze", "mouse"]), np.zeros(2)
        decoder = create_decoder(thread_count=0)
        packets = islice(session.video.read_packets(EXPORT_START_S * RATE_HZ), EXPORT_DURATION_S * RATE_HZ)
        for batch in batched(packets, 120, strict=True):
            arrays = (compositor.render_frame(index / RATE_HZ).to_ndarray().copy() for index, _ in batch)
            frames = [av.VideoFrame.from_numpy_buffer(array, "yuv420p") for array in arrays]
            total_s += measure_call(transcode, frames, batch)
    return total_s


def measure_export(path: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as temporary_directory:
        command = [
            *CANDYCHEST,
            "replay",
            path,
            "--export",
            Path(temporary_directory, "replay.mp4"),
            "--overwrite",
        ]
        for label, duration_s in ((f"{EXPORT_DURATION_S} s", EXPORT_DURATION_S), ("one frame", 1 / RATE_HZ)):
            usage = measure_commands(
                [*command, "--start-s", EXPORT_START_S, "--end-s", EXPORT_START_S + duration_s]
            )
            yield f"`--export` of {label}, whole command", f"{usage.wall_s:.1f} s", f"{usage.cpu_s:.1f} s"
    wall_s, cpu_s = measure_export_baseline(path)
    yield f"decoding and encoding of the same {EXPORT_DURATION_S} s", f"{wall_s:.1f} s", f"{cpu_s:.1f} s"


BENCHMARKS = {"seek": measure_window, "opencv": measure_video_seeks, "export": measure_export}


def main(*names: str) -> None:
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    path = CACHE_DIRECTORY / "replay" / "long.h5"
    if not path.exists():
        shutil.rmtree(path.parent, ignore_errors=True)  # an interrupted build
        path.parent.mkdir(parents=True)
        build_session(path)
    rows = chain.from_iterable(BENCHMARKS[name](path) for name in names or BENCHMARKS)
    print_table(["", "wall time", "CPU time"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
