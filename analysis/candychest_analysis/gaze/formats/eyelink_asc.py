"""EyeLink ASC, the text that SR Research's `edf2asc` writes."""

import re

import numpy as np
import polars as pl

from candychest_analysis.gaze.formats.eyelink import add_eyelink_recording
from candychest_analysis.gaze.formats.recording import GazeFile, Message, validate_counts
from candychest_analysis.gaze.formats.text import (
    create_column_buffer,
    parse_numbers,
    read_line_blocks,
    split_cells,
)
from candychest_common.errors import InputError

MAX_EYE_CHANGES = 1000
MAX_EVENT_LINES = 5_000_000
_EYE_FIELDS = ("x_px", "y_px", "pupil_au")
_LOST_CELL = "   ."
_CONTROL_PATTERN = re.compile(rb"(MSG|START|END|SAMPLES)[\t ]+([^\r\n]*)")
_TIMED_PATTERN = re.compile(r"(\d{1,15}(?:[.,]\d+)?)(?:\s+(.*))?", re.DOTALL | re.ASCII)


def read_eyelink_asc(file: GazeFile) -> None:
    parser = _AscParser(file)
    for block in read_line_blocks(file):
        if block.endswith(b"\n") or not block[:1].isdigit():
            parser.parse_block(block)
    if not parser.samples.row_count:
        raise InputError(
            f"{file.path} is an EyeLink ASC file without samples, or without the SAMPLES lines that say what "
            "they hold; convert the EDF file with both samples and events."
        )
    if parser.is_recording:
        file.report_damage(f"{file.path} has no END line after its last START, so it was cut short.")
    samples = parser.samples.pop_columns()
    time_ms = samples["time_s"]
    time_ms[1:][time_ms[1:] == time_ms[:-1]] += 0.5  # at 2,000 Hz, two samples share each millisecond
    time_ms /= 1000
    add_eyelink_recording(file, samples, parser.messages, parser.block_starts_s)


class _AscParser:
    def __init__(self, file: GazeFile) -> None:
        self._path = file.path
        self._fields: list[str] = []  # of a sample line, after its time
        self._line_count = self._event_line_count = self._layout_count = 0
        self.samples = create_column_buffer(file)
        self.messages: list[Message] = []
        self.block_starts_s: list[float] = []
        self.is_recording = False

    def parse_block(self, block: bytes) -> None:
        data = np.frombuffer(block, np.uint8)
        starts = np.append(0, np.flatnonzero(data[:-1] == ord("\n")) + 1)
        is_sample = data[starts] - np.uint8(ord("0")) < 10
        self._event_line_count += len(starts) - int(np.count_nonzero(is_sample))
        if self._event_line_count > MAX_EVENT_LINES:
            raise InputError(
                f"{self._path} has more than the limit of {MAX_EVENT_LINES:,} lines besides samples."
            )
        offsets = np.append(starts, len(block))
        first_index, pieces, piece_start = 0, [], 0
        for index in np.flatnonzero(~is_sample).tolist():
            pieces.append(block[piece_start : offsets[index]])
            piece_start = offsets[index + 1]
            match = _CONTROL_PATTERN.match(block, offsets[index])
            if match and (fields := self._parse_control_line(match)) != self._fields:
                self._add_samples(
                    b"".join(pieces), first_index + np.flatnonzero(is_sample[first_index:index])
                )
                first_index, pieces, self._fields = index, [], fields
                self._layout_count += 1
                if self._layout_count > MAX_EYE_CHANGES:
                    raise InputError(
                        f"{self._path} changes the recorded eye more than the limit of "
                        f"{MAX_EYE_CHANGES:,} times."
                    )
        pieces.append(block[piece_start:])
        self._add_samples(b"".join(pieces), first_index + np.flatnonzero(is_sample[first_index:]))
        self._line_count += len(starts)
        validate_counts(
            self._path,
            sample_count=self._line_count - self._event_line_count,
            message_count=len(self.messages) + len(self.block_starts_s),
        )

    def _add_samples(self, lines: bytes, line_indices: np.ndarray) -> None:
        if not (lines and self._fields):
            return
        indices = list(range(len(self._fields) + 1))
        dtypes = {index: pl.Float32 if index else pl.Float64 for index in indices}
        cells = split_cells(self._path, lines, indices, dtypes=dtypes, null_cell=_LOST_CELL)
        cells = cells.with_columns(line=self._line_count + 1 + line_indices)
        # Calibration results and the later lines of a message may begin with a digit too, but have no tabs.
        if cells[str(indices[-1])].has_nulls():
            cells = cells.filter(pl.any_horizontal(pl.exclude("0", "line").is_not_null()))
        columns = {
            name: parse_numbers(self._path, cells[str(index)], cells["line"], name).cast(dtypes[index])
            for index, name in enumerate(["time_s", *self._fields])
        }
        self.samples.append({name: values.to_numpy() for name, values in columns.items()})

    def _parse_control_line(self, match: re.Match[bytes]) -> list[str]:
        """Return the fields of the sample lines that follow."""
        keyword, text = match[1], match[2].decode(errors="replace").strip()
        if keyword == b"SAMPLES":
            return self._parse_layout(text.split())
        if timed := _TIMED_PATTERN.fullmatch(text):
            time_s = float(timed[1].replace(",", ".")) / 1000
            if keyword == b"MSG":
                self.messages.append(Message(time_s, timed[2] or ""))
            else:
                self.is_recording = keyword == b"START"
                self.block_starts_s += [time_s] * self.is_recording
        return self._fields

    def _parse_layout(self, words: list[str]) -> list[str]:
        if "HREF" in words or "PUPIL" in words:
            raise InputError(
                f"{self._path} holds head-referenced or raw pupil positions, not gaze on the screen; convert "
                "the EDF file with the sample type GAZE."
            )
        if "GAZE" not in words:  # the later line of a message
            return self._fields
        return [f"{eye}_{name}" for eye in ("left", "right") if eye.upper() in words for name in _EYE_FIELDS]
