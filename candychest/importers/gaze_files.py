"""Reading a gaze file of any format."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from candychest_analysis.gaze.formats.detection import KNOWN_FORMATS, detect_maker_format, is_pickle
from candychest_analysis.gaze.formats.normalisation import normalise_recording
from candychest_analysis.gaze.formats.options import GazeReadOptions
from candychest_analysis.gaze.formats.recording import XDF_FORMAT, GazeFile
from candychest_analysis.gaze.formats.table import is_gaze_table, normalise_head, read_gaze_table
from candychest_analysis.gaze.formats.text import read_head
from candychest_analysis.gaze.formats.xdf_chunks import XDF_MAGIC
from candychest_common.errors import InputError
from candychest_common.files import validate_input_file
from candychest_common.normalisation import normalise_name
from candychest_common.tables.suffixes import WORKBOOK_SUFFIXES

XDF_SUFFIXES = (".xdf", ".xdfz")
_TABLE_OPTIONS = ("time_column", "time_unit", "x_column", "y_column", "valid_column", "by")


class UnknownFormatError(InputError):
    def __init__(self, path: Path, other_formats: str = "") -> None:
        super().__init__(f"{path} has none of the known formats, which are {other_formats}{KNOWN_FORMATS}.")


def is_xdf_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in XDF_SUFFIXES or (
        suffix not in WORKBOOK_SUFFIXES and read_head(path).startswith(XDF_MAGIC)
    )


def is_gaze_file(path: Path, options: GazeReadOptions) -> bool:
    """Return whether the file's head or suffix is that of gaze, so that failing to read it is an error."""
    if path.suffix.lower() in (".asc", ".edf") or is_xdf_file(path):
        return True
    head = read_head(path)
    text = normalise_head(head)
    has_columns = all(normalise_name(name) in text for name in options.get_position_columns().values())
    return bool(detect_maker_format(path, head)) or has_columns


def read_gaze_file(
    path: str | Path, options: GazeReadOptions, *, optional_columns: Sequence[str] = ()
) -> tuple[GazeFile, pd.DataFrame | None]:
    """Return the file's normalised recordings, and its rows if it is a generic table.

    Such a table's `optional_columns` become samples too. With `x_column`, a maker's table is read as one.
    """
    file = GazeFile(validate_input_file(path), "")
    if is_xdf_file(file.path):
        from candychest.importers.xdf_gaze import decode_gaze_stream, load_streams, select_gaze_stream

        file.format = XDF_FORMAT
        stream = select_gaze_stream(file, load_streams(file), options)
        file.recordings.append(decode_gaze_stream(file, stream, options))
        return file, None
    head = read_head(file.path)
    if not head.strip():
        raise InputError(f"{file.path} is empty.")
    if is_pickle(head):
        raise InputError(
            f"{file.path} is a pickle, which can run code when it is loaded; save its samples as CSV with "
            "the program that wrote it."
        )
    is_table = is_gaze_table(file, head, options)
    if not (is_table and options.x_column) and (maker_format := detect_maker_format(file.path, head)):
        file.format = maker_format.name
        options.reject_options(file, [*_TABLE_OPTIONS, "gaze_map", "gaze_stream"])
        maker_format.read(file)
        for recording in file.recordings:
            if recording.units is None:
                recording.units = options.units
            elif (options.units or recording.units, options.origin or "top-left") != (
                recording.units,
                "top-left",
            ):
                options.reject_options(file, ["units", "origin"])
            recording.origin = options.origin or recording.origin
            normalise_recording(file, recording, options.geometry, options.default_screen)
        return file, None
    if not is_table:
        raise UnknownFormatError(file.path)
    return file, read_gaze_table(file, options, optional_columns)
