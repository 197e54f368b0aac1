"""The table of targets: the screen positions at which the person is assumed to have looked."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from candychest_common.errors import InputError, format_suggestion
from candychest_common.tables.reader import parse_float_column, read_table

MAX_TARGET_COUNT = 1000
# The eyes need time to reach a calibration target, so this much of its interval, at most half, is skipped.
SACCADE_ALLOWANCE_S = 0.8
# Frames this near to a click's interval are estimated without that click.
CLICK_EXCLUSION_MARGIN_S = 2.0


class Target(NamedTuple):
    line_number: int
    is_click: bool
    position: tuple[float, float]  # as fractions of the screen, from its top left
    frame_indices: np.ndarray  # the frames that show the person looking at it
    excluded_indices: np.ndarray  # the frames whose estimate must not use it
    starts_recalibration: bool = False  # the first target of a session's repeated calibration


def read_image_targets(path: str | Path, image_names: Sequence[str]) -> list[Target]:
    """Return the targets in `path`, whose column `source` holds members of `image_names`."""
    table = _read_target_table(path, ["source"])
    index_by_name = {name: index for index, name in enumerate(image_names)}
    targets: dict[str, Target] = {}
    for line_number, is_click, x, y, source in table[["is_click", "x", "y", "source"]].itertuples():
        name = source.replace("\\", "/").removeprefix("./")
        if name not in index_by_name:
            raise InputError(
                f"{path}, line {line_number}: there is no image '{source}'; "
                f"{format_suggestion(name, image_names)}"
            )
        if name in targets:
            raise InputError(
                f"{path}, lines {targets[name].line_number} and {line_number}: both name {name}."
            )
        indices = np.array([index_by_name[name]])
        targets[name] = Target(line_number, is_click, (x, y), indices, indices if is_click else indices[:0])
    return list(targets.values())


def read_video_targets(path: str | Path, times_s: np.ndarray) -> list[Target]:
    """Return the targets in `path`, whose columns `start_s` and `end_s` are on the clock of `times_s`."""
    table = _read_target_table(path, ["start_s", "end_s"])
    targets = []
    for line_number, is_click, x, y, start_s, end_s in table[
        ["is_click", "x", "y", "start_s", "end_s"]
    ].itertuples():
        if end_s <= start_s:
            raise InputError(
                f"{path}, line {line_number}: end_s ({end_s:g}) must exceed start_s ({start_s:g})."
            )
        if start_s > times_s[-1] or end_s <= times_s[0]:
            raise InputError(
                f"{path}, line {line_number}: {start_s:g} to {end_s:g} s is outside the video, which runs "
                f"from {times_s[0]:g} to {times_s[-1]:.1f} s."
            )
        targets.append(build_video_target(line_number, (x, y), (start_s, end_s), times_s, is_click=is_click))
    return targets


def build_video_target(
    line_number: int,
    position: tuple[float, float],
    span_s: tuple[float, float],
    times_s: np.ndarray,
    *,
    is_click: bool,
) -> Target:
    """Return the target that was looked at during `span_s`. `times_s` holds the frames' ascending times."""

    def find_frames(start_s: float, end_s: float) -> np.ndarray:
        return np.arange(*np.searchsorted(times_s, [start_s, end_s]))

    start_s, end_s = span_s
    if is_click:
        nearby_indices = find_frames(start_s - CLICK_EXCLUSION_MARGIN_S, end_s + CLICK_EXCLUSION_MARGIN_S)
        return Target(line_number, is_click, position, find_frames(start_s, end_s), nearby_indices)
    indices = find_frames(start_s + min(SACCADE_ALLOWANCE_S, (end_s - start_s) / 2), end_s)
    return Target(line_number, is_click, position, indices, indices[:0])


def _read_target_table(path: str | Path, frame_columns: Sequence[str]) -> pd.DataFrame:
    columns, text_columns = ["kind", "x", "y", *frame_columns], ["kind", "source"]
    table = read_table(path, required_columns=columns, text_columns=text_columns)[columns].copy()
    if len(table) > MAX_TARGET_COUNT:
        raise InputError(f"{path} has {len(table):,} targets, more than the limit of {MAX_TARGET_COUNT:,}.")

    def validate_column(column: str, is_valid: pd.Series, requirement: str) -> None:
        if not is_valid.all():
            line_number = is_valid.idxmin()
            value = table[column][line_number]
            description = "empty" if pd.isna(value) else f"'{value}'"
            raise InputError(
                f"{path}, line {line_number}: {column} must be {requirement}, not {description}."
            )

    for column in columns:
        if column in text_columns:
            validate_column(column, table[column].notna(), "given")
        else:
            table[column] = parse_float_column(table, column)
            validate_column(column, table[column].abs() < np.inf, "a finite number")
    kinds = table["kind"].str.lower()
    validate_column("kind", kinds.isin(["calibration", "click"]), "calibration or click")
    for column in ("x", "y"):
        validate_column(column, table[column].between(0, 1), "a fraction of the screen from 0 to 1")
    return table.assign(is_click=kinds == "click")
