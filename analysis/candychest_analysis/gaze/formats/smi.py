"""The sample exports of SMI's IDF Converter and BeGaze."""

import re

import polars as pl

from candychest_analysis.gaze.formats.recording import (
    EYE_PREFIXES,
    GazeFile,
    GazeRecording,
    ScreenGeometry,
    Trial,
)
from candychest_analysis.gaze.formats.rows import (
    add_messages,
    build_recordings,
    compute_median_distance_mm,
    get_eye_fields,
    split_recordings,
    validate_gaze_columns,
)
from candychest_analysis.gaze.formats.text import DelimitedFile, match_keywords

_EYES = ("left", "right")
_NUMBER_PATTERNS = {
    "time": r"time|recordingtime\[ms\]",
    **{f"{axis}_px": rf"bpor{axis}\[px\]|pointofregardbinocular{axis}\[px\]" for axis in "xy"},
    **{
        f"{eye}_{axis}_px": rf"{eye[0]}por{axis}\[px\]|pointofregard{eye}{axis}\[px\]"
        for eye in _EYES
        for axis in "xy"
    },
    **{f"{eye}_pupil_mm": rf"({eye[0]}(mapped|pupil)diameter|pupildiameter{eye})\[mm\]" for eye in _EYES},
    **{f"{eye}_distance_mm": rf"{eye[0]}eposz|eyeposition{eye}z\[mm\]" for eye in _EYES},
}
_TEXT_PATTERNS = {
    "type": "type",
    "group": "categorygroup",
    "participant": "participant",
    "trial": "trial|set",
    "stimulus": "stimulus",
    "left_category": "categoryleft|leventinfo",
    "right_category": "categoryright|reventinfo",
    "annotation": "annotationname",
    "content": "content",
}
_STIMULUS_PATTERN = re.compile(r".+\.(jpe?g|png|bmp|gif|tiff?|avi|wmv|mp4|mpe?g|mkv|rtf|pdf)", re.IGNORECASE)


def read_smi_export(file: GazeFile, head: str, header_index: int) -> None:
    table = DelimitedFile(file, head, header_index)
    numbers, texts = table.find_columns(_NUMBER_PATTERNS), table.find_columns(_TEXT_PATTERNS)
    validate_gaze_columns(file, numbers, "export the raw samples with the point of regard")
    is_sample = None
    if "type" in texts:
        # A message follows the leading columns, whatever the header calls that position.
        texts["text"] = max(texts["type"], texts.get("trial", 0)) + 1
        is_sample = match_keywords("type", "SMP")
    elif "group" in texts:
        is_sample = match_keywords("group", "Eye")
    elif categories := [name for name in texts if name.endswith("_category")]:
        is_sample = ~pl.any_horizontal(match_keywords(name, "Separator") for name in categories)
    masks = {
        get_eye_fields(prefix): match_keywords(name, "Blink")
        for prefix in EYE_PREFIXES
        if (name := f"{prefix}category") in texts
    }
    message_columns = ["text"] if "type" in texts else ["annotation", "content"]
    rows = table.read_rows(numbers, texts, is_sample, masks=masks, event_texts=message_columns)
    time_s = rows.drop_in_place("time").to_numpy() / (1e3 if "[" in table.get_name(numbers["time"]) else 1e6)
    rows = add_messages(rows, message_columns).with_columns(time_s=time_s)
    distance_mm = _read_header_numbers(head, r"Head Distance \[mm\]", 1)
    for name, group in split_recordings(file, rows):
        for recording in build_recordings(file, name, group):
            recording.geometry = ScreenGeometry(
                _read_header_numbers(head, "Calibration Area", 2),
                _read_header_numbers(head, r"Stimulus Dimension \[mm\]", 2),
                distance_mm[0] if distance_mm else compute_median_distance_mm(recording.samples),
            )
            if len(recording.trials) <= 1 and "stimulus" not in texts:
                _add_stimulus_trials(recording)
            file.recordings.append(recording)


def _read_header_numbers(head: str, key: str, count: int) -> tuple[float, float] | None:
    """Return the first and the last of the `count` numbers in the header line `key`."""
    match = re.search(rf"^## {key}:" + r"[\t ,;]+(\d+(?:\.\d+)?)" * count, head, re.MULTILINE | re.ASCII)
    return (float(match[1]), float(match[count])) if match else None


def _add_stimulus_trials(recording: GazeRecording) -> None:
    """Experiment Center pauses between stimuli, and starts each with a message that is its file's name."""
    if onsets := [message for message in recording.messages if _STIMULUS_PATTERN.fullmatch(message.text)]:
        time_s = recording.samples["time_s"]
        stops = [*time_s.searchsorted([onset.time_s for onset in onsets[1:]]), len(time_s)]
        recording.trials = [
            Trial(onset.time_s, max(onset.time_s, float(time_s[max(stop - 1, 0)])), onset.text, {})
            for onset, stop in zip(onsets, stops, strict=True)
        ]
        recording.break_times_s = [onset.time_s for onset in onsets]
