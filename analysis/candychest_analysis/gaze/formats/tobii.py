"""The data exports of Tobii Pro Lab and Tobii Studio."""

import re

import numpy as np
import polars as pl

from candychest_analysis.gaze.formats.recording import EYE_PREFIXES, GazeFile, ScreenGeometry
from candychest_analysis.gaze.formats.rows import (
    add_messages,
    build_recordings,
    compute_median_distance_mm,
    get_eye_fields,
    split_recordings,
    validate_gaze_columns,
)
from candychest_analysis.gaze.formats.text import DelimitedFile, match_keywords

MIN_MICROSECOND_INTERVAL = 200  # between 30 Hz in milliseconds and 1,200 Hz in microseconds
OFFSET_WINDOW_SAMPLES = 500
LOST_VALIDITY_CELLS = ["Invalid", "2", "3", "4"]  # the digits are Studio's codes

# Pro Lab may end a name with "[DACS px]", and Studio does with "(ADCSpx)". MCS counts from the stimulus.
_PIXELS = r"([\[(](dacs|adcs)?px[\])])?"
_UNIT = r"([\[(].*[\])])?"
_NUMBER_PATTERNS = {
    "time": rf"(recording)?timestamp{_UNIT}",
    "time_device": rf"eyetrackertimestamp{_UNIT}",
    **{f"{axis}_px": rf"gazepoint{axis}{_PIXELS}" for axis in "xy"},
    **{
        f"{eye}_{axis}_px": rf"gazepoint({eye}{axis}|{axis}{eye}){_PIXELS}"
        for eye in ("left", "right")
        for axis in "xy"
    },
    **{f"{eye}_pupil_mm": rf"pupil(diameter)?{eye}{_UNIT}" for eye in ("left", "right")},
    **{f"{eye}_distance_mm": rf"eyepos(ition)?{eye}z{_UNIT}|distance{eye}" for eye in ("left", "right")},
    **{f"left_{axis}_mm": rf"gazepointleft{axis}[\[(](dacs|adcs)mm[\])]" for axis in "xy"},
}
_TEXT_PATTERNS = {
    "sensor": "sensor",
    "participant": "participantname",
    "recording": "recordingname",
    "stimulus": "presentedstimulusname|medianame|stimuliname",
    "left_validity": "validityleft",
    "right_validity": "validityright",
    "event": "event|studioevent",
    "event_value": "eventvalue|studioeventdata",
    "external_event": "externalevent",
    "external_event_value": "externaleventvalue",
    "key": "keypressevent",
    "resolution": "recordingresolution",
    "width": rf"recordingresolutionwidth{_UNIT}",
    "height": rf"recordingresolutionheight{_UNIT}",
}
_MESSAGE_COLUMNS = ["event", "event_value", "external_event", "external_event_value", "key"]


def read_tobii_export(file: GazeFile, head: str, header_index: int) -> None:
    table = DelimitedFile(file, head, header_index)
    numbers, texts = table.find_columns(_NUMBER_PATTERNS), table.find_columns(_TEXT_PATTERNS)
    if table.find_columns({"glasses": "gazepoint3dx.*"}):
        numbers.clear()  # its pixels are those of the scene camera
    validate_gaze_columns(
        file, numbers, "export a screen-based recording's timestamp and gaze point in pixels"
    )
    if "left_x_px" in numbers and "right_x_px" in numbers:
        numbers = {role: index for role, index in numbers.items() if role not in ("x_px", "y_px")}
    masks = {
        get_eye_fields(prefix): match_keywords(name, *LOST_VALIDITY_CELLS)
        for prefix in EYE_PREFIXES
        if (name := f"{prefix}validity") in texts
    }
    has_sample_flag = bool(masks) or "sensor" in texts  # else an event's text is what marks its row
    event_texts = [] if has_sample_flag else _MESSAGE_COLUMNS
    rows = table.read_rows(numbers, texts, _build_sample_filter(texts), masks=masks, event_texts=event_texts)
    for name, group in split_recordings(file, rows):
        group = add_messages(group, _MESSAGE_COLUMNS).with_columns(time_s=_compute_times_s(group))
        screen_px = _read_resolution(group)
        for recording in build_recordings(file, name, group):
            recording.geometry = ScreenGeometry(
                screen_px, _estimate_size_mm(group, screen_px), compute_median_distance_mm(recording.samples)
            )
            recording.break_times_s += [
                message.time_s for message in recording.messages if message.text.startswith("RecordingPause")
            ]
            file.recordings.append(recording)


def _build_sample_filter(texts: dict[str, int]) -> pl.Expr | None:
    if "sensor" in texts:
        return match_keywords("sensor", "Eye Tracker")
    if validity_columns := [name for name in ("left_validity", "right_validity") if name in texts]:
        return pl.any_horizontal(pl.col(name) != "" for name in validity_columns)
    if event_columns := [name for name in _MESSAGE_COLUMNS if name in texts]:
        return pl.all_horizontal(pl.col(name).fill_null("") == "" for name in event_columns)
    return None


def _compute_times_s(rows: pl.DataFrame) -> np.ndarray:
    """Return the recording's timestamps, which the events share, refined by the tracker's microseconds."""
    timestamps, is_sample = rows["time"].to_numpy(), rows["is_sample"].to_numpy()
    intervals = np.diff(timestamps[:100_000][is_sample[:100_000]])
    if len(intervals) and np.median(intervals) >= MIN_MICROSECOND_INTERVAL:
        return timestamps / 1e6
    times_s = timestamps / 1e3
    if "time_device" in rows.columns:
        device_s = rows["time_device"].to_numpy() / 1e6
        indices = np.flatnonzero(is_sample & np.isfinite(device_s))
        offsets_s = times_s[indices] - device_s[indices]
        offsets = pl.Series(offsets_s - offsets_s[:1])
        mean_offsets = offsets.rolling_mean(OFFSET_WINDOW_SAMPLES, min_samples=1, center=True)
        corrections_s = (mean_offsets - offsets).to_numpy()
        times_s[indices] += np.where(np.abs(corrections_s) < 0.001, corrections_s, 0)
    return times_s


def _read_resolution(rows: pl.DataFrame) -> tuple[float, float] | None:
    first_row = rows.row(0, named=True)
    text = first_row.get("resolution") or f"{first_row.get('width')} x {first_row.get('height')}"
    match = re.fullmatch(r"(\d+)(?:[.,]0+)?\s*x\s*(\d+)(?:[.,]0+)?", text.strip(), re.ASCII)
    return (float(match[1]), float(match[2])) if match else None


def _estimate_size_mm(
    rows: pl.DataFrame, screen_px: tuple[float, float] | None
) -> tuple[float, float] | None:
    """Return the screen's size from gaze that the export has in both pixels and millimetres."""
    names = ["left_x_px", "left_x_mm", "left_y_px", "left_y_mm"]
    if not screen_px or not set(names) <= set(rows.columns):
        return None
    values = rows.select(names).gather_every(len(rows) // 10_000 + 1).to_numpy().astype(float)
    values = values[(np.abs(values) < 1e4).all(axis=1) & (values[:, 0] > 0)]
    if len(values) < 10 or values.std(axis=0)[::2].min() < 20:
        return None
    # Studio's millimetres count upwards, so the slope's sign is dropped.
    mm_per_px = [abs(np.polyfit(values[:, index], values[:, index + 1], 1)[0]) for index in (0, 2)]
    return round(screen_px[0] * mm_per_px[0]), round(screen_px[1] * mm_per_px[1])
