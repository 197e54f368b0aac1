"""Lookup of built-in and plug-in drivers by name. Each driver's module is imported only when it is used.

A plug-in subclasses `tracker.Tracker`, or `wire.WireTracker`, which adds the link and the time mapping, as
`drivers/smi.py` does. It reads `self.screen` at each use or overrides `set_screen`, since the screen changes
when the child's window opens.

    class AcmeSettings(TrackerSettings):
        serial_number: str

    class Acme(Tracker):
        settings_type = AcmeSettings

        def receive(self, timeout_s: float) -> list[GazeSample]: ...

Its pyproject.toml registers it:

    [project.entry-points."candychest.trackers"]
    acme = "acme_tracker:Acme"
"""

from importlib.metadata import EntryPoint, entry_points

from pydantic_core import PydanticCustomError

from candychest_common.errors import format_suggestion
from candychest_common.normalisation import normalise_name

ENTRY_POINT_GROUP = "candychest.trackers"
BUILTIN_DRIVERS = {
    "none": "none:NoTracker",
    "webcam": "none:NoTracker",  # gaze is computed from the video, after the session
    "tobii": "tobii:Tobii",
    "eyelink": "eyelink:EyeLink",
    "eyefollower": "eyefollower:EyeFollower",
    "gazepoint": "gazepoint:Gazepoint",
    "iscan": "iscan:Iscan",
    "smi": "smi:Smi",
    "lsl": "lsl:LslTracker",
    "file": "file:FileTracker",
}


def find_driver_entry_point(name: str) -> EntryPoint:
    """Return the entry point of the driver `name`, or raise a validation error for the key `driver`."""
    if name in BUILTIN_DRIVERS:
        return EntryPoint(name, f"{__package__}.drivers.{BUILTIN_DRIVERS[name]}", ENTRY_POINT_GROUP)
    plugins = {normalise_name(entry.name): entry for entry in entry_points(group=ENTRY_POINT_GROUP)}
    if name not in plugins:
        message = f"'{name}' is not known; {format_suggestion(name, [*BUILTIN_DRIVERS, *plugins])}"
        raise PydanticCustomError("key", "{key} {problem}", {"key": "driver", "problem": message})
    return plugins[name]
