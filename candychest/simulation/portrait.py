"""The video of a simulated child: a public-domain portrait of Grace Hopper, with animated features."""

import math
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

LOOP_SIZE_PX, LOOP_RATE_HZ, LOOP_DURATION_S = (640, 480), 15, 12
# Positions in the portrait.
FACE_CENTRE_PX = (260, 215)
MOUTH_CENTRE_PX, MOUTH_HALF_WIDTH_PX = (268, 278), 34
EYE_CENTRES_PX = ((223, 191), (305, 187))
NOSE_PX, HEAD_RADIUS_PX, MAX_TURN_RAD = (265, 238), 125, 0.85
NOSE_SHIFT_PX = 28
SKIN_RGB, LASH_RGB, TEETH_RGB, MOUTH_RGB = (214, 128, 100), (70, 35, 30), (238, 228, 215), (70, 22, 26)
SCLERA_RGB, IRIS_RGB, PUPIL_RGB = (226, 212, 204), (84, 56, 40), (14, 10, 10)
EYE_ROWS = slice(170, 210)
EYE_HALF_WIDTH_PX, IRIS_RADIUS_PX, PUPIL_RADIUS_PX = 17, 7.0, 3.2
# The iris's displacement from one edge of the screen to the other: about 40° by 25° of eye rotation.
IRIS_RANGE_PX = (11.0, 6.5)
STATE_STEPS = 8  # expressions are quantised, so that rendered ones can be reused


class FaceState(NamedTuple):
    smile: float = 0  # from 0 to 1
    is_blinking: bool = False
    turn: float = 0  # from -1, towards the image's left, to 1
    sway_phase_rad: float = 0
    gaze: tuple[float, float] | None = None  # as fractions of the screen; None keeps the portrait's eyes


def write_portrait_video(path: Path) -> Path:
    """Write a seamlessly looping clip of the swaying portrait to `path`, and return `path`."""
    phases_rad = np.linspace(0, math.tau, LOOP_RATE_HZ * LOOP_DURATION_S, endpoint=False)
    states = (FaceState(sway_phase_rad=phase_rad) for phase_rad in phases_rad)
    return write_face_video(path, states, rate_hz=LOOP_RATE_HZ, size_px=LOOP_SIZE_PX)


def write_face_video(
    path: Path, states: Iterable[FaceState], *, rate_hz: int, size_px: tuple[int, int]
) -> Path:
    """Write one frame for each of `states` to `path`, and return `path`."""

    @lru_cache(maxsize=256)  # without gaze, most states recur with the sway
    def render_yuv(state: FaceState) -> np.ndarray:
        return cv2.cvtColor(render_face(state, size_px), cv2.COLOR_RGB2YUV_I420)

    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream("libx264", rate_hz, options={"preset": "ultrafast", "crf": "18"})
        stream.codec_context.width, stream.codec_context.height = size_px
        stream.codec_context.thread_count = 1
        for state in states:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(render_yuv(state), format="yuv420p")))
        container.mux(stream.encode())
    return path


def render_face(state: FaceState, size_px: tuple[int, int]) -> np.ndarray:
    """Return an RGB frame of `size_px` (width, height)."""
    smile, turn = (round(value * STATE_STEPS) / STATE_STEPS for value in (state.smile, state.turn))
    phase_rad, scale = state.sway_phase_rad, size_px[1] / LOOP_SIZE_PX[1]
    transform = cv2.getRotationMatrix2D(
        FACE_CENTRE_PX, 5 * math.sin(2 * phase_rad), scale * (1 + 0.06 * math.sin(phase_rad))
    )
    sway_px = scale * np.array([35 * math.sin(phase_rad), 12 * math.sin(3 * phase_rad)])
    transform[:, 2] += np.array(size_px) / 2 - FACE_CENTRE_PX + sway_px
    portrait = _render_expression(smile, turn, is_blinking=bool(state.is_blinking))
    if state.gaze and not state.is_blinking:
        portrait = portrait.copy()
        x_px, y_px = (coordinates[EYE_ROWS] for coordinates in _compute_warp(smile, turn))
        portrait[EYE_ROWS] = cv2.remap(
            _draw_eyes(state.gaze),
            x_px,
            y_px - EYE_ROWS.start,
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REPLICATE,
        )
    return cv2.warpAffine(portrait, transform, size_px, borderMode=cv2.BORDER_REPLICATE)


def _draw_eyes(gaze: tuple[float, float]) -> np.ndarray:
    """Return the portrait's `EYE_ROWS` with drawn eyes. The screen's right is the image's left."""
    image = _load_portrait()[EYE_ROWS].copy()
    right, down = np.clip(gaze, -0.2, 1.2) - 0.5
    offset_x, offset_y = -right * IRIS_RANGE_PX[0], down * IRIS_RANGE_PX[1]
    y_px, x_px = np.ogrid[-14:15, -20:21]
    arch = 1 - (x_px / EYE_HALF_WIDTH_PX) ** 2
    upper_lid_px, lower_lid_px = (0.7 * offset_y - 7.5) * arch, 6 * arch  # the upper lid follows the gaze
    opening = np.minimum(y_px - upper_lid_px, lower_lid_px - y_px)
    radii_px = np.hypot(x_px - offset_x, y_px - offset_y)
    # Each layer's signed distance from its edge, in pixels, gives an antialiased mask.
    layers = (
        (LASH_RGB, np.minimum(y_px - upper_lid_px + 2, lower_lid_px - y_px + 0.5)),
        (SCLERA_RGB, opening),
        (IRIS_RGB, np.minimum(opening, IRIS_RADIUS_PX - radii_px)),
        (PUPIL_RGB, np.minimum(opening, PUPIL_RADIUS_PX - radii_px)),
    )
    paint, transparency = np.zeros((*opening.shape, 3)), np.ones((*opening.shape, 1))
    for colour, distances_px in layers:
        opacity = (distances_px + 0.5).clip(0, 1)[..., None]
        paint += opacity * (colour - paint)
        transparency *= 1 - opacity
    for column, row in EYE_CENTRES_PX:
        pixels = row - EYE_ROWS.start + y_px, column + x_px
        image[pixels] = paint + transparency * image[pixels]
    return image


@lru_cache(maxsize=64)
def _render_expression(smile: float, turn: float, *, is_blinking: bool) -> np.ndarray:
    image = _load_portrait().copy()
    if is_blinking:
        for column, row in EYE_CENTRES_PX:
            cv2.ellipse(image, (column, row), (20, 11), -2, 0, 360, SKIN_RGB, -1, cv2.LINE_AA)
            cv2.ellipse(image, (column, row + 1), (18, 6), -2, 10, 170, LASH_RGB, 2, cv2.LINE_AA)
    if smile > 0.2:
        for colour, half_width_px, height_px in ((MOUTH_RGB, 30, 13), (TEETH_RGB, 25, 9)):
            axes_px = (half_width_px, round(height_px * smile))
            cv2.ellipse(image, MOUTH_CENTRE_PX, axes_px, -1, 0, 180, colour, -1, cv2.LINE_AA)
    return cv2.remap(image, *_compute_warp(smile, turn), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


@lru_cache(maxsize=32)
def _compute_warp(smile: float, turn: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the source column and row of each pixel."""
    grid: np.ndarray = np.indices(_load_portrait().shape[:2], np.float32)
    y_px, x_px = grid[0], grid[1]
    # The head turns as a cylinder, from which the nose protrudes.
    radii = ((x_px - NOSE_PX[0]) / HEAD_RADIUS_PX).clip(-1, 1)
    angles_rad = (np.arcsin(radii) - turn * MAX_TURN_RAD * (1 - radii**4)).clip(-math.pi / 2, math.pi / 2)
    x_px += HEAD_RADIUS_PX * (np.sin(angles_rad) - radii) * np.exp(-(((y_px - NOSE_PX[1]) / 150) ** 4))
    x_px -= (
        NOSE_SHIFT_PX * turn * _compute_falloff(x_px - 0.8 * NOSE_SHIFT_PX * turn, y_px, NOSE_PX, (22, 26))
    )
    for side in (-1, 1):
        corner_px = (MOUTH_CENTRE_PX[0] + side * (MOUTH_HALF_WIDTH_PX + 8), MOUTH_CENTRE_PX[1] - 10)
        weights = smile * _compute_falloff(x_px, y_px, corner_px, (20, 24))
        x_px -= side * 11 * weights
        y_px += 14 * weights
    return x_px, y_px


def _compute_falloff(
    x_px: np.ndarray, y_px: np.ndarray, centre_px: tuple[float, float], sigma_px: tuple[float, float]
) -> np.ndarray:
    return np.exp(
        -(((x_px - centre_px[0]) / sigma_px[0]) ** 2 + ((y_px - centre_px[1]) / sigma_px[1]) ** 2) / 2
    )


@cache
def _load_portrait() -> np.ndarray:
    path = distribution("matplotlib").locate_file("matplotlib/mpl-data/sample_data/grace_hopper.jpg")
    with av.open(str(path)) as container:
        return next(container.decode(video=0)).to_ndarray(format="rgb24")
