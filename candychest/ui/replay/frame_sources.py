"""Random access to a session's frames: those of the child's screen, and those of the camera."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

import av
import pygame
from av.video.reformatter import VideoReformatter

from candychest_common.drawing import DrawList, Sprite
from candychest_common.errors import InputError
from candychest_game.renderer import Renderer
from candychest_recordings.session import Session
from candychest_recordings.session_video import SessionVideo, create_decoder
from candychest_recordings.timing import GAP_THRESHOLD_S
from candychest_scenes.stored_assets import create_stored_asset_decoder

CACHE_PIXEL_COUNT = 32 * 1280 * 720  # of decoded frames, so that reverse playback decodes each of them once
MAX_DECODER_THREAD_COUNT = 4


class GameFrameSource:
    """At the game's original size, the frames equal the displayed ones pixel for pixel."""

    def __init__(self, session: Session) -> None:
        self._draw_lists, self._assets = session.draw_lists, session.assets
        # The first flip is slightly after time 0, where the stage would be empty.
        self._first_flip_s = min([GAP_THRESHOLD_S, *self._draw_lists.flip_times_s[:1]])
        self._renderer: Renderer | None = None
        self._last_rendered: tuple[float, tuple[int, int], pygame.Surface] | None = None
        self._decode_asset = create_stored_asset_decoder()
        self.damaged_assets: set[str] = set()  # assets that cannot be drawn, and are left out
        self.sprites: DrawList = ()  # of the latest frame

    def render_frame(self, time_s: float, size_px: tuple[int, int]) -> pygame.Surface:
        """Return a read-only surface that is valid until the next call."""
        if self._last_rendered is None or self._last_rendered[:2] != (time_s, size_px):
            self._last_rendered = time_s, size_px, self._update_canvas(time_s, size_px)
        return self._last_rendered[2]

    def _update_canvas(self, time_s: float, size_px: tuple[int, int]) -> pygame.Surface:
        if self._renderer is None or self._renderer.size_px != size_px:
            self._renderer = Renderer(self._assets, size_px, self._decode_asset)
        self.sprites = self._draw_lists.get_draw_list(max(time_s, self._first_flip_s))
        try:
            return self._renderer.update(self._list_drawable_sprites())[0]
        except InputError:
            for sprite in self._list_drawable_sprites():
                try:
                    self._renderer.preload_sprites([sprite])
                except InputError:
                    self.damaged_assets.add(sprite.asset)
            return self._renderer.update(self._list_drawable_sprites())[0]

    def _list_drawable_sprites(self) -> list[Sprite]:
        return [sprite for sprite in self.sprites if sprite.asset not in self.damaged_assets]


class CameraFrameSource:
    """Decodes forwards from the current position, unless a keyframe is nearer.

    Every frame of a session is a reference frame, so a seek can skip none. It decodes on several cores.
    """

    def __init__(self, video: SessionVideo) -> None:
        self.video = video
        self._frames: Iterator[av.VideoFrame | None] = iter(())
        self._next_index = -1  # of the frame that `_frames` yields next
        cache_size = max(1, min(64, CACHE_PIXEL_COUNT // max(1, video.width_px * video.height_px)))
        self._recent: deque[av.VideoFrame | None] = deque(maxlen=cache_size)
        # One decoder serves all seeks, since it keeps its threads and its pool of frame buffers.
        self._decoder = create_decoder(
            thread_count=min(MAX_DECODER_THREAD_COUNT, os.process_cpu_count() or 1)
        )
        self._executor = ThreadPoolExecutor(1)
        self._prefetch: Future[av.VideoFrame | None] | None = None
        self._reformatter = VideoReformatter()
        self._last_rendered: tuple[int, tuple[int, int], pygame.Surface] | None = None

    def find_frame_index(self, time_s: float) -> int | None:
        """Return the frame index at `time_s`, or None in a gap, where the last frame would mislead."""
        index = self.video.find_frame_index(time_s)
        return index if abs(time_s - self.video.times_s[index]) <= GAP_THRESHOLD_S else None

    def prefetch_frame(self, index: int) -> None:
        """Start decoding frame `index` in a thread, so that the caller can render the game meanwhile."""
        if self._prefetch:
            self._prefetch.cancel()
        self._prefetch = self._executor.submit(self._advance_to_frame, index)

    def decode_frame(self, index: int) -> av.VideoFrame | None:
        """Return frame `index`, or None if it is damaged."""
        prefetch, self._prefetch = self._prefetch, None
        if prefetch:
            prefetch.result()
        return self._advance_to_frame(index)

    def wait_for_prefetch(self) -> None:
        """Call this before closing the session, whose file the prefetch reads."""
        if self._prefetch:
            wait([self._prefetch])

    def _advance_to_frame(self, index: int) -> av.VideoFrame | None:
        if index < self._next_index - len(self._recent) or self.video.find_keyframe(index) > self._next_index:
            self._next_index = self.video.find_keyframe(index)
            self._frames = self._decode_frames(self._next_index)
            self._recent.clear()
        while self._next_index <= index:
            self._recent.append(next(self._frames, None))
            self._next_index += 1
        return self._recent[index - self._next_index]

    def _decode_frames(self, index: int) -> Iterator[av.VideoFrame | None]:
        """Yield like `Video.frames` from the keyframe `index`. That method takes over at any damage."""
        with suppress(av.FFmpegError):
            for frame in self._decode_with_threads(index):
                if frame.is_corrupt or frame.pts != index:
                    break
                yield frame
                index += 1
        yield from self.video.frames(index)

    def _decode_with_threads(self, keyframe: int) -> Iterator[av.VideoFrame]:
        self._decoder.flush_buffers()
        for index, data in self.video.read_packets(keyframe):
            if not data:
                break
            # `Packet(data)` would share the bytes, which a decoder thread needs the GIL to release. That can
            # deadlock with `flush_buffers` or the decoder's destructor, which wait for those threads.
            packet = av.Packet(len(data))
            packet.update(data)
            packet.pts = index
            yield from self._decoder.decode(packet)
        yield from self._decoder.decode(None)

    def render_frame(self, index: int, size_px: tuple[int, int]) -> pygame.Surface | None:
        if self._last_rendered is None or self._last_rendered[:2] != (index, size_px):
            if (frame := self.decode_frame(index)) is None:
                return None
            (plane,) = self._reformatter.reformat(frame, *size_px, "bgra", threads=1).planes
            surface = pygame.image.frombuffer(memoryview(plane), size_px, "BGRA", plane.line_size)
            surface.set_alpha(None)
            self._last_rendered = index, size_px, surface
        return self._last_rendered[2]
