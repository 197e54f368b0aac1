import av
import numpy as np
import pygame

from candychest.ui.replay.yuv_canvas import YuvCanvas

RECT = pygame.Rect(4, 2, 30, 20)


def convert_surface(surface):
    canvas = YuvCanvas(40, 24, "navy")
    canvas.draw_surface(surface, RECT)
    return canvas.frame


def test_incremental_updates_equal_a_complete_conversion():
    rng, surface, canvas = (
        np.random.default_rng(0),
        pygame.Surface(RECT.size, 0, 32),
        YuvCanvas(40, 24, "navy"),
    )
    for index in range(200):
        if index % 7 == 0:
            canvas.draw_video_frame(av.VideoFrame.from_ndarray(np.full((8, 8, 3), 99, np.uint8)), RECT)
        surface.fill(rng.integers(0, 256, 3).tolist(), rng.integers(0, 30, 4).tolist())
        canvas.draw_surface(surface, RECT)

        assert np.array_equal(canvas.frame.to_ndarray(), convert_surface(surface).to_ndarray())


def test_colours_match_ffmpeg():
    surface = pygame.Surface(RECT.size, 0, 32)
    for colour in np.random.default_rng(0).integers(0, 256, (20, 3)).tolist():
        surface.fill(colour)
        pixels = convert_surface(surface).to_ndarray(format="rgb24").astype(int)

        assert np.abs(pixels[12, 20] - colour).max() <= 3
        assert np.abs(pixels[0, 0] - (0, 0, 128)).max() <= 3
