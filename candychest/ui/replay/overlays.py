"""Overlays on a replay's frames: gaze, fixations, mouse, areas of interest and landmarks."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import pairwise

import av
import numpy as np
import pygame
from pygame import draw

from candychest.ui.replay.overlay_data import FaceData, OverlayData
from candychest.ui.replay.text_rendering import render_text
from candychest.ui.replay.theme import FRAME_BACKGROUND, OVERLAY_COLOURS
from candychest_common.drawing import DrawList
from candychest_common.errors import InputError
from candychest_common.screen import Screen
from candychest_game.areas import compute_area_boxes

TRAIL_S = 0.6
TRAIL_POINTS = 40
MAX_SAMPLE_AGE_S = 0.15  # an older gaze sample does not say where the child looks now
SCAN_PATH_S = 2.5
WHITE = "#FFFFFF"


@contextmanager
def clip_surface(surface: pygame.Surface, rect: pygame.Rect) -> Iterator[None]:
    previous_clip = surface.get_clip()
    surface.set_clip(rect.clip(previous_clip))
    try:
        yield
    finally:
        surface.set_clip(previous_clip)


class ScreenOverlays:
    """Draws over an image of the child's screen, which lies at `rect` on `surface`."""

    def __init__(self, surface: pygame.Surface, rect: pygame.Rect, screen: Screen) -> None:
        self._surface, self._rect, self._screen = surface, rect, screen
        self._unit_px = max(0.7, rect.width / 800)

    def draw(self, names: Collection[str], time_s: float, sprites: DrawList, data: OverlayData) -> None:
        with clip_surface(self._surface, self._rect):
            if "areas" in names:
                self._draw_areas(sprites)
            if "fixations" in names:
                self._draw_fixations(data.fixations, time_s)
            if "mouse" in names:
                self._draw_mouse(data.mouse, time_s)
            if "gaze" in names:
                self._draw_gaze(data.gaze, time_s)
                if data.gaze_label:
                    self._draw_gaze_label(data.gaze_label)

    def _convert_to_surface_px(self, screen_px: np.ndarray) -> list[list[float]]:
        """Convert rows of x and y to points. Outliers are clipped, since long lines are slow to draw."""
        fractions = screen_px.T / (self._screen.width_px, self._screen.height_px)
        return (fractions.clip(-0.5, 1.5) * self._rect.size + self._rect.topleft).tolist()

    def _scale_to_px(self, units: float) -> int:
        return max(1, round(units * self._unit_px))

    def _draw_trail(self, samples: np.ndarray, time_s: float, colour: str) -> int:
        """Draw a trail that thins with age and breaks at lost samples. Return the latest index."""
        first, stop = samples[0].searchsorted([time_s - TRAIL_S, time_s], side="right")
        recent = samples[:, first:stop][:, :: -((stop - first) // TRAIL_POINTS + 1)]
        for (later_s, later), (earlier_s, earlier) in pairwise(
            zip(recent[0], self._convert_to_surface_px(recent[1:3]), strict=True)
        ):
            is_continuous = math.isfinite(sum(later + earlier)) and later_s - earlier_s < MAX_SAMPLE_AGE_S
            if is_continuous and earlier != later:
                width_px = self._scale_to_px(3.5 * (1 - (time_s - later_s) / TRAIL_S))
                draw.aaline(self._surface, colour, earlier, later, width_px)
        return int(stop) - 1

    def _draw_ring(self, centre: list[float], radius: float, width: float, colour: str) -> None:
        """Draw a ring with a white border, which is visible on any background."""
        draw.aacircle(
            self._surface, WHITE, centre, self._scale_to_px(radius) + 1, self._scale_to_px(width) + 2
        )
        draw.aacircle(self._surface, colour, centre, self._scale_to_px(radius), self._scale_to_px(width))

    def _draw_gaze(self, gaze: np.ndarray, time_s: float) -> None:
        latest = self._draw_trail(gaze, time_s, OVERLAY_COLOURS["gaze"])
        if latest >= 0 and time_s - gaze[0, latest] < MAX_SAMPLE_AGE_S and np.isfinite(gaze[:, latest]).all():
            self._draw_ring(
                self._convert_to_surface_px(gaze[1:, [latest]])[0], 12, 3, OVERLAY_COLOURS["gaze"]
            )

    def _draw_gaze_label(self, text: str) -> None:
        label = render_text(text, self._scale_to_px(13), WHITE, bold=True)
        label_rect = label.get_rect().inflate(self._scale_to_px(10), self._scale_to_px(4))
        label_rect.topright = self._rect.topright
        self._surface.fill(OVERLAY_COLOURS["gaze"], label_rect)
        self._surface.blit(label, label.get_rect(center=label_rect.center))

    def _draw_mouse(self, mouse: np.ndarray, time_s: float) -> None:
        colour = OVERLAY_COLOURS["mouse"]
        latest = self._draw_trail(mouse, time_s, colour)
        if latest >= 0 and np.isfinite(mouse[:, latest]).all():
            self._draw_ring(self._convert_to_surface_px(mouse[1:3, [latest]])[0], 4, 4, colour)
        recent = mouse[:, max(0, int(mouse[0].searchsorted(time_s - TRAIL_S)) - 1) : latest + 1]
        presses = recent[:, 1:][:, (np.diff(recent[3]) > 0) & np.isfinite(recent[:, 1:]).all(axis=0)]
        for press_s, centre in zip(presses[0], self._convert_to_surface_px(presses[1:3]), strict=True):
            self._draw_ring(centre, 9 + 20 * (time_s - press_s) / TRAIL_S, 2, colour)

    def _draw_fixations(self, fixations: np.ndarray, time_s: float) -> None:
        """Draw the scan path. The area of a circle grows with the duration of its fixation."""
        colour = OVERLAY_COLOURS["fixations"]
        first = fixations[1].searchsorted(time_s - SCAN_PATH_S)
        recent = fixations[:, first : fixations[0].searchsorted(time_s, side="right")]
        centres = self._convert_to_surface_px(recent[2:])
        if len(centres) > 1:
            draw.aalines(self._surface, colour, closed=False, points=centres)
        for (start_s, end_s), centre in zip(recent[:2].T, centres, strict=True):
            radius = min(60, 4 + 24 * math.sqrt(min(end_s, time_s) - start_s))
            self._draw_ring(centre, radius, 4 if time_s < end_s else 2, colour)

    def _draw_areas(self, sprites: DrawList) -> None:
        colour = OVERLAY_COLOURS["areas"]
        for name, box in compute_area_boxes(sprites).items():
            if all(map(math.isfinite, box)):
                corners_px = self._screen.stage_to_px(np.array(box[0::2]), np.array(box[1::2]))
                (left, top), (right, bottom) = self._convert_to_surface_px(np.array(corners_px))
                box_rect = pygame.Rect(left, top, right - left, bottom - top)
                draw.rect(self._surface, colour, box_rect, self._scale_to_px(1.6))
                label = render_text(name, self._scale_to_px(11), FRAME_BACKGROUND, bold=True)
                label_rect = label.get_rect().inflate(self._scale_to_px(6), 0)
                # A face lies at the top of its body's box, so the two labels go to different corners.
                label_rect.bottomleft = box_rect.bottomleft if name.endswith("_body") else box_rect.topleft
                if box_rect.colliderect(self._rect):
                    label_rect.clamp_ip(self._rect)
                    self._surface.fill(colour, label_rect)
                    self._surface.blit(label, label.get_rect(center=label_rect.center))


class LandmarkOverlay:
    """The face mesh of single frames, fitted on demand. Construction takes about a second."""

    def __init__(self) -> None:
        from candychest_analysis.face.inference.model_files import find_models
        from candychest_analysis.face.single_image import detect_landmarks

        self._models = find_models(download=False)
        if self._models.landmarker_path is None:
            raise InputError(f"LandmarkOverlay cannot be drawn: {self._models.get_metadata()['note']}")
        detect_landmarks(np.zeros((64, 64, 3), np.uint8), self._models)  # loads the nets
        self._latest: tuple[int, np.ndarray | None] = (-1, None)

    def draw(
        self,
        surface: pygame.Surface,
        rect: pygame.Rect,
        index: int,
        frame: av.VideoFrame,
        faces: FaceData | None,
    ) -> None:
        """Draw over frame `index`, which lies at `rect`."""
        if self._latest[0] != index:
            self._latest = index, self._fit_mesh(frame, None if faces is None else faces.boxes[index])
        if (points_px := self._latest[1]) is not None:
            side_px = 2 if np.ptp(points_px[:, 1]) * rect.height / frame.height > 110 else 1
            dot = pygame.Surface((side_px, side_px))
            dot.fill(OVERLAY_COLOURS["landmarks"])
            points = points_px / (frame.width, frame.height) * rect.size + rect.topleft
            with clip_surface(surface, rect):
                surface.fblits([(dot, point) for point in points.tolist()])

    def _fit_mesh(self, frame: av.VideoFrame, box: np.ndarray | None) -> np.ndarray | None:
        """Fit the face in `box`, from the face table. Return None where that table has no face."""
        from candychest_analysis.face.single_image import detect_landmarks
        from candychest_analysis.face.yuv_image import RotatedSquare

        expected_square = None
        if box is not None:
            if np.isnan(box[:3]).any():
                return None
            x_px, y_px, side_px, roll_deg = np.nan_to_num(box).tolist()
            expected_square = RotatedSquare(x_px, y_px, side_px, math.radians(roll_deg))
        return detect_landmarks(frame.to_ndarray(format="rgb24"), self._models, expected=expected_square)
