"""Intel's gaze-estimation-adas-0002, which gives a gaze direction for two eye crops."""

import threading
from pathlib import Path

import numpy as np

from candychest_analysis.face.inference.model_files import PretrainedModelFile, fetch_model_files
from candychest_analysis.face.inference.runtime import MultiInputModel

_BASE_URL = (
    "https://storage.openvinotoolkit.org/repositories/open_model_zoo/2022.1/models_bin/3/"
    "gaze-estimation-adas-0002/FP16/"
)
GAZE_NET_FILES = tuple(
    PretrainedModelFile(name, sha256, _BASE_URL + name)
    for name, sha256 in {
        "gaze-estimation-adas-0002.xml": "7323bc1a755439c525c15230fcd40e99bb17a154f17835db30aa4a95feb22cb4",
        "gaze-estimation-adas-0002.bin": "0aed599f452258243b07154fadc09b56ef90418b94210bd33f47bbba90cbb98c",
    }.items()
)
CROP_SIZE_PX = 60
EMBEDDING_LAYER, EMBEDDING_SIZE = "144", 320  # the first layer that combines both eyes and the head pose

_thread_state = threading.local()


def find_gaze_net(*, download: bool = True) -> Path | None:
    """Return the net's XML file, or None if it or its weights are unavailable."""
    xml_path, weights_path = fetch_model_files(GAZE_NET_FILES, download=download)
    return xml_path if weights_path else None


def run_gaze_net(path: Path, crops_rgb: np.ndarray, pose_deg: np.ndarray) -> tuple[complex, np.ndarray]:
    """Return the gaze slope and the embedding.

    `crops_rgb` holds two derotated crops, the image's left one first. The slope is x + iy on a plane at unit
    distance, in the crops' axes.
    """
    if getattr(_thread_state, "path", None) != path:
        _thread_state.model, _thread_state.path = MultiInputModel(path, [EMBEDDING_LAYER]), path
    left, right = crops_rgb[..., ::-1].transpose(0, 3, 1, 2)
    vector, embedding = _thread_state.model(
        left_eye_image=left, right_eye_image=right, head_pose_angles=[pose_deg[0], -pose_deg[1], 0]
    )
    x, y, z = vector[0].tolist()
    return complex(x, -y) / max(abs(z), 1e-3), embedding.ravel()
