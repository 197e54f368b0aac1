"""A YUV 4:2:0 frame that is updated in place, so that unchanged pixels are not converted again."""

import av
import cv2
import numpy as np
import pygame
from av.video.reformatter import VideoReformatter

# Maps (B, G, R, A, 1) to (U, V), by BT.601 in the limited range. OpenCV's own conversion takes the chroma of
# one pixel in four instead of their mean, which makes coloured edges jagged.
_CHROMA_MATRIX = (
    np.array([[112.0, -74.203, -37.797, 0, 128 * 255], [-18.214, -93.786, 112.0, 0, 128 * 255]]) / 255
)


class YuvCanvas:
    """All sizes and positions are even. The rectangles that are drawn to must be equal or disjoint."""

    def __init__(self, width_px: int, height_px: int, background: str) -> None:
        buffer = np.zeros((height_px * 3 // 2, width_px), np.uint8)
        self.frame = av.VideoFrame.from_numpy_buffer(buffer, "yuv420p")
        self._planes = _get_planes(self.frame)
        self._previous_pixels: dict[tuple[int, int], np.ndarray] = {}  # by the top left corner
        self._reformatter = VideoReformatter()
        red, green, blue, alpha = pygame.Color(background)
        self._draw_pixels(np.full((height_px, width_px, 4), (blue, green, red, alpha), np.uint8), 0, 0)

    def draw_surface(self, surface: pygame.Surface, rect: pygame.Rect) -> None:
        """Copy the 32-bit `surface`, which has the size of `rect`, converting only its changed region."""
        pixels = np.frombuffer(surface.get_buffer(), np.uint8).reshape(rect.height, rect.width, 4)
        previous = self._previous_pixels.get(rect.topleft)
        if previous is None:
            self._previous_pixels[rect.topleft] = pixels.copy()
            self._draw_pixels(pixels, rect.left, rect.top)
            return
        # Each element is a pair of pixels, so the columns found are even.
        is_changed = pixels.reshape(rect.height, -1).view("u8") != previous.reshape(rect.height, -1).view(
            "u8"
        )
        if len(rows := np.flatnonzero(is_changed.any(axis=1))):
            top, bottom = rows[0] // 2 * 2, rows[-1] // 2 * 2 + 2
            columns = 2 * np.flatnonzero(is_changed[top:bottom].any(axis=0))
            region = np.s_[top:bottom, columns[0] : columns[-1] + 2]
            previous[region] = pixels[region]
            self._draw_pixels(pixels[region], rect.left + columns[0], rect.top + top)

    def draw_video_frame(self, frame: av.VideoFrame, rect: pygame.Rect) -> None:
        """Scale `frame` into `rect`, without a conversion to RGB."""
        self._previous_pixels.pop(rect.topleft, None)
        scaled = self._reformatter.reformat(frame, *rect.size, "yuv420p", threads=1)
        self._draw_planes(_get_planes(scaled), rect.left, rect.top)

    def _draw_pixels(self, bgra: np.ndarray, left_px: int, top_px: int) -> None:
        height_px, width_px = bgra.shape[:2]
        luma = cv2.cvtColor(bgra, cv2.COLOR_BGRA2YUV_I420)[:height_px]
        halved = cv2.resize(bgra, (width_px // 2, height_px // 2), interpolation=cv2.INTER_AREA)
        chroma = cv2.transform(halved, _CHROMA_MATRIX)
        self._draw_planes([luma, chroma[..., 0], chroma[..., 1]], left_px, top_px)

    def _draw_planes(self, planes: list[np.ndarray], left_px: int, top_px: int) -> None:
        for target, source, divisor in zip(self._planes, planes, (1, 2, 2), strict=True):
            target[top_px // divisor :, left_px // divisor :][: len(source), : source.shape[1]] = source


def _get_planes(frame: av.VideoFrame) -> list[np.ndarray]:
    return [
        np.frombuffer(plane, np.uint8).reshape(plane.height, plane.line_size)[:, : plane.width]
        for plane in frame.planes
    ]
