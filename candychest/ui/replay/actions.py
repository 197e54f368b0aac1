"""The window's actions. One table defines the menus, the shortcuts and the list of keys."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

from candychest.ui.replay.controller import ReplayController
from candychest.ui.replay.theme import OVERLAY_COLOURS
from candychest.ui.replay.timeline import Timeline
from candychest_recordings.annotations import Annotation

TOGGLE_KEYS = {name: str(index + 1) for index, name in enumerate((*OVERLAY_COLOURS, "face"))} | {"sound": "M"}
MOUSE_HELP = (
    "Timeline\n    Drag: scrub\n    Shift+drag, right drag: select a span\n"
    "    Double click: select a scene or trial, or edit an annotation\n"
    "    Wheel: zoom\n    Shift+wheel: scroll"
)


class ActionSpec(NamedTuple):
    label: str
    keys: str  # separated by spaces
    run: Callable[[], object]
    auto_repeat: bool = False


class ActionTarget(Protocol):
    controller: ReplayController
    timeline: Timeline

    def open_export_dialog(self) -> None: ...
    def open_annotation_dialog(self, annotation: Annotation) -> None: ...
    def edit_annotation(self) -> None: ...
    def show_keys(self) -> None: ...
    def close(self) -> bool: ...


def create_action_specs(window: ActionTarget) -> dict[str, list[ActionSpec]]:
    """Return the actions of each menu."""
    controller, playhead, timeline = window.controller, window.controller.playhead, window.timeline

    def create_pair(noun: str, keys: tuple[str, str], run: Callable[[int], object]) -> list[ActionSpec]:
        return [
            ActionSpec(f"Previous {noun}", keys[0], partial(run, -1), auto_repeat=True),
            ActionSpec(f"Next {noun}", keys[1], partial(run, 1), auto_repeat=True),
        ]

    return {
        "&File": [
            ActionSpec("Export video…", "Ctrl+E", window.open_export_dialog),
            ActionSpec("Close", "Ctrl+Q Ctrl+W", window.close),
        ],
        "&Play": [
            ActionSpec("Play or pause", "Space K", playhead.toggle_playback),
            ActionSpec("Play backwards", "J", partial(playhead.shuttle, -1)),
            ActionSpec("Play forwards", "L", partial(playhead.shuttle, 1)),
            ActionSpec("Slower", "[", partial(playhead.change_speed, -1)),
            ActionSpec("Faster", "]", partial(playhead.change_speed, 1)),
            ActionSpec("Repeat the selection", "R", controller.toggle_loop),
        ],
        "&Go": [
            *create_pair("game frame", ("Left", "Right"), controller.step_frame),
            *create_pair("camera frame", (",", "."), partial(controller.step_frame, camera=True)),
            *create_pair("second", ("Shift+Left", "Shift+Right"), controller.seek_relative),
            *create_pair("trial", ("Up", "Down"), partial(controller.seek_to_item, "trial")),
            *create_pair("scene", ("PgUp", "PgDown"), partial(controller.seek_to_item, "scene")),
            *create_pair("error", ("Shift+E", "E"), partial(controller.seek_to_item, "error")),
            *create_pair("annotation", ("Shift+A", "A"), partial(controller.seek_to_item, "annotation")),
            ActionSpec("Start", "Home", partial(playhead.seek, 0.0)),
            ActionSpec("End", "End", partial(playhead.seek, playhead.duration_s)),
        ],
        "&View": [
            *(
                ActionSpec(name.capitalize(), key, partial(controller.toggle_layer, name))
                for name, key in TOGGLE_KEYS.items()
            ),
            ActionSpec("Swap the game and the face", "F", controller.swap_views),
            ActionSpec("Zoom in", "+ =", partial(timeline.zoom, 1.5), auto_repeat=True),
            ActionSpec("Zoom out", "-", partial(timeline.zoom, 1 / 1.5), auto_repeat=True),
            ActionSpec("Zoom to the selection", "Z", timeline.zoom_to_selection),
        ],
        "&Annotate": [
            ActionSpec("Start the selection", "I", playhead.set_selection_start),
            ActionSpec("End the selection", "O", playhead.set_selection_end),
            ActionSpec("Select nothing", "Esc", controller.clear_selection),
            ActionSpec(
                "Annotate…", "N", lambda: window.open_annotation_dialog(controller.create_annotation())
            ),
            ActionSpec("Leave out of analysis", "X", controller.exclude_selection),
            ActionSpec("Edit…", "Return Enter", window.edit_annotation),
            ActionSpec("Remove", "Del Backspace", controller.remove_selected_annotation),
            ActionSpec("Undo", "Ctrl+Z", controller.undo),
            ActionSpec("Redo", "Ctrl+Shift+Z", controller.redo),
        ],
        "&Help": [ActionSpec("Keys", "? F1", window.show_keys)],
    }
