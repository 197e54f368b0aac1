"""The forms of the settings page. Each reads and updates its keys of the lab file's values."""

from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Literal, get_args, get_origin, override

import yaml
from pydantic.fields import FieldInfo
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QWidget

from candychest.lab.devices import DeviceList
from candychest.lab.settings import LabSettings
from candychest.ui.console.lab_file import LabValues
from candychest.ui.console.views.fields import (
    ComboField,
    Field,
    NumberField,
    PathField,
    TextField,
    add_form_rows,
    create_form,
)
from candychest_common.errors import InputError
from candychest_tracker_drivers.entry_points import BUILTIN_DRIVERS, find_driver_entry_point

_DEFAULTS = LabSettings()
TRACKER_CHOICES = {"The webcam, if there is a camera": None} | {
    {"none": "None: record no gaze", "webcam": "The webcam"}.get(name, name): name for name in BUILTIN_DRIVERS
}
PLAUSIBLE_WIDTHS_MM = range(200, 1000)  # projectors and televisions report arbitrary sizes
# A display of a laptop's width gets a distance at which a child reaches the touchpad.
LAPTOP_WIDTHS_MM, LAPTOP_DISTANCE_MM = range(200, 400), 500
WINDOW_SIZES = {
    "Full screen": None,
    "Window of 1280 × 720, without an eye tracker": {"width_px": 1280, "height_px": 720},
}


class SettingsSection(QWidget):
    """`fields` maps a dotted key of the lab file to a label and a field. An empty field removes its key."""

    def __init__(self, fields: Mapping[str, tuple[str, Field]]) -> None:
        super().__init__()
        self.fields = {key: field for key, (_, field) in fields.items()}
        self.form = create_form(dict(fields.values()))
        self.form.setContentsMargins(0, 0, 0, 0)
        self.setLayout(self.form)

    def load_values(self, values: LabValues) -> None:
        for key, field in self.fields.items():
            section, _, name = key.rpartition(".")
            value = (values.get(section, {}) if section else values).get(name)
            if value is None and isinstance(field, ComboField):
                field.setCurrentIndex(0)  # the first item is the default
            else:
                field.set_value(value)

    def update_values(self, values: LabValues) -> None:
        for key, field in self.fields.items():
            section, _, name = key.rpartition(".")
            mapping = values.setdefault(section, {}) if section else values
            mapping[name] = field.get_value()
            if mapping[name] is None:
                del mapping[name]
            if section and not mapping:
                del values[section]


def create_storage_section() -> SettingsSection:
    directory = PathField("directory", editor=TextField("'sessions', beside the settings file"))
    free_space = NumberField(float, f"{_DEFAULTS.storage.keep_free_mb:g}")
    return SettingsSection(
        {
            "storage.folder": ("Sessions directory", directory),
            "storage.keep_free_mb": ("Keep free (MB)", free_space),
        }
    )


class ScreenSection(SettingsSection):
    def __init__(self) -> None:
        screens = QGuiApplication.screens()
        self._reported_widths_mm = [round(screen.physicalSize().width()) for screen in screens]
        self._display = ComboField(
            {
                f"{index}: {screen.name() or 'display'}, "
                f"{screen.size().width() * screen.devicePixelRatio():.0f} px "
                f"and about {self._reported_widths_mm[index]} mm wide": index
                for index, screen in enumerate(screens)
            }
        )
        self._width = NumberField(float, f"measure it; {_DEFAULTS.screen.width_mm:g} if empty")
        self._distance = NumberField(float, f"measure it; {_DEFAULTS.screen.distance_mm:g} if empty")
        super().__init__(
            {
                "screen.display": ("Child's display", self._display),
                "screen.window": ("Size", ComboField(WINDOW_SIZES)),
                "screen.width_mm": ("Image width (mm)", self._width),
                "screen.distance_mm": ("Eyes to screen (mm)", self._distance),
            }
        )

    def suggest_values(self) -> None:
        """Select the second display, if any, and suggest its width and distance until they are typed."""
        self._display.setCurrentIndex(min(1, self._display.count() - 1))
        self._display.activated.connect(self._suggest_geometry)
        self._suggest_geometry()

    def _suggest_geometry(self) -> None:
        width_mm = self._reported_widths_mm[self._display.currentIndex()]
        if not self._distance.isModified():
            self._distance.set_value(LAPTOP_DISTANCE_MM if width_mm in LAPTOP_WIDTHS_MM else None)
        if not self._width.isModified():
            self._width.set_value(width_mm if width_mm in PLAUSIBLE_WIDTHS_MM else None)


def create_sound_section() -> SettingsSection:
    directories = (files("candychest_scenes") / "languages").iterdir()
    languages = {"The script's": None} | {each.name: each.name for each in directories if each.is_dir()}
    volumes = {f"{percent}%": percent / 100 for percent in range(100, 0, -10)}
    return SettingsSection(
        {
            "language": ("Language", PathField("directory", editor=ComboField(languages, editable=True))),
            "volume": ("Volume", ComboField(volumes)),
        }
    )


class DeviceSection(SettingsSection):
    """Camera, microphone and tracker. The tracker's fields come from its driver's settings class."""

    def __init__(self) -> None:
        self._camera = ComboField({"The first camera": 0, "None": "none"}, editable=True)
        self._microphone = ComboField({"None": "none", "The system's default": "default"})
        self._driver = ComboField(TRACKER_CHOICES)
        on_loss = ComboField({"Pause the game": "pause", "Continue": "continue"})
        super().__init__(
            {
                "camera.device": ("Camera", self._camera),
                "microphone.device": ("Microphone", self._microphone),
                "when_device_lost": ("If a device is lost", on_loss),
                "tracker.driver": ("Eye tracker", self._driver),
            }
        )
        self._driver_fields: dict[str, Field] = {}
        self._driver.changed.connect(self._create_driver_fields)

    def add_devices(self, devices: DeviceList) -> None:
        self._camera.add_choices({each["device"]: each["device"] for each in devices["cameras"]})
        self._microphone.add_choices({each["name"]: each["device"] for each in devices["microphones"]})

    @override
    def load_values(self, values: LabValues) -> None:
        super().load_values(values)
        for name, field in self._driver_fields.items():
            value = values.get("tracker", {}).get(name)
            if isinstance(value, list | dict):
                value = yaml.safe_dump(value, default_flow_style=True, width=10_000).strip()
            field.set_value(value)

    @override
    def update_values(self, values: LabValues) -> None:
        values["tracker"] = {
            name: _parse_collection(field.accessibleName(), value)
            for name, field in self._driver_fields.items()
            if (value := field.get_value()) is not None
        }
        super().update_values(values)

    def _create_driver_fields(self) -> None:
        for field in self._driver_fields.values():
            self.form.removeRow(field)
        driver = self._driver.get_value()
        model_fields = (
            {}
            if driver in (None, "none", "webcam")
            else find_driver_entry_point(driver).load().settings_type.model_fields
        )
        self._driver_fields = {
            name: _create_field(info) for name, info in model_fields.items() if name != "driver"
        }
        add_form_rows(self.form, self._driver_fields)


def _create_field(info: FieldInfo) -> Field:
    default_text = (
        "required" if info.is_required() else "optional" if info.default is None else str(info.default)
    )
    for annotation in (info.annotation, *get_args(info.annotation)):
        if annotation is bool or get_origin(annotation) is Literal:
            choices = (
                {"yes": True, "no": False}
                if annotation is bool
                else {str(v): v for v in get_args(annotation)}
            )
            return ComboField({f"({default_text})": None} | choices)
        if annotation is Path:
            return PathField("open", editor=TextField(default_text))
    return TextField(default_text)


def _parse_collection(label: str, value: object) -> object:
    """Parse text in brackets or braces as YAML. The settings' own validation converts all other text."""
    if not (isinstance(value, str) and value.startswith(("[", "{"))):
        return value
    try:
        return yaml.safe_load(value)
    except yaml.YAMLError:
        raise InputError(f"“{label}” has unmatched brackets or quotes: {value}") from None
