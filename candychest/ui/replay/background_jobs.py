"""The replay window's jobs, which run in other processes so that they delay no frame."""

import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from candychest.ui.replay.export import export_video
from candychest.ui.replay.overlay_data import OverlayData, load_face_data, load_stream_data, load_webcam_gaze
from candychest_common.errors import CandyChestError
from candychest_recordings.outputs.transaction import STAGING_NAME_PATTERN
from candychest_recordings.session import open_session

if TYPE_CHECKING:
    from candychest.ui.jobs import Job
    from candychest.ui.replay.overlays import LandmarkOverlay


def read_overlay_data(path: Path) -> Iterator[tuple[str, Any]]:
    with open_session(path) as session:
        yield from load_stream_data(session)
        if session.video is not None:
            yield "faces", load_face_data(session, compute=False)
            yield from load_webcam_gaze(session, compute=False)


def compute_faces(path: Path) -> Iterator[tuple[str, Any]]:
    with open_session(path) as session:
        yield from load_webcam_gaze(session, compute=True)  # its pass over the video also caches the face
        yield "faces", load_face_data(session, compute=True)


def run_export(path: Path, video_path: Path, options: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    with open_session(path) as session:
        yield "exported", export_video(session, video_path, **options)["export"]


class BackgroundJobs:
    def __init__(self, session_path: Path) -> None:
        self._path = session_path
        self.data = OverlayData()
        self.revision = 0  # counts the changes to `data`
        self.running: dict[str, Job[tuple[str, Any]]] = {}  # by name: "overlay_data", "faces" or "export"
        self.export_failed = False
        self._export_path = Path()
        self._landmarks: Future[LandmarkOverlay] | None = None

    def read_overlay_data(self) -> None:
        self._start("overlay_data", read_overlay_data)

    def compute_faces(self) -> None:
        self._start("faces", compute_faces)

    def start_export(self, video_path: Path, **options: object) -> None:
        self._export_path, self.export_failed = video_path, False
        self._start("export", run_export, video_path, options)

    def get_landmarks(self) -> LandmarkOverlay | None:
        """Return None until the models have loaded. The first call starts loading them."""
        if self._landmarks is None:
            from candychest.ui.replay.overlays import LandmarkOverlay

            loader = ThreadPoolExecutor(1)
            self._landmarks = loader.submit(LandmarkOverlay)
            loader.shutdown(wait=False)
        return self._landmarks.result() if self._landmarks.done() else None

    def receive_messages(self) -> Iterator[tuple[str, bool]]:
        """Store the jobs' results. Yield each message for the user, and whether it is an error."""
        for name, job in list(self.running.items()):
            try:
                for field, value in job.receive_results():
                    if field == "exported":
                        yield f"Wrote {value}", False
                    else:
                        setattr(self.data, field, value)
                        self.revision += 1
            except CandyChestError as error:
                self.export_failed |= name == "export"
                yield str(error), True
            if job.ended:
                del self.running[name]

    def cancel(self, name: str) -> None:
        self.running.pop(name).stop()
        if name == "export":  # a killed export leaves a partial video, which may show the face
            for directory in self._export_path.parent.glob(".*"):
                if (
                    STAGING_NAME_PATTERN.fullmatch(directory.name)
                    and (directory / self._export_path.name).exists()
                ):
                    shutil.rmtree(directory)

    def close(self) -> None:
        for name in list(self.running):
            self.cancel(name)

    def _start(
        self, name: str, function: Callable[..., Iterator[tuple[str, Any]]], *arguments: object
    ) -> None:
        from candychest.ui.jobs import Job

        if name not in self.running:
            self.running[name] = Job(function, self._path, *arguments)
