"""Any other table of gaze samples, described by the column options."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl

from candychest_analysis.gaze.formats.normalisation import (
    MAX_SAMPLES_TO_JUDGE,
    convert_positions,
    validate_rate,
    warn_of_long_gaps,
)
from candychest_analysis.gaze.formats.options import SECONDS_PER_TIME_UNIT, GazeReadOptions, apply_validity
from candychest_analysis.gaze.formats.recording import (
    TABLE_FORMAT,
    GazeFile,
    GazeRecording,
    ScreenGeometry,
    Trial,
    resolve_screen,
    validate_counts,
)
from candychest_analysis.gaze.formats.rows import MAX_RECORDINGS
from candychest_analysis.gaze.formats.text import (
    HEAD_ROWS,
    create_column_buffer,
    decode_head,
    read_line_blocks,
)
from candychest_analysis.gaze.sampling import find_event_rows
from candychest_analysis.tables.spelling import format_label
from candychest_common.errors import InputError, format_list
from candychest_common.normalisation import normalise_name
from candychest_common.tables.reader import MAX_TABLE_BYTES, parse_float_column, read_table
from candychest_common.tables.suffixes import SPSS_SUFFIXES, UNSUPPORTED_SUFFIXES, WORKBOOK_SUFFIXES

MIN_LARGE_TABLE_BYTES = 5_000_000
MAX_TRIALS = 10_000
TRIAL_NAMES = ("trial", "stimulus")
VALIDITY_NAMES = ("valid", "is_valid", "gaze_valid", "validity")
_FLAG_NAME_PATTERN = re.compile(r"valid|confidence|track_?loss|^(is_)?lost$")
_FLAG_WORDS = dict.fromkeys(("true", "valid", "yes", "1"), 1.0) | dict.fromkeys(
    ("false", "invalid", "no", "0"), 0.0
)
_TIME_UNIT_PATTERN = re.compile(r"[_\[(](ms|us|μs)[\])]?$")


def is_gaze_table(file: GazeFile, head: bytes, options: GazeReadOptions) -> bool:
    """Return whether the file is worth reading as a table, so that an error can name a missing column."""
    if file.path.suffix.lower() in WORKBOOK_SUFFIXES | SPSS_SUFFIXES | UNSUPPORTED_SUFFIXES:
        return True
    text = normalise_head(head)
    has_options = bool(options.time_column or options.x_column or options.y_column)
    return bool(text) and (has_options or bool(re.search("time_s(?![a-z])|[xy]_px", text)))


def normalise_head(head: bytes) -> str:
    """Return the lines that may hold a table's header, after `normalise_name`, or "" for a binary file."""
    text = decode_head(head)
    lines = [] if "\0" in text[:1000] else text.split("\n", HEAD_ROWS)[:HEAD_ROWS]
    return normalise_name("\n".join(lines))


def read_gaze_table(
    file: GazeFile, options: GazeReadOptions, optional_columns: Sequence[str]
) -> pd.DataFrame:
    """Add a normalised recording to `file` for each group of `options.by`, and return the table as read."""
    file.format = TABLE_FORMAT
    options.reject_options(file, ["gaze_map", "gaze_stream"])
    time_column, groups = options.time_column or "time_s", options.group_columns
    columns, validity_columns = options.get_position_columns(), options.get_validity_columns()
    names = [time_column, *columns.values(), *validity_columns.values(), *groups]
    if len({normalise_name(name) for name in names}) < len(names):
        raise InputError(f"Each column option must name another column, but they name {format_list(names)}.")
    table = None if groups else _read_numeric_table(file, names)
    if table is None:
        table = read_table(file.path, required_columns=names, text_columns=groups)
    spellings = {normalise_name(name): name for name in table.columns}
    for field in optional_columns:
        if field in spellings and not (field.endswith("_px") and options.x_column):
            table = table.rename(columns={} if spellings[field] in names else {spellings[field]: field})
            columns.setdefault(field, field if field in table else spellings[field])
    samples = {field: parse_float_column(table, name).to_numpy() for field, name in columns.items()}
    validate_counts(file.path, sample_count=len(table))
    samples["time_s"] = parse_float_column(table, time_column).to_numpy()
    if (time_scale := _get_time_scale(options)) != 1:
        samples["time_s"] = samples["time_s"] * time_scale
    is_empty = np.all([np.isnan(samples[field]) for field in options.get_position_columns()], axis=0)
    if (is_untimed := ~np.isfinite(samples["time_s"]) & ~is_empty).any():
        raise InputError(f"{file.path}, line {table.index[is_untimed.argmax()]}: {time_column} is empty.")
    for prefix, name in (validity_columns or _find_validity_column(file, spellings, names)).items():
        apply_validity(file, samples, prefix, _parse_flags(table, name), name)

    rows_by_name = _find_sample_rows(file, table, groups, samples["time_s"], is_empty, time_column)
    intervals_s = np.concatenate(
        [np.diff(samples["time_s"][rows[:MAX_SAMPLES_TO_JUDGE]]) for rows in rows_by_name.values()]
    )
    validate_rate(
        file, intervals_s, "the times must be in seconds, not milliseconds, unless `time_unit` says so"
    )
    screen = resolve_screen(file, ScreenGeometry(), options.geometry, options.default_screen)
    convert_positions(file, samples, options.units, options.origin or "top-left", screen)
    trial_cells = table[[spellings[name] for name in TRIAL_NAMES if name in spellings]]
    for name, rows in rows_by_name.items():
        selected = (
            samples if len(rows) == len(table) else {key: values[rows] for key, values in samples.items()}
        )
        trials = _find_trials(file, trial_cells.iloc[rows], selected["time_s"]) if trial_cells.size else []
        file.recordings.append(GazeRecording(selected, name, trials=trials, screen=screen, row_indices=rows))
        warn_of_long_gaps(file, file.recordings[-1], "; `by` separates recordings")
    return table.assign(
        **{name: pd.Series(samples[name], table.index, copy=False) for name in ("time_s", "x_px", "y_px")}
    )


def _find_trials(file: GazeFile, cells: pd.DataFrame, time_s: np.ndarray) -> list[Trial]:
    """Return a trial for each run of equal `cells`, named by the last column. An empty name is no trial."""
    codes = np.array([pd.factorize(column)[0] for _, column in cells.items()])
    starts = [0, *np.flatnonzero(np.diff(codes).any(axis=0)) + 1]
    if len(starts) > MAX_TRIALS:
        file.add_warning(f"{file.path} has more than the limit of {MAX_TRIALS:,} trials, so none is read.")
        return []
    return [
        Trial(float(time_s[start]), float(time_s[stop - 1]), format_label(cells.iloc[start, -1]), {})
        for start, stop in pairwise([*starts, len(time_s)])
        if codes[-1, start] >= 0
    ]


def _read_numeric_table(file: GazeFile, names: list[str]) -> pd.DataFrame | None:
    """Return a large table of plain numbers as `read_table` would, but faster. None for any other."""
    if not MIN_LARGE_TABLE_BYTES <= file.path.stat().st_size <= MAX_TABLE_BYTES:
        return None
    with file.path.open("rb") as stream:
        header = stream.readline(10_000).decode("ascii", "replace").rstrip("\r\n")
    delimiter = max(",\t", key=header.count)
    columns = header.split(delimiter)
    is_plain = all(re.fullmatch(r"\w+", name, re.ASCII) for name in columns)
    if not (
        is_plain and set(names) <= set(columns) and len(set(map(normalise_name, columns))) == len(columns)
    ):
        return None
    buffer, schema = create_column_buffer(file), None
    for block in read_line_blocks(file):
        try:
            if schema is None:
                overrides = dict.fromkeys(names, pl.Float64)
                rows = pl.read_csv(
                    block, separator=delimiter, infer_schema_length=1000, schema_overrides=overrides
                )
            else:
                rows = pl.read_csv(block, separator=delimiter, has_header=False, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        # pandas reads integers as floats if a cell is empty.
        is_numeric = (
            cells.dtype == pl.Float64 or (cells.dtype == pl.Int64 and not cells.has_nulls()) for cells in rows
        )
        if not all(is_numeric) or rows[names[0]].has_nulls():
            return None
        schema = rows.schema
        buffer.append({cells.name: cells.to_numpy() for cells in rows})
        validate_counts(file.path, sample_count=buffer.row_count)
    return pd.DataFrame(buffer.pop_columns(), pd.RangeIndex(2, 2 + buffer.row_count), copy=False)


def _get_time_scale(options: GazeReadOptions) -> float:
    match = _TIME_UNIT_PATTERN.search(normalise_name(options.time_column))
    return SECONDS_PER_TIME_UNIT[options.time_unit or (match[1].replace("μ", "u") if match else "s")]


def _find_validity_column(file: GazeFile, spellings: dict[str, str], used_names: list[str]) -> dict[str, str]:
    unused = {key: name for key, name in spellings.items() if name not in used_names}
    if names := [unused[key] for key in VALIDITY_NAMES if key in unused]:
        return {"": names[0]}
    if names := [f"'{name}'" for key, name in unused.items() if _FLAG_NAME_PATTERN.search(key)]:
        file.add_warning(
            f"{file.path}: {format_list(names)} may mark lost gaze, but only `valid_column` is read."
        )
    return {}


def _parse_flags(table: pd.DataFrame, name: str) -> np.ndarray:
    cells = table[name]
    if not pd.api.types.is_numeric_dtype(cells):
        words = {cell: _FLAG_WORDS.get(normalise_name(cell)) for cell in cells.dropna().unique()}
        if None not in words.values():
            return cells.map(words).to_numpy(float)
    return parse_float_column(table, name).to_numpy()


def _find_sample_rows(
    file: GazeFile,
    table: pd.DataFrame,
    groups: list[str],
    time_s: np.ndarray,
    is_empty: np.ndarray,
    time_column: str,
) -> dict[str, np.ndarray]:
    """Return the rows of each recording, without those of events, which have no gaze and take up no time."""
    rows_by_key = {("",): np.arange(len(table), dtype=np.int32)}
    if groups:
        indices = table[groups].fillna("").groupby(groups, sort=False).indices
        keys = sorted(indices, key=lambda key: indices[key][0])
        rows_by_key = {key if isinstance(key, tuple) else (key,): indices[key] for key in keys}
    if len(rows_by_key) > MAX_RECORDINGS:
        raise InputError(f"{file.path} has more than the limit of {MAX_RECORDINGS:,} recordings by `by`.")
    rows_by_name: dict[str, np.ndarray] = {}
    has_empty_rows = is_empty.any()
    for key, all_rows in rows_by_key.items():
        rows, times_s = all_rows, time_s[all_rows] if groups else time_s
        if has_empty_rows:
            are_empty = is_empty[rows] if groups else is_empty
            if not (is_timed := np.isfinite(times_s)).all():
                rows, times_s, are_empty = rows[is_timed], times_s[is_timed], are_empty[is_timed]
            if (is_event := find_event_rows(times_s, are_empty)).any():
                rows, times_s = rows[~is_event], times_s[~is_event]
        if (is_decreasing := times_s[1:] < times_s[:-1]).any():
            raise InputError(
                f"{file.path}, line {table.index[rows[is_decreasing.argmax() + 1]]}: {time_column} "
                "decreases; sort the rows, or name the columns that tell recordings or trials apart in `by`."
            )
        if len(rows):
            rows_by_name["/".join(cell.replace("/", "\\/") for cell in key)] = rows
    if not rows_by_name:
        raise InputError(f"{file.path} holds no gaze samples.")
    if event_count := len(table) - sum(map(len, rows_by_name.values())):
        file.add_warning(
            f"{file.path}: {event_count:,} rows without gaze lie between the samples, and are read as "
            "events, not as lost gaze."
        )
    return rows_by_name
