"""Import of a LabRecorder XDF file's streams into a session."""

import json
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from candychest.importers.xdf_gaze import (
    MAX_STREAM_DISTANCE_S,
    decode_gaze_stream,
    is_internal_stream,
    load_streams,
    select_gaze_stream,
)
from candychest_analysis.gaze.formats.normalisation import MAX_REORDERING_S
from candychest_analysis.gaze.formats.options import GazeReadOptions
from candychest_analysis.gaze.formats.recording import MESSAGE_KIND, XDF_FORMAT, GazeFile, GazeRecording
from candychest_analysis.gaze.formats.xdf_chunks import XdfStream
from candychest_common.errors import InputError
from candychest_common.markers import Marker
from candychest_common.normalisation import normalise_name
from candychest_recordings import layout
from candychest_recordings.writer import SessionWriter

WARNING_DISTANCE_S = 10


class XdfRecording:
    """An XDF file's streams. Candy Chest's own become internal streams, and a tracker's becomes `gaze`.

    `start_s` is the first sample's time on the file's clock. With `detect_gaze`, a tracker's stream is
    decoded even if no option names it.
    """

    def __init__(self, path: Path, options: GazeReadOptions, *, detect_gaze: bool) -> None:
        self.file = GazeFile(path, XDF_FORMAT)
        self.gaze: GazeRecording | None = None
        self._internal_streams: dict[str, XdfStream] = {}
        self._external_streams: dict[str, XdfStream] = {}
        streams = load_streams(self.file)
        gaze_stream = self._decode_gaze(streams, options, detect_gaze=detect_gaze)
        streams = self._select_aligned_streams(self._drop_wide_streams(streams), gaze_stream)
        first_times_s = [stream.times_s.min() for stream in streams]
        self.start_s = float(min(first_times_s + ([self.gaze.samples["time_s"][0]] if self.gaze else [])))
        for stream in streams:
            if name := next(
                (name for name in layout.INTERNAL_STREAMS if is_internal_stream(stream, name)), None
            ):
                self._internal_streams.setdefault(name, stream)
            else:
                name = layout.normalise_external_stream_name(stream.name)
                while name in self._external_streams:
                    name += "_2"
                self._external_streams[name] = stream
        if self.gaze:
            self._internal_streams.pop("gaze", None)

    @property
    def has_gaze(self) -> bool:
        return self.gaze is not None or "gaze" in self._internal_streams

    @property
    def external_stream_metadata(self) -> dict[str, dict[str, Any]]:
        return {
            name: {
                "name": stream.name,
                "type": stream.type,
                "rate_hz": stream.rate_hz,
                "channels": layout.build_channel_names(stream.labels),
                "xml": _format_channel_xml(stream),
            }
            for name, stream in self._external_streams.items()
        }

    def write_streams(self, writer: SessionWriter) -> list[Marker]:
        """Write every stream but `gaze` and the markers, which are returned."""
        for name in ("gaze", "mouse"):
            if stream := self._internal_streams.get(name):
                writer.add_channels(
                    name, stream.times_s - self.start_s, stream.values, layout.SAMPLE_DTYPES[name]
                )
        markers = []
        if stream := self._internal_streams.get("markers"):
            markers += [_parse_internal_marker(*row) for row in self._get_text_rows(stream)]
        for name, stream in self._external_streams.items():
            labels = layout.build_channel_names(stream.labels)
            if stream.dtype is not None:
                dtype = layout.build_sample_dtype(labels, "<f4" if stream.dtype == np.float32 else "<f8")
                writer.add_channels(name, stream.times_s - self.start_s, stream.values, dtype)
                continue
            rows = self._get_text_rows(stream)
            writer.add_markers(
                [Marker(time_s, "text", dict(zip(labels, row, strict=True))) for time_s, row in rows], name
            )
            markers += [
                Marker(time_s, MESSAGE_KIND, {"stream": name, "text": " ".join(row)}) for time_s, row in rows
            ]
        return markers

    def _get_text_rows(self, stream: XdfStream) -> list[tuple[float, list[str]]]:
        return list(zip((stream.times_s - self.start_s).tolist(), stream.values.tolist(), strict=True))

    def _decode_gaze(
        self, streams: list[XdfStream], options: GazeReadOptions, *, detect_gaze: bool
    ) -> XdfStream | None:
        """Set `gaze`, and return its stream. A failure is only a warning if no option asked for gaze."""
        is_requested = bool(options.gaze_map or options.gaze_stream or (detect_gaze and options.x_column))
        if not is_requested and not (
            detect_gaze
            and any(normalise_name(stream.type) == "gaze" for stream in streams)
            and not any(is_internal_stream(stream, "gaze") for stream in streams)
        ):
            return None
        warning_count = len(self.file.warnings)
        try:
            stream = select_gaze_stream(self.file, streams, options)
            self.gaze = decode_gaze_stream(self.file, stream, options)
        except InputError as error:
            if is_requested:
                raise
            self.file.warnings[warning_count:] = [
                f"The streams are imported, but none is used as gaze. {error}"
            ]
            return None
        return stream

    def _drop_wide_streams(self, streams: list[XdfStream]) -> list[XdfStream]:
        kept, messages = [], []
        for stream in streams:
            try:
                layout.build_channel_names(stream.labels)
                kept.append(stream)
            except InputError:
                messages.append(
                    f"{self.file.path}: the stream '{stream.name}' cannot be imported. It has "
                    f"{stream.channel_count:,} channels, but the limit is about 1,700 per stream."
                )
        if not kept:
            raise InputError(messages[0])
        self.file.warnings += messages
        return kept

    def _select_aligned_streams(
        self, streams: list[XdfStream], gaze_stream: XdfStream | None
    ) -> list[XdfStream]:
        """Return the streams that share a clock with the gaze, or else with most others."""
        path = self.file.path
        starts_s, ends_s = np.array([(stream.times_s.min(), stream.times_s.max()) for stream in streams]).T
        distances_s = np.maximum(starts_s[:, None] - ends_s, starts_s - ends_s[:, None])
        is_near = distances_s <= MAX_STREAM_DISTANCE_S
        # Among equals, a stream on LSL's clock, which counts from the computer's start, has the lowest times.
        reference = min(range(len(streams)), key=lambda index: (-is_near[index].sum(), abs(starts_s[index])))
        for index in (index for index, stream in enumerate(streams) if stream is gaze_stream):
            if not is_near[reference, index]:
                raise InputError(
                    f"{path}: the stream '{streams[index].name}' is {distances_s[reference, index]:,.0f} s "
                    "from the other streams, so it has a clock of its own and cannot be aligned."
                )
            reference = index
        is_kept = is_near[reference]
        for stream, distance_s in zip(streams, distances_s[reference], strict=True):
            prefix = f"{path}: the stream '{stream.name}'"
            if distance_s > MAX_STREAM_DISTANCE_S:
                self.file.add_warning(
                    f"{prefix} is {distance_s:,.0f} s from the other streams, so it has a clock of its own, "
                    "and is left out."
                )
                continue
            if distance_s > WARNING_DISTANCE_S:
                self.file.add_warning(
                    f"{prefix} is {distance_s:,.0f} s from '{streams[reference].name}'; check their clocks."
                )
            if not stream.clock_offsets and is_kept.sum() > 1:
                self.file.add_warning(
                    f"{prefix} has no clock offsets, so it could not be synchronised; its times are right "
                    "only if it came from the recording computer."
                )
            if (step_back_s := -np.diff(stream.times_s).min(initial=0)) > MAX_REORDERING_S:
                self.file.add_warning(
                    f"{prefix} goes back in time by {step_back_s:.3g} s, so its samples interleave."
                )
        return [stream for stream, is_stream_kept in zip(streams, is_kept, strict=True) if is_stream_kept]


def _format_channel_xml(stream: XdfStream) -> str:
    """Return the channels' descriptions alone, since the rest of the header can name people and computers."""
    root = ElementTree.Element("info")
    ElementTree.SubElement(ElementTree.SubElement(root, "desc"), "channels").extend(stream.channels)
    try:
        return ElementTree.tostring(root, encoding="unicode")
    except RecursionError:
        return ""


def _parse_internal_marker(time_s: float, row: list[str]) -> Marker:
    try:
        fields = json.loads(row[0])
        return Marker(time_s, str(fields.pop("kind")), fields)
    except ValueError, KeyError, AttributeError, TypeError:
        return Marker(time_s, MESSAGE_KIND, {"stream": "markers", "text": row[0]})
