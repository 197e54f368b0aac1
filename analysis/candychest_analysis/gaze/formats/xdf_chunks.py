"""The chunks of an XDF 1.0 file (github.com/sccn/xdf), with recovery after damage.

pyxdf's parser takes zeroed bytes for samples, and allocates whatever a chunk claims, so it only gets to
synchronise the clocks.
"""

import io
import logging
import math
import re
import struct
import zlib
from array import array
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from candychest_analysis.gaze.formats.recording import GazeFile, validate_counts
from candychest_common.errors import InputError
from candychest_common.files import validate_input_file
from candychest_common.progress import show_progress

XDF_MAGIC = b"XDF:"
FILE_HEADER_TAG, STREAM_HEADER_TAG, SAMPLES_TAG, CLOCK_OFFSET_TAG, BOUNDARY_TAG, STREAM_FOOTER_TAG = range(
    1, 7
)
MAX_UNCOMPRESSED_BYTES = 2_000_000_000
MAX_XML_BYTES = 20_000_000  # of all headers and footers
MAX_CHUNKS = 1_000_000  # LabRecorder writes two a second for each stream
MAX_TOTAL_SAMPLES = 80_000_000
MAX_TEXT_CELLS = 5_000_000
MAX_CLOCK_OFFSETS = 200_000  # LabRecorder measures one every 5 s for each stream
MAX_LABELS = 10_000  # a wider stream is never imported
MAX_STREAMS = 200
MAX_CLOCK_RESETS = 200
MAX_BROKEN_CHUNKS = 1000
MAX_REREAD_BYTES = 100_000_000  # beyond the file's size, in chunks that turn out to be broken

_DTYPES = {"float32": "<f4", "double64": "<f8", "int8": "i1", "int16": "<i2", "int32": "<i4", "int64": "<i8"}
_LENGTH_PATTERN = rb"(?:\x01.|\x04.{4}|\x08.{8})"


@dataclass
class XdfStream:
    name: str
    type: str
    rate_hz: float
    channel_count: int
    dtype: np.dtype | None  # None for text
    channels: list[ElementTree.Element]  # the descriptions, which may be fewer than `channel_count`
    times_s: np.ndarray = field(default_factory=lambda: np.zeros(0))
    values: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))  # of str for text
    clock_offsets: list[tuple[float, float]] = field(default_factory=list)  # (time, offset)
    footer_count: int | None = None
    has_footer: bool = False

    @cached_property
    def row_dtype(self) -> np.dtype:
        """The layout of a numeric sample that has a timestamp."""
        return np.dtype(
            [("stamp_size", "u1"), ("time_s", "<f8"), ("values", self.dtype, (self.channel_count,))]
        )

    @property
    def labels(self) -> list[str]:
        labels = [channel.findtext("label") or channel.findtext("name") or "" for channel in self.channels]
        count = min(self.channel_count, MAX_LABELS)
        return (labels + [""] * count)[:count]


def read_xdf_streams(file: GazeFile) -> list[XdfStream]:
    """Return the streams that have samples, with clock offsets applied and without dejittering."""
    parser = _ChunkParser(file, _read_bytes(file))
    with np.errstate(invalid="ignore", over="ignore"):
        streams = parser.parse()
        del parser
        _synchronise_clocks(file.path, streams)
    return streams


def encode_chunk(tag: int, content: bytes) -> bytes:
    return encode_length(len(content) + 2) + struct.pack("<H", tag) + content


def encode_length(count: int) -> bytes:
    return struct.pack("<BI", 4, count)


class _BrokenChunkError(Exception):
    pass


class _ChunkParser:
    def __init__(self, file: GazeFile, data: bytes) -> None:
        self._file, self._data = file, data
        self._bytes = np.frombuffer(data, np.uint8)
        self._streams: dict[bytes, XdfStream] = {}
        self._blocks: dict[bytes, list[tuple[np.ndarray, np.ndarray]]] = {}
        self._last_times_s: dict[bytes, float] = {}  # NaN after damage, which may have held samples
        self._damaged_offsets: list[int] = []
        self._reread_budget_bytes = len(data) + MAX_REREAD_BYTES
        self._text_count = 0
        self._totals: Counter[str] = Counter()

    def parse(self) -> list[XdfStream]:
        path, offset = self._file.path, len(XDF_MAGIC)
        with show_progress("Reading XDF", len(self._data)) as advance:
            while offset < len(self._data):
                start = offset
                self._add_to_total("chunks", 1, MAX_CHUNKS)
                try:
                    offset = self._parse_chunk(offset)
                except _BrokenChunkError, struct.error, IndexError:
                    self._note_damage(offset)
                    offset = self._find_next_chunk(offset + 1)
                advance(offset - start)
                if len(self._damaged_offsets) >= MAX_BROKEN_CHUNKS or self._reread_budget_bytes < 0:
                    self._file.report_damage(f"{path} is too damaged to read past byte {offset:,}.")
                    break
        streams = []
        for stream_id, stream in self._streams.items():
            if blocks := self._blocks.pop(stream_id):
                times_s, values = (np.concatenate(arrays) for arrays in zip(*blocks, strict=True))
                is_timed = np.isfinite(times_s)
                rows = slice(None) if is_timed.all() else is_timed
                stream.times_s, stream.values = times_s[rows], values[rows]
                validate_counts(path, sample_count=len(times_s))
                if not is_timed.all():
                    self._file.report_damage(
                        f"{path}: {np.count_nonzero(~is_timed):,} samples of '{stream.name}' have no valid "
                        "timestamp, and are left out."
                    )
                streams += [stream] if len(stream.times_s) else []
        if not streams:
            raise InputError(f"{path} is an XDF file without samples, or is damaged.")
        self._report_losses(streams)
        return streams

    def _report_losses(self, streams: list[XdfStream]) -> None:
        losses = [
            f"{stream.footer_count - len(stream.times_s):,} of the {stream.footer_count:,} samples of "
            f"'{stream.name}' are lost"
            for stream in streams
            if (stream.footer_count or 0) > len(stream.times_s) and stream.footer_count
        ]
        if not all(stream.has_footer for stream in streams):
            losses.append("the recording was not closed, so samples at its end may be lost")
        elif not self._damaged_offsets:
            return  # footers miscount by a sample or two even in intact files
        state = f"damaged from byte {self._damaged_offsets[0]:,}" if self._damaged_offsets else "cut short"
        self._file.report_damage(
            f"{self._file.path} is {state}: {'; '.join(losses) or 'the footers show no lost samples'}. "
            "All intact samples are read."
        )

    def _add_to_total(self, name: str, count: int, limit: int) -> None:
        """Count work before it is done, since a small gzipped file can hold any amount of it."""
        self._totals[name] += count
        if self._totals[name] > limit:
            raise InputError(f"{self._file.path} has more than the limit of {limit:,} {name}.")

    def _note_damage(self, offset: int) -> None:
        self._damaged_offsets.append(offset)
        self._last_times_s = dict.fromkeys(self._last_times_s, math.nan)

    def _find_next_chunk(self, offset: int) -> int:
        """Return the next offset that looks like a stream's header, or like a known stream's chunk."""
        stream_ids = b"|".join(map(re.escape, self._streams)) or b"(?!)"
        pattern = _LENGTH_PATTERN + rb"(?:[\x03\x04\x06]\x00(?:%b)|\x02\x00.{4}<)" % stream_ids
        match = re.compile(pattern, re.DOTALL).search(self._data, offset)
        return match.start() if match else len(self._data)

    def _read_length(self, offset: int) -> tuple[int, int]:
        """Return an integer that is prefixed by its width in bytes, and the offset after it."""
        width = self._data[offset]
        if width not in (1, 4, 8) or offset + 1 + width > len(self._data):
            raise _BrokenChunkError
        return int.from_bytes(self._data[offset + 1 : offset + 1 + width], "little"), offset + 1 + width

    def _parse_chunk(self, offset: int) -> int:
        """Return the offset of the next chunk."""
        data = self._data
        size, start = self._read_length(offset)
        (tag,), end = struct.unpack_from("<H", data, start), start + size
        stream_id, content_start = data[start + 2 : start + 6], start + 6
        stream = self._streams.get(stream_id)
        self._reread_budget_bytes -= min(end, len(data)) - start
        # Zeros where the next chunk should start may have begun within this one, as after a power failure.
        intact_end = min(end, len(data))
        if data[end : end + 1] == b"\0":
            intact_end = start + len(data[start:end].rstrip(b"\0"))
        if tag == SAMPLES_TAG and stream:
            if not self._parse_samples(stream_id, stream, content_start, end, intact_end):
                raise _BrokenChunkError
        elif size < 2 or end > len(data):
            raise _BrokenChunkError
        elif tag == STREAM_HEADER_TAG and not stream:
            self._add_stream(stream_id, self._parse_xml(content_start, end))
        elif tag == CLOCK_OFFSET_TAG and stream and size == 22:
            self._add_to_total("clock offsets", 1, MAX_CLOCK_OFFSETS)
            measurement = struct.unpack_from("<dd", data, content_start)
            if intact_end == end and all(abs(value) < 1e18 for value in measurement):
                stream.clock_offsets.append(measurement)
        elif tag == STREAM_FOOTER_TAG and stream:
            count = (self._parse_xml(content_start, end).findtext("sample_count") or "").strip()
            stream.has_footer = True
            stream.footer_count = int(count) if re.fullmatch("[0-9]{1,18}", count) else None
        elif not (
            (tag == FILE_HEADER_TAG and offset == len(XDF_MAGIC)) or (tag == BOUNDARY_TAG and size == 18)
        ):
            raise _BrokenChunkError
        return end

    def _parse_xml(self, start: int, end: int) -> ElementTree.Element:
        if end - start <= MAX_XML_BYTES:
            self._add_to_total("bytes of headers and footers", end - start, MAX_XML_BYTES)
            with suppress(ElementTree.ParseError):
                return ElementTree.fromstring(self._data[start:end].decode(errors="replace"))
        raise _BrokenChunkError

    def _add_stream(self, stream_id: bytes, info: ElementTree.Element) -> None:
        channel_format = (info.findtext("channel_format") or "").strip()
        try:
            stream = XdfStream(
                info.findtext("name") or "stream",
                info.findtext("type") or "",
                float((info.findtext("nominal_srate") or "0").replace(",", ".")),
                int(info.findtext("channel_count") or ""),
                None if channel_format == "string" else np.dtype(_DTYPES[channel_format]),
                info.findall("desc/channels/channel"),
            )
        except KeyError, ValueError:
            raise _BrokenChunkError from None
        if not (1 <= stream.channel_count <= len(self._data) and 0 <= stream.rate_hz < math.inf):
            raise _BrokenChunkError
        if len(self._streams) == MAX_STREAMS:
            raise InputError(f"{self._file.path} has more than the limit of {MAX_STREAMS} streams.")
        self._streams[stream_id], self._blocks[stream_id], self._last_times_s[stream_id] = stream, [], 0.0

    def _parse_samples(
        self, stream_id: bytes, stream: XdfStream, start: int, end: int, intact_end: int
    ) -> bool:
        """Store the chunk's intact samples, and return whether that is all of them."""
        count, start = self._read_length(start)
        if stream.dtype is None:
            times_s, values, stop = self._read_text_samples(stream, count, start, intact_end)
        else:
            times_s, values, stop = self._read_numeric_samples(stream, count, start, end, intact_end)
        is_intact = len(times_s) == count and stop == end
        is_truncated = intact_end < end and len(times_s) < count and stop < 0
        if len(times_s) and (is_intact or is_truncated):
            self._blocks[stream_id].append((self._deduce_times_s(stream_id, times_s), values))
        elif stream.dtype is not None:
            self._salvage_stamped_samples(stream_id, stream, count, start, end, intact_end)
        return is_intact

    def _read_numeric_samples(
        self, stream: XdfStream, count: int, start: int, end: int, intact_end: int
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """Return the times (NaN where omitted), the values, and where they end: -1 if past `intact_end`."""
        assert stream.dtype is not None
        data, width = self._data, stream.channel_count * stream.dtype.itemsize
        if count * (1 + width) > end - start or count * (9 + width) < end - start:
            return np.zeros(0), np.zeros(0), start  # the count or the length is damaged
        present_count = min(count, max(intact_end - start, 0) // (1 + width))
        validate_counts(self._file.path, sample_count=present_count)
        self._add_to_total("samples in all streams", present_count, MAX_TOTAL_SAMPLES)
        if (
            end == intact_end == start + count * (9 + width)
            and data[start : end : 9 + width].count(8) == count
        ):
            rows = np.frombuffer(data, stream.row_dtype, count, start)
            return rows["time_s"], rows["values"], end
        if end - start == count * (9 + width):  # every sample had a timestamp, so some are damaged or cut
            return np.zeros(0), np.zeros(0), start
        starts, offset = array("q"), start
        steps = {0: 1 + width, 8: 9 + width}
        with suppress(KeyError):
            for _ in range(count):
                if offset >= intact_end or (next_offset := offset + steps[data[offset]]) > intact_end:
                    offset = -1
                    break
                starts.append(offset)
                offset = next_offset
        if not starts:
            return np.zeros(0), np.zeros(0), offset
        offsets = np.array(starts) + 1
        stamp_sizes = self._bytes[offsets - 1]
        times_s = np.full(len(offsets), np.nan)
        times_s[stamp_sizes > 0] = self._gather(offsets[stamp_sizes > 0], 8).view("<f8")[:, 0]
        return times_s, self._gather(offsets + stamp_sizes, width).view(stream.dtype), offset

    def _gather(self, offsets: np.ndarray, width: int) -> np.ndarray:
        return np.ndarray((len(self._data) - width + 1, width), np.uint8, self._data, 0, (1, 1))[offsets]

    def _read_text_samples(
        self, stream: XdfStream, count: int, offset: int, intact_end: int
    ) -> tuple[np.ndarray, np.ndarray, int]:
        data, times_s = self._data, []
        rows: list[list[str]] = []
        try:
            while len(rows) < count and data[offset] in (0, 8):
                time_s = struct.unpack_from("<d", data, offset + 1)[0] if data[offset] else math.nan
                offset, row = offset + 1 + data[offset], []
                self._add_to_total("text cells", stream.channel_count, MAX_TEXT_CELLS)
                for _ in range(stream.channel_count):
                    length, start = self._read_length(offset)
                    if (offset := start + length) > intact_end:
                        raise IndexError
                    row.append(data[start:offset].decode(errors="replace"))
                times_s.append(time_s)
                rows.append(row)
                validate_counts(self._file.path, message_count=self._text_count + len(rows))
        except IndexError, struct.error, _BrokenChunkError:
            offset = -1
        self._text_count += len(rows)
        return np.array(times_s), np.array(rows, object), offset

    def _salvage_stamped_samples(
        self, stream_id: bytes, stream: XdfStream, count: int, start: int, end: int, intact_end: int
    ) -> None:
        """If each sample had a timestamp, the offsets are known: keep those that lie between intact tags."""
        row_dtype = stream.row_dtype
        if end - start != count * row_dtype.itemsize or intact_end - start < row_dtype.itemsize:
            return
        rows = np.frombuffer(self._data, row_dtype, (intact_end - start) // row_dtype.itemsize, start)
        is_tagged = rows["stamp_size"] == 8
        is_intact = is_tagged & np.append(is_tagged[1:], is_tagged.all())
        # A timestamp that was partly overwritten, or foreign bytes that look like a tag, break the order.
        times_s = np.where(is_intact, rows["time_s"], np.nan)
        is_intact &= np.abs(times_s - times_s[is_intact.argmax()]) < 3600
        if is_intact.any():
            self._blocks[stream_id].append((times_s[is_intact], rows["values"][is_intact]))

    def _deduce_times_s(self, stream_id: bytes, times_s: np.ndarray) -> np.ndarray:
        """Fill in each omitted timestamp: the previous one plus the nominal period."""
        if (is_omitted := np.isnan(times_s)).any():
            rate_hz, indices = self._streams[stream_id].rate_hz, np.arange(1, len(times_s) + 1)
            anchors = np.maximum.accumulate(np.where(is_omitted, 0, indices))
            anchor_times_s = np.append(self._last_times_s[stream_id], times_s)[anchors]
            times_s = anchor_times_s + (indices - anchors) * (1 / rate_hz if rate_hz else 0)
        self._last_times_s[stream_id] = times_s[-1]
        return times_s


def _read_bytes(file: GazeFile) -> bytes:
    path = validate_input_file(file.path, max_bytes=MAX_UNCOMPRESSED_BYTES)
    data = path.read_bytes()
    if not data.startswith(XDF_MAGIC):
        try:  # unlike `gzip`, this returns what precedes the end of a truncated file
            data = zlib.decompressobj(wbits=31).decompress(data, MAX_UNCOMPRESSED_BYTES + 1)
        except zlib.error:
            data = b""
    if not data.startswith(XDF_MAGIC):
        raise InputError(f"{path} is not an XDF file, or is damaged.")
    if len(data) > MAX_UNCOMPRESSED_BYTES:
        raise InputError(
            f"{path} decompresses to more than the limit of {MAX_UNCOMPRESSED_BYTES / 1e9:g} GB."
        )
    return data


def _synchronise_clocks(path: Path, streams: list[XdfStream]) -> None:
    """Apply pyxdf's robust fit, by passing it a file of clock offsets and inserting our timestamps."""
    import pyxdf

    chunks, reset_count = [XDF_MAGIC], 0
    for index, stream in enumerate(streams):
        stream_id = struct.pack("<I", index)
        header = b"<name>s</name><channel_count>1</channel_count><nominal_srate>0</nominal_srate>"
        header = b"<info>%b<channel_format>int8</channel_format></info>" % header
        chunks += [encode_chunk(STREAM_HEADER_TAG, stream_id + header)]
        chunks += [encode_chunk(SAMPLES_TAG, stream_id + encode_length(0))]
        for measurement in stream.clock_offsets:
            chunks.append(encode_chunk(CLOCK_OFFSET_TAG, stream_id + struct.pack("<dd", *measurement)))
        if stream.footer_count:  # pyxdf drops what a closing outlet sends after the footer's count
            footer = b"<info><sample_count>%d</sample_count></info>" % stream.footer_count
            chunks.append(encode_chunk(STREAM_FOOTER_TAG, stream_id + footer))
        if len(steps := np.diff(stream.clock_offsets, axis=0) if stream.clock_offsets else np.zeros(0)):
            is_jump = np.abs(steps - np.median(steps, axis=0)) > (5, 1)  # pyxdf's thresholds, in seconds
            reset_count += int(np.count_nonzero(is_jump.any(axis=1) | (steps[:, 0] < 0)))
    if reset_count > MAX_CLOCK_RESETS:
        raise InputError(f"{path} has more than the limit of {MAX_CLOCK_RESETS} clock resets.")

    def insert_times(_values: object, _times_s: object, header: object, index: int) -> tuple[object, ...]:
        return np.zeros((len(streams[index].times_s), 0)), streams[index].times_s, header

    logging.getLogger("pyxdf").setLevel(logging.ERROR)
    results, _ = pyxdf.load_xdf(
        io.BytesIO(b"".join(chunks)), on_chunk=insert_times, dejitter_timestamps=False
    )
    for stream, result in zip(streams, results, strict=True):
        stream.times_s = result["time_stamps"]
        stream.values = stream.values[: len(stream.times_s)]
        if not np.isfinite(stream.times_s).all():
            raise InputError(f"{path} is damaged: the clock offsets of '{stream.name}' are not valid.")
