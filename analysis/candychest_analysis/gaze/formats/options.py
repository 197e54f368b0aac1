"""The options that say how to read a gaze file that does not describe itself."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypedDict

import numpy as np

from candychest_analysis.gaze.formats.normalisation import ORIGINS, UNITS
from candychest_analysis.gaze.formats.recording import EYE_PREFIXES, GazeFile, ScreenGeometry
from candychest_common.errors import InputError, format_list
from candychest_common.normalisation import normalise_name
from candychest_common.options import validate_choice
from candychest_common.screen import Screen, SizeOption

SECONDS_PER_TIME_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6}
MIN_CONFIDENCE = 0.6  # Pupil Labs' advice


class GazeFileOptions(TypedDict, total=False):
    """The keyword arguments that `gaze` and `import_session` share. All default to None."""

    screen_px: SizeOption | None
    screen_mm: SizeOption | None
    distance_mm: float | None
    time_column: str | None
    time_unit: str | None
    x_column: str | None
    y_column: str | None
    valid_column: str | None
    units: str | None
    origin: str | None
    by: str | Sequence[str] | None
    gaze_map: str | None
    gaze_stream: str | None


@dataclass
class GazeReadOptions:
    """The validated `GazeFileOptions`. `default_screen` fills what neither they nor the file give."""

    geometry: ScreenGeometry = field(default_factory=ScreenGeometry)
    default_screen: Screen | None = None
    time_column: str | None = None
    time_unit: str | None = None
    x_column: str | None = None
    y_column: str | None = None
    valid_column: str | None = None
    units: str | None = None
    origin: str | None = None
    by: str | Sequence[str] | None = None
    gaze_map: str | None = None
    gaze_stream: str | None = None

    def __post_init__(self) -> None:
        if self.time_unit is not None:
            self.time_unit = normalise_name(self.time_unit).replace("μ", "u")
            validate_choice("time_unit", self.time_unit, SECONDS_PER_TIME_UNIT)
        if self.units is not None:
            self.units = normalise_name(self.units)
            validate_choice("units", self.units, UNITS)
        if self.origin is not None:
            self.origin = normalise_name(self.origin).replace("_", "-").replace("center", "centre")
            validate_choice("origin", self.origin, ORIGINS)
        elif self.units in ("deg", "height", "norm"):
            self.origin = "centre"

    @classmethod
    def from_file_options(cls, file_options: GazeFileOptions, default_screen: Screen | None = None) -> Self:
        options: dict[str, Any] = dict(file_options)
        geometry = ScreenGeometry(*(options.pop(name, None) for name in ScreenGeometry._fields))
        return cls(geometry, default_screen, **options)

    @property
    def group_columns(self) -> list[str]:
        names = self.by.split(",") if isinstance(self.by, str) else self.by or ()
        return list(dict.fromkeys(name.strip() for name in names if name.strip()))

    def get_position_columns(self) -> dict[str, str]:
        """Return the source column of each position field. Two names with a comma are the two eyes."""
        x_names, y_names = (self.x_column or "x_px").split(","), (self.y_column or "y_px").split(",")
        if len(x_names) != len(y_names) or len(x_names) > 2:
            raise InputError(
                "`x_column` and `y_column` must each be one name, or the left and right eye's two."
            )
        prefixes = EYE_PREFIXES if len(x_names) == 2 else ("",)
        return {
            f"{prefix}{axis}_px": name.strip()
            for axis, names in (("x", x_names), ("y", y_names))
            for prefix, name in zip(prefixes, names, strict=True)
        }

    def get_validity_columns(self) -> dict[str, str]:
        """Return the validity column of each eye's prefix, or of "" for all positions."""
        names = [name.strip() for name in self.valid_column.split(",")] if self.valid_column else []
        if len(names) > len(self.get_position_columns()) // 2:
            raise InputError("`valid_column` must be one name, or two if `x_column` names both eyes.")
        return dict(zip(EYE_PREFIXES if len(names) == 2 else ("",), names, strict=False))

    def reject_options(self, file: GazeFile, names: Sequence[str]) -> None:
        if given := [f"`{name}`" for name in names if getattr(self, name)]:
            raise InputError(f"{file.path} has the format {file.format}, so leave out {format_list(given)}.")


def apply_validity(
    file: GazeFile, samples: dict[str, np.ndarray], prefix: str, flags: np.ndarray, name: str
) -> None:
    """Set the positions of the eye `prefix`, or all for "", to NaN where the numeric `flags` say lost."""
    codes = set(np.unique(flags[~np.isnan(flags)]).tolist())
    if codes <= {0, 1}:
        is_valid = flags == 1
    elif codes <= {0, 1, 2, 3, 4} and 4 in codes:
        is_valid = flags <= 1
        file.add_warning(
            f"{file.path}: '{name}' is read as Tobii's validity codes, in which 0 and 1 are valid."
        )
    elif min(codes) >= 0 and max(codes) <= 1:
        is_valid = flags >= MIN_CONFIDENCE
        file.add_warning(f"{file.path}: '{name}' is read as a confidence, and valid from {MIN_CONFIDENCE}.")
    else:
        raise InputError(
            f"{file.path}: '{name}' must hold 1 or 0, true or false, a confidence from 0 to 1, or Tobii's "
            f"codes 0 to 4, but has {format_list(sorted(codes), 5)}."
        )
    fields = [field for field in samples if field.startswith(prefix) and field.endswith("_px")]
    has_position = ~np.isnan(samples[fields[0]])
    if (
        (has_position & ~is_valid).any()
        and (is_valid & ~has_position).any()
        and not (has_position & is_valid).any()
    ):
        raise InputError(f"{file.path}: '{name}' is 1 only where there is no gaze, but 1 must mean valid.")
    if has_position.any() and not is_valid.any():
        file.add_warning(f"{file.path}: '{name}' marks every sample as lost; 1 must mean valid.")
    for field_name in fields:
        samples[field_name] = np.where(is_valid, samples[field_name], np.nan)
