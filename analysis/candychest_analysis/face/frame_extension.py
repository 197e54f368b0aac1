"""The hook by which another measurement, such as webcam gaze, shares the engine's pass over a video."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from candychest_analysis.face.yuv_image import YuvImage


class TrackedFrame(NamedTuple):
    """Between the tracker's keyframes, `landmarks_px` and `pose_deg` are interpolated."""

    image: YuvImage
    landmarks_px: np.ndarray  # 478 × (x, y, z), as in `FaceMesh.compute_landmarks_px`
    pose_deg: np.ndarray  # yaw, pitch and roll


class FrameExtension(Protocol):
    """Set it as `FaceModels.extension`. It changes none of the face's own outputs.

    For an image or a segment, its values follow `RAW_OUTPUT_COLUMNS` in each row. For a whole video,
    `infer_extended_video` returns them separately. They are NaN without the participant's landmarks.

    It must be hashable and picklable, and may be called from several threads at once.
    """

    @property
    def cache_key(self) -> str:
        """A text that changes whenever the values would."""

    @property
    def column_count(self) -> int: ...

    def select_frames(self, times_s: np.ndarray) -> np.ndarray:
        """Return the mask of the frames of a video that are measured."""

    def create_measurer(self) -> Callable[[TrackedFrame], np.ndarray]:
        """Return the function that measures one image, or the selected frames of one segment in order."""
