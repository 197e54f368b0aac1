"""The files of one import, recognised, read and put on one clock."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from candychest.importers.gaze_files import UnknownFormatError, is_xdf_file, read_gaze_file
from candychest.importers.gaze_session import (
    build_gaze_markers,
    describe_pupil_stream,
    select_recording,
    write_gaze_samples,
)
from candychest.importers.video import import_video
from candychest.importers.xdf import XdfRecording
from candychest_analysis.gaze.formats.options import GazeReadOptions
from candychest_analysis.gaze.formats.recording import GazeFile, GazeRecording, ScreenGeometry, resolve_screen
from candychest_analysis.gaze.formats.text import read_head
from candychest_common.errors import InputError
from candychest_common.samples import GazeSample
from candychest_common.screen import Screen
from candychest_recordings.video import VIDEO_SUFFIXES, FileVideo, Video, open_video
from candychest_recordings.writer import SessionWriter

MAX_START_OFFSET_S = 3600
AUDIO_WARNING = "The video has a sound track, which is not imported; keep the original file if you need it."


@dataclass
class ImportSources:
    """Time zero is an XDF or a maker's file's first sample, else the zero of a table's times."""

    format: str = "video"
    xdf: XdfRecording | None = None
    gaze: GazeRecording | None = None
    gaze_offset_s: float = 0.0  # added to the times of `gaze`
    video: Video | None = None
    video_start_s: float = 0.0
    files: list[GazeFile] = field(default_factory=list)

    @property
    def start_s(self) -> float:
        """The time of the earliest data."""
        starts_s = [0.0] if self.xdf else []
        starts_s += [self.video_start_s] if self.video else []
        return min(starts_s + ([self.gaze_start_s] if self.gaze and not self.xdf else []))

    @property
    def gaze_start_s(self) -> float:
        return float(self.gaze.samples["time_s"][0]) + self.gaze_offset_s if self.gaze else 0.0

    @property
    def warnings(self) -> list[str]:
        """They are stored in the session, so they omit the files' paths, which may name the child."""
        has_audio = isinstance(self.video, FileVideo) and self.video.has_audio
        return [AUDIO_WARNING] * has_audio + [
            warning.replace(str(file.path), f"The {file.format} file")
            for file in self.files
            for warning in file.warnings
        ]

    @property
    def is_complete(self) -> bool:
        return all(file.is_complete for file in self.files)

    @property
    def external_stream_metadata(self) -> dict[str, dict[str, Any]]:
        pupil = describe_pupil_stream(self.gaze) if self.gaze else {}
        return (self.xdf.external_stream_metadata if self.xdf else {}) | pupil

    def get_screen(self, geometry: ScreenGeometry) -> Screen:
        if self.gaze:
            return self.gaze.screen
        return resolve_screen(GazeFile(Path(), ""), ScreenGeometry(), geometry, Screen())

    def write(self, writer: SessionWriter) -> None:
        markers = self.xdf.write_streams(writer) if self.xdf else []
        if self.gaze:
            write_gaze_samples(writer, self.gaze, self.gaze_offset_s)
            markers += build_gaze_markers(self.gaze, self.gaze_offset_s)
        if markers:
            writer.add_markers(sorted(markers, key=lambda marker: marker.time_s))
        if self.video:
            import_video(writer, self.video, self.video_start_s)


def read_import_sources(
    source: Path,
    options: GazeReadOptions,
    *,
    gaze: str | Path | None,
    recording: str | None,
    video: str | Path | None,
    video_start_s: float,
) -> ImportSources:
    sources = ImportSources(video_start_s=video_start_s)
    if is_xdf_file(source):
        sources.format, sources.xdf = "xdf", XdfRecording(source, options, detect_gaze=not gaze)
        sources.files.append(sources.xdf.file)
        sources.gaze, sources.gaze_offset_s = sources.xdf.gaze, -sources.xdf.start_s
    elif source.suffix.lower() in VIDEO_SUFFIXES:
        sources.video = open_video(source)
    else:
        try:
            sources.format = _add_gaze_file(sources, source, options, recording).format
        except UnknownFormatError:
            sources.video = _open_unknown_file(source)
    if sources.video and (video or (options.gaze_map and not gaze)):
        raise InputError(f"`video` and `gaze_map` need a tracker's or an XDF file, but {source} is a video.")
    if video:
        sources.video = open_video(video)
    if gaze:
        if sources.gaze or (sources.xdf and sources.xdf.has_gaze):
            raise InputError(f"{source} holds gaze already, so leave out `gaze`.")
        _add_gaze_file(sources, Path(gaze), options, recording)
    is_table = sources.gaze and sources.gaze.row_indices is not None
    if (
        is_table
        and (sources.video or sources.xdf)
        and abs(sources.gaze_start_s - video_start_s) > MAX_START_OFFSET_S
    ):
        raise InputError(
            f"{gaze or source} starts at {sources.gaze_start_s:.0f} s, far from the video; count time_s "
            "from the video's start, or give `video_start_s` in the table's time."
        )
    if sources.video and not is_table and abs(video_start_s) > 12 * MAX_START_OFFSET_S and sources.files:
        raise InputError(f"`video_start_s` counts from the first sample, so it cannot be {video_start_s:g}.")
    return sources


def _add_gaze_file(
    sources: ImportSources, path: Path, options: GazeReadOptions, recording: str | None
) -> GazeFile:
    file, source_rows = read_gaze_file(path, options, optional_columns=GazeSample._fields[3:])
    sources.gaze = select_recording(file, recording)
    sources.gaze_offset_s = -float(sources.gaze.samples["time_s"][0]) if source_rows is None else 0.0
    sources.files.append(file)
    return file


def _open_unknown_file(path: Path) -> Video:
    error = UnknownFormatError(path, "video, ")
    if b"\0" not in read_head(path):  # FFmpeg would render a text file as a video
        raise error
    try:
        return open_video(path)
    except InputError:
        raise error from None
