"""Frame-accurate video decoding: the `Video` interface, and its implementations for video files."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

from candychest_common.errors import InputError
from candychest_common.files import validate_input_file

# Used when scanning a directory. An explicitly named file may have any suffix.
VIDEO_SUFFIXES = {
    *(".3gp", ".asf", ".avi", ".dv", ".flv", ".gif", ".h264", ".m2ts", ".m4v", ".mjpeg", ".mkv", ".mov"),
    *(".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv", ".y4m"),
}
# The maximum reordering by B-frames. A larger displacement means that the timestamps restarted.
MAX_REORDERED_FRAMES = 32
MIN_TRUNCATION_S = 0.5
MAX_FRAME_PIXELS = 80_000_000  # 8K has 33 million
# FFmpeg detects the format from the content. Playlist formats are excluded, since they open other files.
_FORMAT_WHITELIST = (
    "mov,matroska,avi,asf,mpegts,mpeg,flv,ogg,mxf,dv,nut,ivf,rm,swf,wtv,dhav,gif,apng,yuv4mpegpipe,"
    "h264,hevc,av1,obu,vc1,h263,m4v,mpegvideo,mjpeg,mpjpeg,"
    "image2,jpeg_pipe,png_pipe,bmp_pipe,webp_pipe,tiff_pipe"
)


@dataclass(eq=False)
class Video(ABC):
    """Random access to frames by index. Instances are picklable, so they can be sent to a worker."""

    times_s: np.ndarray  # in presentation order
    keyframes: np.ndarray  # the indices of the frames at which decoding can start
    width_px: int  # as stored, before `rotation_deg`
    height_px: int
    rotation_deg: int  # the anticlockwise rotation that makes a frame upright
    truncation_warning: str | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.times_s)

    def frames(self, start: int = 0, stop: int | None = None) -> Iterator[av.VideoFrame | None]:
        """Yield exactly one item per frame in `range(start, stop)`: None for an undecodable frame."""
        stop = len(self) if stop is None else min(stop, len(self))
        next_index = start
        if start < stop:
            for frame_index, frame in self._decode_frames(self.find_keyframe(start)):
                if frame_index >= stop:
                    break
                if frame_index >= next_index:
                    yield from [None] * (frame_index - next_index)
                    yield frame
                    next_index = frame_index + 1
                if next_index == stop:
                    break
        yield from [None] * (stop - next_index)

    def find_keyframe(self, frame_index: int) -> int:
        """Return the index of the last keyframe at or before `frame_index`."""
        preceding = self.keyframes[self.keyframes <= frame_index]
        return int(preceding[-1]) if len(preceding) else 0

    def find_frame_index(self, time_s: float) -> int:
        """Return the index of the frame displayed at `time_s`."""
        return max(0, int(np.searchsorted(self.times_s, time_s, side="right")) - 1)

    @abstractmethod
    def _decode_frames(self, keyframe: int) -> Iterator[tuple[int, av.VideoFrame]]:
        """Yield (index, frame) from `keyframe`, or earlier, to the end."""


def decode_packet(decoder: av.VideoCodecContext, packet: av.Packet | None) -> list[av.VideoFrame]:
    """Return the frames that `packet` completes, or none if it is damaged."""
    try:
        return decoder.decode(packet)
    except av.FFmpegError:
        return []


@dataclass(eq=False)
class FileVideo(Video):
    """A video file whose packets have valid presentation timestamps (PTS), as nearly all do."""

    path: Path
    packet_keys: np.ndarray  # identifies each frame's packet: its PTS, in the stream's time base
    is_anamorphic: bool  # the file's pixels are not square, so frames are scaled to `width_px`
    is_mirrored: bool  # by the display matrix, so frames are flipped horizontally before `rotation_deg`
    has_audio: bool

    def _decode_frames(self, keyframe: int) -> Iterator[tuple[int, av.VideoFrame]]:
        # Some formats overshoot when seeking, or cannot seek. Then the file is read from the start.
        for seek in (True, False) if keyframe else (False,):
            with _open_container(self.path) as container:
                stream = _find_video_stream(container)
                packets = self._read_indexed_packets(container, stream, keyframe, seek=seek)
                for frame in _decode_packets(stream, packets):
                    seek = False
                    if frame.pts is not None and frame.pts >= 0:
                        yield frame.pts, self._correct_frame(frame)
            if not seek:
                return

    def _correct_frame(self, frame: av.VideoFrame) -> av.VideoFrame:
        if self.is_anamorphic:
            frame = frame.reformat(width=self.width_px)
        if self.is_mirrored:
            flipped = np.ascontiguousarray(frame.to_ndarray(format="rgb24")[:, ::-1], np.uint8)
            return av.VideoFrame.from_ndarray(flipped, format="rgb24")
        return frame

    def _read_indexed_packets(
        self, container: InputContainer, stream: av.VideoStream, keyframe: int, *, seek: bool
    ) -> Iterator[av.Packet]:
        """Yield the packets from `keyframe` on, with `pts` set to the frame index, or -1 if unknown."""
        keyframe_pts = int(self.packet_keys[keyframe])
        if seek:
            try:
                container.seek(int(self.packet_keys[self.find_keyframe(keyframe - 1)]), stream=stream)
            except av.FFmpegError:
                return
        has_started = keyframe == 0
        for packet in _demux_packets(container, stream):
            pts = packet.pts
            if has_started := has_started or pts == keyframe_pts:
                frame_index = int(self.packet_keys.searchsorted(pts)) if pts is not None else len(self)
                packet.pts = (
                    frame_index if frame_index < len(self) and self.packet_keys[frame_index] == pts else -1
                )
                yield packet


@dataclass(eq=False)
class SequentialFileVideo(FileVideo):
    """A file with missing or disordered PTS, such as raw H.264. `packet_keys` holds packet indices."""

    def _read_indexed_packets(
        self, container: InputContainer, stream: av.VideoStream, keyframe: int, *, seek: bool
    ) -> Iterator[av.Packet]:
        frame_indices = {
            packet_index: frame_index for frame_index, packet_index in enumerate(self.packet_keys.tolist())
        }
        first_packet = int(self.packet_keys[keyframe]) if keyframe else 0
        for packet_index, packet in islice(enumerate(_demux_packets(container, stream)), first_packet, None):
            packet.pts = frame_indices.get(packet_index, -1)
            yield packet


def open_video(path: str | Path) -> Video:
    """Index a video file, up to any truncation. Only one frame is decoded, unless the PTS are unusable."""
    path = validate_input_file(path)
    try:
        with _open_container(path) as container:
            stream = _find_video_stream(container)
            first_frame = next(_decode_packets(stream, _demux_packets(container, stream)))
            pixel_aspect_ratio = float(stream.sample_aspect_ratio or 1)
            # AVI stores only the decoding order, from which FFmpeg infers the PTS.
            has_inferred_pts = container.format.name == "avi" and stream.codec_context.has_b_frames
            has_audio = bool(container.streams.audio)
            declared_duration_s = _get_declared_duration_s(container, stream)
        is_anamorphic = 0.02 < abs(pixel_aspect_ratio - 1) < 2
        video_class, index = FileVideo, None if has_inferred_pts else _build_index_from_timestamps(path)
        if index is None:
            video_class, index = SequentialFileVideo, _build_index_by_decoding(path)
    except av.FFmpegError, StopIteration:
        raise InputError(
            f"{path} is not a video that can be read; it may be damaged, unfinished, or past the limit of "
            f"{MAX_FRAME_PIXELS // 10**6} million pixels a frame."
        ) from None
    rotation_deg, is_mirrored = _read_orientation(first_frame)
    return video_class(
        times_s=index.times_s,
        keyframes=index.keyframes,
        width_px=round(first_frame.width * pixel_aspect_ratio / 2) * 2
        if is_anamorphic
        else first_frame.width,
        height_px=first_frame.height,
        rotation_deg=rotation_deg,
        truncation_warning=_format_truncation_warning(path, index.times_s, declared_duration_s),
        path=path.resolve(),
        packet_keys=index.packet_keys,
        is_anamorphic=is_anamorphic,
        is_mirrored=is_mirrored,
        has_audio=has_audio,
    )


def _read_orientation(frame: av.VideoFrame) -> tuple[int, bool]:
    """Return the anticlockwise rotation of the display matrix, and whether a horizontal flip precedes it."""
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return 0, False
    # The matrix maps (x, y) to (ax + cy, bx + dy). A horizontal flip changes only a and b.
    a, b, _, c, d = np.frombuffer(bytes(side_data), np.int32)[:5].tolist()
    return round(math.degrees(math.atan2(c, d)) / 90) * 90 % 360, a * d < b * c


def _get_declared_duration_s(container: InputContainer, stream: av.VideoStream) -> float:
    """Return the duration of `stream` according to the file's header, or 0 if that has none."""
    if container.format.name == "avi" and stream.average_rate:  # FFmpeg shortens its duration to the file
        return float(stream.frames / stream.average_rate)
    if stream.frames and stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    # Matroska's tag is the stream's end time. The container's own duration includes the sound.
    if match := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        start_s = float((stream.start_time or 0) * (stream.time_base or 0))
        return int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3]) - start_s
    return 0


def _format_truncation_warning(path: Path, times_s: np.ndarray, declared_duration_s: float) -> str | None:
    interval_s = float(np.diff(times_s).max()) if len(times_s) > 1 else math.inf
    if declared_duration_s - times_s[-1] <= max(3 * interval_s, MIN_TRUNCATION_S):
        return None
    return (
        f"{path.name} ends early: it is truncated at {times_s[-1]:.1f} s of the {declared_duration_s:.1f} s "
        "that its header declares."
    )


class _FrameIndex(NamedTuple):
    times_s: np.ndarray
    keyframes: np.ndarray
    packet_keys: np.ndarray


def _build_index_from_timestamps(path: Path) -> _FrameIndex | None:
    timestamps, is_keyframe = [], []
    with _open_container(path) as container:
        stream = _find_video_stream(container)
        time_base_s = float(stream.time_base or 0)
        for packet in _demux_packets(container, stream):
            if packet.pts is None:
                return None
            if not packet.is_discard:
                timestamps.append(packet.pts)
                is_keyframe.append(packet.is_keyframe)
    order = np.argsort(timestamps)
    sorted_pts = np.array(timestamps)[order]
    is_out_of_order = np.abs(order - np.arange(len(order))) > MAX_REORDERED_FRAMES
    if not timestamps or not time_base_s or is_out_of_order.any() or not np.diff(sorted_pts).all():
        return None
    return _FrameIndex(
        (sorted_pts - sorted_pts[0]) * time_base_s, np.flatnonzero(np.array(is_keyframe)[order]), sorted_pts
    )


def _build_index_by_decoding(path: Path) -> _FrameIndex:
    """Index frames in decoder output order. Invalid intervals are replaced by the median interval."""
    timestamps: list[tuple[int | None, int | None]] = []

    def index_packets(packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
        for packet in packets:
            timestamps.append((packet.pts, packet.dts))
            packet.pts = len(timestamps) - 1
            yield packet

    with _open_container(path) as container:
        stream = _find_video_stream(container)
        time_base_s, rate_hz = float(stream.time_base or 0), float(stream.guessed_rate or 25)
        frames = _decode_packets(stream, index_packets(_demux_packets(container, stream)))
        is_keyframe = {frame.pts: frame.key_frame for frame in frames if frame.pts is not None}
    packet_indices = np.array(list(is_keyframe), int)
    pts_s, dts_s = np.array(timestamps, float).T * time_base_s
    intervals_s = max(
        np.diff(dts_s[np.sort(packet_indices)]),
        np.diff(pts_s[packet_indices]),
        key=lambda intervals: (intervals > 0).sum(),
    )
    is_valid = intervals_s > 0
    intervals_s[~is_valid] = np.median(intervals_s[is_valid]) if is_valid.any() else 1 / rate_hz
    keyframes = np.flatnonzero(list(is_keyframe.values()))
    # Seeking reads the file from its start, so at most 64 keyframes are listed.
    return _FrameIndex(
        np.r_[0, np.cumsum(intervals_s)], keyframes[:: len(keyframes) // 64 + 1], packet_indices
    )


def _open_container(path: Path) -> InputContainer:
    # Keep FFmpeg from parsing "%d" in a name as a pattern, and "C:" or "take:2" as a protocol.
    options = {"format_whitelist": _FORMAT_WHITELIST, "protocol_whitelist": "file", "pattern_type": "none"}
    options["max_pixels"] = str(MAX_FRAME_PIXELS)
    return av.open(f"file:{path}", options=options)


def _find_video_stream(container: InputContainer) -> av.VideoStream:
    """Return the first video stream that is not cover art. Raise StopIteration if there is none."""
    return next(
        stream
        for stream in container.streams.video
        if stream.codec_context and not stream.disposition & av.stream.Disposition.attached_pic
    )


def _demux_packets(container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    """Yield the non-empty packets of `stream`, up to any truncation."""
    with suppress(av.FFmpegError):
        yield from (packet for packet in container.demux(stream) if packet.size)


def _decode_packets(stream: av.VideoStream, packets: Iterator[av.Packet]) -> Iterator[av.VideoFrame]:
    stream.codec_context.thread_count = 1  # parallelism comes from worker processes
    stream.codec_context.options["max_pixels"] = str(MAX_FRAME_PIXELS)
    for packet in chain(packets, [None]):
        yield from decode_packet(stream.codec_context, packet)
