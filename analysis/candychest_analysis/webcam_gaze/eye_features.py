"""The per-frame features of the gaze regression, measured in the face engine's pass.

The engine interpolates landmarks between its keyframes, which would blur a saccade. So the landmarks only
locate the eye corners, and the direction of gaze comes from the frame's own pixels.
"""

import cmath
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from candychest_analysis.face.frame_extension import TrackedFrame
from candychest_analysis.face.inference.model_files import FaceModels, get_model_directory
from candychest_analysis.face.yuv_image import RotatedSquare
from candychest_analysis.webcam_gaze.camera_motion import BACKGROUND_COLUMN_COUNT, measure_background
from candychest_analysis.webcam_gaze.gaze_net import (
    CROP_SIZE_PX,
    EMBEDDING_SIZE,
    GAZE_NET_FILES,
    find_gaze_net,
    run_gaze_net,
)
from candychest_analysis.webcam_gaze.prior import load_prior
from candychest_common.errors import format_list

# One frame's features cost more than its face analysis, so a video is sampled at this interval.
SAMPLE_INTERVAL_S = 0.1
_GROUP_SIZES = {
    "head_px": 3,  # the midpoint of the outer eye corners, and their distance
    "pose": 3,
    "position": 3,
    "gradients": 640,
    "slope": 2,  # this group and the next are 0 without the gaze net
    "embedding": EMBEDDING_SIZE,
}
FEATURE_COLUMNS = {
    name: slice(stop - size, stop)
    for (name, size), stop in zip(_GROUP_SIZES.items(), accumulate(_GROUP_SIZES.values()), strict=True)
}
FEATURE_COUNT = sum(_GROUP_SIZES.values())
_NET_COLUMNS = slice(FEATURE_COLUMNS["slope"].start, FEATURE_COLUMNS["embedding"].stop)
# The net runs again after this many samples, or once the population's estimate without it has moved this far.
MAX_NET_REUSE_COUNT, MAX_NET_REUSE_DISTANCE = 3, 0.25
_EYE_CORNERS = np.array([[33, 133], [362, 263]])  # for each eye, from the image's left to its right
PATCH_WIDTH = 0.4  # as a fraction of the distance between the outer eye corners
NET_CROP_WIDTH = 1.5  # as a multiple of the eye's width
SLOPE_SCALE = 7  # the divisors and factors of all groups give them similar ranges
_ORIENTATION_VECTORS = np.array([trig(np.arange(8) * np.pi / 4) for trig in (np.cos, np.sin)], np.float32)


class EyeCrops(NamedTuple):
    """Both eyes of one frame, derotated. The image's left eye comes first."""

    patches: np.ndarray  # gray, 2 × 64 × 64
    net_crops: np.ndarray  # RGB, 2 × CROP_SIZE_PX × CROP_SIZE_PX × 3
    pose_deg: np.ndarray
    midpoint_px: complex  # of the outer eye corners, as x + iy
    eye_line_px: complex  # from one outer eye corner to the other
    image_width_px: int


@dataclass(frozen=True)
class EyeFeatureExtension:
    """A `FrameExtension` whose columns are `FEATURE_COLUMNS`, and then those of `measure_background`."""

    gaze_net_path: Path | None

    @property
    def cache_key(self) -> str:
        return f"eye features 4, gaze net: {self.gaze_net_path is not None}"

    @property
    def column_count(self) -> int:
        return FEATURE_COUNT + BACKGROUND_COLUMN_COUNT

    def select_frames(self, times_s: np.ndarray) -> np.ndarray:
        return select_sampled_frames(times_s)

    def create_measurer(self) -> Callable[[TrackedFrame], np.ndarray]:
        return EyeFeatureMeasurer(self.gaze_net_path).measure_frame


class EyeFeatureMeasurer:
    """Measures consecutive samples. Intel's net costs most, so its outputs are reused during a fixation."""

    def __init__(self, gaze_net_path: Path | None) -> None:
        self._gaze_net_path = gaze_net_path
        self._net_features, self._net_gaze = np.zeros(0), np.full(2, np.inf)  # of the net's last run
        self._reuse_count = 0

    def measure_frame(self, frame: TrackedFrame) -> np.ndarray:
        crops = crop_eyes(frame)
        features = compute_eye_features(crops, None)
        if self._gaze_net_path:
            gaze = load_prior(has_gaze_net=False).population_coefficients @ features
            self._reuse_count += 1
            if (
                self._reuse_count > MAX_NET_REUSE_COUNT
                or math.dist(gaze, self._net_gaze) > MAX_NET_REUSE_DISTANCE
            ):
                self._net_features = _compute_net_features(crops, self._gaze_net_path)
                self._net_gaze, self._reuse_count = gaze, 0
            features[_NET_COLUMNS] = self._net_features
        return np.r_[features, measure_background(frame.image, crops.midpoint_px, abs(crops.eye_line_px))]


def add_eye_features(models: FaceModels, *, download: bool = True) -> FaceModels:
    """Return `models` with the eye features as their extension."""
    return replace(models, extension=EyeFeatureExtension(find_gaze_net(download=download)))


def format_missing_net_warning() -> str:
    return (
        "Intel's gaze net is missing, so webcam gaze uses only the other features, which is less accurate; "
        f"put {format_list([file.url for file in GAZE_NET_FILES])} into {get_model_directory()}."
    )


def select_sampled_frames(times_s: np.ndarray) -> np.ndarray:
    """Return the mask of the first frame in each `SAMPLE_INTERVAL_S`."""
    # The offset keeps the frames of the usual rates away from the bins' edges.
    return np.diff(np.floor((times_s - times_s[0]) / SAMPLE_INTERVAL_S + 0.125), prepend=-1) > 0


def crop_eyes(frame: TrackedFrame) -> EyeCrops:
    corners = frame.landmarks_px[_EYE_CORNERS, :2] @ np.array([1, 1j])
    eye_line_px = complex(corners[1, 1] - corners[0, 0])
    span_px, roll_rad = cmath.polar(eye_line_px)
    patches, net_crops = [], []
    for left, right in corners.tolist():
        square = RotatedSquare((left + right).real / 2, (left + right).imag / 2, 1, roll_rad)
        patches.append(frame.image.crop_gray(square.scale_side(PATCH_WIDTH * span_px), 64))
        net_crops.append(
            frame.image.crop_rgb(square.scale_side(NET_CROP_WIDTH * abs(right - left)), CROP_SIZE_PX)
        )
    midpoint_px = complex(corners[1, 1] + corners[0, 0]) / 2
    return EyeCrops(
        np.array(patches), np.array(net_crops), frame.pose_deg, midpoint_px, eye_line_px, frame.image.width_px
    )


def compute_eye_features(crops: EyeCrops, gaze_net_path: Path | None) -> np.ndarray:
    span_px = abs(crops.eye_line_px)
    x_px, y_px = crops.midpoint_px.real, crops.midpoint_px.imag
    groups = {
        "head_px": np.array([x_px, y_px, span_px]),
        "pose": crops.pose_deg / 5,
        "position": np.array([5 * x_px, 5 * y_px, 2 * crops.image_width_px]) / span_px,
        "gradients": np.concatenate([_compute_gradient_histograms(patch) for patch in crops.patches]) * 10,
    }
    features = np.zeros(FEATURE_COUNT, np.float32)
    for name, values in groups.items():
        features[FEATURE_COLUMNS[name]] = values
    if gaze_net_path:
        features[_NET_COLUMNS] = _compute_net_features(crops, gaze_net_path)
    return features


def _compute_net_features(crops: EyeCrops, gaze_net_path: Path) -> np.ndarray:
    slope, embedding = run_gaze_net(gaze_net_path, crops.net_crops, crops.pose_deg)
    slope *= cmath.rect(SLOPE_SCALE, cmath.phase(crops.eye_line_px))
    return np.r_[slope.real, slope.imag, embedding]


def _compute_gradient_histograms(patch: np.ndarray) -> np.ndarray:
    """Return 5 × 8 cells of 8 orientations, normalised so that brightness and contrast cancel."""
    pixels = cv2.resize(patch[12:52], (32, 20), interpolation=cv2.INTER_AREA).astype(np.float32)
    gradients = cv2.merge([cv2.Sobel(pixels, cv2.CV_32F, *order, ksize=1) for order in ((1, 0), (0, 1))])
    projections = (gradients @ _ORIENTATION_VECTORS).clip(0)
    # Each pixel votes with its gradient's magnitude, times the cubed cosine to the orientation.
    votes = projections * projections * projections / (np.square(gradients).sum(axis=2, keepdims=True) + 1e-6)
    cells = cv2.GaussianBlur(votes, (0, 0), 1.5)[2::4, 2::4]
    return np.sqrt(cells / max(cells.sum(), 1e-6)).ravel()
