import math
import zlib

import numpy as np
import pygame
import pytest

import candychest
from candychest.ui.replay.frame_sources import CameraFrameSource, GameFrameSource
from candychest_common.clock import SessionClock
from candychest_common.screen import Screen
from candychest_game import loop
from candychest_game.window import Window
from candychest_recordings.header import Header, Participant
from candychest_recordings.writer import SessionWriter
from candychest_scenes.player import SimulatedPlayer
from candychest_scenes.story.builder import build_story_game, load_assets
from candychest_scenes.story.scripts import load_script


def compute_checksum(surface):
    return zlib.crc32(pygame.image.tobytes(surface, "RGB"))


def test_replayed_frames_equal_the_played_ones_pixel_for_pixel(tmp_path):
    script, screen, path = load_script("demo"), Screen(400, 250), tmp_path / "P01_visit1.h5"
    displayed, frames = [], []

    class RecordingWindow(Window):
        def flip(self):
            displayed.append(compute_checksum(self._sdl_renderer.to_surface()))
            super().flip()

    class SteppingClock(SessionClock):
        def sleep_until(self, time_s):
            now_s[0] = time_s

    class Recorder:
        def write_frame(self, *frame):
            frames.append(frame)

        write_marker = write_mouse = write_gaze = poll_commands = staticmethod(lambda *_: None)

    now_s, assets = [0.0], load_assets(script)
    with RecordingWindow(assets, size_px=(400, 250)) as window:
        loop.run_game(
            build_story_game(script, seed=1, screen=screen),
            clock=SteppingClock(local_clock=lambda: now_s[0], start_s=0.0),
            screen=screen,
            window=window,
            player=SimulatedPlayer("typical", 1, screen),
            sink=Recorder(),
            frame_rate_hz=3,
        )
    with SessionWriter(path, Header(Participant("P01"), screen=screen)) as writer:
        writer.add_assets(assets)
        writer.add_draw_lists(frames)

    assert len(displayed) == len(frames) and len(set(displayed)) > 500
    with candychest.open_session(path) as session:
        source, times_s = GameFrameSource(session), session.draw_lists.flip_times_s
        order = [*range(len(displayed)), *np.random.default_rng(0).permutation(len(displayed))[:100]]
        assert [compute_checksum(source.render_frame(times_s[n], (400, 250))) for n in order] == [
            displayed[n] for n in order
        ]


def test_a_damaged_asset_is_omitted_and_the_rest_is_drawn(make_session):
    with candychest.open_session(make_session(assets={"red.svg": b"\0\0\0"})) as session:
        source = GameFrameSource(session)

        assert source.render_frame(0.0, (192, 108)).get_at((16, 80))[:3] == (0, 0, 255)
        assert source.damaged_assets == {"red.svg"}


def test_a_session_whose_first_flip_is_just_after_zero_opens_on_that_picture(make_session):
    with candychest.open_session(make_session(start_s=-0.01)) as session:
        assert session.draw_lists.get_draw_list(0.0) == ()
        assert GameFrameSource(session).render_frame(0.0, (192, 108)).get_at((96, 20))[:3] == (0, 0, 255)


def test_the_camera_gives_the_right_frame_in_any_order(make_session):
    with candychest.open_session(make_session()) as session:
        camera = CameraFrameSource(session.video)
        in_order = [
            frame.to_ndarray(width=50, height=38, format="bgra")[19, 25, 1].item()
            for frame in session.video.frames()
        ]
        assert min(np.diff(in_order)) > 2
        for index in [*range(41), *range(40, -1, -1), *np.random.default_rng(0).integers(0, 41, 80)]:
            grey = (
                camera.render_frame(camera.find_frame_index(index / 10 + 0.05), (50, 38)).get_at((25, 19)).g
            )
            assert grey == in_order[index]


@pytest.mark.parametrize("packet", [bytes(9), b"\0\0\1\x41\xff\xff"], ids=["lost", "corrupt"])
def test_frames_that_depend_on_a_damaged_packet_are_missing(make_session, packet):
    with candychest.open_session(make_session()) as session:
        video, read_packets = session.video, session.video.read_packets
        video.read_packets = lambda start: (
            (i, packet if i == 14 else data) for i, data in read_packets(start)
        )
        camera = CameraFrameSource(video)
        for indices in (range(41), np.random.default_rng(0).permutation(41).tolist()):
            for index in indices:
                camera.prefetch_frame(index)
                frame = camera.decode_frame(index)
                assert frame is None if 14 <= index < 20 else frame.pts == index


def test_a_gap_in_the_video_shows_no_old_frame(make_session):
    with candychest.open_session(make_session(camera_frames=[*range(10), *range(30, 41)])) as session:
        camera = CameraFrameSource(session.video)

        assert [camera.find_frame_index(time_s) for time_s in (1.0, 2.0, math.nextafter(3, 4))] == [
            9,
            None,
            10,
        ]
