"""Decoding of the face video stored in a session."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from candychest_common.errors import InputError
from candychest_recordings import layout
from candychest_recordings.parts import open_part
from candychest_recordings.paths import find_part_file
from candychest_recordings.store import Store
from candychest_recordings.timing import to_session_times_s
from candychest_recordings.video import MAX_FRAME_PIXELS, Video, decode_packet

FRAMES_PER_READ = 30


def create_decoder(*, thread_count: int) -> av.VideoCodecContext:
    """Return a decoder of a session's packets. Its output lags its input by `thread_count - 1` frames."""
    decoder = av.CodecContext.create("h264", "r")
    decoder.thread_count, decoder.thread_type = thread_count, "FRAME"
    # Error concealment is off: a concealed frame would be analysed as if it were the real face.
    decoder.options = {"err_detect": "explode", "max_pixels": str(MAX_FRAME_PIXELS)}
    return decoder


@dataclass(eq=False)
class SessionVideo(Video):
    parts: list[tuple[Path, np.ndarray]]  # each part's file and its rows of the video index

    def __post_init__(self) -> None:
        self._open_parts: dict[Path, Store] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_open_parts": {}}

    def read_packets(self, start: int = 0) -> Iterator[tuple[int, bytes]]:
        """Yield the index and H.264 packet of each frame from `start` to the end."""
        part_offset = 0
        for path, index_rows in self.parts:
            for batch_start in range(max(0, start - part_offset), len(index_rows), FRAMES_PER_READ):
                rows = index_rows[batch_start : batch_start + FRAMES_PER_READ]
                starts, sizes = rows["start_byte"].tolist(), rows["size_bytes"].tolist()
                data = self._get_part(path).read(layout.VIDEO_PACKETS, starts[0], starts[-1] + sizes[-1])
                for frame_index, (offset, size) in enumerate(
                    zip(starts, sizes, strict=True), part_offset + batch_start
                ):
                    yield frame_index, data[offset - starts[0] : offset - starts[0] + size].tobytes()
            part_offset += len(index_rows)

    def close(self) -> None:
        while self._open_parts:
            self._open_parts.popitem()[1].close()

    def _get_part(self, path: Path) -> Store:
        if path not in self._open_parts:
            self._open_parts[path] = open_part(find_part_file(path) or path)
        return self._open_parts[path]

    def _decode_frames(self, keyframe: int) -> Iterator[tuple[int, av.VideoFrame]]:
        decoder = create_decoder(thread_count=1)
        is_corrupt = False
        keyframes = set(self.keyframes.tolist())
        for frame_index, data in self.read_packets(keyframe):
            if data and (not is_corrupt or frame_index in keyframes):
                packet = av.Packet(data)
                packet.pts = frame_index
                frames = decode_packet(decoder, packet)
                is_corrupt = not frames or frames[0].is_corrupt
                if not is_corrupt:
                    yield frame_index, frames[0]


def open_session_video(parts: list[Store], starts_s: list[float]) -> SessionVideo | None:
    part_indices, times_s = [], []
    for part, start_s in zip(parts, starts_s, strict=True):
        index = part.read_records(layout.VIDEO_INDEX, layout.VIDEO_INDEX_DTYPE)
        index = index[~np.isnan(index["time_s"]) & (layout.VIDEO_PACKETS in part.arrays)]
        part_indices.append(index)
        times_s.append(to_session_times_s(part, "video", index["time_s"]) + start_s)
    joined_index = np.concatenate(part_indices)
    if not len(joined_index):
        return None
    width_px, height_px = int(joined_index["width_px"][0]), int(joined_index["height_px"][0])
    if not 0 < width_px * height_px <= MAX_FRAME_PIXELS:
        raise InputError(
            f"{parts[0].path} has video of {width_px} × {height_px}; the limit is "
            f"{MAX_FRAME_PIXELS // 10**6} million pixels a frame."
        )
    video = SessionVideo(
        times_s=np.concatenate(times_s),
        keyframes=np.flatnonzero(joined_index["keyframe"]),
        width_px=width_px,
        height_px=height_px,
        rotation_deg=0,
        parts=[(part.path.resolve(), index) for part, index in zip(parts, part_indices, strict=True)],
    )
    # Share the session's open parts, so that a journal is indexed once and `Session.damaged` is updated.
    video._open_parts = {part.path.resolve(): part for part in parts}
    return video
