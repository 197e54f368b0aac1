"""Gazepoint Analysis's `all_gaze.csv`, and logs of the Open Gaze API with the same columns."""

import re

import polars as pl

from candychest_analysis.gaze.formats.recording import EYE_PREFIXES, GazeFile
from candychest_analysis.gaze.formats.rows import (
    add_messages,
    build_recordings,
    get_eye_fields,
    validate_gaze_columns,
)
from candychest_analysis.gaze.formats.text import DelimitedFile

# BPOG is the "best" point of gaze. FPOG is left alone, since it is already filtered into fixations.
_LETTERS = {"": "b", "left_": "l", "right_": "r"}
_NUMBER_PATTERNS = {
    "time": r"time(\(.*\))?",
    "time_tick": r"timetick\(f=[1-9][0-9]{0,15}\)",
    **{f"{prefix}{axis}_px": f"{letter}pog{axis}" for prefix, letter in _LETTERS.items() for axis in "xy"},
    **{f"{prefix}valid": f"{letter}pogv" for prefix, letter in _LETTERS.items()},
    **{f"{prefix}pupil_mm": f"{prefix[0]}pmm" for prefix in EYE_PREFIXES},
    **{f"{prefix}pupil_valid": f"{prefix[0]}pmmv" for prefix in EYE_PREFIXES},
}
_TEXT_PATTERNS = {"trial": "media_?id", "stimulus": "media_?name", "user": "user"}


def read_gazepoint_export(file: GazeFile, head: str, header_index: int) -> None:
    table = DelimitedFile(file, head, header_index)
    numbers = table.find_columns(_NUMBER_PATTERNS)
    validate_gaze_columns(file, numbers, "export TIME, BPOGX, BPOGY and BPOGV")
    fields_by_flag = {f"{prefix}valid": get_eye_fields(prefix) for prefix in _LETTERS}
    fields_by_flag |= {f"{prefix}pupil_valid": (f"{prefix}pupil_mm",) for prefix in EYE_PREFIXES}
    masks = {fields: pl.col(flag) == 0 for flag, fields in fields_by_flag.items() if flag in numbers}
    rows = table.read_rows(numbers, table.find_columns(_TEXT_PATTERNS), masks=masks)
    time_s = pl.col("time")
    # TIME restarts with each stimulus. The tick is used only then, since spreadsheets round it.
    if "time_tick" in numbers and (rows["time"][1:] < rows["time"][:-1]).any():
        tick_rate_hz = int(re.sub(r"\D", "", table.get_name(numbers["time_tick"])))
        time_s = (pl.col("time_tick") - pl.col("time_tick").first()) / tick_rate_hz
    # USER is repeated in each row until it is set again.
    rows = add_messages(rows, ["user"], pl.col("user").ne_missing(pl.col("user").shift()))
    for recording in build_recordings(file, "", rows.with_columns(time_s=time_s)):
        recording.units = "fraction"
        file.recordings.append(recording)
