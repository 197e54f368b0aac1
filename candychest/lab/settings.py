"""`lab.yaml`: one lab's screen, devices and storage."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from candychest_capture.camera.settings import CameraSettings
from candychest_capture.microphone.settings import MicrophoneSettings
from candychest_common.errors import InputError
from candychest_common.normalisation import normalise_name
from candychest_common.screen import Screen
from candychest_common.yaml_files import YamlModel, read_yaml
from candychest_recordings.layout import AUDIO_STREAM, normalise_external_stream_name
from candychest_tracker_drivers.registry import TrackerSettings

DEFAULT_LAB_FILE = Path("lab.yaml")
DEFAULT_SCRIPT = "standard"
MIN_SCREEN_WIDTH_MM = 100  # a lower value is in cm or inches, and would shrink every visual angle


class WindowSettings(YamlModel):
    width_px: int = Field(ge=320, le=7680)
    height_px: int = Field(ge=240, le=4320)


class ScreenSettings(YamlModel):
    display: int = Field(0, ge=0)
    window: WindowSettings | None = None  # None for full screen
    width_mm: float = Field(Screen.width_mm, ge=50, le=5000)  # of the displayed area
    distance_mm: float = Field(Screen.distance_mm, ge=200, le=5000)

    @model_validator(mode="after")
    def _validate_width(self) -> Self:
        if self.width_mm < MIN_SCREEN_WIDTH_MM and not self.window:
            raise ValueError(
                f"'width_mm' is {self.width_mm:g}, too small for a screen; give it in millimetres, not cm"
            )
        return self

    @property
    def window_px(self) -> tuple[int, int] | None:
        return (self.window.width_px, self.window.height_px) if self.window else None

    def to_screen(self, size_px: tuple[int, int] | None = None) -> Screen:
        """Return the screen geometry for the actual resolution `size_px`, assuming square pixels."""
        width_px, height_px = size_px or self.window_px or (Screen.width_px, Screen.height_px)
        return Screen(
            width_px, height_px, self.width_mm, self.width_mm * height_px / width_px, self.distance_mm
        )


class CalibrationSettings(YamlModel):
    most_error_deg: float = Field(2.0, gt=0, le=20)
    most_data_loss: float = Field(0.5, gt=0, le=1)


class LabLslSettings(YamlModel):
    share: bool = False
    peers: tuple[Annotated[str, Field(pattern=r"^[\w.-]+$")], ...] = ()
    record: tuple[Annotated[str, Field(pattern=r"^[^']+$")], ...] = ()

    @model_validator(mode="after")
    def _validate_unique_streams(self) -> Self:
        if len(set(map(normalise_external_stream_name, self.record))) < len(self.record):
            raise ValueError("two names under 'record' would be stored as one stream; give each only once")
        return self


class StorageSettings(YamlModel):
    folder: Path = Path("sessions")  # the console's output directory
    group: str | None = None
    keep_free_mb: float = Field(200, ge=0)


class LabSettings(YamlModel):
    screen: ScreenSettings = ScreenSettings()
    camera: CameraSettings = CameraSettings()
    microphone: MicrophoneSettings = MicrophoneSettings()
    tracker: TrackerSettings = TrackerSettings()
    calibration: CalibrationSettings = CalibrationSettings()
    when_device_lost: Literal["pause", "continue"] = "pause"
    script: str | None = None  # a shipped script's name or a file; None for `DEFAULT_SCRIPT`
    language: str | None = None  # overrides the script's language
    volume: float = Field(1.0, gt=0, le=1)
    lsl: LabLslSettings = LabLslSettings()
    storage: StorageSettings = StorageSettings()

    @model_validator(mode="before")
    @classmethod
    def _expand_short_forms(cls, raw_values: object) -> object:
        """Expand `camera: none`, `microphone: default` and `tracker: gazepoint`, and drop empty sections."""
        if not isinstance(raw_values, dict):
            return raw_values
        shorthand_keys = {"camera": "device", "microphone": "device", "tracker": "driver"}
        return {
            key: {shorthand_keys[normalise_name(key)]: value}
            if normalise_name(key) in shorthand_keys and not isinstance(value, dict | YamlModel)
            else value
            for key, value in raw_values.items()
            if value is not None
        }

    @model_validator(mode="after")
    def _validate_audio_stream_name(self) -> Self:
        if self.microphone.is_enabled and AUDIO_STREAM in map(
            normalise_external_stream_name, self.lsl.record
        ):
            raise ValueError(
                f"a stream under 'lsl: record' cannot be named '{AUDIO_STREAM}' while the microphone is on"
            )
        return self

    @model_validator(mode="after")
    def _validate_webcam_tracker(self) -> Self:
        if self.tracker.driver == "webcam" and self.camera.device is None:
            raise ValueError(
                "'tracker: webcam' needs a camera, but 'camera' is none; set a camera, or 'tracker: none'"
            )
        return self

    @property
    def tracker_name(self) -> str:
        """The configured driver. The default is "webcam" with a camera, and "none" without."""
        is_default = "driver" not in self.tracker.model_fields_set
        return "webcam" if is_default and self.camera.device is not None else self.tracker.driver

    @property
    def has_tracker(self) -> bool:
        """Whether a device delivers gaze samples during the session."""
        return self.tracker.driver not in ("none", "webcam")


class MeasuredDelay(YamlModel):
    """The content of the lab file's sidecar, which `check(measure_delay=True)` writes."""

    device: int | str
    delay_s: float = Field(ge=0, le=1)


def get_delay_path(lab_file: str | Path | None) -> Path:
    return Path(lab_file or DEFAULT_LAB_FILE).with_suffix(".delay.yaml")


def load_lab_settings(path: str | Path | None = None) -> LabSettings:
    """Load `path`, else `lab.yaml` in the working directory, else the defaults."""
    lab = (
        read_yaml(path or DEFAULT_LAB_FILE, LabSettings) if path or _has_default_lab_file() else LabSettings()
    )
    return resolve_lab_settings(lab, path)


def resolve_lab_settings(lab: LabSettings, path: str | Path | None) -> LabSettings:
    """Resolve relative paths against the directory of the lab file `path`, and apply its measured delay."""
    base_directory = Path(path or DEFAULT_LAB_FILE).resolve().parent
    updates: dict[str, object] = {}
    for name, section in {
        "microphone": lab.microphone,
        "tracker": lab.tracker,
        "storage": lab.storage,
    }.items():
        try:
            paths = {
                key: base_directory / value.expanduser() for key, value in section if isinstance(value, Path)
            }
        except RuntimeError:
            raise InputError(
                f"The path under '{name}' has an unknown user name after ~; write ~/ for the home directory."
            ) from None
        updates[name] = section.model_copy(update=paths)
    if lab.language and (base_directory / lab.language).is_dir():
        updates["language"] = str(base_directory / lab.language)
    if lab.script and Path(lab.script).suffix:
        updates["script"] = str(base_directory / os.path.expanduser(lab.script))  # noqa: PTH111 - never raises
    if get_delay_path(path).is_file() and "delay_s" not in lab.camera.model_fields_set:
        measured = read_yaml(get_delay_path(path), MeasuredDelay)
        if measured.device == lab.camera.device:
            updates["camera"] = lab.camera.model_copy(update={"delay_s": measured.delay_s})
    return lab.model_copy(update=updates)


def _has_default_lab_file() -> bool:
    """Return whether `lab.yaml` exists. Reject a misnamed one, as the defaults disable the tracker."""
    if DEFAULT_LAB_FILE.is_file():
        return True
    for file in Path().glob("[Ll][Aa][Bb].*"):
        if re.fullmatch(r"lab(\.ya?ml)+(\.txt)?", file.name.lower()):
            raise InputError(
                f"{file} would be ignored; rename it to {DEFAULT_LAB_FILE}, or pass it as `lab`."
            )
    return False


def format_screen(screen: Screen) -> str:
    return (
        f"{screen.width_px}×{screen.height_px} px, {screen.width_mm:g} mm wide, "
        f"at a distance of {screen.distance_mm:g} mm"
    )
