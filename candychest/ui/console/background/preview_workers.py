"""Low-priority child processes for the live previews. One loads pygame and one OpenCV, and neither Qt."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from candychest.lab.processes import start_process
from candychest.lab.webcam_gaze_needs import find_model_warning
from candychest_capture.channel import MessageChannel
from candychest_capture.messages import Message, ProcessFailed
from candychest_common.drawing import DrawList
from candychest_common.errors import InputError

if TYPE_CHECKING:
    import numpy as np

MIRROR_SIZE_PX = (640, 360)
NICENESS = 10


class FaceBox(NamedTuple):
    """The centre and the width, as fractions of the image."""

    x: float
    y: float
    width: float


class FaceDetection(NamedTuple):
    boxes: list[FaceBox]  # from left to right
    lighting: str
    gaze_model_warning: str | None = None  # which model file webcam gaze lacks


class RecordedFaces(NamedTuple):
    time_s: float
    rgb: np.ndarray
    boxes: list[FaceBox]


@dataclass(frozen=True)
class WorkerValue(Message):
    value: Any


class PreviewWorker[Request, Response]:
    """Applies the function that `create_handler(*arguments)` returns to one request at a time."""

    def __init__(
        self, create_handler: Callable[..., Callable[[Request], Response]], *arguments: object
    ) -> None:
        self.error_message: str | None = None
        self._is_busy = False
        self._process, self._channel = start_process("preview", _serve_requests, create_handler, arguments)

    def try_submit(self, request: Request) -> bool:
        """Send `request` unless the previous one is unanswered, so that no backlog can build up."""
        if self._is_busy:
            return False
        self._is_busy = True
        self._channel.send(WorkerValue(request))
        return True

    def receive_response(self) -> Response | None:
        match self._channel.receive_message():
            case WorkerValue(value):
                self._is_busy = False
                return value
            case ProcessFailed(error):
                self.error_message = str(error)
        if self._channel.is_disconnected:
            self.error_message = self.error_message or "The preview's process ended unexpectedly."
        return None

    def close(self) -> None:
        self._process.terminate()
        self._channel.close()


def create_scene_renderer(assets: Mapping[str, bytes]) -> Callable[[DrawList], bytes]:
    """Return a function from a draw list to RGB pixels of `MIRROR_SIZE_PX`."""
    import pygame

    from candychest_game.renderer import Renderer

    renderer = Renderer(assets, MIRROR_SIZE_PX)
    return lambda sprites: pygame.image.tobytes(renderer.update(sprites)[0], "RGB")


def create_face_detector() -> Callable[[np.ndarray], FaceDetection]:
    from candychest_analysis.face.inference.model_files import find_models
    from candychest_analysis.face.single_image import find_face_squares, preview_face

    models, gaze_model_warning = find_models(download=False), find_model_warning(download=False)

    def detect_faces(rgb: np.ndarray) -> FaceDetection:
        height_px, width_px = rgb.shape[:2]
        boxes = [
            FaceBox(face.x_px / width_px, face.y_px / height_px, face.side_px / width_px)
            for face in find_face_squares(rgb, models)
        ]
        return FaceDetection(boxes, preview_face(rgb, models).lighting, gaze_model_warning)

    return detect_faces


def read_recorded_faces(session_path: Path, time_s: float) -> RecordedFaces:
    from candychest_recordings.session import open_session

    with open_session(session_path) as session:
        rgb = session.frame_at(time_s)
    if rgb is None:
        raise InputError(f"{session_path.name} has no video at {time_s:g} s.")
    return RecordedFaces(time_s, rgb, create_face_detector()(rgb).boxes)


def _serve_requests(
    control: MessageChannel,
    create_handler: Callable[..., Callable[[Any], object]],
    arguments: tuple[object, ...],
) -> None:
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    handle_request = create_handler(*arguments)
    while isinstance(request := control.receive_message(None), WorkerValue):
        control.send(WorkerValue(handle_request(request.value)))
