"""Face analysis of a video, an image, a session, or a directory of them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from candychest_analysis.face.engine import infer_images, infer_neutral_face, infer_video
from candychest_analysis.face.frame_counts import FaceFrameCounts
from candychest_analysis.face.inference.model_files import find_models
from candychest_analysis.face.reference_pose import find_reference_windows
from candychest_analysis.face.scoring import FaceTableChunk, build_image_chunk, iter_video_chunks
from candychest_analysis.face.settings import FaceSettings
from candychest_analysis.face.yuv_image import IMAGE_SUFFIXES
from candychest_common.errors import InputError, format_list
from candychest_common.progress import track_progress
from candychest_recordings.discovery import find_files, find_sessions, is_session_file
from candychest_recordings.face_choice import FACE_RULES
from candychest_recordings.outputs.sources import DataSource
from candychest_recordings.video import VIDEO_SUFFIXES, open_video


class FaceBatch:
    """The input files at or under `path`. An invalid file is added to `errors`, and the rest go on."""

    def __init__(self, path: Path, settings: FaceSettings, *, workers: int | None = None) -> None:
        files = _find_input_files(path) if path.is_dir() else {path.name: path}
        self._image_paths = {
            name: file for name, file in files.items() if file.suffix.lower() in IMAGE_SUFFIXES
        }
        self._video_paths = {name: file for name, file in files.items() if name not in self._image_paths}
        if settings.calibration == "continuous" and not self._video_paths:
            raise InputError(
                "Continuous calibration needs a video; for images, give a resting face as `neutral`."
            )
        if self._image_paths and settings.follow not in (None, *FACE_RULES):
            raise InputError(
                f"For images, `follow` must be one of {format_list(FACE_RULES)}, not a position."
            )
        self.errors: dict[str, str] = {}  # by source
        self.refusals: dict[str, str] = {}  # why consent or an exclusion keeps a session out, by source
        self.warnings: list[str] = []
        self.frame_count = self.measured_count = 0
        self.sources: list[DataSource] = []
        self._select_sources()
        self._settings, self._workers = settings, workers
        self.models = find_models(settings.expression_model)
        self._neutral_outputs = infer_neutral_face(settings, self.models)

    def iter_chunks(self) -> Iterator[FaceTableChunk]:
        """Yield the images' rows, then each video's, in chunks of bounded size.

        Each file's name is in `source`.
        """
        if self._image_paths:
            yield from self._count_frames("The images", self._iter_image_chunks(), is_video=False)
        videos = self._video_paths.items()
        for name, file in track_progress(videos, "Videos", len(videos)) if len(videos) > 1 else videos:
            try:
                yield from self._count_frames(name, self._iter_video_chunks(name, file), is_video=True)
            except InputError as error:
                self.errors[name] = str(error)
        if len(self.errors) == len(self._image_paths) + len(self._video_paths):
            raise InputError(next(iter(self.errors.values())))

    def _count_frames(
        self, name: str, chunks: Iterator[FaceTableChunk], *, is_video: bool
    ) -> Iterator[FaceTableChunk]:
        counts = FaceFrameCounts()
        for chunk in chunks:
            counts.update(chunk)
            yield chunk
        self.frame_count += counts.total
        self.measured_count += counts.measured
        self.warnings += [
            f"{name}: {warning}" for warning in counts.format_warnings("follow", is_video=is_video)
        ]

    def _select_sources(self) -> None:
        """Fill `sources`, and drop the sessions that may not be exported."""
        sessions = {name: file for name, file in self._video_paths.items() if is_session_file(file)}
        for name, file in self._video_paths.items():
            if name not in sessions:
                self.sources += [source.with_row_key(name) for source in DataSource.find_exported([file])]
        if not sessions:
            return
        from candychest_recordings.consent import ConsentCheck
        from candychest_recordings.session import open_session

        consent_check = ConsentCheck(sessions.values())
        for name, file in sessions.items():
            with suppress(InputError), open_session(file) as session:  # an error is reported on reading
                if reason := consent_check.find_refusal(session, with_face=False):
                    self.refusals[name] = reason
                    del self._video_paths[name]
                else:
                    self.sources.append(session.source.with_row_key(name))
        if not (self._video_paths or self._image_paths):
            name, reason = next(iter(self.refusals.items()))
            raise InputError(f"{sessions[name]} is not exported, since {reason}.")

    def _iter_image_chunks(self) -> Iterator[FaceTableChunk]:
        image_results = infer_images(
            list(self._image_paths.values()), self._settings, self.models, workers=self._workers
        )
        results = dict(zip(self._image_paths, image_results, strict=True))
        self.errors |= {
            name: str(result) for name, result in results.items() if isinstance(result, InputError)
        }
        if raw_outputs := {name: result for name, result in results.items() if name not in self.errors}:
            yield build_image_chunk(
                np.array(list(raw_outputs.values())), list(raw_outputs), self._settings, self._neutral_outputs
            )

    def _iter_video_chunks(self, name: str, file: Path) -> Iterator[FaceTableChunk]:
        if is_session_file(file):
            return self._iter_session_chunks(name, file)
        video = open_video(file)
        if video.truncation_warning:
            self.warnings.append(video.truncation_warning)
        raw_outputs = infer_video(video, self._settings, self.models, workers=self._workers)
        return iter_video_chunks(raw_outputs, video.times_s, name, self._settings, self._neutral_outputs)

    def _iter_session_chunks(self, name: str, path: Path) -> Iterator[FaceTableChunk]:
        from candychest_analysis.face.session_cache import load_or_infer_session
        from candychest_recordings.session import open_session

        with open_session(path) as session:
            if (video := session.video) is None:
                raise InputError(f"{path} has no video, or its consent forbids the use of it.")
            raw_outputs = load_or_infer_session(session, video, self._settings, self.models, self._workers)
            windows = find_reference_windows(session.marker_list, session.duration_s)
        return iter_video_chunks(
            raw_outputs, video.times_s, name, self._settings, self._neutral_outputs, windows
        )


def _find_input_files(directory: Path) -> dict[str, Path]:
    """Return the images, videos and sessions under `directory`, by their relative path."""
    paths = find_files(directory, IMAGE_SUFFIXES | VIDEO_SUFFIXES)
    with suppress(InputError):  # there are no sessions
        paths += find_sessions([directory])
    files = dict(sorted((path.relative_to(directory).as_posix(), path) for path in paths if path.is_file()))
    if not files:
        raise InputError(f"{directory} holds no images, videos or sessions.")
    return files
