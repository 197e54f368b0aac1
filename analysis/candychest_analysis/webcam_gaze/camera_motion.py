"""Detection of a camera that was panned or tilted, from a displacement of the image's background.

The head's position alone cannot tell that from a child who leans. A plain background gives no evidence.
"""

import cv2
import numpy as np

from candychest_analysis.face.yuv_image import YuvImage

WIDTH_PX, HEIGHT_PX = 32, 18  # of the thumbnail
BACKGROUND_COLUMN_COUNT = 2 + WIDTH_PX * HEIGHT_PX
# The person's extent from the midpoint of the eyes, in distances between the outer eye corners.
HEAD_HALF_WIDTH, SHOULDER_DISTANCE = 1.4, 1.2
MIN_OVERLAP_PX, MIN_CONTRAST = 24, 2  # of the compared background; the contrast is in grey levels
# A displacement must correlate this well with the reference, and this much better than no displacement.
MIN_CORRELATION, MIN_CORRELATION_GAIN = 0.7, 0.3
MIN_DISPLACEMENT_PX = 2  # about 4° for a usual webcam
CHUNK_ROW_COUNT = 2048
_SHIFTS_PX = np.array([(x, y) for x in range(-12, 13) for y in range(-6, 7)])
_ZERO_SHIFT_INDEX = len(_SHIFTS_PX) // 2


def measure_background(image: YuvImage, midpoint_px: complex, span_px: float) -> np.ndarray:
    """Return the eyes' position in a high-pass thumbnail, and its pixels, which are NaN on the person."""
    pixels = image.resize_gray(WIDTH_PX, HEIGHT_PX).astype(np.float32)
    pixels -= cv2.blur(pixels, (5, 5))
    scale_x, scale_y = WIDTH_PX / image.width_px, HEIGHT_PX / image.height_px
    x_px, y_px = midpoint_px.real * scale_x, midpoint_px.imag * scale_y
    pixels[:, abs(np.arange(WIDTH_PX) + 0.5 - x_px) < HEAD_HALF_WIDTH * span_px * scale_x] = np.nan
    pixels[np.arange(HEIGHT_PX) + 0.5 > y_px + SHOULDER_DISTANCE * span_px * scale_y] = np.nan
    return np.r_[x_px, y_px, pixels.ravel()]


def detect_camera_motion(backgrounds: np.ndarray, target_rows: np.ndarray) -> np.ndarray:
    """Return whether the camera of each row of `backgrounds` differs from that of all the `target_rows`."""
    reference = backgrounds[target_rows[0]].astype(np.float32)
    padded = np.pad(reference[2:].reshape(HEIGHT_PX, WIDTH_PX), 12, constant_values=np.nan)
    shifted = np.array([padded[12 - y :, 12 - x :][:HEIGHT_PX, :WIDTH_PX].ravel() for x, y in _SHIFTS_PX])
    offsets_px = np.zeros((len(backgrounds), 2), int)
    for start in range(0, len(backgrounds), CHUNK_ROW_COUNT):
        chunk = backgrounds[start : start + CHUNK_ROW_COUNT].astype(np.float32)
        correlations = _correlate_masked(chunk[:, 2:], shifted)
        shifts_px, peaks = _SHIFTS_PX[correlations.argmax(axis=1)], correlations.max(axis=1)
        # The head moves with the background, which it does not when somebody walks past.
        head_projections = ((chunk[:, :2] - reference[:2]) * shifts_px).sum(axis=1)
        has_evidence = (
            (peaks >= MIN_CORRELATION)
            & (peaks - correlations[:, _ZERO_SHIFT_INDEX] >= MIN_CORRELATION_GAIN)
            & (head_projections >= np.square(shifts_px).sum(axis=1) / 2)
        )
        offsets_px[start : start + CHUNK_ROW_COUNT] = shifts_px * has_evidence[:, None]
    differences_px = offsets_px[:, None] - np.unique(offsets_px[target_rows], axis=0)
    return (abs(differences_px).max(axis=2) >= MIN_DISPLACEMENT_PX).all(axis=1)


def _correlate_masked(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the cosine similarity of each pair of rows over their finite pixels, or 0 with too few."""
    first_mask, second_mask = (np.isfinite(each).astype(np.float32) for each in (first, second))
    first, second = np.nan_to_num(first), np.nan_to_num(second)
    counts = first_mask @ second_mask.T
    energies = np.sqrt((np.square(first) @ second_mask.T) * (first_mask @ np.square(second).T))
    is_informative = (counts >= MIN_OVERLAP_PX) & (energies > counts * MIN_CONTRAST**2)
    return np.divide(first @ second.T, energies, out=np.zeros_like(energies), where=is_informative)
