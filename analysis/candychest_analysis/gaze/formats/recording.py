"""What every reader returns: recordings with samples, messages, trials and what is known of the screen."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from candychest_common.errors import InputError, format_list
from candychest_common.markers import Marker
from candychest_common.screen import Screen, SizeOption, parse_screen

MAX_SAMPLES = 40_000_000  # 11 hours at 1,000 Hz; a session's gaze array holds no more
MAX_MESSAGES = 500_000
MESSAGE_KIND, AOI_KIND = "imported", "aoi"  # the kinds of their markers in a session
TABLE_FORMAT, XDF_FORMAT = "table", "XDF"
EYE_PREFIXES = ("left_", "right_")

# `time_s`, and any other fields of `GazeSample`, or `left_pupil_au` and `right_pupil_au` in arbitrary units.
type Samples = dict[str, np.ndarray]


class Message(NamedTuple):
    time_s: float
    text: str


class Trial(NamedTuple):
    start_s: float
    end_s: float
    name: str
    variables: dict[str, str]


class ScreenGeometry(NamedTuple):
    """The parts of a `Screen` that a file or the options give, under the options' names."""

    screen_px: SizeOption | None = None
    screen_mm: SizeOption | None = None
    distance_mm: float | None = None


@dataclass
class GazeRecording:
    """One participant's samples on one clock.

    Positions are in `units` from `origin`, despite their names, until `normalise_recording` converts them.
    """

    samples: Samples
    name: str = ""
    units: str | None = "px"  # None if the file does not say
    origin: str = "top-left"
    geometry: ScreenGeometry = field(default_factory=ScreenGeometry)
    messages: list[Message] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    markers: list[Marker] = field(default_factory=list)  # AOIs and calibration validations
    # A gap in the samples that holds one of these times is a pause of the recording, not lost gaze.
    break_times_s: list[float] = field(default_factory=list)
    screen: Screen = field(default_factory=Screen)  # set with the conversion
    row_indices: np.ndarray | None = None  # each sample's row, if the file is a generic table


@dataclass
class GazeFile:
    path: Path
    format: str
    recordings: list[GazeRecording] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    is_complete: bool = True

    def add_warning(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def report_damage(self, message: str) -> None:
        self.is_complete = False
        self.add_warning(message)


def validate_counts(path: Path, *, sample_count: int = 0, message_count: int = 0) -> None:
    if sample_count > MAX_SAMPLES:
        raise InputError(f"{path} has more than the limit of {MAX_SAMPLES:,} samples.")
    if message_count > MAX_MESSAGES:
        raise InputError(f"{path} has more than the limit of {MAX_MESSAGES:,} messages.")


def resolve_screen(
    file: GazeFile, stored: ScreenGeometry, given: ScreenGeometry, default: Screen | None
) -> Screen:
    """Return the screen from the `given` options, else from what the file has `stored`, else `default`."""
    fallback = default or Screen()
    defaults = ScreenGeometry(
        (fallback.width_px, fallback.height_px), (fallback.width_mm, fallback.height_mm), fallback.distance_mm
    )._asdict()
    usable = {name: value for name, value in stored._asdict().items() if _is_usable(defaults, name, value)}
    known = usable | {name: value for name, value in given._asdict().items() if value is not None}
    screen = parse_screen(**defaults | known)
    if missing_names := format_list(f"`{name}`" for name in defaults if name not in known):
        if default is None:
            raise InputError(f"{file.path} does not describe the screen in full; give {missing_names}.")
        if file.format not in (TABLE_FORMAT, XDF_FORMAT):  # these never describe it, hence the defaults
            file.add_warning(
                f"{file.path} does not describe the screen in full, so {screen.width_px}x{screen.height_px} "
                f"px and {screen.width_mm:.0f}x{screen.height_mm:.0f} mm at {screen.distance_mm:.0f} mm are "
                f"assumed; give {missing_names} if that is wrong."
            )
    if "screen_px" in usable and tuple(usable["screen_px"]) != (screen.width_px, screen.height_px):
        file.add_warning(
            "{} gives a screen of {:g}x{:g} px, but `screen_px` is used.".format(
                file.path, *usable["screen_px"]
            )
        )
    return screen


def _is_usable(defaults: dict[str, SizeOption | float], name: str, value: object) -> bool:
    """Return whether a stored `value` is valid. Trackers write zeros for what was never configured."""
    if value is None:
        return False
    try:
        parse_screen(**defaults | {name: value})  # type: ignore[arg-type]
    except InputError:
        return False
    return True
