"""`candychest.gaze`."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Unpack

from candychest.importers.gaze_files import read_gaze_file
from candychest_analysis.gaze.file_events import (
    GazeSummary,
    build_fixation_table,
    build_sample_table,
    detect_recording_events,
    summarise_events,
)
from candychest_analysis.gaze.formats.options import GazeFileOptions, GazeReadOptions
from candychest_common.errors import InputError
from candychest_common.files import prepare_output_file, validate_input_file, write_text
from candychest_common.progress import track_progress
from candychest_common.serialisation import convert_to_json_types
from candychest_common.tables.reader import write_table
from candychest_recordings.outputs.sources import DataSource
from candychest_recordings.outputs.transaction import OutputTransaction


class GazeRecordingEntry(GazeSummary):
    name: str
    time_origin_s: float  # the time on the file's own clock from which the output's times count
    messages: int
    trials: int
    pauses: int
    screen: dict[str, float]


class GazeResult(GazeSummary):
    out: str
    format: str
    recordings: list[GazeRecordingEntry]
    warnings: list[str]


def gaze(
    file: str | Path,
    *,
    out: str | Path,
    fixations_out: str | Path | None = None,
    overwrite: bool = False,
    **file_options: Unpack[GazeFileOptions],
) -> GazeResult:
    """Detect fixations, saccades and blinks in an eye tracker's file, or in any table of gaze.

    `out` receives the samples with the columns `event` and `fixation` (numbered from 1); `fixations_out`
    receives one row per fixation. Warnings are saved beside `out`. `screen_px`, `screen_mm` and `distance_mm`
    are needed only where the file lacks them; a size is a (width, height) pair, or a string such as
    "1920x1080". The other `file_options` describe a table or an XDF stream, as in `docs/gaze-formats.md`.
    """
    options = GazeReadOptions.from_file_options(file_options)
    file = validate_input_file(file)
    out = prepare_output_file(out, overwrite=overwrite)
    fixations_path = (
        None if fixations_out is None else prepare_output_file(fixations_out, overwrite=overwrite)
    )
    if fixations_path and fixations_path.resolve() == out.resolve():
        raise InputError(f"`out` and `fixations_out` are the same file, {out}. Choose different paths.")

    gaze_file, source_rows = read_gaze_file(file, options)
    recordings = track_progress(gaze_file.recordings, "Detecting events", len(gaze_file.recordings))
    results = [detect_recording_events(recording) for recording in recordings]
    tables = {out: build_sample_table(results, source_rows)}
    if fixations_path:
        tables[fixations_path] = build_fixation_table(results, source_rows, options.group_columns)
    sources = DataSource.find_exported([file])
    warnings_path = out.with_name(f"{out.name}.warnings.txt")
    for path, table in tables.items():
        with OutputTransaction(path.parent, "gaze events", overwrite=True, is_export=True) as outputs:
            write_table(table, outputs.create_file(path.name, sources))
            if gaze_file.warnings and path == out:
                write_text(
                    outputs.create_file(warnings_path.name, sources), "\n".join([*gaze_file.warnings, ""])
                )
    if not gaze_file.warnings:
        warnings_path.unlink(missing_ok=True)  # it described the output that was just replaced
    for warning in gaze_file.warnings:
        logging.getLogger(__name__).warning(warning)
    entries = [
        {
            "name": result.recording.name,
            **summarise_events([result]),
            "time_origin_s": result.time_origin_s,
            "messages": len(result.recording.messages),
            "trials": len(result.recording.trials),
            "pauses": result.pause_count,
            "screen": asdict(result.recording.screen),
        }
        for result in results
    ]
    return convert_to_json_types(
        {
            "out": out,
            "format": gaze_file.format,
            **summarise_events(results),
            "recordings": entries,
            "warnings": gaze_file.warnings,
        }
    )
