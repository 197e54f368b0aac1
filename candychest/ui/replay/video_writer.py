"""A replay as an MP4: the game, the face beside it, a caption line, and the sound."""

import math
from collections.abc import Collection
from pathlib import Path

import av
import pygame

from candychest.ui.replay import theme
from candychest.ui.replay.frame_sources import CameraFrameSource, GameFrameSource
from candychest.ui.replay.overlay_data import OverlayData, load_face_data, load_stream_data, load_webcam_gaze
from candychest.ui.replay.overlays import LandmarkOverlay, ScreenOverlays
from candychest.ui.replay.soundtrack import Soundtrack
from candychest.ui.replay.text_rendering import render_text
from candychest.ui.replay.timeline_items import TimelineItems
from candychest.ui.replay.yuv_canvas import YuvCanvas
from candychest_common.errors import InputError
from candychest_common.files import write_atomically
from candychest_common.progress import track_progress
from candychest_game.sound_player import MIXER_RATE_HZ
from candychest_recordings.session import Session

FRAME_RATE_HZ = 30
MAX_HOURS = 24
SINGLE_PANE_PX, SPLIT_PANE_PX = (1280, 720), (960, 540)  # the maximum size of a pane
CAPTION_PX, CAPTION_MARGIN_PX = 36, 12
BT_601 = 6  # FFmpeg's ID of the colour matrix; without this tag, players assume BT.709
# Rate control by CRF would make the encoder a quarter slower at the same quality, and CABAC another quarter.
X264_OPTIONS = {"preset": "ultrafast", "qp": "21", "x264-params": "deblock=0,0:keyint=60"}


def _fit_rect(width_px: float, height_px: float, max_size_px: tuple[int, int]) -> pygame.Rect:
    """Scale to fit `max_size_px`, with even sides as H.264 requires."""
    scale = min(max_size_px[0] / max(1, width_px), max_size_px[1] / max(1, height_px))
    return pygame.Rect(0, 0, *(max(2, round(side * scale / 2) * 2) for side in (width_px, height_px)))


class FrameCompositor:
    """Draws the exported video's frame for any time."""

    def __init__(self, session: Session, *, face: bool, overlays: Collection[str]) -> None:
        self._session, self._overlays = session, overlays
        self._timeline_items, self._game = TimelineItems(session), GameFrameSource(session)
        video, screen = session.video if face else None, session.header.screen
        self._camera = CameraFrameSource(video) if video else None
        streams = session.summary["streams"]
        has_screen = len(session.draw_lists.flip_times_s) or streams["gaze"]["samples"] or not video
        max_size_px = SPLIT_PANE_PX if video and has_screen else SINGLE_PANE_PX
        self._screen_rect = (
            _fit_rect(screen.width_px, screen.height_px, max_size_px) if has_screen else pygame.Rect()
        )
        self._face_rect = _fit_rect(video.width_px, video.height_px, max_size_px) if video else pygame.Rect()
        self._face_rect.left = self._screen_rect.right
        bounds = self._screen_rect.union(self._face_rect)
        self._caption_rect = pygame.Rect(0, bounds.height, bounds.width, CAPTION_PX)
        self.size_px = bounds.width, self._caption_rect.bottom
        self._canvas = YuvCanvas(*self.size_px, theme.FRAME_BACKGROUND)
        self._screen_surface, self._face_surface, self._caption_surface = map(
            _create_surface, (self._screen_rect, self._face_rect, self._caption_rect)
        )
        self._overlay_data = OverlayData()
        if {"gaze", "fixations", "mouse"} & set(overlays):
            fields = load_stream_data(session, with_events="fixations" in overlays)
            # An older session's video is not analysed just in case its clicks suffice.
            has_targets = any(marker.kind == "gaze_target" for marker in session.marker_list)
            webcam_fields = load_webcam_gaze(session, compute=has_targets) if "gaze" in overlays else ()
            self._overlay_data = OverlayData(**dict([*fields, *webcam_fields]))
        self._landmarks = LandmarkOverlay() if video and "landmarks" in overlays else None
        if self._landmarks:
            self._overlay_data.faces = load_face_data(session, compute=False)

    def render_frame(self, time_s: float) -> av.VideoFrame:
        """Return a frame that is valid until the next call."""
        if self._screen_rect:
            self._draw_screen(time_s)
        if self._camera:
            self._draw_face(self._camera, time_s)
        self._draw_caption(time_s)
        return self._canvas.frame

    def _draw_screen(self, time_s: float) -> None:
        surface = self._screen_surface
        surface.blit(self._game.render_frame(time_s, surface.size))
        overlays = ScreenOverlays(surface, surface.get_rect(), self._session.header.screen)
        overlays.draw(self._overlays, time_s, self._game.sprites, self._overlay_data)
        self._canvas.draw_surface(surface, self._screen_rect)

    def _draw_face(self, camera: CameraFrameSource, time_s: float) -> None:
        surface, index = self._face_surface, camera.find_frame_index(time_s)
        if index is None or (frame := camera.decode_frame(index)) is None:
            surface.fill(theme.FRAME_BACKGROUND)
            line = render_text("No camera frame", 22, theme.MUTED)
            surface.blit(line, line.get_rect(center=surface.get_rect().center))
        elif self._landmarks and (image := camera.render_frame(index, surface.size)):
            surface.blit(image)
            self._landmarks.draw(surface, surface.get_rect(), index, frame, self._overlay_data.faces)
        else:
            self._canvas.draw_video_frame(frame, self._face_rect)
            return
        self._canvas.draw_surface(surface, self._face_rect)

    def _draw_caption(self, time_s: float) -> None:
        surface = self._caption_surface
        fields = ["SIMULATED" * self._session.simulated, self._timeline_items.format_caption(time_s)]
        surface.fill(theme.FRAME_BACKGROUND)
        left_px = CAPTION_MARGIN_PX
        # The time is rendered separately, so that the rest comes from the cache of `render_text`.
        for text in (theme.format_time(time_s), "".join(f"  ·  {field}" for field in fields if field)):
            line = render_text(text, 18, theme.TEXT, width_px=surface.width - left_px - CAPTION_MARGIN_PX)
            surface.blit(line, line.get_rect(midleft=(left_px, CAPTION_PX // 2)))
            left_px += line.width
        self._canvas.draw_surface(surface, self._caption_rect)


def _create_surface(rect: pygame.Rect) -> pygame.Surface:
    return pygame.Surface(rect.size, 0, 32)


def write_video(
    session: Session,
    path: Path,
    start_s: float,
    end_s: float,
    *,
    face: bool,
    audio: bool,
    overlays: Collection[str],
) -> int:
    """Write `path` atomically, and return the frame count."""
    if end_s - start_s > MAX_HOURS * 3600:
        raise InputError(f"A video can last {MAX_HOURS} hours; choose a span with `start_s` and `end_s`.")
    compositor = FrameCompositor(session, face=face, overlays=overlays)
    soundtrack = Soundtrack.from_session(session, with_microphone=audio)
    frame_count = max(1, math.ceil(round((end_s - start_s) * FRAME_RATE_HZ, 6)))
    first_sample = round(start_s * MIXER_RATE_HZ)
    with (
        write_atomically(path) as temporary_path,
        av.open(f"file:{temporary_path}", "w", "mp4", options={"movflags": "+faststart"}) as container,
    ):
        video_stream = container.add_stream("libx264", FRAME_RATE_HZ, options=X264_OPTIONS)
        codec = video_stream.codec_context
        codec.width, codec.height = compositor.size_px
        codec.colorspace = BT_601
        codec.thread_type = "FRAME"  # so that encoding continues while the next frame is drawn
        audio_stream = container.add_stream(
            "aac", MIXER_RATE_HZ, layout="mono", options={"aac_coder": "fast"}
        )
        for index in track_progress(range(frame_count), "Writing the video", frame_count):
            # The nanosecond keeps rounding from selecting the flip before.
            frame = compositor.render_frame(start_s + index / FRAME_RATE_HZ + 1e-9)
            frame.pts = index
            container.mux(video_stream.encode(frame))
            if index % FRAME_RATE_HZ == 0:
                sample_index = index * MIXER_RATE_HZ // FRAME_RATE_HZ
                sample_count = min(MIXER_RATE_HZ, frame_count * MIXER_RATE_HZ // FRAME_RATE_HZ - sample_index)
                audio_frame = av.AudioFrame.from_ndarray(
                    soundtrack.mix_samples(first_sample + sample_index, sample_count)[None], "flt", "mono"
                )
                audio_frame.sample_rate, audio_frame.pts = MIXER_RATE_HZ, sample_index
                container.mux(audio_stream.encode(audio_frame))
        container.mux([*video_stream.encode(), *audio_stream.encode()])
    return frame_count
