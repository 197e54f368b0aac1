"""From the rows of a maker's table to recordings with messages and trials."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl

from candychest_analysis.gaze.formats.normalisation import MAX_REORDERING_S, average_eyes
from candychest_analysis.gaze.formats.recording import (
    EYE_PREFIXES,
    GazeFile,
    GazeRecording,
    Message,
    Samples,
    Trial,
    validate_counts,
)
from candychest_common.errors import InputError
from candychest_common.samples import GazeSample

MAX_RECORDINGS = 10_000


def validate_gaze_columns(file: GazeFile, columns: dict[str, int], advice: str) -> None:
    """Raise InputError unless `columns` has the time, and x and y of the gaze or of an eye."""
    pairs = [(f"{prefix}x_px" in columns) + (f"{prefix}y_px" in columns) for prefix in ("", *EYE_PREFIXES)]
    if "time" not in columns or 2 not in pairs or 1 in pairs:
        raise InputError(
            f"{file.path} has the format {file.format}, but no timed gaze on a screen; {advice}."
        )


def split_recordings(file: GazeFile, rows: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    """Yield the name and the rows of each value of the columns `participant` and `recording`."""
    keys = [name for name in ("participant", "recording") if name in rows.columns]
    is_first = pl.any_horizontal(
        pl.int_range(pl.len()) == 0, *(pl.col(key).ne_missing(pl.col(key).shift()) for key in keys)
    )
    key_rows = rows.select(keys).filter(is_first).unique(maintain_order=True).rows() if keys else [()]
    if len(key_rows) > MAX_RECORDINGS:
        raise InputError(f"{file.path} has more than the limit of {MAX_RECORDINGS:,} recordings.")
    groups = rows.partition_by(keys, as_dict=True) if len(key_rows) > 1 else {key_rows[0]: rows}
    for key, group in groups.items():
        if group["is_sample"].any():
            yield "/".join(filter(None, key)), group


def get_eye_fields(prefix: str) -> tuple[str, ...]:
    """Return the fields of the eye `prefix`. "" means the combined gaze."""
    return tuple(prefix + name for name in ("x_px", "y_px", "pupil_mm", "distance_mm"))


def add_messages(rows: pl.DataFrame, names: list[str], is_message: pl.Expr | None = None) -> pl.DataFrame:
    """Add `message`: the non-empty cells of `names` joined by spaces where `is_message`, and else null."""
    if not (names := [name for name in names if name in rows.columns]):
        return rows
    has_text = pl.any_horizontal(pl.col(names).is_not_null())
    indices = rows.select(pl.arg_where(has_text if is_message is None else has_text & is_message)).to_series()
    cells = pl.col(names).cast(pl.String).str.strip_prefix("# Message:").str.strip_chars()
    joined = pl.concat_str(pl.when(~cells.is_in(["", "-"])).then(cells), separator=" ", ignore_nulls=True)
    texts = rows.select(names)[indices].select(joined.replace("", None).cast(pl.Categorical)).to_series()
    return rows.with_columns(message=texts.clear(len(rows)).scatter(indices, texts))


def build_recordings(file: GazeFile, name: str, rows: pl.DataFrame) -> list[GazeRecording]:
    """Build the recording of `rows`, or one for each trial if the trials have clocks of their own.

    `rows` has `time_s`, `is_sample`, fields of `GazeSample` or each eye's `distance_mm`, and optionally
    `message`, and `trial` and `stimulus`, which are constant during a trial.
    """
    labels = [label for label in ("trial", "stimulus") if label in rows.columns]
    if not labels:
        return [_build_recording(file, name, rows, [])]
    sample_rows = rows.select("time_s", *labels).filter(rows["is_sample"])
    is_start = pl.any_horizontal(pl.col(labels).ne_missing(pl.col(labels).shift())) | (
        pl.int_range(pl.len()) == 0
    )
    starts = sample_rows.select(is_start).to_series().arg_true().to_numpy().astype(np.int64)
    validate_counts(file.path, message_count=len(starts))
    time_s = sample_rows["time_s"].to_numpy()
    starts_s, ends_s = time_s[starts], time_s[np.append(starts[1:], len(time_s)) - 1]
    trials = [
        Trial(start_s, end_s, cells.get("stimulus") or cells.get("trial") or "", {})
        for start_s, end_s, cells in zip(
            starts_s.tolist(), ends_s.tolist(), sample_rows[starts].iter_rows(named=True), strict=True
        )
    ]
    if (starts_s[1:] > ends_s[:-1] - MAX_REORDERING_S).all():
        return [_build_recording(file, name, rows, trials)]
    if len(trials) > MAX_RECORDINGS:
        raise InputError(f"{file.path} has more than the limit of {MAX_RECORDINGS:,} recordings.")
    bounds = [0, *rows["is_sample"].arg_true().gather(starts[1:]), len(rows)]
    parts, order = [rows[start:stop] for start, stop in pairwise(bounds)], np.argsort(starts_s)
    if (starts_s[order][1:] >= ends_s[order][:-1]).all():  # one clock, but exported by stimulus
        sorted_rows = pl.concat(parts[index] for index in order)
        return [_build_recording(file, name, sorted_rows, [trials[index] for index in order])]
    return [
        _build_recording(file, f"{name}/{number}".lstrip("/"), part, [trial])
        for number, (part, trial) in enumerate(zip(parts, trials, strict=True), 1)
    ]


def compute_median_distance_mm(samples: Samples) -> float | None:
    distances_mm = samples.get("distance_mm", np.zeros(0))
    distances_mm = distances_mm[:: len(distances_mm) // 100_000 + 1]
    distances_mm = distances_mm[distances_mm > 0]
    return round(float(np.median(distances_mm)), 1) if len(distances_mm) else None


def _build_recording(file: GazeFile, name: str, rows: pl.DataFrame, trials: list[Trial]) -> GazeRecording:
    is_sample = rows["is_sample"].to_numpy()
    selection = slice(None) if is_sample.all() else is_sample
    samples = {
        field: rows[field].to_numpy()[selection] for field in GazeSample._fields if field in rows.columns
    }
    names = [f"{prefix}distance_mm" for prefix in EYE_PREFIXES]
    if eyes := [rows[name].to_numpy()[selection] for name in names if name in rows.columns]:
        samples["distance_mm"] = average_eyes([np.where(values > 0, values, np.nan) for values in eyes])
    messages = []
    if "message" in rows.columns:
        message_rows = rows.select("time_s", "message").drop_nulls()
        validate_counts(file.path, message_count=len(message_rows))
        messages = [Message(*row) for row in message_rows.iter_rows()]
    return GazeRecording(
        samples,
        name,
        messages=messages,
        trials=[trial for trial in trials if trial.name],
        break_times_s=[trial.start_s for trial in trials],
    )
