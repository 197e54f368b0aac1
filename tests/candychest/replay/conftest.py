import io
import math
import wave

import av
import numpy as np
import pytest

from candychest.ui.replay.controller import ReplayController
from candychest_common.drawing import Sprite
from candychest_common.markers import Marker
from candychest_common.samples import GazeSample, MouseSample
from candychest_recordings.header import Consent, Header, Participant
from candychest_recordings.session import open_session
from candychest_recordings.video_encoder import VideoEncoder
from candychest_recordings.writer import SessionWriter

SQUARE = '<svg width="10" height="10"><rect width="10" height="10" fill="{}"/></svg>'
FULL_CONSENT = Consent(video=True, sharing=True)
MARKERS = [
    Marker(0.0, "scene_start", {"scene": "first", "type": "preferences", "index": 1}),
    Marker(1.0, "sound", {"scene": "first", "asset": "tone.wav", "volume": 0.5}),
    Marker(2.0, "scene_end", {"scene": "first", "skipped": False}),
    Marker(2.0, "scene_start", {"scene": "second", "type": "sabotage", "index": 2}),
    Marker(2.2, "exposure_start", {"scene": "second", "trial": 1, "exposure": 1}),
    Marker(2.5, "question", {"scene": "second"}),
    Marker(3.0, "click", {"scene": "second", "area": "chest", "accepted": True}),
    Marker(3.0, "outcome", {"scene": "second", "correct": False, "answer": "open"}),
    Marker(3.2, "exposure_start", {"scene": "second", "trial": 1, "exposure": 2}),
    Marker(3.8, "outcome", {"scene": "second", "correct": True, "answer": "locked"}),
    Marker(4.0, "scene_end", {"scene": "second", "skipped": False}),
]


@pytest.fixture(scope="session")
def tone():
    """A 1 s tone of linearly increasing amplitude, so that a sample's amplitude identifies its time."""
    times_s = np.arange(44100) / 44100
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 44100, 0, "NONE", ""))
        writer.writeframes((32767 * times_s * np.sin(2 * math.pi * 440 * times_s)).astype("<i2").tobytes())
    return file.getvalue()


@pytest.fixture
def make_session(tmp_path, tone):
    """Four seconds: a red square crosses a blue stage, and camera frame n is grey 5n + 20, at 10 Hz."""

    def make(
        *, without=(), crashed=False, camera_frames=range(41), assets=None, consent=FULL_CONSENT, **header
    ):
        writer = SessionWriter(
            tmp_path / "P01_visit1.h5", Header(Participant("P01", 54), consent=consent, **header)
        )
        times_s = [index / 50 for index in range(201)]
        if "game" not in without:
            art = {f"{colour}.svg": SQUARE.format(colour).encode() for colour in ("blue", "red")}
            writer.add_assets(art | {"tone.wav": tone} | (assets or {}))
            stage = Sprite("blue.svg", 960, 540, 1920, 1080)
            writer.add_draw_lists(
                (t, (stage, Sprite("red.svg", 160 + 400 * t, 800, 200, 200, area="chest")), False)
                for t in times_s
            )
            writer.add_markers(MARKERS)
            writer.add_samples("mouse", [MouseSample(t, 1500, 300, int(3 <= t < 3.1)) for t in times_s])
        if "gaze" not in without:
            writer.add_samples("gaze", [GazeSample(t, math.nan if t > 3.3 else 480, 270) for t in times_s])
        if "video" not in without:
            encoder = VideoEncoder(64, 48, 10)
            greys = {n / 10: np.full((48, 64, 3), 5 * n + 20, np.uint8) for n in camera_frames}
            writer.add_video(
                [encoder.encode(t, av.VideoFrame.from_ndarray(grey)) for t, grey in greys.items()]
            )
            writer.add_samples("video", [(t,) for t in greys])
        if crashed:
            writer.abort()
            return writer.journal_path
        return writer.finish()

    return make


class WindowDriver:
    """Operates an offscreen window, whose clock advances only in `wait`."""

    def __init__(self, qtbot, path, *, overlay_data=False, **options):
        from candychest.ui.replay.window import ReplayWindow

        self.qtbot, self.now_s, self.session = qtbot, 0.0, open_session(path)
        enabled_layers = ["gaze", "fixations", "mouse", "areas", "face", "sound"]
        self.controller = ReplayController(self.session, enabled_layers, lambda: self.now_s, **options)
        if not overlay_data:
            self.controller.background_jobs.read_overlay_data = lambda: None
        self.window, self.playhead = ReplayWindow(self.controller), self.controller.playhead
        self.window.show()
        self.wait(0)

    def wait(self, seconds):
        self.now_s += seconds
        self.window.refresh()
        self.qtbot.wait(1)

    def press(self, *shortcuts):
        from PySide6.QtGui import QKeySequence
        from PySide6.QtTest import QTest

        for shortcut in shortcuts:
            self.window.activateWindow()
            self.qtbot.waitUntil(self.window.isActiveWindow)
            QTest.keySequence(self.window, QKeySequence(shortcut))
            self.wait(0)

    def close(self):
        self.controller.background_jobs.close()
        self.window.close()
        self.session.close()


@pytest.fixture
def open_window(qapp, qtbot):
    drivers = []

    def open_one(path, **options):
        drivers.append(WindowDriver(qtbot, path, **options))
        return drivers[-1]

    yield open_one
    for driver in drivers:
        driver.close()
