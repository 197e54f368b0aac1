"""Short-lived work for child processes, which keeps pandas, pygame and OpenCV out of the console's."""

import logging
import time
from importlib.resources import files
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import candychest

if TYPE_CHECKING:
    from candychest.lab.settings import LabSettings

MAX_LOGGED_WARNINGS = 10_000
TEST_IMAGE_DURATION_S = 4.0


class ApiResponse(NamedTuple):
    result: dict[str, Any]
    logged_warnings: list[str]  # what the command line would print on stderr


class GroupLabels(NamedTuple):
    column: str
    groups: dict[str, str]  # by participant ID, as the sessions spell it
    warnings: list[str]


def call_api(function_name: str, /, *arguments: object, **options: object) -> ApiResponse:
    """Call the function `function_name` of `candychest`."""
    handler = BufferingHandler(MAX_LOGGED_WARNINGS)
    logging.getLogger().addHandler(handler)
    result = getattr(candychest, function_name)(*arguments, **options)
    return ApiResponse(result, [record.getMessage() for record in handler.buffer])


def read_group_labels(path: Path, column: str | None, participant_ids: list[str]) -> GroupLabels:
    """Return each participant's group, with IDs matched as `risk_fit` and `study_compare` match them."""
    from candychest_analysis.tables.labels import read_label_table
    from candychest_analysis.tables.participants import match_participant_ids
    from candychest_common.participant_ids import get_id_key

    column = column or read_label_table(path, subject=None).find_group_column()
    table = read_label_table(path, subject=None, text_columns=[column])
    values = table.get_participant_values(column).dropna()
    matches = match_participant_ids(participant_ids, table.ids, ids_from_table=False)
    groups = {
        participant_id: str(values[key])
        for participant_id in participant_ids
        if (key := matches.keys.get(get_id_key(participant_id))) in values
    }
    return GroupLabels(column, groups, matches.warnings)


def play_test_sound(asset: str, sound: bytes, volume: float) -> None:
    import pygame

    from candychest_common.markers import Marker, MarkerKind
    from candychest_game.sound_player import SoundPlayer

    player = SoundPlayer({asset: sound}, volume=volume)
    player.handle_marker(Marker(0.0, MarkerKind.SOUND, {"asset": asset, "volume": 1.0}))
    while pygame.mixer.get_busy():
        time.sleep(0.05)
    player.close()


def show_test_image(lab: LabSettings) -> None:
    """Open the game's own window on the child's display, since SDL may number displays unlike Qt."""
    from candychest_game.sound_player import open_mixer_or_dummy
    from candychest_game.window import Window
    from candychest_scenes.sprites import props

    open_mixer_or_dummy()
    sprites = list(props.draw_pause_screen(0.0))
    assets = {sprite.asset: (files("candychest_scenes") / sprite.asset).read_bytes() for sprite in sprites}
    with Window(assets, display=lab.screen.display, size_px=lab.screen.window_px, grab=False) as window:
        end_s = time.monotonic() + TEST_IMAGE_DURATION_S
        while time.monotonic() < end_s:
            window.poll_input(0.0)
            window.draw(sprites)
            window.flip()
            time.sleep(0.1)
