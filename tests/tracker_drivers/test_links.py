"""Each driver over a real socket, pseudo-terminal or LSL stream. No test depends on the machine's speed."""

import math
import secrets
import socket
import sys
import time
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest

from candychest_common.lsl import load_lsl
from candychest_common.screen import Screen
from candychest_tracker_drivers.drivers.lsl_maps import PRESET_MAPS
from candychest_tracker_drivers.emulators.eyefollower import EyeFollowerEmulator
from candychest_tracker_drivers.emulators.gazepoint import GazepointEmulator
from candychest_tracker_drivers.emulators.iscan import IscanEmulator
from candychest_tracker_drivers.emulators.lsl import LslEmulator
from candychest_tracker_drivers.emulators.serving import serve
from candychest_tracker_drivers.emulators.smi import SmiEmulator
from candychest_tracker_drivers.emulators.virtual import IndexEncodedGaze
from candychest_tracker_drivers.links import UdpLink
from candychest_tracker_drivers.registry import TrackerSettings, open_tracker

lsl = load_lsl()
clock = lsl.local_clock
needs_pty = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no pseudo-terminals")


def read_until(tracker, predicate, before_read=lambda: None):
    samples, deadline_s = [], time.monotonic() + 60
    while not predicate(samples):
        assert time.monotonic() < deadline_s, tracker.error_message
        before_read()
        samples += tracker.read(0.02)
    return samples


@pytest.mark.parametrize(
    ("emulator_type", "transport"),
    [
        (EyeFollowerEmulator, "tcp"),
        (GazepointEmulator, "tcp"),
        (IscanEmulator, "tcp"),
        pytest.param(IscanEmulator, "pty", marks=needs_pty),
        (SmiEmulator, "tcp"),
        (SmiEmulator, "udp"),
        pytest.param(SmiEmulator, "pty", marks=needs_pty),
        (partial(LslEmulator, app="eyelink"), "lsl"),
    ],
)
def test_driver_handles_split_packets_and_reconnects(emulator_type, transport):
    gaze = IndexEncodedGaze()
    emulator = emulator_type(gaze, screen=Screen(), rate_hz=200)
    emulator.split, emulator.merge = True, 3
    with serve(emulator, clock=clock, transport=transport) as running:
        tracker = open_tracker(running.settings, screen=Screen(), clock=clock)
        tracker.reconnect_after_s = 1.0
        before = read_until(tracker, lambda samples: len(samples) > 50)
        emulator.unplugged = True
        last = read_until(tracker, lambda _: not tracker.connected)
        assert "Check" in tracker.error_message
        emulator.unplugged = False
        after = read_until(tracker, lambda samples: len(samples) > 50)
        tracker.close()

    indices = [gaze.decode_index(sample) for sample in before + last + after]
    assert np.all(np.diff(indices) > 0)
    assert np.all(np.diff(indices[:50]) == 1)
    assert np.all(np.diff([sample.time_s for sample in before + last + after]) > 0)


@pytest.mark.parametrize("app", PRESET_MAPS)
def test_preset_map_gives_pixels_with_one_eye_and_nan_with_none(app):
    gaze_points = [(480.0, 270.0)]
    emulator = LslEmulator(lambda _: gaze_points[-1], screen=Screen(), app=app)
    emulator.lost_eye = "left"
    with serve(emulator, clock=clock) as running:
        start_s = clock()
        tracker = open_tracker(running.settings, screen=Screen(), clock=lambda: clock() + 500)
        sample = read_until(tracker, bool)[0]
        gaze_points.append((math.nan, math.nan))
        lost = read_until(tracker, lambda samples: samples and math.isnan(samples[-1].x_px))[-1]
        tracker.close()

    assert (sample.x_px, sample.y_px) == pytest.approx((480, 270))
    assert np.isnan([sample.left_x_px, sample.left_pupil_mm, *lost[1:]]).all()
    assert start_s < sample.time_s - 500 < clock()


def create_outlet_and_tracker(labels, **settings):
    name = secrets.token_hex(6)
    stream = lsl.StreamInfo(name, "gaze", 3, 60, "float32", name)
    if labels:
        stream.set_channel_labels(labels)
    tracker = open_tracker(TrackerSettings(driver="lsl", name=name, **settings), screen=Screen(), clock=clock)
    return lsl.StreamOutlet(stream), tracker


def test_custom_map_supports_channel_numbers_and_bottom_origin():
    channels = {"x": 2, "y": 3, "valid": 1, "unit": "fraction", "origin": "bottom left"}
    outlet, tracker = create_outlet_and_tracker(None, channels=channels, delay_s=0.02)
    start_s = clock()
    sample = read_until(tracker, bool, lambda: outlet.push_sample([1, -0.125, 0.25], clock()))[0]

    assert (sample.x_px, sample.y_px) == pytest.approx((-240, 810))
    assert start_s - 0.02 < sample.time_s < clock()


def test_screen_corners_correct_perspective():
    corners = [[400, 300], [1200, 400], [1200, 800], [400, 900]]
    outlet, tracker = create_outlet_and_tracker(["x", "y", "z"], map="pupil_neon", screen_corners=corners)
    push_sample = partial(outlet.push_sample, [880, 600, 0])  # the diagonals cross here
    sample = read_until(tracker, bool, push_sample)[0]
    tracker.set_screen(Screen(2880, 1800))
    later = read_until(tracker, bool, push_sample)[0]

    assert (sample.x_px, sample.y_px) == pytest.approx((960, 540))
    assert (later.x_px, later.y_px) == pytest.approx((1440, 900))


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        (
            {"channels": {"x": "gaze_xx", "y": 2, "unit": "px"}},
            "no channel 'gaze_xx'; did you mean 'gaze_x'?",
        ),
        ({"channels": {"x": 1, "y": 2, "unit": "px"}}, "is not stamped on LSL's clock"),
    ],
)
def test_stream_that_mismatches_map_is_reported(settings, expected_message):
    outlet, tracker = create_outlet_and_tracker(["gaze_x", "gaze_y", "size"], **settings)

    def push_sample():
        outlet.push_sample([1, 2, 3], clock() + 1e5)

    assert read_until(tracker, lambda _: expected_message in (tracker.error_message or ""), push_sample) == []


def test_udp_connection_reset_on_windows_loses_no_sample():
    link = UdpLink("127.0.0.1", 4444, 5555)
    link._socket, link._peer = Mock(), ("127.0.0.1", 4444)
    link._socket.recvfrom.side_effect = [(b"ET_SPL 1 2 3\n", link._peer), ConnectionResetError]

    assert link.receive(0.01) == b"ET_SPL 1 2 3\n"


def test_rejected_baud_rate_sets_error_message(monkeypatch):
    termios = pytest.importorskip("termios")
    monkeypatch.setattr("serial.Serial.open", Mock(side_effect=termios.error(22, "Invalid argument")))
    settings = TrackerSettings(driver="iscan", port="/dev/cu.usbserial-1", rate_hz=60)
    tracker = open_tracker(settings, screen=Screen(), clock=clock)

    assert tracker.read(0.01) == []
    assert "Invalid argument" in tracker.error_message


def test_missing_device_sets_error_message(tmp_path):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        for settings in (
            TrackerSettings(driver="gazepoint", port=closed_socket.getsockname()[1]),
            TrackerSettings(driver="iscan", port=str(tmp_path / "tty"), rate_hz=60),
        ):
            tracker = open_tracker(settings, screen=Screen(), clock=clock)

            assert tracker.read(0.01) == []
            assert f"{settings.port} cannot be reached" in tracker.error_message
            tracker.close()


@pytest.mark.parametrize("app", ["tobii_pro", "tobii_stream_engine"])
def test_tobii_timestamps_exclude_the_latency(app):
    gaze = IndexEncodedGaze()
    with serve(LslEmulator(gaze, screen=Screen(), app=app, delay_s=0.03), clock=clock) as running:
        tracker = open_tracker(running.settings, screen=Screen(), clock=clock)
        samples = read_until(tracker, lambda samples: len(samples) > 20)
        tracker.close()

    assert np.abs(gaze.compute_timing_errors_s(samples)).max() < 0.01


def test_samples_arrive_before_the_senders_chunk_is_full():
    """With `pushthrough=False`, an outlet withholds a partial chunk, as older liblsl always does."""
    name = secrets.token_hex(6)
    stream = lsl.StreamInfo(name, "gaze", 2, 60, "float32", name)
    stream.set_channel_labels(["x", "y"])
    outlet = lsl.StreamOutlet(stream, chunk_size=1200)
    settings = TrackerSettings(driver="lsl", name=name, map="tobii_stream_engine")
    tracker = open_tracker(settings, screen=Screen(), clock=clock)
    read_until(tracker, lambda _: outlet.have_consumers())
    x_fractions = [0.25] * 100  # under a chunk

    def push_sample():
        if x_fractions:
            outlet.push_sample([x_fractions.pop(), 0.5], clock(), pushthrough=False)

    samples = read_until(tracker, bool, push_sample)
    tracker.close()

    assert samples[0].x_px == pytest.approx(480)


def test_auto_clock_maps_timestamps_of_another_clock_by_arrival():
    outlet, tracker = create_outlet_and_tracker(["x", "y", "z"], map="tobii_stream_engine")
    start_s = clock()
    sample = read_until(tracker, bool, lambda: outlet.push_sample([0.5, 0.5, 0], clock() + 900))[0]

    assert start_s < sample.time_s < clock()


def test_pupil_core_map_selects_its_stream_among_several():
    labels = ["confidence", "norm_pos_x", "norm_pos_y", "diameter0_3d", "diameter1_3d"]
    outlets = []
    for name in ("pupil_capture_fixations", "pupil_capture"):
        stream = lsl.StreamInfo(name, "Gaze", len(labels), 0, "double64", secrets.token_hex(6))
        stream.set_channel_labels(labels)
        outlets.append(lsl.StreamOutlet(stream))
    settings = TrackerSettings(
        driver="lsl", map="pupil_core", screen_corners=[[0, 1], [1, 1], [1, 0], [0, 0]]
    )
    tracker = open_tracker(settings, screen=Screen(), clock=clock)
    sample = read_until(tracker, bool, lambda: outlets[1].push_sample([1, 0.5, 0.5, 4, 4]))[0]

    assert (sample.x_px, sample.y_px) == pytest.approx((960, 540))
